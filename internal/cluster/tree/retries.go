package tree

import (
	"context"
	"strings"
	"time"

	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// Fate is what has become of a file that has a retry counter.
type Fate int

// The fates. If the fate is PassedUnread, the counter is the only remaining record of its file. If the fate is
// Unplaced, the counter may be.
const (
	// Pending means that the queue will try the file again, as far as we know.
	Pending Fate = iota
	// Settled means that the file is known to have been read, or that its final failure has a record of its own.
	Settled
	// PassedUnread means that a watermark lies over the file, and nothing shows that the file was read.
	PassedUnread
	// Unplaced means that we cannot tell which watermark applies to the file.
	Unplaced
)

// RetryCounter is the node that counts a file's failed tries.
type RetryCounter struct {
	keeper.Node
	File s3queue.File
	Fate Fate
}

// RetryCounters visits every retry counter. A counter outlives its file's success, so by itself it says nothing.
func (q Queue) RetryCounters(ctx context.Context, visit func(RetryCounter) error) error {
	failed, err := q.list(ctx, s3queue.FailedNode)
	if err != nil {
		return err
	}
	return q.retriesAmong(ctx, failed, visit)
}

func (q Queue) retriesAmong(ctx context.Context, failed keeper.Names, visit func(RetryCounter) error) error {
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
) (all []RetryCounter, err error) {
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
		r := RetryCounter{Node: n, File: file}
		switch name := strings.TrimSuffix(n.Name(), s3queue.RetriableSuffix); {
		case !tracked:
			continue
		case read[name] || failed.Index(name) >= 0 || watermarks.At(file.Key):
			r.Fate = Settled
		case watermarks.Over(file.Key) == s3queue.Present:
			r.Fate = PassedUnread
		case watermarks.Over(file.Key) == s3queue.Unknown:
			r.Fate = Unplaced
		}
		all = append(all, r)
	}
	return all, err
}

// acquit changes the fate from PassedUnread to Settled for each file that a repair has loaded, or that a server has
// read since it last failed.
func (q Queue) acquit(ctx context.Context, all []RetryCounter) error {
	var keys []string
	for _, r := range all {
		if r.Fate == PassedUnread {
			keys = append(keys, r.File.Key)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	adjustments, err := q.Adjustments(ctx)
	if err != nil {
		return err
	}
	readAt, err := q.lastReads(ctx, keys)
	loaded := adjustments.loaded()
	for i, r := range all {
		if r.Fate == PassedUnread && (loaded.Has(r.File.Key) || readAt.isSince(r.File)) {
			all[i].Fate = Settled
		}
	}
	return err
}

// readTimes holds, by key, when the servers last read some files.
type readTimes map[string]time.Time

func (q Queue) lastReads(ctx context.Context, keys []string) (readTimes, error) {
	if q.LastReads == nil || len(keys) == 0 {
		return nil, nil
	}
	return q.LastReads(ctx, keys)
}

// isSince reports whether a file has been read since a failure.
func (t readTimes) isSince(failure s3queue.File) bool {
	at, isRead := t[failure.Key]
	return isRead && !at.Before(failure.Time)
}

// StaleRetries picks the retry counters that are no longer needed, because their files are Settled.
func (q Queue) StaleRetries(ctx context.Context, visit Visit) error {
	return q.RetryCounters(ctx, func(r RetryCounter) error {
		if r.Fate != Settled {
			return nil
		}
		return visit(r.Node)
	})
}

// RetriedSince returns the key of a file that is still being retried and has been tried since then, or "".
func (q Queue) RetriedSince(ctx context.Context, since time.Time) (key string, err error) {
	err = q.RetryCounters(ctx, func(r RetryCounter) error {
		if (r.Fate == Pending || r.Fate == Unplaced) && r.Stat.Modified.After(since) {
			key = r.File.Key
		}
		return nil
	})
	return key, err
}
