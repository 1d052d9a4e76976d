package keeper

import (
	"context"
	"errors"
	"slices"
	"sync"
)

// DirKind says how the decimal-named children of a directory behave, which
// decides how much a catch-up must read.
type DirKind int

const (
	// Mutable children may be rewritten, so all are read.
	Mutable DirKind = iota
	// WriteOnce children are created and deleted but never rewritten, and only their existence matters. In a directory
	// of over 10,000 children, a name that was copied before is not read again, so a node that was deleted and created
	// anew in between keeps its earlier payload.
	WriteOnce
	// Sparse children are mostly left out by Rules.Keep. None is ever deleted.
	Sparse
)

// Rules choose the part of a tree to work on. Every field may be nil. The
// root itself and ephemeral nodes are never part of it.
type Rules struct {
	// Skip leaves a node and its subtree alone. It is asked only about names
	// that are not decimal.
	Skip func(rel string) bool
	// Keep says whether a node that has been read belongs in a copy.
	Keep func(Node) bool
	// Kind classifies a directory.
	Kind func(dir string) DirKind
	// Progress is told of each batch of znodes handled, from any goroutine.
	Progress func(znodes int)
	// Growth is for a catch-up.
	Growth *Growth
}

func (r Rules) skips(rel string) bool { return r.Skip != nil && r.Skip(rel) }

func (r Rules) keeps(n Node) bool { return !n.Stat.Ephemeral && (r.Keep == nil || r.Keep(n)) }

func (r Rules) kind(dir string) DirKind {
	if r.Kind == nil {
		return Mutable
	}
	return r.Kind(dir)
}

func (r Rules) progress(n int) {
	if r.Progress != nil {
		r.Progress(n)
	}
}

// list lists what the rules leave of a directory; a missing one is empty.
func (r Rules) list(ctx context.Context, t Tree, dir string) (Names, Stat, error) {
	names, stat, err := r.listUnsorted(ctx, t, dir)
	names.sort()
	return names, stat, err
}

func (r Rules) listUnsorted(ctx context.Context, t Tree, dir string) (Names, Stat, error) {
	names, stat, err := t.listUnsorted(ctx, dir)
	if errors.Is(err, ErrNoNode) && dir != "" {
		err = nil
	}
	names.words = slices.DeleteFunc(names.words, func(name string) bool { return r.skips(join(dir, name)) })
	return names, stat, err
}

// Stamp is a directory's state at the moment it was listed. The number of children created between two listings can be
// worked out from their stamps.
type Stamp struct {
	CreateZxid   int64 `json:"czxid"`
	ChildZxid    int64 `json:"pzxid"`
	ChildVersion int32 `json:"cversion"`
	Children     int   `json:"children"`
}

// Stamps holds the stamps of a tree's WriteOnce and Sparse directories.
type Stamps map[string]Stamp

func stampOf(s Stat) Stamp { return Stamp{s.CreateZxid, s.ChildZxid, s.ChildVersion, s.Children} }

// createdUntil counts the children created since the stamp. Each create and each
// delete raises the child version by one. It returns -1 if it cannot tell.
func (m Stamp) createdUntil(now Stat) int {
	sum := int(now.ChildVersion-m.ChildVersion) + now.Children - m.Children
	if m == (Stamp{}) || m.CreateZxid != now.CreateZxid || sum < 0 || sum%2 != 0 {
		return -1
	}
	return sum / 2
}

// spares reports whether the children of a WriteOnce directory that were copied before need not be read again. That is
// so if it is still the directory that was stamped, and is large. Counting creates cannot find replaced nodes here,
// because on ZooKeeper, ClickHouse tests for a child by creating and deleting it.
func (m Stamp) spares(now Stat) bool {
	return m.CreateZxid == now.CreateZxid && now.Children > largeListing
}

// createdBefore reports whether a child was created between m and a later stamp.
func (m Stamp) createdBefore(later Stamp, child Node) bool {
	return m.ChildZxid < child.Stat.CreateZxid && child.Stat.CreateZxid <= later.ChildZxid
}

// Stamps returns the present stamps of those of the directories that exist.
func (t Tree) Stamps(ctx context.Context, dirs []string) (Stamps, error) {
	nodes, err := t.GetMany(ctx, dirs)
	stamps := Stamps{}
	for _, n := range nodes {
		stamps[n.Path] = stampOf(n.Stat)
	}
	return stamps, err
}

// Fetch reads the named children of dir, at the client's pace, and hands them
// to visit a batch at a time, one call after another, in no set order.
func (t Tree) Fetch(ctx context.Context, dir string, names Names, visit func([]Node) error) error {
	if t.client.IsRelayed() {
		return t.relayedFetch(ctx, dir, names, visit)
	}
	c := newWorkerPool(ctx, t.client)
	defer c.close()
	var mu sync.Mutex
	return c.fetch(t, dir, names, func(_ context.Context, nodes []Node) error {
		mu.Lock()
		defer mu.Unlock()
		return visit(nodes)
	})
}

// Walk visits every node that the rules choose, parents before children and
// siblings together. The tree may change meanwhile; the stamps let a catch-up
// find out how.
func (t Tree) Walk(ctx context.Context, rules Rules, visit func(Node) error) (Stamps, error) {
	return t.WalkSince(ctx, rules, nil, visit)
}

// WalkSince is Walk, except that it takes the payloads of large WriteOnce directories from an earlier backup of the
// tree, where that backup has them.
func (t Tree) WalkSince(ctx context.Context, rules Rules, earlier *Backup, visit func(Node) error) (Stamps, error) {
	if err := t.client.Sync(ctx); err != nil {
		return nil, err
	}
	defer t.client.pacer.begin()()
	w := &walker{tree: t, rules: rules, earlier: earlier, visit: visit, stamps: Stamps{}}
	return w.stamps, w.walk(ctx, "")
}

type walker struct {
	tree    Tree
	rules   Rules
	earlier *Backup
	visit   func(Node) error
	stamps  Stamps
}

func (w *walker) walk(ctx context.Context, dir string) error {
	dirs, err := w.readDir(ctx, dir)
	if err != nil {
		return err
	}
	slices.Sort(dirs)
	for _, below := range dirs {
		if err := w.walk(ctx, below); err != nil {
			return err
		}
	}
	return nil
}

// readDir visits a directory's children, and returns those to descend into. The caller descends, so that this
// directory's listing is freed first.
func (w *walker) readDir(ctx context.Context, dir string) (dirs []string, err error) {
	names, stat, err := w.rules.listUnsorted(ctx, w.tree, dir)
	if err != nil {
		return nil, err
	}
	if w.rules.kind(dir) != Mutable {
		w.stamps[dir] = stampOf(stat)
	}
	take := func(nodes []Node) error {
		w.rules.progress(len(nodes))
		for _, n := range nodes {
			if !w.rules.keeps(n) {
				continue
			}
			if n.Stat.Children > 0 || w.rules.kind(n.Path) != Mutable {
				dirs = append(dirs, n.Path)
			}
			if err := w.visit(n); err != nil {
				return err
			}
		}
		return nil
	}
	if w.earlier != nil && w.rules.kind(dir) == WriteOnce && w.earlier.Stamps[dir].spares(stat) {
		err = w.readChanged(ctx, dir, names, take)
	} else {
		err = w.tree.Fetch(ctx, dir, names, take)
	}
	return dirs, err
}

// readChanged takes from the earlier backup what it has, and reads the rest.
func (w *walker) readChanged(ctx context.Context, dir string, names Names, take func([]Node) error) error {
	names.sort()
	known := make([]bool, names.Len())
	if err := w.earlier.Each(func(n Node) error {
		i := names.Numbers().Index(n.Name())
		if i < 0 || parentOf(n.Path) != dir || n.Stat.Children > 0 {
			return nil
		}
		known[i] = true
		return take([]Node{n})
	}); err != nil {
		return err
	}
	return w.tree.Fetch(ctx, dir, names.Filter(func(i int) bool { return !known[i] }), take)
}
