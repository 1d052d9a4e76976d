package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/audit"
	"github.com/keepermig/keepermig/internal/ddl"
	"github.com/keepermig/keepermig/internal/tree"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/plan"
)

// run is the work on one job.
type run struct {
	*Executor
	job    plan.Job
	number int

	// st is the job's state when last observed; began, its stage at the start.
	st    plan.State
	began plan.Stage
	// source and target are set while the job is locked.
	source, target *side
	tables, guests []*table
	// reversed swaps the sides, for a rollback after the commit point.
	reversed bool
	// recovering is set while ingestion is put back, which nothing may hold up.
	recovering bool
	current    plan.StepName

	// What one step hands to a later one of the same phase.
	backup    *keeper.Backup
	revealed  map[*table]*ddl.Create
	watermark string

	// worked: a step ran. prepared: a prepare step did. changed: something was
	// done that a refusal cannot take back.
	worked, prepared, changed, finished bool
	paused                              time.Duration
	restarted                           time.Time
	nodes                               int64
	backups                             []string
}

// do returns the code of a step. Each is idempotent.
func (r *run) do(name plan.StepName) func(context.Context) error {
	return map[plan.StepName]func(context.Context) error{
		plan.StepCheck:     r.check,
		plan.StepPin:       r.pin,
		plan.StepBackUp:    r.backUp,
		plan.StepCopy:      r.copy,
		plan.StepSuccessor: r.createSuccessors,
		plan.StepDrain:     r.drain,
		plan.StepDetach:    r.detach,
		plan.StepFence:     r.fence,
		plan.StepCatchUp:   r.catchUp,
		plan.StepSwap:      r.swap,
		plan.StepConfirm:   r.confirm,
		plan.StepDrop:      r.dropParked,
		plan.StepDelete:    r.deleteSource,
		plan.StepUnpin:     r.unpinTarget,
		plan.StepRehearse:  r.rehearse,
		plan.StepProve:     r.prove,
		plan.StepSeed:      r.seed,
		plan.StepRemove:    r.remove,
		plan.StepResume:    r.resume,
		plan.StepRestore:   r.restore,
		plan.StepDiscard:   r.discard,
	}[name]
}

// step runs one step between two lines of the journal.
func (r *run) step(ctx context.Context, name plan.StepName) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	r.current = name
	if err := r.record(audit.Entry{Event: audit.StepStarted}); err != nil {
		return err
	}
	r.worked = true
	r.Log.Infof("%s: %s", r.job.Name(), name)
	failpoint("before:" + string(name))
	err := r.do(name)(ctx)
	if errors.Is(err, keeper.ErrGuard) && errors.Is(r.checkLock(ctx), errLockLost) {
		err = errLockLost
	}
	if err == nil {
		failpoint("after:" + string(name))
	}
	journalErr := r.record(audit.Entry{Event: audit.StepEnded, Result: result(err)})
	var refusal *plan.Refusal
	if err != nil && !errors.As(err, &refusal) {
		return fmt.Errorf("%s, step %s: %w", r.job.Name(), name, err)
	}
	return errors.Join(err, journalErr)
}

func (r *run) stepAll(ctx context.Context, steps []plan.Step) error {
	for _, step := range steps {
		if err := r.step(ctx, step.Name); err != nil {
			return err
		}
	}
	return nil
}

// record writes to the journal. While recovering, a failure is only reported.
func (r *run) record(e audit.Entry) error {
	e.Job, e.Queue, e.Step = r.number, r.job.Name(), string(r.current)
	err := r.journal.Append(e)
	if err != nil && r.recovering {
		r.Log.Warnf("%v; going on, to get ingestion running", err)
		return nil
	}
	return err
}

func (r *run) recordf(nodes *keeper.Digest, format string, args ...any) error {
	return r.record(audit.Entry{Event: audit.Record, Text: fmt.Sprintf(format, args...), Nodes: nodes})
}

// steps lists what is left of a phase.
func (r *run) steps(phase plan.Phase) []plan.Step {
	return slices.DeleteFunc(slices.Clone(r.job.Steps), func(s plan.Step) bool {
		return r.finished || s.Phase != phase || r.job.Done(r.st, s)
	})
}

func (r *run) pending(through plan.Phase) bool {
	return slices.ContainsFunc(plan.Phases(), func(p plan.Phase) bool { return p.Within(through) && len(r.steps(p)) > 0 })
}

// observe reads the job's state afresh.
func (r *run) observe(ctx context.Context) error {
	s, err := r.Cluster.ForJobs(ctx, []plan.Job{r.job}, tree.Shape)
	if err != nil {
		return err
	}
	r.st = r.job.Locate(s)
	return r.bindTables()
}

// check is the step that proves that the plan still holds.
func (r *run) check(ctx context.Context) error {
	if err := r.observe(ctx); err != nil {
		return err
	}
	return r.verdict()
}

func (r *run) verdict() error {
	if r.reversed {
		return r.job.CheckRollback(r.st)
	}
	return r.job.Check(r.st)
}

// locked runs work with the job's trees locked and its state fresh.
func (r *run) locked(ctx context.Context, work func() error) error {
	defer r.unlock()
	if r.st.Stage.Interrupted() {
		ctx = context.WithoutCancel(ctx) // a signal must not leave ingestion stopped
	}
	err := r.lock(ctx)
	if err == nil {
		err = r.awaitStatements(ctx)
	}
	if err == nil {
		err = r.observe(ctx)
	}
	if err != nil && r.st.Stage.Interrupted() && !errors.Is(err, errBusy) {
		return r.stuck(err)
	}
	if err != nil {
		return err
	}
	return work()
}

func (r *run) stuck(err error) error {
	return fmt.Errorf("%w for %s, on some replica or all: %w", ErrIngestionStopped, r.job.Name(), err)
}

// phase runs what is left of one phase.
func (r *run) phase(ctx context.Context, phase plan.Phase) error {
	failpoint("phase:" + string(phase))
	if phase == plan.Cutover && r.job.Kind != plan.KindJoin {
		if err := r.awaitWindow(ctx); err != nil {
			return err
		}
	}
	return r.locked(ctx, func() error {
		if err := r.stillAt(ctx, phase); err != nil {
			return err
		}
		steps := r.steps(phase)
		if len(steps) == 0 {
			return nil
		}
		if err := r.verdict(); err != nil {
			return err
		}
		var err error
		switch {
		case r.job.Rule != nil && !r.job.Applies(r.st):
			r.Log.Infof("%s: no %s is left", r.job.Name(), r.job.Rule.Code)
			return r.finish()
		case phase == plan.Cutover && r.job.Kind != plan.KindJoin:
			err = r.cutOver(ctx, steps)
		default:
			err = r.stepAll(ctx, steps)
		}
		if err != nil {
			return err
		}
		r.changed = r.changed || phase != plan.Prepare
		return r.reached(phase)
	})
}

// stillAt holds if the phases before this one are still done. Between phases
// the job is not locked, and another run may have turned it back.
func (r *run) stillAt(ctx context.Context, phase plan.Phase) error {
	if r.st.Stage.Interrupted() && r.job.Kind != plan.KindJoin {
		if err := r.putRight(ctx); err != nil {
			return err
		}
	}
	if !r.job.Migrates() || phase == plan.Prepare {
		return nil
	}
	if before := plan.Phases()[slices.Index(plan.Phases(), phase)-1]; r.pending(before) {
		return earlyUnlessStopped(fmt.Errorf("%s is back at the stage %s, because someone else has changed it meanwhile", r.job.Name(), r.st.Stage))
	}
	return nil
}

// reached notes that a phase is complete.
func (r *run) reached(phase plan.Phase) error {
	switch {
	case r.job.Migrates():
		r.st.Stage = map[plan.Phase]plan.Stage{plan.Prepare: plan.Prepared, plan.Cutover: plan.Moved, plan.Prune: plan.Finished}[phase]
	case phase == r.job.Steps[len(r.job.Steps)-1].Phase:
		return r.finish()
	}
	return nil
}

func (r *run) finish() error {
	r.finished = true
	if err := r.record(audit.Entry{Event: audit.JobFinished}); err != nil {
		r.Log.Warnf("%v", err)
	}
	return nil
}

// bar shows a step's progress through about total znodes.
func (r *run) bar(total int64) (func(int), func()) { return r.Log.Bar(string(r.current), total) }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
