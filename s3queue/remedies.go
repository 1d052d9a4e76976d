package s3queue

import (
	"slices"

	"github.com/keepermig/keepermig/internal/base/text"
)

// The remedies in this file depend on the servers' release, since no remedy may name a command that they would refuse.

// some reports whether the server of some table on the tree has a trait.
func (q Queue) some(has func(Traits) bool) bool {
	return slices.ContainsFunc(q.Tables, func(t Table) bool { return has(t.Traits) })
}

// KeepsCache reports whether some server of the tree has that trait.
func (q Queue) KeepsCache() bool { return q.some(func(t Traits) bool { return t.KeepsCache }) }

// NoAlter reports whether some server of the tree has that trait.
func (q Queue) NoAlter() bool { return q.some(func(t Traits) bool { return t.NoAlter }) }

// NoAuxiliary reports whether some server of the tree has that trait.
func (q Queue) NoAuxiliary() bool { return q.some(func(t Traits) bool { return t.NoAuxiliary }) }

// orAlter offers a change of a setting beside another remedy, if the servers take one.
func (q Queue) orAlter(alter string, other text.Hint) text.Hint {
	if q.NoAlter() {
		return other
	}
	return text.Hintf("%s, or %s", alter, other)
}

// ToMatchMetadata says how a table's statement is brought into line with its tree.
func (t Table) ToMatchMetadata() string {
	if t.Traits.NoAlter {
		return "give the table's .sql file the value in metadata before the server next restarts"
	}
	return "ALTER TABLE ... MODIFY SETTING to the value in metadata"
}

// ReadAgainByHand stands in for a retry or a replay, on a server that keeps its cache.
const ReadAgainByHand = "upload each object again under a new key, or load it with INSERT ... SELECT"

// ToReadAgain returns a command that has the queue read files again, if its servers can.
func (q Queue) ToReadAgain(command text.Hint) text.Hint {
	if q.KeepsCache() {
		return text.Plain(ReadAgainByHand)
	}
	return command
}

// ToReleaseClaims returns a command that deletes abandoned claims, if the servers can run it.
func (q Queue) ToReleaseClaims(command text.Hint) text.Hint {
	if q.KeepsCache() {
		return text.Plain("a claim on this release ends with its server's Keeper session, so restart the server " +
			"that took it; " +
			"if the claim stays, delete it with a Keeper client")
	}
	return command
}

// ToEmptyCache says how a server comes to forget the states of the queue's files.
func (q Queue) ToEmptyCache() string {
	if q.KeepsCache() {
		return "restart the server, since on this release the cache outlives a DETACH"
	}
	return "DETACH and ATTACH the table while it is idle"
}

// ToStart says how a table that has stopped polling is started.
func (t Table) ToStart() string {
	if t.Traits.NoPause {
		return "DETACH and ATTACH it"
	}
	return "SYSTEM START " + text.SQLName(t.Database, t.Name) + "; or DETACH and ATTACH it"
}

// UpgradeToMove stands in for a move or a conversion, on a server that keeps its cache.
const UpgradeToMove = "upgrade the server to ClickHouse 25.5 or later, where keepermig can move the queue"

// toMove returns advice on moving or converting the queue, if its servers can do that.
func (q Queue) toMove(advice text.Hint) text.Hint {
	if q.KeepsCache() {
		return text.Plain(UpgradeToMove)
	}
	return advice
}

// ToRecover says how a queue whose tree is gone gets its progress back.
func (q Queue) ToRecover() text.Hint {
	return text.Hintf("check --keeper. If it is right, restore a backup (%s), or work the progress out anew: %s",
		seeRestore, text.Keepermig("plan rebuild --table "+text.Shell(q.Tables[0].FullName())+" -o rebuild.json"))
}
