package survey

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/s3queue"
)

// Checkup says how much a survey gathers for the findings that only reports use, and no plan depends on.
type Checkup int

// Each level includes the levels before it.
const (
	NoCheckup Checkup = iota
	// CheckViews reads the views, and whether a run is at work on a held tree.
	CheckViews
	// CheckCaches compares a sample of each server's cache with the tree.
	CheckCaches
	// CheckBuckets looks at the start of each bucket's listing.
	CheckBuckets
)

// peekSize is two pages of a listing, and peekLimit how long they may take.
const (
	peekSize  = 2000
	peekLimit = 15 * time.Second
)

// Check adds each surveyed tree's Health, and examines all again.
func (c *Cluster) Check(ctx context.Context, s *s3queue.Survey, depth Checkup, criteria s3queue.Criteria) error {
	if depth == NoCheckup {
		return nil
	}
	cached := map[s3queue.Location]map[string][]string{}
	for _, r := range s.Replicas {
		err := c.Replica(r.Address).DescribeViews(ctx, r.Tables)
		if err == nil && depth >= CheckCaches {
			err = c.sampleCaches(ctx, r, cached)
		}
		if err != nil {
			return err
		}
	}
	AssignTables(s)
	unlisted := make([]error, len(s.Queues))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i := range s.Queues {
		if q := &s.Queues[i]; q.Mode != "" && q.Unread == "" {
			tooLarge := c.relays != nil && q.LargestDir > tree.RelayedListing && depth >= CheckCaches
			if tooLarge {
				delete(cached, q.Location)
				s.Notes = append(s.Notes, text.Hintf("%s is large, and system.zookeeper can only read all of a "+
					"directory. So its files are only counted, and are not compared with the servers' caches or the "+
					"bucket. To compare them, pass --keeper.", q.Location))
			}
			keys := cached[q.Location]
			group.Go(func() error {
				err := c.checkTree(groupCtx, q, keys)
				if err == nil && depth == CheckBuckets && !tooLarge {
					unlisted[i] = c.CheckBucket(groupCtx, q)
				}
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	s.Notes = append(s.Notes, unlistedNote(s.Queues, unlisted)...)
	for i, q := range s.Queues {
		s.Queues[i].Findings = s.Examine(q, criteria)
	}
	return context.Cause(ctx)
}

func unlistedNote(queues []s3queue.Queue, errs []error) []text.Hint {
	first := slices.IndexFunc(errs, func(err error) bool { return err != nil })
	if first < 0 {
		return nil
	}
	var names s3queue.Keys
	for i, err := range errs {
		if err != nil {
			names.Add(queues[i].Tables[0].FullName())
		}
	}
	why, remedy := Unlistable(errs[first])
	return []text.Hint{
		text.Hintf(
			"The bucket of %s was not looked into, so objects that were overwritten or left behind are not seen: "+
				"%s. Next: %s.",
			names, why, remedy),
	}
}

// sampleCaches adds a server's keys, by tree and then by host.
func (c *Cluster) sampleCaches(
	ctx context.Context, r s3queue.Replica, into map[s3queue.Location]map[string][]string,
) error {
	asked := map[string]bool{}
	for _, t := range r.Tables {
		if asked[t.Engine] {
			continue
		}
		asked[t.Engine] = true
		byTree, err := c.Replica(r.Address).SomeCached(ctx, t.Engine)
		if err != nil {
			return err
		}
		for at, keys := range byTree {
			if into[at] == nil {
				into[at] = map[string][]string{}
			}
			into[at][r.Address] = keys
		}
	}
	return nil
}

func (c *Cluster) checkTree(ctx context.Context, q *s3queue.Queue, cached map[string][]string) error {
	t, err := c.Tree(ctx, *q)
	if err == nil && q.Hold != nil {
		q.Heartbeat, err = t.Heartbeat(ctx, *q.Hold)
	}
	if err != nil || !q.Reads() || q.Mode == s3queue.Exclusive {
		return err
	}
	q.StaleCaches, err = c.StaleCaches(ctx, *q, cached)
	return err
}

// StaleCaches returns the keys that a replica has cached although the tree has no record of them. keys holds the keys
// to check, by the replica's address.
func (c *Cluster) StaleCaches(
	ctx context.Context, q s3queue.Queue, keys map[string][]string,
) (all []s3queue.CachedKeys, err error) {
	t, err := c.Tree(ctx, q)
	if err != nil {
		return nil, err
	}
	for i, table := range q.Tables {
		if slices.ContainsFunc(q.Tables[:i], func(earlier s3queue.Table) bool {
			return earlier.Address == table.Address
		}) {
			continue
		}
		// The tree is read both before and after the cache, so that a file which is claimed or released meanwhile does
		// not count.
		stale, err := blankAmong(ctx, t, keys[table.Address])
		if err == nil {
			stale, err = c.Replica(table.Address).CachedAmong(ctx, table, stale)
		}
		if err == nil {
			stale, err = blankAmong(ctx, t, stale)
		}
		if err != nil {
			return nil, err
		}
		slices.Sort(stale)
		if len(stale) > 0 {
			all = append(all, s3queue.CachedKeys{Host: table.Host, Keys: stale})
		}
	}
	return all, nil
}

func blankAmong(ctx context.Context, t tree.Queue, keys []string) (blank []string, err error) {
	if len(keys) == 0 {
		return nil, nil
	}
	records, err := t.Records(ctx, keys)
	for _, r := range records {
		if r.IsBlank() {
			blank = append(blank, r.Key)
		}
	}
	return blank, err
}

// CheckBucket fills in what the start of the listing shows.
func (c *Cluster) CheckBucket(ctx context.Context, q *s3queue.Queue) error {
	if !q.Reads() || len(q.Tables) == 0 || q.Mode == s3queue.Exclusive {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, peekLimit, fmt.Errorf("no listing within %s", peekLimit))
	defer cancel()
	objects, err := c.Objects(ctx, q.Tables[0], q.Metadata.Format)
	if err != nil {
		return err
	}
	modified, whole, err := peek(ctx, objects)
	listed := slices.Sorted(maps.Keys(modified))
	if err == nil && !q.Metadata.KeepsObjects() {
		err = c.findLeftovers(ctx, q, objects, listed)
		q.Leftovers.Partial, q.Rewritten.Partial = !whole, !whole
	} else if err == nil {
		first := make([]bucket.Object, len(listed))
		for i, key := range listed {
			first[i] = bucket.Object{Key: key, Modified: modified[key]}
		}
		q.Overwritten, err = c.Overwritten(ctx, *q, first)
		q.Overwritten.Partial = !whole
	}
	if err == nil {
		q.MoveCollisions, err = c.moveCollisions(ctx, *q, listed)
	}
	if err != nil {
		return err
	}
	prefix := q.Tables[0].MovePrefix
	q.Listed, q.ListsMoved = true, prefix != "" && slices.ContainsFunc(listed, func(key string) bool {
		return strings.HasPrefix(key, prefix+"/")
	})
	for i, stale := range q.StaleCaches {
		q.StaleCaches[i].Keys = stillThere(ctx, objects, stale.Keys, listed, whole)
	}
	q.StaleCaches = slices.DeleteFunc(q.StaleCaches, func(stale s3queue.CachedKeys) bool {
		return len(stale.Keys) == 0
	})
	return nil
}

// peek returns each key's time. whole says that the listing has no more.
func peek(ctx context.Context, objects Objects) (modified map[string]time.Time, whole bool, err error) {
	count, modified := 0, map[string]time.Time{}
	err = objects.Peek(ctx, peekSize, func(o bucket.Object) {
		count++
		if o.Size > 0 {
			modified[o.Key] = o.Modified
		}
	})
	return modified, count < peekSize, err
}

// findLeftovers finds the objects that the queue has read and should have removed. It lists the bucket a second time. A
// server removes an object before it commits. So an object that is still listed after the tree has shown it as read was
// not removed, or was written again.
func (c *Cluster) findLeftovers(ctx context.Context, q *s3queue.Queue, objects Objects, listed []string) error {
	t, err := c.Tree(ctx, *q)
	if err != nil {
		return err
	}
	records, err := t.Records(ctx, listed)
	records = slices.DeleteFunc(records, func(r tree.Record) bool {
		return !r.IsDone() || r.Failure != nil || (r.Read == nil && r.Retry != nil)
	})
	if err != nil || len(records) == 0 {
		return err
	}
	again, _, err := peek(ctx, objects)
	for _, r := range records {
		switch modified, found := again[r.Key]; {
		case found && modified.After(cmp.Or(r.Read, r.Watermark).Time):
			q.Rewritten.Add(r.Key)
		case found:
			q.Leftovers.Add(r.Key)
		}
	}
	return err
}

// stillThere returns the keys whose objects are listed. If the listing is not whole, it also asks for a few unlisted
// keys by name, and keeps each of those unless the store says that it is gone.
func stillThere(ctx context.Context, objects Objects, keys, listed []string, whole bool) []string {
	lookups := 5
	return slices.DeleteFunc(keys, func(key string) bool {
		if _, found := slices.BinarySearch(listed, key); found || whole || lookups == 0 {
			return !found
		}
		lookups--
		presence, err := objects.LookUp(ctx, key)
		return err == nil && presence == s3queue.Absent
	})
}
