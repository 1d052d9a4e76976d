package apply

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/keepermig/keepermig/plan"
)

// The ways in which a run can end short, beside a refusal and a plain failure.
var (
	// ErrStoppedEarly means that ingestion is running and the run can be resumed.
	ErrStoppedEarly = errors.New("stopped early, with ingestion running")
	// ErrIngestionStopped means that someone must act now.
	ErrIngestionStopped = errors.New("INGESTION IS STOPPED")

	errMaxPause = errors.New("the cutover took longer than --max-pause")
	errBusy     = errors.New("another run is at work")
	errLockLost = errors.New("another run has taken over this plan, so this one stops; see keepermig status")
)

func earlyUnlessStopped(err error) error {
	if errors.Is(err, ErrStoppedEarly) || errors.Is(err, ErrIngestionStopped) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrStoppedEarly, err)
}

// Outcome is what a run did, whether or not it got to its end.
type Outcome []JobOutcome

// JobOutcome is what a run did for one job.
type JobOutcome struct {
	Job plan.Job
	// Stage is empty if the run never learned it.
	Stage plan.Stage
	// Worked says whether the run had anything to do.
	Worked bool
	// Paused is how long ingestion was stopped.
	Paused time.Duration
	// Nodes counts what a clean-up deleted or a restore wrote.
	Nodes   int64
	Backups []string
}

func (e *Executor) outcome() Outcome {
	var out Outcome
	for _, r := range e.runs {
		o := JobOutcome{Job: r.job, Stage: r.st.Stage, Worked: r.worked, Paused: r.paused, Nodes: r.nodes, Backups: r.backups}
		if r.finished {
			o.Stage = plan.Finished
		}
		out = append(out, o)
	}
	return out
}

// Known reports whether the run learned every job's stage.
func (o Outcome) Known() bool {
	return !slices.ContainsFunc(o, func(j JobOutcome) bool { return j.Stage == "" })
}
