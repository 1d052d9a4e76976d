package planner

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// Retry plans to release the chosen queues' failed files.
func Retry(
	ctx context.Context, c *survey.Cluster, queues choice.Choice, match string, vouched []plan.Vouch,
) (plan.Plan, error) {
	s, err := c.Survey(ctx, survey.Scope{Choice: queues})
	if err != nil {
		return plan.Plan{}, err
	}
	if err := s.Sighted(); err != nil {
		return plan.Plan{}, err
	}
	all, refusals, err := readEach(s.Queues, func(q s3queue.Queue) (plan.Failures, error) {
		failures, err := failuresOf(ctx, c, q, match)
		failures.Vouched = vouched
		if err != nil {
			return failures, err
		}
		return failures, failures.RepeatNoRows()
	})
	if err != nil {
		return plan.Plan{}, err
	}
	p, err := vetted(ctx, c, &s, func() (plan.Plan, error) { return plan.Retry(s, match, all) })
	return p, alsoRefused(p, err, refusals.Refused)
}

func failuresOf(ctx context.Context, c *survey.Cluster, q s3queue.Queue, match string) (plan.Failures, error) {
	failures := plan.Failures{Tree: q.Location}
	t, err := c.Tree(ctx, q)
	if err != nil {
		return failures, err
	}
	var keys []string
	err = t.Failed(ctx, match, 0, func(n keeper.Node) error {
		failures.UpToZxid = max(failures.UpToZxid, n.Stat.CreateZxid)
		if file, named := s3queue.FileOf(n.Name(), n.Data); named {
			keys = append(keys, file.Key)
		}
		return tree.Tally(&failures.Usage)(n)
	})
	if err == nil {
		failures.PartlyInserted, err = partlyInserted(ctx, c, q, keys)
	}
	return failures, err
}

// partlyInserted finds the files that the servers remember to have failed after some of their rows may have arrived.
func partlyInserted(
	ctx context.Context, c *survey.Cluster, q s3queue.Queue, keys []string,
) (found s3queue.Keys, err error) {
	partial := map[string]bool{}
	for _, t := range q.Tables {
		replica := c.Replica(t.Address)
		tries, err := replica.Tries(ctx, t, keys)
		if err != nil {
			return found, err
		}
		tries = slices.DeleteFunc(tries, func(try clickhouse.Try) bool { return !try.Failed || try.Rows == 0 })
		if len(tries) == 0 {
			continue
		}
		receivers, err := replica.Receivers(ctx, t)
		if err != nil {
			return found, err
		}
		for _, try := range tries {
			// If the insert itself has failed, a file of one block has left no row in a single target.
			const oneBlock = 1_000_000
			if !strings.Contains(try.Exception, "while pushing to view") || len(receivers) > 1 || try.Rows > oneBlock {
				partial[try.Key] = true
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(partial)) {
		found.Add(key)
	}
	return found, nil
}
