package plan

import (
	"slices"

	"github.com/keepermig/keepermig/s3queue"
)

// In a Replicated database one statement acts on every replica, now or whenever
// that is back. So the jobs on a table's trees, one for each shard, are run as one.

// Replication names the replicas of a job's database, in all its shards.
type Replication struct {
	// Members have a table in the plan. Down are left behind, and will replay the log.
	Members []s3queue.MemberName `json:"members"`
	Down    []s3queue.MemberName `json:"down,omitempty"`
}

// SharesStatements reports whether two jobs are on trees of one table in a Replicated database.
func (j Job) SharesStatements(other Job) bool {
	return j.Replication != nil && other.Replication != nil && j.Tables[0].UUID == other.Tables[0].UUID
}

// Groups gathers the indexes of the jobs that share their statements. Any other job is a group by itself.
func (p Plan) Groups() (groups [][]int) {
	for i, job := range p.Jobs {
		at := -1
		if job.Replication != nil {
			at = slices.IndexFunc(groups, func(group []int) bool { return job.SharesStatements(p.Jobs[group[0]]) })
		}
		if at < 0 {
			at, groups = len(groups), append(groups, nil)
		}
		groups[at] = append(groups[at], i)
	}
	return groups
}

// InReplicated reports whether a table is in a Replicated database.
func InReplicated(t s3queue.Table) bool { return t.DatabaseEngine == s3queue.ReplicatedEngine }

// HasTable reports whether the job has that table of a Replicated database, on whichever replica.
func (j Job) HasTable(t s3queue.Table) bool {
	return InReplicated(t) && slices.ContainsFunc(j.Tables, func(own Table) bool { return own.UUID == t.UUID })
}

// NoteMembers fills in the Replication of each job that has one.
func (p *Plan) NoteMembers(s s3queue.Survey) {
	for _, group := range p.Groups() {
		if p.Jobs[group[0]].Replication == nil {
			continue
		}
		replication := p.replicationOf(s, group)
		for _, i := range group {
			p.Jobs[i].Replication = replication
		}
	}
}

// replicationOf takes the other members for down only if just so many were left behind on the trees.
func (p Plan) replicationOf(s s3queue.Survey, group []int) *Replication {
	r, leftBehind := &Replication{}, 0
	for _, i := range group {
		for _, t := range p.Jobs[i].Tables {
			r.Members = append(r.Members, t.Member)
		}
		leftBehind += len(p.Jobs[i].LeftBehind)
	}
	first := p.Jobs[group[0]]
	members, _ := first.Members(s)
	for _, m := range members {
		if !slices.Contains(r.Members, m.Name) && r.HasShard(m.Name) {
			r.Down = append(r.Down, m.Name)
		}
	}
	if len(r.Down) != leftBehind || !first.Copies() {
		r.Down = nil
	}
	return r
}

// HasShard reports whether the plan has a table in a member's shard.
func (r Replication) HasShard(of s3queue.MemberName) bool {
	return slices.ContainsFunc(r.Members, func(name s3queue.MemberName) bool { return name.Shard() == of.Shard() })
}

// Members lists the replicas of the job's database, and reports whether that is known to be
// all of them. Where two servers differ on one, it is taken to be active, and as far behind as either says.
func (j Job) Members(s s3queue.Survey) (members []s3queue.Member, all bool) {
	total := 0
	for _, t := range j.Tables {
		r := t.Replica(s)
		if r == nil {
			continue
		}
		membership := r.Memberships[t.Database]
		total = max(total, membership.Total)
		for _, m := range membership.Members {
			at := slices.IndexFunc(members, func(known s3queue.Member) bool { return known.Name == m.Name })
			if at < 0 {
				at, members = len(members), append(members, m)
			}
			members[at].Active, members[at].Behind = members[at].Active || m.Active, max(members[at].Behind, m.Behind)
		}
	}
	return members, total > 0 && len(members) >= total
}

// WithMembers returns the plan with the tables of the replicas that have come back to a Replicated
// database, or been added to it, since it was made. They have followed its statements by themselves.
func (p Plan) WithMembers(s s3queue.Survey) Plan {
	p.Jobs = slices.Clone(p.Jobs)
	for _, group := range p.Groups() {
		if p.Jobs[group[0]].Replication == nil {
			continue
		}
		replication := *p.Jobs[group[0]].Replication
		for _, i := range group {
			p.Jobs[i].Replication = &replication
			for r := range s.Replicas {
				p.Jobs[i].takeIn(&s.Replicas[r], s)
			}
		}
	}
	return p
}

func (j *Job) takeIn(r *s3queue.Replica, s s3queue.Survey) {
	t := j.Tables[0]
	self := r.Memberships[t.Database].Self
	if self == "" || slices.Contains(j.Replication.Members, self) || !j.isOn(r, s) {
		return
	}
	t.Host, t.Address = r.Host, r.Address
	t.ServerUUID, t.DatabaseUUID = r.ServerUUID, r.DatabaseUUIDs[t.Database]
	t.Member, t.CanPause, t.Joined = self, r.CanPauseIn(t.Database), true
	j.Tables = append(slices.Clip(j.Tables), t)
	j.LeftBehind = slices.DeleteFunc(slices.Clone(j.LeftBehind), r.Wrote)
	j.Replication.Members = append(slices.Clip(j.Replication.Members), self)
	j.Replication.Down = slices.DeleteFunc(slices.Clone(j.Replication.Down), func(name s3queue.MemberName) bool {
		return name == self
	})
}

// isOn reports whether a server has the planned table on the job's source, attached or not. A replica that was created
// while a rollback had that table detached has only the table on the target, and counts too.
func (j Job) isOn(r *s3queue.Replica, s s3queue.Survey) bool {
	uuid, target := j.Tables[0].UUID, s.Queue(j.Target)
	if j.HoldOn(target).Stopping() && slices.ContainsFunc(target.Entries(), r.Wrote) {
		return true
	}
	return r.Has(uuid) && slices.ContainsFunc(s.Queue(j.Source).Entries(), func(e s3queue.Registration) bool {
		return e.Table == uuid && r.Wrote(e)
	})
}

// Answering returns the state without the tables whose replicas were not surveyed.
func (st State) Answering() State {
	st.Tables = slices.DeleteFunc(slices.Clone(st.Tables), func(t TableState) bool { return t.On == nil })
	return st
}
