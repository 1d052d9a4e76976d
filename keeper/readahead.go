package keeper

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
)

// On a distant Keeper, each small read costs a round trip, and ingestion may be stopped meanwhile. Work that asks for
// the same nodes again and again can have them all read in one round trip before it begins.

// mostAhead is the most nodes that a Habit remembers, and the most children of a directory that it remembers.
const mostAhead = 400

// Habit records the reads that some work on a tree has made, and is likely to make again. The zero value is empty.
type Habit struct {
	mu          sync.Mutex
	nodes, dirs map[string]bool
}

// HabitOf returns the habit of work that is known to read those nodes.
func HabitOf(nodes ...string) *Habit {
	h := &Habit{}
	h.noteNodes(nodes)
	return h
}

// habitOfListing returns the habit of work that lists some small directories.
func habitOfListing(dirs []string) *Habit {
	h := HabitOf(dirs...)
	for _, dir := range dirs {
		h.noteDir(dir, 0)
	}
	return h
}

func (h *Habit) noteNodes(paths []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.nodes == nil {
		h.nodes = map[string]bool{}
	}
	for _, rel := range paths[:min(len(paths), max(0, mostAhead-len(h.nodes)))] {
		h.nodes[rel] = true
	}
}

func (h *Habit) noteDir(dir string, children int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.dirs == nil {
		h.dirs = map[string]bool{}
	}
	if h.dirs[dir] = true; children > mostAhead {
		delete(h.dirs, dir)
	}
}

// take returns the habit's nodes and directories. It forgets the nodes, since claims come and go. A node that is read
// again is noted again.
func (h *Habit) take() (nodes, dirs []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	nodes, h.nodes = slices.Sorted(maps.Keys(h.nodes)), nil
	return nodes, slices.Sorted(maps.Keys(h.dirs))
}

// readAhead holds the results of one round trip.
type readAhead struct {
	habit *Habit
	// nodes maps a path to its node, or to nil if the node does not exist.
	nodes map[string]*Node
	dirs  map[string]listing
}

type listing struct {
	names Names
	stat  Stat
}

// ReadAhead is Sync, and returns a tree that answers the habit's reads from a single round trip. Any other read goes to
// the server, and is added to the habit. The returned tree does not see later writes, so use it once and discard it.
func (t Tree) ReadAhead(ctx context.Context, habit *Habit) (Tree, error) {
	c := t.client
	if c.syncSoon(); !c.BatchedReads(ctx) {
		return t, nil
	}
	nodes, dirs := habit.take()
	ahead, err := retry(ctx, c, func() (*readAhead, error) { return t.readAhead(ctx, nodes, dirs) })
	if errors.Is(err, ErrUnreachable) || ctx.Err() != nil {
		return t, t.wrap("read", "", errors.Join(err, context.Cause(ctx)))
	}
	if err != nil { // the read that needs the node will say what is wrong with it
		ahead = &readAhead{}
	}
	ahead.habit, t.ahead = habit, ahead
	return t, nil
}

// readAhead asks for the directories first. So a child that is listed and then not found has been deleted since.
func (t Tree) readAhead(ctx context.Context, nodes, dirs []string) (*readAhead, error) {
	ahead := &readAhead{nodes: map[string]*Node{}, dirs: map[string]listing{}}
	if len(nodes) == 0 {
		return ahead, nil
	}
	var reads []read
	for _, dir := range dirs {
		reads = append(reads, read{opChildren, append(appendText(nil, t.full(dir)), 0), func(f *frame) {
			names, stat := f.children()
			ahead.dirs[dir] = listing{names, stat}
		}})
	}
	reads = append(reads, read{opMultiRead, multiReadRequest(t.fullPaths(nodes)), func(f *frame) {
		for _, rel := range nodes {
			ahead.nodes[rel] = nil
		}
		for _, n := range f.multiRead(nodes) {
			ahead.nodes[n.Path] = &n
		}
	}})
	return ahead, t.client.readers.request(ctx, PurposeRead, t.client.callTimeout(), reads...)
}

// getMany takes all the nodes from one moment: from the round trip if it has them all, and otherwise from the server.
func (a *readAhead) getMany(ctx context.Context, t Tree, paths []string) (nodes []Node, err error) {
	a.habit.noteNodes(paths)
	for _, rel := range paths {
		n, wasRead := a.nodes[rel]
		if !wasRead {
			t.ahead = nil
			return t.GetMany(ctx, paths)
		}
		if n != nil {
			nodes = append(nodes, *n)
		}
	}
	return nodes, nil
}

func (a *readAhead) get(ctx context.Context, t Tree, rel string) (Node, error) {
	nodes, err := a.getMany(ctx, t, []string{rel})
	if err != nil {
		return Node{}, err
	}
	if len(nodes) == 0 {
		return Node{}, t.wrap("read", rel, ErrNoNode)
	}
	return nodes[0], nil
}

// list returns a directory that the round trip has listed. The Names are a copy, which the caller may change.
func (a *readAhead) list(dir string) (l listing, found bool) {
	if a == nil {
		return l, false
	}
	l, found = a.dirs[dir]
	l.names = Names{slices.Clone(l.names.numbers), slices.Clone(l.names.words)}
	return l, found
}
