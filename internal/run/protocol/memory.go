package protocol

import (
	"errors"
	"maps"
	"time"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/s3queue"
)

// Errors of an effect that call only for another look.
var (
	// ErrRestarted means that a server has restarted since a Script's SameStart.
	ErrRestarted = errors.New("the server has restarted")
	// ErrCleanupLockLost means that a server may have evicted since we took the lock.
	ErrCleanupLockLost = errors.New("the cleanup lock was lost")
	// ErrChanged means that a registry is no longer as it was observed.
	ErrChanged = errors.New("the registry has changed")
	// ErrUnanswered means that a statement may or may not have had its effect.
	ErrUnanswered = errors.New("the outcome is not known")
)

// ErrRejected marks a statement to which the server said no, and would again.
var ErrRejected = errors.New("rejected")

// Result is what an effect found.
type Result struct {
	// Err is the failure of an effect on a tree; Tables has one element for each table of any other.
	Err    error
	Tables []TableResult
	// KeeperFull says that Err is Keeper's memory limit.
	KeeperFull bool

	// Nodes counts what was deleted or restored.
	Nodes          int64
	MissingParents int
	Frontier       Frontier
	Watermarks     int
	// Registry is the one in a restored backup, if that has one.
	Registry *s3queue.Registry
}

// TableResult is how an effect went for one table.
type TableResult struct {
	Index int
	Err   error
	// Started is when the table's server started.
	Started time.Time
}

// Frontier is the greatest key that a queue has read, and the unread ones under it.
type Frontier struct {
	Watermark string
	Gaps      int
	Examples  []string
	// Omission is a tracked object that the listing lacks, and Disorder a key that came too late.
	Omission, Disorder s3queue.Observation
}

// Memory is what this run has done for one job and the cluster cannot show. A run
// that loses it loses only time, since it undoes any cutover that it did not begin.
type Memory struct {
	// Finished says that the journal, or this run, knows the job to be finished.
	Finished bool
	// committed says that this run has seen the queue moved.
	committed, rehearsed bool

	phase
}

// phase is the part of a Memory that holds only while the run keeps its locks.
type phase struct {
	done map[attempt]bool
	// failed holds the failures that the rules must go round.
	failed map[attempt]error
	// failedTables and failedTrees hold the failures after which no rule can work on that table or side.
	failedTables map[int]error
	failedTrees  [2]error
	locked       [2]bool
	// keeperFull says that Keeper has refused a write for its memory limit.
	keeperFull bool
	// began says that this run has set out to stop ingestion.
	began bool
	// closing says that it has set out to detach the incoming tables for the commit.
	closing bool
	// discards says that it has set out to drop the successors, or what a rehearsal has left.
	discards bool
	pausedIn map[int]time.Time
	// resumedFrom is when the stop began that this run has last set out to end.
	resumedFrom time.Time
	waits       int
	// deadClaims were there before every table was last seen to be paused.
	deadClaims []s3queue.Claim
	// logMoved says that a Replicated database's log may have grown by this run's doing or while it waited.
	logMoved bool

	missingParents int
	frontier       Frontier
	watermarks     int
	ghosts         []s3queue.Registration
	registry       *s3queue.Registry
}

// attempt is a transition, for one table or for the whole job.
type attempt struct {
	transition Transition
	table      int
}

const wholeJob = -1

// Unlocked forgets all that another run may now change.
func (m *Memory) Unlocked() { m.phase = phase{} }

// Retry lets the rules try again what has failed.
func (m *Memory) Retry() {
	clear(m.failed)
	clear(m.failedTables)
	m.failedTrees = [2]error{}
}

// Began reports whether this run has set out to stop ingestion, and has not yet seen it run again.
func (m *Memory) Began() bool { return m.began }

// HoldsLock reports whether this run has locked one of the job's trees.
func (m *Memory) HoldsLock() bool { return m.locked[Source] || m.locked[Target] }

func (m *Memory) did(t Transition, table int) bool { return m.done[attempt{t, table}] }

func (m *Memory) forget(table int, transitions ...Transition) {
	for _, t := range transitions {
		delete(m.done, attempt{t, table})
	}
}

// recordForAllShards notes what an action for any shard means for all.
func (m *Memory) recordForAllShards(a Action, r Result) {
	if m.done == nil {
		m.done, m.pausedIn = map[attempt]bool{}, map[int]time.Time{}
		m.failed, m.failedTables = map[attempt]error{}, map[int]error{}
	}
	m.discards = m.discards || a.Transition == dropSuccessor || a.Transition == dropPlaceholder
	m.closing = m.closing || a.Transition == closeIncoming
	m.rehearsed = m.rehearsed || (a.Transition == rehearseExchange && r.Err == nil && allSucceeded(r))
	if a.MovesLog() {
		m.logMoved = true
		maps.DeleteFunc(m.done, func(d attempt, _ bool) bool { return d.transition == awaitLog })
	}
}

func (m *Memory) record(a Action, r Result) error {
	m.began = m.began || a.Transition == beginStop
	if a.Transition == reattach || a.Transition == unpause {
		m.resumedFrom, m.deadClaims = a.stopped, nil
	}
	var failure error
	for _, t := range r.Tables {
		if err := m.recordTable(a, t); failure == nil {
			failure = err
		}
	}
	switch {
	case errors.Is(r.Err, ErrCleanupLockLost):
		m.forget(wholeJob, lockEvictionFrom, lockEvictionTo, refresh, catchUp, announceCommit)
		return nil
	case errors.Is(r.Err, ErrChanged):
		return nil
	case r.KeeperFull && a.mayOnlyDelete && !m.keeperFull:
		m.keeperFull, m.locked = true, [2]bool{}
		return nil
	case r.Err != nil:
		m.recordFailure(a, r.Err)
		return r.Err
	case failure == nil:
		m.recordSuccess(a, r)
	}
	return failure
}

func (m *Memory) recordTable(a Action, t TableResult) error {
	// Whoever attaches the table again ends its PAUSE.
	if a.Transition == detachOutgoing {
		m.forget(t.Index, pause, drain)
	}
	switch {
	case t.Err == nil:
		m.done[attempt{a.Transition, t.Index}] = true
		if a.Transition == pause {
			m.pausedIn[t.Index] = t.Started
		}
		return nil
	case a.Transition == awaitLog: // the rules know whether they can do without it
		m.failed[attempt{awaitLog, t.Index}] = t.Err
		return nil
	case errors.Is(t.Err, ErrRestarted):
		m.forget(t.Index, pause, drain)
		return nil
	case errors.Is(t.Err, ErrUnanswered):
		m.forget(t.Index, settle)
		return nil
	}
	m.forget(t.Index, settle)
	err := t.Err
	if a.rule.rejected != nil && errors.Is(err, ErrRejected) && !fault.IsRefusal(err) {
		err = a.rule.rejected(a, err)
	}
	if a.rule.optional {
		m.failed[attempt{a.Transition, t.Index}] = err
	} else {
		m.failedTables[t.Index] = err
	}
	return err
}

// recordFailure leaves a tree unlocked, because a write that had no answer may
// still arrive. Locking it again voids that. A copy needs none of this: it is
// fenced, and the commit that opens it voids what is on its way.
func (m *Memory) recordFailure(a Action, err error) {
	m.failed[attempt{a.Transition, wholeJob}] = err
	switch e := a.Effect.(type) {
	case Lock:
		m.failedTrees[e.Side] = err
	case Change:
		m.locked[e.Side] = false
	case Bulk:
		if e.changesSource() {
			m.locked[Source] = false
		}
	}
}

func (m *Memory) recordSuccess(a Action, r Result) {
	m.done[attempt{a.Transition, wholeJob}] = true
	switch e := a.Effect.(type) {
	case Lock:
		m.locked[e.Side] = true
	case Change:
		if e.Ends != KeepHold {
			m.locked[e.Side] = false
			m.forget(wholeJob, clearCopy, removeParents)
		}
	case Wait:
		m.waits++
	case Check:
		m.missingParents = r.MissingParents
	case BackUp:
		m.ghosts = e.Ghosts
	case FindWatermark:
		m.frontier = r.Frontier
	case CountWatermarks:
		m.watermarks = r.Watermarks
	case Restore:
		m.registry = r.Registry
	}
	switch a.Transition {
	case confirmPause:
		if allSucceeded(r) {
			m.deadClaims = a.claims
		}
	case confirm, endStop, endRehearsal:
		m.cutoverEnded()
	}
}

func allSucceeded(r Result) bool {
	for _, t := range r.Tables {
		if t.Err != nil {
			return false
		}
	}
	return true
}

// cutoverEnded keeps only what outlasts a cutover or its rehearsal, so that another can
// follow. A watermark that was found for the one would be too low for the next.
func (m *Memory) cutoverEnded() {
	m.began, m.closing, m.discards, m.waits = false, false, false, 0
	for d := range m.done {
		if d.transition != settle && d.transition != awaitLog && d.transition != removePicked {
			delete(m.done, d)
		}
	}
}
