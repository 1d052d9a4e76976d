package s3queue

import (
	"slices"

	"github.com/keepermig/keepermig/internal/base/text"
)

// The remedies in this file depend on the servers' release, since a remedy must not name a command that those servers
// would refuse.

// some reports whether the server of some table on the tree has a trait.
func (q Queue) some(has func(Traits) bool) bool {
	return slices.ContainsFunc(q.Tables, func(t Table) bool { return has(t.Traits) })
}

// KeepsCache reports whether some server with a table on the tree has Traits.KeepsCache.
func (q Queue) KeepsCache() bool { return q.some(func(t Traits) bool { return t.KeepsCache }) }

// NoAlter reports whether some server with a table on the tree has Traits.NoAlter.
func (q Queue) NoAlter() bool { return q.some(func(t Traits) bool { return t.NoAlter }) }

// NoAuxiliary reports whether some server with a table on the tree has Traits.NoAuxiliary.
func (q Queue) NoAuxiliary() bool { return q.some(func(t Traits) bool { return t.NoAuxiliary }) }

// orAlter offers an ALTER of a setting as an alternative to another remedy, if the servers accept such an ALTER.
func (q Queue) orAlter(alter string, other text.Hint) text.Hint {
	if q.NoAlter() {
		return other
	}
	return text.Hintf("%s, or %s", alter, other)
}

// ToMatchMetadata says how a table's statement is brought into line with its tree.
func (t Table) ToMatchMetadata() string {
	if t.Traits.NoAlter {
		return "edit the table's .sql file to match the value in metadata before the server next restarts"
	}
	return "ALTER TABLE ... MODIFY SETTING to the value in metadata"
}

// ReadAgainByHand is the remedy in place of a retry or a replay, on a server whose cache outlives a DETACH.
const ReadAgainByHand = "upload each object again under a new key, or load it with INSERT ... SELECT"

// ToReadAgain returns the given command, which has the queue read files again, if that works on the queue's servers.
// Otherwise it returns ReadAgainByHand.
func (q Queue) ToReadAgain(command text.Hint) text.Hint {
	if q.KeepsCache() {
		return text.Plain(ReadAgainByHand)
	}
	return command
}

// ToReleaseClaims returns the given command, which deletes abandoned claims, if that works on the queue's servers.
// Otherwise it says how to release the claims by hand.
func (q Queue) ToReleaseClaims(command text.Hint) text.Hint {
	if q.KeepsCache() {
		return text.Plain("a claim on this release ends with its server's Keeper session, so restart the server " +
			"that took it; " +
			"if the claim stays, delete it with a Keeper client")
	}
	return command
}

// ToEmptyCache says how to make a server forget the file states that it has cached for the queue.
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

// UpgradeToMove is the remedy in place of a move or a conversion, on a server whose cache outlives a DETACH.
const UpgradeToMove = "upgrade the server to ClickHouse 25.5 or later, where keepermig can move the queue"

// toMove returns the given advice on moving or converting the queue, if that works on the queue's servers. Otherwise it
// returns UpgradeToMove.
func (q Queue) toMove(advice text.Hint) text.Hint {
	if q.KeepsCache() {
		return text.Plain(UpgradeToMove)
	}
	return advice
}

// ToRecover says how a queue whose tree is gone gets its progress back.
func (q Queue) ToRecover() text.Hint {
	return text.Hintf("check --keeper. If it names the right Keeper, restore a backup (%s), "+
		"or rebuild the record of which files were read: %s",
		seeRestore, text.Keepermig("plan rebuild --table "+text.Shell(q.Tables[0].FullName())+" -o rebuild.json"))
}
