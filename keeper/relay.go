package keeper

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"time"
)

// Relay reads an ensemble through someone else's connection, as a ClickHouse server offers with system.zookeeper.
// It can only read whole directories: one node costs as much as all its siblings.
type Relay interface {
	// Children visits every child of some directories, each with its full path. A missing directory has none.
	Children(ctx context.Context, dirs []string, visit func(Node) error) error
}

// ErrRelayed is the error of a write by a client that has only a Relay.
var ErrRelayed = errors.New("this Keeper is read through a ClickHouse server, which cannot write to it")

// IsRelayed reports whether the client reads through a Relay.
func (c *Client) IsRelayed() bool { return c.config.Relay != nil }

// relayReader answers a client's reads from its Relay.
type relayReader struct {
	client *Client
	// sizes holds, by a directory's path, how many children it had when it was last seen.
	sizes sync.Map

	mu sync.Mutex
	// wide caches, until the next Sync, the children of directories that contain many trees. Without the cache, reading
	// one tree's root would read the roots of all the others too.
	wide  map[string][]Node
	epoch int64
}

// wideDirectory is the number of children from which a directory counts as wide.
const wideDirectory = 50

// children reads directories that are known to be within Config.MaxListing.
func (r *relayReader) children(ctx context.Context, dirs []string, visit func(Node) error) error {
	// A server sends one request for each child.
	const perNode = 2 * time.Millisecond
	config := r.client.config
	limit, present := config.Patience, make([]string, 0, len(dirs))
	for _, dir := range dirs {
		size, err := r.size(ctx, dir)
		switch {
		case errors.Is(err, ErrNoNode):
			continue
		case err != nil:
			return err
		case size > config.MaxListing:
			return fmt.Errorf("%w: %s has %d children, and the limit is %d", ErrTooLarge, dir, size, config.MaxListing)
		}
		limit, present = limit+time.Duration(size)*perNode, append(present, dir)
	}
	if len(present) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("%w within %s", ErrUnreachable, config.Patience))
	defer cancel()
	err := config.Relay.Children(ctx, present, func(n Node) error {
		if _, decimal := parseNumber(n.Name()); !decimal || n.Stat.Children > 0 {
			r.sizes.Store(n.Path, n.Stat.Children)
		}
		return visit(n)
	})
	r.client.observe(PurposeList, err)
	return err
}

func (r *relayReader) size(ctx context.Context, dir string) (int, error) {
	if dir == "/" {
		return 0, nil // no parent could tell
	}
	if size, known := r.sizes.Load(dir); known {
		return size.(int), nil
	}
	n, err := r.one(ctx, dir)
	return n.Stat.Children, err
}

func (r *relayReader) one(ctx context.Context, full string) (Node, error) {
	found, err := r.find(ctx, []string{full})
	if n, exists := found[full]; exists || err != nil {
		return n, err
	}
	return Node{}, ErrNoNode
}

// find returns, by their full paths, those of the nodes that exist.
func (r *relayReader) find(ctx context.Context, paths []string) (map[string]Node, error) {
	found, wanted := map[string]Node{}, map[string]bool{}
	keep := func(n Node) {
		if wanted[n.Path] {
			found[n.Path] = n
		}
	}
	var dirs []string
	for _, full := range paths {
		wanted[full], dirs = true, append(dirs, path.Dir(full))
	}
	dirs = slices.Compact(slices.Sorted(slices.Values(dirs)))
	if len(paths) == 1 && r.isWide(dirs[0]) && r.isDirectory(paths[0]) {
		siblings, err := r.wideChildren(ctx, dirs[0])
		for _, n := range siblings {
			keep(n)
		}
		return found, err
	}
	root := Node{Path: "/"}
	err := r.children(ctx, dirs, func(n Node) error {
		if path.Dir(n.Path) == root.Path {
			root.Stat.Children++
		}
		keep(n)
		return nil
	})
	keep(root)
	return found, err
}

func (r *relayReader) isWide(dir string) bool {
	size, known := r.sizes.Load(dir)
	return known && size.(int) >= wideDirectory
}

func (r *relayReader) isDirectory(full string) bool {
	size, known := r.sizes.Load(full)
	return known && size.(int) > 0
}

func (r *relayReader) wideChildren(ctx context.Context, dir string) (nodes []Node, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now := r.client.epoch.Load(); r.wide == nil || r.epoch != now {
		r.wide, r.epoch = map[string][]Node{}, now
	}
	if nodes, kept := r.wide[dir]; kept {
		return nodes, nil
	}
	err = r.children(ctx, []string{dir}, func(n Node) error {
		nodes = append(nodes, n)
		return nil
	})
	if err == nil {
		r.wide[dir] = nodes
	}
	return nodes, err
}

func (t Tree) relayedGet(ctx context.Context, rel string) (Node, error) {
	n, err := t.client.relay.one(ctx, t.full(rel))
	n.Path = rel
	return n, t.wrap("read", rel, err)
}

func (t Tree) relayedGets(ctx context.Context, paths []string) (nodes []Node, err error) {
	full := make([]string, len(paths))
	for i, rel := range paths {
		full[i] = t.full(rel)
	}
	found, err := t.client.relay.find(ctx, full)
	for i, rel := range paths {
		if n, exists := found[full[i]]; exists {
			n.Path = rel
			nodes = append(nodes, n)
		}
	}
	return nodes, t.wrap("read", parentOf(paths[0]), err)
}

func (t Tree) relayedNames(ctx context.Context, dir string) (names Names, err error) {
	err = t.client.relay.children(ctx, []string{t.full(dir)}, func(n Node) error {
		addName(&names, n.Name())
		return nil
	})
	return names, t.wrap("list", dir, err)
}

// relayedFetch reads the directory once, however many names are wanted.
func (t Tree) relayedFetch(ctx context.Context, dir string, names Names, visit func([]Node) error) error {
	if names.Len() == 0 {
		return nil
	}
	wanted := Names{slices.Clone(names.numbers), slices.Clone(names.words)}
	wanted.sort()
	var own error
	err := t.client.relay.children(ctx, []string{t.full(dir)}, func(n Node) error {
		if wanted.Index(n.Name()) >= 0 {
			n.Path = join(dir, n.Name())
			own = visit([]Node{n})
		}
		return own
	})
	if own != nil {
		return own
	}
	return t.wrap("read", dir, err)
}
