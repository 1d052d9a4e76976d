package op

import (
	"context"
	"errors"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/planning/vet"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// This file asks the servers whether our user can do all that some jobs have yet to do, their undo included.
// It changes nothing, and notes what is lacking on the survey's tables, where plan.Checker.IsPermitted finds it.

// Vet asks for the grants, secrets and statements that the jobs need.
func Vet(ctx context.Context, c *survey.Cluster, s *s3queue.Survey, jobs []plan.Job, intent vet.Intent) error {
	return vet.Jobs(ctx, c, s, jobs, intent, listsBucket)
}

func listsBucket(job plan.Job) bool {
	edit, _ := Decode(job).Recipe().(protocol.Edit)
	return edit.ListsBucket || job.HasStep(plan.StepProve)
}

// VetWithChanges is Vet before a run. It also has each job judged that is about to give its queue another definition.
func VetWithChanges(ctx context.Context, c *survey.Cluster, s *s3queue.Survey, jobs []plan.Job, undo bool) error {
	if err := Vet(ctx, c, s, jobs, vet.Intent{Undo: undo}); err != nil {
		return err
	}
	for _, job := range jobs {
		st := job.Locate(*s)
		goesBack := undo && job.Copies() && st.Stage == plan.Moved && Decode(job).CheckRollback(st) == nil
		changes := job.Redefines() || (job.Kind == plan.KindResume && st.Source.Pause != nil)
		goesOn := !undo && changes && !st.Stage.Committed() && !st.Stage.Interrupted() && Decode(job).Check(st) == nil
		if !goesBack && !goesOn {
			continue
		}
		_, err := Judge(ctx, c, job, st, undo)
		live := st.Tables[0].Old.Table
		if undo {
			live = st.Tables[0].New.Table
		}
		if refusal, is := errors.AsType[*fault.Refusal](err); is {
			live.Obstacles = append(live.Obstacles, s3queue.Obstacle{Cause: refusal.Cause, Remedy: refusal.Hint()})
		} else if err != nil {
			return err
		}
	}
	survey.AssignTables(s)
	return nil
}

// Judge makes those checks of an alter, a rollback or a resume that need the bucket, and returns their evidence.
func Judge(ctx context.Context, c *survey.Cluster, job plan.Job, st plan.State, undo bool) (string, error) {
	if job.Kind == plan.KindResume {
		return vet.Resumption(ctx, c, job)
	}
	verdict, err := vet.Judge{Cluster: c, Undo: undo}.Change(ctx, job, st)
	return verdict.Evidence, err
}
