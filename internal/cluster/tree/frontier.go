package tree

import (
	"context"
	"time"

	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// Frontier describes where the objects that an unordered queue has read lie among its unread objects, in key order.
type Frontier struct {
	// Watermark is the greatest listed key that has been read, or "".
	Watermark string
	// Gaps counts the keys under the Watermark that are neither read nor failed for good.
	Gaps     int
	Examples []string
	// Omission is a tracked object that the listing lacks, and Disorder a key that came too late.
	Omission, Disorder s3queue.Observation
}

// Frontier compares a listing with the tree. It is exact while the queue is stopped.
// Without a history it is quicker, and judges the order of the listed objects alone.
func (q Queue) Frontier(
	ctx context.Context, source bucket.Source, history *bucket.History, maxDisorder time.Duration,
) (Frontier, error) {
	r, err := q.trackedFiles(ctx)
	if err != nil {
		return Frontier{}, err
	}
	c := &comparison{trackedFiles: r, dated: make([]bool, r.names.Len())}
	if c.failed, err = q.list(ctx, s3queue.FailedNode); err != nil {
		return Frontier{}, err
	}
	if err := source.List(ctx, c.listed); err != nil {
		return Frontier{}, err
	}
	f := Frontier{Watermark: c.Watermark, Gaps: c.Gaps, Examples: c.Examples()}
	if f.Omission, err = r.missing(ctx, source, func(keeper.Node) error { return nil }); err != nil {
		return Frontier{}, err
	}
	if f.Omission.Presence == s3queue.Unknown && !q.KeepsObjects() {
		f.Omission = s3queue.RuledOut(
			"the queue removes each object that it has read, and the listing shows none of those")
	}
	if history != nil {
		err = c.recall(ctx, *history)
	}
	f.Disorder = c.Arrivals.Disorder(maxDisorder)
	return f, err
}

// comparison is a Frontier in the making.
type comparison struct {
	*trackedFiles
	failed keeper.Names
	// dated says which tracked names are listed with a time.
	dated []bool
	bucket.Sweep
}

func (c *comparison) listed(o bucket.Object) {
	state := bucket.Unread
	if i := c.markListed(o.Key); i >= 0 {
		state, c.dated[i] = bucket.Tracked, !o.Modified.IsZero()
	} else if c.failed.Index(s3queue.NodeName(o.Key)) >= 0 {
		state = bucket.Failed
	}
	c.Add(o, state)
}

// recall adds what the logs and the tree remember of when each file was read.
func (c *comparison) recall(ctx context.Context, history bucket.History) error {
	// Each create and each delete of a child raises the child version by one. On ZooKeeper a server also creates and
	// deletes a child to check that it is absent, so there Forgotten can be true although no file was forgotten.
	c.Arrivals.Forgotten = int(c.stat.ChildVersion) > c.stat.Children
	logged := make([]bool, c.names.Len())
	if err := history.Log(ctx, func(read bucket.Read) {
		i := c.names.Index(s3queue.NodeName(read.Key))
		if i >= 0 {
			logged[i] = true
		}
		// The history was taken before the tracked names were read, so a logged file that is not tracked has been
		// evicted.
		c.Arrivals.Read(read, i >= 0 && c.dated[i])
	}); err != nil {
		return err
	}
	commits := commits{}
	err := c.fetch(ctx, s3queue.ProcessedNode, c.names, func(n keeper.Node) error {
		file, _ := s3queue.FileOf(n.Name(), n.Data)
		// The node of a skipped file has the time of the skip, and not the time of a read.
		if i := c.names.Index(n.Name()); !logged[i] && (file.SkippedBy == "" || !c.dated[i]) {
			c.Arrivals.Read(bucket.Read{Key: file.Key, From: file.Time, To: file.Time}, c.dated[i])
		}
		commits.add(n, file)
		return nil
	})
	commits.eachShort(history.FullBatch, c.Arrivals.CaughtUp)
	return err
}

// commits groups tracked files by the transaction that created them.
type commits map[int64]commit

type commit struct {
	at    time.Time
	files int
}

func (c commits) add(n keeper.Node, file s3queue.File) {
	// A node that is much younger than its payload was copied or restored.
	if n.Stat.Created.Sub(file.Time).Abs() < 5*time.Second {
		c[n.Stat.CreateZxid] = commit{file.Time, c[n.Stat.CreateZxid].files + 1}
	}
}

// eachShort visits the commits with fewer files than a full batch. The oldest commits do not count, since eviction may
// have removed some of their files.
func (c commits) eachShort(full int, visit func(time.Time)) {
	var oldest time.Time
	for _, commit := range c {
		if oldest.IsZero() || commit.at.Before(oldest) {
			oldest = commit.at
		}
	}
	for _, commit := range c {
		if commit.files < full && commit.at.After(oldest) {
			visit(commit.at)
		}
	}
}
