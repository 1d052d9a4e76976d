package vet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/base/wait"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/s3queue"
)

// A plan that stops a queue also starts it, and would so end a SYSTEM PAUSE or STOP of the operator's. No system table
// shows one. This file looks for its three signs: the statement in the server's log, a table that has ceased to poll,
// and a file that has waited too long. With no sign, the queue is taken to run.

// notPaused notes on a table a sign that someone else has paused it. Just before the stop it takes the time
// to see a pause of a moment ago.
func (v *vetting) notPaused(ctx context.Context, t *s3queue.Table) error {
	q := v.survey.Queue(t.Location)
	if !v.server.CanPauseIn(t.Database) || q.Mode == "" || len(t.MissingGrants)+len(t.Obstacles) > 0 {
		return nil
	}
	sign, err := v.signOfPause(ctx, *t, q)
	if sign != "" {
		t.Obstacles = append(t.Obstacles, s3queue.Obstacle{
			Cause: fmt.Sprintf("%s on %s seems to be paused: %s. This plan would start the queue again, and "+
				"keepermig starts no queue that it has not stopped", t.FullName(), t.Host, sign),
			Remedy: text.Hintf("When the queue may read again, run %s on %s and try again. "+
				"Other plans do work under keepermig's own pause; see %s",
				ddl.Unpause(text.SQLName(t.Database, t.Name)), t.Host, text.Keepermig("plan pause --help")),
		})
	}
	return err
}

func (v *vetting) signOfPause(ctx context.Context, t s3queue.Table, q s3queue.Queue) (string, error) {
	thorough := v.intent.StopTag != ""
	keepsMarker := len(t.Views) > 0 && t.Polling.KeepsMarker()
	polls := slices.ContainsFunc(q.Polling, t.Registered)
	if keepsMarker && (thorough || !polls) {
		var isFresh bool
		var err error
		if polls, isFresh, err = v.awaitMarker(ctx, t); err != nil || isFresh {
			return "", err
		}
	}
	log, err := v.pauseLog(ctx, false)
	// A SYSTEM START may not have been written yet, either.
	if _, _, paused := log.Paused(t); err == nil && (paused || thorough || (keepsMarker && !polls)) {
		log, err = v.pauseLog(ctx, true)
	}
	switch user, at, paused := log.Paused(t); {
	case paused:
		return fmt.Sprintf("system.query_log shows that %s paused or stopped it at %s", user, text.Time(at)), err
	case err != nil || log.Complete || polls:
		return "", err
	case keepsMarker:
		return "it has a view, and has ceased to poll its bucket", nil
	case thorough && len(t.Views) > 0 && q.Reads() && len(q.Claims) == 0:
		return v.overdueFile(ctx, t, q)
	}
	return "", nil
}

// pauseLog asks the server once for all its tables.
func (v *vetting) pauseLog(ctx context.Context, current bool) (clickhouse.PauseLog, error) {
	if log, asked := v.pauseLogs[current]; asked {
		return log, nil
	}
	log, err := v.replica.PauseLog(ctx, current)
	v.pauseLogs[current] = log
	return log, err
}

// awaitMarker looks for the marker of a table that never rests for long. A paused table takes that away at its next
// poll. So the marker is fresh once it has outlasted a rest, unless the table is still in a batch from before.
func (v *vetting) awaitMarker(ctx context.Context, t s3queue.Table) (polls, isFresh bool, err error) {
	const forOnePoll, forAFirstPoll = 200 * time.Millisecond, 3 * time.Second
	began := time.Now()
	if err := wait.Sleep(ctx, t.Polling.Max+forOnePoll); err != nil {
		return false, false, err
	}
	tasks, err := v.replica.Tasks(ctx, t.UUID)
	if err != nil {
		return false, false, err
	}
	inOldBatch := slices.ContainsFunc(tasks, func(task clickhouse.Task) bool {
		return task.Executing && task.Elapsed > time.Since(began)-forOnePoll
	})
	client, err := v.cluster.Keeper(ctx, t.Location.Keeper)
	if err != nil {
		return false, false, err
	}
	err = wait.Poll{Every: forOnePoll, Limit: forAFirstPoll}.Until(ctx, func() (bool, error) {
		q, err := tree.Read(ctx, client.Tree(t.Location.Path), t.Location, tree.Shape, nil)
		return slices.ContainsFunc(q.Polling, t.Registered), err
	})
	if errors.Is(err, wait.ErrLimit) {
		return false, false, nil
	}
	return err == nil, err == nil && !inOldBatch, err
}

// overdueFile names an unread object that is older than the table's longest rest.
// A bucket that we may not list shows none.
func (v *vetting) overdueFile(ctx context.Context, t s3queue.Table, q s3queue.Queue) (sign string, err error) {
	const forOnePoll = 3 * time.Second
	now, err := v.replica.Clock(ctx)
	if err != nil {
		return "", err
	}
	var overdue string
	_, unlisted := v.cluster.Standings(ctx, q, t, false, func(o bucket.Object, ledger *tree.Ledger) error {
		if overdue == "" && !o.Modified.IsZero() && now.Sub(o.Modified) > t.Polling.Max+forOnePoll &&
			ledger.Standing(o.Key) == tree.Waiting {
			overdue = o.Key
		}
		return nil
	})
	if unlisted != nil || overdue == "" {
		return "", context.Cause(ctx)
	}
	// It may have just woken up to a backlog.
	tasks, err := v.replica.Tasks(ctx, t.UUID)
	if err != nil || slices.ContainsFunc(tasks, func(task clickhouse.Task) bool { return task.Executing }) {
		return "", err
	}
	return fmt.Sprintf("it is idle, and %s has waited for longer than its longest rest of %s", overdue,
		text.Duration(t.Polling.Max)), nil
}
