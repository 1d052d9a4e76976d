package planner

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/planning/vet"
	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// Clean plans a clean-up of the trees in scope.
func Clean(ctx context.Context, c *survey.Cluster, scope survey.Scope, cleanup plan.Cleanup) (plan.Plan, error) {
	s, err := ask(ctx, c, cleanup.ForgetHosts, "--forget-host")
	if err != nil {
		return plan.Plan{}, err
	}
	scope.Depth, scope.Proves, scope.Criteria = tree.Sample, true, cleanup.Judging()
	err = c.ReadScope(ctx, &s, scope.Everything())
	var refused []plan.Refused
	if err == nil && slices.Contains(cleanup.Only, s3queue.DepartedFiles) {
		refused, err = findDeparted(ctx, c, &s, &cleanup, len(scope.Tables) > 0)
	}
	if err == nil && slices.Contains(cleanup.Only, s3queue.AbandonedClaim) {
		err = c.FindPassedClaims(ctx, &s)
	}
	if err != nil {
		return plan.Plan{}, err
	}
	p, err := vetted(ctx, c, &s, func() (plan.Plan, error) { return plan.Clean(s, cleanup) })
	return p, alsoRefused(p, err, refused)
}

// findDeparted refuses a queue whose listing proves nothing if it was chosen, and otherwise leaves it out.
func findDeparted(
	ctx context.Context, c *survey.Cluster, s *s3queue.Survey, cleanup *plan.Cleanup, chosen bool,
) ([]plan.Refused, error) {
	if err := s.Sighted(); err != nil {
		return nil, err
	}
	if err := vet.Listings(ctx, c, s, func(q s3queue.Queue) bool { return q.Mode == s3queue.Unordered }); err != nil {
		return nil, err
	}
	var refusals plan.Refusals
	cleanup.Departed, cleanup.Listed = map[s3queue.Location]s3queue.Usage{}, map[s3queue.Location]string{}
	for _, q := range s.Queues {
		if q.InMaintenance() || (!chosen && (len(q.Tables) == 0 || q.Mode != s3queue.Unordered)) {
			continue
		}
		usage, omission, err := departed(ctx, c, *s, q)
		evidence, unproved := omission.Evidence()
		switch {
		case err == nil && unproved == nil:
			cleanup.Departed[q.Location], cleanup.Listed[q.Location] = usage, evidence
		case err == nil && !chosen:
			s.Notes = append(s.Notes, fmt.Sprintf("%s is left alone: %v", q.Location, unproved))
		default:
			if err := refusals.Keep(q.Names(), cmp.Or(err, unproved)); err != nil {
				return nil, err
			}
		}
	}
	return refusals.Refused, nil
}

func departed(
	ctx context.Context, c *survey.Cluster, s s3queue.Survey, q s3queue.Queue,
) (usage s3queue.Usage, omission s3queue.Observation, err error) {
	if err := plan.Listable(s, q); err != nil {
		return usage, omission, err
	}
	t, sources, err := open(ctx, c, q)
	if err == nil {
		omission, err = t.Departed(ctx, sources, tree.Tally(&usage))
	}
	return usage, omission, err
}
