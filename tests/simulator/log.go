package simulator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// This file is a Replicated database. Its log is on the default Keeper.

const sessionTimeout = 2 * time.Second

type ddlLog struct {
	entries []logEntry
	// tables and placeholders are the shared metadata, from which a new replica starts. It lacks what is detached.
	tables       []table
	placeholders []string
	// grown says that a replica has been added, which makes a plan stale.
	grown bool
}

// logEntry is a statement that has worked on the server that it was sent to.
type logEntry struct {
	protocol.Statement
	// uuid is that of the table that it has created.
	uuid string
}

// member is a replica's part in the database.
type member struct {
	// reached counts the entries that it has run.
	reached                 int
	stuckUntil, sessionEnds time.Time
	// unlisted says that keepermig is not given it.
	unlisted bool
}

func (l *ddlLog) share(r *replica) {
	l.tables, l.placeholders = nil, r.placeholders
	for _, t := range r.tables {
		if t.attached {
			l.tables = append(l.tables, *t)
		}
	}
}

func (w *world) logIsDown() bool { return w.keepers[s3queue.DefaultKeeper].down(w.now) }

// executeLogged has the server catch up first, as every entry must run in its turn.
func (w *world) executeLogged(r *replica, s protocol.Statement) error {
	r.stuckUntil = time.Time{}
	for ran := !w.logIsDown(); ran; {
		ran = w.runNextEntry(r)
	}
	if w.logIsDown() || r.reached < len(w.log.entries) {
		return fmt.Errorf("the database's log cannot be written: %w", errNoAnswer)
	}
	entry := logEntry{Statement: s}
	if err := w.executeHere(r, &entry); err != nil {
		return err
	}
	w.log.entries = append(w.log.entries, entry)
	w.log.share(r)
	r.reached++
	return nil
}

// replay runs some of the log, so that the tables read on between two entries. It reports whether any is left.
func (w *world) replay(r *replica) (behind bool) {
	if w.logIsDown() || w.now.Before(r.stuckUntil) || r.databaseDetached {
		return false
	}
	for w.random.IntN(4) != 0 {
		if !w.runNextEntry(r) {
			return false
		}
	}
	return r.reached < len(w.log.entries)
}

// runNextEntry tries an entry again and again if a Keeper is down.
// After one that can never work, the replica starts afresh.
func (w *world) runNextEntry(r *replica) (ran bool) {
	if r.reached == len(w.log.entries) || r.databaseDetached {
		return false
	}
	entry := w.log.entries[r.reached]
	switch err := w.executeHere(r, &entry); {
	case errors.Is(err, protocol.ErrRejected) && r.inPlan && !w.misled:
		w.failf("%s cannot run the log's %s: %v", r.host, entry.Verb, err)
		return false
	case errors.Is(err, protocol.ErrRejected):
		w.takeSharedMetadata(r)
	case err != nil:
		return false
	default:
		r.reached++
	}
	return true
}

func (w *world) takeSharedMetadata(r *replica) {
	for _, own := range r.tables {
		i := slices.IndexFunc(w.log.tables, func(t table) bool { return t.uuid == own.uuid })
		if i >= 0 && own.attached {
			shared := w.log.tables[i]
			own.name, own.deduplicates, own.hashRing, own.ddl = shared.name, shared.deduplicates, shared.hashRing, ""
		} else {
			w.drop(own, "")
		}
	}
	for _, shared := range w.log.tables {
		if r.named(shared.name) == nil {
			t := w.create(r, shared.name, shared.keeperPath)
			t.uuid, t.ordered, t.watermark, t.altered = shared.uuid, shared.ordered, shared.watermark, shared.altered
			t.widened, t.deduplicates, t.hashRing = shared.widened, shared.deduplicates, shared.hashRing
			w.attach(t)
		}
	}
	r.placeholders, r.reached = w.log.placeholders, len(w.log.entries)
}

// addMember creates a replica, which keepermig may or may not be given from now on.
func (w *world) addMember() {
	const mostReplicas = 4
	meddled := slices.ContainsFunc(w.replicas, func(r *replica) bool { return r.stoppedBy != "" })
	if w.setup.Replicated && len(w.replicas) < mostReplicas && !meddled && !w.logIsDown() &&
		!w.keepers["aux"].down(w.now) {
		r := w.addReplica(false)
		w.log.grown, w.isMeddledWith = true, true
		r.unlisted = w.random.IntN(2) == 0
		w.excuseStartOnLostTree()
		w.takeSharedMetadata(r)
	}
}

func (r *replica) memberName() s3queue.MemberName {
	return s3queue.MemberName(r.world.place + "|" + r.host)
}

func (w *world) memberships(self *replica) map[string]s3queue.Membership {
	if w.logIsDown() {
		return nil
	}
	m := s3queue.Membership{Self: self.memberName()}
	for _, r := range w.allReplicas() {
		active := (r.up && !r.databaseDetached) || w.now.Before(r.sessionEnds)
		m.Members = append(m.Members,
			s3queue.Member{Name: r.memberName(), Active: active, Behind: int64(len(w.log.entries) - r.reached)})
	}
	m.Total = len(m.Members)
	return map[string]s3queue.Membership{database: m}
}

// LogPosition implements apply.Replicas.
func (s servers) LogPosition(ctx context.Context, t protocol.Table) (apply.LogPosition, error) {
	s.point(Before, waiting)
	r, err := s.at(t.Address)
	if err = errors.Join(err, context.Cause(ctx)); err != nil {
		return apply.LogPosition{}, err
	}
	if s.logIsDown() || r.databaseDetached {
		return apply.LogPosition{}, fmt.Errorf("the database's log cannot be read: %w", errNoAnswer)
	}
	s.lagged = slices.ContainsFunc(s.replicas, func(r *replica) bool { return r.reached < len(s.log.entries) })
	return apply.LogPosition{Reached: int64(1 + r.reached), End: int64(1 + len(s.log.entries))}, nil
}

// loggedDeeds are the operator's statements that the model passes on to every replica, and localDeeds what is none.
var (
	loggedDeeds = []Deed{DetachesWaiting, DropsWaiting, DetachesQueue, AttachesQueue, AltersQueue}
	localDeeds  = []Deed{
		Waits, EndsOutages, UploadsLateKey, QueriesWaiting, OpensCopy, ChangesMacro, RestartsReplica, DetachesDatabase,
		AttachesDatabase,
	}
)

// meddleInReplicated sends a statement only while all replicas would run it at once.
func (w *world) meddleInReplicated(deed Deed, r *replica) (done bool) {
	// An ATTACH that waits in the log is like a restart: after a changed macro it binds anew, with or without us.
	if deed == ChangesMacro && (r.reached < len(w.log.entries) || w.source().stopping() || w.target().stopping()) {
		return false
	}
	if slices.Contains(localDeeds, deed) {
		return w.meddle(deed, r)
	}
	lags := func(r *replica) bool {
		return !r.up || !r.inPlan || r.databaseDetached || r.reached < len(w.log.entries) ||
			r.macros["place"] == movedPlace
	}
	if !slices.Contains(loggedDeeds, deed) || len(w.worlds) > 1 || w.logIsDown() ||
		slices.ContainsFunc(w.replicas, lags) {
		return false
	}
	for _, r := range w.replicas {
		done = w.meddle(deed, r)
	}
	w.log.share(r)
	return done
}
