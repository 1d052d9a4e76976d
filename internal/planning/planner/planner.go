// Package planner gathers from the cluster what each kind of plan needs, and
// hands it to the plan package. It only reads.
//
// It may import plan, s3queue, keeper and the base, cluster and planning packages, and runs no plan.
package planner

import (
	"cmp"
	"context"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/planning/vet"
	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// ask surveys the replicas. One that is down is accepted only if the operator has excused one.
func ask(ctx context.Context, c *survey.Cluster, excused []string, flag string) (s3queue.Survey, error) {
	s, down := c.AskReplicas(ctx)
	switch {
	case len(down) > 0 && (len(s.Replicas) == 0 || clickhouse.Code(down[0]) != 0):
		return s, down[0]
	case len(down) > len(excused):
		return s, plan.Refuse("Wait until it is back, or pass "+flag+" HOST with its name in the registry",
			"a replica does not answer (%v)", down[0])
	}
	return s, nil
}

// Migrate plans a migration of the chosen queues, whose names it puts into m.
func Migrate(ctx context.Context, c *survey.Cluster, queues choice.Choice, m plan.Migration) (plan.Plan, error) {
	if _, err := c.Keeper(ctx, m.To); err != nil {
		return plan.Plan{}, err
	}
	s, err := ask(ctx, c, m.LeaveBehind, "--leave-behind")
	if err != nil {
		return plan.Plan{}, err
	}
	if err := s.Sighted(); err != nil {
		return plan.Plan{}, err
	}
	if queues, err = survey.Choose(s, queues); err != nil {
		return plan.Plan{}, err
	}
	m.Tables = queues.Tables
	scope := survey.Scope{Choice: queues, AllTables: len(m.Tables) == 0, Depth: tree.Sample}
	if err := c.ReadScope(ctx, &s, scope); err != nil {
		return plan.Plan{}, err
	}
	c.AskMembersOfTrees(ctx, &s)
	targets, err := m.Targets(s)
	if err != nil {
		return plan.Plan{}, err
	}
	if err := c.ReadTrees(ctx, &s, targets, survey.Scope{}); err != nil {
		return plan.Plan{}, err
	}
	if err := c.FindPassedClaims(ctx, &s); err != nil {
		return plan.Plan{}, err
	}
	p, err := vetted(ctx, c, &s, func() (plan.Plan, error) { return plan.Migrate(s, m) })
	refusals, err := plan.SoFar(p, err)
	if err != nil {
		return plan.Plan{}, err
	}
	err = refusals.Sift(func(job *plan.Job) (err error) {
		if job.Kind == plan.KindConvert {
			job.Evidence, err = inOrder(ctx, c, s.Queue(job.Source), *job.Conversion)
		}
		return err
	})
	copy(p.Jobs, refusals.Others)
	return p.Sealed(), cmp.Or(err, refusals.Err())
}

// vetted plans twice: the first plan says which grants and secrets are needed,
// and the second is checked against what there is.
func vetted(
	ctx context.Context, c *survey.Cluster, s *s3queue.Survey, makePlan func() (plan.Plan, error),
) (plan.Plan, error) {
	c.AskMembersOfTrees(ctx, s)
	first, err := plan.SoFar(makePlan())
	if err == nil {
		err = vet.Jobs(ctx, c, s, first.Others, vet.Intent{})
	}
	if err != nil {
		return plan.Plan{}, err
	}
	return makePlan()
}

func open(ctx context.Context, c *survey.Cluster, q s3queue.Queue) (tree.Queue, []bucket.Source, error) {
	t, err := c.Tree(ctx, q)
	if err != nil {
		return t, nil, err
	}
	sources, err := c.Sources(ctx, q)
	return t, sources, err
}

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
	return conversion.Grounds(frontier.Omission, frontier.Disorder).Evidence()
}

// readEach reads something of each queue. It goes on past a refusal, so that all can be given together.
func readEach[T any](queues []s3queue.Queue, read func(s3queue.Queue) (T, error)) ([]T, plan.Refusals, error) {
	var all []T
	var refusals plan.Refusals
	for _, q := range queues {
		one, refusal := read(q)
		if err := refusals.Keep(q.Names(), refusal); err != nil {
			return nil, refusals, err
		}
		if refusal == nil {
			all = append(all, one)
		}
	}
	return all, refusals, nil
}

// alsoRefused adds the trees that were refused before planning to its error.
func alsoRefused(p plan.Plan, err error, earlier []plan.Refused) error {
	if len(earlier) == 0 {
		return err
	}
	refusals, err := plan.SoFar(p, err)
	if err := refusals.Keep(nil, err); err != nil {
		return err
	}
	refusals.Refused = append(refusals.Refused, earlier...)
	return refusals.Err()
}
