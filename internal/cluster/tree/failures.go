package tree

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// failureGroups gathers final failures by their reason.
type failureGroups struct {
	groups map[string]s3queue.Failure
	counts map[string]float64
}

func (g failureGroups) add(file s3queue.File, weight float64) {
	const mostGroups = 1000
	reason := file.Reason()
	if group, known := g.groups[reason]; known || len(g.groups) < mostGroups {
		g.counts[reason] += weight
		example := min(file.Key, cmp.Or(group.Example, file.Key))
		g.groups[reason] = s3queue.Failure{Reason: reason, Files: int64(g.counts[reason] + 0.5), Example: example}
	}
}

func (g failureGroups) largestFirst() []s3queue.Failure {
	return slices.SortedFunc(maps.Values(g.groups), func(a, b s3queue.Failure) int {
		return cmp.Or(cmp.Compare(b.Files, a.Files), cmp.Compare(a.Reason, b.Reason))
	})
}

func (r *reader) failed(ctx context.Context) error {
	dir := r.top[s3queue.FailedNode]
	var final weightedUsage
	var keys []string
	groups := failureGroups{map[string]s3queue.Failure{}, map[string]float64{}}
	names, listed, err := r.sample(ctx, dir, typicalFailed, func(n keeper.Node, weight float64) {
		switch file, err := s3queue.ParseFile(n.Data); {
		case err != nil:
			r.malformed(n)
		case !strings.HasSuffix(n.Path, s3queue.RetriableSuffix):
			final.add(n, weight)
			groups.add(file, weight)
			if r.out.OldestFailure.IsZero() || file.Time.Before(r.out.OldestFailure) {
				r.out.OldestFailure = file.Time
			}
			if r.Mode == s3queue.Ordered {
				keys = append(keys, file.Key)
			}
		}
	})
	if err != nil || !listed {
		r.out.Failed, r.out.FailedBytes = int64(dir.Stat.Children), int64(dir.Stat.Children)*typicalFailed
		return err
	}
	r.out.Failed, r.out.Retriable = int64(names.Numbers().Len()), int64(names.Words().Len())
	r.out.FailedBytes, r.out.Failures = final.usage().Bytes, groups.largestFirst()
	if err := r.passedFailures(ctx, keys); err != nil {
		return err
	}
	err = r.retriesAmong(ctx, names, r.retry)
	slices.Sort(r.out.Passed)
	slices.Sort(r.out.PassedFailures)
	return err
}

func (r *reader) passedFailures(ctx context.Context, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	watermarks, err := r.WatermarkIndex(ctx)
	r.out.PassedFailures = slices.DeleteFunc(keys, func(key string) bool {
		return watermarks.Over(key) == s3queue.Absent
	})
	return err
}

func (r *reader) retry(counter RetryCounter) error {
	switch counter.Fate {
	case Settled:
		return Tally(&r.out.StaleRetries)(counter.Node)
	case PassedUnread:
		r.out.Passed = append(r.out.Passed, counter.File.Key)
		r.out.PassedBytes += int64(len(counter.Data))
	case Unplaced:
		r.out.PassedFailures = append(r.out.PassedFailures, counter.File.Key)
	}
	return nil
}
