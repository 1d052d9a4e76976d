package plan

import (
	"slices"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// loggable refuses unless the table of a Replicated database can be stopped with statements that every replica will
// run.
func (c Checker) loggable() error {
	if c.Replication == nil {
		return nil
	}
	first := c.State.Tables[0]
	for _, t := range c.State.Tables {
		switch {
		case t.UUID != first.UUID:
			return fault.Refuse("Give each queue a tree of its own first",
				"%s and %s on %s share %s, and one of them is in a Replicated database",
				first.FullName(), t.FullName(), t.Host, c.Source)
		case t.Member == "":
			return fault.Refuse("Check that the server reaches its Keeper, "+
				"and that our user may read the system tables",
				"%s does not show the replicas of the database %s", t.Host, t.Database)
		}
	}
	return c.stopsAlike()
}

// MembersArePlanned refuses unless the plan accounts for every replica of a Replicated database.
func (c Checker) MembersArePlanned() error {
	if c.Replication == nil {
		return nil
	}
	database := c.Tables[0].Database
	members, all := c.Members(c.State.Survey)
	if !all {
		return fault.Refuse("Give a replica of each replica group with --clickhouse, and check that each reaches "+
			"its Keeper",
			"no replica that answers lists all the replicas of the database %s", database)
	}
	for _, m := range members {
		switch down := slices.Contains(c.Replication.Down, m.Name); {
		case slices.Contains(c.Replication.Members, m.Name):
		case down && c.State.Stage.Committed():
			return fault.Refuse(text.Hintf("Add it with --clickhouse once it is back, or carry on with %s",
				text.Keepermig("apply PLAN")),
				"the replica %s of the database %s was left behind. "+
					"Once back, it would replay a DETACH on a tree that is open again, "+
					"and repeat the rows of the file that it was reading", m.Name, database)
		case down && m.Active:
			return c.StalePlan("the replica %s of the database %s was to be left behind, but it is active",
				m.Name, database)
		case !down:
			return c.otherMember(m)
		}
	}
	return nil
}

func (c Checker) otherMember(m s3queue.Member) error {
	remedy := "Add it with --clickhouse, and make the plan with --table " + c.Name() +
		", which takes every tree of the queue"
	switch {
	case !m.Active:
		remedy = "Wait until it is back; or, if it is gone for good, remove it with SYSTEM DROP DATABASE REPLICA"
	case c.State.Stage != NotStarted:
		remedy = "Add it with --clickhouse"
	case c.ToPlanAnotherMember != "":
		remedy = c.ToPlanAnotherMember
	}
	return fault.Refuse(remedy,
		"the database %s also has the replica %s, which is not in the plan. Every statement on %s would run there too",
		c.Tables[0].Database, m.Name, c.Name())
}

// noneJoined refuses a plan if a replica has joined the database since it was made. A later run might not be given that
// replica, and so could not end its pause.
func (c Checker) noneJoined() error {
	if i := slices.IndexFunc(c.Tables, func(t Table) bool { return t.Joined }); i >= 0 {
		return c.StalePlan("%s has come to the database %s since it was made", c.Tables[i].Host, c.Tables[i].Database)
	}
	return nil
}

// ofMembers lists a tree's entries for the job's own tables, whichever replica of their Replicated database wrote them.
func (c Checker) ofMembers(q s3queue.Queue) []s3queue.Registration {
	if c.Replication == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Concat(q.Entries(), q.Polling), func(entry s3queue.Registration) bool {
		return !slices.ContainsFunc(c.State.Tables, func(t TableState) bool {
			return entry.Table == t.UUID || entry.Table == t.New.UUID
		})
	})
}
