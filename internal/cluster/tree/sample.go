package tree

import (
	"cmp"
	"context"

	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

const (
	// sampleSize is how many payloads are read from a larger directory. The names are hashes, so the first children are
	// as good as a random choice.
	sampleSize = 2000
	// The largest directories that a Glance and a Sample list.
	glanceListing = 100_000
	sampleListing = 2_000_000
	// RelayedListing replaces those two limits when Keeper is read through a ClickHouse server. A server cannot sample:
	// it reads every payload of a directory that it lists.
	RelayedListing = 5000
	// Typical payloads, for a directory that is not listed.
	typicalProcessed = 150
	typicalFailed    = 4000
)

// sample reads some or all children of a directory. weight is the number of
// children that each one visited stands for. listed is false if none was read.
func (r *reader) sample(
	ctx context.Context, dir keeper.Node, typical int64, visit func(n keeper.Node, weight float64),
) (names keeper.Names, listed bool, err error) {
	limit := 0
	switch r.depth {
	case Glance:
		limit = glanceListing
	case Sample:
		limit = sampleListing
	}
	if r.Client().IsRelayed() {
		limit = min(limit, RelayedListing)
	}
	if count := dir.Stat.Children; count == 0 {
		return names, true, nil
	} else if r.depth != Exact && count > min(limit, r.Client().Config().MaxListing) {
		r.out.Estimated = true
		r.out.Bytes += typical * int64(count)
		return names, false, nil
	}
	if names, err = r.list(ctx, dir.Path); err != nil {
		return names, false, err
	}
	r.out.Znodes += int64(names.Len() - dir.Stat.Children)
	for _, part := range []keeper.Names{names.Numbers(), names.Words()} {
		chosen, extra := part, 0.0
		if r.depth != Exact && part.Len() > sampleSize {
			chosen, r.out.Estimated = part.First(sampleSize), true
		}
		weight := float64(part.Len()) / float64(max(1, chosen.Len()))
		if err := r.fetch(ctx, dir.Path, chosen, func(n keeper.Node) error {
			r.see(n)
			extra += (weight - 1) * float64(len(n.Data))
			visit(n, weight)
			return nil
		}); err != nil {
			return names, false, err
		}
		r.out.Bytes += int64(extra)
	}
	return names, true, nil
}

// weightedUsage adds up weighted nodes.
type weightedUsage struct{ nodes, bytes float64 }

func (s *weightedUsage) add(n keeper.Node, weight float64) {
	s.nodes, s.bytes = s.nodes+weight, s.bytes+weight*float64(len(n.Data))
}

func (s weightedUsage) usage() s3queue.Usage {
	return s3queue.Usage{Nodes: int64(s.nodes + 0.5), Bytes: int64(s.bytes + 0.5)}
}

func (r *reader) file(file s3queue.File) {
	file.Exception = ""
	order := func(a, b s3queue.File) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Key, b.Key)) }
	if r.out.Oldest == nil || order(file, *r.out.Oldest) < 0 {
		r.out.Oldest = &file
	}
	if r.out.Newest == nil || order(file, *r.out.Newest) > 0 {
		r.out.Newest = &file
	}
}

func (r *reader) processed(ctx context.Context) error {
	dir, found := r.top[s3queue.ProcessedNode]
	if !found {
		return nil
	}
	if r.Mode == s3queue.Ordered {
		return r.watermark(ctx, dir)
	}
	r.out.Processed = int64(dir.Stat.Children)
	names, listed, err := r.sample(ctx, dir, typicalProcessed, func(n keeper.Node, _ float64) {
		if file, err := s3queue.ParseFile(n.Data); err == nil {
			r.file(file)
		} else {
			r.malformed(n)
		}
	})
	if listed {
		r.out.Processed = int64(names.Len())
	}
	return err
}

// watermark reads a watermark node and its children, which are partitions' watermarks or stale state.
func (r *reader) watermark(ctx context.Context, mark keeper.Node) error {
	// With several buckets the top node is only a directory.
	inUse := mark.Path != s3queue.ProcessedNode || r.Scheme.Buckets == 1
	// A server too old for a registry creates the node before it has a watermark.
	unset := len(mark.Data) == 0 && !r.out.HasRegistry
	if file, err := s3queue.ParseFile(mark.Data); err == nil && inUse {
		r.out.Processed++
		r.file(file)
	} else if inUse && !r.Partitioned && !unset {
		r.malformed(mark)
	}
	var stale, live weightedUsage
	_, listed, err := r.sample(ctx, mark, typicalProcessed, func(n keeper.Node, weight float64) {
		switch {
		case r.Scheme.IsShard(n.Path):
			r.shard(n)
		case r.IsStale(n):
			stale.add(n, weight)
		case r.Partitioned && inUse:
			live.add(n, weight)
		default:
			r.malformed(n)
		}
	})
	if count := float64(mark.Stat.Children); !listed && mark.Path == s3queue.ProcessedNode &&
		(!r.Partitioned || !inUse) {
		stale = weightedUsage{count, count * typicalProcessed}
	} else if !listed {
		live.nodes = count
	}
	r.out.Processed += live.usage().Nodes
	r.out.Stale = s3queue.Usage{
		Nodes: r.out.Stale.Nodes + stale.usage().Nodes, Bytes: r.out.Stale.Bytes + stale.usage().Bytes,
	}
	return err
}

// shard counts a watermark of the layout before 24.6, unless a later server has given the tree buckets.
func (r *reader) shard(n keeper.Node) {
	_, upgraded := r.top[s3queue.BucketsNode]
	if file, err := s3queue.ParseFile(n.Data); err == nil && !upgraded {
		r.out.Processed++
		r.file(file)
	}
}
