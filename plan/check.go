package plan

import (
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/s3queue"
)

// Check returns a *Refusal unless the job can go forward safely from its state.
// It never looks at file counts, which change every second, nor at the job's
// own changes.
func (j Job) Check(st State) error {
	c := checker{j, st}
	if err := first(c.replicas, c.trees, c.inSight); err != nil {
		return err
	}
	switch {
	case st.Stage == Finished || st.Stage == Swapping || st.Stage == Returning || st.Stage == Returned:
		return nil
	case j.Kind == KindClean:
		return c.cleanable()
	case j.Kind == KindRestore || j.Kind == KindReopen:
		return c.restorable()
	case j.Kind == KindRelease:
		return first(c.unchanged, c.stoppable, c.open, c.sourceOwners, c.members, c.noneJoined, c.bound, c.permitted)
	case st.Stage == Moved || st.Stage == Pruning:
		return first(c.prunable, c.permitted)
	case j.Kind == KindJoin:
		return first(c.unchanged, c.stoppable, c.joinable, c.successors, c.bound, c.permitted)
	}
	return first(c.unchanged, c.stoppable, c.open, c.movable, c.mayAlter, c.sourceOwners, c.members, c.noneJoined,
		c.freeTarget, c.successors, c.bound, c.permitted)
}

// CheckCommit is the part of Check that still matters once the source is fenced.
// Whoever comes to the source then can read nothing from it.
func (j Job) CheckCommit(st State) error {
	c := checker{j, st}
	return first(c.replicas, c.trees, c.unchanged, c.freeTarget, c.successors, c.successorsBound)
}

// CheckRollback returns a *Refusal unless the job can be undone from its state.
// Before the commit point even a stale plan can be.
func (j Job) CheckRollback(st State) error {
	c := checker{j, st}
	switch {
	case st.Stage == Pruning || st.Stage == Finished:
		return j.NoWayBack()
	case st.Stage.Committed() && j.Kind == KindConvert:
		return Refuse("Carry on with keepermig apply PLAN --through prune",
			"%s is ordered now and keeps no record of single files, so going back would read them again", j.Name())
	case st.Stage.Committed() && j.Kind == KindJoin:
		return Refuse("Carry on with keepermig apply PLAN --through prune",
			"%s has joined the moved queue, and the old tree holds no progress to go back to", j.Name())
	case st.Stage.Committed():
		return first(c.replicas, c.trees, c.inSight, c.loggable, c.membersUntilFenced, c.returnable,
			c.bound, c.permitted)
	}
	return first(c.replicas, c.discardable, c.inSight, c.permitted)
}

// NoWayBack is the refusal of a rollback once prune has begun.
func (j Job) NoWayBack() error {
	remedy := "Plan a migration the other way: " + s3queue.MoveCommand(j.Name(), j.Source)
	if j.Kind == KindAlter || j.IsSecondCutover() {
		remedy = "Finish with apply --through prune; then plan alter with the earlier CREATE statement"
	}
	return Refuse(remedy, "%s cannot be rolled back, because prune has removed the old tables", j.Name())
}

func (c checker) membersUntilFenced() error {
	if c.st.Stage == Returning && !c.st.Target.Open {
		return nil
	}
	return c.members()
}

// discardable holds if the target is only a copy that nothing else has made use of.
func (c checker) discardable() error {
	if !c.Migrates() || c.Kind == KindJoin || c.st.Stage == Returned {
		return nil
	}
	for _, t := range c.st.Tables {
		if t.Old.Name == t.Spare {
			return Refuse(
				"Check that --keeper "+c.Target.Keeper+
					"=... names the ensemble and root that the plan was applied with",
				"%s has been swapped on %s, but %s shows no sign of this plan", t.FullName(), t.Host, c.Target)
		}
	}
	if c.HoldOn(c.st.Target).Binding() || c.HoldOn(c.st.Source).Seeding {
		return understood(c.st.Target)
	}
	return nil
}

type checker struct {
	Job
	st State
}

func first(checks ...func() error) error {
	for _, check := range checks {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

func (c checker) stale(format string, args ...any) error {
	remedy := "Make a new plan"
	switch {
	case c.IsSecondCutover() && c.st.Stage != NotStarted:
		remedy = "Run this again, which starts the second cutover afresh"
	case c.IsSecondCutover():
		remedy = "The queue is altered. Take it back to its own path with " + s3queue.MoveCommand(c.Name(), c.Target)
	case c.st.Stage.Committed():
		remedy = "Put that back, or prune and plan a migration the other way"
	case c.st.Stage != NotStarted:
		remedy = "Undo this plan with keepermig rollback PLAN, then make a new one"
	}
	return Refuse(remedy, "the plan is stale: "+format, args...)
}

func (c checker) replicas() error {
	for _, t := range c.st.Tables {
		if t.On == nil {
			return Refuse("Add it with --clickhouse, or wait until it answers",
				"the plan has %s on %s (%s), which is not among the replicas that answer",
				t.FullName(), t.Host, t.Address)
		}
	}
	return nil
}

func (c checker) trees() error {
	for _, q := range []s3queue.Queue{c.st.Source, c.st.Target} {
		if q.Unread != "" {
			return Refuse("Give that Keeper with --keeper NAME=HOST:PORT", "%s cannot be read: %s", q.Location,
				q.Unread)
		}
		if q.InMaintenance() && q.Hold.Plan != c.PlanID && c.st.Stage != Finished && c.st.Stage != Pruning {
			return Refuse("Finish that plan with apply --through prune, or undo it with rollback",
				"%s is held by plan %s", q.Location, q.Hold.Plan)
		}
	}
	return nil
}

func (c checker) inSight() error { return c.InSight(c.st) }

// InSight returns a *Refusal if a table uses one of the job's trees and Keeper
// shows nothing there, as it does when it was given with a wrong root.
func (j Job) InSight(st State) error {
	for _, t := range st.Tables {
		for _, side := range []struct {
			tree *s3queue.Queue
			used bool
		}{{&st.Source, t.Old.Name != ""}, {&st.Target, t.New.Name == t.Name}} {
			if q := side.tree; side.used && !q.Exists && q.RawMetadata == nil && q.Unread == "" {
				return Refuse("Check that --keeper "+q.Keeper+
					"=... names the ensemble and root that the servers mean; "+
					"if it does, see keepermig inspect, or drop by hand a table that is only parked there",
					"a table of %s on %s uses %s, but there is nothing at that path", j.Name(), t.Host, q.Location)
			}
		}
	}
	return nil
}

func (c checker) sameMetadata(q s3queue.Queue, ignore ...string) error {
	if changes := s3queue.MetadataChanges([]byte(c.Metadata), q.RawMetadata, ignore...); len(changes) > 0 {
		return c.stale("the metadata of %s changed: %s", q.Location, strings.Join(changes, "; "))
	}
	return nil
}

func (c checker) unchanged() error {
	for _, t := range c.st.Tables {
		now := t.Old.Table
		switch {
		case t.Old.Name == "":
			return c.stale("%s on %s was dropped or recreated; UUID %s is gone", t.FullName(), t.Host, t.UUID)
		case t.Old.Name != t.Name:
			return c.stale("%s on %s was renamed to %s", t.FullName(), t.Host, t.Old.Name)
		case now == nil && c.st.Stage != CuttingOver:
			return Refuse("Attach it, then run this again", "%s is detached on %s", t.FullName(), t.Host)
		case now == nil:
			continue
		case now.Location != c.Source:
			return c.stale("%s on %s now resolves to %s", t.FullName(), t.Host, now.Location)
		case !slices.Equal(now.Views, t.Views):
			return c.stale("the views of %s on %s were %v and are %v", t.FullName(), t.Host, t.Views, now.Views)
		case now.Deduplicates != t.Deduplicates && c.st.Stage != CuttingOver:
			return c.deduplicationChanged(t)
		}
		if diffs := c.changesTo(t); diffs != "" {
			return c.stale("the DDL of %s on %s changed: %s", t.FullName(), t.Host, diffs)
		}
	}
	return c.sameMetadata(c.st.Source)
}

// changesTo says how an attached table differs from the planned one.
func (c checker) changesTo(t TableState) string {
	if c.IsSecondCutover() {
		return c.changesToAltered(t)
	}
	return differences(t.DDL, t.Old.Table.DDL, offBehindFence(c.st.Source, t.Old.Table)...)
}

func (c checker) deduplicationChanged(t TableState) error {
	return c.stale("%s of %s on %s changed", ddl.DeduplicationSetting, t.FullName(), t.Host)
}

// offBehindFence names the hash ring, if it is off on a table of a fenced tree. An undo
// puts deduplication back behind the fence, and the ring only once that is lifted.
func offBehindFence(q s3queue.Queue, t *s3queue.Table) []string {
	if q.Open || t.HashRing || q.Hold == nil || !q.Hold.Stopping() {
		return nil
	}
	return []string{ddl.HashRingSetting}
}

// differences ignores what a drain writes into the DDL: deduplication_v2, and with it the hash ring.
func differences(before, after string, ignore ...string) string {
	if before == after {
		return ""
	}
	a, errBefore := ddl.Parse(before)
	b, errAfter := ddl.Parse(after)
	if errBefore != nil || errAfter != nil {
		return "it cannot be read"
	}
	drained := a.Setting(ddl.DeduplicationSetting) != "0" && b.Setting(ddl.DeduplicationSetting) == "0"
	if a.UsesHashRing() && (drained || b.UsesHashRing()) {
		ignore = append(ignore, ddl.HashRingSetting)
	}
	// No ALTER changes a table's arguments, and only one of two runs may have been able to see them.
	if a.HidesAddress() != b.HidesAddress() {
		ignore = append(ignore, ddl.EnginePart)
	}
	return strings.Join(a.Differences(b, append(ignore, ddl.DeduplicationSetting)...), "; ")
}

// stoppable holds if the tables can be detached and will attach again.
func (c checker) stoppable() error {
	if c.Mode != s3queue.Ordered && c.Mode != s3queue.Unordered {
		return Refuse("Leave this queue out",
			"%s is in %s mode, which keeps its progress in memory: a table that is recreated reads everything again",
			c.Name(), c.Mode)
	}
	for _, t := range c.st.Tables {
		now := t.Old.Table
		known := now != nil && (now.DatabaseEngine == "Atomic" || (inReplicated(*now) && c.Replication != nil))
		switch {
		case now == nil:
		case !known && c.Kind == KindReopen:
			return Refuse("Detach it on every replica, plan again, and attach it once that plan has run",
				"%s on %s is in a database with the %s engine, "+
					"and keepermig detaches only tables of Atomic and Replicated ones",
				t.FullName(), t.Host, now.DatabaseEngine)
		case !known:
			return Refuse("Leave this queue out",
				"%s on %s is in a database with the %s engine, and only Atomic and Replicated have been proved safe",
				t.FullName(), t.Host, now.DatabaseEngine)
		case len(c.st.Source.Mismatches(*now)) > 0:
			return Refuse("On that replica, "+now.ToMatchMetadata()+", then make a new plan",
				"the DDL of %s on %s disagrees with the tree's metadata, so the table could not be attached again: %s",
				t.FullName(), t.Host, strings.Join(c.st.Source.Mismatches(*now), "; "))
		}
	}
	return first(c.emptiesCache, c.loggable, c.survivesFence)
}

func (c checker) open() error {
	if !c.st.Source.Open && c.st.Stage != CuttingOver {
		return Refuse("See keepermig inspect",
			"%s is fenced: it has no %s node, so its progress may have moved elsewhere",
			c.Source, s3queue.ProcessingNode)
	}
	return nil
}

// understood holds if everything under the tree is this queue's and known to us.
func understood(q s3queue.Queue) error {
	if len(q.Below) > 0 {
		return Refuse("Move the inner queue elsewhere first",
			"another queue's tree lies inside %s, at %s, and would be deleted with it", q.Location, q.Below[0])
	}
	if len(q.Unknown) > 0 {
		return UnknownNode(q.Location, q.Unknown[0])
	}
	return nil
}

// UnknownNode is the refusal for a node whose name this version does not know.
func UnknownNode(tree s3queue.Location, rel string) error { return exported(tree.UnknownNode(rel)) }
