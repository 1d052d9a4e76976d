package op

import (
	"context"
	"fmt"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// convert replaces an unordered queue by an ordered one, whose watermark is the greatest key that has been read.
type convert struct{ replacement }

func init() {
	register(plan.KindConvert, "", func(j plan.Job) Operation { return convert{replacement{j}} })
}

func (c convert) hasItsParts() bool { return partsOf(c.Job) == parts{conversion: true} }

func (c convert) Steps() []plan.Step {
	return c.MigrationSteps([]plan.StepName{plan.StepRehearse}, plan.StepProve, plan.StepSeed)
}

func (convert) Recipe() protocol.Recipe { return protocol.OnWatermark }

func (c convert) Describe() Description {
	return Description{
		Label: c.label(), Stages: noWayBack,
		Summary: fmt.Sprintf("Convert %s on %s from unordered at %s (%s) to ordered with %d buckets at %s.",
			c.Name(), hostsOf(c.Job), where(c.Source), sizeOf(c.Job), c.Conversion.Buckets, where(c.Target)),
	}
}

func (c convert) CheckRollback(st plan.State) error {
	return c.refuseRollbackAfterCommit(st,
		"is ordered now and keeps no record of single files, so going back would read them again")
}

func (m Migration) converts(q s3queue.Queue) bool {
	return m.Ordered != nil && q.Mode == s3queue.Unordered
}

// planConversion turns the job of a move into that of a conversion.
func planConversion(job plan.Job, q s3queue.Queue, conversion *plan.Conversion) (plan.Job, error) {
	job.Kind, job.Conversion = plan.KindConvert, conversion
	job.Warnings = append(job.Warnings, "Rollback is refused once the cutover has committed: "+
		"an ordered queue keeps no record of single files, so going back would read them again.",
		"From then on, an object whose key sorts below one already read is never read.")
	return job, convertible(q, job)
}

func convertible(q s3queue.Queue, job plan.Job) error {
	const leave = "Move the queue as it is, without --mode"
	switch {
	case job.Conversion.Buckets < 2:
		return fault.BadInput("--buckets must be at least 2: with one bucket, ordered mode duplicates rows across " +
			"replicas")
	case q.Metadata.Partitioned:
		return fault.Refuse(leave, "%s is partitioned, and a watermark cannot be given to a partitioned table",
			job.Name())
	case len(job.LeftBehind) > 0:
		return fault.Refuse("Wait until every replica is back",
			"a replica that is left behind could not join a queue that has changed its mode")
	}
	for _, t := range q.Tables {
		create, err := ddl.Parse(t.DDL)
		if err != nil || create.IsPartitioned() {
			return fault.Refuse(leave, "%s is partitioned, and a watermark cannot be given to a partitioned table",
				job.Name())
		}
		if t.ListsUnsorted {
			return fault.Refuse(leave, "%s cannot become ordered: %s", t.FullName(), s3queue.UnsortedListing)
		}
		if t.ParallelInserts {
			return fault.Refuse("Recreate it without that setting, or leave it unordered",
				"%s has parallel_inserts, with which ordered mode duplicates rows", t.FullName())
		}
	}
	return sameObjects(q)
}

// inOrder returns the evidence that the queue's keys arrive in order, or a refusal.
func inOrder(
	ctx context.Context, c *survey.Cluster, q s3queue.Queue, conversion plan.Conversion,
) (evidence string, err error) {
	t, sources, err := open(ctx, c, q)
	if err != nil {
		return "", err
	}
	history, err := c.History(ctx, q.Tables)
	if err != nil {
		return "", err
	}
	frontier, err := t.Frontier(ctx, sources[0], history, conversion.MaxDisorder)
	if err != nil {
		return "", err
	}
	return conversion.Hazard(frontier.Omission, frontier.Disorder).Evidence()
}
