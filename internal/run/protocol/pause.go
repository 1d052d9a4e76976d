package protocol

import (
	"slices"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// A pause and its end are both an Edit that stops the queue, fences its tree, and changes the record of the pause.
// The undo that ends every such Edit then lifts the fence only as far as that record allows; see Change.KeepingPause.
// So a run that is cut short leaves the queue as it was or as it is to be, and any run can finish that.

var (
	// SetPause is the Write that pauses a queue, or resumes it.
	SetPause = &Write{beforeStop: []rule{judgeResumeRule}, rules: setPauseRules}
	// RecordReads is the Write that gives a tree the files which have been read, and which it lacks. If the tree is
	// gone, it is first built and left paused, so that no interruption can open it with half its progress.
	RecordReads = &Write{
		beforeStop: append(onlyIf(mustBuild, in(plan.StepRestore, buildEmptyTreeRule, foundTreeRule, loadBackupRule,
			pauseBuiltRule)...), judgeResumeRule),
		rules: slices.Concat(recordReadsRules(Source), setPauseRules),
	}
)

var judgeResumeRule = rule{
	name: "judge-resume", step: plan.StepReady, next: judgeResume,
	why: "Check the tables' views, and compare each table with its definition at the pause.",
}

func judgeResume(v *view) (Effect, error) {
	if v.Memory.began || v.Job.Pause == nil || !v.Job.HasStep(plan.StepOpen) || v.Source.Pause == nil {
		return nil, nil
	}
	return v.once(JudgeChange{})
}

var setPauseRules = []rule{
	{
		name: "delete-all-claims", step: plan.StepDetach,
		next: func(v *view) (Effect, error) { return v.deleteClaimsOn(Source) },
		why:  "Record and delete the claims and bucket locks that remain. No replica is using them any more.",
	},
	fenceRule,
	lastWrite(plan.StepPause, setPause,
		"Write the record of the pause, or remove it. While it is there, lifting the fence lets no table read."),
}

func setPause(v *view) (Effect, error) {
	pause := v.editRecipe().LeavesPause(v.State)
	return v.once(Change{Side: Source, Pause: pause, EndsPause: pause == nil})
}

func recordReadsRules(into Side) []rule {
	return []rule{
		{
			name: backUpPicked, step: plan.StepBackUp, next: backUpReads,
			why: "List the bucket, and find the files that have been read: by the servers' logs, and else by " +
				"their rows in the targets.",
		},
		writeReadsRule(into),
	}
}

func backUpReads(v *view) (Effect, error) { return v.once(v.backUpOfPicked()) }

func writeReadsRule(into Side) rule {
	return rule{
		name: "write-reads", step: plan.StepWrite, why: "Mark those files as read.",
		next: func(v *view) (Effect, error) {
			return v.once(WriteReads{Side: into, SameRegistry: sameRegistry(v.tree(into))})
		},
	}
}

var pauseBuiltRule = rule{
	name: "pause-built", next: pauseBuilt, why: "Write its metadata, and leave it paused until it is whole.",
}

// discardHalfTreeRules roll back a tree that has no metadata yet. No table can have read from it.
var discardHalfTreeRules = in(plan.StepDiscard,
	rule{name: "clear-half-tree", next: clearSkeleton, why: "Delete what has been written to {from}."},
	rule{name: abandonTree, next: removeSkeleton, why: "Delete its root."},
)

func (v *view) hasHalfTree() bool {
	return v.Job.Builds() && v.hold(Source).Stage == s3queue.HoldRestoring
}

func mustBuild(v *view) bool {
	return v.hasHalfTree() || (v.Job.Builds() && v.Source.Mode == "")
}

func pauseBuilt(v *view) (Effect, error) {
	change := v.edit(Source, func(h *s3queue.Hold) { h.Stage = "" })
	change.WritesMetadata, change.Metadata = true, v.Memory.metadata
	change.Pause, change.Fencing = v.pauseOfRestored(), Lift
	// Without its entry, a table that is hidden before we have attached it would count as dropped.
	for _, t := range v.Tables {
		if own := t.Old.Table; own != nil && !own.Traits.HidesOwners {
			change.Register = append(change.Register, own.Registration())
		}
	}
	return change, nil
}

// pauseOfRestored keeps what the backup's own pause knows of the tables, if it has one.
func (v *view) pauseOfRestored() *s3queue.Pause {
	pause := s3queue.Pause{Reason: "its progress is being worked out again"}
	if v.Job.Backup != nil {
		pause.Reason = "it was restored from a backup"
	}
	if v.Source.Pause != nil {
		pause = *v.Source.Pause
	}
	pause.Plan, pause.MayLackReads = v.Job.PlanID, true
	return &pause
}
