package plan

import (
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// This file has the checks of what the servers allow: by their release of ClickHouse, by our user's grants, and by
// the size of a listing.

// RingCrash is the reason for keeping a table with the hash ring away from a fence.
const RingCrash = "On this release of ClickHouse a table with the hash ring crashes its server when it polls " +
	"behind a fence (#108977)"

func (t Table) usesHashRing() bool {
	if !strings.Contains(t.DDL, ddl.HashRingSetting) {
		return false
	}
	create, err := ddl.Parse(t.DDL)
	return err == nil && create.UsesHashRing()
}

// FencesFirst reports whether the fence comes before the DETACH, as in a Replicated database whose servers can pause.
func (j Job) FencesFirst() bool {
	return j.Replication != nil && slices.ContainsFunc(j.Tables, func(t Table) bool { return t.CanPause })
}

// survivesFence refuses if some table would keep its hash ring behind a fence that it cannot stand. A drain turns the
// ring off only together with deduplication_v2, and only on the replicas that it reaches.
func (c Checker) survivesFence() error {
	if !c.HasStep(StepFence) {
		return nil
	}
	for _, t := range c.State.Tables {
		switch {
		case !t.On.Traits.RingCrashes || !t.usesHashRing():
		case t.On.CanPause || !t.Deduplicates:
			return fault.Refuse("On every replica, ALTER TABLE ... MODIFY SETTING "+ddl.HashRingSetting+
				" = 0; then make a new plan, and turn the ring on again once that is pruned",
				"%s on %s uses the hash ring. %s", t.FullName(), t.Host, RingCrash)
		case len(c.LeftBehind) > 0:
			return fault.Refuse("Wait until every replica is back",
				"%s uses the hash ring. %s, as the one left behind would",
				t.FullName(), RingCrash)
		}
	}
	return nil
}

// DetachEmptiesCache refuses if a server keeps its cache of file states through a DETACH. harm says what the job would
// do on such a server.
func (c Checker) DetachEmptiesCache(remedy, harm string) error {
	for _, t := range c.State.Tables {
		if t.On.Traits.KeepsCache {
			return fault.Refuse(remedy,
				"%s on %s runs on ClickHouse %s, where only a restart empties the cache of file states. %s",
				t.FullName(), t.Host, t.On.Version, harm)
		}
	}
	return nil
}

// CacheAllowsMigration refuses if a table that had met the fence would go on passing over files.
func (c Checker) CacheAllowsMigration() error {
	return c.DetachEmptiesCache("First "+s3queue.UpgradeToMove, "A stop that is undone would leave files unread")
}

// stopsAlike refuses unless one way of stopping suits every replica of a Replicated database, since all run its
// statements.
func (c Checker) stopsAlike() error {
	first := c.State.Tables[0]
	for _, t := range c.State.Tables {
		if t.On.CanPause != first.On.CanPause || t.On.Traits.FinishesFiles != first.On.Traits.FinishesFiles {
			return fault.Refuse("Finish the upgrade first",
				"%s is in a Replicated database, and %s (%s) and %s (%s) must be stopped in different ways",
				t.FullName(), first.Host, first.On.Version, t.Host, t.On.Version)
		}
	}
	if !first.On.CanPause && len(c.LeftBehind) > 0 {
		return fault.Refuse("Wait until it is back; or, if it is gone for good, remove it with SYSTEM DROP DATABASE "+
			"REPLICA "+
			"and clean its ghost-registration",
			"%s is in a Replicated database, and %s has no SYSTEM PAUSE. There the queue must be detached on every "+
				"replica before it is fenced, so %s cannot be left behind", first.FullName(), first.Host,
			c.LeftBehind[0].Host)
	}
	return nil
}

// afterUpgrade gives a planned table the setting that a later release has brought, at its default.
func (t Table) afterUpgrade(on *s3queue.Replica) Table {
	if t.FinishesFiles && !on.Traits.FinishesFiles {
		t.FinishesFiles, t.Deduplicates = false, true
	}
	return t
}

// IsPermitted is Permitted for every table on either tree, since an undo acts on those too.
func (c Checker) IsPermitted() error {
	return Permitted(slices.Concat(c.State.Source.Tables, c.State.Target.Tables))
}

// Permitted returns a refusal if a server has shown that a statement on one of the tables would fail.
func Permitted(tables []s3queue.Table) error {
	for _, t := range tables {
		switch {
		case len(t.Obstacles) > 0 && len(t.MissingGrants) > 0:
			return fault.Refuse(text.Hintf("%s. It needs grants too. %s", t.Obstacles[0].Remedy,
				fault.HaveGranted(t.MissingGrants)),
				"%s",
				t.Obstacles[0].Cause)
		case len(t.Obstacles) > 0:
			return fault.Refuse(t.Obstacles[0].Remedy, "%s", t.Obstacles[0].Cause)
		case len(t.MissingGrants) > 0:
			return fault.Refuse(fault.HaveGranted(t.MissingGrants), "our user lacks grants for %s on %s", t.FullName(),
				t.Host)
		case t.Unrevealed != "":
			return fault.Refuse("Run keepermig where it can read the table's .sql file, "+
				"or give its CREATE statement with --secrets-from FILE, or let the server show secrets",
				"this needs the secrets of %s on %s, which are hidden: %s", t.FullName(), t.Host, t.Unrevealed)
		}
	}
	return nil
}

// WithinListing returns a refusal if the tree has a directory above the limit on listings. Zero means no limit.
func WithinListing(q s3queue.Queue, limit int) error {
	if limit == 0 || q.LargestDir <= limit {
		return nil
	}
	return fault.Refuse("If Keeper has the memory for that, raise --max-listing",
		"%s has a directory of %s, above the limit of %s. Listing it is one reply of about %s",
		q.Location, text.Count(q.LargestDir, "znode"), text.Number(limit),
		text.Bytes(int64(q.LargestDir)*BytesPerListedName))
}

// BytesPerListedName is what one child adds to Keeper's reply to a listing.
const BytesPerListedName = 24

// MayStayFenced refuses unless the tables can be attached behind a fence for as long as a pause lasts, and will read
// all files afterwards.
func (c Checker) MayStayFenced(remedyForCache, remedyForRing string) error {
	for _, t := range c.State.Tables {
		if t.On.Traits.RingCrashes && t.usesHashRing() {
			return fault.Refuse(remedyForRing, "%s on %s uses the hash ring. %s", t.FullName(), t.Host, RingCrash)
		}
	}
	return c.DetachEmptiesCache(remedyForCache, "The table would never read the files that it has listed while the "+
		"tree was fenced")
}
