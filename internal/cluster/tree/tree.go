// Package tree reads one queue's tree in Keeper, and picks the nodes that a rule applies to. It uses the keeper package
// for the requests, and the s3queue package for what the nodes mean.
//
// It may import s3queue, keeper and the base and cluster packages, and knows nothing of plans.
package tree

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// Queue is a tree and its metadata.
type Queue struct {
	keeper.Tree
	s3queue.Metadata
	Scheme s3queue.Scheme
	// LastReads, if set, knows of reads that the tree does not show.
	LastReads LastReads

	schemeErr error
}

// LastReads returns when the servers last read some of the keys.
type LastReads func(ctx context.Context, keys []string) (map[string]time.Time, error)

// Open returns the queue that a metadata payload describes.
func Open(t keeper.Tree, metadata []byte) (Queue, error) {
	q := Queue{Tree: t}
	if len(metadata) == 0 { // a root without metadata
		return q, nil
	}
	var err error
	q.Metadata, err = s3queue.ParseMetadata(metadata)
	q.Scheme, q.schemeErr = s3queue.ParseScheme(metadata)
	return q, err
}

// Rules returns the rules for a walk over the queue's progress and its directories. They leave out the claims, the
// registry, the processing node and the locks.
func (q Queue) Rules() keeper.Rules {
	return keeper.Rules{
		Skip: func(rel string) bool {
			role := s3queue.RoleOf(q.Mode, rel)
			return role == s3queue.RoleLocal || role == s3queue.RoleClaim
		},
		Kind: func(dir string) keeper.DirKind {
			switch {
			case dir == s3queue.FailedNode, dir == s3queue.ProcessedNode && q.Mode == s3queue.Unordered:
				return keeper.WriteOnce
			case dir == s3queue.ProcessedNode && !q.Scheme.Sharded:
				return keeper.Sparse
			}
			return keeper.Mutable
		},
	}
}

// CopyRules are Rules without stale nodes, and without metadata, which is
// written last and never edited.
func (q Queue) CopyRules(ctx context.Context) (keeper.Rules, error) {
	stale := map[string]bool{s3queue.MetadataNode: true}
	err := q.StaleRetries(ctx, func(n keeper.Node) error {
		stale[n.Path] = true
		return nil
	})
	rules := q.Rules()
	local := rules.Skip
	rules.Skip = func(rel string) bool { return stale[rel] || local(rel) }
	rules.Keep = func(n keeper.Node) bool { return !q.IsStale(n) }
	return rules, err
}

// IsStale reports whether a node is per-file state under an ordered tree. A
// partition's watermark, which is live, never is.
func (q Queue) IsStale(n keeper.Node) bool {
	name, under := strings.CutPrefix(n.Path, s3queue.ProcessedNode+"/")
	if q.Mode != s3queue.Ordered || !under || n.Stat.Children > 0 || strings.HasSuffix(name, s3queue.RetriableSuffix) {
		return false
	}
	_, tracked := s3queue.FileOf(name, n.Data)
	return tracked
}

// list treats a missing directory as an empty one.
func (q Queue) list(ctx context.Context, dir string) (keeper.Names, error) {
	names, _, err := q.List(ctx, dir)
	return names, ignoreMissing(err)
}

func ignoreMissing(err error) error {
	if errors.Is(err, keeper.ErrNoNode) {
		return nil
	}
	return err
}

func (q Queue) fetch(ctx context.Context, dir string, names keeper.Names, visit func(keeper.Node) error) error {
	if names.Len() == 0 {
		return nil
	}
	return q.Fetch(ctx, dir, names, func(nodes []keeper.Node) error {
		for _, n := range nodes {
			if err := visit(n); err != nil {
				return err
			}
		}
		return nil
	})
}

// Children visits every child of a directory.
func (q Queue) Children(ctx context.Context, dir string, visit func(keeper.Node) error) error {
	names, err := q.list(ctx, dir)
	if err != nil {
		return err
	}
	return q.fetch(ctx, dir, names, visit)
}

// inBuckets reads the child of that name in every bucket.
func (q Queue) inBuckets(ctx context.Context, name string) ([]keeper.Node, error) {
	buckets, err := q.list(ctx, s3queue.BucketsNode)
	if err != nil {
		return nil, err
	}
	paths := make([]string, buckets.Len())
	for i := range paths {
		paths[i] = s3queue.BucketsNode + "/" + buckets.At(i) + "/" + name
	}
	return q.GetMany(ctx, paths)
}

// Claims returns the claims on files and the bucket locks.
func (q Queue) Claims(ctx context.Context) ([]keeper.Node, error) {
	claims, err := q.inBuckets(ctx, "lock")
	for _, dir := range []string{s3queue.ProcessingNode, s3queue.PersistentProcessingNode} {
		if err == nil {
			err = q.Children(ctx, dir, func(n keeper.Node) error {
				claims = append(claims, n)
				return nil
			})
		}
	}
	return claims, err
}
