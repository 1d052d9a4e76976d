package protocol

import (
	"fmt"
	"slices"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

const (
	unpinSource     Transition = "unpin-source"
	dropSuccessor   Transition = "drop-successor"
	dropPlaceholder Transition = "drop-placeholders"
	clearCopy       Transition = "clear-copy"
	removeParents   Transition = "remove-parents"
)

// discardRules remove all that a migration has made, once the queue runs on the source.
var discardRules = slices.Concat(
	[]rule{
		{name: "may-roll-back", next: require(mayRollBack)},
		copyInSightRule,
	},
	in(plan.StepDiscard, discardTargetRules...),
	in(plan.StepDiscard, rule{
		name: unpinSource, next: unpin(Source), why: "Remove keepermig's entry from the registry of {from}.",
	}),
)

// discard removes the copy and the successors. It does not wait for a replica that is stuck in a Replicated database's
// log, since dropping the successor may be what frees that replica.
func (v *view) discard() (Action, error) {
	v.excuses = v.logged() && v.everyShard((*view).someInReach) == nil
	return v.follow(discardRules)
}

var discardTargetRules = []rule{
	noViewRule,
	dropPlaceholdersRule,
	{name: "back-up-target", next: backUpTarget, why: "Back up {to}, since the queue has run on it."},
	{name: "retire-copy", next: retireCopy, why: "Note that the copy is no longer whole."},
	{name: dropSuccessor, next: dropSuccessors, learn: noteDiscarding, why: "Drop the successors."},
	{name: "lock-seeded", next: lockSeeded, why: "Lock the tree that a server has left at {to}."},
	awaitMembersRule,
	{name: clearCopy, next: clearTarget, lasts: untilHoldIsDropped, why: "Delete {to}."},
	{
		name: "keep-copy-fenced", next: keepTargetsSkeleton,
		why: "Keep a fenced skeleton there, for a replica that has yet to run the CREATE in the database's log.",
	},
	{name: "remove-copy", next: removeTarget, why: "Delete {to}."},
	{
		name: removeParents, next: removeTargetParents, lasts: untilHoldIsDropped,
		why: "Delete the empty nodes above it that this plan created.",
	},
}

var (
	copyInSightRule      = rule{name: "copy-is-in-sight", next: require(copyIsInSight)}
	dropPlaceholdersRule = rule{
		name: dropPlaceholder, step: plan.StepDrop, next: dropPlaceholders, learn: noteDiscarding,
		why: "Drop what an interrupted rehearsal has left.",
	}
)

func mayRollBack(v *view) error { return v.op.CheckRollback(v.State) }

// NothingToUndo opens the refusal of a rollback whose plan has left no trace, and whose table is gone.
const NothingToUndo = "nothing of this plan is left to roll back"

// copyIsInSight refuses if the tables show that this plan has made a copy which we do not see, as happens with a wrong
// --keeper.
func copyIsInSight(v *view) error {
	if v.hold(Target).Plan != "" || v.did(unpinSource) {
		return nil
	}
	remedy := checkFlag(&v.Target)
	return v.everyTable(func(t table) error {
		// A table that is registered where we look shows that the servers have no copy elsewhere.
		waitsElsewhere := t.New.Name == t.Spare &&
			!slices.ContainsFunc(v.Target.Entries(), func(e s3queue.Registration) bool { return e.Table == t.New.UUID })
		switch {
		case waitsElsewhere && v.Job.Copies() && !v.hold(Source).Seeding:
			otherwise := "; if that tree is gone for good, drop the table by hand"
			if detached(&t.New) && t.On.Traits.HidesOwners {
				otherwise = "; if it does, attach the table, since this server unregisters a detached one"
			}
			return fault.Refuse(remedy+otherwise,
				"%s.%s waits on %s, but %s shows no sign of it", t.Database, t.Spare, t.Host, v.Target.Location)
		case !v.goal.Undo || t.Old.Name != "" || v.hold(Source).Plan != "":
		case v.runsOnSource(t) && v.hasTablesToDrop():
		case v.runsOnSource(t):
			return fault.Refuse(text.Hintf("To change the queue, make a new plan. For where it is now, see %s",
				text.Keepermig("inspect")),
				"%s: the %s on %s is not the table that the plan was made for. "+
					"The plan has been pruned, or the table has been replaced since", NothingToUndo,
				t.FullName(), t.Host)
		default:
			return fault.Refuse(remedy, "the planned %s is gone from %s, as after prune, and is not seen to run on %s",
				t.FullName(), t.Host, v.Job.Source)
		}
		return nil
	})
}

// hasTablesToDrop is also true once this run has dropped them, since it has then had something to undo.
func (v *view) hasTablesToDrop() bool {
	drop, _ := dropPlaceholders(v)
	return drop != nil || v.Memory.discards || v.hasSpareSuccessor()
}

func (v *view) hasSpareSuccessor() bool {
	return v.someTable(func(t *plan.TableState) bool { return t.New.Name == t.Spare })
}

func (v *view) runsOnSource(t table) bool {
	return v.Source.Open && slices.ContainsFunc(v.Source.Tables, func(now s3queue.Table) bool {
		return now.Address == t.On.Address && now.FullName() == t.FullName()
	})
}

func dropPlaceholders(v *view) (Effect, error) {
	return v.send(func(t table) (statements []Statement) {
		for _, purpose := range rehearsalViews {
			if len(t.On.Placeholders) > 0 && t.has(t.sql.Placeholder(purpose)) {
				statements = append(statements, t.statement(DropView, t.sql.Placeholder(purpose)))
			}
		}
		return statements
	})
}

func backUpTarget(v *view) (Effect, error) {
	if !v.hold(Target).Received {
		return nil, nil
	}
	return v.once(BackUp{Side: Target, Purpose: plan.PurposeRollback})
}

// retireCopy notes that the copy is no longer whole, so that an apply after an interrupted discard copies again.
func retireCopy(v *view) (Effect, error) {
	if hold := v.hold(Target); (hold.Stage == "" || hold.Stage == s3queue.HoldSkeleton) && !hold.Received {
		return nil, nil
	}
	return v.edit(Target, func(h *s3queue.Hold) { h.Stage, h.Received = "", false }), nil
}

// dropSpare drops the table that has the spare name, and first attaches it if it is detached. That is safe on any tree,
// since the table has no view and so reads nothing.
func (t table) dropSpare(p *plan.Placement) []Statement {
	if p.Name != t.Spare {
		return nil
	}
	if detached(p) {
		return t.when(true, Attach, t.Spare)
	}
	return t.when(true, Drop, t.Spare)
}

func dropSuccessors(v *view) (Effect, error) {
	return v.send(func(t table) []Statement { return t.dropSpare(&t.New) })
}

func lockSeeded(v *view) (Effect, error) {
	if !v.Target.Exists || v.hold(Target).Plan != "" || !v.hold(Source).Seeding {
		return nil, nil
	}
	return Lock{Side: Target, Hold: s3queue.Hold{Peer: &v.Job.Source}, SameRegistry: &v.Target.Registry},
		v.targetIsOurs()
}

// targetIsOurs returns an error if the target has a node or an owner that is not this plan's. No backup covers the
// copy, so this is the last check before it is deleted.
func (v *view) targetIsOurs() error {
	if len(v.Target.Unknown) > 0 {
		return fmt.Errorf("%s is not removed, because it holds %s, which keepermig has not written",
			v.Job.Target, v.Target.Unknown[0])
	}
	ghosts := v.Survey.Owners(v.Target, s3queue.Criteria{}).Ghosts
	for _, entry := range v.Target.Entries() {
		if !slices.Contains(ghosts, entry) && !v.keepsTarget() {
			return fmt.Errorf(
				"%s is not removed, because table %s on %s has registered there; drop it and run this again",
				v.Job.Target, entry.Table, entry.Host)
		}
	}
	return nil
}

func clearTarget(v *view) (Effect, error) {
	if hold := v.hold(Target); hold.Plan == "" || (hold.Stage == s3queue.HoldSkeleton && v.keepsTarget()) {
		return nil, nil
	}
	if err := v.targetIsOurs(); err != nil {
		return nil, err
	}
	return v.once(Clear{Side: Target, SameRegistry: sameRegistry(&v.Target)})
}

// sameRegistry stops a deletion at once if a table registers meanwhile.
func sameRegistry(q *s3queue.Queue) *s3queue.Registry {
	if !q.HasRegistry {
		return nil
	}
	return &q.Registry
}

// keepsTarget is true while a replica may yet attach a successor, which would build an open tree if there were none.
func (v *view) keepsTarget() bool {
	isCopy := v.Job.Copies() && (!v.Job.Seeds() || !isUnadopted(v))
	return isCopy && v.hold(Target).Plan != "" && v.Target.Mode != "" && v.mayYetReplay() != ""
}

func keepTargetsSkeleton(v *view) (Effect, error) {
	if !v.keepsTarget() {
		return nil, nil
	}
	v.warning = text.Hintf(
		"%s stays as a fenced skeleton until %s has run the database's log; then rollback removes it",
		v.Job.Target, v.mayYetReplay())
	return v.setStage(Target, s3queue.HoldSkeleton)
}

func removeTarget(v *view) (Effect, error) {
	if v.hold(Target).Plan == "" || v.keepsTarget() {
		return nil, nil
	}
	var tombstone *s3queue.Tombstone
	if v.hold(Source).RootWasTombstone {
		tombstone = &s3queue.Tombstone{Table: v.Job.Name(), MovedTo: v.Job.Source}
	}
	change := ending(Target, &v.Target, tombstone)
	if v.hold(Source).RootExisted {
		change.Ends = EmptyRoot
	}
	return change, nil
}

func removeTargetParents(v *view) (Effect, error) {
	hold := v.hold(Source)
	if hold.Parents == 0 || v.Target.Exists || (v.Job.Seeds() && !v.goal.Undo && !v.hold(Source).Received) {
		return nil, nil
	}
	return v.once(RemoveParents{hold.Parents})
}

// unpin leaves a tree to its tables, so that the last DROP deletes it.
func unpin(s Side) func(*view) (Effect, error) {
	return func(v *view) (Effect, error) {
		if !v.hold(s).Binding() {
			return nil, nil
		}
		return Change{Side: s, Unregister: v.pin(), Ends: DropHold}, nil
	}
}
