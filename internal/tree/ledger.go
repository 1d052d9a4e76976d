package tree

import (
	"context"
	"fmt"

	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// Standing is where a key stands in a Ledger.
type Standing int

// The standings.
const (
	// Waiting is neither read nor failed, although it may be claimed.
	Waiting Standing = iota
	// Retrying has failed, and will be tried again.
	Retrying
	// Done is tracked as read, or is its own watermark.
	Done
	// Passed lies under a watermark, with no record of its own.
	Passed
	// GivenUp has failed for good, or has failed and been passed.
	GivenUp
)

// IsUnread reports whether the queue has yet to read the file.
func (s Standing) IsUnread() bool { return s == Waiting || s == Retrying }

// Ledger is a queue's progress at one time, by names alone, to hold a bucket's listing against.
type Ledger struct {
	Marks
	processed, failed keeper.Names
}

// Ledger reads the failures first. A file that is retried and read meanwhile is then in both.
func (q Queue) Ledger(ctx context.Context) (l Ledger, err error) {
	if l.failed, err = q.list(ctx, s3queue.FailedNode); err != nil {
		return l, err
	}
	if q.Mode != s3queue.Ordered {
		l.processed, err = q.list(ctx, s3queue.ProcessedNode)
		return l, err
	}
	if l.Marks, err = q.Marks(ctx); err == nil && l.doubt != nil {
		err = fmt.Errorf("the watermark of a key cannot be told: %w", l.doubt)
	}
	return l, err
}

// Standing places a key.
func (l Ledger) Standing(key string) Standing {
	name := s3queue.NodeName(key)
	if l.processed.Index(name) >= 0 {
		return Done
	}
	mark, over := l.Watermark(key)
	retried := l.failed.Words().Len() > 0 && l.failed.Index(name+s3queue.RetriableSuffix) >= 0
	switch {
	case over && mark.Key == key:
		return Done
	case l.failed.Index(name) >= 0, over && retried:
		return GivenUp
	case over:
		return Passed
	case retried:
		return Retrying
	}
	return Waiting
}

// Failed counts the final failures.
func (l Ledger) Failed() int { return l.failed.Numbers().Len() }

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
		return nil, ifThere(err)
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
