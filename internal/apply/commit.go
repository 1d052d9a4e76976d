package apply

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// cleanupGuard holds only while the cleanup lock is ours: we write to it once,
// and servers leave theirs at version 0.
var cleanupGuard = keeper.Check(s3queue.CleanupLockNode, 1)

// withCleanupLocks keeps the servers from evicting while work runs. The locks
// are ephemeral, as the servers' are, so work must guard its writes with
// cleanupGuard; it runs again if one has vanished.
func (r *run) withCleanupLocks(ctx context.Context, sides []*side, work func() error) (err error) {
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unlockLimit)
		defer cancel()
		for _, s := range sides {
			_ = s.Update(ctx, func() ([]keeper.Op, error) {
				n, err := s.Get(ctx, s3queue.CleanupLockNode)
				if err != nil || !bytes.Equal(n.Data, r.cleanupOwner()) {
					return nil, err
				}
				return []keeper.Op{keeper.Delete(n.Path, n.Stat.Version)}, nil
			})
		}
	}()
	const tries = 20
	for range tries {
		for _, s := range sides {
			if err := r.takeCleanupLock(ctx, s); err != nil {
				return err
			}
		}
		if err = work(); !errors.Is(err, keeper.ErrGuard) {
			return err
		}
		if err := r.checkLock(ctx); err != nil {
			return err
		}
	}
	return err
}

func (r *run) cleanupOwner() []byte { return []byte("keepermig " + r.job.PlanID) }

func (r *run) takeCleanupLock(ctx context.Context, s *side) error {
	owner := r.cleanupOwner()
	take := []keeper.Op{keeper.CreateEphemeral(s3queue.CleanupLockNode, owner), keeper.Set(s3queue.CleanupLockNode, owner, 0)}
	return s.Update(ctx, func() ([]keeper.Op, error) {
		for polls := 0; ; polls++ {
			n, err := s.Get(ctx, s3queue.CleanupLockNode)
			switch {
			case errors.Is(err, keeper.ErrNoNode):
				return take, nil
			case err != nil:
				return nil, err
			case bytes.Equal(n.Data, owner):
				// It is a killed run's, or that of a session of ours that is about to end.
				return append([]keeper.Op{keeper.Delete(n.Path, n.Stat.Version)}, take...), nil
			case polls%200 == 20:
				r.Log.Infof("%s: waiting for a server to finish its clean-up of %s", r.job.Name(), s.Location)
			}
			if err := sleep(ctx, pollEvery); err != nil {
				return nil, err
			}
		}
	})
}

// mirror makes the new tree equal to the old one, reading only what has changed.
func (r *run) mirror(ctx context.Context, why string) (keeper.Marks, error) {
	from, to := r.from(), r.to()
	rules, err := r.copyRules(ctx)
	if err != nil {
		return nil, err
	}
	since, err := to.marks(ctx)
	if err != nil {
		return nil, err
	}
	bulk, err := to.bulk(ctx, cleanupGuard)
	if err != nil {
		return nil, err
	}
	changes, err := bulk.CatchUp(ctx, from.Tree, rules, since)
	if err != nil {
		return nil, err
	}
	if err := r.recordf(&changes.Written, "%s: read %d znodes of %s, deleted %d from %s, and wrote and compared", why, changes.Read, from.Location, changes.Deleted, to.Location); err != nil {
		return nil, err
	}
	return changes.Marks, to.change(ctx, func(*s3queue.Hold) ([]keeper.Op, error) { return to.marking(ctx, changes.Marks) })
}

// refresh brings a copy that may be a day old up to date while ingestion still
// runs, which leaves little for the catch-up. A small tree does not need it.
func (r *run) refresh(ctx context.Context) error {
	const small = 10_000
	if r.st.Survey.Queue(r.from().Location).Znodes < small {
		return nil
	}
	r.Log.Infof("%s: bringing the copy up to date before ingestion stops", r.job.Name())
	return r.withCleanupLocks(ctx, []*side{r.to()}, func() error {
		_, err := r.mirror(ctx, "refresh")
		return err
	})
}

// catchUp ends in the commit point. A catch-up must never run after it: the
// new tree would lose what has been read from it.
func (r *run) catchUp(ctx context.Context) error {
	from, to := r.from(), r.to()
	return r.withCleanupLocks(ctx, []*side{from, to}, func() error {
		if hold, err := to.settle(ctx); err != nil || hold.Received {
			return err
		}
		marks, err := r.mirror(ctx, "catch-up")
		if err == nil && r.reversed {
			err = r.deleteClaims(ctx, to) // bucket locks, taken behind the fence
		}
		if err == nil {
			err = r.announce(ctx, marks)
		}
		if err != nil {
			return err
		}
		failpoint("committing")
		return to.change(ctx, func(h *s3queue.Hold) ([]keeper.Op, error) {
			if h.Received {
				return nil, nil
			}
			h.Received, h.Stage = true, ""
			return to.opening(ctx)
		})
	})
}

// announce is the last look at the old tree. It notes there that a commit is
// being tried, with the marks that a rollback's own catch-up will start from.
func (r *run) announce(ctx context.Context, marks keeper.Marks) error {
	from, to := r.from(), r.to()
	back, err := to.Marks(ctx, slices.Collect(maps.Keys(marks)))
	if err != nil {
		return err
	}
	// The new tree's lock must have held to the end too. A write shows that.
	if err := to.Guarded(cleanupGuard).Update(ctx, func() ([]keeper.Op, error) {
		return []keeper.Op{keeper.Set(to.lockNode, r.owner(), keeper.AnyVersion)}, nil
	}); err != nil {
		return err
	}
	guarded := *from
	guarded.Tree = from.Guarded(cleanupGuard)
	return guarded.change(ctx, func(h *s3queue.Hold) ([]keeper.Op, error) {
		h.Stage = s3queue.HoldCommitting
		if err := r.stillFenced(ctx, from); err != nil {
			return nil, err
		}
		return from.marking(ctx, back)
	})
}

func (r *run) stillFenced(ctx context.Context, s *side) error {
	nodes, err := s.GetMany(ctx, []string{s3queue.MetadataNode, s3queue.ProcessingNode})
	if err != nil {
		return err
	}
	if len(nodes) != 1 || nodes[0].Path != s3queue.MetadataNode {
		return plan.Refuse("Find out who changed it, then run this again", "%s lost its fence or its metadata in the middle of the cutover", s.Location)
	}
	if changes := s3queue.MetadataChanges([]byte(r.job.Metadata), nodes[0].Data); len(changes) > 0 {
		return plan.Refuse("Undo this plan with keepermig rollback, then make a new one", "the plan is stale: the metadata of %s changed: %s", s.Location, strings.Join(changes, "; "))
	}
	return nil
}

// clearStop notes on a tree that its cutover is over.
func (r *run) clearStop(ctx context.Context, s *side, stage s3queue.HoldStage) error {
	return s.change(ctx, func(h *s3queue.Hold) ([]keeper.Op, error) {
		h.Stage, h.Stopped = stage, time.Time{}
		return nil, nil
	})
}
