package live

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/keepermig/keepermig/internal/base/wait"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// cleanupGuard holds only while the cleanup lock is ours: we write to it once,
// and servers leave theirs at version 0. The lock is ephemeral, as theirs are.
var cleanupGuard = keeper.Check(s3queue.CleanupLockNode, 1)

func (t *lockedTree) cleanupOwner() []byte { return []byte("keepermig " + t.planID) }

// stopEviction takes the cleanup lock. It calls waiting while a server has it.
func (t *lockedTree) stopEviction(ctx context.Context, waiting func(time.Duration)) error {
	t.evictionStopped = true
	owner := t.cleanupOwner()
	take := []keeper.Op{
		keeper.CreateEphemeral(s3queue.CleanupLockNode, owner), keeper.Set(s3queue.CleanupLockNode, owner, 0),
	}
	return t.Update(ctx, func() (ops []keeper.Op, err error) {
		err = wait.Poll{Every: pollEvery, Report: waiting}.Until(ctx, func() (bool, error) {
			var n keeper.Node
			now, err := t.ReadAhead(ctx, keeper.HabitOf(s3queue.CleanupLockNode))
			if err == nil {
				n, err = now.Get(ctx, s3queue.CleanupLockNode)
			}
			switch {
			case errors.Is(err, keeper.ErrNoNode):
				ops, err = take, nil
			case bytes.Equal(n.Data, owner):
				// It is a killed run's, or that of a session of ours that is about to end.
				ops = append([]keeper.Op{keeper.Delete(n.Path, n.Stat.Version)}, take...)
			}
			return ops != nil, err
		})
		return ops, err
	})
}

func (t *lockedTree) resumeEviction(ctx context.Context) {
	if !t.evictionStopped {
		return
	}
	t.evictionStopped = false
	_ = t.Update(ctx, func() ([]keeper.Op, error) {
		n, err := t.Get(ctx, s3queue.CleanupLockNode)
		if err != nil || !bytes.Equal(n.Data, t.cleanupOwner()) {
			return nil, err
		}
		return []keeper.Op{keeper.Delete(n.Path, n.Stat.Version)}, nil
	})
}
