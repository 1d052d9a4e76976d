package live

import (
	"context"
	"errors"

	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// A Keeper at its memory limit creates no lock. But every lock raises the version
// of the tree's root, which no server writes to. So a run that only deletes can
// check that version in each write, and stops as soon as another run has come.

// touchingRoot adds that write to those that take a lock.
func (t *lockedTree) touchingRoot(ctx context.Context, ops []keeper.Op) ([]keeper.Op, error) {
	root, err := t.Get(ctx, "")
	if errors.Is(err, keeper.ErrNoNode) {
		err = nil
	}
	return append(ops, keeper.Set("", root.Data, keeper.AnyVersion)), err
}

// lockWithoutWriting deletes the locks that are there, our own among them.
func (t *lockedTree) lockWithoutWriting(ctx context.Context) error {
	t.forget()
	return t.Client().Tree(t.Path).Update(ctx, func() ([]keeper.Op, error) {
		root, err := t.Stat(ctx, "")
		if err != nil {
			return nil, err
		}
		t.rootAtLock = &root
		t.guardBy(keeper.Check("", root.Version))
		hold, version, err := t.hold(ctx)
		switch {
		case errors.Is(err, keeper.ErrNoNode):
			return nil, nil
		case err != nil:
			return nil, err
		case hold.Rival(t.planID, false) != "":
			return nil, t.refuseRival(hold, false)
		}
		ops, err := t.deadLockDeletes(ctx)
		if !hold.Binding() {
			ops = append(ops, keeper.Delete(s3queue.HoldNode, version))
		}
		return append(ops, keeper.Check("", root.Version)), err
	})
}

func (t *lockedTree) sameRoot(ctx context.Context) error {
	root, err := t.Stat(ctx, "")
	if errors.Is(err, keeper.ErrNoNode) ||
		(err == nil && (root.Version != t.rootAtLock.Version || root.CreateZxid != t.rootAtLock.CreateZxid)) {
		return apply.ErrLockLost
	}
	return err
}

// changeWithoutWriting makes the deletes of a Change. After a lost reply it finds none left.
func (t *lockedTree) changeWithoutWriting(ctx context.Context, c protocol.Change) (removed int64, err error) {
	sent := false
	err = t.Update(ctx, func() ([]keeper.Op, error) {
		if err := t.sameRoot(ctx); err != nil {
			if errors.Is(err, apply.ErrLockLost) && sent && c.Ends == protocol.RemoveRoot {
				return nil, nil // the next look will tell
			}
			return nil, err
		}
		sent = true
		w := &writes{ctx: ctx, tree: t}
		w.registry(protocol.Change{SameRegistry: c.SameRegistry})
		w.claims(c.Claims)
		w.fence(c.Fencing)
		if c.Ends != protocol.KeepHold {
			w.remove(firstReleasesChild, s3queue.HoldNode)
		}
		w.root(c)
		removed = w.removed
		return w.ops, w.err
	})
	return removed, err
}
