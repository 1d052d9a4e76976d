package simulator

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/internal/run/audit"
	"github.com/keepermig/keepermig/internal/run/protocol"
)

const (
	patience = 3 * time.Second
	maxPause = 40 * time.Second
	// mostDecisions is far more than a run takes.
	mostDecisions = 3000
)

// program is one run of keepermig.
type program struct {
	command *Command
	// chance, if set, adds faults to the command as it runs.
	chance *chance
	// processes has its part in each world.
	processes []*process

	// beats is false once it is dead, and while it is frozen.
	beats        bool
	woke         time.Time
	interrupt    context.CancelCauseFunc
	limits       []*limit
	journalFails bool
	// flaw is what will be wrong with its next listing.
	flaw FaultKind
	// shared says that another run has been at work meanwhile.
	shared bool
	// yield, if set, lets the run's other workers have a turn.
	yield func()

	decisions int
	passed    map[Point]int
	sent      []sentStatement
}

// process is a program as one world sees it. The first is the run's apply.Cluster, Journal, Host and Log.
type process struct {
	*world
	*program

	transition protocol.Transition
	// overtaken says that another run has been at work since the last look.
	overtaken bool
	sawAll    bool
	// lostSightOfMoved says that at the last look the queue had moved, its Keeper was down, and the tables showed that.
	lostSightOfMoved bool
	// troubled says that a fault has struck this world, or something that all worlds need.
	troubled bool
	// lagged says that a replica was behind in the log when the run last asked.
	// No later look shows that it has caught up.
	lagged bool
	// replaced says that another run has taken one of its locks.
	replaced bool
}

func (p *process) replace() {
	for _, each := range p.processes {
		each.replaced = each.replaced || each == p || !p.isFleet()
	}
}

// isBeating holds for a run that has been replaced too, until it has been awake for long enough to notice.
func (p *process) isBeating() bool {
	return p.beats && (!p.replaced || p.now.Before(p.woke.Add(2*time.Second)))
}

func (w *world) launch(c *Command, chance *chance) *process {
	run := &program{command: c, chance: chance, beats: true, passed: map[Point]int{}}
	for _, each := range w.worlds {
		run.processes = append(run.processes, &process{world: each, program: run})
	}
	return run.processes[0]
}

func (run *program) of(job *plan.Job) *process {
	if len(run.processes) > 1 && strings.HasPrefix(job.Source.Path, run.processes[1].path) {
		return run.processes[1]
	}
	return run.processes[0]
}

type sentStatement struct {
	address string
	verb    protocol.Verb
}

var (
	errKilled      = errors.New("killed")
	errInterrupted = errors.New("interrupted")
)

// run runs a command to its end or its death, and judges how it ended.
func (w *world) run(c *Command, chance *chance) (err error) {
	p := w.launch(c, chance)
	w.story.beginf("%s", c.line())
	defer w.story.end()
	w.misled = w.misled || c.Flags == OtherRoot
	before := p.foresee()
	err = p.main()
	p.beats = false
	for _, t := range w.trees {
		if t.cleanupLock != nil && t.cleanupLock.program == p.program {
			t.cleanupLock = nil
		}
	}
	w.story.exit(err)
	if !errors.Is(err, errKilled) {
		p.judgeExit(err, before)
	}
	return err
}

func (p *process) main() (err error) {
	defer func() {
		if killed := recover(); killed == errKilled { //nolint:errorlint // it is our own panic
			err = errKilled
		} else if killed != nil {
			panic(killed)
		}
	}()
	var ctx context.Context
	ctx, p.interrupt = context.WithCancelCause(context.Background())
	e := &apply.Executor{
		Plan: p.plan, Cluster: p, Journal: p, Host: p, Log: p, Machine: p.machine,
		Options: apply.Options{Through: p.command.Through, MaxPause: maxPause, Patience: patience},
	}
	p.chooseJobs(&e.Options)
	if p.command.OutsideWindow {
		e.Window, _ = apply.ParseWindow("12:00-13:00 UTC")
	}
	if p.command.Rollback {
		_, err = e.Rollback(ctx)
	} else {
		_, err = e.Apply(ctx)
	}
	return err
}

func (p *process) die() { panic(errKilled) }

// decider passes the inner protocol's decisions on, and notes them.
type decider struct {
	*process
	inner protocol.Machine
}

func (p *process) machine(jobs []plan.Job) (protocol.Machine, error) {
	machine, err := op.Machine(jobs)
	if p.guards.Omit != nil && err == nil {
		p.guards.Omit(machine)
	}
	return decider{p, machine}, err
}

func (d decider) Next(shards protocol.Shards, goal protocol.Goal) (protocol.Action, error) {
	d.decisions++
	if d.decisions > mostDecisions {
		d.failf("the run does not come to an end")
		d.die()
	}
	action, err := d.inner.Next(shards, goal)
	if d.guards.Edit != nil && err == nil {
		d.guards.Edit(&action, shards[action.Shard])
	}
	d.of(shards[action.Shard].Job).transition = action.Transition
	if check, is := errors.AsType[*protocol.Blocked](err); is {
		d.tally.count(d.tally.Transitions, string(check.By))
	}
	if _, waits := action.Effect.(protocol.Wait); waits {
		d.tally.count(d.tally.Transitions, string(action.Transition))
	}
	return action, err
}

func (p *process) isGiven(r *replica) bool {
	return !r.unlisted && (p.command.Flags != MissingReplica || r != p.worlds[0].replicas[0])
}

// Append implements apply.Journal.
func (p *process) Append(e audit.Entry) error {
	if p.journalFails {
		return errors.New("write the journal: the disk is full")
	}
	if e.Event == audit.JobFinished && !p.command.Elsewhere {
		p.finished[e.Job] = true
	}
	return nil
}

// Finished implements apply.Journal.
func (p *process) Finished() map[int]bool {
	if p.command.Elsewhere {
		return nil
	}
	return p.finished
}

// Infof implements apply.Log.
func (p *process) Infof(string, ...any) {}

// Warnf implements apply.Log.
func (p *process) Warnf(string, ...any) {}

// Now implements apply.Host.
func (p *process) Now() time.Time { return p.now }

// pass is the world's, and also ends the contexts whose time is up.
func (p *process) pass(d time.Duration) {
	p.world.pass(d)
	for _, l := range p.limits {
		if !p.now.Before(l.at) {
			l.cancel(l.cause)
		}
	}
}

// Sleep implements apply.Host.
func (p *process) Sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		p.pass(d)
	}
	return context.Cause(ctx)
}

type limit struct {
	at     time.Time
	cause  error
	cancel context.CancelCauseFunc
}

// Limit implements apply.Host.
func (p *process) Limit(ctx context.Context, d time.Duration, cause error) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if d <= 0 {
		cancel(cause)
	}
	own := &limit{p.now.Add(d), cause, cancel}
	p.limits = append(p.limits, own)
	return ctx, func() {
		p.limits = slices.DeleteFunc(p.limits, func(l *limit) bool { return l == own })
		cancel(nil)
	}
}

// Together implements apply.Host. It takes the parts in turn, from either end.
func (p *process) Together(n int, work func(int)) {
	if n > 1 && p.isFleet() && p.yield == nil {
		p.interleave(n, work)
		return
	}
	backward := p.random.IntN(2) == 0
	for i := range n {
		if backward {
			i = n - 1 - i
		}
		work(i)
	}
}

// later has something arrive within ten seconds, and more often than not within one.
func (w *world) later(runningOn *replica, deliver func()) {
	longest := [...]time.Duration{50 * time.Millisecond, time.Second, 4 * time.Second, 10 * time.Second}[w.random.IntN(
		4)]
	at := w.now.Add(time.Duration(w.random.Int64N(int64(longest))))
	w.onTheWay = append(w.onTheWay, delivery{at: at, runningOn: runningOn, deliver: func() {
		w.story.tellf("what was on its way arrives")
		deliver()
	}})
}
