package protocol

import (
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// Side is one of a job's trees, and with it the tables on that tree.
type Side int

// The sides. Only a migration has a Target.
const (
	Source Side = iota
	Target
)

// Other is the opposite side.
func (s Side) Other() Side { return 1 - s }

// Of returns the side's tree.
func (s Side) Of(job *plan.Job) s3queue.Location {
	if s == Source {
		return job.Source
	}
	return job.Target
}

// Effect is what an Action does: a transaction, statements, a bulk job, a wait, or nothing more.
type Effect interface{ effect() }

// Reach is how much of an observation an effect outdates.
type Reach int

// An effect outdates nothing, or the trees, or the trees and the replicas.
const (
	NothingSeen Reach = iota
	TheTrees
	Everything
)

// Outdates returns what must be observed again after an effect that has worked.
func Outdates(effect Effect) Reach {
	switch e := effect.(type) {
	case Check, Vet, TakeCleanupLock, Copy, CatchUp, FindWatermark, CountWatermarks, RemoveParents, RehearseSelection,
		JudgeChange, ProveKeeper:
		return NothingSeen
	case BackUp:
		if len(e.Ghosts) == 0 { // or else they are judged twice
			return NothingSeen
		}
	case Change:
		return TheTrees
	}
	return Everything
}

// Done means that the goal is reached.
type Done struct {
	// Finished is for a job that leaves no trace on the cluster. Unless it rests on
	// a tree that was not found, which another --keeper might find, the journal should note it.
	Finished, NotFound bool
}

// Wait lets time pass.
type Wait struct{ For time.Duration }

// Lock makes this run the only one that can write to a tree. It voids every
// write to it that is still on its way, whoever sent it.
type Lock struct {
	Side Side
	// WithoutWriting is for a Keeper that takes only checks and deletes. It shuts out
	// no later run: instead, this run's writes fail once any other has locked the tree.
	WithoutWriting bool
	// AsGuest lets it take the tree of a migration that waits for its prune.
	AsGuest bool
	// The rest is done with it only if the tree has no hold yet.
	Hold s3queue.Hold
	// Founds creates the root, or takes an empty one or a tombstone.
	Founds       bool
	Pins, Fences bool
	// SameRegistry keeps a run that was frozen from taking a tree that has been built anew since.
	SameRegistry *s3queue.Registry
}

// Fencing is what a Change does to a tree's processing node.
type Fencing int

// The things that a Change can do to the processing node.
const (
	LeaveFence Fencing = iota
	Fence
	Lift
	// LiftToPause creates the s3queue.StandInNode of a paused tree. No rule asks for it; see Change.KeepingPause.
	LiftToPause
)

// Ending is what a Change removes beside what it names.
type Ending int

// The endings of a Change. Each includes the ones before it.
const (
	KeepHold Ending = iota
	DropHold
	// EmptyRoot also deletes metadata and registry, which are all that is left.
	EmptyRoot
	RemoveRoot
)

// Change is one transaction on a locked tree.
type Change struct {
	Side Side
	// Hold, if set, replaces the hold.
	Hold    *s3queue.Hold
	Fencing Fencing
	// Register adds entries to the registry, and HasRegistry creates it if need be.
	Register, Unregister []s3queue.Registration
	HasRegistry          bool
	// Claims are deleted, each only if it is still the one that was observed.
	Claims []s3queue.Claim
	// WritesMetadata gives the tree the job's metadata, or else the Metadata that a server has written for it.
	WritesMetadata bool
	Metadata       string
	// Pause, if set, replaces the record of a pause, and EndsPause deletes that. Neither touches the fence.
	Pause     *s3queue.Pause
	EndsPause bool
	Ends      Ending
	// Tombstone goes with EmptyRoot. It is written over the metadata, so that the path is never empty.
	Tombstone *s3queue.Tombstone

	// SameRegistry, if set, is what the registry must still be.
	SameRegistry *s3queue.Registry
	// UnderCleanupLock demands that we have held the tree's cleanup lock throughout.
	UnderCleanupLock bool
}

// KeepingPause returns the change as it is to be made on a tree that has the record of a pause, or has none.
// Whoever makes a Change calls it within the transaction. So no commit, undo or rollback can start a paused queue,
// whatever its run has observed.
func (c Change) KeepingPause(hasRecord bool) Change {
	pin := []s3queue.Registration{s3queue.PausePin()}
	switch isPaused := c.Pause != nil || (hasRecord && !c.EndsPause); {
	case c.Fencing != Lift:
	case isPaused:
		c.Fencing, c.Register = LiftToPause, slices.Concat(c.Register, pin)
	default:
		c.Unregister = slices.Concat(c.Unregister, pin)
	}
	return c
}

// ending returns the last change of a tree, which leaves that tombstone or, with none, nothing.
func ending(s Side, q *s3queue.Queue, tombstone *s3queue.Tombstone) Change {
	change := Change{Side: s, Ends: RemoveRoot, Tombstone: tombstone, SameRegistry: sameRegistry(q)}
	if tombstone != nil {
		change.Ends = EmptyRoot
	}
	return change
}

// Table says where statements go.
type Table struct {
	// Index is the table's place in the job's Tables or, counted on from there, in its LeftBehind.
	Index                   int
	Host, Address, Database string
}

// Verb is the kind of a statement.
type Verb string

// The verbs. The last three act on empty views of ours.
const (
	Pause            Verb = "pause"
	Start            Verb = "start"
	DeduplicationOff Verb = "deduplication off"
	DeduplicationOn  Verb = "deduplication on"
	HashRingOn       Verb = "hash ring on"
	CarryBack        Verb = "carry back"
	Detach           Verb = "detach"
	Attach           Verb = "attach"
	Exchange         Verb = "exchange"
	Drop             Verb = "drop"
	// Clone creates the successor on the server; Create, from text that needs the secrets.
	Clone  Verb = "clone"
	Create Verb = "create"
	// Insert is any statement of a repair. Its Name tells it from the others of its script.
	Insert Verb = "insert"

	CreateView    Verb = "create view"
	ExchangeViews Verb = "exchange views"
	DropView      Verb = "drop view"
)

// OnView reports whether the statement acts on an empty view of ours.
func (v Verb) OnView() bool { return v == CreateView || v == ExchangeViews || v == DropView }

// MayStart reports whether the statement can be the one that gets a queue reading.
func (v Verb) MayStart() bool { return v == Start || v == Attach || v == Exchange }

// isLocal is true for the statements that a Replicated database does not pass on.
func (v Verb) isLocal() bool { return v == Pause || v == Start }

// Statement is SQL on the table of that Name. It has its secrets hidden.
type Statement struct {
	Verb      Verb
	Name, SQL string
	// WithHashRing has DeduplicationOff or DeduplicationOn turn the hash ring the same way.
	WithHashRing bool
	// Settings are those that CarryBack sets.
	Settings []ddl.Setting
	// Watermark is that of a successor that becomes ordered.
	Watermark string
	// Instead, if set, is for a server that turns out not to support this one.
	Instead *Statement
}

// Script is statements for one table, of which each needs the one before.
type Script struct {
	Table      Table
	Statements []Statement
	// SameStart, if set, is when the server must have started. A restart ends a PAUSE.
	SameStart time.Time
}

// Send runs scripts side by side, while this run has the lock of a tree.
type Send struct {
	Under   Side
	Scripts []Script
	// Logged says that there is one script, which a Replicated database passes on to all its replicas.
	Logged bool
}

// Settle waits until no earlier statement of this job runs on the tables' servers.
type Settle struct {
	Tables []Table
	// Logged says that such a statement may yet enter the log of a Replicated database.
	Logged bool
}

// AwaitLog waits until the tables' servers have run all that is in their database's log.
type AwaitLog struct {
	Tables []Table
	// Witnesses are asked where the log ends, since one server's Keeper may be behind another's.
	Witnesses []Table
}

// Batches are the running batches of one replica's tables, which share a cache.
type Batches struct {
	Tables []Table
	UUIDs  []string
	Paused bool
}

// Drain waits until every batch that is running on a side has ended.
type Drain struct {
	Side     Side
	Replicas []Batches
}

// Vet has the servers try what a stop and its undo need.
type Vet struct {
	Undo bool
	// KeepsSecrets fetches them now, since a detached table does not show them.
	KeepsSecrets bool
	// Trials is the SQL with which they try.
	Trials []Script
}

// Bulk is work on many nodes. Each write is guarded by the run's lock.
type Bulk interface {
	Effect
	// changesSource says that it writes to the progress of a live tree, so that a late write must be voided.
	changesSource() bool
}

// Check only reads. It finds how much of the target's path is missing.
type Check struct{}

// BackUp writes a verified backup, on which the next Copy or Erase rests.
type BackUp struct {
	Side    Side
	Purpose string
	// Picked, if set, chooses the nodes in place of the whole tree.
	Picked *plan.Rule
	Ghosts []s3queue.Registration
}

// TakeCleanupLock keeps the servers from evicting from a tree. It can be lost unannounced.
type TakeCleanupLock struct{ Side Side }

// Copy fills the target from the backup.
type Copy struct{}

// CatchUp makes the other tree equal to From, deletions included.
type CatchUp struct {
	From Side
	// OnlyFailures is for a tree of the other mode. The record of a pause goes along too.
	OnlyFailures bool
	// SinceLast reads only what is new since the last CatchUp. That is exact only
	// if nothing has been evicted since, for a file can be evicted and read again.
	SinceLast bool
}

// FindWatermark compares a bucket listing with the source.
type FindWatermark struct {
	// WithHistory also judges the order in which the files were read, which reads the whole tree.
	WithHistory bool
}

// CountWatermarks counts the target's buckets that have that watermark.
type CountWatermarks struct{ Watermark string }

// Erase deletes from the source what is in the backup and has not changed since.
type Erase struct {
	// AllProgress leaves the tree's skeleton, and demands that nothing else is left.
	AllProgress bool
	// NoneReplaced says that no node can have been deleted and made anew since, so none need be read again.
	NoneReplaced bool
	SameRegistry *s3queue.Registry
}

// RehearseSelection finds the files of a replay or a skip, only to see that it would not be refused.
type RehearseSelection struct{}

// JudgeChange puts an alter, a rollback or a resume through the checks of a plan.Change that need the bucket.
// It only reads.
type JudgeChange struct{ Undo bool }

// ProveKeeper shows that every replica has the target's Keeper, before a statement that needs it enters a log.
type ProveKeeper struct{}

// WriteSkipped writes into the source the nodes of the last backup that it lacks.
type WriteSkipped struct{ SameRegistry *s3queue.Registry }

// MoveWatermarks moves the source's across the files of the last backup, unless the plan has done so before.
type MoveWatermarks struct{ SameRegistry *s3queue.Registry }

// WriteReads writes into a side the files that the last backup has as read, or raises the watermarks over them.
type WriteReads struct {
	Side         Side
	SameRegistry *s3queue.Registry
}

// NoteForgotten records on the source which keys the last backup is about to take from it.
type NoteForgotten struct{}

// FindRows gives the next script of a repair. It goes on with those that its last look at the targets has called for,
// unless one may have failed, and it must look Afresh. Before it looks, it waits until no earlier INSERT runs.
type FindRows struct{ Afresh bool }

// NoteLoaded records on the source the files under a watermark whose rows the last look has seen.
type NoteLoaded struct{}

// Clear deletes all of a tree but its metadata, registry and hold.
type Clear struct {
	Side         Side
	SameRegistry *s3queue.Registry
}

// RemoveParents deletes the empty nodes above the target that the plan created.
type RemoveParents struct{ Count int }

// LoadBackup writes the job's backup into the source. It overwrites nothing unless the tree is Fresh.
// A job with no backup gets the empty tree.
type LoadBackup struct{ Fresh bool }

// BuildEmptyTree has a server build a tree beside the source for a scratch table, and keeps a copy of that.
// It refuses unless we see the tree, since the source may then only seem to be lost.
type BuildEmptyTree struct{}

func (Done) effect()              {}
func (Wait) effect()              {}
func (Lock) effect()              {}
func (Change) effect()            {}
func (Send) effect()              {}
func (Settle) effect()            {}
func (AwaitLog) effect()          {}
func (Drain) effect()             {}
func (Vet) effect()               {}
func (Check) effect()             {}
func (BackUp) effect()            {}
func (TakeCleanupLock) effect()   {}
func (Copy) effect()              {}
func (CatchUp) effect()           {}
func (FindWatermark) effect()     {}
func (CountWatermarks) effect()   {}
func (Erase) effect()             {}
func (RehearseSelection) effect() {}
func (JudgeChange) effect()       {}
func (ProveKeeper) effect()       {}
func (WriteSkipped) effect()      {}
func (MoveWatermarks) effect()    {}
func (WriteReads) effect()        {}
func (NoteForgotten) effect()     {}
func (FindRows) effect()          {}
func (NoteLoaded) effect()        {}
func (Clear) effect()             {}
func (RemoveParents) effect()     {}
func (BuildEmptyTree) effect()    {}
func (LoadBackup) effect()        {}

func (Check) changesSource() bool             { return false }
func (BackUp) changesSource() bool            { return false }
func (TakeCleanupLock) changesSource() bool   { return false }
func (Copy) changesSource() bool              { return false }
func (CatchUp) changesSource() bool           { return false }
func (FindWatermark) changesSource() bool     { return false }
func (CountWatermarks) changesSource() bool   { return false }
func (Erase) changesSource() bool             { return true }
func (RehearseSelection) changesSource() bool { return false }
func (JudgeChange) changesSource() bool       { return false }
func (ProveKeeper) changesSource() bool       { return false }
func (WriteSkipped) changesSource() bool      { return true }
func (MoveWatermarks) changesSource() bool    { return true }
func (e WriteReads) changesSource() bool      { return e.Side == Source }
func (NoteForgotten) changesSource() bool     { return true }
func (FindRows) changesSource() bool          { return false }
func (NoteLoaded) changesSource() bool        { return true }
func (Clear) changesSource() bool             { return false }
func (RemoveParents) changesSource() bool     { return false }
func (BuildEmptyTree) changesSource() bool    { return false }
func (LoadBackup) changesSource() bool        { return true }
