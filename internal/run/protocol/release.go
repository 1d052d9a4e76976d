package protocol

import (
	"slices"

	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// A release deletes claims or failures. It is the first half of a cutover and
// then its undo, whose ATTACH empties the tables' caches.
var releaseRules = slices.Concat(
	windowRules, drainRules, deadClaimRules,
	onlyIf(fenceDeletesPicked, backUpPickedRule),
	fencePausedRules, []rule{detachRule}, cleanRules,
)

func fenceDeletesPicked(v *view) bool {
	return fencesFirst(v) && v.Job.Rule.Code == s3queue.AbandonedClaim
}

func nextOfRelease(v *view) (Action, error) {
	released := !v.someShard(func(shard *view) bool { return !shard.did(removePicked) })
	if c, _ := v.anyUnderWay(); c != nil && (!v.Memory.began || v.goal.RunningOnly || released) {
		return v.resume(nil, uncommitted)
	}
	if action, err := v.concludeAll(); action.Effect != nil || err != nil || v.goal.Undo {
		return action, err
	}
	if v.goal.Through == plan.Prepare {
		return v.follow([]rule{checkRule})
	}
	if v.Job.Selects() {
		return v.follow(selectionRules)
	}
	return v.follow(releaseRules)
}

// concludeAll is conclude for shards, which all go on while any has more to do.
func (d *decision) concludeAll() (end Action, err error) {
	goesOn := false
	for _, v := range d.shards {
		action, err := v.conclude()
		if err != nil {
			return Action{}, err
		}
		goesOn = goesOn || action.Effect == nil
		if end.Effect == nil || action.Effect == (Done{}) {
			end = action
		}
	}
	if goesOn {
		return Action{}, nil
	}
	return end, nil
}
