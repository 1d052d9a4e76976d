package protocol

import (
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// Edit is the Recipe that changes some nodes of a tree in place. It backs up the nodes that the operation picks,
// and then writes only what is in that backup.
type Edit struct {
	// Stop has the queue detached during the write. That is the first half of a cutover and then its undo,
	// whose ATTACH empties the tables' caches. Without it, no running table may be able to miss the nodes.
	Stop  bool
	Write *Write
	// ListsBucket says that the operation lists the queue's objects to pick the nodes.
	ListsBucket bool
	// IsNeeded reports whether the job still has something to do.
	IsNeeded func(plan.State) bool
	// Hazard looks for what would make the edit unsafe. Nodes are picked only while that is shown to be absent.
	Hazard func(plan.State) s3queue.Observation
	// LeavesPause is for SetPause and RecordReads. It returns the pause that the tree is to have, or nil.
	LeavesPause func(plan.State) *s3queue.Pause
	// FenceStays is for DeleteTree. It says why a fenced skeleton must stay in the tree's place, or "".
	FenceStays func(plan.State) string
}

// OnlyDeletes reports whether the edit can run on a Keeper at its memory limit, which takes only checks and deletes.
func (e Edit) OnlyDeletes() bool { return !e.Stop && e.Write.onlyDeletes }

func (v *view) mayOnlyDelete() bool {
	edit, is := v.recipe.(Edit)
	return is && edit.OnlyDeletes() && !v.goal.Undo
}

// editRecipe is for the rules that only an Edit has.
func (v *view) editRecipe() Edit { return v.recipe.(Edit) }

func (e Edit) next(v *view) (Action, error) {
	if e.Stop {
		return e.nextWithStop(v)
	}
	switch action, err := v.conclude(); {
	case action.Effect != nil || err != nil:
		return action, err
	case v.goal.Undo:
		return v.follow(abandonRules)
	case v.goal.Through != plan.Prune:
		return v.follow([]rule{checkRule})
	}
	return v.follow(e.Write.rules)
}

func (e Edit) nextWithStop(v *view) (Action, error) {
	written := !v.someShard(func(shard *view) bool { return !shard.did(removePicked) })
	if c, _ := v.anyUnderWay(); c != nil && (!v.Memory.began || v.goal.RunningOnly || written) {
		return v.resume(nil, uncommitted)
	}
	switch action, err := v.concludeAll(); {
	case action.Effect == nil && err == nil && v.goal.Undo && v.hasHalfTree():
		return v.follow(discardHalfTreeRules)
	case action.Effect != nil || err != nil || v.goal.Undo:
		return action, err
	case v.goal.Through == plan.Prepare:
		return v.follow([]rule{checkRule})
	}
	return v.follow(windowRules, e.Write.beforeStop, drainRules, deadClaimRules, e.Write.beforeFence,
		fencePausedRules, []rule{detachRule}, e.Write.rules)
}

// conclude makes the checks of a job that leaves no trace on the cluster once it is done.
// It returns no effect if the job has more to do.
func (v *view) conclude() (Action, error) {
	// A run from another machine may have taken the job up again since our journal's last line.
	st := v.State
	st.KnownFinished = v.Memory.Finished && v.hold(Source).Stage != s3queue.HoldDeleting
	edit, isEdit := v.recipe.(Edit)
	// A pause whose queue has been resumed since must not pass for done.
	if v.Job.Pause != nil && v.Job.Recovery == nil && !v.goal.Undo {
		st.KnownFinished = false
	}
	switch {
	case v.did(removePicked) || v.did(finishRestore) || v.did(keepFence):
		return Action{Effect: Done{Finished: true}}, nil
	case v.goal.RunningOnly, v.did(abandonTree):
		return Action{Effect: Done{}}, nil
	case st.KnownFinished && !v.goal.Undo && v.Job.Builds() && v.known(Source) && !v.Source.Exists:
		return Action{}, v.Job.At(st).StalePlan("this plan has been applied, and %s has been removed "+
			"since", v.Job.Source)
	case st.KnownFinished && !v.goal.Undo:
		return Action{Effect: Done{}}, nil
	}
	if err := v.Whole(); err != nil {
		return Action{}, err
	}
	if err := v.marksAgree(); err != nil && !v.Memory.began {
		return Action{}, err
	}
	if v.goal.Undo {
		return Action{}, v.op.CheckRollback(st)
	}
	if v.Job.IsSeenDone(st) && !v.Memory.began {
		return Action{Effect: Done{Finished: true}}, nil
	}
	if err := planHolds(v); err != nil {
		return Action{}, err
	}
	if isEdit && !v.did(backUpPicked) && !edit.IsNeeded(st) {
		return Action{Effect: Done{Finished: true, NotFound: !v.Source.Exists}}, nil
	}
	return Action{}, nil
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
