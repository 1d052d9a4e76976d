package protocol

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// The rules in this file finish a cutover that has committed.

// oldTreeIsInSight returns an error if a swap would rest on a fence that we do not see. Without its tree, the outgoing
// table would build an open one as it attaches.
func oldTreeIsInSight(v *view) error {
	if v.hold(v.cutover.from).Binding() || !v.someTable(func(t *plan.TableState) bool {
		return live(t) == v.cutover.from
	}) {
		return nil
	}
	return noSignOfPlan(v.from(), "")
}

// replaceSuccessor creates a successor again that someone has dropped. It cannot do so for a conversion, whose
// successor needs the watermark that was found before the commit.
func replaceSuccessor(v *view) (Effect, error) {
	if !v.Job.Copies() || v.cutover.from != Source {
		return nil, nil
	}
	return createSuccessor(v)
}

func (t table) swapped() bool { return t.incoming.Name == t.Name }

func attachBoth(v *view) (Effect, error) {
	return v.send(func(t table) []Statement {
		if t.swapped() {
			return v.attach(t, t.incoming)
		}
		if t.incoming.Name == "" {
			return nil
		}
		return slices.Concat(v.attach(t, t.outgoing), v.attach(t, t.incoming))
	})
}

// exchange swaps the two tables only while their UUIDs show that it has not been done, because a second EXCHANGE would
// swap them back.
func exchange(v *view) (Effect, error) {
	return v.send(func(t table) []Statement {
		ready := t.outgoing.Name == t.Name && t.incoming.Name == t.Spare && attached(t.outgoing) && attached(t.incoming)
		return t.when(ready && v.cannotTakeOver(t) == nil, Exchange, t.Name)
	})
}

// cannotTakeOver says why the incoming table must not be given the queue's name.
func (v *view) cannotTakeOver(t table) error {
	if t.incoming.Name == "" {
		return fmt.Errorf("the table that should take over %s is gone from %s", t.FullName(), t.Host)
	}
	if err := v.misbinds(t, v.cutover.from.Other(), t.Name); err != nil {
		return err
	}
	return v.registered(t, t.incoming, v.to())
}

func restoreParkedSetting(v *view) (Effect, error) {
	return v.send(func(t table) []Statement {
		if t.settingIsOff(t.outgoing) {
			return t.when(t.swapped(), DeduplicationOn, t.outgoing.Name)
		}
		// An undo that was given up has put back all but the hash ring.
		return t.when(t.swapped() && t.ringIsOff(), HashRingOn, t.outgoing.Name)
	})
}

func unmarkSwapped(v *view) (Effect, error) {
	return v.send(func(t table) []Statement {
		name := t.mark(v.cutover.from)
		return t.when(t.swapped() && attached(t.incoming) && t.has(name), DropView, name)
	})
}

func allSwapped(v *view) error {
	if err := cmp.Or(v.leftBehindFailure(), v.leftBehindAway()); err != nil {
		return err
	}
	return v.everyTable(func(t table) error {
		switch {
		case t.swapped() && attached(t.incoming):
			return cmp.Or(v.Memory.failed[attempt{restoreIncoming, t.index}],
				v.Memory.failed[attempt{restoreSetting, t.index}])
		case t.outgoing.Name == "" && t.incoming.Name == t.Spare:
			return fmt.Errorf("%s is gone from %s; give its name to the table that waits, with %s",
				t.FullName(), t.Host, ddl.Rename(t.sql.Spare, t.sql.Name))
		}
		for _, err := range []error{v.cannotTakeOver(t), v.cannotAttach(t, t.outgoing), v.cannotAttach(t, t.incoming)} {
			if err != nil {
				return err
			}
		}
		return fmt.Errorf("%s on %s is not attached on %s", t.FullName(), t.Host, v.to().Location)
	})
}

func leave(v *view) (Effect, error) {
	if !v.hold(v.cutover.from).Stopping() {
		return nil, nil
	}
	return v.edit(v.cutover.from, func(h *s3queue.Hold) { endStopOf(h, "") }), nil
}

func endStopOf(h *s3queue.Hold, stage s3queue.HoldStage) {
	h.Stage = stage
	h.Stopped, h.PollsAtFence = time.Time{}, s3queue.NotCounted
	h.Marks, h.LeftBehindDetached = false, false
	h.Joined = nil
}

func confirmSwap(v *view) (Effect, error) {
	switch stage := v.hold(v.cutover.from.Other()).Stage; {
	case stage == s3queue.HoldPruning:
		return nil, nil
	case stage != s3queue.HoldConfirmed && !v.hold(v.cutover.from).Binding(): // it would stay in the cutover for good
		return nil, noSignOfPlan(v.from(), "")
	}
	for i := range v.Tables {
		// Someone has changed them just now. The queue runs, and nothing that we could do would mend it.
		if t := v.table(i); v.cutover.from == Source && !slices.Equal(t.incoming.Table.Views, t.Views) {
			v.warning = text.Hintf("the views of %s on %s were %v and are %v", t.FullName(), t.Host, t.Views,
				t.incoming.Table.Views)
		}
	}
	return v.setStage(v.cutover.from.Other(), s3queue.HoldConfirmed)
}
