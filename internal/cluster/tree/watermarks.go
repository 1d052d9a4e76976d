package tree

import (
	"context"
	"fmt"
	"slices"

	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// scheme returns how keys map to watermarks. It allows for a tree in the old sharded layout to which a later server has
// added buckets.
func (q Queue) scheme(ctx context.Context) (s3queue.Scheme, error) {
	scheme := q.Scheme
	if !scheme.Sharded {
		return scheme, nil
	}
	upgraded, err := q.Exists(ctx, s3queue.BucketsNode)
	if upgraded {
		scheme.Sharded, scheme.Buckets = false, q.BucketCount()
	}
	return scheme, err
}

// Watermarks returns the watermark node of each bucket of an ordered queue.
func (q Queue) Watermarks(ctx context.Context) (watermarks []keeper.Node, err error) {
	scheme, err := q.scheme(ctx)
	switch {
	case err != nil:
		return nil, err
	case scheme.Sharded:
		err = q.Children(ctx, s3queue.ProcessedNode, func(n keeper.Node) error {
			if scheme.IsShard(n.Path) {
				watermarks = append(watermarks, n)
			}
			return nil
		})
		return watermarks, err
	case q.BucketCount() > 1:
		return q.inBuckets(ctx, s3queue.ProcessedNode)
	}
	return q.GetMany(ctx, []string{s3queue.ProcessedNode})
}

// EachWatermark visits the watermarks of the buckets and of their partitions.
func (q Queue) EachWatermark(ctx context.Context, visit func(keeper.Node, s3queue.File) error) error {
	watermarks, err := q.Watermarks(ctx)
	for _, watermark := range watermarks {
		if file, parseErr := s3queue.ParseFile(watermark.Data); parseErr == nil && err == nil {
			err = visit(watermark, file)
		}
		if err == nil && q.Partitioned {
			err = q.Children(ctx, watermark.Path, func(n keeper.Node) error {
				if q.IsStale(n) {
					return nil
				}
				return visit(n, s3queue.File{Key: string(n.Data), Time: n.Stat.Modified.UTC()})
			})
		}
	}
	return err
}

// WatermarkIndex holds a queue's watermarks at one time. An unordered queue has none.
type WatermarkIndex struct {
	scheme s3queue.Scheme
	// keys holds each watermark by its node.
	keys map[string]s3queue.File
	// doubt says why a key's own watermark cannot be told.
	doubt error
}

// WatermarkIndex reads the watermarks. If a partition's watermark is not at the node that we compute for its key, the
// index cannot be trusted, and Over returns Unknown for every key.
func (q Queue) WatermarkIndex(ctx context.Context) (m WatermarkIndex, err error) {
	if q.Mode != s3queue.Ordered {
		return m, nil
	}
	m.keys, m.doubt = map[string]s3queue.File{}, q.schemeErr
	if m.scheme, err = q.scheme(ctx); err != nil {
		return m, err
	}
	err = q.EachWatermark(ctx, func(n keeper.Node, file s3queue.File) error {
		m.keys[n.Path] = file
		ofPartition := q.Partitioned && string(n.Data) == file.Key
		if m.doubt == nil && ofPartition && m.scheme.WatermarkOf(file.Key) != n.Path {
			m.doubt = fmt.Errorf("the server keeps %s at %s, which is not where keepermig expects the watermark of "+
				"that key", file.Key, n.Path)
		}
		return nil
	})
	return m, err
}

// Over looks for a watermark at or above a key, which keeps the queue from reading it.
func (m WatermarkIndex) Over(key string) s3queue.Presence {
	switch {
	case m.keys == nil:
		return s3queue.Absent
	case m.doubt != nil:
		return s3queue.Unknown
	case key <= m.keys[m.scheme.WatermarkOf(key)].Key:
		return s3queue.Present
	}
	return s3queue.Absent
}

// At reports whether a key is its own watermark, and so has been read.
func (m WatermarkIndex) At(key string) bool {
	return m.Over(key) == s3queue.Present && m.keys[m.scheme.WatermarkOf(key)].Key == key
}

// Watermark returns the one that a key is judged by, and whether it is at or above the key.
func (m WatermarkIndex) Watermark(key string) (watermark s3queue.File, over bool) {
	if m.keys == nil {
		return watermark, false
	}
	watermark = m.keys[m.scheme.WatermarkOf(key)]
	return watermark, key <= watermark.Key
}

// LowestWatermark returns a key up to which the queue is done with every key, or "". There is no such key while one of
// the queue's buckets has read nothing. Nor is there with partitions, since a new partition may begin at any key.
func (q Queue) LowestWatermark(ctx context.Context) (lowest string, err error) {
	if q.Partitioned {
		return "", nil
	}
	m, err := q.WatermarkIndex(ctx)
	if err != nil || m.doubt != nil || m.scheme.Sharded || int64(len(m.keys)) < max(1, m.scheme.Buckets) {
		return "", err
	}
	var keys []string
	for _, file := range m.keys {
		keys = append(keys, file.Key)
	}
	return slices.Min(keys), nil
}
