package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
)

// jobState is what a run knows of one job, from its last observation.
type jobState struct {
	// began is the stage at which the run found the job. Stages mean nothing while something is unseen.
	began, stage plan.Stage
	unseen       error
	// stopped is rule 3's verdict.
	stopped  bool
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

// changedForGood reports whether the run has done something that a refusal cannot take back.
func (d *driver) changedForGood() bool {
	moved := d.stage.Committed() != d.began.Committed() || (d.stage.Committed() && d.stage != d.began)
	// No rollback takes back what a second cutover has prepared.
	moved = moved || d.pruned || (d.shards[0].job.IsSecondCutover() && d.stage != d.began && !d.began.Interrupted())
	return d.shards.worked() && (moved || d.shards.changedNodes())
}

// leftChanged also counts what was prepared or discarded for a job that itself went well.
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
