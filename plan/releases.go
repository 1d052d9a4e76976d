package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/s3queue"
)

// This file has the checks and warnings that depend on a server's release. s3queue.Traits says what each can do.

const (
	ringCrash = "On this release of ClickHouse a table with the hash ring crashes its server when it polls behind a " +
		"fence (#108977)"
	cacheOutlivesFence = "On this release of ClickHouse a table that has met a fence skips those files until its " +
		"server restarts, even once the fence is gone."
)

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

// survivesFence holds unless some table would keep its hash ring behind a fence that it cannot stand. A drain
// turns the ring off only together with deduplication_v2, and only on the replicas that it reaches.
func (c checker) survivesFence() error {
	if c.Kind == KindJoin || c.Kind == KindReopen || (c.Kind == KindRelease && !c.FencesFirst()) {
		return nil
	}
	for _, t := range c.st.Tables {
		switch {
		case !t.On.Traits.RingCrashes || !t.usesHashRing():
		case t.On.CanPause || !t.Deduplicates:
			return Refuse("On every replica, ALTER TABLE ... MODIFY SETTING "+ddl.HashRingSetting+
				" = 0; then make a new plan, and turn the ring on again once that is pruned",
				"%s on %s uses the hash ring. %s", t.FullName(), t.Host, ringCrash)
		case len(c.LeftBehind) > 0:
			return Refuse("Wait until every replica is back", "%s uses the hash ring. %s, as the one left behind would",
				t.FullName(), ringCrash)
		}
	}
	return nil
}

// emptiesCache holds unless the job rests on a DETACH emptying a cache that outlives it. Only a skip does not.
func (c checker) emptiesCache() error {
	at := slices.IndexFunc(c.st.Tables, func(t TableState) bool { return t.On.Traits.KeepsCache })
	if at < 0 || c.Kind == KindReopen || (c.Kind == KindRelease && c.Rule.Code == s3queue.Skip) {
		return nil
	}
	t := c.st.Tables[at]
	remedy, harm := "First "+s3queue.UpgradeToMove, "A stop that is undone would leave files unread"
	if c.Kind == KindRelease {
		remedy, harm = "Instead, "+s3queue.ReadAgainByHand, "It would go on passing over the files"
	}
	return Refuse(remedy, "%s on %s runs on ClickHouse %s, where only a restart empties the cache of file states. %s",
		t.FullName(), t.Host, t.On.Version, harm)
}

// hasNoWrongCache holds unless a server may have met the tree's fence, and would remember that through a DETACH.
func (c checker) hasNoWrongCache() error {
	for _, r := range c.st.Survey.Replicas {
		hasTable := slices.ContainsFunc(r.Tables, func(t s3queue.Table) bool { return t.Location == c.Source })
		if r.Traits.KeepsCache && (hasTable || slices.Contains(r.CachedTrees, c.Source)) {
			return Refuse("There, DETACH the table PERMANENTLY and restart the server. Then plan again, and attach "+
				"the table once that plan has run", "%s has met the fence of %s. %s", r.Host, c.Source,
				strings.TrimSuffix(cacheOutlivesFence, "."))
		}
	}
	return nil
}

// stopsAlike holds if one way of stopping suits every replica of a Replicated database, since all run its statements.
func (c checker) stopsAlike() error {
	first := c.st.Tables[0]
	for _, t := range c.st.Tables {
		if t.On.CanPause != first.On.CanPause || t.On.Traits.FinishesFiles != first.On.Traits.FinishesFiles {
			return Refuse("Finish the upgrade first",
				"%s is in a Replicated database, and %s (%s) and %s (%s) must be stopped in different ways",
				t.FullName(), first.Host, first.On.Version, t.Host, t.On.Version)
		}
	}
	if !first.On.CanPause && len(c.LeftBehind) > 0 {
		return Refuse("Wait until it is back; or, if it is gone for good, remove it with SYSTEM DROP DATABASE REPLICA "+
			"and clean its ghost-registration",
			"%s is in a Replicated database, and %s has no SYSTEM PAUSE. There the queue must be detached on every "+
				"replica before it is fenced, so %s cannot be left behind", first.FullName(), first.Host,
			c.LeftBehind[0].Host)
	}
	return nil
}

// releaseWarnings are for a migration.
func releaseWarnings(s s3queue.Survey, job Job) (out []string) {
	for _, t := range job.Tables {
		r := t.Replica(s)
		if !s3queue.IsTested(r.Version) {
			out = append(out, fmt.Sprintf("%s runs ClickHouse %s, and keepermig has been tested on %s only. "+
				"Rehearse on a queue that does not matter.", t.Host, r.Version, s3queue.TestedReleases))
		}
		if r.Traits.NoAuxiliary && job.Target.Keeper != s3queue.DefaultKeeper {
			out = append(out, fmt.Sprintf("Auxiliary Keepers for queues came in ClickHouse 26.2, and %s runs %s. "+
				"Unless its build adds them, prepare will refuse, and undo what it has done.", t.Host, r.Version))
		}
	}
	return out
}

// afterUpgrade gives a planned table the setting that a later release has brought, at its default.
func (t Table) afterUpgrade(on *s3queue.Replica) Table {
	if t.FinishesFiles && !on.Traits.FinishesFiles {
		t.FinishesFiles, t.Deduplicates = false, true
	}
	return t
}
