package protocol

import (
	"slices"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// OnNewMetadata puts a table of another definition on a copy of the progress. Only a server can write the
// metadata for that, so it builds the target as it creates the successor. The tree is open until the
// next transaction, but the one table on it has no view. From there on it is a move.
var OnNewMetadata = &Replace{
	prepare: slices.Concat(
		holdRules,
		onlyIf(isUnprepared, copyInSightRule, checkRule),
		onlyIf(needsCopy, slices.Concat(
			onlyIf(hasNotSeeded, onlyIf(isUnadopted, in(plan.StepSuccessor, discardTargetRules...)...)...),
			pinAndBackUpRules,
			in(plan.StepSuccessor, rehearseExchangeRule, proveKeeperRule),
			onlyIf(isUnadopted, in(plan.StepSuccessor, clearWayRule, adoptSeededRule, createRule)...),
			in(plan.StepSuccessor, rule{
				name: "end-seeding", next: endSeeding, why: "Note that the tree is now this plan's.",
			}),
			in(plan.StepSuccessor, rule{
				name: "revive-target", next: reviveTarget, why: "Reuse the empty, fenced tree that a rollback has " +
					"left.",
			}, createRule),
			fillRules,
			in(plan.StepCopy, rule{name: "end-copy", next: endCopy, why: "Note that the copy is whole."}),
		)...),
		onlyIf(isUnprepared, in(plan.StepSuccessor, rehearseExchangeRule, createRule)...),
	),
	ready:        OnCopy.ready,
	forcedCommit: OnCopy.forcedCommit,
}

var adoptSeededRule = rule{
	name: "adopt-seeded", next: adoptSeeded, undoneBy: "remove-copy",
	why: "Fence and pin the tree that the server has built for it.",
}

// isUnadopted reports whether this plan has yet to take over the target that a server has built. A hold alone does not
// show that, since a run also locks a tree that it is only removing.
func isUnadopted(v *view) bool { return v.hold(Target).Founded.IsZero() }

func adoptSeeded(v *view) (Effect, error) {
	if v.Target.Mode == "" || v.hold(Target).Plan != "" {
		return nil, nil
	}
	hold := s3queue.Hold{Peer: &v.Job.Source, Founded: v.Survey.Taken}
	return Lock{Side: Target, Hold: hold, Pins: true, Fences: true, SameRegistry: &v.Target.Registry}, nil
}

// endSeeding notes that the target is now held by this plan. From then on, a run that does not see the target refuses
// to drop the successors.
func endSeeding(v *view) (Effect, error) {
	if !v.hold(Source).Seeding {
		return nil, nil
	}
	return v.edit(Source, func(h *s3queue.Hold) { h.Seeding = false }), nil
}

func endCopy(v *view) (Effect, error) { return v.setStage(Target, s3queue.HoldCopied) }

// returnRules end the alter job's own prune. They are reached only if its second cutover cannot take over yet.
var returnRules = []rule{{name: "own-path-is-free", next: require(ownPathIsFree)}}

func ownPathIsFree(v *view) error {
	return fault.Refuse("Run this again once every replica of the database is back",
		"%s is altered and runs on %s. It cannot go back to %s while a fenced skeleton must stay there",
		v.Job.Name(), v.Job.Target, v.Job.Source)
}

// SecondCutover is the Recipe that takes an altered queue back to its own path. It is OnCopy, run wholly within prune.
type SecondCutover struct{}

func (SecondCutover) next(v *view) (Action, error) {
	if v.observed.InCutover() || v.goal.RunningOnly {
		return OnCopy.next(v)
	}
	switch err := v.observed.Whole(); {
	case err != nil:
		return Action{}, err
	case v.goal.Undo:
		return Action{}, v.Job.NoWayBack()
	case v.goal.Through != plan.Prune:
		return Action{}, v.everyShard(func(shard *view) error { return shard.Job.At(shard.State).TreesAreInSight() })
	case v.someShard((*view).hasStaleLeftovers):
		if action, err := v.discard(); action.Effect != nil || err != nil {
			return action, err
		}
		v.excuses = false // what is left is for a replica that lags, and the move must wait for that
	}
	return OnCopy.next(v)
}

// hasStaleLeftovers is true for what an earlier run has prepared and may no longer fit. No rollback could remove that.
// A successor that the earlier run has detached does not show whether it is still like the queue.
func (v *view) hasStaleLeftovers() bool {
	if (v.Stage != plan.Preparing && v.Stage != plan.Prepared) || v.did(checkRule.name) {
		return false
	}
	foundDetached := !v.did(unloadIncomingTable) && !v.Memory.closing &&
		v.someTable(func(t *plan.TableState) bool { return detached(&t.New) })
	isBeingDropped := v.Memory.discards && v.hasSpareSuccessor()
	return foundDetached || isBeingDropped || v.op.Check(v.State) != nil
}
