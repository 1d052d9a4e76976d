package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// OwnersAreKnown refuses unless the plan accounts for every table that uses the source, or could come back to it.
func (c Checker) OwnersAreKnown() error {
	return First(c.sourceOwners, c.MembersArePlanned, c.noneJoined)
}

func (c Checker) sourceOwners() error {
	if err := c.owners(c.State.Source, func(t TableState) Placement { return t.Old }, c.LeftBehind); err != nil {
		return err
	}
	if err := c.noDetachedNamesake(); err != nil {
		return err
	}
	for _, t := range c.State.Tables {
		// A table enters a tree that the job has built only once it is attached again.
		if t.Old.Table != nil && c.State.Source.HasRegistry && !c.Builds() &&
			!slices.ContainsFunc(c.State.Source.Entries(), t.Old.Table.Registered) {
			return fault.Refuse("Check that --keeper names the ensemble and root that the server uses; "+
				"if it does, detach and attach the table",
				"%s on %s is not in the registry of %s, so that may not be the tree that it uses",
				t.FullName(), t.Host, c.Source)
		}
	}
	for _, entry := range c.LeftBehind {
		if slices.Contains(c.State.Source.Polling, entry) {
			return fault.Refuse("Add it with --clickhouse and make a new plan; "+
				"if it died a moment ago, wait until its Keeper session ends",
				"%s was to be left behind, but it is polling %s", entry.Host, c.Source)
		}
		if slices.ContainsFunc(c.State.Survey.Replicas, func(r s3queue.Replica) bool {
			return r.Wrote(entry) && r.Has(entry.Table)
		}) {
			return c.StalePlan("%s was to be left behind, but it answers", entry.Host)
		}
		if claims := c.claimsOf(entry.Host); claims > 0 && c.Migrates() {
			return ClaimsLeftBehind(c.Source, claims, entry.Host)
		}
	}
	return nil
}

// noDetachedNamesake is for a server that shows a detached table in no registry. There only its name says
// that it is a replica of the queue.
func (c Checker) noDetachedNamesake() error {
	for _, r := range c.State.Survey.Replicas {
		isPlanned := slices.ContainsFunc(c.State.Tables, func(t TableState) bool { return t.On.Address == r.Address })
		if !r.Traits.HidesOwners || isPlanned {
			continue
		}
		for _, d := range r.Dormant {
			// A Replicated database lists its own replicas, and this job's DETACH reaches those of its other shards.
			isInSameDatabase := c.Replication != nil && d.UUID == c.Tables[0].UUID
			isNamesake := slices.ContainsFunc(c.Tables, func(t Table) bool { return t.FullName() == d.FullName() })
			if !d.Dropped && isNamesake && !isInSameDatabase {
				return fault.Refuse("Attach it and make a new plan, or attach it and drop it with SYNC",
					"%s is detached on %s, which is not in the plan. This release takes a detached table out of "+
						"the registry, so it may well use %s", d.FullName(), r.Host, c.Source)
			}
		}
	}
	return nil
}

// claimsOf counts the claims of a host that is none of the replicas that answer.
func (c Checker) claimsOf(host string) (count int) {
	if slices.ContainsFunc(c.State.Survey.Replicas, func(r s3queue.Replica) bool { return r.Host == host }) {
		return 0
	}
	for _, claim := range c.State.Source.Claims {
		if claim.Host == host && claim.Blocks() {
			count++
		}
	}
	return count
}

// ClaimsLeftBehind is the refusal for claims that may be those of a replica that is left behind.
func ClaimsLeftBehind(tree s3queue.Location, claims int, host string) error {
	return fault.Refuse(text.Hintf("Bring it back; or, if it is gone for good: %s",
		s3queue.CleanByName(tree).With("--only abandoned-claim --older-than 0s --forget-host "+text.Shell(host))),
		"%s still has %s, and %s, which is left behind, may be alive and reading",
		tree, text.Count(claims, "claim"), host)
}

// notInThePlan is the refusal for a table that shares a tree with the job's tables.
func notInThePlan(t s3queue.Table, q s3queue.Queue) error {
	if t.Traits.HidesOwners && q.Hold != nil && !q.Open { // no registry showed it while it was away
		return fault.Refuse("On "+t.Host+", run DETACH TABLE "+ddl.Name(t.Database, t.Name)+
			". Run this command again without that replica, and then attach the table",
			"%s on %s is not in the plan, and has come to %s since that tree was fenced. It reads nothing there",
			t.FullName(), t.Host, q.Location)
	}
	return fault.Refuse("Select it too, with another --table, in a new plan",
		"%s on %s also uses %s and is not in the plan. "+
			"It would stay on the old tree, and every new file would arrive twice",
		t.FullName(), t.Host, q.Location)
}

// owners refuses unless every table on the tree, and every entry of its registry, is one of the job's own or is
// excused.
func (c Checker) owners(q s3queue.Queue, side func(TableState) Placement, excused []s3queue.Registration) error {
	ours := func(entry s3queue.Registration) bool {
		return slices.Contains(excused, entry) || slices.ContainsFunc(c.State.Tables, func(t TableState) bool {
			// A table that was dropped a moment ago may still be registered.
			return (side(t).UUID == entry.Table || t.UUID == entry.Table) && t.On.Wrote(entry)
		})
	}
	for _, t := range q.Tables {
		if !slices.ContainsFunc(excused, t.Registered) &&
			!slices.ContainsFunc(c.State.Tables, func(own TableState) bool {
				return own.On.Address == t.Address && side(own).UUID == t.UUID
			}) {
			return notInThePlan(t, q)
		}
	}
	entries, err := q.Registry.Entries()
	if err != nil {
		return fault.Refuse("Use a newer keepermig", "the registry of %s cannot be read: %v", q.Location, err)
	}
	for _, entry := range slices.Concat(entries, q.Polling) {
		if !entry.IsPin() && !ours(entry) {
			return c.stranger(q, entry)
		}
	}
	return nil
}

func (c Checker) stranger(q s3queue.Queue, entry s3queue.Registration) error {
	for _, r := range c.State.Survey.Replicas {
		if i := slices.IndexFunc(r.Dormant, func(t s3queue.DormantTable) bool { return t.Registered(entry) }); i >= 0 &&
			r.Wrote(entry) {
			return fault.Refuse("Attach it and make a new plan, or drop it with SYNC",
				"%s is also registered by %s.%s on %s, which is detached or being dropped. When that table comes "+
					"back, it would use the old tree", q.Location, r.Dormant[i].Database, r.Dormant[i].Name,
				r.Host)
		}
	}
	remedy := "Add it with --clickhouse, or pass --leave-behind " + entry.Host + " if it is down"
	if !c.Migrates() {
		remedy = "Add it with --clickhouse, or pass --forget-host " + entry.Host + " if it is gone for good"
	}
	asked := slices.ContainsFunc(c.State.Survey.Replicas, func(r s3queue.Replica) bool { return r.Wrote(entry) })
	switch table := c.State.Survey.TableOf(entry, q, s3queue.Criteria{}); {
	case table.Presence == s3queue.Absent:
		return fault.Refuse(
			text.Hintf("If its database is detached there, attach that. If the table no longer exists, remove its "+
				"entry: %s", s3queue.CleanByName(q.Location).With("--only ghost-registration")),
			"%s is also registered by %s (table %s), which does not show that table. When that table comes back, it "+
				"would use the old tree", q.Location, entry.Host, entry.Table)
	case table.Presence == s3queue.Unknown && asked:
		return fault.Refuse("First "+strings.Replace(table.Remedy.Text, "inspect", "plan", 1),
			"%s is also registered by %s (table %s), and %s. When that table comes back, it would use the old tree",
			q.Location, entry.Host, entry.Table, table.Why)
	}
	return fault.Refuse(remedy, "%s is also registered by %s (table %s), which is not among the replicas given. "+
		"It would go on reading from that tree, and files would arrive twice", q.Location, entry.Host, entry.Table)
}

// hasDeletedSource reports whether prune has got so far. Whatever is at that path now is someone else's.
func (c Checker) hasDeletedSource() bool {
	return c.State.Stage == Pruning && !c.HoldOn(c.State.Source).Binding()
}

// MayDropParkedTables refuses unless the old tables are still parked behind the source's fence, and no view reads from
// them.
func (c Checker) MayDropParkedTables() error {
	if c.hasDeletedSource() {
		return nil
	}
	if c.State.Source.Open {
		return fault.Refuse("Find out who lifted the fence, and whether rows arrived twice",
			"%s has a %s node again, so a table may be reading from it", c.Source, s3queue.ProcessingNode)
	}
	for _, t := range c.State.Tables {
		if t.Old.Name != "" && t.Old.Name != t.Spare {
			return fault.Refuse("Put the tables back as the cutover left them",
				"the old table on %s is now named %s, not %s",
				t.Host, t.Old.Name, t.Spare)
		}
		if view := t.ViewOn(t.Old); view != "" {
			return fault.Refuse("Point that view at the queue", "the view %s reads from the parked table %s on %s",
				view,
				t.Spare, t.Host)
		}
	}
	return nil
}

// mayDeleteSource refuses if a table other than the parked ones needs what prune would delete.
func (c Checker) mayDeleteSource() error {
	if c.hasDeletedSource() {
		return nil
	}
	// Where a table is expected back, prune keeps the skeleton from which it can join.
	if c.KeepsSkeleton(c.State) != "" {
		return HoldsOnlyItsQueue(c.State.Source)
	}
	return cmp.Or(HoldsOnlyItsQueue(c.State.Source), c.parkedOwners())
}

// parkedOwners is owners for a source that is fenced.
func (c Checker) parkedOwners() error {
	return c.owners(c.State.Source, func(t TableState) Placement { return t.Old },
		slices.Concat(c.LeftBehind, c.ofMembers(c.State.Source)))
}

func (c Checker) returnable() error {
	for _, t := range c.State.Tables {
		const otherWay = "then plan a migration the other way"
		if t.New.Name == "" {
			return fault.Refuse("Create it again with keeper_path = '"+t.KeeperPath+
				"', which goes on from where it was; prune; "+otherWay,
				"%s on %s has lost its successor", t.FullName(), t.Host)
		}
		if t.Old.Name == "" {
			return fault.Refuse("Prune, "+otherWay, "%s on %s has lost its old table", t.FullName(), t.Host)
		}
		if c.State.Stage == Moved && t.New.Table == nil {
			return fault.Refuse("Attach it, then run this again",
				"%s is detached on %s, and keepermig starts no queue that it has not stopped", t.FullName(), t.Host)
		}
		if c.State.Stage == Moved && t.New.Table.Deduplicates != t.Deduplicates {
			return c.deduplicationChanged(t)
		}
	}
	if err := c.LeftBehindAnswers(c.State); err != nil {
		return err
	}
	return First(
		c.progressCarriesBack,
		func() error {
			if c.State.Stage != Moved { // nothing but the progress may hold up a cutover that has begun
				return nil
			}
			return c.ChangeIsAllowed(true)
		},
		func() error { return HoldsOnlyItsQueue(c.State.Target) },
		func() error {
			return c.owners(c.State.Target, func(t TableState) Placement { return t.New }, c.ofMembers(c.State.Target))
		},
		c.parkedOwners,
		c.SuccessorsAreSound,
	)
}

// LeftBehindAnswers returns a refusal unless every table that was left behind is on a
// replica that answers. Only then can the source's fence be lifted: a table
// that has run behind it holds wrong caches, and must be detached first.
func (j Job) LeftBehindAnswers(st State) error {
	for _, entry := range j.LeftBehind {
		if j.Replication == nil && st.Source.Registry.Has(entry) &&
			!slices.ContainsFunc(st.Survey.Replicas, func(r s3queue.Replica) bool {
				return r.Wrote(entry) && (r.Has(entry.Table) || r.Blind == "")
			}) {
			return fault.Refuse(text.Hintf("Add it with --clickhouse once it is back, or carry on with %s",
				text.Keepermig("apply PLAN")),
				"%s was left behind and may be attached to %s. Lifting the fence under it would lose rows",
				entry.Host, j.Source)
		}
	}
	return nil
}
