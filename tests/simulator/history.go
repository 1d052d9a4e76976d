package simulator

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// History is a cluster, and all that happens to it. Played twice, it goes the same way.
type History struct {
	Setup  Setup
	Events []Event
	// EndsBack has the operator try rollback first, once the faults have ended.
	EndsBack bool
}

// Event is a run of keepermig, or else a deed of the operator.
type Event struct {
	Command *Command
	Deed    Deed
	Replica int
}

// Flags are the connection flags that a command is given.
type Flags string

// The right flags, and the mistakes that people make.
const (
	RightFlags     Flags = ""
	MissingAux     Flags = "without-aux"
	MissingDefault Flags = "without-default"
	MissingReplica Flags = "without-a-replica"
	Swapped        Flags = "keepers-swapped"
	OtherDefault   Flags = "other-default-root"
	OtherRoot      Flags = "other-root"
)

var wrongFlags = []Flags{MissingAux, MissingDefault, MissingReplica, Swapped, OtherRoot, OtherDefault}

// ensemble is where a Keeper's name leads, or "".
func (f Flags) ensemble(name string) string {
	aux := name == "aux"
	switch {
	case f == MissingAux && aux, f == MissingDefault && !aux:
		return ""
	case f == OtherRoot && aux, f == OtherDefault && !aux:
		return otherRoot
	case f == Swapped && aux:
		return s3queue.DefaultKeeper
	case f == Swapped:
		return "aux"
	}
	return name
}

// Command is apply or rollback.
type Command struct {
	Rollback bool
	Through  plan.Phase
	Flags    Flags
	// Elsewhere runs it on a machine that has only the plan file; DryRun, after a dry run.
	Elsewhere, DryRun bool
	// OutsideWindow gives it a --window that is not open.
	OutsideWindow bool
	// These are for a plan of two jobs. FirstOnly is a --table.
	Parallel, KeepGoing, FirstOnly bool
	Faults                         []*Fault
}

// Guards take something out of the protocol, so that a test can see it missed. The zero value takes nothing.
type Guards struct {
	// Omit takes a rule out of each machine.
	Omit func(protocol.Machine)
	// Edit changes each action, and Blind each survey.
	Edit  func(*protocol.Action, *protocol.Observed)
	Blind func(*s3queue.Survey)
	// These are the protocol's demands on the servers.
	NoPin, NoLease, NoVersionCheck, NoDeletions, NoRetryCheck, NoTombstone bool
	// These take away the evidence that a listing needs.
	TrustsListing, NoLookUp, NoHistory bool
	// These let a replay take a file that has been read again, and a watermark take other files along.
	ReplaysAgain, TakesOthers bool
	// LiftsPause lets any plan lift the fence of a paused tree.
	LiftsPause bool
	NoDryRuns  bool
}

// Play plays a history, and returns its story and the first thing that it broke.
func (h *History) Play(guards Guards) (string, error) {
	s := newStory()
	err := h.play(guards, NewTally(), s, nil)
	return s.String(), err
}

// play adds to the history as it goes, if chance is set.
func (h *History) play(guards Guards, tally *Tally, story *story, chance *chance) error {
	w := newWorld(h.Setup, guards, tally, story)
	if err := w.makePlan(); fault.IsRefusal(err) || errors.Is(err, errNothingToDo) {
		story.tellf("planning refuses: %v", err)
		return w.failure
	} else if err != nil {
		return fmt.Errorf("planning: %w", err)
	}
	if h.Setup.Paused {
		w.pausesBetweenRuns()
	}
	for i := 0; w.failure == nil; i++ {
		if chance != nil && i == len(h.Events) {
			chance.addEvent(h, w)
		}
		if i == len(h.Events) {
			break
		}
		w.happen(h.Events[i], chance)
		w.pass(100 * time.Millisecond)
	}
	if w.failure == nil {
		w.heal(h.EndsBack)
	}
	return w.failure
}

func (w *world) happen(e Event, chance *chance) {
	if e.Command != nil {
		_ = w.run(e.Command, chance)
		return
	}
	r := w.allReplicas()[e.Replica%len(w.allReplicas())]
	meddle := r.world.meddle
	if w.setup.Replicated {
		meddle = r.world.meddleInReplicated
	}
	if meddle(e.Deed, r) {
		w.isMeddledWith = w.isMeddledWith || e.Deed == DropsQueue || e.Deed == DropsWaiting || e.Deed == AltersWaiting
		w.tally.count(w.tally.Faults, string(e.Deed))
		w.story.tellf("%s", e.line())
	}
}

// heal ends the faults. Then apply or rollback must succeed, and leave every replica reading.
func (w *world) heal(back bool) {
	w.story.tellf("the faults end")
	w.endOutages(true)
	w.pass(20 * time.Second)
	for _, r := range w.allReplicas() {
		r.unlisted = false
	}
	for _, each := range w.worlds {
		for _, u := range each.bucket.uploads {
			u.failures = 0
		}
		each.bucket.sound = true
	}
	hasNoQueue := w.setup.Job == Restore || w.setup.Job == Orphan || w.setup.Job == Remnant
	for _, r := range w.replicas {
		if r.inPlan && hasNoQueue {
			w.attachDatabase(r)
		}
	}
	if !hasNoQueue {
		w.mendAll()
	}
	attach := func() {}
	if w.setup.Job == Reopen && (!w.log.grown || w.job().Replication == nil) {
		attach = w.detachUnplanned()
	}
	// Without its journal a restore that is done cannot tell its own tree from another's.
	err := w.finish(back)
	isStale := w.log.grown && !w.job().Migrates()
	if err != nil && !w.startedAnew && (!isStale || exitCode(err) != 3) &&
		(w.setup.Job != Restore || !w.source().open) {
		w.failf("once the faults have ended, neither apply nor rollback succeeds: %v", err)
	}
	attach()
	if isStale && w.setup.Job == Reopen && !w.source().open {
		w.reopen()
	}
	w.aftermath()
	if hasNoQueue {
		w.current = w.source()
	}
	w.mendAll()
	w.rebuildIfLost()
	w.endPause()
	for _, each := range w.worlds {
		each.judgeEnd()
	}
}

// finish tries both ways twice, since one may have to wait for the queue to read on.
func (w *world) finish(back bool) (err error) {
	// A rollback of these would leave no queue to judge.
	back = back && !slices.Contains([]Job{Join, Restore, Reopen, Orphan, Remnant}, w.setup.Job)
	// The model has no plan for one of two queues, which it would take to end half a pause.
	back = back && (!w.isFleet() || (w.setup.Job != Pause && w.setup.Job != Resume))
	for range 4 {
		if err = w.run(&Command{Rollback: back, Through: plan.Prune, KeepGoing: w.isFleet()}, nil); err == nil ||
			w.leavesTheReturn(err) || w.hasNothingToUndo(err) {
			return nil
		}
		// One job may be able to go only forward, and the other only back.
		if w.isFleet() && !slices.ContainsFunc(w.worlds, (*world).isUnfinished) {
			return nil
		}
		back = !back && w.job().Kind != plan.KindJoin
		w.expireClaims()
		for _, each := range w.worlds {
			each.catchUp()
		}
	}
	return err
}

// hasNothingToUndo holds for the refusal of a rollback whose table the operator has replaced, if that is true.
func (w *world) hasNothingToUndo(err error) bool {
	return fault.IsRefusal(err) && strings.Contains(err.Error(), protocol.NothingToUndo) &&
		w.isMeddledWith && !slices.ContainsFunc(w.worlds, (*world).isUnfinished)
}

func (w *world) isUnfinished() bool {
	return w.leftOver() != "" || slices.ContainsFunc(w.replicas, func(r *replica) bool {
		return r.inPlan && w.whyNotReading(r) != ""
	})
}
