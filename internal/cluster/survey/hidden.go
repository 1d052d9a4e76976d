package survey

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/s3queue"
)

// detachedAnswer is what a server's log showed about detached databases. covers names the tables and trees for which
// the question was asked. A table that was gone then stays gone, so the answer remains true for those tables and trees.
type detachedAnswer struct {
	s3queue.Observation
	covers map[string]bool
}

// askForDetachedDatabases asks a server about detached databases if a finding would depend on that server not showing
// some table. At the depth tree.Shape it asks nothing, and uses only what an earlier survey has proved.
func (c *Cluster) askForDetachedDatabases(ctx context.Context, s *s3queue.Survey, scope Scope) error {
	s.Replicas = slices.Clone(s.Replicas)
	var asking errgroup.Group
	for i := range s.Replicas {
		r := &s.Replicas[i]
		unlisted := unlistedBy(*r, s.Queues, scope.Proves)
		last, holds := c.recall(r.Address, unlisted)
		if r.DetachedDatabase.Presence != s3queue.Present {
			r.DetachedDatabase = last
		}
		if holds || scope.Depth == tree.Shape {
			continue
		}
		asking.Go(func() (err error) {
			r.DetachedDatabase, err = c.detachedDatabase(ctx, *r, unlisted, scope.Proves)
			return err
		})
	}
	return asking.Wait()
}

// unlistedBy names the registered tables that a server does not show, and the trees that have neither a table nor a
// registry entry.
func unlistedBy(r s3queue.Replica, queues []s3queue.Queue, skeletons bool) (unlisted []string) {
	for _, q := range queues {
		entries := q.Entries()
		if q.Exists && len(entries)+len(q.Tables) == 0 && (skeletons || !q.IsSkeleton()) {
			unlisted = append(unlisted, q.String())
		}
		for _, entry := range entries {
			if r.Wrote(entry) && !r.Owns(entry) {
				unlisted = append(unlisted, entry.Table)
			}
		}
	}
	return unlisted
}

func (c *Cluster) detachedDatabase(
	ctx context.Context, r s3queue.Replica, unlisted []string, prove bool,
) (s3queue.Observation, error) {
	o, err := c.Replica(r.Address).DetachedDatabase(ctx, r, prove)
	if err != nil || !prove || o.Presence == s3queue.Present {
		return o, err
	}
	// The database may have been attached since the tables were listed.
	now, err := c.Replica(r.Address).Describe(ctx)
	if err != nil {
		return o, err
	}
	if i := slices.IndexFunc(unlisted, func(table string) bool {
		return now.Owns(s3queue.Registration{Table: table})
	}); i >= 0 {
		return s3queue.Seen("run this again", "the table %s has just appeared on %s", unlisted[i], r.Host), nil
	}
	c.remember(r.Address, o, unlisted)
	return o, nil
}

// recall returns a server's latest answer, or false if that answer does not cover every name in unlisted.
func (c *Cluster) recall(address string, unlisted []string) (s3queue.Observation, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.detachedAnswers[address]
	if slices.ContainsFunc(unlisted, func(name string) bool { return !last.covers[name] }) {
		return s3queue.Observation{}, false
	}
	return last.Observation, true
}

func (c *Cluster) remember(address string, o s3queue.Observation, unlisted []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	v := detachedAnswer{o, map[string]bool{}}
	for _, name := range unlisted {
		v.covers[name] = true
	}
	if c.detachedAnswers == nil {
		c.detachedAnswers = map[string]detachedAnswer{}
	}
	c.detachedAnswers[address] = v
}
