package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/keeper"
)

// The ways in which a run can end short, beside a refusal and a plain failure.
var (
	// ErrStoppedEarly means that ingestion is running and the run can be resumed.
	ErrStoppedEarly = errors.New("stopped early, with ingestion running")
	// ErrIngestionStopped means that someone must act now.
	ErrIngestionStopped = errors.New("INGESTION IS STOPPED")

	// ErrBusy and ErrLockLost are what Trees return when another run has the job.
	ErrBusy     = errors.New("another run is at work")
	ErrLockLost = fault.Errorf("another run has taken over this plan, so this one stops; see %s",
		text.Keepermig("status PLAN"))
	// ErrMaxPause is why a cutover was undone.
	ErrMaxPause = errors.New(
		"the cutover took longer than --max-pause; if one batch of the queue takes that long, raise --max-pause")
)

// JobError is a run's error if one job has caused it. It reads as Err does.
type JobError struct {
	Job plan.Job
	Err error
}

func (e *JobError) Error() string { return e.Err.Error() }

func (e *JobError) Unwrap() error { return e.Err }

// Restarted is the error of a run that found a queue stopped, and has got it running before it failed.
type Restarted struct {
	Err   error
	Queue string
}

// Aside is what it adds to the text of Err.
func (r *Restarted) Aside() string { return " (ingestion for " + r.Queue + " is running again)" }

func (r *Restarted) Error() string { return r.Err.Error() + r.Aside() }

func (r *Restarted) Unwrap() error { return r.Err }

func early(err error) error {
	if errors.Is(err, ErrStoppedEarly) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrStoppedEarly, err)
}

func refused(err error) bool { return fault.IsRefusal(err) || errors.Is(err, keeper.ErrTooLarge) }

// Ending is how a job or a run has ended. Of two, the greater decides the exit code.
type Ending int

// The endings.
const (
	Succeeded Ending = iota
	// Refused also stands for bad input.
	Refused
	Interrupted
	Failed
	LeftStopped
)

// EndingOf classifies the error of a job or a run.
func EndingOf(err error) Ending {
	switch {
	case err == nil:
		return Succeeded
	case errors.Is(err, ErrIngestionStopped):
		return LeftStopped
	case errors.Is(err, ErrStoppedEarly):
		return Interrupted
	case refused(err), errors.Is(err, fault.ErrBadInput):
		return Refused
	}
	return Failed
}

// verdict makes a run's error say what the last observations show, whichever way the run came to its end.
func (e *Executor) verdict(ctx context.Context, runErr error) error {
	worst := resumable(ctx, runErr)
	for _, d := range e.drivers {
		if err := d.result(ctx, runErr); EndingOf(err) > EndingOf(worst) {
			worst = &JobError{Job: *d.job, Err: err}
		}
	}
	switch ending := EndingOf(worst); {
	// Exit 3 means that nothing has changed. Something has, so exit 5.
	case ending == Refused && slices.ContainsFunc(e.drivers, (*driver).leftChanged):
		return early(worst)
	case ending != Refused && ending != Failed:
		return worst
	}
	for _, d := range e.drivers {
		if !d.pause.restarted.IsZero() && d.began.Interrupted() && !d.isPaused {
			return &Restarted{Err: worst, Queue: d.job.Name()}
		}
	}
	return worst
}

// Outcome is what a run did, whether or not it got to its end.
type Outcome []JobOutcome

// JobOutcome is what a run did for one job.
type JobOutcome struct {
	Job plan.Job
	// Stage is empty if the last observation does not show it.
	Stage plan.Stage
	// Worked says whether the run had anything to do.
	Worked bool
	// Arrived says that the job has come as far as was asked.
	Arrived bool
	// Skipped says that it was not chosen, and is here because it was found stopped.
	Skipped bool
	// Paused is how long ingestion was stopped.
	Paused time.Duration
	// IsPaused says that the queue was last seen under a recorded pause.
	IsPaused bool
	// Nodes counts what a clean-up deleted or a restore wrote.
	Nodes   int64
	Backups []string
	// Err is why the job got no further, unless that was another job.
	Err error
	// Status is what the last observation shows, as the command status gives it.
	Status JobStatus
}

// outcome leaves out the jobs that were not chosen, unless they were found stopped.
func (e *Executor) outcome(ctx context.Context) Outcome {
	var out Outcome
	for _, d := range e.drivers {
		if d.isSkipped() && !d.shards.worked() && !d.stopped && !e.RolledBack[d.shards[0].number] {
			continue
		}
		d.keepStatus()
		for _, s := range d.shards {
			s.status.Stage = d.reportedStage()
			out = append(out, JobOutcome{
				Job: *s.planned, Stage: d.knownStage(), Worked: d.shards.worked(), Arrived: d.arrived,
				Err: d.result(ctx, nil), IsPaused: d.isPaused, Status: s.status,
				Skipped: d.isSkipped(), Paused: d.pause.total, Nodes: s.performer.nodes, Backups: s.performer.backups,
			})
		}
	}
	return out
}

// reportedStage is knownStage, but tells a job that has been rolled back from one that was never begun.
func (d *driver) reportedStage() plan.Stage {
	stage, worked := d.knownStage(), d.shards.worked()
	if stage == plan.NotStarted && d.job.Migrates() &&
		((d.e.isRollback && worked) || (!worked && d.e.RolledBack[d.shards[0].number])) {
		return plan.RolledBack
	}
	return stage
}

// jobState is what a run knows of one job, from its last observation.
type jobState struct {
	// began is the stage at which the run found the job. Stages mean nothing while something is unseen.
	began, stage plan.Stage
	unseen       error
	// stopped is rule 3's verdict.
	stopped  bool
	isPaused bool
	prepared bool
	// pruned says that this run has done the part of prune that comes before a second cutover.
	pruned bool
	// arrived says that nothing is left to do for the run's goal.
	arrived bool
	// err is why the job got no further.
	err error
}

func (d *driver) knownStage() plan.Stage {
	switch {
	case d.shards.finished():
		return plan.Finished
	case d.unseen != nil:
		return ""
	}
	return d.shards[0].job.Overall(d.stage)
}

func (d *driver) onlyRefused() bool {
	return refused(d.err) && !d.stopped && !errors.Is(d.err, ErrBusy)
}

// changedForGood reports whether the run has changed something that cannot be undone after a refusal.
func (d *driver) changedForGood() bool {
	moved := d.stage.Committed() != d.began.Committed() || (d.stage.Committed() && d.stage != d.began)
	// No rollback takes back what a second cutover has prepared.
	moved = moved || d.pruned || (d.shards[0].job.IsSecondCutover() && d.stage != d.began && !d.began.Interrupted())
	return d.shards.worked() && (moved || d.shards.changedNodes())
}

// leftChanged reports whether the run leaves anything changed. Unlike changedForGood, it counts what was prepared or
// discarded for a job that had no error itself.
func (d *driver) leftChanged() bool {
	return d.changedForGood() || (d.err == nil && d.shards.worked() && d.stage != d.began && !d.began.Interrupted())
}

// result is the job's error as the last observation has it. runErr is one that is no job's own.
func (d *driver) result(ctx context.Context, runErr error) error {
	if d.stopped {
		cause := cmp.Or(d.err, runErr, d.unseen, errors.New("no cause is known"))
		return fmt.Errorf("%w for %s on some replica, or cannot be seen to run: %w",
			ErrIngestionStopped, d.job.Name(), cause)
	}
	return resumable(ctx, d.err)
}

// resumable makes an error match ErrStoppedEarly if it is no failure, as after Ctrl-C.
func resumable(ctx context.Context, err error) error {
	if (ctx.Err() != nil && errors.Is(err, context.Cause(ctx))) || errors.Is(err, ErrMaxPause) ||
		errors.Is(err, protocol.ErrTurnedBack) {
		return early(err)
	}
	return err
}
