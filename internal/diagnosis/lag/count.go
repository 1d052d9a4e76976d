package lag

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/s3queue"
)

const (
	// mostKept is how many of the oldest unread objects are kept by name.
	mostKept = 200
	// mostDone is how many of the newest read objects are checked for having been overwritten.
	mostDone = 10_000
)

// count is the result of comparing the bucket's listing with the queue's progress in Keeper.
type count struct {
	at                             time.Time
	objects, unread, bytes, failed int64
	// gap is the part of an ordered queue's bucket that was not listed.
	gap survey.Gap
	// settled counts the objects that the queue is done with.
	settled int64
	// oldest holds the oldest unread objects. They are sorted, oldest first, only after a call of trim.
	oldest []bucket.Object
	// undated says that the listing gave no modification time for some unread object.
	undated bool
	// newestRead is the time of the newest object that has been read. The queue has worked since then.
	newestRead time.Time
	arrivals   arrivals
	// held counts, for the znode of each claim, the unread objects that the claim keeps other replicas from reading.
	held map[string]int64
	// stillFailing has an entry for each of the recently failed keys. It is true if the object is still in the bucket
	// and has not been read since.
	stillFailing map[string]bool
	// newestDone holds the newest objects that have been read. An overwritten object gets a new time, so it is likely
	// to be among them.
	newestDone []bucket.Object
	// doneCutoff is the time of the oldest object that trim has kept in newestDone. Older objects are not added.
	doneCutoff time.Time
	// late and overwritten are filled only for an ordered queue, from the keys that its watermarks have passed.
	late, overwritten s3queue.Keys
}

// countFiles lists the bucket and counts the unread files. It tries the table on each replica in turn, since one
// replica may be cut off from the storage.
func countFiles(
	ctx context.Context, cluster *survey.Cluster, s Subject, failures []s3queue.File, whole bool,
) (c *count, err error) {
	var first error
	for _, table := range s.Listers() {
		c = newCount(s.Tree.Claims, failures)
		late := &lateKeys{cluster: cluster, subject: s}
		c.gap, err = cluster.Standings(ctx, s.Tree, table, whole, func(o bucket.Object, ledger *tree.Ledger) error {
			standing := ledger.Standing(o.Key)
			c.add(o, standing, ledger)
			mark, over := ledger.Watermark(o.Key)
			switch {
			case !over || ledger.WasSkipped(o):
			case standing == tree.Passed:
				return late.passed(ctx, o, mark)
			case mark.Key == o.Key && o.IsWrittenAfter(mark.Time):
				late.overwritten.Add(o.Key)
			}
			return nil
		})
		if err == nil && c.gap != (survey.Gap{}) {
			err = c.addGap(ctx, cluster, s.Tree)
		}
		if err == nil {
			c.trim()
			c.at = time.Now()
			// The objects that were not listed usually arrived before the oldest unread object, so the count of
			// arrivals is complete from that object's time on.
			if age, _ := c.age(); c.gap != (survey.Gap{}) {
				c.arrivals.completeFor = max(age, time.Second)
			}
			c.overwritten = late.overwritten
			c.late, err = late.confirm(ctx)
		}
		if err == nil {
			return c, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

// addGap counts the failed files among the keys that were not listed. It finds them in the tree.
func (c *count) addGap(ctx context.Context, cluster *survey.Cluster, q s3queue.Queue) error {
	return cluster.Files(ctx, q, survey.Failed, c.gap.Has, func(f survey.File) error {
		if f.State == survey.Failed {
			c.failed++
		}
		return nil
	})
}

func newCount(claims []s3queue.Claim, failures []s3queue.File) *count {
	c := &count{arrivals: arrivals{now: time.Now()}, held: map[string]int64{}, stillFailing: map[string]bool{}}
	for _, claim := range claims {
		c.held[claim.Node] = 0
	}
	for _, f := range failures {
		c.stillFailing[f.Key] = false
	}
	return c
}

func (c *count) add(o bucket.Object, standing tree.Standing, ledger *tree.Ledger) {
	c.objects++
	c.arrivals.add(o.Modified)
	if _, failed := c.stillFailing[o.Key]; failed {
		c.stillFailing[o.Key] = standing != tree.Done && standing != tree.Passed
	}
	switch standing {
	case tree.GivenUp:
		c.failed++
	case tree.Waiting, tree.Retrying:
		c.addUnread(o, ledger)
	default:
		c.settled++
	}
	if standing == tree.Done && o.Modified.After(c.newestRead) {
		c.newestRead = o.Modified
	}
	if standing == tree.Done && o.Modified.After(c.doneCutoff) {
		c.newestDone = append(c.newestDone, o)
	}
	if len(c.newestDone) >= 3*mostDone {
		c.trim()
	}
}

func (c *count) addUnread(o bucket.Object, ledger *tree.Ledger) {
	c.unread, c.bytes, c.undated = c.unread+1, c.bytes+o.Size, c.undated || o.Modified.IsZero()
	c.oldest = append(c.oldest, o)
	if len(c.oldest) >= 10*mostKept {
		c.trim()
	}
	if len(c.held) == 0 {
		return
	}
	name := "/" + s3queue.NodeName(o.Key)
	for _, node := range []string{
		ledger.LockOf(o.Key), s3queue.ProcessingNode + name, s3queue.PersistentProcessingNode + name,
	} {
		if _, claimed := c.held[node]; claimed {
			c.held[node]++
			return
		}
	}
}

func (c *count) trim() {
	slices.SortStableFunc(c.oldest, func(a, b bucket.Object) int { return a.Modified.Compare(b.Modified) })
	c.oldest = c.oldest[:min(len(c.oldest), mostKept)]
	if len(c.newestDone) > mostDone {
		slices.SortFunc(c.newestDone, func(a, b bucket.Object) int { return b.Modified.Compare(a.Modified) })
		c.newestDone, c.doneCutoff = c.newestDone[:mostDone], c.newestDone[mostDone-1].Modified
	}
}

// age returns the age of the oldest unread object. The age is not known if any unread object has no time.
func (c *count) age() (age time.Duration, known bool) {
	if len(c.oldest) == 0 || c.undated {
		return 0, !c.undated
	}
	return max(0, c.at.Sub(c.oldest[0].Modified)), true
}

func (c *count) oldestKeys() (keys []string) {
	for _, o := range c.oldest {
		keys = append(keys, o.Key)
	}
	return keys
}
