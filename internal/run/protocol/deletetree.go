package protocol

import (
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

const (
	keepFence   Transition = "keep-fence"
	abandonTree Transition = "abandon"
)

// DeleteTree is the Write that deletes a tree which no table owns. The tree is fenced before any of it is deleted.
// So a table that turns up after all reads nothing, where it would otherwise read the bucket again.
var DeleteTree = &Write{rules: deleteTreeRules, onlyDeletes: true}

var deleteTreeRules = []rule{
	{name: backUpPicked, step: plan.StepBackUp, next: backUpOrphan, why: backUpPickedRule.why},
	{
		name: "fence-orphan", step: plan.StepRemove, next: fenceOrphan,
		why: "Fence {from}, so that no table can read through it.",
	},
	{
		name: "erase-orphan", step: plan.StepRemove, next: eraseOrphan,
		why: "Delete the progress that is in the backup, in paced batches.",
	},
	{
		name: keepFence, step: plan.StepRemove, next: keepOrphansFence,
		why: "Keep the fenced skeleton, since a table may yet come back.",
	},
	{name: "clear-orphan", step: plan.StepRemove, next: clearSkeleton, why: "Delete the rest of the tree."},
	lastWrite(plan.StepRemove, removeSkeleton, "Delete the rest of the tree."),
}

// abandonRules let go of a tree that a clean-up has half deleted, so that a restore can refill it.
var abandonRules = []rule{
	{name: abandonTree, step: plan.StepDiscard, next: abandon, why: "Give {from} up as it is, half deleted."},
}

// backUpOrphan takes a tree for half deleted also if it has been fenced since the plan was made.
// A run on a full Keeper leaves no other sign, since it cannot write a hold.
func backUpOrphan(v *view) (Effect, error) {
	purpose := v.wholeOrRemainder(string(v.Job.Rule.Code))
	if v.Job.Rule.Open && !v.Source.Open {
		purpose = plan.PurposeRemainder
	}
	return v.backUpOnce(BackUp{Side: Source, Purpose: purpose})
}

// fenceOrphan takes the hold over, since a skeleton still bears the plan that left it.
// It also empties the registry, so that a table which comes back changes that and stops the deletion.
func fenceOrphan(v *view) (Effect, error) {
	q := &v.Source
	change := Change{Side: Source, Fencing: Fence, Claims: q.Claims, SameRegistry: sameRegistry(q)}
	switch {
	case v.Memory.keeperFull && q.Open:
		return change, nil
	case v.Memory.keeperFull, !q.Open && v.hold(Source).Stage == s3queue.HoldDeleting && q.Registry.Has(v.pin()[0]):
		return nil, nil
	}
	kept := v.editRecipe().FenceStays(v.State) != ""
	change.Hold = &s3queue.Hold{Plan: v.Job.PlanID, Stage: s3queue.HoldDeleting, Kept: kept}
	change.Register, change.Unregister = v.pin(), q.Entries()
	if kept {
		change.Register = append(change.Register, v.pin()[0].Forgotten())
	}
	return change, nil
}

func eraseOrphan(v *view) (Effect, error) {
	return v.once(Erase{AllProgress: true, SameRegistry: sameRegistry(&v.Source)})
}

func keepOrphansFence(v *view) (Effect, error) {
	hidden := v.editRecipe().FenceStays(v.State)
	if hidden == "" {
		return nil, nil
	}
	v.warning = text.Hintf("%s stays as a fenced skeleton, because %s", v.Job.Source, hidden)
	if !v.Memory.keeperFull {
		return v.setStage(Source, s3queue.HoldSkeleton)
	}
	v.warning = text.Hintf("%s; a later clean-up will mark it as a skeleton", v.warning)
	return Change{Side: Source, Ends: DropHold}, nil
}

func abandon(v *view) (Effect, error) {
	if !v.hold(Source).Binding() {
		return nil, nil
	}
	v.warning = text.Hintf(
		"part of %s has been deleted; the job's orphan-tree backup has it; see %s",
		v.Job.Source, text.Keepermig("plan restore --help"))
	if v.Source.Open || v.Source.LacksMetadata() {
		return v.setStage(Source, "")
	}
	// A skeleton that bore this plan's id would show it as finished.
	return Change{Side: Source, Hold: &s3queue.Hold{Stage: s3queue.HoldSkeleton, Kept: true}}, nil
}
