package protocol

import (
	"cmp"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

const backUpOld Transition = "back-up-old"

// lastCheckRules come before every step of prune, and before any word that the queue has moved.
var lastCheckRules = []rule{{name: "new-queue-works", next: require(newQueueWorks)}}

// pruneRules remove the way back.
var pruneRules = []rule{
	{name: "source-is-in-sight", next: require(sourceIsInSight)},
	planHoldsRule,
	{name: backUpOld, step: plan.StepDrop, next: backUpOldTree, why: "Back up {from} as the queue left it."},
	{name: "begin-prune", step: plan.StepDrop, next: beginPrune, why: "Note that there is no way back."},
	dropParkedRule,
	dropPlaceholdersRule,
	{name: "begin-delete", step: plan.StepDelete, next: beginDelete, why: "Note that {from} is no longer whole."},
	{
		name: "erase-old", step: plan.StepDelete, next: eraseOldTree,
		why: "Delete its progress in paced batches. Only nodes that are in the backup are deleted.",
	},
	awaitMembersRule.in(plan.StepDelete),
	{
		name: "keep-skeleton", step: plan.StepDelete, next: keepSkeleton,
		why: "Keep a fenced skeleton, so that a table that comes back to that path cannot start again from nothing.",
	},
	{name: "clear-old", step: plan.StepDelete, next: clearOldTree, why: "Delete the rest of it."},
	{name: "expect-nothing", step: plan.StepDelete, next: expectNothing, why: "Note that nothing will stay at {from}."},
	{name: "remove-old", step: plan.StepDelete, next: removeOldTree, why: leavesTombstone},
	{
		name: "unpin-target", step: plan.StepUnpin, next: unpin(Target),
		why: "Remove keepermig's entry from the registry of {to}.",
	},
}

const leavesTombstone = "Delete the last of it. If a statement could name that path again, leave a tombstone there, " +
	"on which a CREATE fails and gives the new path."

// The pin keeps the last DROP from deleting the tree in one burst.
var dropParkedRule = rule{name: "drop-parked", step: plan.StepDrop, next: dropParked, why: "Drop the parked tables."}

// holdsSource reports whether the old tree is still there for this job to delete.
func (v *view) holdsSource() bool {
	hold := v.hold(Source)
	return hold.Binding() && hold.Stage != s3queue.HoldSkeleton
}

func (v *view) hasParked() bool {
	return v.someTable(func(t *plan.TableState) bool { return t.Old.Name != "" })
}

// newQueueWorks holds while anything is left of the way back, unless the queue is
// seen to work without it on every replica that was not left behind.
func newQueueWorks(v *view) error {
	if !v.holdsSource() && !v.hasParked() {
		return nil
	}
	const kept = "until then keepermig keeps the old tree and the old tables"
	if !v.Target.Open || v.Target.Mode == "" {
		return fault.Refuse(text.Hintf("See %s; %s", text.Keepermig("inspect"), kept),
			"%s is gone or fenced, so the queue does not run there",
			v.Job.Target)
	}
	return v.everyTable(func(t table) error {
		live := &t.New
		switch {
		case live.Name != t.Name:
			return fault.Refuse(
				"Create it again with keeper_path = '"+t.KeeperPath+"', which goes on from where it was; "+kept,
				"%s is gone from %s, or no longer uses %s", t.FullName(), t.Host, v.Job.Target)
		case !attached(live):
			return fault.Refuse("Attach it; "+kept, "%s is detached on %s", t.FullName(), t.Host)
		case len(live.Table.Views) == 0 && len(t.Views) > 0:
			return fault.Refuse("Put its view back; "+kept, "no view reads from %s on %s", t.FullName(), t.Host)
		}
		return v.registered(t, live, &v.Target)
	})
}

// sourceIsInSight returns an error if the old tree, or what has taken its place, must be there and is not seen.
func sourceIsInSight(v *view) error {
	switch tombstone := v.Source.Tombstone; {
	case v.hold(Source).Binding():
	case v.hasParked():
		return noSignOfPlan(&v.Source, "; if that tree is gone for good, drop the parked tables by hand")
	case tombstone != nil && tombstone.MovedTo == v.Job.Target:
	case v.hold(Target).OldTreeRemains && !v.Job.Vouches(plan.OldTreeIsGone):
		return noSignOfPlan(&v.Source, "; if that tree is gone for good, add "+plan.OldTreeIsGone.Flag())
	}
	return nil
}

func backUpOldTree(v *view) (Effect, error) {
	if !v.holdsSource() {
		return nil, nil
	}
	return v.once(BackUp{Side: Source, Purpose: v.wholeOrRemainder(plan.PurposePrune)})
}

// wholeOrRemainder returns the purpose of a backup of the source. If a deletion was interrupted there, the backup is
// only a remainder, and must not be restored as a whole tree.
func (v *view) wholeOrRemainder(purpose string) string {
	if v.hold(Source).Stage == s3queue.HoldDeleting {
		return plan.PurposeRemainder
	}
	return purpose
}

func beginPrune(v *view) (Effect, error) {
	if hold := v.hold(Target); !hold.Binding() || hold.Stage == s3queue.HoldPruning {
		return nil, nil
	}
	return v.edit(Target, func(h *s3queue.Hold) { h.Stage, h.OldTreeRemains = s3queue.HoldPruning, true }), nil
}

func expectNothing(v *view) (Effect, error) {
	if !v.holdsSource() || v.Job.Tombstone() != nil || !v.hold(Target).OldTreeRemains {
		return nil, nil
	}
	return v.edit(Target, func(h *s3queue.Hold) { h.OldTreeRemains = false }), nil
}

func dropParked(v *view) (Effect, error) {
	return v.send(func(t table) []Statement { return t.dropSpare(&t.Old) })
}

func beginDelete(v *view) (Effect, error) {
	if !v.holdsSource() {
		return nil, nil
	}
	return v.setStage(Source, s3queue.HoldDeleting)
}

func eraseOldTree(v *view) (Effect, error) {
	if !v.holdsSource() {
		return nil, nil
	}
	return v.once(Erase{AllProgress: true})
}

// others lists the source's entries but those of the tables that this job has dropped.
func (v *view) others() []s3queue.Registration {
	return slices.DeleteFunc(v.Source.Entries(), func(entry s3queue.Registration) bool {
		return v.someTable(func(t *plan.TableState) bool { return t.UUID == entry.Table && t.On.Wrote(entry) })
	})
}

// keepSkeleton leaves a fenced skeleton at the source if some table may yet come back to it. On an empty path that
// table would build a new tree and read the whole bucket again.
func keepSkeleton(v *view) (Effect, error) {
	others, why := v.others(), v.Job.KeepsSkeleton(v.State)
	kept := why != ""
	switch {
	case !v.holdsSource() || (len(others) == 0 && !kept && v.mayYetReplay() == ""):
		return nil, nil
	case v.logged() && !kept:
		v.warning = text.Hintf(
			"%s stays as a fenced skeleton until %s has run the database's log; then apply --through prune removes it",
			v.Job.Source, cmp.Or(v.mayYetReplay(), strings.Join(s3queue.Hosts(others), ", ")))
	case len(others) > 0:
		v.warning = text.Hintf(
			"%s stays as a fenced skeleton for %s; once that is back, a new plan migrate lets it join",
			v.Job.Source, strings.Join(s3queue.Hosts(others), ", "))
	case !v.Job.KeepFence:
		v.warning = text.Hintf("%s stays as a fenced skeleton, because %s", v.Job.Source, why)
	}
	return v.edit(Source, func(h *s3queue.Hold) { h.Stage, h.Kept = s3queue.HoldSkeleton, kept }), nil
}

func clearOldTree(v *view) (Effect, error) {
	if !v.holdsSource() {
		return nil, nil
	}
	return v.once(Clear{Side: Source, SameRegistry: sameRegistry(&v.Source)})
}

// removeOldTree takes metadata and registry last, with the root, so that what is left is always known for what it is.
func removeOldTree(v *view) (Effect, error) {
	if !v.holdsSource() {
		return nil, nil
	}
	return ending(Source, &v.Source, v.Job.Tombstone()), nil
}
