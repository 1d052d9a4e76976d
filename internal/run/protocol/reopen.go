package protocol

import (
	"fmt"
	"slices"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// Reopen is the Recipe that takes back an orphan's clean-up. The progress is loaded behind the fence.
// What follows is the undo of a cutover, which any run finishes before it does anything else.
type Reopen struct {
	WriteBack
	// Reopens reports whether a tree is the orphan of the backup, and still behind the clean-up's fence.
	Reopens func(s3queue.Queue) bool
}

var refillRules = in(plan.StepRestore,
	rule{name: "take-skeleton", next: takeSkeleton, why: "Note that {from} is being filled again."},
	loadBackupRule,
	vetRule,
	rule{name: beginStop, next: begin, learn: noteBegun, why: "Note that it is whole, and about to be opened."},
)

var openRules = in(plan.StepResume, slices.Concat([]rule{
	{name: "all-in-sight", next: require(allInSight)},
	{name: "mark", next: markIfFenced, why: "Note it on each replica too, with an empty view."},
	unloadFencedRule,
	{
		name: "delete-locks", next: deleteLocksBehindFence,
		why: "Delete the bucket locks that were taken behind the fence.",
	},
	awaitMembersRule,
	{name: lift, next: liftOrphansFence, why: "Lift the fence of {from}."},
	reattachRule, unpauseRule,
}, resumedRules, []rule{
	{name: finishRestore, next: leaveReopened, why: "Leave the tree to its tables."},
})...)

func (r Reopen) next(v *view) (Action, error) {
	if c, _ := v.underWay(); c != nil {
		v.resumes = true
		if err := v.unusable(Source); err != nil {
			return Action{}, err
		}
		return v.follow(openRules)
	}
	if v.goal.Undo || !r.Reopens(v.Source) {
		return r.WriteBack.next(v)
	}
	if action, err := v.conclude(); action.Effect != nil || err != nil {
		return action, err
	}
	if v.goal.Through == plan.Prepare {
		return v.follow([]rule{checkRule})
	}
	return v.follow(refillRules)
}

func takeSkeleton(v *view) (Effect, error) { return v.setStage(Source, s3queue.HoldRestoring) }

// allInSight returns an error if a table that we cannot detach may be attached behind the fence.
func allInSight(v *view) error {
	if v.Source.Open {
		return nil
	}
	if foreignEntries := v.foreignEntries(); len(foreignEntries) > 0 {
		return fmt.Errorf("a table on %s that this plan does not know may be attached behind the fence of %s; "+
			"detach it, and give its replica with --clickhouse", foreignEntries[0].Host, v.Job.Source)
	}
	return v.allInReach()
}

func markIfFenced(v *view) (Effect, error) {
	if v.Source.Open {
		return nil, nil
	}
	return mark(v)
}

func deleteLocksBehindFence(v *view) (Effect, error) {
	if v.Source.Open {
		return nil, nil
	}
	return v.deleteClaimsOn(Source)
}

func liftOrphansFence(v *view) (Effect, error) {
	if v.Source.Open {
		return nil, nil
	}
	if v.logged() {
		if err := v.mayLiftLogged(); err != nil {
			return nil, err
		}
	}
	return Change{Side: Source, Fencing: Lift, SameRegistry: sameRegistry(&v.Source)}, nil
}

// leaveReopened gives the registry its entries back, if this run has read them.
// If not, the pin that stands for them stays.
func leaveReopened(v *view) (Effect, error) {
	change := Change{Side: Source, Ends: DropHold}
	if !v.did(loadBackupRule.name) {
		return change, nil
	}
	var saved s3queue.Registry
	if v.Memory.registry != nil {
		saved = *v.Memory.registry
	}
	now, _ := v.Source.Registry.Entries()
	change.Register = s3queue.Queue{Registry: saved}.Entries()
	change.Unregister = slices.DeleteFunc(now, func(entry s3queue.Registration) bool {
		return !entry.IsPin() || saved.Has(entry)
	})
	return change, nil
}
