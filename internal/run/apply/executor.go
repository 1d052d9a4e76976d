// Package apply runs plans. It is a thin loop around package protocol: observe,
// decide, journal, perform. It schedules the jobs, and does not know their kinds.
//
// It may import protocol, audit, plan, s3queue, keeper and the base packages, and nothing that reads a cluster.
package apply

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/audit"
	"github.com/keepermig/keepermig/internal/run/protocol"
)

// Options are the operator's choices for a run.
type Options struct {
	// Through is the last phase to run.
	Through plan.Phase
	// MaxPause is how long one cutover may stop ingestion before it is undone.
	MaxPause time.Duration
	// Window, if set, is when cutovers may happen; Wait waits for it to open.
	Window *Window
	Wait   bool
	// RoundTrip, if set, measures how long a request to the servers takes from here. It is called only after the queues
	// that an earlier run left stopped are running.
	RoundTrip func() time.Duration
	// Patience is how long a server that is away is waited for.
	Patience time.Duration
	// MaxListing is the largest directory that may be listed; zero means any.
	MaxListing int
	// Skip holds the numbers of the jobs that were not chosen. One that is found stopped is still got running.
	Skip map[int]bool
	// RolledBack holds the numbers of the chosen jobs that the journal has as rolled back. Skip may have them too.
	RolledBack map[int]bool
	// Parallel is how many jobs may be at work at once; zero means one.
	Parallel int
	// KeepGoing lets the other jobs go on when one has failed or is refused.
	KeepGoing bool
	// Vouched adds to the plan's own vouches. All of them follow the command in the journal.
	Vouched []plan.Vouch
	// Comment follows the command in the journal.
	Comment string
}

// Executor runs one plan once.
type Executor struct {
	Plan    plan.Plan
	Cluster Cluster
	Journal Journal
	Host    Host
	Log     Log
	Options
	// Machine returns what decides for a group of jobs. op.Machine is the real one.
	Machine func([]plan.Job) (protocol.Machine, error)

	isRollback bool
	roundTrip  time.Duration
	drivers    []*driver
	// causes holds, for each error that has been logged, the first queue that had it.
	causes sync.Map
}

// Apply runs what is left of the plan, through e.Through.
func (e *Executor) Apply(ctx context.Context) (Outcome, error) {
	return e.execute(ctx, "apply --through "+string(e.Through), protocol.Goal{Through: e.Through})
}

// Rollback undoes the plan from wherever it is.
func (e *Executor) Rollback(ctx context.Context) (Outcome, error) {
	return e.execute(ctx, "rollback", protocol.Goal{Undo: true})
}

func (e *Executor) execute(ctx context.Context, command string, goal protocol.Goal) (Outcome, error) {
	e.isRollback = goal.Undo
	e.Plan = withMembers(context.WithoutCancel(ctx), e.Cluster, e.Plan.ForRun(goal.Undo, e.Vouched))
	for _, vouch := range e.Plan.Vouched() {
		command += " " + vouch.Flag()
	}
	command = strings.TrimSpace(command + " " + strings.TrimSpace(e.Comment))
	if err := e.makeDrivers(); err != nil {
		return nil, err
	}
	// A journal that cannot be written stops the first step, but nothing that gets ingestion running.
	_ = e.Journal.Append(audit.Entry{Event: audit.RunStarted, Text: command})
	err := e.verdict(ctx, e.schedule(ctx, goal))
	journalErr := e.Journal.Append(audit.Entry{Event: audit.RunEnded, Text: command, Result: result(err)})
	if journalErr != nil && err == nil {
		e.Log.Warnf("%v", journalErr)
	}
	return e.outcome(ctx), err
}

func (e *Executor) makeDrivers() (err error) {
	finished := e.Journal.Finished()
	for _, group := range e.Plan.Groups() {
		d := newDriver(e, group, finished)
		if d.machine, err = e.Machine(d.shards.jobs()); err != nil {
			return err
		}
		e.drivers = append(e.drivers, d)
	}
	return nil
}

// withMembers adds the replicas that have come to a Replicated database by themselves.
func withMembers(ctx context.Context, cluster Cluster, p plan.Plan) plan.Plan {
	replicated := slices.DeleteFunc(slices.Clone(p.Jobs), func(job plan.Job) bool { return job.Replication == nil })
	if len(replicated) == 0 {
		return p
	}
	return p.WithMembers(cluster.Look(ctx, replicated, Look{}).Survey)
}

// schedule leaves each job's error with its driver, and returns one that is no job's own.
func (e *Executor) schedule(ctx context.Context, goal protocol.Goal) error {
	// A signal must wait until we know whether ingestion is stopped, and until it runs.
	snapshot := e.resumeAll(context.WithoutCancel(ctx))
	if e.halted(ctx) {
		return nil
	}
	if err := e.checkAll(ctx, snapshot, goal); err != nil {
		return err
	}
	if e.RoundTrip != nil && !e.halted(ctx) && slices.ContainsFunc(e.active(), (*driver).mayStopLater) {
		e.roundTrip = e.RoundTrip()
	}
	if goal.Undo {
		backward := e.active()
		slices.Reverse(backward)
		e.advance(ctx, backward, goal)
	}
	for _, phase := range plan.Phases() {
		if goal.Undo || !phase.Within(goal.Through) {
			break
		}
		e.advance(ctx, slices.DeleteFunc(e.active(), func(d *driver) bool {
			return !slices.ContainsFunc(d.job.Steps, func(s plan.Step) bool { return s.Phase == phase })
		}), protocol.Goal{Through: phase})
	}
	e.resumeAgain(context.WithoutCancel(ctx))
	e.discardRefused(context.WithoutCancel(ctx))
	return nil
}

// active lists the chosen jobs that have not failed.
func (e *Executor) active() []*driver {
	return slices.DeleteFunc(slices.Clone(e.drivers), func(d *driver) bool { return d.isSkipped() || d.err != nil })
}

// endsTheRun reports whether no job may begin after one that has ended so.
func (e *Executor) endsTheRun(ctx context.Context, d *driver) bool {
	return d.err != nil && (!e.KeepGoing || ctx.Err() != nil)
}

func (e *Executor) halted(ctx context.Context) bool {
	return slices.ContainsFunc(e.drivers, func(d *driver) bool { return e.endsTheRun(ctx, d) })
}

// advance takes jobs to a goal. One that is at work when another fails still gets there.
func (e *Executor) advance(ctx context.Context, drivers []*driver, goal protocol.Goal) {
	if e.halted(ctx) {
		return
	}
	inParallel(e.Host, e.Parallel, drivers, func(d *driver) (goOn bool) {
		if !goal.Undo {
			failpoint("phase:" + string(goal.Through))
		}
		d.end(e.reach(ctx, d, goal))
		d.arrived = d.err == nil && (goal.Undo || !slices.ContainsFunc(d.job.Steps, func(s plan.Step) bool {
			return s.Phase.Within(e.Through) && !s.Phase.Within(goal.Through)
		}))
		return !e.endsTheRun(ctx, d)
	})
}

// lookAtAll gives every job that has not failed the same snapshot.
func (e *Executor) lookAtAll(ctx context.Context, skip []protocol.Away) protocol.Snapshot {
	detail := slices.ContainsFunc(e.active(), func(d *driver) bool { return d.shards.needDetail() })
	snapshot := e.Cluster.Look(ctx, e.Plan.Jobs, Look{Detail: detail, Skip: skip})
	for _, d := range e.drivers {
		if d.err == nil {
			d.see(snapshot)
		}
	}
	return snapshot
}

// resumingAtOnce does not follow --parallel, since each of these queues is stopped while it waits.
const resumingAtOnce = 16

// resumeAll deals with the jobs that an earlier run left in a cutover. One that
// fails leaves no other stopped.
func (e *Executor) resumeAll(ctx context.Context) protocol.Snapshot {
	snapshot := e.lookAtAll(ctx, nil)
	var interrupted []*driver
	for _, d := range e.drivers {
		d.began = d.stage
		if d.observed.InCutover() {
			interrupted = append(interrupted, d)
		}
	}
	inParallel(e.Host, resumingAtOnce, interrupted, func(d *driver) bool {
		failpoint("resuming")
		d.end(d.takeOver(ctx))
		return true
	})
	// Two runs may work on different queues of one plan.
	e.drivers = slices.DeleteFunc(e.drivers, func(d *driver) bool {
		return d.isSkipped() && errors.Is(d.err, ErrBusy) && !d.stopped
	})
	if len(interrupted) > 0 && !e.halted(ctx) && len(e.active()) > 0 {
		snapshot = e.lookAtAll(ctx, snapshot.Away)
	}
	return snapshot
}

// resumeAgain tries once more to start the queues that were left stopped while the other jobs went on.
func (e *Executor) resumeAgain(ctx context.Context) {
	if !e.KeepGoing {
		return
	}
	stopped := slices.DeleteFunc(slices.Clone(e.drivers), func(d *driver) bool { return !d.stopped || d.err == nil })
	inParallel(e.Host, resumingAtOnce, stopped, func(d *driver) bool {
		d.sawOutage = false // one try, with no waiting
		d.observer.forgetAway()
		d.end(cmp.Or(d.takeOver(ctx), d.err))
		return true
	})
}

// checkAll makes every job's refusal come before any job's change.
func (e *Executor) checkAll(ctx context.Context, snapshot protocol.Snapshot, goal protocol.Goal) error {
	var whole []plan.Job
	for _, d := range e.active() {
		if d.unseen == nil {
			whole = append(whole, d.shards.jobs()...)
		}
	}
	if len(whole) > 0 {
		if err := e.Cluster.Vet(ctx, &snapshot.Survey, whole, goal.Undo); err != nil {
			return err
		}
	}
	for _, d := range e.active() {
		d.see(snapshot)
		d.observed.Reached()
		action, err := d.machine.Next(d.observed, goal)
		_, d.arrived = action.Effect.(protocol.Done)
		if !d.arrived && !goal.Undo {
			for _, shard := range d.observed {
				err = cmp.Or(err, plan.WithinListing(shard.Source, e.MaxListing))
			}
		}
		if err != nil {
			d.end(err)
		}
	}
	return nil
}

// reach drives a job to a goal, and waits where the protocol asks for that.
func (e *Executor) reach(ctx context.Context, d *driver, goal protocol.Goal) error {
	for attempt := 1; ; {
		err := d.drive(ctx, goal)
		switch {
		case d.stopped:
			return err
		case errors.Is(err, protocol.ErrOutsideWindow):
			err = e.awaitWindow(ctx, *d.job)
		case errors.Is(err, protocol.ErrTryAgain) && attempt < d.job.Conversion.Attempts:
			wait := time.Duration(attempt) * 2 * time.Second
			attempt++
			e.Log.Infof("%s: unread files lie under the watermark, so the queue goes on for %s before try %d",
				d.job.Name(), wait, attempt)
			err = e.Host.Sleep(ctx, wait)
		default:
			return err
		}
		if err != nil {
			return err
		}
		d.observer.forgetAway()
	}
}

// discardRefused keeps the promise of a refusal, that nothing is left changed: it
// discards what this run has prepared. Once a queue has moved, it is too late.
// With KeepGoing that holds for each refused queue by itself.
func (e *Executor) discardRefused(ctx context.Context) {
	wholeRun := !e.KeepGoing && slices.ContainsFunc(e.drivers, (*driver).onlyRefused) &&
		!slices.ContainsFunc(e.drivers, func(d *driver) bool {
			return d.changedForGood() || (d.err != nil && !d.onlyRefused())
		})
	var prepared []*driver
	for _, d := range slices.Backward(e.drivers) {
		byItself := e.KeepGoing && d.onlyRefused() && !d.changedForGood()
		if d.prepared && (byItself || (wholeRun && (d.err != nil || d.began == plan.NotStarted))) {
			prepared = append(prepared, d)
		}
	}
	inParallel(e.Host, e.Parallel, prepared, func(d *driver) bool {
		e.Log.Warnf("%s: refused, so what was prepared is being undone", d.job.Name())
		err := d.err
		d.arrived = false
		if undoErr := d.drive(ctx, protocol.Goal{Undo: true}); undoErr != nil {
			// Neither error is wrapped, since something is left changed and this is no longer a refusal.
			err = fault.Errorf("%v Undoing what was prepared failed too (%v); run %s",
				cmp.Or(err, errOtherRefused), undoErr, text.Keepermig("rollback PLAN"))
		}
		d.end(err)
		return true
	})
}

var errOtherRefused = fault.Refuse("Follow the remedy that is given for that queue", "another queue was refused")
