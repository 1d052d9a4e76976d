package protocol

import (
	"cmp"
	"fmt"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// The rules in this file take back a cutover that has not committed.

// withdrawCommit notes that an announced commit did not happen. That is safe because we hold the other tree's lock, and
// taking that lock has voided any commit that was still on its way.
func withdrawCommit(v *view) (Effect, error) {
	if v.hold(v.cutover.from).Stage != s3queue.HoldCommitting {
		return nil, nil
	}
	if err := v.unusable(v.cutover.from.Other()); err != nil {
		return nil, err
	}
	other := v.hold(v.cutover.from.Other())
	if other.Plan == "" || !other.Founded.Equal(v.hold(v.cutover.from).PeerFounded) ||
		v.someTable(func(t *plan.TableState) bool { return placement(t, v.cutover.from.Other()).Name == t.Name }) {
		return nil,
			fmt.Errorf("%s is not the tree to which a commit was tried, so keepermig cannot tell which tree is "+
				"current; check --keeper", v.to().Location)
	}
	return v.setStage(v.cutover.from, s3queue.HoldDraining)
}

// mayHaveSettingOff is true for a detached table that a drain may have altered. No system table shows its DDL.
func (v *view) mayHaveSettingOff(t table) bool {
	altered := !t.CanPause || !t.On.CanPause || !v.hold(v.cutover.from).Marks
	// A Replicated database passes one table's ATTACH on to all.
	seen := t.did(attachForSetting) ||
		(v.logged() && v.someShard(func(shard *view) bool { return shard.did(attachForSetting) }))
	return t.Deduplicates && altered && detached(t.outgoing) && !seen && !v.did(lift) && !v.mayHaveRingOn(t)
}

// mayHaveRingOn is true for a detached table that could crash its server behind a fence. Only a fence of ours shows
// that a drain has turned the ring off; until then someone else may have detached the table.
func (v *view) mayHaveRingOn(t table) bool {
	return !t.CanPause && t.sql.Create.UsesHashRing() && !v.someShard(func(shard *view) bool {
		return shard.isFenced() && shard.hold(v.cutover.from).Marks
	})
}

// mustFenceForSetting is true if some table needs mending and the tree can be fenced: nothing reads from it.
func (v *view) mustFenceForSetting() bool {
	if !v.from().Open || len(v.Job.LeftBehind) > 0 {
		return false
	}
	needed := false
	for i := range v.Tables {
		t := v.table(i)
		if v.outOfReach(t) != nil || attached(t.outgoing) {
			return false
		}
		needed = needed || v.mayHaveSettingOff(t)
	}
	return needed && len(v.foreignEntries()) == 0 && allHaveDetached(v) == nil
}

func deleteClaimsForSetting(v *view) (Effect, error) {
	if !v.mustFenceForSetting() {
		return nil, nil
	}
	return deleteClaims(v)
}

func fenceForSetting(v *view) (Effect, error) {
	if !v.mustFenceForSetting() {
		return nil, nil
	}
	return fence(v)
}

// noteFencedAttach keeps any run from lifting the fence over a replica that goes away
// with its table attached, which may not have polled yet.
func noteFencedAttach(v *view) (Effect, error) {
	if v.hold(v.cutover.from).PollsAtFence == s3queue.MayHavePolled || len(v.attachesForSetting()) == 0 {
		return nil, nil
	}
	return v.edit(v.cutover.from, func(h *s3queue.Hold) { h.PollsAtFence = s3queue.MayHavePolled }), nil
}

func attachBehindFence(v *view) (Effect, error) { return v.sendScripts(v.attachesForSetting()) }

// attachesForSetting is empty while a table is unseen, since a poll would spoil the evidence that none has polled.
// One ATTACH serves every shard, so all must be fenced.
func (v *view) attachesForSetting() []Script {
	if allSeen := v.unseenBehindFence() == nil && v.allInReach() == nil; v.someShard((*view).isOpen) || !allSeen {
		return nil
	}
	return v.scripts(func(t table) []Statement {
		if !v.mayHaveSettingOff(t) {
			return nil
		}
		return v.attach(t, t.outgoing)
	})
}

func restoreOutgoingSetting(v *view) (Effect, error) {
	return v.send(func(t table) []Statement {
		if !t.settingIsOff(t.outgoing) {
			return nil
		}
		return []Statement{
			t.turnDeduplication(DeduplicationOn, t.outgoing.Name, v.from().Open && t.sql.Create.UsesHashRing()),
		}
	})
}

// restoreHashRing must wait until the fence is lifted.
func restoreHashRing(v *view) (Effect, error) {
	return v.send(func(t table) []Statement {
		return t.when(t.ringIsOff() && v.from().Open, HashRingOn, t.outgoing.Name)
	})
}

// ringIsOff is true for an outgoing table whose hash ring a drain has turned off.
func (t table) ringIsOff() bool {
	return t.Deduplicates && !t.CanPause && t.sql.Create.UsesHashRing() && attached(t.outgoing) &&
		!t.outgoing.Table.HashRing
}

func unloadFenced(v *view) (Effect, error) {
	if v.from().Open {
		return nil, nil
	}
	scripts := v.scripts(func(t table) []Statement { return t.when(attached(t.outgoing), Detach, t.outgoing.Name) })
	if v.cutover.from == Source {
		scripts = append(scripts, v.leftBehindScripts(Detach)...)
	}
	return v.sendScripts(scripts)
}

// liftFence opens the outgoing tree again. A replica that has gone away does not hold this up if no table has polled
// since the fence, since its table is then still detached.
func liftFence(v *view) (Effect, error) {
	if v.from().Open {
		return nil, nil
	}
	if v.logged() {
		if err := v.mayLiftLogged(); err != nil {
			return nil, err
		}
	} else if v.polledBehindFence() {
		if err := v.allInReach(); err != nil {
			return nil, fmt.Errorf("%w; it may be attached behind the fence of %s, so the fence stays",
				err, v.from().Location)
		}
	}
	for i := range v.Tables {
		if t := v.table(i); attached(t.outgoing) {
			return nil, v.outOfReach(t)
		}
	}
	if err := v.leftBehindFailure(); err != nil {
		return nil, err
	}
	change := v.edit(v.cutover.from, func(h *s3queue.Hold) { h.PollsAtFence = s3queue.NotCounted })
	change.Fencing, change.SameRegistry = Lift, &v.from().Registry
	return change, nil
}

// polledBehindFence is false for a hold of the first release, which did not count.
func (v *view) polledBehindFence() bool {
	atFence := v.hold(v.cutover.from).PollsAtFence
	return v.from().PolledSince(atFence) || (atFence != s3queue.NotCounted && len(v.from().Polling) > 0)
}

func attachOutgoing(v *view) (Effect, error) {
	return v.send(func(t table) []Statement { return v.attach(t, t.outgoing) })
}

func (t table) resumed() bool {
	return attached(t.outgoing) && (!t.On.CanPause || t.did(reattach) || t.did(unpause))
}

func unpauseOutgoing(v *view) (Effect, error) {
	return v.send(func(t table) []Statement {
		return t.when(attached(t.outgoing) && !t.resumed(), Start, t.outgoing.Name)
	})
}

// gone is true for a table that its server provably no longer has.
func (t table) gone(p *plan.Placement) bool { return p.Name == "" && t.On.Blind == "" }

func unmarkResumed(v *view) (Effect, error) {
	return v.send(func(t table) []Statement {
		name := t.mark(v.cutover.from)
		return t.when((t.resumed() || t.gone(t.outgoing)) && t.has(name), DropView, name)
	})
}

func allResumed(v *view) error {
	if err := cmp.Or(v.leftBehindFailure(), v.leftBehindAway(), v.joinedAway()); err != nil {
		return err
	}
	return v.everyTable(func(t table) error {
		if t.resumed() || t.gone(t.outgoing) {
			return cmp.Or(v.Memory.failed[attempt{restoreSetting, t.index}],
				v.Memory.failed[attempt{restoreRing, t.index}])
		}
		if err := v.cannotAttach(t, t.outgoing); err != nil {
			return err
		}
		return fmt.Errorf("%s is not attached on %s", t.FullName(), t.Host)
	})
}

func endCutover(v *view) (Effect, error) {
	var stage s3queue.HoldStage
	switch {
	case v.cutover.from == Target:
		stage = s3queue.HoldConfirmed
	case v.Job.HasStep(plan.StepSeed): // its rehearsal still holds
		stage = s3queue.HoldCopied
	}
	return v.edit(v.cutover.from, func(h *s3queue.Hold) { endStopOf(h, stage) }), nil
}
