package plan

import (
	"slices"

	"github.com/keepermig/keepermig/s3queue"
)

// loggable holds if the table of a Replicated database can be stopped with statements that every replica will run.
func (c checker) loggable() error {
	if c.Replication == nil {
		return nil
	}
	first := c.st.Tables[0]
	for _, t := range c.st.Tables {
		switch {
		case t.UUID != first.UUID:
			return Refuse("Give each queue a tree of its own first",
				"%s and %s on %s share %s, and one of them is in a Replicated database",
				first.FullName(), t.FullName(), t.Host, c.Source)
		case t.Member == "":
			return Refuse("Check that the server reaches its Keeper, "+
				"and that our user may read the system tables",
				"%s does not show the replicas of the database %s", t.Host, t.Database)
		}
	}
	return c.stopsAlike()
}

// members holds if the plan accounts for every replica of a Replicated database.
func (c checker) members() error {
	if c.Replication == nil {
		return nil
	}
	database := c.Tables[0].Database
	members, all := c.Members(c.st.Survey)
	if !all {
		return Refuse("Give a replica of each replica group with --clickhouse, and check that each reaches its Keeper",
			"no replica that answers lists all the replicas of the database %s", database)
	}
	for _, m := range members {
		switch down := slices.Contains(c.Replication.Down, m.Name); {
		case slices.Contains(c.Replication.Members, m.Name):
		case down && c.st.Stage.Committed():
			return Refuse("Add it with --clickhouse once it is back, or carry on with keepermig apply PLAN",
				"the replica %s of the database %s was left behind. "+
					"Once back, it would replay a DETACH on a tree that is open again, "+
					"and repeat the rows of the file that it was reading", m.Name, database)
		case down && m.Active:
			return c.stale("the replica %s of the database %s was to be left behind, but it is active",
				m.Name, database)
		case !down:
			return c.otherMember(m)
		}
	}
	return nil
}

func (c checker) otherMember(m s3queue.Member) error {
	remedy := "Add it with --clickhouse, and make the plan with --table " + c.Name() +
		", which takes every tree of the queue"
	switch {
	case !m.Active:
		remedy = "Wait until it is back; or, if it is gone for good, remove it with SYSTEM DROP DATABASE REPLICA"
	case c.st.Stage != NotStarted:
		remedy = "Add it with --clickhouse"
	case c.Kind == KindReopen:
		remedy = "Detach the database on each replica, plan again, and attach it once that plan has run"
	}
	return Refuse(remedy,
		"the database %s also has the replica %s, which is not in the plan. Every statement on %s would run there too",
		c.Tables[0].Database, m.Name, c.Name())
}

// noneJoined keeps a replica that the plan file lacks from being paused, since a later run might not be given it.
func (c checker) noneJoined() error {
	if i := slices.IndexFunc(c.Tables, func(t Table) bool { return t.Joined }); i >= 0 {
		return c.stale("%s has come to the database %s since it was made", c.Tables[i].Host, c.Tables[i].Database)
	}
	return nil
}

// ofMembers lists a tree's entries for the job's own tables, whichever replica of their Replicated database wrote them.
func (c checker) ofMembers(q s3queue.Queue) []s3queue.Registration {
	if c.Replication == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Concat(q.Entries(), q.Polling), func(entry s3queue.Registration) bool {
		return !slices.ContainsFunc(c.st.Tables, func(t TableState) bool {
			return entry.Table == t.UUID || entry.Table == t.New.UUID
		})
	})
}

// movesWith holds if one CREATE can serve the job and the earlier ones on other trees of its table.
func (j Job) movesWith(earlier []Job, q s3queue.Queue) error {
	if !slices.ContainsFunc(q.Tables, inReplicated) {
		return nil
	}
	if j.Kind == KindJoin {
		return Refuse("Wait until it has run the database's log, which moves it too",
			"%s on %s was left behind, and its database is Replicated", j.Name(), j.Tables[0].Host)
	}
	first := j
	if i := slices.IndexFunc(earlier, func(other Job) bool {
		return slices.ContainsFunc(q.Tables, other.hasTable)
	}); i >= 0 {
		first = earlier[i]
	}
	switch {
	case first.Source.Keeper != j.Source.Keeper:
		return Refuse("Leave this queue out", "the trees of %s are on different Keepers, %s and %s", j.Name(),
			first.Source, j.Source)
	case first.Source != j.Source && j.Kind == KindConvert:
		return Refuse("Move the queue as it is, without --mode",
			"%s has several trees, each with a watermark of its own, "+
				"and in a Replicated database one CREATE would give them all the same", j.Name())
	case first.Source != j.Source && first.Target == j.Target,
		slices.ContainsFunc(j.Tables, func(t Table) bool { return t.KeeperPath != first.Tables[0].KeeperPath }):
		macro := "{shard}"
		if first.Tables[0].Member.Shard() == j.Tables[0].Member.Shard() {
			macro = "{replica}"
		}
		if j.Kind == KindAlter {
			return Refuse("Give the file's keeper_path a macro that tells them apart, such as "+macro,
				"%s has several trees, and in a Replicated database one keeper_path must give each a target of its "+
					"own", j.Name())
		}
		return Refuse("Give --to-path with a macro that tells its trees apart, as in /clickhouse/s3queue/"+macro+"/"+
			j.Tables[0].Name,
			"%s has several trees, and in a Replicated database one keeper_path must give each a target of its own",
			j.Name())
	}
	return nil
}
