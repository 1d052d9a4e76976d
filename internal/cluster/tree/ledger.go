package tree

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"time"

	"github.com/keepermig/keepermig/internal/base/keyset"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// Ledger is a queue's progress at one time, for comparison with a bucket's listing. For tracked and failed files it
// holds only the nodes' names.
type Ledger struct {
	WatermarkIndex
	processed, failed keeper.Names
	adjustments       Adjustments
	loaded            *keyset.Set
	// readSinceRetry holds the keys whose retry counters are only left over.
	readSinceRetry map[string]bool
}

// Ledger reads a queue's progress. It reads the failures first, so that a file which is retried and read meanwhile
// shows as both failed and read, and is never missing from both.
func (q Queue) Ledger(ctx context.Context) (l Ledger, err error) {
	l, err = q.FailureLedger(ctx)
	switch {
	case err != nil:
	case q.Mode != s3queue.Ordered:
		l.processed, err = q.list(ctx, s3queue.ProcessedNode)
	case l.doubt != nil:
		err = fmt.Errorf("cannot tell which watermark (the greatest key read) applies to a file: %w", l.doubt)
	}
	return l, err
}

// FailureLedger returns a Ledger that knows the Standing only of the files which have failed. It does not list the
// tracked files.
func (q Queue) FailureLedger(ctx context.Context) (l Ledger, err error) {
	if l.failed, err = q.list(ctx, s3queue.FailedNode); err != nil {
		return l, err
	}
	if l.WatermarkIndex, err = q.WatermarkIndex(ctx); err == nil && q.Mode == s3queue.Ordered {
		l.adjustments, err = q.Adjustments(ctx)
		l.loaded = l.adjustments.loaded()
	}
	if err != nil {
		return l, err
	}
	l.readSinceRetry = map[string]bool{}
	return l, q.retriesAmong(ctx, l.failed, func(counter RetryCounter) error {
		l.readSinceRetry[counter.File.Key] = counter.Fate == Settled
		return nil
	})
}

// LedgerOf is the Ledger that the tree would have once a backup of it is loaded.
func (q Queue) LedgerOf(backup *keeper.Backup) (l Ledger, err error) {
	namesUnder := func(dir string) (keeper.Names, error) {
		return keeper.NamesOf(func(add func(string)) error {
			return backup.Each(func(n keeper.Node) error {
				if path.Dir(n.Path) == dir {
					add(n.Name())
				}
				return nil
			})
		})
	}
	if l.failed, err = namesUnder(s3queue.FailedNode); err != nil {
		return l, err
	}
	if q.Mode != s3queue.Ordered {
		l.processed, err = namesUnder(s3queue.ProcessedNode)
		return l, err
	}
	l.WatermarkIndex = WatermarkIndex{scheme: q.Scheme, keys: map[string]s3queue.File{}}
	return l, cmp.Or(q.schemeErr, backup.Each(func(n keeper.Node) error {
		file, notJSON := s3queue.ParseFile(n.Data)
		if notJSON != nil { // a partition's watermark is a bare key
			file = s3queue.File{Key: string(n.Data)}
		}
		if q.Scheme.WatermarkOf(file.Key) == n.Path {
			l.keys[n.Path] = file
		}
		return nil
	}))
}

// Standings lists the objects in key order, and visits each with the tree's Ledger. It leaves out empty objects, as the
// queue does. The server sends no object until it has listed all, and the tree is read only then, so that a file which
// is read during a long listing counts as read. The caller may trust the visits only if Standings returns nil.
func (q Queue) Standings(ctx context.Context, source bucket.Source, visit func(bucket.Object, *Ledger) error) error {
	listing, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var ledger *Ledger
	var own error
	showsTracked, began := false, time.Now()
	err := source.List(listing, func(o bucket.Object) {
		if own != nil || o.Size == 0 {
			return
		}
		if ledger == nil {
			ledger = &Ledger{}
			*ledger, own = q.Ledger(ctx)
		}
		if own == nil {
			showsTracked = showsTracked || ledger.Standing(o.Key) == Done
			own = visit(o, ledger)
		}
		if own != nil {
			stop(own)
		}
	})
	if err = cmp.Or(own, err); err != nil || showsTracked {
		return err
	}
	return q.excusesListing(ctx, source, began, ledger == nil)
}

// Standing returns where the file with this key stands.
func (l Ledger) Standing(key string) Standing { return l.tracesOf(key).standing() }

func (l Ledger) tracesOf(key string) traces {
	name := s3queue.NodeName(key)
	if l.processed.Index(name) >= 0 {
		return traces{isRead: true}
	}
	mark, over := l.Watermark(key)
	return traces{
		isRead: over && (mark.Key == key || l.WasLoaded(key)), underWatermark: over,
		hasFailed:        l.failed.Index(name) >= 0,
		hasRetryCounter:  l.failed.Words().Len() > 0 && l.failed.Index(name+s3queue.RetriableSuffix) >= 0,
		isReadSinceRetry: l.readSinceRetry[key],
	}
}

// isGivenUpInTree reports whether the tree alone shows a file as GivenUp. It ignores the servers' logs and caches,
// which change while a plan waits to be applied.
func (l Ledger) isGivenUpInTree(key string) bool {
	t := l.tracesOf(key)
	t.isReadSinceRetry = false
	return t.standing() == GivenUp
}

// HasFailed reports whether a key has failed for good.
func (l Ledger) HasFailed(key string) bool { return l.failed.Index(s3queue.NodeName(key)) >= 0 }

// Failures lists the nodes that record a key's failures.
func (l Ledger) Failures(key string) (nodes []string) {
	for _, name := range []string{s3queue.NodeName(key), s3queue.NodeName(key) + s3queue.RetriableSuffix} {
		if l.failed.Index(name) >= 0 {
			nodes = append(nodes, s3queue.FailedNode+"/"+name)
		}
	}
	return nodes
}

// WatermarkNode returns the node of the watermark that applies to a key, or "".
func (l Ledger) WatermarkNode(key string) string {
	if l.keys == nil {
		return ""
	}
	return l.scheme.WatermarkOf(key)
}

// WasSkipped reports whether a plan has moved a watermark over an object on purpose.
func (l Ledger) WasSkipped(o bucket.Object) bool {
	if len(l.adjustments) == 0 {
		return false
	}
	skip := l.adjustments.skipOf(l.WatermarkNode(o.Key), o.Key)
	return skip != nil && !o.Modified.After(skip.Time)
}

// WasLoaded reports whether a repair has seen the rows of a file under a watermark in every target.
func (l Ledger) WasLoaded(key string) bool { return l.loaded != nil && l.loaded.Has(key) }

// Tracked counts the files that an unordered queue remembers having read.
func (l Ledger) Tracked() int64 { return int64(l.processed.Len()) }

// LockOf is the bucket lock that a key waits for, or "".
func (l Ledger) LockOf(key string) string {
	if l.keys == nil {
		return ""
	}
	return l.scheme.LockOf(key)
}

// SomeFailures reads up to so many final failures and as many retry counters.
func (q Queue) SomeFailures(ctx context.Context, most int) (files []s3queue.File, err error) {
	stat, err := q.Stat(ctx, s3queue.FailedNode)
	if err != nil || stat.Children == 0 || stat.Children > min(glanceListing, q.Client().Config().MaxListing) {
		return nil, ignoreMissing(err)
	}
	names, err := q.list(ctx, s3queue.FailedNode)
	if err != nil {
		return nil, err
	}
	err = q.fetch(ctx, s3queue.FailedNode, names.First(most), func(n keeper.Node) error {
		if file, tracked := s3queue.FileOf(n.Name(), n.Data); tracked {
			files = append(files, file)
		}
		return nil
	})
	return files, err
}
