package protocol

import (
	"fmt"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/plan"
)

// Replace is the Recipe that hands a queue to successors on a new tree. Every Replace has the same cutover, rollback
// and prune. They differ in how the new tree gets the queue's progress: see OnCopy, OnNewMetadata, OnWatermark
// and OnListedFiles.
type Replace struct {
	// prepare makes the new tree and tables, as far as that can be done beforehand.
	prepare []rule
	// ready comes just before ingestion stops, and seed just after the fence.
	ready, seed []rule
	// forcedCommit, if set, readies a commit that is the only way to run, whatever has become of the successors.
	forcedCommit []rule
}

func (m *Replace) next(v *view) (Action, error) {
	if c, p := v.anyUnderWay(); c != nil {
		v.cutover = c
		if p != uncommitted || !v.Memory.began || v.goal.RunningOnly {
			return v.resume(m, p)
		}
	}
	if v.goal.RunningOnly {
		return Action{}, nil
	}
	if err := v.observed.Whole(); err != nil {
		return Action{}, err
	}
	stage := v.observed.Stage()
	if v.Memory.began && stage.Interrupted() {
		return v.cutOver(m)
	}
	if err := v.everyShard((*view).marksAgree); err != nil {
		return Action{}, err
	}
	if v.goal.Undo {
		return m.undo(v, stage)
	}
	return m.advance(v, stage)
}

func (m *Replace) advance(v *view, stage plan.Stage) (Action, error) {
	switch {
	case v.Memory.committed && !stage.Committed():
		return Action{}, fmt.Errorf("%s is back at the stage %s, because %w", v.Job.Name(), stage, ErrTurnedBack)
	case stage == plan.Finished && v.Job.HasSecondCutover() && v.goal.Through == plan.Prune:
		return v.follow(unusedSkeletonRules, returnRules)
	case stage == plan.Finished && v.logged() && v.goal.Through == plan.Prune: // no join comes to remove it
		return v.follow(unusedSkeletonRules)
	case stage == plan.Finished:
		return Action{}, nil
	// The way back stays until all of prune can run.
	case stage == plan.Moved && v.Job.HasSecondCutover() && v.goal.Through == plan.Prune:
		return v.follow(lastCheckRules, windowRules, pruneRules)
	case stage.Committed() && v.goal.Through == plan.Prune:
		return v.follow(lastCheckRules, pruneRules)
	case stage.Committed():
		return v.follow(lastCheckRules)
	// A rollback has only its leftovers to discard.
	case v.someShard((*view).isRolledBack):
		return v.discard()
	case stage == plan.Prepared && v.goal.Through != plan.Prepare:
		return v.cutOver(m)
	}
	return v.follow(m.prepare)
}

func (v *view) isRolledBack() bool { return v.Job.IsRolledBack(&v.State) }

func (m *Replace) undo(v *view, stage plan.Stage) (Action, error) {
	if stage.Committed() {
		v.cutover = &back
		return v.cutOver(m)
	}
	return v.discard()
}

// marksAgree returns an error if a replica shows a cutover of which the trees know nothing.
func (v *view) marksAgree() error {
	for i := range v.Tables {
		if t := v.table(i); v.showsCutover(t.TableState) {
			return fault.Refuse("Check that each --keeper names the ensemble and root that the plan was applied with",
				"%s on %s is in a cutover of this plan, but no tree on the given Keepers shows that "+
					"cutover", t.FullName(), t.Host)
		}
	}
	return nil
}
