package keeper

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Changes is what a catch-up did.
type Changes struct {
	Written Digest
	Deleted int64
	// Read counts the source's nodes that had to be read.
	Read int64
	// Stamps serve the next catch-up from the same source.
	Stamps Stamps
	// CopyStamps are those of the copy's WriteOnce directories, as it left them.
	CopyStamps Stamps
	// Unlisted counts the children of the directory that a Growth has spared from being listed.
	Unlisted int64
}

// CatchUp makes t equal to source, deletions included, and reads back what it
// writes. With the stamps of the pass that last made them equal, it reads only
// new names and mutable nodes: see WriteOnce. If source changes meanwhile, t is
// only as good as a Walk. Nobody else may write to t. It is idempotent.
func (t Tree) CatchUp(ctx context.Context, source Tree, rules Rules, since Stamps) (Changes, error) {
	source.client.syncSoon()
	t.client.syncSoon()
	m := &mirror{from: source, to: t, rules: rules, since: since, workers: newWorkerPool(ctx, source.client, t.client)}
	defer m.workers.close()
	m.changes.Stamps, m.changes.CopyStamps = Stamps{}, Stamps{}
	err := m.descend("")
	return m.changes, err
}

type mirror struct {
	from, to Tree
	rules    Rules
	since    Stamps
	workers  *workerPool

	mu      sync.Mutex
	changes Changes
}

// dirPass is the state of the work on one directory.
type dirPass struct {
	dir string
	// stamp and now are the source directory's state then and at this listing.
	stamp, now Stamp
	// created counts the nodes read that are younger than the stamp.
	created int
	// growth is the number of children that the target should have gained.
	growth int
	dirs   map[string]bool
}

func (m *mirror) descend(dir string) error {
	pass := &dirPass{dir: dir, stamp: m.since[dir], dirs: map[string]bool{}}
	if err := m.level(pass); err != nil {
		return err
	}
	for _, child := range slices.Sorted(maps.Keys(pass.dirs)) {
		if err := m.descend(child); err != nil {
			return err
		}
	}
	return nil
}

func (m *mirror) level(pass *dirPass) error {
	if equal, err := m.grow(pass); equal || err != nil {
		return err
	}
	var theirs, ours Names
	var stat, before Stat
	group, ctx := errgroup.WithContext(m.workers.ctx)
	group.Go(func() (err error) { theirs, stat, err = m.rules.list(ctx, m.from, pass.dir); return err })
	group.Go(func() (err error) { ours, before, err = m.rules.list(ctx, m.to, pass.dir); return err })
	if err := group.Wait(); err != nil {
		return err
	}
	kind, fresh, gone := m.rules.kind(pass.dir), theirs.minus(ours), ours.minus(theirs)
	pass.now = stampOf(stat)
	if kind != Mutable {
		m.changes.Stamps[pass.dir] = pass.now
	}
	common := theirs.keepCommon(ours)
	var err error
	then := func(needed bool, names Names, isNew bool) {
		if err == nil && needed {
			err = m.copy(pass, names, isNew)
		}
	}
	then(true, fresh.Words(), true)
	then(true, common.Words(), false)
	if kind == Sparse {
		gone = gone.Words()
		then(true, common.Numbers(), false)
		// If the nodes read so far account for every create since the stamp, the
		// other numbers are those that were left out before.
		then(pass.created != pass.stamp.createdUntil(stat), fresh.Numbers(), true)
	} else {
		then(true, fresh.Numbers(), true)
		then(kind == Mutable || !pass.stamp.spares(stat), common.Numbers(), false)
	}
	if err != nil {
		return err
	}
	return m.finish(pass, gone, before)
}

func (m *mirror) copy(pass *dirPass, names Names, isNew bool) error {
	return m.workers.fetch(m.from, pass.dir, names, func(ctx context.Context, nodes []Node) error {
		m.rules.progress(len(nodes))
		m.mu.Lock()
		m.changes.Read += int64(len(nodes))
		nodes = slices.DeleteFunc(nodes, func(n Node) bool {
			if pass.stamp.createdBefore(pass.now, n) {
				pass.created++
			}
			return !m.rules.keeps(n)
		})
		for _, n := range nodes {
			if n.Stat.Children > 0 || m.rules.kind(n.Path) != Mutable {
				pass.dirs[n.Path] = true
			}
		}
		mode := putReplace
		if isNew {
			mode = putNew
			pass.growth += len(nodes)
		}
		m.mu.Unlock()
		var written []Node
		var group errgroup.Group
		group.Go(func() (err error) { written, err = m.to.put(ctx, nodes, mode); return err })
		if !isNew { // writing a payload changes no node's children
			group.Go(func() error { return m.noteTargetDirs(ctx, pass, nodes) })
		}
		err := group.Wait()
		m.mu.Lock()
		defer m.mu.Unlock()
		m.changes.Written.add(written...)
		return err
	})
}

// noteTargetDirs finds nodes that have children on the target alone.
func (m *mirror) noteTargetDirs(ctx context.Context, pass *dirPass, nodes []Node) error {
	if m.rules.kind(pass.dir) == WriteOnce {
		return nil
	}
	return m.to.pair(ctx, nodes, func(_ Node, have *Node) {
		if have != nil && have.Stat.Children > 0 {
			m.mu.Lock()
			defer m.mu.Unlock()
			pass.dirs[have.Path] = true
		}
	})
}

// finish deletes what the source has lost, and checks the count of children.
func (m *mirror) finish(pass *dirPass, gone Names, before Stat) error {
	deleted, err := m.to.removeChildren(m.workers, pass.dir, gone, Rules{})
	m.changes.Deleted += deleted
	// A directory of other names holds locks that come and go.
	if err != nil || m.rules.kind(pass.dir) != WriteOnce {
		return err
	}
	after := before
	if pass.growth > 0 || gone.Len() > 0 {
		after, err = m.to.Stat(m.workers.ctx, pass.dir)
	}
	m.changes.CopyStamps[pass.dir] = stampOf(after)
	if want := before.Children + pass.growth - gone.Len(); err == nil && after.Children != want {
		return m.to.wrap("compare", pass.dir,
			fmt.Errorf("%w: it has %d children and should have %d", ErrChanged, after.Children, want))
	}
	return err
}
