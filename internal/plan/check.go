package plan

import (
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// Checker has the checks that a job can go on from its state. Each returns a refusal, or nil, and an operation
// chooses among them. None looks at file counts, which change every second, or at the job's own changes.
type Checker struct {
	Job
	State State
	// ToPlanAnotherMember, if set, is the remedy for a replica of a Replicated database that the plan lacks.
	ToPlanAnotherMember string
}

// At returns the checks of the job in a state.
func (j Job) At(st State) Checker { return Checker{Job: j, State: st} }

// First returns the first refusal of some checks.
func First(checks ...func() error) error {
	for _, check := range checks {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

// MayGoOn refuses unless the job's servers and trees can be seen, and an operation's own checks hold. Those are left
// out once the job has finished or is ending a cutover, since they must not keep a queue stopped.
func (c Checker) MayGoOn(own ...func() error) error {
	err := First(c.ReplicasAnswer, c.TreesAreReadable, c.TreesAreInSight)
	if stage := c.State.Stage; err != nil || stage == Finished || (stage.Interrupted() && stage != CuttingOver) {
		return err
	}
	return First(own...)
}

// MayMigrate is MayGoOn for a job that builds a new tree. own is the operation's check before its commit.
func (c Checker) MayMigrate(own ...func() error) error {
	if c.State.Stage.Committed() {
		return c.MayGoOn(c.MayDropParkedTables, c.mayDeleteSource, c.IsPermitted)
	}
	return c.MayGoOn(slices.Concat(
		[]func() error{c.IsUnchanged, c.CanAttachAgain, c.CacheAllowsMigration, c.SurvivesStop, c.SourceIsOpen,
			c.movable},
		own,
		[]func() error{c.OwnersAreKnown, c.freeTarget, c.SuccessorsAreSound, c.StaysOnItsTrees, c.IsPermitted},
	)...)
}

// MayCommit is the part of MayMigrate that still matters once the source is fenced.
// A table that comes to the source after that can read nothing from it.
func (c Checker) MayCommit() error {
	return First(c.ReplicasAnswer, c.TreesAreReadable, c.IsUnchanged, c.freeTarget, c.SuccessorsAreSound,
		c.successorsBound)
}

// MayRollBack refuses unless a migration can be undone from its state. Before the commit point even a stale plan can
// be. afterCommit is the operation's check of a rollback between the commit and prune.
func (c Checker) MayRollBack(afterCommit func() error) error {
	switch stage := c.State.Stage; {
	case stage == Pruning || stage == Finished:
		return c.NoWayBack()
	case stage.Committed():
		return afterCommit()
	}
	return First(c.ReplicasAnswer, c.discardable, c.TreesAreInSight, c.IsPermitted)
}

// MayCutOverBack refuses unless the queue can go back to its source by a cutover the other way.
func (c Checker) MayCutOverBack() error {
	return First(c.ReplicasAnswer, c.TreesAreReadable, c.TreesAreInSight, c.loggable, c.membersUntilFenced,
		c.returnable, c.StaysOnItsTrees, c.IsPermitted)
}

// NoWayBack is the refusal of a rollback once prune has begun.
func (j Job) NoWayBack() error {
	remedy := text.Hintf("Plan a migration the other way: %s", s3queue.MoveCommand(j.Name(), j.Source))
	if j.Definition() != nil {
		remedy = text.Plain("Finish with apply --through prune; then plan alter with the earlier CREATE statement")
	}
	return fault.Refuse(remedy, "%s cannot be rolled back, because prune has removed the old tables", j.Name())
}

func (c Checker) membersUntilFenced() error {
	if c.State.Stage == Returning && !c.State.Target.Open {
		return nil
	}
	return c.MembersArePlanned()
}

// discardable refuses unless the target is only a copy that nothing else has made use of.
func (c Checker) discardable() error {
	if c.JoinsLiveTree() || c.State.Stage == Returned {
		return nil
	}
	for _, t := range c.State.Tables {
		if t.Old.Name == t.Spare {
			return fault.Refuse("Check that --keeper "+c.Target.Keeper+
				"=... names the ensemble and root that the plan was applied with",
				"%s has been swapped on %s, but %s shows no sign of this plan", t.FullName(), t.Host, c.Target)
		}
	}
	if c.HoldOn(c.State.Target).Binding() || c.HoldOn(c.State.Source).Seeding {
		return HoldsOnlyItsQueue(c.State.Target)
	}
	return nil
}

// StalePlan is the refusal of a plan that the cluster no longer matches. Its remedy suits the job's stage.
func (c Checker) StalePlan(format string, args ...any) error {
	remedy := text.Plain("Make a new plan")
	switch {
	case c.IsSecondCutover() && c.State.Stage != NotStarted:
		remedy = text.Plain("Run this again, which starts the second cutover afresh")
	case c.IsSecondCutover():
		remedy = text.Hintf("The queue is altered. Take it back to its own path with %s",
			s3queue.MoveCommand(c.Name(), c.Target))
	case c.State.Stage.Committed():
		remedy = text.Plain("Put that back, or prune and plan a migration the other way")
	case c.State.Stage != NotStarted:
		remedy = text.Hintf("Undo this plan with %s, then make a new one", text.Keepermig("rollback PLAN"))
	}
	return fault.Refuse(remedy, "the plan is stale: "+format, args...)
}

// ReplicasAnswer refuses unless every replica of the plan was surveyed.
func (c Checker) ReplicasAnswer() error {
	for _, t := range c.State.Tables {
		if t.On == nil {
			return fault.Refuse("Add it with --clickhouse, or wait until it answers",
				"the plan has %s on %s (%s), which is not among the replicas that answer",
				t.FullName(), t.Host, t.Address)
		}
	}
	return nil
}

// TreesAreReadable refuses unless both trees could be read, and no other plan holds either.
func (c Checker) TreesAreReadable() error {
	for _, q := range []s3queue.Queue{c.State.Source, c.State.Target} {
		if q.Unread != "" {
			return fault.Refuse("Give that Keeper with --keeper NAME=HOST:PORT", "%s cannot be read: %s", q.Location,
				q.Unread)
		}
		if q.Hold == nil || c.State.Stage == Finished || c.State.Stage == Pruning {
			continue
		}
		if rival := q.Hold.Rival(c.PlanID, c.MayBeGuest()); rival != "" {
			return fault.Refuse("Finish that plan with apply --through prune, or undo it with rollback",
				"%s is held by plan %s", q.Location, rival)
		}
	}
	return nil
}

// TreesAreInSight refuses if a table uses one of the job's trees and Keeper shows nothing there, as it does when it was
// given with a wrong root.
// A job that builds its tree is for just that case.
func (c Checker) TreesAreInSight() error {
	if c.Builds() {
		return nil
	}
	st := &c.State
	for _, t := range st.Tables {
		for _, side := range []struct {
			tree *s3queue.Queue
			used bool
		}{{&st.Source, t.Old.Name != ""}, {&st.Target, t.New.Name == t.Name}} {
			if q := side.tree; side.used && !q.Exists && q.RawMetadata == nil && q.Unread == "" {
				return fault.Refuse(text.Hintf("Check that --keeper %s=... names the ensemble and root that the "+
					"servers mean; if it does, see %s, or drop by hand a table that is only parked there", q.Keeper,
					text.Keepermig("inspect")),
					"a table of %s on %s uses %s, but there is nothing at that path", c.Name(), t.Host, q.Location)
			}
		}
	}
	return nil
}

// HasPlannedMetadata refuses unless a tree's metadata means what it meant when the plan was made, but for some keys.
func (c Checker) HasPlannedMetadata(q s3queue.Queue, ignore ...string) error {
	if c.Builds() && (q.Mode == "" || c.Backup == nil) { // only a server can write the metadata of a rebuilt tree
		return nil
	}
	if changes := s3queue.MetadataChanges([]byte(c.Metadata), q.RawMetadata, ignore...); len(changes) > 0 {
		return c.StalePlan("the metadata of %s changed: %s", q.Location, strings.Join(changes, "; "))
	}
	return nil
}

// IsUnchanged refuses unless the tables, their views and the source's metadata are as the plan has them.
func (c Checker) IsUnchanged() error {
	for _, t := range c.State.Tables {
		now := t.Old.Table
		switch {
		case t.Old.Name == "":
			return c.StalePlan("%s on %s was dropped or recreated; UUID %s is gone", t.FullName(), t.Host, t.UUID)
		case t.Old.Name != t.Name:
			return c.StalePlan("%s on %s was renamed to %s", t.FullName(), t.Host, t.Old.Name)
		case now == nil && c.State.Stage != CuttingOver:
			return fault.Refuse("Attach it, then run this again", "%s is detached on %s", t.FullName(), t.Host)
		case now == nil:
			continue
		case now.Location != c.Source:
			return c.StalePlan("%s on %s now resolves to %s", t.FullName(), t.Host, now.Location)
		case !slices.Equal(now.Views, t.Views):
			return c.StalePlan("the views of %s on %s were %v and are %v", t.FullName(), t.Host, t.Views, now.Views)
		case now.Deduplicates != t.Deduplicates && c.State.Stage != CuttingOver:
			return c.deduplicationChanged(t)
		}
		if diffs := c.changesTo(t); diffs != "" {
			return c.StalePlan("the DDL of %s on %s changed: %s", t.FullName(), t.Host, diffs)
		}
	}
	return c.HasPlannedMetadata(c.State.Source)
}

// changesTo says how an attached table differs from the planned one.
func (c Checker) changesTo(t TableState) string {
	if c.IsSecondCutover() {
		return c.changesToAltered(t)
	}
	return differences(t.DDL, t.Old.Table.DDL, offBehindFence(c.State.Source, t.Old.Table)...)
}

func (c Checker) deduplicationChanged(t TableState) error {
	return c.StalePlan("%s of %s on %s changed", ddl.DeduplicationSetting, t.FullName(), t.Host)
}

// offBehindFence names the hash ring, if it is off on a table of a fenced tree. An undo
// puts deduplication back behind the fence, and the ring only once that is lifted.
func offBehindFence(q s3queue.Queue, t *s3queue.Table) []string {
	if q.Open || t.HashRing || q.Hold.IsAtRest() {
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

// CanAttachAgain refuses unless the tables can be detached, and will then attach again with their progress.
func (c Checker) CanAttachAgain() error {
	if c.Mode != s3queue.Ordered && c.Mode != s3queue.Unordered {
		return fault.Refuse("Leave this queue out",
			"%s is in %s mode, which keeps its progress in memory: a table that is recreated reads everything again",
			c.Name(), c.Mode)
	}
	for _, t := range c.State.Tables {
		switch now := t.Old.Table; {
		case now == nil:
		case !c.KnowsDatabaseOf(*now):
			return fault.Refuse("Leave this queue out",
				"%s on %s is in a database with the %s engine, and only Atomic and Replicated have been proved safe",
				t.FullName(), t.Host, now.DatabaseEngine)
		case len(c.State.Source.Mismatches(*now)) > 0:
			return fault.Refuse("On that replica, "+now.ToMatchMetadata()+", then make a new plan",
				"the DDL of %s on %s disagrees with the tree's metadata, so the table could not be attached again: %s",
				t.FullName(), t.Host, strings.Join(c.State.Source.Mismatches(*now), "; "))
		}
	}
	return nil
}

// KnowsDatabaseOf reports whether the job can stop a table in the engine that the table's database has.
func (j Job) KnowsDatabaseOf(t s3queue.Table) bool {
	return t.DatabaseEngine == "Atomic" || (InReplicated(t) && j.Replication != nil)
}

// SurvivesStop refuses unless the statements that stop the queue harm none of its replicas.
func (c Checker) SurvivesStop() error { return First(c.loggable, c.survivesFence) }

// SourceIsOpen refuses if someone else has fenced the source.
func (c Checker) SourceIsOpen() error {
	if !c.State.Source.Open && c.State.Stage != CuttingOver {
		return fault.Refuse(text.Hintf("See %s", text.Keepermig("inspect")),
			"%s is fenced: it has no %s node, so its progress may have moved elsewhere",
			c.Source, s3queue.ProcessingNode)
	}
	return nil
}

// HoldsOnlyItsQueue refuses unless keepermig knows every node under the tree, and none is another queue's.
func HoldsOnlyItsQueue(q s3queue.Queue) error {
	if len(q.Below) > 0 {
		return fault.Refuse("Move the inner queue elsewhere first",
			"another queue's tree lies inside %s, at %s, and would be deleted with it", q.Location, q.Below[0])
	}
	if len(q.Unknown) > 0 {
		return q.UnknownNode(q.Unknown[0])
	}
	return nil
}
