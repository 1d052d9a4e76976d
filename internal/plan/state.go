package plan

import (
	"slices"

	"github.com/keepermig/keepermig/s3queue"
)

// Placement is where a table is now. Its Name is empty if it does not exist.
type Placement struct {
	Name, UUID string
	// Table is nil while it is detached.
	Table *s3queue.Table
}

// TableState is a planned table and its successor on one replica.
type TableState struct {
	Table
	// On is nil if the table's replica was not surveyed.
	On       *s3queue.Replica
	Old, New Placement
}

// ViewOn names a view that reads from one of the two tables, or would once that is attached.
func (t TableState) ViewOn(p Placement) string {
	if p.Table != nil && len(p.Table.Views) > 0 {
		return p.Table.Views[0]
	}
	if p.Table != nil || t.On == nil {
		return ""
	}
	for _, dormant := range t.On.Dormant {
		if dormant.UUID == p.UUID && dormant.View != "" {
			return dormant.View
		}
	}
	return ""
}

// State is a job's position, worked out from a survey alone.
type State struct {
	Stage Stage
	// KnownFinished says that the journal or this run knows the job to be finished. Only a rollback's check gets it.
	KnownFinished  bool
	Survey         s3queue.Survey
	Source, Target s3queue.Queue
	Tables         []TableState
}

// Replica finds the table's server in a survey, or returns nil. Addresses differ
// between machines and host names change with pods, so each is only evidence.
func (t Table) Replica(s s3queue.Survey) *s3queue.Replica {
	var best *s3queue.Replica
	bestScore := 0
	for i, r := range s.Replicas {
		sameServer, sameDatabase := t.ServerUUID != "" && r.ServerUUID == t.ServerUUID,
			slices.Contains(r.Databases, t.DatabaseUUID)
		sameHost := (r.Host == t.Host || r.FQDN == t.Host) && r.ServerUUID == t.ServerUUID
		sameAddress := r.Address == t.Address
		if !sameServer && (!sameHost || (!sameDatabase && !sameAddress)) {
			continue
		}
		score := 1
		for _, evidence := range []bool{sameDatabase, sameHost, sameAddress} {
			score *= 2
			if evidence {
				score++
			}
		}
		if score > bestScore {
			best, bestScore = &s.Replicas[i], score
		}
	}
	// For this table, the server is then one that has no PAUSE.
	if best != nil && best.CanPause && !best.CanPauseIn(t.Database) {
		best = new(*best)
		best.CanPause = false
	}
	return best
}

// Locate works out where the job is. The survey must cover its trees.
func (j Job) Locate(s s3queue.Survey) State {
	st := State{Survey: s, Source: s.Queue(j.Source), Target: s.Queue(j.Target)}
	for _, t := range j.Tables {
		st.Tables = append(st.Tables, j.locateTable(t, st))
	}
	judged := st
	// Any replica that has run the log shows what the others will.
	if j.Replication != nil {
		if answering := st.Answering(); len(answering.Tables) > 0 {
			judged = answering
		}
	}
	st.Stage = j.stage(&judged)
	return st
}

func (j Job) locateTable(t Table, st State) TableState {
	ts := TableState{Table: t, On: t.Replica(st.Survey)}
	if ts.On == nil {
		return ts
	}
	ts.Table = t.afterUpgrade(ts.On)
	// A table that has been made anew on the tree that has the queue is as good as the one that was there.
	returned := j.HoldOn(st.Source).Received
	place := func(p Placement, on func(*s3queue.Queue) bool) {
		switch {
		case p.UUID == t.UUID:
			ts.Old = p
		case t.Spare == "":
		case p.Name == t.Spare, p.Name == t.Name && ts.New.Name == "" && on(&st.Target):
			ts.New = p
		case p.Name == t.Name && returned && ts.Old.Name == "" && on(&st.Source):
			ts.Old = p
		}
	}
	for i := range ts.On.Tables {
		if other := &ts.On.Tables[i]; other.Database == t.Database {
			place(Placement{other.Name, other.UUID, other}, func(q *s3queue.Queue) bool {
				return other.Location == q.Location
			})
		}
	}
	for _, other := range ts.On.Dormant {
		if other.Database == t.Database && !other.Dropped {
			place(Placement{Name: other.Name, UUID: other.UUID}, func(q *s3queue.Queue) bool {
				// Where a DETACH takes a table out of the registry, only our own note shows whose it is.
				return (ts.On.Traits.HidesOwners && j.HoldOn(*q).Received) ||
					slices.ContainsFunc(q.Entries(), func(e s3queue.Registration) bool { return e.Table == other.UUID })
			})
		}
	}
	return ts
}

// HoldOn returns the job's own hold on a tree, or the zero Hold.
func (j Job) HoldOn(q s3queue.Queue) s3queue.Hold {
	if q.Hold == nil {
		return s3queue.Hold{}
	}
	return q.Hold.Of(j.PlanID)
}
