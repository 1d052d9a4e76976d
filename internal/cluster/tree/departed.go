package tree

import (
	"context"

	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// trackedFiles holds an unordered queue's tracked names, and which of them a listing has shown. The names are read
// before the listing, so that a file which is read meanwhile is not mistaken for one whose object is gone.
type trackedFiles struct {
	Queue
	names keeper.Names
	stat  keeper.Stat
	shown []bool
}

func (q Queue) trackedFiles(ctx context.Context) (*trackedFiles, error) {
	names, stat, err := q.List(ctx, s3queue.ProcessedNode)
	return &trackedFiles{Queue: q, names: names, stat: stat, shown: make([]bool, names.Len())}, err
}

// markListed notes a listed key, and returns its index among the names, or -1 if the key is not tracked.
func (r *trackedFiles) markListed(key string) int {
	i := r.names.Index(s3queue.NodeName(key))
	if i >= 0 {
		r.shown[i] = true
	}
	return i
}

// missing visits the files that the listing lacks. They are gone only if the observation is Absent.
func (r *trackedFiles) missing(ctx context.Context, source bucket.Source, visit Visit) (s3queue.Observation, error) {
	unlisted := r.names.Filter(func(i int) bool { return !r.shown[i] })
	census := bucket.Census{Tracked: r.names.Len(), Shown: r.names.Len() - unlisted.Len()}
	if err := r.fetch(ctx, s3queue.ProcessedNode, unlisted, func(n keeper.Node) error {
		// A key outside the glob was never listed, so its absence proves nothing.
		file, tracked := s3queue.FileOf(n.Name(), n.Data)
		if !tracked || !source.Covers(file.Key) || n.Stat.CreateZxid > r.stat.ChildZxid {
			return nil
		}
		census.Miss(file)
		return visit(n)
	}); err != nil {
		return s3queue.Observation{}, err
	}
	return census.Omission(ctx, source)
}

// Departed picks the processed nodes of the objects that no source lists. The observation says whether some of those
// objects exist although the listing lacks them.
func (q Queue) Departed(ctx context.Context, sources []bucket.Source, visit Visit) (s3queue.Observation, error) {
	r, err := q.trackedFiles(ctx)
	if err != nil {
		return s3queue.Observation{}, err
	}
	for _, source := range sources {
		if err := source.List(ctx, func(o bucket.Object) { r.markListed(o.Key) }); err != nil {
			return s3queue.Observation{}, err
		}
	}
	return r.missing(ctx, sources[0], visit)
}

// OutsideGlob picks the processed nodes of the keys that a glob does not match.
func (q Queue) OutsideGlob(ctx context.Context, matches func(key string) bool, visit Visit) error {
	return q.Children(ctx, s3queue.ProcessedNode, func(n keeper.Node) error {
		if file, tracked := s3queue.FileOf(n.Name(), n.Data); tracked && !matches(file.Key) {
			return visit(n)
		}
		return nil
	})
}
