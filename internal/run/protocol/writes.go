package protocol

import (
	"slices"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// Write is what an Edit does with the nodes that its operation picks.
type Write struct {
	// beforeStop and beforeFence come within the stop of an Edit that has one. rules come once the queue is detached.
	beforeStop, beforeFence, rules []rule
	onlyDeletes                    bool
}

// The first and the last transition of every Write.
const (
	backUpPicked Transition = "back-up-picked"
	removePicked Transition = "remove-picked"
)

// These are the writes, beside DeleteTree. A running queue can take only the first three.
var (
	// DeleteNodes deletes the picked nodes.
	DeleteNodes = &Write{rules: []rule{backUpPickedRule, deletePickedRule}, onlyDeletes: true}
	// RemoveGhosts takes the entries of tables that are gone out of the registry.
	RemoveGhosts = &Write{rules: []rule{
		{name: backUpPicked, step: plan.StepBackUp, next: backUpGhosts, learn: noteGhosts, why: backUpPickedRule.why},
		lastWrite(plan.StepRemove, removeGhosts, deletePickedRule.why),
	}}
	// ForgetAndNote is DeleteNodes for files that a later plan must know to have been read.
	ForgetAndNote = &Write{rules: []rule{
		backUpPickedRule,
		{
			name: "note-forgotten", step: plan.StepRemove, why: "Note on {from} which keys it is about to forget.",
			next: func(v *view) (Effect, error) { return v.once(NoteForgotten{}) },
		},
		deletePickedRule,
	}}
	// DeleteClaims is DeleteNodes for claims. A fence under paused tables deletes those, so the backup comes first.
	DeleteClaims = &Write{beforeFence: onlyIf(fencesFirst, backUpPickedRule), rules: DeleteNodes.rules}
	// ForgetFiles deletes the nodes by which an unordered queue tracks the picked files.
	// What such a tree says of one file does not change, so the files are picked while the queue still runs.
	ForgetFiles = &Write{
		beforeStop: []rule{backUpFilesRule},
		rules:      []rule{lastWrite(plan.StepRemove, forgetPicked, deletePickedRule.why)},
	}
	// SkipFiles creates those nodes. While the tables are detached, none can be reading one of the files.
	SkipFiles = &Write{
		beforeStop: []rule{backUpFilesRule},
		rules: []rule{
			lastWrite(plan.StepWrite, skipPicked,
				"Mark each file in the backup as done, unless it has been read since."),
		},
	}
	// ShiftWatermarks moves an ordered queue's watermarks across the picked files.
	// A running queue moves its watermarks too, so the files are picked again once it has stopped.
	ShiftWatermarks = &Write{
		beforeStop: []rule{{
			name: "rehearse-selection", step: plan.StepRehearse, next: rehearseSelection,
			why: "List the bucket, to see that moving the watermarks would take no other file along.",
		}},
		rules: []rule{backUpFilesRule, lastWrite(plan.StepWrite, moveWatermarks,
			"Move the watermarks, and note on {from} that this plan has, in one transaction.")},
	}
)

var (
	backUpPickedRule = rule{
		name: backUpPicked, step: plan.StepBackUp, next: backUpWhatIsPicked,
		why: "Find the nodes anew, write them to a checksummed file beside the plan, and verify it.",
	}
	backUpFilesRule = rule{
		name: backUpPicked, step: plan.StepBackUp, next: backUpWhatIsPicked,
		why: "Find the files anew, write them to a checksummed file beside the plan, and verify it.",
	}
	deletePickedRule = lastWrite(plan.StepRemove, deletePicked,
		"Delete the nodes that are in the backup, each only if it has not changed since.")
)

// lastWrite is the rule after which an Edit is done.
func lastWrite(step plan.StepName, next func(*view) (Effect, error), why string) rule {
	return rule{name: removePicked, step: step, next: next, lasts: untilUnlocked, why: why}
}

// backUpOnce returns an Edit's backup, if that is still to be made and the Edit sees no hazard.
func (v *view) backUpOnce(backup BackUp) (Effect, error) {
	if v.did(backUpPicked) {
		return nil, nil
	}
	return backup, v.restOn(v.editRecipe().Hazard(v.State))
}

func (v *view) backUpOfPicked() BackUp {
	return BackUp{Side: Source, Purpose: string(v.Job.Rule.Code), Picked: v.Job.Rule}
}

func backUpWhatIsPicked(v *view) (Effect, error) { return v.backUpOnce(v.backUpOfPicked()) }

func deletePicked(v *view) (Effect, error) {
	var erase Erase
	// A job that names tables rests on their being all the tree's owners.
	if len(v.Job.Tables) > 0 {
		erase.SameRegistry = sameRegistry(&v.Source)
	}
	return v.once(erase)
}

type ghostFacts struct {
	// backedUpGhosts are the registry's entries that are in the backup.
	backedUpGhosts []s3queue.Registration
}

func (v *view) ghosts() []s3queue.Registration {
	return v.Survey.Owners(v.Source, v.Job.Rule.Criteria).Ghosts
}

func backUpGhosts(v *view) (Effect, error) {
	backup := v.backUpOfPicked()
	backup.Ghosts = v.ghosts()
	return v.backUpOnce(backup)
}

func noteGhosts(v *view, _ outcome) { v.Memory.backedUpGhosts = v.ghosts() }

// removeGhosts leaves a pin for each table that may yet come back, so that being wrong is harmless.
func removeGhosts(v *view) (Effect, error) {
	// A table that was only being created has had time to show up since the backup.
	still := slices.DeleteFunc(v.ghosts(), func(g s3queue.Registration) bool {
		return !slices.Contains(v.Memory.backedUpGhosts, g)
	})
	change := Change{Side: Source, Unregister: still}
	for _, ghost := range still {
		if v.Survey.HiddenTable(ghost).Presence != s3queue.Absent {
			change.Register = append(change.Register, ghost.Forgotten())
		}
	}
	return v.once(change)
}

func rehearseSelection(v *view) (Effect, error) { return v.once(RehearseSelection{}) }

// forgetPicked can skip reading the nodes again if none can have been replaced since the backup.
// Only an eviction replaces a file's node, and an eviction leaves the tree at its limit.
func forgetPicked(v *view) (Effect, error) {
	q := &v.Source
	underLimit := q.Metadata.Limit == 0 || max(q.Processed, q.Failed+q.Retriable) < q.Metadata.Limit
	return v.once(Erase{NoneReplaced: underLimit && q.Metadata.TTLSeconds == 0, SameRegistry: sameRegistry(q)})
}

func skipPicked(v *view) (Effect, error) {
	return v.once(WriteSkipped{SameRegistry: sameRegistry(&v.Source)})
}

func moveWatermarks(v *view) (Effect, error) {
	return v.once(MoveWatermarks{SameRegistry: sameRegistry(&v.Source)})
}
