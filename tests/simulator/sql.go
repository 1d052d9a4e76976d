package simulator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// servers is a process's apply.Replicas.
type servers struct{ *process }

func (s servers) at(address string) (*replica, error) {
	for _, r := range s.allReplicas() {
		if r.address == address && r.up && !r.away(s.now) {
			return r, nil
		}
	}
	return nil, fmt.Errorf("%s: %w", address, errNoAnswer)
}

type lease struct {
	servers
	on        *replica
	started   time.Time
	lapses    time.Time
	statement protocol.Statement
}

// Lease implements apply.Replicas.
func (s servers) Lease(
	ctx context.Context, t protocol.Table, statement protocol.Statement, length time.Duration,
) (apply.Lease, error) {
	r, err := s.at(t.Address)
	if err = errors.Join(err, context.Cause(ctx)); err != nil {
		return nil, err
	}
	// The server may take up to the slack to notice.
	late := time.Duration(s.random.Int64N(int64(apply.LeaseSlack)))
	return &lease{servers: s, on: r, started: r.started, lapses: s.now.Add(length + late), statement: statement}, nil
}

func (l *lease) Started() time.Time { return l.started }

func (l *lease) Close() {}

var errUnanswered = fmt.Errorf("the connection was lost; %w", protocol.ErrUnanswered)

func (l *lease) Send(context.Context) error {
	fate := l.point(Before, onReplica)
	// The workers of a run share the model's clock, so one that waits freezes the other.
	l.troubled = l.troubled || (l.yield != nil && l.now.After(l.lapses))
	err := errUnanswered
	arrive := func() error {
		if !l.on.up || !l.on.started.Equal(l.started) || (l.now.After(l.lapses) && !l.guards.NoLease) {
			return errUnanswered
		}
		return l.execute(l.on, l.statement)
	}
	switch {
	case fate == LostRequest || l.on.away(l.now):
	case fate == LostReply:
		_ = arrive()
	case fate == Late || fate == KillInFlight:
		l.later(nil, func() { _ = arrive() })
	case fate == Slow && !l.now.After(l.lapses):
		l.later(l.on, func() { _ = l.execute(l.on, l.statement) })
	default:
		err = arrive()
	}
	if fate == KillInFlight {
		l.die()
	}
	l.point(After, onReplica)
	return err
}

func rejected(format string, args ...any) error {
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), protocol.ErrRejected)
}

// execute is what a server does with a statement, whoever sent it and when.
func (p *process) execute(r *replica, s protocol.Statement) error {
	p.sent = append(p.sent, sentStatement{r.address, s.Verb})
	switch {
	case r.databaseDetached:
		return rejected("the database is not there")
	case s.Verb == protocol.Insert:
		p.fillHole(s)
		return nil
	case p.setup.Replicated && s.Verb != protocol.Pause && s.Verb != protocol.Start:
		return p.executeLogged(r, s)
	}
	return p.executeHere(r, &logEntry{Statement: s})
}

func (w *world) executeHere(r *replica, s *logEntry) error {
	if s.Verb.OnView() {
		return r.onView(s.Statement)
	}
	t := r.named(s.Name)
	switch creates := s.Verb == protocol.Clone || s.Verb == protocol.Create; {
	case creates && t != nil:
		return rejected("%s already exists", s.Name)
	case creates:
		return w.createSuccessor(r, s)
	case t == nil || t.attached == (s.Verb == protocol.Attach):
		return rejected("%s is not there to %s", s.Name, s.Verb)
	}
	switch s.Verb {
	case protocol.Pause:
		w.pause(t)
	case protocol.Start:
		t.paused = false
	case protocol.DeduplicationOff, protocol.DeduplicationOn:
		t.deduplicates, t.ddl = s.Verb == protocol.DeduplicationOn, ""
		if s.WithHashRing {
			t.hashRing = t.deduplicates
		}
	case protocol.HashRingOn:
		t.hashRing, t.ddl = true, ""
	case protocol.CarryBack:
		t.altered, t.ddl = true, ""
	case protocol.Detach:
		w.detach(t, "")
	case protocol.Drop:
		w.drop(t, "")
	case protocol.Attach:
		return w.attachIfKeeperAnswers(t)
	case protocol.Exchange:
		t.namedByHand = false
		return r.exchange(r.world.spareIn(s.SQL))
	}
	return nil
}

func (r *replica) onView(s protocol.Statement) error {
	switch exists := slices.Contains(r.placeholders, s.Name); {
	case s.Verb == protocol.CreateView && !exists:
		r.placeholders = append(slices.Clip(r.placeholders), s.Name)
	case s.Verb != protocol.CreateView && !exists:
		return rejected("the view is not there")
	case s.Verb == protocol.DropView:
		r.placeholders = slices.DeleteFunc(slices.Clone(r.placeholders), func(name string) bool {
			return name == s.Name
		})
	}
	return nil
}

// exchange swaps the names. The views stay with them, and each table with its tree.
func (r *replica) exchange(spare string) error {
	a, b := r.named(queueName), r.named(spare)
	if a == nil || b == nil || !a.attached || !b.attached {
		return rejected("a table is not there to exchange")
	}
	a.name, b.name = b.name, a.name
	return nil
}

func (w *world) attachIfKeeperAnswers(t *table) error {
	w.bind(t)
	if w.keepers[t.tree.ensemble].down(w.now) {
		return fmt.Errorf("the server cannot reach its Keeper: %w", errNoAnswer)
	}
	if w.guards.NoTombstone && t.tree.tombstone != nil {
		t.tree.remove()
	}
	if t.tree.exists && t.tree.metadata == "" {
		return rejected("the tree has no metadata, or is a tombstone")
	}
	if t.tree.exists && t.tree.isWidened() != t.widened {
		return rejected("the tree's metadata has other columns")
	}
	w.attach(t)
	return nil
}

func (w *world) createSuccessor(r *replica, s *logEntry) error {
	original := r.named(queueName)
	// The log has a clone written out.
	clones := s.Verb == protocol.Clone && s.uuid == ""
	if clones && (original == nil || !original.attached) {
		return rejected("there is no table to clone")
	}
	planned := r.world.plannedFor(r, s.Name)
	t := w.create(r, s.Name, planned.KeeperPath)
	s.uuid, t.widened = cmp.Or(s.uuid, planned.SuccessorUUID, t.uuid), w.setup.Job == Alter
	t.uuid = s.uuid
	if s.Verb == protocol.Clone && original != nil {
		t.deduplicates, t.hashRing, t.altered = original.deduplicates, original.hashRing, original.altered
	}
	if w.job().Conversion != nil {
		t.ordered, t.watermark = !w.setup.Ordered, watermarkOf(s.Watermark)
	}
	err := w.attachIfKeeperAnswers(t)
	if err != nil {
		r.tables = r.tables[:len(r.tables)-1]
	}
	return err
}

// Settle implements apply.Replicas.
func (s servers) Settle(ctx context.Context, t protocol.Table) error {
	s.point(Before, waiting)
	return s.await(ctx, t.Address, func(r *replica) bool {
		return !slices.ContainsFunc(s.onTheWay, func(d delivery) bool { return d.runningOn == r })
	})
}

func (s servers) await(ctx context.Context, address string, holds func(*replica) bool) error {
	for {
		r, err := s.at(address)
		if err = errors.Join(err, context.Cause(ctx)); err != nil || holds(r) {
			return err
		}
		s.pass(200 * time.Millisecond)
	}
}

// Drain implements apply.Replicas.
func (s servers) Drain(ctx context.Context, _ protocol.Side, batches protocol.Batches) error {
	s.point(Before, waiting)
	var running *batch
	looked := false
	err := s.await(ctx, batches.Tables[0].Address, func(r *replica) bool {
		t := r.named(queueName)
		if t != nil && !looked {
			running, looked = t.batch, true
		}
		return t == nil || t.batch == nil || (!batches.Paused && t.batch != running)
	})
	s.point(After, waiting)
	return err
}

// Vet implements apply.Replicas. Of its checks the model has the one that bears on rows.
func (s servers) Vet(context.Context, protocol.Vet, *protocol.Observed) error {
	s.point(Before, waiting)
	retried := s.current.open && s.lateFailures() != 0
	if s.setup.NoPause && !s.setup.DeduplicationOff && retried && !s.guards.NoRetryCheck {
		return fault.Refuse("Wait until the file is read", "a file is being retried, and there is no PAUSE")
	}
	for _, u := range s.bucket.uploads {
		u.failedUnvetted = u.failedUnvetted && (!s.current.open || !s.lateFailures().has(u.key))
	}
	return nil
}

// Vet implements apply.Cluster. The model has no grants.
func (p *process) Vet(context.Context, *s3queue.Survey, []plan.Job, bool) error { return nil }

// Open implements apply.Cluster.
func (p *process) Open(job *plan.Job, _ int) (apply.Trees, apply.Replicas) {
	own := p.of(job)
	return &trees{process: own, own: job}, servers{own}
}
