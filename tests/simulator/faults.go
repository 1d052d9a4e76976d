package simulator

import (
	"time"

	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// FaultKind is something that goes wrong while keepermig runs.
type FaultKind string

// The faults. The first six are the fate of the request or statement that is about to be sent.
const (
	LostReply    FaultKind = "lost-reply"
	LostRequest  FaultKind = "lost-request"
	Late         FaultKind = "arrives-late"
	Slow         FaultKind = "runs-on"
	KillInFlight FaultKind = "kill-in-flight"
	MemoryLimit  FaultKind = "memory-limit"

	Kill         FaultKind = "kill"
	CtrlC        FaultKind = "ctrl-c"
	TooLong      FaultKind = "max-pause"
	JournalFails FaultKind = "journal-fails"
	SessionLost  FaultKind = "session-lost"
	Restart      FaultKind = "restart"
	ReplicaDown  FaultKind = "replica-down"
	ReplicaCut   FaultKind = "replica-cut"
	KeeperBlinks FaultKind = "keeper-blinks"
	KeeperDown   FaultKind = "keeper-down"
	KeeperCut    FaultKind = "keeper-cut"
	KeeperFills  FaultKind = "keeper-fills"
	// Returns brings back the replica that was left behind, or its database.
	Returns FaultKind = "left-behind-returns"
	// In a Replicated database, a replica runs no entry of the log for a time, or one is created.
	ReplicaLags  FaultKind = "replica-lags"
	ReplicaAdded FaultKind = "replica-added"
	// SecondRun runs another command beside this one; Freeze, while this one is frozen.
	SecondRun FaultKind = "second-run"
	Freeze    FaultKind = "freeze"
	// FrozenWakes strikes the second run: the frozen one beats again.
	FrozenWakes FaultKind = "frozen-run-wakes"

	// These spoil the run's next listing.
	ListsNothing FaultKind = "lists-nothing"
	ListingCut   FaultKind = "listing-ends-early"
	ListingLags  FaultKind = "listing-lags"
)

var (
	fates       = []FaultKind{LostReply, LostRequest, Late, Slow, KillInFlight, MemoryLimit}
	otherFaults = []FaultKind{
		Kill, CtrlC, TooLong, JournalFails, SessionLost, Restart, ReplicaDown, ReplicaCut,
		KeeperBlinks, KeeperDown, KeeperCut, KeeperFills, Returns, SecondRun, Freeze,
	}
	logFaults = []FaultKind{ReplicaLags, ReplicaLags, ReplicaAdded, ReplicaDown}
	flaws     = []FaultKind{ListsNothing, ListingCut, ListingLags}
)

// When is a moment of an effect.
type When string

// The moments. Only bulk work has a During.
const (
	Before When = "before"
	During When = "during"
	After  When = "after"
)

// Point is a moment of a transition. One that has several statements passes it once for each.
type Point struct {
	When       When
	Transition protocol.Transition
}

// Fault strikes as a run passes a point for the Nth time.
type Fault struct {
	Point
	Nth  int
	Kind FaultKind
	// Server picks a replica or a Keeper.
	Server int
	Other  *Command
}

// medium is what an effect goes through.
type medium int

const (
	onKeeper medium = iota
	onReplica
	waiting
)

// point lets the world move, strikes with the faults that are due, and returns the fate of what is sent next.
func (p *process) point(when When, through medium) (fate FaultKind) {
	if p.yield != nil {
		p.yield()
	}
	at := Point{when, p.transition}
	p.passed[at]++
	if when == Before {
		p.tally.count(p.tally.Transitions, string(p.transition))
		p.story.effect(p.transition)
	}
	p.pass(tick)
	nth := p.passed[at]
	if p.chance != nil {
		p.chance.addFault(p, at, nth, through)
	}
	for _, f := range p.command.Faults {
		if f.Point == at && f.Nth == nth {
			p.tally.count(p.tally.Faults, string(f.Kind))
			p.story.tellf("! %s", f.line())
			p.trouble(f.Kind)
			fate = p.strike(f)
		}
	}
	if fate == MemoryLimit && through != onKeeper {
		return LostRequest
	}
	return fate
}

func (p *process) strike(f *Fault) (fate FaultKind) {
	r := p.victim(f)
	ensemble := p.keepers[[...]string{s3queue.DefaultKeeper, "aux"}[f.Server%2]]
	switch f.Kind {
	case Kill:
		p.die()
	case CtrlC:
		p.interrupt(errInterrupted)
	case TooLong:
		p.pass(maxPause)
	case JournalFails:
		p.journalFails = true
	case SessionLost:
		for _, t := range p.trees {
			t.cleanupLock = nil
		}
	case Restart:
		p.kill(r, 3*time.Second)
		p.pass(3 * time.Second)
	case ReplicaDown:
		p.kill(r, p.outageLength())
	case ReplicaCut:
		r.cutUntil = p.now.Add(p.outageLength())
	case KeeperBlinks:
		ensemble.downUntil = p.now.Add(time.Second)
	case KeeperDown:
		ensemble.downUntil = p.now.Add(p.outageLength())
	case KeeperCut:
		ensemble.cutUntil = p.now.Add(p.outageLength())
	case KeeperFills:
		ensemble.fullUntil = p.now.Add(p.outageLength())
	case ListsNothing, ListingCut, ListingLags:
		p.flaw = f.Kind
	case ReplicaLags:
		r.stuckUntil = p.now.Add(p.outageLength())
	case ReplicaAdded:
		p.addMember()
	case Returns:
		p.bringBack()
	case FrozenWakes:
		if p.frozen != nil && !p.frozen.beats {
			p.frozen.beats, p.frozen.woke = true, p.now
		}
	case SecondRun, Freeze:
		p.runBeside(f)
	default:
		return f.Kind
	}
	return ""
}

// victim is a replica of the world whose effect is due, or in a Replicated database of any.
func (p *process) victim(f *Fault) *replica {
	replicas := p.replicas
	if p.setup.Replicated {
		replicas = p.allReplicas()
	}
	return replicas[f.Server%len(replicas)]
}

// outageLength is shorter than a run waits, or longer, or without end.
func (w *world) outageLength() time.Duration {
	return [...]time.Duration{5 * time.Second, 20 * time.Second, forever}[w.random.IntN(3)]
}

func (w *world) bringBack() {
	for _, r := range w.allReplicas() {
		if !r.inPlan {
			r.downUntil = time.Time{}
			w.attachDatabase(r)
		}
	}
}

func (p *process) runBeside(f *Fault) {
	p.shared, p.beats = true, f.Kind == SecondRun
	if f.Kind == Freeze {
		p.pass(2 * time.Second) // for it to be taken for dead
	}
	chance := p.chance
	if chance != nil {
		chance = chance.nested()
	}
	p.frozen = p.program
	_ = p.run(f.Other, chance)
	p.beats, p.frozen = true, nil
	for _, each := range p.processes {
		each.overtaken = true
	}
	p.pass(tick)
}
