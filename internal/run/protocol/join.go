package protocol

import (
	"slices"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
)

// Join is the Recipe that lets a replica which was left behind follow its queue. The old table is behind the
// skeleton's fence and the target is live, so nothing stops and nothing commits. But a view on the successor
// would take files at once, so the successor waits detached.
type Join struct{}

const attachJoiner Transition = "attach-joiner"

var joinPrepareRules = slices.Concat(
	[]rule{{name: "target-is-live", next: require(targetIsLive)}},
	holdRules,
	onlyIf(isUnprepared, checkRule),
	in(plan.StepSuccessor, createRule,
		rule{
			name: "park-joiner", next: parkJoiner, why: "Detach it while it waits, so that no view can be put on it.",
		}),
)

var joinSwapRules = []rule{
	{name: attachJoiner, step: plan.StepSwap, next: attachBoth, why: "Attach the successor."},
	{
		name: "exchange", step: plan.StepSwap, next: exchange,
		why: "Exchange the two tables. The views stay with the name, so the replica reads from {to}.",
	},
	{name: "all-swapped", next: require(allSwapped)},
}

var joinPruneRules = slices.Concat(
	[]rule{planHoldsRule, dropParkedRule},
	unusedSkeletonRules,
)

var unusedSkeletonRules = onlyIf(skeletonIsUnused, in(plan.StepDrop,
	// A restore may have filled it again.
	rule{
		name: "back-up-skeleton", next: backUpSkeleton,
		why: "No other replica needs the skeleton at {from}, so back it up.",
	},
	rule{name: "clear-skeleton", next: clearSkeleton, why: "Delete it."},
	rule{name: "remove-skeleton", next: removeSkeleton, why: leavesTombstone},
)...)

var joinUndoRules = []rule{
	{name: "may-roll-back", next: require(mayRollBack)},
	noViewRule,
	// The skeleton keeps no sign of a killed run, whose CREATE may still be running.
	lockSourceRule, settleRule,
	{name: dropSuccessor, step: plan.StepDiscard, next: dropSuccessors, learn: noteDiscarding,
		why: "Drop the successors."},
}

func (Join) next(v *view) (Action, error) {
	if v.goal.RunningOnly {
		return Action{}, nil
	}
	if err := v.Whole(); err != nil {
		return Action{}, err
	}
	joined := v.Stage == plan.Moved || v.Stage == plan.Finished
	switch {
	case v.goal.Undo:
		return v.follow(joinUndoRules)
	case joined && v.goal.Through == plan.Prune:
		return v.follow(lastCheckRules, joinPruneRules)
	case joined:
		return v.follow(lastCheckRules)
	case v.goal.Through == plan.Prepare:
		return v.follow(joinPrepareRules)
	}
	return v.follow(joinPrepareRules, joinSwapRules)
}

// parkJoiner also empties the cache of a successor that someone has attached and read.
func parkJoiner(v *view) (Effect, error) {
	return v.send(func(t table) []Statement {
		return t.when(attached(&t.New) && !t.swapped() && !t.did(attachJoiner), Detach, t.Spare)
	})
}

func targetIsLive(v *view) error {
	if !v.Target.Open || v.Target.Mode == "" {
		return fault.Refuse(text.Hintf("See %s", text.Keepermig("inspect")),
			"the queue is no longer running at %s, so there is nothing to join",
			v.Job.Target)
	}
	return nil
}

func skeletonIsUnused(v *view) bool {
	q := &v.Source
	return q.IsSkeleton() && !q.Hold.Kept && q.Hold.Peer != nil && *q.Hold.Peer == v.Job.Target &&
		len(v.others()) == 0 && len(q.Unknown)+len(q.Below) == 0 && v.mayYetReplay() == ""
}

func backUpSkeleton(v *view) (Effect, error) {
	return v.once(BackUp{Side: Source, Purpose: plan.PurposeRemainder})
}

func clearSkeleton(v *view) (Effect, error) {
	return v.once(Clear{Side: Source, SameRegistry: sameRegistry(&v.Source)})
}

func removeSkeleton(v *view) (Effect, error) {
	return ending(Source, &v.Source, v.Job.Tombstone()), nil
}
