package protocol

import (
	"cmp"
	"slices"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// followLog applies an effect of any shard to this shard too, as the log of their Replicated database would.
func (f *future) followLog(effect Effect) {
	if f.job.Replication == nil {
		return
	}
	switch e := effect.(type) {
	case Send:
		if e.Logged {
			f.dropOutOfSight(e.Scripts[0].Statements)
			f.executeEverywhere(e.Scripts[0].Statements)
			f.catchUpMembers(1)
		}
	case AwaitLog, Wait:
		f.catchUpMembers(0)
	}
}

func (f *future) executeEverywhere(statements []Statement) {
	// The replicas of the plan file come first.
	var first *s3queue.Replica
	for i, t := range f.job.Tables {
		r := t.Replica(f.now)
		if r == nil {
			continue
		}
		first = cmp.Or(first, r)
		for _, s := range statements {
			if !isReadyFor(r, t, s) {
				f.startAfresh(r, *first)
				break
			}
			f.execute(Table{Index: i, Host: r.Host, Address: r.Address, Database: t.Database}, s)
		}
	}
}

// dropOutOfSight unregisters a dropped table on the replicas that were not given, if all of those run the log.
func (f *future) dropOutOfSight(statements []Statement) {
	members, all := f.job.Members(f.now)
	if !all || slices.ContainsFunc(members, func(m s3queue.Member) bool { return !m.Active }) {
		return
	}
	for _, r := range f.now.Replicas {
		for _, t := range r.Tables {
			if slices.ContainsFunc(statements, func(s Statement) bool { return s.Verb == Drop && s.Name == t.Name }) {
				f.unregisterOutOfSight(t)
			}
		}
	}
}

func (f *future) unregisterOutOfSight(t s3queue.Table) {
	for side := range f.trees {
		q := &f.trees[side]
		for _, entry := range q.Entries() {
			inSight := slices.ContainsFunc(f.now.Replicas, func(r s3queue.Replica) bool { return r.Wrote(entry) })
			if entry.Table == t.UUID && !inSight {
				q.Registry = q.Registry.Without(entry)
			}
		}
	}
}

// isReadyFor is false for a replica that was created while the table of the statement was detached.
func isReadyFor(r *s3queue.Replica, planned plan.Table, s Statement) bool {
	isAttached := func(name string) bool {
		return slices.ContainsFunc(r.Tables, func(t s3queue.Table) bool {
			return t.Database == planned.Database && t.Name == name
		})
	}
	switch s.Verb {
	case Attach:
		return slices.ContainsFunc(r.Dormant, func(t s3queue.DormantTable) bool {
			return t.Database == planned.Database && t.Name == s.Name && !t.Dropped
		})
	case Exchange:
		return isAttached(s.Name) && isAttached(planned.Spare)
	}
	return s.Verb.OnView() || s.Verb == Clone || s.Verb == Create || isAttached(s.Name)
}

// startAfresh gives such a replica the tables of another, as its server will once it has given the statement up.
func (f *future) startAfresh(r *s3queue.Replica, like s3queue.Replica) {
	r.Tables, r.Dormant = nil, slices.Clone(like.Dormant)
	for _, t := range like.Tables {
		t.Host, t.Address, t.ServerUUID = r.Host, r.Address, r.ServerUUID
		f.add(r, t)
	}
}

// catchUpMembers lets the members that are active run the log, and leaves the others further behind.
func (f *future) catchUpMembers(entries int64) {
	database := f.job.Tables[0].Database
	for i := range f.now.Replicas {
		r := &f.now.Replicas[i]
		membership := r.Memberships[database]
		membership.Members = slices.Clone(membership.Members)
		for j := range membership.Members {
			if m := &membership.Members[j]; m.Active {
				m.Behind = 0
			} else {
				m.Behind += entries
			}
		}
		r.Memberships = map[string]s3queue.Membership{database: membership}
	}
}
