package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/keeper"
)

const retryEvery = time.Second

// driver is the loop for one job, or for the jobs that go in step.
type driver struct {
	e      *Executor
	shards shards
	// job is the first shard's. The others have its kind, its name and its steps.
	job     *plan.Job
	machine protocol.Machine
	pause   pauseClock

	observer observer
	observed protocol.Shards
	// guarding says that the next action may well be a guard, which needs no new observation.
	guarding bool
	// sawOutage says that something has failed or gone away under this run, and so may come back.
	sawOutage bool
	tries     map[try]int
	// loserSince is when this run began to wait for one from which it has taken a lock.
	loserSince time.Time
	// lockInDoubt says that a lock may have been taken, although no answer has said so.
	lockInDoubt bool

	jobState
}

type try struct {
	shard      int
	transition protocol.Transition
}

// newDriver returns the driver of the jobs at those indexes of the plan.
func newDriver(e *Executor, group []int, finished map[int]bool) *driver {
	d := &driver{
		e: e, job: &e.Plan.Jobs[group[0]], observer: observer{cluster: e.Cluster, host: e.Host}, tries: map[try]int{},
	}
	for _, i := range group {
		job := &e.Plan.Jobs[i]
		d.shards = append(d.shards, &shard{
			job: job, planned: job, number: i + 1, performer: newPerformer(e, job, i+1, &d.pause),
			memory: protocol.Memory{Finished: finished[i+1]},
		})
	}
	if len(d.shards) > 1 {
		for _, s := range d.shards {
			s.performer.recorder.label += " on " + s.job.Tables[0].Host
		}
	}
	d.observer.jobs = d.shards.jobs()
	return d
}

func (d *driver) isSkipped() bool { return d.e.Skip[d.shards[0].number] }

func (d *driver) mayStopLater() bool { return !d.arrived && d.job.Stops() }

func (d *driver) see(snapshot protocol.Snapshot) {
	d.observer.take(snapshot)
	d.interpret()
}

// followSecondCutover lets an altered queue's second cutover take over, and keeps that up to date.
func (d *driver) followSecondCutover() {
	if !d.job.HasSecondCutover() {
		return
	}
	jobs := plan.Onward(d.shards.jobs(), d.observer.snapshot.Survey)
	if !jobs[0].IsSecondCutover() {
		return
	}
	if d.shards[0].job.IsSecondCutover() {
		for i, s := range d.shards {
			*s.job = jobs[i]
		}
		return
	}
	machine, err := d.e.Machine(jobs)
	if err != nil {
		return // the alter job then says that it cannot go on
	}
	d.pruned = d.shards.worked()
	for i, s := range d.shards {
		s.job, s.memory = &jobs[i], protocol.Memory{}
		s.performer.reopen(s.job)
	}
	d.machine, d.observer.jobs = machine, jobs
	clear(d.tries)
}

func (d *driver) interpret() {
	d.followSecondCutover()
	d.observed = d.shards.observe(d.observer.snapshot)
	d.stage, d.unseen, d.stopped = d.observed.Stage(), d.observed.Whole(), d.observed.MayBeStopped()
	d.isPaused = d.observed[0].Source.Paused || d.observed[0].Target.Paused
	// A tree that cannot be read does not show its cutover, and the queue is no less stopped for that.
	if stoppedSince := d.observed.StoppedSince(); stoppedSince.IsZero() && d.stopped {
		return
	} else if since, length := d.pause.observe(stoppedSince); length > 0 {
		for _, s := range d.shards {
			s.performer.recorder.outage(since, length)
		}
	}
}

func (d *driver) observe(ctx context.Context) error {
	wereAway := len(d.observer.snapshot.Away)
	if d.observer.refresh(ctx, d.shards.needDetail()) {
		d.sawOutage = d.sawOutage || len(d.observer.snapshot.Away) > wereAway
		d.interpret()
	}
	return context.Cause(ctx)
}

// decide observes first, unless one guard follows another.
func (d *driver) decide(ctx context.Context, goal protocol.Goal) (protocol.Action, error) {
	goal.OutsideWindow = !d.e.mayCutOver(*d.job)
	if d.guarding {
		if action, _ := d.machine.Next(d.observed, goal); action.Guards {
			return action, context.Cause(ctx)
		}
	}
	if err := d.observe(ctx); err != nil {
		return protocol.Action{}, err
	}
	return d.machine.Next(d.observed, goal)
}

// turn is one round of the loop. blocked is why the protocol has no action; failed, why its action did not work.
func (d *driver) turn(ctx context.Context, goal protocol.Goal) (done bool, blocked, failed error) {
	action, err := d.decide(ctx, goal)
	d.guarding = false
	if err != nil {
		return false, err, nil
	}
	if end, reached := action.Effect.(protocol.Done); reached {
		d.shards.finish(end)
		return true, nil, nil
	}
	d.prepared = d.prepared ||
		(goal.Through == plan.Prepare && action.Step != "" && action.Step != plan.StepCheck && !action.Resumes)
	performer, result := d.shards[action.Shard].performer, protocol.Result{Err: d.countTry(action)}
	if result.Err == nil {
		result = performer.perform(ctx, action, d.observed[action.Shard])
	}
	d.observer.outdate(protocol.Outdates(action.Effect))
	if result.Err != nil {
		d.observer.outdate(protocol.Everything)
	}
	if _, locks := action.Effect.(protocol.Lock); locks && result.Err != nil && !errors.Is(result.Err, ErrBusy) {
		d.lockInDoubt = true
	}
	if errors.Is(result.Err, ErrBusy) && d.mayHoldLock() {
		return false, nil, d.awaitLoser(ctx, result.Err)
	}
	failed = d.observed.Record(action, result)
	d.guarding = (action.Guards || action.MovesLog()) && failed == nil
	for _, t := range result.Tables {
		_, awaitedLog := action.Effect.(protocol.AwaitLog)
		d.sawOutage = d.sawOutage || (awaitedLog && t.Err != nil)
		if takenOver(t.Err) {
			failed = t.Err
		}
	}
	return false, nil, performer.recorder.failure(failed)
}

func (d *driver) mayHoldLock() bool { return d.lockInDoubt || d.shards.holdLock() }

// awaitLoser waits a moment for a living run that still has one of the job's later locks. Every run takes the locks in
// the same order, and we have taken the first from that run, so it ends as soon as it notices. If we gave up too, no
// run would be left to start the queue.
func (d *driver) awaitLoser(ctx context.Context, busy error) error {
	if d.loserSince.IsZero() {
		d.loserSince = d.e.Host.Now()
	}
	if d.e.Host.Now().Sub(d.loserSince) > d.e.MaxPause+d.e.Patience {
		return busy
	}
	return d.e.Host.Sleep(ctx, retryEvery)
}

// spareTries is how often a transition may come round beyond the once for each table that it may need.
const spareTries = 8

// countTry returns an error once a transition has been tried too often without its effect being observed.
func (d *driver) countTry(action protocol.Action) error {
	if _, waits := action.Effect.(protocol.Wait); waits || action.Step == "" || action.Repeats() {
		return nil
	}
	this := try{action.Shard, action.Transition}
	d.tries[this]++
	if d.tries[this] > spareTries+len(d.shards[action.Shard].job.Tables) {
		return fmt.Errorf("the step %s was tried %d times, and the cluster still does not show its "+
			"effect", action.Transition, d.tries[this]-1)
	}
	return nil
}

// pursue turns until the goal is reached or something is in the way.
func (d *driver) pursue(ctx context.Context, goal protocol.Goal) error {
	var deadline time.Time
	for {
		limited, cancel := ctx, func() {}
		if !d.shards.stopping() {
			deadline = d.e.Host.Now().Add(d.e.MaxPause)
		} else {
			limited, cancel = d.e.Host.Limit(ctx, deadline.Sub(d.e.Host.Now()), ErrMaxPause)
		}
		done, blocked, failed := d.turn(limited, goal)
		cancel()
		err := errors.Join(blocked, failed)
		// Which request a signal has cut short is of no use to the operator. The journal has it.
		if ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) && !takenOver(err) {
			return context.Cause(ctx)
		}
		if done || err != nil {
			return err
		}
	}
}

// resume gets ingestion running wherever it can, and goes on trying while a server is away.
func (d *driver) resume(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	d.shards.setLenient(true)
	d.retry()
	for start := d.e.Host.Now(); ; {
		done, blocked, failed := d.turn(ctx, protocol.Goal{RunningOnly: true})
		switch {
		case done || takenOver(failed):
			d.shards.setLenient(failed != nil)
			return failed
		case blocked == nil:
			d.sawOutage = d.sawOutage || failed != nil
			continue
		case !d.sawOutage, refused(blocked), errors.Is(blocked, keeper.ErrOutOfMemory),
			d.e.Host.Now().Sub(start) > 2*d.e.Patience:
			return blocked
		}
		d.e.Log.Warnf("the cutover of %s is not over yet (%v); trying for up to %s",
			d.job.Name(), blocked, text.Duration(2*d.e.Patience))
		_ = d.e.Host.Sleep(ctx, retryEvery)
		d.observer.forgetAway()
		d.retry()
	}
}

func (d *driver) retry() {
	for _, s := range d.shards {
		s.memory.Retry()
	}
	clear(d.tries)
}

// takeOver ends a cutover that another run began.
func (d *driver) takeOver(ctx context.Context) error { return d.unlock(ctx, d.resume(ctx)) }

// drive pursues a goal. However that ends, it first gets ingestion running.
func (d *driver) drive(ctx context.Context, goal protocol.Goal) error {
	wasCommitted := d.stage.Committed()
	cause := d.pursue(ctx, goal)
	if cause == nil || takenOver(cause) || d.observed == nil || (!d.shards.stopping() && !d.observed.InCutover()) {
		return d.unlock(ctx, cause)
	}
	d.e.Log.Warnf("%s", text.Joined(cause))
	d.e.Log.Infof("%s: undoing or finishing the cutover before this run ends; please wait", d.job.Name())
	d.sawOutage = d.sawOutage || d.observed.Whole() != nil
	if err := d.resume(ctx); err != nil {
		return d.unlock(ctx, err)
	}
	// A cutover that had committed has been finished, which may be all that was asked.
	action, err := d.machine.Next(d.observed, goal)
	if _, done := action.Effect.(protocol.Done); done {
		return d.unlock(ctx, nil)
	}
	if err == nil && ctx.Err() == nil && d.stage.Committed() != wasCommitted {
		return d.drive(ctx, goal)
	}
	return d.unlock(ctx, cause)
}

// unlock gives up the locks, and leaves the last word on ingestion in d.stopped.
func (d *driver) unlock(ctx context.Context, err error) error {
	turnedAway := errors.Is(err, ErrBusy) && !d.mayHoldLock()
	err, d.loserSince, d.lockInDoubt = d.shards.unlock(err), time.Time{}, false
	if errors.Is(err, ErrLockLost) {
		d.shards.forgetLocked()
	}
	if turnedAway {
		d.stopped = false // a living run has the first lock, and answers for the queue
	} else if err != nil {
		_ = d.observe(context.WithoutCancel(ctx))
	}
	d.observed.Reached()
	d.shards.forgetLocked()
	clear(d.tries)
	return err
}

// end notes how the job's part of a phase has gone.
func (d *driver) end(err error) {
	d.err = err
	for _, s := range d.shards {
		s.performer.recorder.endJob(d.reportedStage(), d.pause.total, err)
	}
	if len(d.e.drivers) == 1 {
		return
	}
	if d.stopped {
		d.e.Log.Warnf("%s for %s, or cannot be seen to run: %v", ErrIngestionStopped, d.job.Name(),
			cmp.Or(err, d.unseen))
	} else if err != nil && d.e.KeepGoing {
		d.e.warnOfLeftJob(*d.job, err)
	}
	// Hundreds of jobs cannot each keep a snapshot of the whole cluster.
	d.keepStatus()
	d.observed = nil
	d.observer.drop()
}

// keepStatus keeps what the last observation shows of each shard, if the driver still has that.
func (d *driver) keepStatus() {
	for i, o := range d.observed {
		d.shards[i].status = statusOf(*d.shards[i].planned, o, d.pause.total)
	}
}

// takenOver reports whether another run has the job.
func takenOver(err error) bool { return errors.Is(err, ErrBusy) || errors.Is(err, ErrLockLost) }

// warnOfLeftJob gives each cause only once, however many queues it holds up.
func (e *Executor) warnOfLeftJob(job plan.Job, err error) {
	if first, isRepeat := e.causes.LoadOrStore(job.WithoutOwnNames(err.Error()), job.Name()); isRepeat {
		e.Log.Warnf("%s got no further, for the same reason as %s", job.Name(), first)
	} else {
		e.Log.Warnf("%s got no further, and the other queues go on: %v", job.Name(), err)
	}
}
