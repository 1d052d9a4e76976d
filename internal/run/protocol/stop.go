package protocol

import (
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// The rules in this file stop a queue and fence its tree.

// stopFacts are what this run knows of its own stop of the queue.
type stopFacts struct {
	// began says that this run has set out to stop ingestion.
	began bool
	// pausedIn holds, by table, when the server had started that took the PAUSE. A restart ends a PAUSE.
	pausedIn map[int]time.Time
	// resumedFrom is when the stop began that this run has last set out to end.
	resumedFrom time.Time
}

// Began reports whether this run has set out to stop ingestion, and has not yet seen it run again.
func (m *Memory) Began() bool { return m.began }

func noteBegun(v *view, _ outcome) { v.Memory.began = true }

func notePaused(v *view, o outcome) {
	if v.Memory.pausedIn == nil {
		v.Memory.pausedIn = map[int]time.Time{}
	}
	for _, t := range o.Tables {
		if t.Err == nil {
			v.Memory.pausedIn[t.Index] = t.Started
		}
	}
}

// noteDetached forgets each table's PAUSE even if its DETACH failed, since whoever attaches the table ends the PAUSE.
func noteDetached(v *view, o outcome) {
	for _, t := range o.Tables {
		v.Memory.forget(t.Index, untilPauseEnds)
	}
}

// noteResumed also forgets which claims were dead, since the tables may claim files again.
func noteResumed(v *view, _ outcome) {
	v.Memory.resumedFrom, v.Memory.claimFacts = v.hold(v.cutover.from).Stopped, claimFacts{}
}

// ringCanGoOff returns an error if a table that someone has detached would keep its hash ring behind the fence.
func ringCanGoOff(v *view) error {
	for i := range v.Tables {
		if t := v.table(i); detached(t.outgoing) && v.mayHaveRingOn(t) {
			return fault.Refuse("Attach it, and run this again",
				"%s is detached on %s, so its hash ring cannot be turned off. "+
					"On this release that would crash the server behind a fence", t.FullName(), t.Host)
		}
	}
	return nil
}

func begin(v *view) (Effect, error) {
	if v.hold(v.cutover.from).Stopping() {
		return nil, nil
	}
	if err := ringCanGoOff(v); err != nil {
		return nil, err
	}
	return v.edit(v.cutover.from, func(h *s3queue.Hold) {
		h.Stage, h.Stopped, h.Marks = s3queue.HoldDraining, v.Survey.Taken, true
	}), nil
}

// marks are the purposes of the view that says that a cutover is stopping a side's table.
var marks = [2]string{Source: "leaving_source", Target: "leaving_target"}

func (t table) mark(s Side) string { return t.sql.Placeholder(marks[s]) }

func (t table) has(placeholder string) bool { return slices.Contains(t.On.Placeholders, placeholder) }

func mark(v *view) (Effect, error) {
	return v.send(func(t table) []Statement {
		name := t.mark(v.cutover.from)
		return t.when(!t.has(name), CreateView, name)
	})
}

// reads reports whether the outgoing table can still take files.
func (v *view) reads(t table) bool { return attached(t.outgoing) && v.from().Open }

func pauseOutgoing(v *view) (Effect, error) {
	return v.send(func(t table) []Statement {
		return t.when(v.reads(t) && t.On.CanPause && !t.did(pause), Pause, t.outgoing.Name)
	})
}

func stopDeduplicating(v *view) (Effect, error) {
	return v.send(func(t table) []Statement {
		return t.when(v.reads(t) && !t.On.CanPause && t.outgoing.Table.Deduplicates, DeduplicationOff, t.outgoing.Name)
	})
}

func drainOutgoing(v *view) (Effect, error) {
	var replicas []Batches
	for i := range v.Tables {
		t := v.table(i)
		if !v.reaches(t) || !v.reads(t) || t.did(drain) || t.On.Traits.FinishesFiles || t.outgoing.Table.NotLoaded {
			continue
		}
		at := slices.IndexFunc(replicas, func(b Batches) bool { return b.Tables[0].Address == t.On.Address })
		if at < 0 {
			at, replicas = len(replicas), append(replicas, Batches{Paused: t.On.CanPause})
		}
		replicas[at].Tables = append(replicas[at].Tables, t.ref())
		replicas[at].UUIDs = append(replicas[at].UUIDs, t.outgoing.UUID)
	}
	if len(replicas) == 0 {
		return nil, nil
	}
	return Drain{Side: v.cutover.from, Replicas: replicas}, nil
}

func detachDrained(v *view) (Effect, error) {
	if fencesFirst(v) || (v.logged() && v.isFenced()) {
		return unloadFenced(v)
	}
	scripts := v.scripts(func(t table) []Statement { return t.when(v.reads(t), Detach, t.outgoing.Name) })
	for i, script := range scripts {
		scripts[i].SameStart = v.Memory.pausedIn[script.Table.Index]
	}
	return v.sendScripts(scripts)
}

// A rule that waits for what it cannot bring about looks so often.
const betweenWaits, mostWaits = 250 * time.Millisecond, 40

// awaitClaims deletes none while a replica is left behind, since that may be alive and reading.
func awaitClaims(v *view) (Effect, error) {
	q := v.from()
	switch {
	case !v.Job.Migrates() || v.cutover.from != Source || !q.Open || !slices.ContainsFunc(q.Claims, v.mayBeLeftBehind):
		return nil, nil
	case v.Memory.waits < mostWaits:
		return Wait{betweenWaits}, nil
	}
	return nil, plan.ClaimsLeftBehind(q.Location, len(q.Claims), v.Job.LeftBehind[0].Host)
}

// mayBeLeftBehind reports whether a claim may belong to a replica that was left behind. Any claim may, once our own
// tables are detached. While they are only paused they keep claims too, and the claim's host tells which.
func (v *view) mayBeLeftBehind(c s3queue.Claim) bool {
	return c.Blocks() && slices.ContainsFunc(v.Job.LeftBehind, func(entry s3queue.Registration) bool {
		return !fencesFirst(v) || c.Host == entry.Host || !v.someTable(func(t *plan.TableState) bool {
			return t.Host == c.Host
		})
	})
}

// deleteClaims does so once. One that appears afterwards has a living owner, and stops the fence.
func deleteClaims(v *view) (Effect, error) {
	if !v.from().Open {
		return nil, nil
	}
	return v.deleteClaimsOn(v.cutover.from)
}

func (v *view) deleteClaimsOn(s Side) (Effect, error) {
	q := v.tree(s)
	if len(q.Claims) == 0 {
		return nil, nil
	}
	return v.once(Change{Side: s, Claims: q.Claims, SameRegistry: &q.Registry})
}

func fence(v *view) (Effect, error) {
	if v.isFenced() {
		return nil, nil
	}
	return v.fencing(), nil
}

func (v *view) fencing() Change {
	q := v.from()
	change := v.edit(v.cutover.from, func(h *s3queue.Hold) { h.PollsAtFence = q.CountPolls() })
	change.Fencing, change.SameRegistry = Fence, &q.Registry
	return change
}
