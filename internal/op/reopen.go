package op

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// reopen takes back the clean-up of an orphan. It gives the fenced skeleton its progress back, and lifts the fence.
type reopen struct{ restore }

func init() { register(plan.KindReopen, "", func(j plan.Job) Operation { return reopen{restore{j}} }) }

func (reopen) Steps() []plan.Step {
	return slices.Concat(plan.Prepare.Running(plan.StepCheck), plan.Cutover.Running(plan.StepRestore),
		plan.Cutover.Stopped(plan.StepResume))
}

func (r reopen) Describe() Description {
	d := r.restore.Describe()
	d.Summary = strings.TrimSuffix(d.Summary, ".") + ", and lift the fence"
	if len(r.Tables) > 0 {
		d.Summary += fmt.Sprintf(", with %s detached for seconds on %s", r.Name(), hostsOf(r.Job))
	}
	d.Summary += "."
	return d
}

func (r reopen) Recipe() protocol.Recipe {
	return protocol.Reopen{
		WriteBack: r.writeBack(), Reopens: func(q s3queue.Queue) bool { return reopens(*r.Backup, q) },
	}
}

func (r reopen) Check(st plan.State) error {
	c := r.At(st)
	c.ToPlanAnotherMember = "Detach the database on each replica, plan again, and attach it once that plan has run"
	if reopens(*r.Backup, st.Source) {
		return c.MayGoOn(func() error { return hasNoWrongCache(c) }, c.IsUnchanged,
			func() error { return canDetachAll(c) }, c.CanAttachAgain, c.SurvivesStop,
			func() error { return seesEveryTable(c) }, c.MembersArePlanned, c.StaysOnItsTrees, c.IsPermitted)
	}
	return c.MayGoOn(func() error {
		if refills(*r.Backup, st.Source) { // the tree is open again, and may still lack some of its progress
			return nil
		}
		return fault.Refuse(
			"Check that --keeper names the ensemble and root that the plan was made with; if it does, make a new plan",
			"%s is not the fenced tree that this plan opens", r.Source)
	})
}

// reopens reports whether the tree is the orphan that the backup was taken of, behind a clean-up's fence.
func reopens(b plan.Backup, q s3queue.Queue) bool {
	return b.Open && refills(b, q) && !q.Open && (q.Hold == nil || q.Hold.Peer == nil)
}

const cacheOutlivesFence = "On this release of ClickHouse a table that has polled a fenced tree skips the files " +
	"that it listed there until its server restarts, even once the fence is gone."

// hasNoWrongCache refuses if a server may have met the tree's fence, and would remember that through a DETACH.
func hasNoWrongCache(c plan.Checker) error {
	for _, r := range c.State.Survey.Replicas {
		hasTable := slices.ContainsFunc(r.Tables, func(t s3queue.Table) bool { return t.Location == c.Source })
		if r.Traits.KeepsCache && (hasTable || slices.Contains(r.CachedTrees, c.Source)) {
			return fault.Refuse("There, DETACH the table PERMANENTLY and restart the server. Then plan again, and "+
				"attach "+
				"the table once that plan has run", "%s has met the fence of %s. %s", r.Host, c.Source,
				strings.TrimSuffix(cacheOutlivesFence, "."))
		}
	}
	return nil
}

func canDetachAll(c plan.Checker) error {
	for _, t := range c.State.Tables {
		if now := t.Old.Table; now != nil && !c.KnowsDatabaseOf(*now) {
			return fault.Refuse("Detach it on every replica, plan again, and attach it once that plan has run",
				"%s on %s is in a database with the %s engine, "+
					"and keepermig detaches only tables of Atomic and Replicated ones",
				t.FullName(), t.Host, now.DatabaseEngine)
		}
	}
	return nil
}

// seesEveryTable refuses unless every table that may be attached behind the fence is one that we will detach.
func seesEveryTable(c plan.Checker) error {
	const cached = "A table on a fenced tree cannot claim files, and wrongly caches them as read until it is detached"
	s, q := c.State.Survey, c.State.Source
	if len(s.Replicas) == 0 {
		return fault.Refuse("Add each replica with --clickhouse",
			"no replica was asked whether it has a table on %s. %s",
			c.Source, cached)
	}
	if err := s.Sighted(); err != nil {
		return err
	}
	for _, t := range q.Tables {
		if !slices.ContainsFunc(c.State.Tables, func(own plan.TableState) bool {
			return own.On.Address == t.Address && own.UUID == t.UUID
		}) {
			return fault.Refuse("Detach it, run this again, and attach it afterwards",
				"%s on %s has been attached to %s since the plan was made. %s", t.FullName(), t.Host, c.Source, cached)
		}
	}
	for _, entry := range slices.Concat(q.Entries(), q.Polling) {
		asked := slices.ContainsFunc(s.Replicas, func(r s3queue.Replica) bool {
			return r.Wrote(entry) && r.Blind == ""
		})
		if !asked && (!slices.Contains(c.LeftBehind, entry) || slices.Contains(q.Polling, entry)) {
			return fault.Refuse(
				"Add it with --clickhouse, or pass --forget-host "+text.Shell(entry.Host)+" if it is gone for good",
				"%s is registered by %s, which we cannot see. %s", c.Source, entry.Host, cached)
		}
	}
	return nil
}
