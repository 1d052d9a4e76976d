package keeper

import (
	"cmp"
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
	// Stamps are to be passed to the next catch-up from the same source.
	Stamps Stamps
	// CopyStamps are the stamps of the copy's WriteOnce directories, as the catch-up left them.
	CopyStamps Stamps
	// Unlisted counts the children of the directory that, thanks to a Growth, did not have to be listed.
	Unlisted int64
}

// CatchUp makes t equal to source, deletions included, and reads back what it writes. Given the stamps of the pass that
// last made the trees equal, it reads only new names and mutable nodes: see WriteOnce. If source changes meanwhile, t
// is not a snapshot of one moment, just as with a Walk. Nobody else may write to t. It is idempotent.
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
	// stamp is the source directory's state at the last pass, and now is its state at this listing.
	stamp, now Stamp
	// created counts the nodes read that are younger than the stamp.
	created int
	// growth is the number of children that the target should have gained.
	growth int
	// dirs are the children to descend into. Each maps to its own number of children, in the source or in the copy,
	// whichever has more.
	dirs map[string]int
}

func (m *mirror) descend(dir string) error {
	pass := &dirPass{dir: dir, stamp: m.since[dir], dirs: map[string]int{}}
	if err := m.level(pass); err != nil {
		return err
	}
	return m.descendAll(pass.dirs)
}

// descendAll catches up on several directories. It handles the small ones together, since a tree may have hundreds, and
// each alone would cost round trips.
func (m *mirror) descendAll(dirs map[string]int) error {
	const fewChildren = 16
	var small []string
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		if m.rules.kind(dir) == Mutable && dirs[dir] <= fewChildren && m.bothReadAhead() {
			small = append(small, dir)
		} else if err := m.descend(dir); err != nil {
			return err
		}
	}
	for some := range slices.Chunk(small, mostAhead) {
		if err := m.smallLevels(some); err != nil {
			return err
		}
	}
	return nil
}

func (m *mirror) bothReadAhead() bool {
	return m.from.client.BatchedReads(m.workers.ctx) && m.to.client.BatchedReads(m.workers.ctx)
}

// smallLevels is level for several Mutable directories at once, and goes on with their children.
func (m *mirror) smallLevels(dirs []string) error {
	var from, to Tree
	group, ctx := errgroup.WithContext(m.workers.ctx)
	group.Go(func() (err error) { from, err = m.from.ReadAhead(ctx, habitOfListing(dirs)); return err })
	group.Go(func() (err error) { to, err = m.to.ReadAhead(ctx, habitOfListing(dirs)); return err })
	if err := group.Wait(); err != nil {
		return err
	}
	var paths Names
	for _, dir := range dirs {
		theirs, _, errFrom := m.rules.list(m.workers.ctx, from, dir)
		ours, before, errTo := m.rules.list(m.workers.ctx, to, dir)
		if err := cmp.Or(errFrom, errTo); err != nil {
			return err
		}
		if err := m.finish(&dirPass{dir: dir}, ours.minus(theirs), before); err != nil {
			return err
		}
		for i := range theirs.Len() {
			addName(&paths, join(dir, theirs.At(i)))
		}
	}
	pass := &dirPass{dirs: map[string]int{}}
	if err := m.copy(pass, paths, false); err != nil {
		return err
	}
	return m.descendAll(pass.dirs)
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
		// If the nodes read so far account for every create since the stamp, the other decimal names that the copy
		// lacks were left out by an earlier pass, and need not be read again.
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
				pass.dirs[n.Path] = max(pass.dirs[n.Path], n.Stat.Children)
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
			pass.dirs[have.Path] = max(pass.dirs[have.Path], have.Stat.Children)
		}
	})
}

// finish deletes what the source has lost, and checks the count of children.
func (m *mirror) finish(pass *dirPass, gone Names, before Stat) error {
	deleted, err := m.to.removeChildren(m.workers, pass.dir, gone, Rules{})
	m.changes.Deleted += deleted
	// The count is checked only for a WriteOnce directory, since other directories hold locks that come and go.
	if err != nil || m.rules.kind(pass.dir) != WriteOnce {
		return err
	}
	after := before
	if pass.growth > 0 || gone.Len() > 0 {
		after, err = m.to.statOfDir(m.workers.ctx, pass.dir)
	}
	m.changes.CopyStamps[pass.dir] = stampOf(after)
	if want := before.Children + pass.growth - gone.Len(); err == nil && after.Children != want {
		return m.to.wrap("compare", pass.dir,
			fmt.Errorf("%w: it has %d children and should have %d", ErrChanged, after.Children, want))
	}
	return err
}
