package protocol

import (
	"fmt"

	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// A tree that no table owns is fenced before any of it is deleted. So a table
// that turns up after all reads nothing, where it would read the bucket again.

const keepFence Transition = "keep-fence"

var orphanRules = []rule{
	backUpPickedRule,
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
	{name: removePicked, step: plan.StepRemove, next: removeSkeleton, why: "Delete the rest of the tree."},
}

// abandonRules let go of a tree that a clean-up has half deleted, so that a restore can refill it.
var abandonRules = []rule{
	{name: "abandon", step: plan.StepDiscard, next: abandon, why: "Let go of {from}, half deleted."},
}

// purposeOfOrphan allows for a run that could leave no hold, and so only its fence.
func (v *view) purposeOfOrphan() string {
	if v.Job.Rule.Open && !v.Source.Open {
		return plan.PurposeRemainder
	}
	return v.wholeOrRemainder(string(v.Job.Rule.Code))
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
	kept := v.Job.FenceStays(v.State) != ""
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
	hidden := v.Job.FenceStays(v.State)
	if hidden == "" {
		return nil, nil
	}
	v.warning = fmt.Sprintf("%s stays as a fenced skeleton, because %s", v.Job.Source, hidden)
	if !v.Memory.keeperFull {
		return v.setStage(Source, s3queue.HoldSkeleton)
	}
	v.warning += "; a later clean-up will mark it as one"
	return Change{Side: Source, Ends: ReleaseHold}, nil
}

func abandon(v *view) (Effect, error) {
	if !v.hold(Source).Binding() {
		return nil, nil
	}
	v.warning = fmt.Sprintf(
		"part of %s has been deleted; the job's orphan-tree backup has it; see keepermig plan restore --help",
		v.Job.Source)
	if v.Source.Open || v.Source.LacksMetadata() {
		return v.setStage(Source, "")
	}
	// A skeleton that bore this plan's id would show it as finished.
	return Change{Side: Source, Hold: &s3queue.Hold{Stage: s3queue.HoldSkeleton, Kept: true}}, nil
}
