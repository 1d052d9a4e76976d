package tree

import (
	"context"
	"errors"
	"path"
	"slices"

	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// Depth is how much of a tree's large directories is read.
type Depth int

const (
	// Shape lists no directory of files: counts come from stats alone.
	Shape Depth = iota
	// Glance samples the directories that are cheap to list, and suits a loop.
	Glance
	// Sample reads some payloads of each directory, unless it is huge.
	Sample
	// Exact reads every payload.
	Exact
)

// maxRootChildren is far above the dozen that a queue's root has.
const maxRootChildren = 100

// Read describes the tree at a location. Its Tables and Findings are the caller's to fill.
func Read(
	ctx context.Context, nodes keeper.Tree, at s3queue.Location, depth Depth, lastReads LastReads,
) (s3queue.Queue, error) {
	r := &reader{
		Queue: Queue{Tree: nodes, LastReads: lastReads}, depth: depth, out: s3queue.Queue{Location: at},
		top: map[string]keeper.Node{},
	}
	root, err := r.Stat(ctx, "")
	if errors.Is(err, keeper.ErrNoNode) {
		return r.out, nil
	}
	r.out.Exists, r.out.Znodes = true, 1
	r.out.Children = root.Children
	r.out.Created, r.out.Changed = root.Created, root.Created
	if err != nil || root.Children > maxRootChildren {
		return r.out, err
	}
	for _, read := range []func(context.Context) error{
		r.root, r.registry, r.claims, r.buckets, r.processed, r.failed, r.adjusters,
	} {
		if err := read(ctx); err != nil {
			return r.out, err
		}
	}
	slices.Sort(r.out.Unknown)
	return r.out, nil
}

type reader struct {
	Queue
	depth Depth
	out   s3queue.Queue
	top   map[string]keeper.Node
}

// see accounts for a node's payload and for the number of its children.
func (r *reader) see(n keeper.Node) {
	const maxUnknown = 10
	r.out.Znodes += int64(n.Stat.Children)
	r.out.Bytes += int64(len(n.Data))
	r.out.LargestDir = max(r.out.LargestDir, n.Stat.Children)
	if n.Stat.Ephemeral {
		r.out.Ephemeral = n.Path
	} else if n.Stat.Modified.After(r.out.Changed) {
		r.out.Changed = n.Stat.Modified
	}
	if s3queue.RoleOf(r.Mode, n.Path) == s3queue.RoleUnknown && len(r.out.Unknown) < maxUnknown {
		r.out.Unknown = append(r.out.Unknown, n.Path)
	}
}

func (r *reader) root(ctx context.Context) error {
	if err := r.Children(ctx, "", func(n keeper.Node) error {
		r.top[n.Path] = n
		return nil
	}); err != nil {
		return err
	}
	if r.out.Tombstone = s3queue.ParseTombstone(r.top[s3queue.MetadataNode].Data); r.out.Tombstone != nil {
		r.out.Children--
	} else if n, found := r.top[s3queue.MetadataNode]; found {
		r.out.RawMetadata = append([]byte{}, n.Data...)
		if n.Stat.Version > 0 {
			r.out.Altered = n.Stat.Modified
		}
		if q, err := Open(r.Tree, n.Data); err == nil && q.Mode != "" {
			q.LastReads = r.LastReads
			r.Queue = q
			r.out.Metadata, r.out.Mode, r.out.Limit = q.Metadata, q.Mode, q.Limit
		} else {
			r.malformed(n)
		}
	}
	if n, found := r.top[s3queue.ProcessingNode]; found {
		r.out.Open, r.out.Opened = true, n.Stat.Created
	}
	r.pause()
	if n, found := r.top[s3queue.HoldNode]; found {
		delete(r.top, n.Path)
		if hold, err := s3queue.ParseHold(n.Data); err == nil {
			r.out.Hold = &hold
		} else {
			r.out.Unread = err.Error()
		}
		r.out.Znodes += 1 + int64(n.Stat.Children)
	}
	for _, n := range r.top {
		r.out.Znodes++
		r.see(n)
		if s3queue.RoleOf(r.Mode, n.Path) == s3queue.RoleUnknown && n.Stat.Children > 0 {
			found, _, err := Search{Client: r.Client()}.Under(ctx, path.Join(r.out.Path, n.Path))
			if err != nil {
				return err
			}
			r.out.Below = append(r.out.Below, found...)
		}
	}
	return nil
}

func (r *reader) pause() {
	n, found := r.top[s3queue.PauseNode]
	if !found {
		return
	}
	pause, err := s3queue.ParsePause(n.Data)
	if err != nil {
		r.out.Unread = err.Error()
		return
	}
	r.out.Pause = &pause
	if standIn, found := r.top[s3queue.StandInNode]; found && !r.out.Open {
		r.out.Open, r.out.Paused, r.out.Opened = true, true, standIn.Stat.Created
	}
}

func (r *reader) adjusters(ctx context.Context) error {
	if r.top[s3queue.AdjustmentsNode].Stat.Children == 0 {
		return nil
	}
	names, err := r.list(ctx, s3queue.AdjustmentsNode)
	for i := range names.Len() {
		r.out.AdjustedBy = append(r.out.AdjustedBy, names.At(i))
	}
	return err
}

func (r *reader) malformed(n keeper.Node) {
	_ = Tally(&r.out.Malformed)(n)
	if r.out.MalformedExample == "" || n.Path < r.out.MalformedExample {
		r.out.MalformedExample = n.Path
	}
}

// children visits a directory under the root, and asks nothing about an empty one.
func (r *reader) children(ctx context.Context, dir string, visit func(keeper.Node)) error {
	if r.top[dir].Stat.Children == 0 {
		return nil
	}
	return r.Children(ctx, dir, func(n keeper.Node) error {
		r.see(n)
		visit(n)
		return nil
	})
}

func (r *reader) registry(ctx context.Context) error {
	n, found := r.top[s3queue.RegistryNode]
	r.out.HasRegistry, r.out.Registry = found, s3queue.Registry(n.Data)
	// Each create and each delete of a child raises the child version by one.
	r.out.Polls = (int64(n.Stat.ChildVersion) + int64(n.Stat.Children)) / 2
	if _, err := r.out.Registry.Entries(); err != nil {
		r.malformed(n)
	}
	return r.children(ctx, s3queue.RegistryNode, func(n keeper.Node) {
		if entry, err := s3queue.ParseRegistration(string(n.Data)); err == nil {
			r.out.Polling = append(r.out.Polling, entry)
		}
	})
}

func (r *reader) claim(n keeper.Node) {
	claim := s3queue.ParseClaim(n.Path, n.Data, n.Stat.Modified)
	claim.Ephemeral = n.Stat.Ephemeral
	r.out.Claims = append(r.out.Claims, claim)
	if claim.IsOnFile() {
		r.out.Processing++
	}
}

func (r *reader) claims(ctx context.Context) error {
	err := errors.Join(r.children(ctx, s3queue.ProcessingNode, r.claim),
		r.children(ctx, s3queue.PersistentProcessingNode, r.claim))
	s3queue.NameOwners(r.out.Claims)
	return err
}

func (r *reader) buckets(ctx context.Context) error {
	var buckets []keeper.Node
	var paths []string
	if err := r.children(ctx, s3queue.BucketsNode, func(n keeper.Node) {
		if n.Stat.Children > 0 {
			buckets, paths = append(buckets, n), append(paths, n.Path+"/lock", n.Path+"/"+s3queue.ProcessedNode)
		}
	}); err != nil {
		return err
	}
	nodes, err := r.GetMany(ctx, paths)
	expected := map[string]int{}
	for _, n := range nodes {
		expected[path.Dir(n.Path)]++
		r.see(n)
		if n.Name() == "lock" {
			r.claim(n)
		} else if err == nil {
			err = r.watermark(ctx, n)
		}
	}
	for _, bucket := range buckets {
		if err == nil && bucket.Stat.Children > expected[bucket.Path] {
			err = r.Children(ctx, bucket.Path, func(n keeper.Node) error {
				if s3queue.RoleOf(r.Mode, n.Path) == s3queue.RoleUnknown {
					r.see(n)
				}
				return nil
			})
		}
	}
	return err
}

// Around returns the queues' trees that enclose a location.
func Around(ctx context.Context, client *keeper.Client, at s3queue.Location) ([]s3queue.Location, error) {
	var paths []string
	for p := path.Dir(at.Path); p != "/"; p = path.Dir(p) {
		paths = append(paths, p[1:]+"/"+s3queue.MetadataNode)
	}
	nodes, err := client.Tree("/").GetMany(ctx, append(paths, s3queue.MetadataNode))
	var around []s3queue.Location
	for _, n := range nodes {
		if _, err := s3queue.ParseMetadata(n.Data); err == nil {
			around = append(around, s3queue.Location{Keeper: at.Keeper, Path: path.Dir("/" + n.Path)})
		}
	}
	return around, err
}
