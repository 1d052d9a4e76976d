package protocol

import (
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

const settle Transition = "settle"

// guardRules come before any effect. The observation that called for the effect
// may be from before another run's last write, so it is made again after them.
var guardRules = []rule{
	lockSourceRule,
	{name: "lock-target", next: lock(Target), why: "Lock the target, so that no other run can write to it."},
	settleRule,
}

var (
	lockSourceRule = rule{
		name: "lock-source", next: lock(Source), why: "Lock the source, so that no other run can write to it.",
	}
	settleRule = rule{
		name: settle, next: settleStatements, despiteLag: true, lasts: untilStatementIsInDoubt,
		why: "Wait for statements that are still running from before.",
	}
)

func (d *decision) guarded(action Action) Action {
	switch action.Effect.(type) {
	case Check:
		return action
	case Done:
		if !d.someShard((*view).hasStaleLock) {
			return action
		}
	}
	if action.Guards {
		return action
	}
	return d.guardOr(action, guardRules)
}

// guardOr returns the action of the first guard that has one, or else the action that it was given.
func (d *decision) guardOr(action Action, guards []rule) Action {
	for i := range guards {
		for _, v := range d.shards {
			if guard, _ := v.consult(&guards[i]); guard.Effect != nil {
				guard.Guards = true
				return guard
			}
		}
	}
	return action
}

// hasStaleLock reports whether a run was killed before it had changed anything.
// Its lock must go, and a statement of its may still be running.
func (v *view) hasStaleLock() bool {
	onlyLocks := func(hold s3queue.Hold) bool { return hold.Plan != "" && !hold.Binding() }
	return !v.goal.RunningOnly && (onlyLocks(v.hold(Source)) || onlyLocks(v.hold(Target)))
}

// needsLock is true for a tree that the job holds, or is about to.
func (v *view) needsLock(s Side) bool {
	q := v.tree(s)
	switch {
	case v.hold(s).Plan != "":
		return true
	case s == Target || !q.Exists:
		return false
	}
	// Once the queue has moved and its old tree is gone, whatever is at that path is someone else's.
	return v.Job.JoinsLiveTree() || !v.Stage.Committed()
}

func lock(s Side) func(*view) (Effect, error) {
	return func(v *view) (Effect, error) {
		if usable := v.unusable(s) == nil; v.Memory.locked[s] || !usable || !v.needsLock(s) {
			return nil, nil
		}
		if v.Memory.keeperFull {
			v.warning = text.Plain("Keeper is at its memory limit, so this clean-up goes on with checks and " +
				"deletes alone")
		}
		return Lock{Side: s, WithoutWriting: v.Memory.keeperFull, AsGuest: v.Job.MayBeGuest()}, nil
	}
}

func settleStatements(v *view) (Effect, error) {
	if !v.Job.Migrates() && !v.Job.Stops() { // such a job sends no statement
		return nil, nil
	}
	var unsettled []Table
	for i := range v.Tables {
		if t := v.table(i); v.reaches(t) && !t.did(settle) {
			unsettled = append(unsettled, t.ref())
		}
	}
	for _, g := range v.leftBehind() {
		if !v.Memory.did(settle, g.Index) {
			unsettled = append(unsettled, g.Table)
		}
	}
	if len(unsettled) == 0 {
		return nil, nil
	}
	return Settle{Tables: unsettled, Logged: v.logged()}, nil
}
