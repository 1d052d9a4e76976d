package tree

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// Bounds on a search, so that a wide root cannot load a busy Keeper.
const (
	maxSearchDepth    = 10
	maxSearchChildren = 20_000
	maxSearchDirs     = 20_000
)

// notQueues are the servers' own directories, which can be large.
var notQueues = []string{
	"/zookeeper", "/keeper", "/clickhouse/task_queue", "/clickhouse/sessions", "/clickhouse/access",
	"/clickhouse/zero_copy",
}

// Search looks for queues' trees, which it knows by their metadata node. It enters
// no replicated table or database.
type Search struct {
	Client *keeper.Client
	// Known trees are not entered either.
	Known map[s3queue.Location]bool
	// Remnants, if set, also finds the roots that have lost their metadata.
	Remnants *Remnants
}

// Under returns the trees at or under root, and notes on what it left out.
func (s Search) Under(ctx context.Context, root string) ([]s3queue.Location, []string, error) {
	f := &finder{Search: s}
	err := f.search(ctx, root, 0)
	return f.found, f.notes, err
}

type finder struct {
	Search
	dirs  int
	found []s3queue.Location
	notes []string
}

func (f *finder) search(ctx context.Context, dir string, depth int) error {
	at := s3queue.Location{Keeper: f.Client.Config().Name, Path: dir}
	if f.Known[at] || slices.Contains(notQueues, dir) {
		return nil
	}
	f.dirs++
	if f.dirs > maxSearchDirs || depth > maxSearchDepth {
		f.skip(at, "the search is at its limit of size or depth")
		return nil
	}
	dirs, err := f.examine(ctx, at)
	if errors.Is(err, keeper.ErrDenied) {
		f.skip(at, "access is denied")
		return nil
	}
	if err != nil {
		return err
	}
	slices.Sort(dirs)
	for _, name := range dirs {
		if err := f.search(ctx, path.Join(dir, name), depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (f *finder) skip(at s3queue.Location, why string) {
	if len(f.notes) < 5 {
		f.notes = append(f.notes,
			fmt.Sprintf("%s was not searched for queues: %s. Name a path below it with --path.", at, why))
	}
}

// examine returns the children to search next.
func (f *finder) examine(ctx context.Context, at s3queue.Location) (dirs []string, err error) {
	q := Queue{Tree: f.Client.Tree(at.Path)}
	telltales, err := q.GetMany(ctx, []string{"", s3queue.MetadataNode, "replicas", "log"})
	if err != nil || len(telltales) == 0 {
		return nil, err
	}
	replicated := 0
	for _, n := range telltales[1:] {
		_, err := s3queue.ParseMetadata(n.Data)
		if n.Path == s3queue.MetadataNode && (err == nil || s3queue.ParseTombstone(n.Data) != nil) {
			f.found = append(f.found, at)
			return nil, nil
		}
		replicated++
	}
	if replicated >= 2 {
		return nil, nil
	}
	if count := telltales[0].Stat.Children; count > maxSearchChildren {
		f.skip(at, fmt.Sprintf("it has %d children", count))
		return nil, nil
	}
	var children []keeper.Node
	if err := q.Children(ctx, "", func(n keeper.Node) error {
		n.Data = nil
		children = append(children, n)
		return nil
	}); err != nil {
		return nil, err
	}
	if remnant, err := f.Remnants.is(ctx, q, at, telltales[0].Stat, children); remnant || err != nil {
		f.found = append(f.found, at)
		return nil, err
	}
	for _, n := range children {
		child := s3queue.Location{Keeper: at.Keeper, Path: path.Join(at.Path, n.Path)}
		if n.Stat.Children > 0 {
			dirs = append(dirs, n.Path)
		} else if f.Remnants.isBare(child, n.Stat) {
			f.found = append(f.found, child)
		}
	}
	return dirs, nil
}
