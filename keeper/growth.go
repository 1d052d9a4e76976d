package keeper

import (
	"context"
	"slices"
)

// Growth lets a catch-up avoid listing a large WriteOnce directory. A caller who passes a Growth guarantees that
// nothing has been deleted from the source's directory since the last pass. The copy is then a subset of the source's
// directory, and equals it once both have the same number of children.
type Growth struct {
	Dir string
	// Names are the children that may have been created since the last pass. If there turn out to be others, the
	// directory is listed after all.
	Names []string
	// Copy is the stamp of the copy's directory as the last pass left it: see Changes.CopyStamps.
	Copy Stamp
}

// grow reports whether it has made a directory equal from its Growth alone.
func (m *mirror) grow(pass *dirPass) (equal bool, err error) {
	ctx, growth := m.workers.ctx, m.rules.Growth
	if growth == nil || growth.Dir != pass.dir || m.rules.kind(pass.dir) != WriteOnce {
		return false, nil
	}
	theirs, ours, err := m.stats(ctx, pass.dir)
	if err != nil || !pass.stamp.spares(theirs) || stampOf(ours) != growth.Copy {
		return false, err
	}
	fresh, err := m.lacking(ctx, pass.dir, growth.Names)
	if err != nil || ours.Children+fresh.Len() < theirs.Children {
		return false, err
	}
	if err := m.copy(pass, fresh, true); err != nil {
		return false, err
	}
	if theirs, ours, err = m.stats(ctx, pass.dir); err != nil || ours.Children != theirs.Children {
		pass.growth = 0
		return false, err
	}
	m.changes.Stamps[pass.dir], m.changes.CopyStamps[pass.dir] = stampOf(theirs), stampOf(ours)
	m.changes.Unlisted = int64(theirs.Children)
	return true, nil
}

// stats returns a directory's Stat in the source and in the copy. A missing directory gets the zero Stat.
func (m *mirror) stats(ctx context.Context, dir string) (theirs, ours Stat, err error) {
	for _, side := range []struct {
		tree Tree
		stat *Stat
	}{{m.from, &theirs}, {m.to, &ours}} {
		nodes, err := side.tree.GetMany(ctx, []string{dir})
		if err != nil {
			return theirs, ours, err
		}
		if len(nodes) > 0 {
			*side.stat = nodes[0].Stat
		}
	}
	return theirs, ours, nil
}

// lacking returns those of the names that the copy does not have.
func (m *mirror) lacking(ctx context.Context, dir string, names []string) (Names, error) {
	var all, had Names
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		addName(&all, name)
	}
	all.sort()
	err := m.to.Fetch(ctx, dir, all, func(nodes []Node) error {
		for _, n := range nodes {
			addName(&had, n.Name())
		}
		return nil
	})
	had.sort()
	return all.minus(had), err
}
