package plan

import (
	"cmp"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// This file has the checks on where a queue is going.

func (c Checker) movable() error {
	if !c.State.Source.HasRegistry {
		return fault.Refuse("Upgrade ClickHouse first", "%s has no registry node, so nothing shows which tables use it",
			c.Source)
	}
	return HoldsOnlyItsQueue(c.State.Source)
}

func (c Checker) freeTarget() error {
	q := c.State.Target
	ours := c.HoldOn(q).Binding() || c.HoldOn(c.State.Source).Seeding
	otherPath := text.Plain("Choose another --to-path")
	if c.Redefines() {
		otherPath = text.Plain("To keep the queue where it is now, give the file keeper_path = " + c.presentPath())
	} else if c.IsSecondCutover() {
		otherPath = text.Hintf("The queue runs on %s meanwhile. For what is there, see %s", c.Source.String(),
			text.Keepermig("inspect"))
	}
	switch {
	case c.Source.Contains(c.Target) || c.Target.Contains(c.Source):
		return fault.Refuse(otherPath, "the target %s overlaps the source %s", c.Target, c.Source)
	case len(q.Around) > 0:
		return fault.Refuse(otherPath, "the target %s lies inside another queue's tree, %s, whose DROP would delete it",
			c.Target, q.Around[0])
	case ours:
		return cmp.Or(HoldsOnlyItsQueue(q), c.owners(q, func(t TableState) Placement { return t.New }, c.ofMembers(q)))
	case q.Tombstone != nil && q.Children == 0:
		return c.mayReplaceTombstone(otherPath)
	case q.IsSkeleton() && c.Redefines() && !c.HasSecondCutover():
		return fault.Refuse(otherPath, "the file's keeper_path is %s, which a queue has moved away from", c.Target)
	case q.IsSkeleton():
		return fault.Refuse(text.Hintf("%s, or remove it first: %s", otherPath, s3queue.CleanByName(c.Target)),
			"the target %s is a fenced skeleton", c.Target)
	case len(q.Tables) > 0 && c.Target.Keeper == c.Source.Keeper:
		return fault.Refuse(otherPath, "the target %s is not empty: it is the tree of %s", c.Target,
			q.Tables[0].FullName())
	case q.Children > 0 && c.Target.Keeper == c.Source.Keeper:
		return fault.Refuse(otherPath, "the target %s is not empty", c.Target)
	case q.Children > 0 || len(q.Tables) > 0 || len(q.Below) > 0 || (q.Exists && c.Seeds()):
		return fault.Refuse(
			text.Hintf("%s; or, if %s is the same ensemble as %s, correct --keeper", otherPath, c.Target.Keeper,
				c.Source.Keeper),
			"the target %s is not empty", c.Target)
	}
	return nil
}

// presentPath is the queue's keeper_path in SQL. It keeps the macros of the table's own statement.
func (c Checker) presentPath() string {
	if create, err := ddl.Parse(c.Tables[0].DDL); err == nil && create.Setting(ddl.PathSetting) != "" {
		return ddl.String(create.Setting(ddl.PathSetting))
	}
	return ddl.String(c.Source.String())
}

// SuccessorsAreSound refuses unless each successor that exists is on the target, and is like the table that it will
// replace.
func (c Checker) SuccessorsAreSound() error {
	for _, t := range c.State.Tables {
		if c.Copies() && c.State.Stage == CuttingOver && t.New.Name != t.Spare {
			return fault.Refuse("Run this again, which creates it anew", "the successor %s is gone from %s", t.Spare,
				t.Host)
		}
		if c.HasStep(StepSeed) || t.New.Table == nil {
			continue
		}
		if t.New.Table.Location != c.Target {
			return fault.Refuse("Upgrade that server: auxiliary Keepers for queues came in ClickHouse 26.2",
				"%s resolved %s to %s, not to %s", t.Host, t.KeeperPath, t.New.Table.Location, c.Target)
		}
		// The server spells the file's statement in its own way, and a drain changes the outgoing one.
		// Once it is the live table, a rollback's Change judges it.
		if c.Redefines() || c.State.Stage.Committed() || (c.IsSecondCutover() && c.State.Stage == CuttingOver) {
			continue
		}
		ignore := append(offBehindFence(c.State.Target, t.New.Table), ddl.PathSetting)
		if diffs := differences(t.DDL, t.New.Table.DDL, ignore...); diffs != "" {
			return c.StalePlan("the successor for %s on %s differs from the old one: %s", t.FullName(), t.Host, diffs)
		}
	}
	return c.progressCarriesOver()
}
