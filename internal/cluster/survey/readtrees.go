package survey

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

func compareLocations(a, b s3queue.Location) int {
	return cmp.Or(cmp.Compare(a.Keeper, b.Keeper), cmp.Compare(a.Path, b.Path))
}

// ReadTrees adds trees to a survey, whether or not they exist, and examines all.
func (c *Cluster) ReadTrees(ctx context.Context, s *s3queue.Survey, trees []s3queue.Location, scope Scope) error {
	queues, err := c.FetchTrees(ctx, s, trees, scope)
	if err != nil {
		return err
	}
	return c.AddTrees(ctx, s, queues, scope)
}

// FetchTrees is the first half of ReadTrees. It leaves the survey as it is, so that several calls can run at once.
func (c *Cluster) FetchTrees(
	ctx context.Context, s *s3queue.Survey, trees []s3queue.Location, scope Scope,
) ([]s3queue.Queue, error) {
	trees = slices.DeleteFunc(slices.Compact(slices.SortedFunc(slices.Values(trees), compareLocations)),
		func(at s3queue.Location) bool {
			return at == s3queue.Location{} || scope.excluded[at] ||
				slices.ContainsFunc(s.Queues, func(q s3queue.Queue) bool { return q.Location == at })
		})
	owned := tablesByTree(*s)
	queues, synced := make([]s3queue.Queue, len(trees)), map[string]bool{}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i, at := range trees {
		if c.client(at.Keeper) == nil {
			unread := "no Keeper named " + at.Keeper + " was given" + text.DidYouMean(at.Keeper, c.KeeperNames())
			queues[i] = s3queue.Queue{Location: at, Unread: unread}
			continue
		}
		if why := scope.silent[at.Keeper]; why != "" {
			queues[i] = s3queue.Queue{Location: at, Unread: why}
			continue
		}
		client, err := c.Keeper(ctx, at.Keeper)
		if err == nil && !synced[at.Keeper] && scope.Habits == nil {
			err, synced[at.Keeper] = client.Sync(ctx), true
		}
		if err != nil {
			_ = group.Wait()
			return nil, err
		}
		group.Go(func() (err error) {
			depth := scope.Depth
			if scope.Proves && len(owned[at]) == 0 {
				depth = tree.Exact
			}
			queues[i], err = readTree(groupCtx, client, at, depth, c.LastReads(owned[at]), scope.Habits)
			return err
		})
	}
	return queues, group.Wait()
}

// AddTrees is the second half of ReadTrees.
func (c *Cluster) AddTrees(ctx context.Context, s *s3queue.Survey, queues []s3queue.Queue, scope Scope) error {
	s.Queues = append(s.Queues, queues...)
	AssignTables(s)
	if err := c.askForDetachedDatabases(ctx, s, scope); err != nil {
		return err
	}
	for i, q := range s.Queues {
		s.Queues[i].Findings = s.Examine(q, scope.Criteria)
	}
	slices.SortFunc(s.Queues, func(a, b s3queue.Queue) int {
		return cmp.Or(cmp.Compare(b.Znodes, a.Znodes), compareLocations(a.Location, b.Location))
	})
	return nil
}

func readTree(
	ctx context.Context, client *keeper.Client, at s3queue.Location, depth tree.Depth, lastReads tree.LastReads,
	habits *Habits,
) (q s3queue.Queue, err error) {
	nodes := client.Tree(at.Path)
	if habits != nil {
		if nodes, err = nodes.ReadAhead(ctx, habits.of(at)); err != nil {
			return q, err
		}
	}
	if q, err = tree.Read(ctx, nodes, at, depth, lastReads); err == nil && len(q.Entries()) == 0 {
		q.Around, err = tree.Around(ctx, client, at)
	}
	return q, err
}

// Habits remembers which nodes the last read of each tree asked for, so that the next read can fetch them all at once.
type Habits struct {
	mu     sync.Mutex
	byTree map[s3queue.Location]*keeper.Habit
}

func (h *Habits) of(at s3queue.Location) *keeper.Habit {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byTree == nil {
		h.byTree = map[s3queue.Location]*keeper.Habit{}
	}
	if h.byTree[at] == nil {
		h.byTree[at] = &keeper.Habit{}
	}
	return h.byTree[at]
}

func tablesByTree(s s3queue.Survey) map[s3queue.Location][]s3queue.Table {
	tables := map[s3queue.Location][]s3queue.Table{}
	for _, r := range s.Replicas {
		for _, t := range r.Tables {
			tables[t.Location] = append(tables[t.Location], t)
		}
	}
	return tables
}

// AssignTables gives each tree its tables, and the other tables' trees around and below it.
func AssignTables(s *s3queue.Survey) {
	tables := tablesByTree(*s)
	others := slices.SortedFunc(maps.Keys(tables), compareLocations)
	for i := range s.Queues {
		q := &s.Queues[i]
		q.Tables = append([]s3queue.Table{}, tables[q.Location]...)
		for _, other := range others {
			if q.Contains(other) && !slices.Contains(q.Below, other) {
				q.Below = append(q.Below, other)
			}
			if other.Contains(q.Location) && !slices.Contains(q.Around, other) {
				q.Around = append(q.Around, other)
			}
		}
	}
}
