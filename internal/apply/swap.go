package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/ddl"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// swap gives the queue's name, and with it the views, to the table on the new
// tree. Attaching the old table is harmless behind the fence.
func (r *run) swap(ctx context.Context) error {
	r.changed = true
	err := each(r.tables, func(t *table) error {
		if err := r.awaitQuiet(ctx, t); err != nil {
			return err
		}
		outgoing, incoming, err := r.sides(ctx, t)
		if err == nil && incoming.name == "" {
			err = fmt.Errorf("the table that should take over %s is gone from %s", t.FullName(), t.Host)
		}
		for _, s := range []slot{incoming, outgoing} {
			if err == nil {
				err = r.attach(ctx, t, s)
			}
		}
		// A second EXCHANGE would swap back, so the UUIDs decide.
		if err == nil && outgoing.name == t.sql.Name {
			err = r.exec(ctx, t, ddl.Exchange(t.sql.Name, t.sql.Spare))
		}
		if err == nil {
			outgoing, incoming, err = r.sides(ctx, t)
		}
		if err == nil && incoming.name != t.sql.Name {
			err = fmt.Errorf("EXCHANGE had no effect on %s", t.Host)
		}
		if err != nil {
			return err
		}
		return errors.Join(r.restoreSetting(ctx, t, incoming), r.restoreSetting(ctx, t, outgoing))
	})
	if err == nil && r.reversed {
		err = r.setGuests(ctx, true)
	}
	r.restarted = time.Now()
	return err
}

// confirm checks on each replica the resolved path and the views.
func (r *run) confirm(ctx context.Context) error {
	if err := r.observe(ctx); err != nil {
		return err
	}
	for _, t := range r.st.Tables {
		live, parked := t.New, t.Old
		if r.reversed {
			live, parked = parked, live
		}
		switch {
		case live.Table == nil || live.Name != t.Name || live.Table.Location != r.to().Location:
			return fmt.Errorf("%s on %s is not attached on %s", t.FullName(), t.Host, r.to().Location)
		case parked.Table != nil && len(parked.Table.Views) > 0:
			return fmt.Errorf("on %s the view %s stayed with the parked table %s", t.Host, parked.Table.Views[0], t.Spare)
		case !r.reversed && !slices.Equal(live.Table.Views, t.Views):
			// Someone changed them just now. The queue runs, and nothing that we could do would mend it.
			r.Log.Warnf("the views of %s on %s were %v and are %v", t.FullName(), t.Host, t.Views, live.Table.Views)
		}
	}
	if r.job.Kind == plan.KindJoin {
		return nil
	}
	if err := r.clearStop(ctx, r.from(), ""); err != nil {
		return err
	}
	if err := r.to().setStage(ctx, s3queue.HoldConfirmed); err != nil {
		return err
	}
	r.st.Stage = map[bool]plan.Stage{false: plan.Moved, true: plan.Preparing}[r.reversed]
	return nil
}

var errForwardOnly = errors.New("a replica that was left behind may be attached behind the fence, so the cutover is finished rather than undone")

// resume undoes a cutover that has not committed, and ends a release.
func (r *run) resume(ctx context.Context) error {
	from := r.from()
	if err := r.liftFence(ctx); err != nil {
		return err
	}
	err := each(r.tables, func(t *table) error { return r.restart(ctx, t) })
	if err == nil {
		err = r.setGuests(ctx, true)
	}
	if err != nil {
		return err
	}
	r.restarted = time.Now()
	stage, reached := s3queue.HoldStage(""), plan.Prepared
	switch {
	case r.reversed:
		stage, reached = s3queue.HoldConfirmed, plan.Moved
	case r.job.Kind == plan.KindConvert:
		stage = s3queue.HoldCopied
	case r.job.Kind == plan.KindRelease:
		reached = plan.NotStarted
	}
	if err := r.clearStop(ctx, from, stage); err != nil {
		return err
	}
	r.st.Stage = reached
	return nil
}

// liftFence first detaches whatever is attached behind it: such a table takes
// the files that it could not claim for processed, and would never read them.
func (r *run) liftFence(ctx context.Context) error {
	from := r.from()
	if open, err := from.Exists(ctx, s3queue.ProcessingNode); open || err != nil || !r.job.Migrates() {
		return err
	}
	if !r.reversed {
		if r.job.Guests(r.st) != nil {
			return errForwardOnly
		}
		if err := r.setGuests(ctx, false); err != nil {
			return err
		}
	}
	reachable := slices.DeleteFunc(slices.Clone(r.tables), func(t *table) bool { return t.replica == nil })
	if err := each(reachable, func(t *table) error {
		s, _, err := r.sides(ctx, t)
		if err == nil {
			return r.detachSlot(ctx, t, s)
		}
		// A replica that has gone away since we saw its table detached must not hold up the others.
		if slices.ContainsFunc(r.st.Survey.Queue(from.Location).Tables, func(seen s3queue.Table) bool { return seen.Address == t.replica.Address }) {
			return err
		}
		return nil
	}); err != nil {
		return err
	}
	return from.change(ctx, func(h *s3queue.Hold) ([]keeper.Op, error) {
		h.Stage = s3queue.HoldDraining // the commit is known not to have happened
		return from.opening(ctx)
	})
}

// restart puts one table back as it was before the drain, and checks that it runs.
func (r *run) restart(ctx context.Context, t *table) error {
	if err := r.awaitQuiet(ctx, t); err != nil {
		return err
	}
	s, parked, err := r.sides(ctx, t)
	if err != nil {
		return err
	}
	if s.Attached && t.CanPause {
		err = r.exec(ctx, t, ddl.Unpause(s.name))
	}
	if err == nil {
		err = r.attach(ctx, t, s)
	}
	if err == nil {
		s, _, err = r.sides(ctx, t)
	}
	if err == nil && !s.Attached {
		err = fmt.Errorf("%s is still detached on %s", t.FullName(), t.Host)
	}
	if err == nil {
		err = r.restoreSetting(ctx, t, s)
	}
	if err == nil && r.reversed {
		err = r.attach(ctx, t, parked)
	}
	return err
}
