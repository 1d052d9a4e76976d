package protocol

import (
	"fmt"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// The rules in this file take a fenced queue to its commit point.

func detachIncoming(v *view) (Effect, error) {
	return v.send(func(t table) []Statement { return t.when(attached(t.incoming), Detach, t.incoming.Name) })
}

func detachLeftBehind(v *view) (Effect, error) {
	if v.cutover.from == Source {
		return nil, nil
	}
	return v.sendScripts(v.leftBehindScripts(Detach))
}

func deleteIncomingClaims(v *view) (Effect, error) { return v.deleteClaimsOn(v.cutover.from.Other()) }

// catchUpCopy makes the incoming tree equal to the outgoing one. It must never run after the commit: the incoming tree
// would lose the files that the queue has read since.
func catchUpCopy(v *view) (Effect, error) {
	// A watermark stands for all that an unordered queue has read.
	return v.once(CatchUp{From: v.cutover.from, OnlyFailures: !v.Job.Copies(), SinceLast: v.did(refresh)})
}

// readyToCommit is what the commit needs of the other side. A move asks it before it stops anything, too.
func readyToCommit(v *view) error {
	if err := v.unusable(v.cutover.from.Other()); err != nil {
		return err
	}
	if err := v.leftBehindFailure(); err != nil {
		return err
	}
	if to := v.to(); to.Open || to.Mode == "" || v.hold(v.cutover.from.Other()).Plan == "" {
		return fault.Refuse(text.Hintf("Find out who changed it, then undo this plan with %s",
			text.Keepermig("rollback PLAN")),
			"%s is no longer the fenced tree that this plan made", to.Location)
	}
	return v.everyTable(func(t table) error {
		if t.incoming.Name != t.Spare || t.outgoing.Name != t.Name {
			return fmt.Errorf("%s on %s has lost its table or the successor", t.FullName(), t.Host)
		}
		return nil
	})
}

func announce(v *view) (Effect, error) {
	if v.did(v.rule.name) {
		return nil, nil
	}
	change := v.edit(v.cutover.from, func(h *s3queue.Hold) {
		h.Stage, h.PeerFounded = s3queue.HoldCommitting, v.hold(v.cutover.from.Other()).Founded
	})
	change.UnderCleanupLock = true
	return change, nil
}

func commit(v *view) (Effect, error) {
	change := v.edit(v.cutover.from.Other(), func(h *s3queue.Hold) { h.Received, h.Stage = true, "" })
	change.Fencing, change.SameRegistry, change.UnderCleanupLock = Lift, &v.to().Registry, true
	return change, nil
}
