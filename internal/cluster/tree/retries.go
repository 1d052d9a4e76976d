package tree

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// fate is what has become of a file that has a retry counter.
type fate int

const (
	// pending: the queue will try it again, for all that we know.
	pending fate = iota
	// settled: it is seen to have been read, or its last failure has a record of its own.
	settled
	// passed: a watermark lies over it, and nothing shows that it was read.
	passed
	// unplaced: its own watermark cannot be told.
	unplaced
)

// retry is a retry counter.
type retry struct {
	keeper.Node
	file s3queue.File
	fate fate
}

// retries visits every retry counter. A counter outlives its file's success, so by itself it says nothing.
func (q Queue) retries(ctx context.Context, visit func(retry) error) error {
	failed, err := q.list(ctx, s3queue.FailedNode)
	if err != nil {
		return err
	}
	return q.retriesAmong(ctx, failed, visit)
}

func (q Queue) retriesAmong(ctx context.Context, failed keeper.Names, visit func(retry) error) error {
	if failed.Words().Len() == 0 {
		return nil
	}
	watermarks, err := q.WatermarkIndex(ctx)
	if err != nil {
		return err
	}
	return q.Fetch(ctx, s3queue.FailedNode, failed.Words(), func(counters []keeper.Node) error {
		all, err := q.judge(ctx, counters, failed, watermarks)
		if err != nil {
			return err
		}
		if err := q.acquit(ctx, all); err != nil {
			return err
		}
		for _, one := range all {
			if err := visit(one); err != nil {
				return err
			}
		}
		return nil
	})
}

func (q Queue) judge(
	ctx context.Context, counters []keeper.Node, failed keeper.Names, watermarks WatermarkIndex,
) (all []retry, err error) {
	var paths []string
	for i := 0; q.Mode == s3queue.Unordered && i < len(counters); i++ {
		paths = append(paths, s3queue.ProcessedNode+"/"+strings.TrimSuffix(counters[i].Name(), s3queue.RetriableSuffix))
	}
	found, err := q.GetMany(ctx, paths)
	read := map[string]bool{}
	for _, n := range found {
		read[n.Name()] = true
	}
	for _, n := range counters {
		file, tracked := s3queue.FileOf(n.Name(), n.Data)
		r := retry{Node: n, file: file}
		switch name := strings.TrimSuffix(n.Name(), s3queue.RetriableSuffix); {
		case !tracked:
			continue
		case read[name] || failed.Index(name) >= 0 || watermarks.At(file.Key):
			r.fate = settled
		case watermarks.Over(file.Key) == s3queue.Present:
			r.fate = passed
		case watermarks.Over(file.Key) == s3queue.Unknown:
			r.fate = unplaced
		}
		all = append(all, r)
	}
	return all, err
}

// acquit settles the passed files that a server has read since they last failed.
func (q Queue) acquit(ctx context.Context, all []retry) error {
	var keys []string
	for _, r := range all {
		if r.fate == passed {
			keys = append(keys, r.file.Key)
		}
	}
	if len(keys) == 0 || q.LastReads == nil {
		return nil
	}
	readAt, err := q.LastReads(ctx, keys)
	for i, r := range all {
		if at, read := readAt[r.file.Key]; read && r.fate == passed && !at.Before(r.file.Time) {
			all[i].fate = settled
		}
	}
	return err
}

// StaleRetries picks the retry counters that are no file's only record.
func (q Queue) StaleRetries(ctx context.Context, visit Visit) error {
	return q.retries(ctx, func(r retry) error {
		if r.fate != settled {
			return nil
		}
		return visit(r.Node)
	})
}

// PassedRetries picks the retry counters of those of the sorted keys that a watermark has passed.
func (q Queue) PassedRetries(ctx context.Context, keys []string, visit Visit) error {
	return q.retries(ctx, func(r retry) error {
		if _, named := slices.BinarySearch(keys, r.file.Key); !named || r.fate != passed {
			return nil
		}
		return visit(r.Node)
	})
}

// RetriedSince returns the key of a file that is still being retried and has been tried since then, or "".
func (q Queue) RetriedSince(ctx context.Context, since time.Time) (key string, err error) {
	err = q.retries(ctx, func(r retry) error {
		if (r.fate == pending || r.fate == unplaced) && r.Stat.Modified.After(since) {
			key = r.file.Key
		}
		return nil
	})
	return key, err
}
