package op

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// removeTree deletes a whole tree that no table owns. The code of its Rule says what is there: an orphan, a fenced
// skeleton, a root without metadata, or a tombstone.
type removeTree struct{ liveEdit }

var treeCodes = []s3queue.Code{s3queue.OrphanTree, s3queue.Fenced, s3queue.MissingMetadata, s3queue.MovedAway}

func init() {
	for _, code := range treeCodes {
		register(plan.KindClean, code, func(j plan.Job) Operation { return removeTree{liveEdit{edit{j}}} })
	}
}

func removesTree(code s3queue.Code) bool { return slices.Contains(treeCodes, code) }

func (r removeTree) Describe() Description {
	d := r.liveEdit.Describe()
	switch r.Rule.Code {
	case s3queue.Fenced:
		d.Summary = fmt.Sprintf("Remove the fenced skeleton at %s, which frees %s.", where(r.Source), sizeOf(r.Job))
	case s3queue.MovedAway:
		d.Summary = fmt.Sprintf("Remove the tombstone at %s.", where(r.Source))
	}
	// The root, metadata and registry are deleted apart from the rest, so the count would mislead.
	d.Result = func(nodes int64, _ plan.Stage) string {
		if nodes == 0 {
			return ""
		}
		return fmt.Sprintf("removed from Keeper (%s)", r.Rule.Code)
	}
	return d
}

func (r removeTree) Recipe() protocol.Recipe {
	return protocol.Edit{Write: protocol.DeleteTree, IsNeeded: r.isNeeded, Hazard: r.Hazard, FenceStays: r.fenceStays}
}

func (r removeTree) isNeeded(st plan.State) bool {
	q := st.Source
	if q.IsSkeleton() { // the first release planned the skeleton of a replica that was left behind as an orphan
		return r.Rule.Code == s3queue.Fenced || (r.Rule.Code == s3queue.OrphanTree && !q.Hold.Kept)
	}
	return q.Exists || r.HoldOn(q).Binding()
}

func (r removeTree) Check(st plan.State) error {
	c := r.At(st)
	if !r.isNeeded(st) {
		return c.MayGoOn()
	}
	return c.MayGoOn(func() error { return c.HasPlannedMetadata(st.Source) }, func() error { return r.isUnowned(c) },
		func() error { return r.namesPassedKeys(c) }, func() error { return plan.HoldsOnlyItsQueue(st.Source) })
}

func (r removeTree) CheckRollback(st plan.State) error {
	return r.refuseRollbackOnceRun(st, r.isNeeded(st))
}

func (r removeTree) isUnowned(c plan.Checker) error {
	q, hazard := c.State.Source, r.Hazard(c.State)
	switch {
	case hazard.Presence == s3queue.Absent:
		return nil
	case r.Rule.Code == s3queue.OrphanTree && q.FencedByUs() && r.HoldOn(q).Binding():
		return fault.Refuse(
			text.Hintf("Run %s, and then restore the job's orphan-tree backup, which opens it again; see %s",
				text.Keepermig("rollback PLAN"), text.Keepermig("plan restore --help")),
			"%s is no longer provably an orphan: %s. It is fenced, so no table reads from it", q.Location, hazard.Why)
	}
	return c.StalePlan("%s is no longer provably an orphan: %s", q.Location, hazard.Why)
}

// namesPassedKeys refuses unless the plan names every file that has its last record in the tree.
func (removeTree) namesPassedKeys(c plan.Checker) error {
	for _, key := range slices.Concat(c.State.Source.Passed, c.State.Source.PassedFailures) {
		if _, named := slices.BinarySearch(c.Rule.Keys, key); !named && !c.HoldOn(c.State.Source).Binding() {
			return c.StalePlan("it does not name %s, which a watermark of %s has passed unread", key, c.Source)
		}
	}
	return nil
}

func (r removeTree) Hazard(st plan.State) s3queue.Observation {
	switch {
	case r.Rule.Code == s3queue.MissingMetadata:
		return r.hazardOfRemnant(st)
	case r.Rule.Code != s3queue.MovedAway:
		return r.hazardOfTree(st)
	case st.Source.Tombstone == nil:
		return s3queue.Seen("Make a new plan", "it is no longer a tombstone")
	}
	return s3queue.RuledOut("it is a tombstone, on which no table can run, and the operator has named it")
}

func (r removeTree) hazardOfTree(st plan.State) s3queue.Observation {
	s, q, criteria := st.Survey, st.Source, r.Rule.Criteria
	owner := s.Owner(q, criteria)
	switch {
	case owner.Presence == s3queue.Absent && q.PolledSince(r.Rule.Polls):
		return s3queue.Seen("Make a new plan", "a table has polled it since the plan was made")
	// Our own pin has changed it since it was seen to be still.
	case r.HoldOn(q).Binding(), q.IsSkeleton():
		return owner
	case r.Rule.Code == s3queue.Fenced:
		return s3queue.Seen("Make a new plan", "it is no longer a skeleton")
	}
	hidden := s.HiddenOwner(q)
	if hidden.Presence != s3queue.Absent {
		hidden = s3queue.Observation{Presence: s3queue.Absent} // the fence stays, which makes that harmless
	}
	return s3queue.NoneOf(owner, s.Activity(q, criteria), hidden)
}

// hazardOfRemnant can keep no fence, since the point is to free the path. So
// where the evidence is weak, it takes the operator's word in the form of the path.
func (r removeTree) hazardOfRemnant(st plan.State) s3queue.Observation {
	s, q, criteria := st.Survey, st.Source, r.Rule.Criteria
	if q.Malformed.Nodes > 0 {
		return s3queue.Unseen("Read it with a Keeper client",
			"%s holds what no queue writes, so it may be someone else's", q.MalformedExample)
	}
	all := []s3queue.Observation{
		s3queue.RuledOut("it has no metadata, so no table can start on it"), s.Owner(q, criteria),
	}
	if criteria.Names(q.Location) || r.HoldOn(q).Binding() {
		return s3queue.NoneOf(all...)
	}
	for _, entry := range q.Entries() {
		all = append(all, s.HiddenTable(entry))
	}
	hazard := s3queue.NoneOf(append(all, s.Activity(q, criteria))...)
	if hazard.Presence != s3queue.Absent && all[1].Presence == s3queue.Absent {
		hazard.Remedy = text.Hintf("if no table can come back to it, name it: %s", s3queue.CleanByName(q.Location))
	}
	return hazard
}

// fenceStays says why the removal of a tree must leave its fence, or "".
func (r removeTree) fenceStays(st plan.State) string {
	q := st.Source
	switch {
	case r.Rule.Code != s3queue.OrphanTree || q.IsSkeleton():
		return ""
	case r.HoldOn(q).Kept:
		return "a table may yet come back"
	case r.HoldOn(q).Binding() && q.Registry.Has(s3queue.Pin(r.PlanID)):
		return "" // it was decided as the tree was fenced
	}
	if hidden := st.Survey.HiddenOwner(q); hidden.Presence != s3queue.Absent {
		return hidden.Why
	}
	return ""
}

func (r removeTree) refuseRestore(file string) error {
	switch r.Rule.Code {
	case s3queue.MissingMetadata:
		return fault.Refuse(keepAsRecord,
			"%s holds a root without metadata. If it were restored, every CREATE on that path would fail", file)
	case s3queue.MovedAway:
		return fault.Refuse(keepAsRecord, "%s holds a tombstone, which has no progress", file)
	}
	return nil
}

// wholeTree reports whether it has dealt with the tree, by a job or a note.
func (c *cleaning) wholeTree(q s3queue.Queue, f s3queue.Finding) bool {
	if f.Code == s3queue.Fenced && (!q.IsSkeleton() || !removable(q, c.Criteria)) {
		if q.IsSkeleton() {
			c.leave(q, f.Message, f.Remedy)
		}
		return q.IsSkeleton()
	}
	if hidden := c.guardedOwner(q); f.Code == s3queue.Fenced && hidden.Presence != s3queue.Absent {
		c.leave(q, "its fence may be all that keeps a table from reading the whole bucket again: "+hidden.Why,
			text.Plain(s3queue.IfNoOwner))
		return true
	}
	job := newJob(c.ID, plan.KindClean, q)
	if c.Disowns(q.Location) {
		job.Vouched = []plan.Vouch{plan.NoOwner}
	}
	job.Rule, job.Size = &plan.Rule{Code: f.Code, Criteria: c.Criteria, Open: q.Open, Polls: q.CountPolls()}, f.Usage
	st, removal := job.Locate(c.survey), removeTree{liveEdit{edit{job}}}
	evidence, err := removal.Hazard(st).Evidence()
	if refusal, is := errors.AsType[*fault.Refusal](cmp.Or(err, plan.HoldsOnlyItsQueue(q))); is {
		c.leave(q, refusal.Cause, refusal.Hint())
		return f.Code != s3queue.OrphanTree
	}
	job.Evidence = evidence
	job.Rule.Keys = slices.Sorted(slices.Values(slices.Concat(q.Passed, q.PassedFailures)))
	job.Warnings = warningOfKeys(job.Rule.Keys)
	if hidden := removal.fenceStays(st); hidden != "" {
		job.Warnings = append(job.Warnings, "A fenced skeleton stays, because "+hidden+". "+
			"A table that is attached or created on it reads nothing, "+
			"until the backup is restored or the skeleton is cleaned by name.")
		if c.survey.SomeKeepsCache() {
			job.Warnings = append(job.Warnings, cacheOutlivesFence)
		}
	}
	if f.Code == s3queue.Fenced || f.Code == s3queue.MovedAway {
		job.Warnings = append(job.Warnings,
			"From then on, a table that is attached or created on this path reads the whole bucket.")
	}
	c.Jobs = append(c.Jobs, job)
	return true
}

// removable is true for a skeleton that is named, or that is only there for hosts that are.
func removable(q s3queue.Queue, criteria s3queue.Criteria) bool {
	return criteria.Names(q.Location) || (ownersAreForgotten(q, criteria) && !q.Hold.Kept)
}

// ownersAreForgotten is true if the registry names some hosts, and the operator declares each gone for good.
func ownersAreForgotten(q s3queue.Queue, criteria s3queue.Criteria) bool {
	hosts := s3queue.Hosts(q.Entries())
	return len(hosts) > 0 && !slices.ContainsFunc(hosts, func(host string) bool {
		return !slices.Contains(criteria.ForgetHosts, host)
	})
}

// guardedOwner looks for a table that could come back to a skeleton, and for which the operator has not vouched.
func (c *cleaning) guardedOwner(q s3queue.Queue) s3queue.Observation {
	isInSight := c.survey.Owner(q, c.Criteria).Presence != s3queue.Absent // the job's Hazard speaks of that one
	if isInSight || c.Disowns(q.Location) || ownersAreForgotten(q, c.Criteria) {
		return s3queue.Observation{Presence: s3queue.Absent}
	}
	return c.survey.HiddenOwner(q)
}
