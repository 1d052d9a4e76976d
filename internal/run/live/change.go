package live

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// firstReleasesChild is a child of the hold that the first release wrote.
const firstReleasesChild = s3queue.HoldNode + "/marks"

// nodesOfAChange are those that a change in a cutover may read.
var nodesOfAChange = []string{
	s3queue.HoldNode, s3queue.RegistryNode, s3queue.PauseNode, s3queue.ProcessingNode,
	s3queue.PersistentProcessingNode, s3queue.StandInNode,
}

// change makes one transaction, and returns how many nodes and entries it removed.
// Each raises the hold's version. That voids an earlier one that is still on its
// way, and shows after a lost reply whether this one was made.
func (t *lockedTree) change(ctx context.Context, c protocol.Change, metadata string) (removed int64, err error) {
	const claimsAtOnce = 500
	// A table that is only paused must not lose a claim unless the fence goes up.
	underPausedTables := c.Fencing == protocol.Fence && c.Hold != nil && c.Hold.Stopping()
	for len(c.Claims) > claimsAtOnce && !underPausedTables {
		some := protocol.Change{Claims: c.Claims[:claimsAtOnce], SameRegistry: c.SameRegistry}
		if _, err := t.change(ctx, some, ""); err != nil {
			return 0, err
		}
		c.Claims = c.Claims[claimsAtOnce:]
	}
	if t.rootAtLock != nil {
		removed, err = t.changeWithoutWriting(ctx, c)
		return removed, t.explainChange(ctx, c, err)
	}
	guarded := t.Tree
	if c.UnderCleanupLock {
		guarded = t.Guarded(cleanupGuard)
	}
	if c.Ends != protocol.KeepHold {
		t.resumeEviction(ctx)
		t.forget() // a beat that finds the lock gone would take this run for replaced
	}
	const unsent = -1
	sentAt := int32(unsent)
	err = guarded.Update(ctx, func() ([]keeper.Op, error) {
		now, err := t.ReadAhead(ctx, keeper.HabitOf(nodesOfAChange...))
		if err != nil {
			return nil, err
		}
		hold, version, err := holdIn(ctx, now)
		switch {
		case errors.Is(err, keeper.ErrNoNode) && sentAt != unsent && c.Ends != protocol.KeepHold:
			return nil, nil
		case errors.Is(err, keeper.ErrNoNode):
			return nil, apply.ErrLockLost
		case err != nil:
			return nil, err
		case sentAt != unsent && version != sentAt:
			return nil, t.touch(ctx) // only a run that has taken over could have raised it too
		}
		sentAt = version
		w := &writes{ctx: ctx, tree: t, readAhead: &now}
		w.all(c, hold, version, metadata)
		removed = w.removed
		return w.ops, w.err
	})
	return removed, t.explainChange(ctx, c, err)
}

func (t *lockedTree) explainChange(ctx context.Context, c protocol.Change, err error) error {
	if errors.Is(err, keeper.ErrNotEmpty) && c.Fencing == protocol.Fence {
		return t.livingOwner()
	}
	return t.explainGuard(ctx, err, protocol.ErrCleanupLockLost)
}

func (t *lockedTree) livingOwner() error {
	return fault.Refuse("Find that table, and add its replica with --clickhouse",
		"something still claims files on %s, although keepermig has stopped every table that it knows "+
			"there", t.Location)
}

// writes gathers a transaction from what the tree holds now. It keeps the first error.
type writes struct {
	ctx  context.Context
	tree *lockedTree
	// readAhead, if set, is the tree as it was a moment ago.
	readAhead *keeper.Tree
	ops       []keeper.Op
	removed   int64
	err       error
}

func (w *writes) add(ops ...keeper.Op) { w.ops = append(w.ops, ops...) }

// get returns nil for a node that does not exist, and after an error.
func (w *writes) get(rel string) *keeper.Node {
	if w.err != nil {
		return nil
	}
	n, err := cmp.Or(w.readAhead, &w.tree.Tree).Get(w.ctx, rel)
	if err != nil {
		if !errors.Is(err, keeper.ErrNoNode) {
			w.err = err
		}
		return nil
	}
	return &n
}

func (w *writes) ensure(rel string, data []byte) {
	switch n := w.get(rel); {
	case n == nil:
		w.add(keeper.Create(rel, data))
	case !bytes.Equal(n.Data, data):
		w.add(keeper.Set(rel, data, n.Stat.Version))
	}
}

func (w *writes) remove(rels ...string) (count int64) {
	for _, rel := range rels {
		if n := w.get(rel); n != nil {
			w.add(keeper.Delete(rel, n.Stat.Version))
			count++
		}
	}
	return count
}

func (w *writes) all(c protocol.Change, hold s3queue.Hold, version int32, metadata string) {
	c, metadata = w.pause(c), cmp.Or(c.Metadata, metadata)
	w.registry(c)
	w.claims(c.Claims)
	w.fence(c.Fencing)
	if c.WritesMetadata && w.tombstone() {
		// A new node, because a version above zero would pass for an ALTER.
		w.remove(s3queue.MetadataNode)
		w.add(keeper.Create(s3queue.MetadataNode, []byte(metadata)))
	} else if c.WritesMetadata {
		w.ensure(s3queue.MetadataNode, []byte(metadata))
	}
	if c.Hold != nil {
		hold = hold.With(w.tree.planID, *c.Hold)
	}
	if c.Ends == protocol.KeepHold {
		w.add(keeper.Set(s3queue.HoldNode, hold.Bytes(), version))
		return
	}
	w.remove(firstReleasesChild)
	w.add(keeper.Delete(w.tree.lockNode, keeper.AnyVersion), w.tree.letGo(hold, version))
	w.root(c)
}

// pause writes or deletes the record of a pause, and returns the change as that record allows it. Only a run that has
// the tree's lock writes the record, so it cannot change before the transaction is made.
func (w *writes) pause(c protocol.Change) protocol.Change {
	switch {
	case c.Pause != nil:
		pause := *c.Pause
		if pause.Since.IsZero() {
			pause.By, pause.Since = w.tree.owner.User+"@"+w.tree.owner.Host, time.Now().UTC()
		}
		w.ensure(s3queue.PauseNode, pause.Bytes())
	case c.EndsPause:
		w.remove(s3queue.PauseNode)
	}
	return c.KeepingPause(c.Fencing == protocol.Lift && w.get(s3queue.PauseNode) != nil)
}

func (w *writes) root(c protocol.Change) {
	if c.Ends < protocol.EmptyRoot {
		return
	}
	w.remove(w.pollingMarkers()...)
	w.removed += w.remove(s3queue.RegistryNode)
	if n := w.get(s3queue.MetadataNode); n != nil && c.Tombstone != nil {
		w.add(keeper.Set(n.Path, c.Tombstone.Over(n.Data), n.Stat.Version))
		return
	}
	w.removed += w.remove(s3queue.MetadataNode)
	if c.Ends == protocol.RemoveRoot {
		w.removed += w.remove("")
	}
}

// tombstone reports whether the tree has one in place of its metadata.
func (w *writes) tombstone() bool {
	n := w.get(s3queue.MetadataNode)
	return n != nil && s3queue.ParseTombstone(n.Data) != nil
}

// pollingMarkers are those of a killed replica, which stay until its session ends.
func (w *writes) pollingMarkers() (paths []string) {
	if n := w.get(s3queue.RegistryNode); n == nil || n.Stat.Children == 0 {
		return nil
	}
	var names keeper.Names
	names, _, w.err = w.tree.List(w.ctx, s3queue.RegistryNode)
	for i := range names.Len() {
		paths = append(paths, s3queue.RegistryNode+"/"+names.At(i))
	}
	return paths
}

func (w *writes) fence(fence protocol.Fencing) {
	switch fence {
	case protocol.Fence:
		w.remove(s3queue.ProcessingNode, s3queue.PersistentProcessingNode, s3queue.StandInNode)
	case protocol.LiftToPause:
		w.ensure(s3queue.StandInNode, nil)
	case protocol.Lift:
		w.remove(s3queue.StandInNode)
		w.ensure(s3queue.ProcessingNode, nil)
		w.ensure(s3queue.PersistentProcessingNode, nil)
	}
}

func (w *writes) registry(c protocol.Change) {
	creates := c.HasRegistry || len(c.Register) > 0
	if !creates && len(c.Unregister) == 0 && c.SameRegistry == nil {
		return
	}
	n := w.get(s3queue.RegistryNode)
	var now s3queue.Registry
	if n != nil {
		now = s3queue.Registry(n.Data)
	}
	if w.err == nil && c.SameRegistry != nil && now != *c.SameRegistry {
		w.err = protocol.ErrChanged
	}
	edited := now
	for _, entry := range c.Register {
		edited = edited.With(entry)
	}
	for _, entry := range c.Unregister {
		edited = edited.Without(entry)
		if c.Fencing == protocol.LeaveFence && !entry.IsPin() {
			w.removed++
		}
	}
	switch {
	case n == nil && creates:
		w.add(keeper.Create(s3queue.RegistryNode, []byte(edited)))
	case n != nil && edited != now:
		w.add(keeper.Set(s3queue.RegistryNode, []byte(edited), n.Stat.Version))
	case n != nil:
		w.add(keeper.Check(s3queue.RegistryNode, n.Stat.Version))
	}
}

func (w *writes) claims(claims []s3queue.Claim) {
	if w.err != nil || len(claims) == 0 {
		return
	}
	var paths []string
	for _, claim := range claims {
		paths = append(paths, claim.Node)
	}
	var left []keeper.Node
	left, w.err = w.tree.GetMany(w.ctx, paths)
	for _, n := range left {
		if !claims[slices.Index(paths, n.Path)].Since.Equal(n.Stat.Modified) {
			w.err = w.tree.livingOwner()
		}
		w.add(keeper.Delete(n.Path, n.Stat.Version))
	}
}
