package simulator

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/plan"
)

// chance makes a history up as it is played, so that faults fall where there is something to break.
type chance struct {
	random *rand.Rand
	// events is how many are still to come.
	events int
	// oneIn is the odds of a fault at a point while ingestion runs. In a cutover they are better.
	oneIn int
	// beside is set in a second run, which gets no third.
	beside bool
}

// onlyJob, if set, is the job of every history.
var onlyJob Job

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// Explore plays the history that a seed gives, and returns it with what it broke.
func Explore(seed uint64, guards Guards, tally *Tally) (*History, error) {
	h, c := randomHistory(seed)
	return h, h.play(guards, tally, nil, c)
}

// randomHistory returns a history with no events yet, and the chance that adds them as the history is played.
func randomHistory(seed uint64) (*History, *chance) {
	random := rand.New(rand.NewPCG(seed, 2))
	h := &History{Setup: randomSetup(random, seed), EndsBack: random.IntN(2) == 0}
	return h, &chance{random: random, events: 1 + random.IntN(6), oneIn: pick(random, 40, 100, 400)}
}

func randomSetup(random *rand.Rand, seed uint64) Setup {
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	s := Setup{Seed: seed, Job: Move, Replicas: pick(random, 1, 2, 2), NoPause: oneIn(3), DeduplicationOff: oneIn(8)}
	if oneIn(2) {
		s.Job = pick(random, otherJobs...)
	}
	if onlyJob != "" {
		s.Job = onlyJob
	}
	s.NoLog = oneIn(2)
	s.Retries = oneIn(3) && !s.DeduplicationOff
	if s.Job == Move || s.Job == Alter || s.Job == Retry {
		s.Macro = pick(random, NoMacro, NoMacro, NoMacro, NoMacro, NoMacro, NoMacro, PlainMacro, NameMacro)
	}
	switch s.Job {
	case Move:
		s.Ordered, s.Large, s.LeaveBehind, s.WrongRoot = oneIn(4), oneIn(3), oneIn(4), oneIn(30)
		s.Limit, s.HashRing = !s.Ordered && oneIn(2), !s.Ordered && oneIn(5)
		// Planning refuses a hash ring that a drain could not turn off.
		s.HashRing = s.HashRing && (!s.NoPause || (!s.DeduplicationOff && !s.LeaveBehind))
		s.KeepFence, s.DetachedDatabase = oneIn(8), !s.LeaveBehind && s.NoLog && oneIn(5)
	case Alter:
		s.Ordered, s.Large, s.OtherPath = oneIn(4), oneIn(3), oneIn(4)
		s.Limit, s.HashRing = !s.Ordered && oneIn(2), !s.Ordered && oneIn(5) && (!s.NoPause || !s.DeduplicationOff)
		s.WrongRoot = s.OtherPath && oneIn(10)
		if oneIn(2) {
			s.Change, s.Limit = pick(random, changeNames...), false
		}
	case Convert:
		s.NoSeeding, s.NoLookUp, s.Deletes, s.EmptyObject = oneIn(20), oneIn(4), oneIn(3), oneIn(4)
		s.Disorder, s.Lagging, s.Vouched = oneIn(6), oneIn(4), oneIn(4)
	case Replay, Skip, Repair:
		s.Ordered, s.Retries = oneIn(2), false
	case Pause, Resume, Rebuild:
		s.Ordered, s.Retries = oneIn(3), s.Retries && s.Job != Rebuild
	case Unorder:
		s.Ordered, s.Retries = true, false
	case Join:
		s.Ordered = oneIn(4)
	case Stale, Markers, Passed:
		s.Ordered, s.Retries, s.KeeperFull = true, false, oneIn(3)
	case Departed:
		s.NoLookUp, s.KeeperFull = oneIn(3), oneIn(4)
	case Ghost, Orphan:
		s.Ordered, s.Ordinary, s.KeeperFull = oneIn(4), oneIn(5), oneIn(4)
		s.DetachedDatabase = oneIn(2)
		s.DetachedTable = !s.DetachedDatabase && oneIn(4)
	case Remnant:
		s.NoLog, s.KeeperFull = false, oneIn(3)
	case Skeleton:
		s.Retries, s.KeeperFull = false, oneIn(3)
	case Reopen:
		s.Ordered, s.DetachedDatabase = oneIn(4), oneIn(3)
	}
	s.chooseTopology(random)
	s.Retries = s.Retries && ((s.Job != Pause && s.Job != Resume) || !s.TwoShards) // see world.finish
	s.Paused = slices.Contains([]Job{Move, Alter, Convert, Unorder, Retry, Replay, Skip}, s.Job) && oneIn(8) &&
		(s.Replicated || !s.TwoShards)
	mayBeOld := slices.Contains(
		[]Job{Move, Alter, Convert, Retry, Replay, Skip, Pause, Resume, Rebuild, Unorder}, s.Job)
	if mayBeOld && s.NoPause && !s.HashRing && !s.LeaveBehind && !s.DetachedDatabase && oneIn(3) {
		s.OldServer, s.DeduplicationOff, s.Retries = true, true, false
	}
	return s
}

func (s *Setup) chooseTopology(random *rand.Rand) {
	mayBeSharded := slices.Contains([]Job{Move, Alter, Retry, Claims, Replay, Skip, Pause, Resume}, s.Job)
	s.TwoShards = mayBeSharded && !s.DetachedDatabase && !s.WrongRoot && random.IntN(8) == 0
	// The replicas of a Replicated database need no join, and without PAUSE none may be left behind.
	// They also share their tables, so none can be dropped or detached on just some.
	alike := !s.DetachedTable && (s.Job != Orphan || !s.DetachedDatabase)
	if s.Job != Join && !s.Ordinary && alike && (random.IntN(6) == 0 || (s.TwoShards && random.IntN(2) == 0)) {
		s.Replicated, s.NoPause = true, s.NoPause && !s.LeaveBehind
	}
}

// otherJobs holds each job as often as it has ways to go wrong.
var otherJobs = []Job{
	Convert, Convert, Convert, Convert, Convert, Convert, Join, Join, Retry, Retry, Claims, Claims, Stale, Markers,
	Passed,
	Ghost, Ghost, Departed, Departed, Orphan, Orphan, Orphan, Orphan, Remnant, Skeleton, Restore, Reopen, Reopen,
	Reopen,
	Replay, Replay, Replay, Skip, Skip, Skip, Repair, Repair,
	Pause, Pause, Pause, Resume, Resume, Resume, Rebuild, Rebuild, Rebuild, Unorder, Unorder, Outside,
	Alter, Alter, Alter, Alter, Alter, Alter, Alter, Alter, Alter, Alter, Alter, Alter,
}

func (c *chance) nested() *chance { return &chance{random: c.random, oneIn: c.oneIn, beside: true} }

func (c *chance) command(w *world) *Command {
	r := c.random
	command := &Command{
		Through: pick(r, plan.Prepare, plan.Cutover, plan.Cutover, plan.Cutover, plan.Prune, plan.Prune),
	}
	command.Rollback = r.IntN(5) == 0 || (w.current == w.target() && r.IntN(3) == 0)
	if command.Rollback {
		command.Through = ""
	}
	command.Elsewhere, command.DryRun = r.IntN(3) == 0, r.IntN(6) == 0 && !c.beside
	command.OutsideWindow = r.IntN(40) == 0
	if w.isFleet() {
		command.Parallel, command.KeepGoing, command.FirstOnly = r.IntN(3) != 0, r.IntN(2) == 0, r.IntN(5) == 0
	}
	// A restore writes where it is told to, and nothing there could show a mistake.
	if r.IntN(10) == 0 && w.setup.Job != Restore {
		command.Flags = pick(r, wrongFlags...)
	}
	return command
}

func (c *chance) addEvent(h *History, w *world) {
	if c.events == 0 {
		return
	}
	// Most deeds cannot be done at a given time, so they come in runs and cost no event.
	if len(h.Events) > 0 && c.random.IntN(2) == 0 {
		h.Events = append(h.Events, Event{Deed: pick(c.random, deeds...), Replica: c.random.IntN(4)})
		return
	}
	c.events--
	h.Events = append(h.Events, Event{Command: c.command(w)})
}

func (c *chance) addFault(p *process, at Point, nth int, through medium) {
	const mostFaults = 4
	oneIn := c.oneIn
	// A clean-up has few points.
	if p.source().stopping() || p.target().stopping() || p.job().Kind == plan.KindClean || p.setup.Job == Repair {
		oneIn /= 4
	}
	if c.beside && !p.frozen.beats && strings.HasPrefix(string(p.transition), "lock-") && c.random.IntN(8) == 0 {
		p.command.Faults = append(p.command.Faults, &Fault{Point: at, Nth: nth, Kind: FrozenWakes})
		return
	}
	// Waiting for the log has many points, and so has a second shard.
	if p.transition == "await-log" {
		oneIn *= 6
	}
	oneIn *= len(p.worlds)
	if len(p.command.Faults) >= mostFaults || c.random.IntN(oneIn) != 0 {
		return
	}
	f := &Fault{Point: at, Nth: nth, Kind: pick(c.random, otherFaults...), Server: c.random.IntN(4)}
	switch kind := c.random.IntN(4); {
	case kind == 0:
		f.Kind = Kill
	case kind == 1 && at.When != After && through != waiting:
		f.Kind = pick(c.random, fates...)
	case kind == 2 && (p.setup.Job == Convert || p.setup.Job == Departed):
		f.Kind = pick(c.random, flaws...)
	case kind == 2 && p.setup.Replicated:
		f.Kind = pick(c.random, logFaults...)
	case f.Kind != SecondRun && f.Kind != Freeze:
	case c.beside:
		f.Kind = Kill
	default:
		f.Other = c.command(p.world)
	}
	if f.Kind == Restart || f.Kind == ReplicaDown {
		// A server that starts with a changed macro reads the bucket again, with or without us.
		if p.victim(f).macros["place"] == movedPlace {
			return
		}
	}
	p.command.Faults = append(p.command.Faults, f)
}
