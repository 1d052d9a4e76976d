package simulator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// trees is a process's apply.Trees.
type trees struct {
	*process
	// own is the job that they were opened for.
	own *plan.Job
	// locked says which locks the process believes that it has.
	locked [2]bool
	// rootAtLock is the source's root version, if it was locked without writing.
	rootAtLock *int
	backup     tree
	// movedFrom is the watermark that a replay or a skip saw as it listed.
	movedFrom int
}

// reach returns the tree that the process's flags lead to. It waits for a Keeper that is away.
func (p *process) reach(at s3queue.Location) (*tree, error) {
	ensemble := p.command.Flags.ensemble(at.Keeper)
	if ensemble == "" {
		return nil, fault.BadInput("no Keeper named %s was given", at.Keeper)
	}
	for waited := time.Duration(0); p.keepers[ensemble].away(p.now); waited += time.Second {
		if waited >= patience {
			return nil, fmt.Errorf("the Keeper %s: %w", at.Keeper, keeper.ErrUnreachable)
		}
		p.pass(time.Second)
	}
	return p.tree(ensemble, at.Path), nil
}

func (k *trees) side(s protocol.Side) (*tree, error) { return k.reach(s.Of(k.own)) }

// Perform implements apply.Trees.
func (k *trees) Perform(
	ctx context.Context, effect protocol.Effect, observed *protocol.Observed, _ bool,
) (report apply.Report) {
	fate := k.point(Before, onKeeper)
	if ctx.Err() != nil {
		report.Err = context.Cause(ctx)
		return report
	}
	if k.isRefusedAsFull(effect) {
		fate = MemoryLimit
	}
	switch e := effect.(type) {
	case protocol.Lock:
		report.Err = k.lock(e, fate)
	case protocol.Change:
		report.Err = k.write(e.Side, fate, func(t *tree) error { return k.change(t, e) })
		if e.Ends != protocol.KeepHold {
			k.locked[e.Side] = false
		}
	case protocol.JudgeChange:
		report.Err = k.judgeChange(e, observed)
	case protocol.FindRows:
		report.Result = k.findRows(ctx)
	case protocol.Bulk:
		report.Result = k.bulk(e, fate)
	}
	k.point(After, onKeeper)
	return report
}

// write is a transaction that checks the lock, and the hold's version as it was when it was sent.
func (k *trees) write(s protocol.Side, fate FaultKind, change func(*tree) error) error {
	t, err := k.side(s)
	if err != nil {
		return err
	}
	version, rootAtLock := t.version, k.rootAtLock
	return k.request(fate, func() error {
		holds := t.lockOf(k.process) != nil && (t.version == version || k.guards.NoVersionCheck)
		if rootAtLock != nil {
			holds = t.exists && t.rootVersion == *rootAtLock
		}
		if !holds {
			return apply.ErrLockLost
		}
		return change(t)
	})
}

// request gives a request to Keeper its fate.
func (k *trees) request(fate FaultKind, serve func() error) error {
	switch fate {
	case LostReply:
		_ = serve()
	case LostRequest:
	case Late, KillInFlight, Slow:
		k.later(nil, func() { _ = serve() })
		if fate == KillInFlight {
			k.die()
		}
	case MemoryLimit:
		return keeper.ErrOutOfMemory
	default:
		return serve()
	}
	return keeper.ErrUnreachable
}

func (k *trees) lock(e protocol.Lock, fate FaultKind) error {
	if e.WithoutWriting {
		return k.lockWithoutWriting(fate)
	}
	if k.locked[e.Side] {
		return k.write(e.Side, fate, func(t *tree) error { return k.change(t, protocol.Change{}) })
	}
	t, err := k.side(e.Side)
	if err == nil {
		err = k.awaitSilence(t, e)
	}
	if err != nil {
		return err
	}
	version := t.version
	err = k.request(fate, func() error {
		if t.version != version {
			return keeper.ErrChanged
		}
		return k.takeLock(t, e)
	})
	k.locked[e.Side] = err == nil
	return err
}

// awaitSilence refuses if another run is alive, and waits out the lease of one that is not.
func (k *trees) awaitSilence(t *tree, e protocol.Lock) error {
	if t.hold != nil && t.hold.Rival(k.own.PlanID, e.AsGuest) != "" {
		return fault.Refuse("Finish that plan or roll it back", "the tree is held by another plan")
	}
	for _, l := range t.locks {
		switch {
		case l.holder == k.process:
		case l.holder.isBeating():
			return fmt.Errorf("%w: %w", apply.ErrBusy, fault.Refuse("Let it finish", "another run has the lock"))
		case l.lease > 0:
			k.pass(l.lease + apply.LeaseSlack)
		}
	}
	return nil
}

func (k *trees) takeLock(t *tree, e protocol.Lock) error {
	switch {
	case t.hold != nil:
		t.hold = new(t.hold.LockedBy(k.own.PlanID))
	case !t.exists && !e.Founds:
		return keeper.ErrNoNode
	case e.Founds && (t.metadata != "" || t.hasRegistry):
		return fault.Refuse("Make a new plan", "the tree is not empty any more")
	case e.SameRegistry != nil && t.registry != *e.SameRegistry:
		return protocol.ErrChanged
	default:
		e.Hold.Plan = k.own.PlanID
		t.exists, t.hold = true, &e.Hold
		t.open, t.hasStandIn = t.open && !e.Fences, t.hasStandIn && !e.Fences
		if e.Pins {
			t.hasRegistry, t.registry = true, t.registry.With(s3queue.Pin(k.own.PlanID))
		}
	}
	k.noteSecondCutover(k.own, t)
	t.version++
	t.rootVersion++
	for _, l := range t.locks {
		if l.holder != k.process {
			l.holder.replace()
		}
	}
	t.locks = []*lock{{holder: k.process}}
	return nil
}

func (k *trees) change(t *tree, c protocol.Change) error {
	if !k.guards.LiftsPause {
		c = c.KeepingPause(t.pause != nil)
	}
	isGiven := func(held claim) bool {
		return slices.ContainsFunc(c.Claims, func(seen s3queue.Claim) bool {
			return seen.Node == held.node() && seen.Since.Equal(held.since)
		})
	}
	switch {
	case c.SameRegistry != nil && t.registry != *c.SameRegistry:
		return protocol.ErrChanged
	case c.UnderCleanupLock && t.cleanupLock != k.process:
		return protocol.ErrCleanupLockLost
	case c.Fencing == protocol.Fence && slices.ContainsFunc(t.claims, func(c claim) bool {
		return c.key != bucketLock && !isGiven(c)
	}):
		return fault.Refuse("Find that table", "something still claims files")
	case c.Ends >= protocol.EmptyRoot && (t.progress != progress{} || t.hasQueue()):
		return errors.New("the root has children")
	}
	t.version++
	t.release(isGiven)
	for _, entry := range c.Register {
		t.registry = t.registry.With(entry)
	}
	for _, entry := range c.Unregister {
		t.registry = t.registry.Without(entry)
	}
	t.hasRegistry = t.hasRegistry || c.HasRegistry || len(c.Register) > 0
	if c.WritesMetadata {
		t.metadata, t.tombstone = cmp.Or(c.Metadata, k.own.Metadata), nil
	}
	if c.Pause != nil || c.EndsPause {
		t.pause = c.Pause
	}
	if c.Hold != nil && c.Hold.Received && !t.hold.Received {
		k.judgeCommit(t)
	}
	if c.Hold != nil {
		t.hold = new(t.hold.With(k.own.PlanID, *c.Hold))
	}
	if c.Fencing != protocol.LeaveFence {
		t.open, t.hasStandIn = c.Fencing == protocol.Lift, c.Fencing == protocol.LiftToPause
		k.judgePause(t)
		k.judgeGates()
	}
	k.end(t, c)
	return nil
}

func (k *trees) end(t *tree, c protocol.Change) {
	switch c.Ends {
	case protocol.DropHold:
		if t.locks, t.cleanupLock = nil, nil; t.hold != nil {
			t.hold = t.hold.Without(k.own.PlanID)
		}
	case protocol.EmptyRoot, protocol.RemoveRoot:
		t.remove()
		t.exists, t.tombstone = c.Ends == protocol.EmptyRoot, c.Tombstone
	}
}

// Touch implements apply.Trees.
func (k *trees) Touch(_ context.Context, s protocol.Side, lease time.Duration) error {
	t, err := k.side(s)
	if err != nil {
		return err
	}
	l := t.lockOf(k.process)
	switch {
	case k.isFull(s):
		return keeper.ErrOutOfMemory
	case l == nil:
		return apply.ErrLockLost
	}
	l.lease = lease
	return nil
}

// Idle implements apply.Trees.
func (k *trees) Idle() {
	for _, t := range k.trees {
		if l := t.lockOf(k.process); l != nil {
			l.lease = 0
		}
	}
}

// Unlock implements apply.Trees.
func (k *trees) Unlock() {
	k.locked, k.rootAtLock, k.replaced = [2]bool{}, nil, false
	for _, t := range k.trees {
		if t.lockOf(k.process) == nil || k.keepers[t.ensemble].away(k.now) {
			continue
		}
		t.locks, t.cleanupLock = nil, nil
		if !t.hold.Binding() || (t.hold.IsGuest(k.own.PlanID) && !t.hold.Guest.Binding()) {
			t.hold = t.hold.Without(k.own.PlanID)
			t.version++
		}
	}
}
