package op

import (
	"context"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// claims deletes the claims that dead servers have left, which keep the queue from reading those files.
type claims struct{ stoppedEdit }

func init() {
	registerStopped(s3queue.AbandonedClaim, func(e stoppedEdit) editor { return claims{e} })
}

func (c claims) Hazard(plan.State) s3queue.Observation {
	if c.FencesFirst() {
		return s3queue.RuledOut(
			"every table on the tree is paused first and detached before it reads again, so no claim has a reader")
	}
	return s3queue.RuledOut("every table on the tree is detached first, so no claim that is left has a living owner")
}

func (c claims) Recipe() protocol.Recipe {
	recipe := c.recipe(protocol.DeleteClaims)
	recipe.IsNeeded = c.hasFinding
	return recipe
}

func (c claims) CheckRollback(st plan.State) error {
	return c.refuseRollbackOnceRun(st, c.hasFinding(st))
}

func (claims) Pick(ctx context.Context, p *Picking) error {
	nodes, err := p.Tree.Claims(ctx)
	for i := 0; err == nil && i < len(nodes); i++ {
		err = p.Visit(nodes[i])
	}
	return err
}

func (claims) LargestListing(plan.State) int64 { return 0 }

func (claims) refuseRestore(file string) error {
	return fault.Refuse(keepAsRecord,
		"%s holds claims whose owners are gone. If they were restored, their files would wait for hours, or never "+
			"be read", file)
}

// planClaims completes the job that a clean-up has begun.
func planClaims(job *plan.Job, s s3queue.Survey, q s3queue.Queue) error {
	if q.UnnamedClaims != "" {
		return fault.Refuse("Let our user list the bucket, as for departed-files",
			"a claim on %s may be the only trace of a file that the watermark has passed, "+
				"and its file cannot be named (%s)", q.Location, q.UnnamedClaims)
	}
	job.Kind, job.Rule.Keys = plan.KindStoppedEdit, q.PassedClaims
	job.Tables, job.LeftBehind = tablesOf(s, q), absent(s, q, job.Rule.ForgetHosts)
	job.Warnings = []string{"Rows that a dead owner had inserted from a claimed file, without committing it, " +
		"arrive again when the file is read."}
	return nil
}
