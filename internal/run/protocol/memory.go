package protocol

import (
	"cmp"
	"errors"
	"maps"

	"github.com/keepermig/keepermig/internal/base/fault"
)

// Memory is what this run has done for one job and the cluster cannot show. A run
// that loses it loses only time, since it undoes any cutover that it did not begin.
//
// This file keeps track of which rules have worked and which have failed. What a rule has found out is declared
// beside that rule, and noted by its learn function.
type Memory struct {
	// Finished says that the journal, or this run, knows the job to be finished.
	Finished bool
	// committed says that this run has seen the queue moved.
	committed bool
	exchangeFacts
	whileLocked
}

// whileLocked is the part of a Memory that holds only while the run keeps its locks.
type whileLocked struct {
	done map[attempt]lifetime
	// failed holds the failures that the rules must go round.
	failed map[attempt]error
	// failedTables and failedTrees hold the failures after which no rule can work on that table or side.
	failedTables map[int]error
	failedTrees  [2]error
	locked       [2]bool
	// keeperFull says that Keeper has refused a write for its memory limit.
	keeperFull bool
	// logMoved says that a Replicated database's log may have grown by this run's doing or while it waited.
	logMoved bool
	// waits counts the Wait effects of this cutover.
	waits int

	stopFacts
	claimFacts
	successorFacts
	targetFacts
	watermarkFacts
	ghostFacts
	backupFacts
	rowFacts
}

// lifetime says what makes a run forget that a rule's effect has worked, so that the rule acts again.
type lifetime int

// The end of a cutover ends every lifetime but the last three.
const (
	_ lifetime = iota // a rule that names no lifetime lasts until the cutover ends
	// untilPauseEnds is for what a DETACH or a restart of the table's server undoes.
	untilPauseEnds
	// untilCleanupLockIsLost is for what holds only while no server can evict tracked files.
	untilCleanupLockIsLost
	// untilHoldIsDropped is for work on a tree that this run may build again.
	untilHoldIsDropped
	// untilStatementIsInDoubt is for the knowledge that no statement of the job is running.
	untilStatementIsInDoubt
	// untilLogMoves is for the knowledge that a replica has run its database's log.
	untilLogMoves
	// untilUnlocked is for the last effect of an Edit, after which the Edit starts its queue again.
	untilUnlocked
)

// attempt is a transition, for one table or for the whole job.
type attempt struct {
	transition Transition
	table      int
}

// These stand in for a table's index.
const wholeJob, allTables = -1, -2

// Unlocked forgets all that another run may now change.
func (m *Memory) Unlocked() { m.whileLocked = whileLocked{} }

// Retry lets the rules try again what has failed.
func (m *Memory) Retry() {
	clear(m.failed)
	clear(m.failedTables)
	m.failedTrees = [2]error{}
}

// HoldsLock reports whether this run has locked one of the job's trees.
func (m *Memory) HoldsLock() bool { return m.locked[Source] || m.locked[Target] }

func (m *Memory) did(t Transition, table int) bool {
	_, done := m.done[attempt{t, table}]
	return done
}

func (m *Memory) forget(table int, ended lifetime) {
	maps.DeleteFunc(m.done, func(a attempt, l lifetime) bool {
		return l == ended && (a.table == table || table == allTables)
	})
}

func (m *Memory) prepare() {
	if m.done == nil {
		m.done, m.failed, m.failedTables = map[attempt]lifetime{}, map[attempt]error{}, map[int]error{}
	}
}

// record notes an effect's success or failure. An effect may also do neither, and call only for another look.
func (m *Memory) record(a Action, r Result) (worked bool, failure error) {
	for _, t := range r.Tables {
		failure = cmp.Or(failure, m.recordTable(a, t))
	}
	switch {
	case errors.Is(r.Err, ErrCleanupLockLost):
		m.forget(wholeJob, untilCleanupLockIsLost)
		return false, nil
	case errors.Is(r.Err, ErrChanged):
		return false, nil
	case r.KeeperFull && a.view.mayOnlyDelete() && !m.keeperFull:
		m.keeperFull, m.locked = true, [2]bool{}
		return false, nil
	case r.Err != nil:
		m.recordFailure(a, r.Err)
		return false, r.Err
	case failure == nil:
		m.recordSuccess(a)
	}
	return failure == nil, failure
}

func (m *Memory) recordTable(a Action, t TableResult) error {
	_, awaitsLog := a.Effect.(AwaitLog)
	switch {
	case t.Err == nil:
		m.done[attempt{a.Transition, t.Index}] = a.rule.lasts
		return nil
	case awaitsLog: // the rules know whether they can do without a replica that lags
		m.failed[attempt{a.Transition, t.Index}] = t.Err
		return nil
	case errors.Is(t.Err, ErrRestarted):
		m.forget(t.Index, untilPauseEnds)
		return nil
	}
	m.forget(t.Index, untilStatementIsInDoubt)
	err := t.Err
	if errors.Is(err, ErrUnanswered) {
		return nil
	}
	if a.rule.rejected != nil && errors.Is(err, ErrRejected) && !fault.IsRefusal(err) {
		err = a.rule.rejected(a.view, err)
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

func (m *Memory) recordSuccess(a Action) {
	m.done[attempt{a.Transition, wholeJob}] = a.rule.lasts
	switch e := a.Effect.(type) {
	case Lock:
		m.locked[e.Side] = true
	case Change:
		if e.Ends != KeepHold {
			m.locked[e.Side] = false
			m.forget(wholeJob, untilHoldIsDropped)
		}
	case Wait:
		m.waits++
	}
}

// cutoverEnded is the learn function of the rules that end a cutover or its rehearsal. It forgets that one's work, so
// that another can follow. For example, a watermark that was found for the first would be too low for the second.
func cutoverEnded(v *view, o outcome) {
	if m := v.Memory; o.worked {
		m.began, m.successorFacts, m.waits = false, successorFacts{}, 0
		maps.DeleteFunc(m.done, func(_ attempt, l lifetime) bool { return l < untilStatementIsInDoubt })
	}
}
