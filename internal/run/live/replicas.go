package live

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/base/wait"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/drain"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/planning/repair"
	"github.com/keepermig/keepermig/internal/planning/statement"
	"github.com/keepermig/keepermig/internal/planning/vet"
	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// replicas is the apply.Replicas of one job.
type replicas struct {
	servers *survey.Cluster
	job     *plan.Job
	// tag is the log_comment by which a run finds the statements of an earlier one.
	tag string

	mu sync.Mutex
	// revealed holds, by table, the statement that a successor is made from, with its secrets.
	revealed map[int]*ddl.Create
	// prepared holds, by name, the statements of a repair's present script, with their secrets.
	prepared map[string]clickhouse.Statement

	recent recent
}

func newReplicas(servers *survey.Cluster, job *plan.Job, number int) *replicas {
	tag := fmt.Sprintf("keepermig %s/%d", job.PlanID, number)
	// One shard's statement runs on all, and keeps its tag there.
	if job.Replication != nil {
		tag = fmt.Sprintf("keepermig %s/%s", job.PlanID, job.Tables[0].UUID)
	}
	if job.Repair != nil {
		tag = repair.Tag(job.Name())
	}
	return &replicas{servers: servers, job: job, tag: tag, revealed: map[int]*ddl.Create{}}
}

func (r *replicas) reveal(ctx context.Context, index int, address string) (*ddl.Create, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.revealed[index] != nil {
		return r.revealed[index], nil
	}
	t := r.job.Tables[index]
	revealed, err := vet.Statement(ctx, r.servers, *r.job, t, address)
	if hidden, is := errors.AsType[*clickhouse.Unrevealed](err); is {
		return nil, fault.Refuse("Give the table's CREATE statement with --secrets-from FILE",
			"this needs the secrets of %s on %s, which are hidden: %v", t.FullName(), t.Host, hidden)
	}
	r.revealed[index] = revealed
	return revealed, err
}

// sql returns the builder for a table. One that was left behind is like the first.
func (r *replicas) sql(t protocol.Table) (statement.Table, error) {
	if t.Index >= len(r.job.Tables) {
		return statement.For(*r.job, r.job.Tables[0])
	}
	return statement.For(*r.job, r.job.Tables[t.Index])
}

func (r *replicas) Lease(
	ctx context.Context, t protocol.Table, s protocol.Statement, length time.Duration,
) (apply.Lease, error) {
	sql, err := r.sql(t)
	if err != nil {
		return nil, err
	}
	l := &lease{
		statement: clickhouse.Statement{SQL: s.SQL}, tag: r.tag,
		hive: sql.Create.IsHivePartitioned() || sql.Successor.IsHivePartitioned(),
	}
	if s.Verb == protocol.Create {
		revealed, err := r.reveal(ctx, t.Index, t.Address)
		if err != nil {
			return nil, err
		}
		l.statement = clickhouse.Statement{SQL: sql.Rewrite(revealed, s.Watermark), Secrets: revealed.Secrets()}
	}
	if s.Verb == protocol.Insert {
		l.statement, l.hive = r.prepared[s.Name], false
	}
	l.statement.Logged = r.job.Replication != nil
	l.statement.FixesUUID = sql.FixesUUID() && (s.Verb == protocol.Create || s.Verb == protocol.Clone)
	l.Lease, err = r.servers.Replica(t.Address).Lease(ctx, length)
	return l, err
}

type lease struct {
	*clickhouse.Lease
	statement clickhouse.Statement
	tag       string
	hive      bool
}

// classified is an error that also matches its classes, and reads as it did.
type classified struct {
	error
	classes []error
}

func (m classified) Is(target error) bool { return slices.Contains(m.classes, target) }

func (m classified) Unwrap() error { return m.error }

func (l *lease) Send(ctx context.Context) error {
	switch err := l.Exec(ctx, l.tag, l.statement, l.hive); {
	case err == nil, errors.Is(err, clickhouse.ErrHidden):
		return err
	case clickhouse.Unanswered(err):
		return fmt.Errorf("%w; %w", err, protocol.ErrUnanswered)
	case clickhouse.Code(err) == clickhouse.CodeUnknownSetting:
		return classified{err, []error{protocol.ErrRejected, apply.ErrUnsupported}}
	case clickhouse.Rejected(err):
		return classified{err, []error{protocol.ErrRejected}}
	default:
		return err
	}
}

func (r *replicas) Settle(ctx context.Context, t protocol.Table) error {
	waiting := func(time.Duration) {
		r.servers.Log.Infof("%s: waiting for an earlier statement to end on %s", r.job.Name(), t.Host)
	}
	return wait.Poll{Every: pollEvery, Report: waiting}.Until(ctx, func() (bool, error) {
		busy, err := r.servers.Replica(t.Address).Busy(ctx, r.tag)
		return !busy, err
	})
}

func (r *replicas) LogPosition(ctx context.Context, t protocol.Table) (apply.LogPosition, error) {
	standing, err := r.servers.Replica(t.Address).LogPosition(ctx, t.Database)
	if err != nil {
		return apply.LogPosition{}, err
	}
	return apply.LogPosition{Reached: standing.Reached, End: standing.End}, nil
}

func (r *replicas) Drain(ctx context.Context, side protocol.Side, batches protocol.Batches) error {
	t, at := batches.Tables[0], side.Of(r.job)
	sql, err := r.sql(t)
	if err != nil {
		return err
	}
	err = drain.Queue{
		Server: r.servers.Replica(t.Address), Host: t.Host, Name: r.job.Tables[t.Index].FullName(),
		Engine: sql.Create.Engine,
		Tables: batches.UUIDs, At: at, Tree: r.servers.Keepers[at.Keeper].Tree(at.Path), Paused: batches.Paused,
	}.Await(ctx, func(waited time.Duration) {
		r.servers.Log.Infof("%s: %s is still finishing a batch, after %s", r.job.Name(), t.Host, text.Duration(waited))
	})
	if err == nil {
		r.recent.gather(ctx, r.servers.Replica(t.Address), sql.Create.Engine, at)
	}
	return err
}

func (r *replicas) Vet(ctx context.Context, e protocol.Vet, o *protocol.Observed) error {
	s := o.Survey
	if err := op.Vet(ctx, r.servers, &s, []plan.Job{*r.job}, vet.Intent{Undo: e.Undo, StopTag: r.tag}); err != nil {
		return err
	}
	if err := plan.Permitted(slices.Concat(s.Queue(r.job.Source).Tables, s.Queue(r.job.Target).Tables)); err != nil {
		return err
	}
	for i := 0; e.KeepsSecrets && i < len(o.Tables); i++ {
		if _, err := r.reveal(ctx, i, o.Tables[i].On.Address); err != nil {
			return err
		}
	}
	return nil
}

// recent gathers the files that the servers have read since a copy was last compared
// whole. Their caches say which, but only until the tables are detached. It is a
// hint: one that is short costs a listing, and no row.
type recent struct {
	mu sync.Mutex
	// since is when that comparison began, or zero if there was none.
	since time.Time
	names []string
}

func (r *recent) reset(since time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.since, r.names = since, nil
}

func (r *recent) gather(ctx context.Context, server *clickhouse.Replica, engine string, at s3queue.Location) {
	r.mu.Lock()
	since := r.since
	r.mu.Unlock()
	if since.IsZero() {
		return
	}
	_ = server.ReadWithin(ctx, engine, at, time.Since(since), func(key string) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.names = append(r.names, s3queue.NodeName(key))
	})
}
