package plan

import (
	"cmp"
	"slices"

	"github.com/keepermig/keepermig/s3queue"
)

// Grounds looks for what would make a clean-up or a release unsafe. Its rule may
// pick nodes only while that is Absent. What holds of single nodes is judged as
// each is picked, and is only put into words here.
func (j Job) Grounds(st State) s3queue.Observation {
	s, q, criteria := st.Survey, st.Source, j.Rule.Criteria
	switch j.Rule.Code {
	case s3queue.OrphanTree, s3queue.Fenced:
		return j.groundsOfTree(st)
	case s3queue.MissingMetadata:
		return j.groundsOfRemnant(st)
	case s3queue.MovedAway:
		if q.Tombstone == nil {
			return s3queue.Seen("Make a new plan", "it is no longer a tombstone")
		}
		return s3queue.RuledOut("it is a tombstone, on which no table can run, and the operator has named it")
	case s3queue.GhostRegistration:
		return groundsOfGhosts(s, q, criteria)
	case s3queue.StaleUnordered:
		return unorderedReader(q)
	case s3queue.StaleRetryMarker:
		return s3queue.RuledOut("each counter's file is tracked as read, is its own watermark, " +
			"is shown as read by a server's log or cache, or has a record of its last failure")
	case s3queue.PassedUnread:
		return s3queue.RuledOut("each file is named in the plan, and lies under its own watermark")
	case s3queue.FailedFiles:
		return s3queue.RuledOut("no watermark lies over any of the files, so each will be read")
	case s3queue.AbandonedClaim:
		if j.FencesFirst() {
			return s3queue.RuledOut(
				"every table on the tree is paused first and detached before it reads again, so no claim has a reader")
		}
		return s3queue.RuledOut(
			"every table on the tree is detached first, so no claim that is left has a living owner")
	case s3queue.Replay, s3queue.Skip:
		return s3queue.RuledOut("it takes no file that has come or been read again since the plan was made, " +
			"and every table on the tree is stopped first and attached anew")
	case s3queue.DepartedFiles:
		return s3queue.Observation{Presence: s3queue.Absent} // the listing gives its own
	}
	return s3queue.Unseen("Use a newer keepermig", "this keepermig cannot clean %s", j.Rule.Code)
}

func (j Job) groundsOfTree(st State) s3queue.Observation {
	s, q, criteria := st.Survey, st.Source, j.Rule.Criteria
	owner := s.Owner(q, criteria)
	switch {
	case owner.Presence == s3queue.Absent && j.Rule.NextPoll != 0 && q.Polls >= j.Rule.NextPoll:
		return s3queue.Seen("Make a new plan", "a table has polled it since the plan was made")
	// Our own pin has changed it since it was seen to be still.
	case j.HoldOn(q).Binding(), q.IsSkeleton():
		return owner
	case j.Rule.Code == s3queue.Fenced:
		return s3queue.Seen("Make a new plan", "it is no longer a skeleton")
	}
	hidden := s.HiddenOwner(q)
	if hidden.Presence != s3queue.Absent {
		hidden = s3queue.Observation{Presence: s3queue.Absent} // the fence stays, which makes that harmless
	}
	return s3queue.NoneOf(owner, s.Activity(q, criteria), hidden)
}

// groundsOfRemnant can keep no fence, since the point is to free the path. So
// where the evidence is weak, it takes the operator's word in the form of the path.
func (j Job) groundsOfRemnant(st State) s3queue.Observation {
	s, q, criteria := st.Survey, st.Source, j.Rule.Criteria
	if q.Malformed.Nodes > 0 {
		return s3queue.Unseen("Read it with a Keeper client",
			"%s holds what no queue writes, so it may be someone else's", q.MalformedExample)
	}
	all := []s3queue.Observation{
		s3queue.RuledOut("it has no metadata, so no table can start on it"), s.Owner(q, criteria),
	}
	if criteria.Names(q.Location) || j.HoldOn(q).Binding() {
		return s3queue.NoneOf(all...)
	}
	for _, entry := range q.Entries() {
		all = append(all, s.HiddenTable(entry))
	}
	grounds := s3queue.NoneOf(append(all, s.Activity(q, criteria))...)
	if grounds.Presence != s3queue.Absent && all[1].Presence == s3queue.Absent {
		grounds.Remedy = "if no table can come back to it, name it: " + s3queue.CleanByName(q.Location)
	}
	return grounds
}

func groundsOfGhosts(s s3queue.Survey, q s3queue.Queue, criteria s3queue.Criteria) s3queue.Observation {
	var all []s3queue.Observation
	for _, ghost := range s.Owners(q, criteria).Ghosts {
		hidden := s.HiddenTable(ghost)
		if hidden.Presence != s3queue.Absent {
			hidden = s3queue.RuledOut("%s, so a pin takes the entry's place, and a prune will keep the fence",
				hidden.Why)
		}
		all = append(all, s.TableOf(ghost, q, criteria), hidden)
	}
	return s3queue.NoneOf(all...)
}

func unorderedReader(q s3queue.Queue) s3queue.Observation {
	if i := slices.IndexFunc(q.Tables, func(t s3queue.Table) bool {
		return t.Declared.Mode == s3queue.Unordered
	}); i >= 0 {
		return s3queue.Seen("see metadata-mismatch in keepermig inspect",
			"%s on %s is unordered, and may still rely on those nodes", q.Tables[i].FullName(), q.Tables[i].Host)
	}
	return s3queue.RuledOut(
		"the tree is ordered, no table on it is unordered, and each node's name is the hash of the key in it")
}

// FenceStays says why the removal of a tree must leave its fence, or "".
func (j Job) FenceStays(st State) string {
	q := st.Source
	switch {
	case j.Rule.Code != s3queue.OrphanTree || q.IsSkeleton():
		return ""
	case j.HoldOn(q).Kept:
		return "a table may yet come back"
	case j.HoldOn(q).Binding() && q.Registry.Has(s3queue.Pin(j.PlanID)):
		return "" // it was decided as the tree was fenced
	}
	if hidden := st.Survey.HiddenOwner(q); hidden.Presence != s3queue.Absent {
		return hidden.Why
	}
	return ""
}

// Grounds looks for what would make a conversion lose or repeat rows, given a
// sign that the listing is not whole and one that keys arrive out of order.
func (c Conversion) Grounds(omission, disorder s3queue.Observation) s3queue.Observation {
	if c.Vouched && disorder.Presence == s3queue.Unknown {
		disorder = s3queue.RuledOut(
			"the history does not show the order of the keys, and the operator vouches for it with --vouch-for-order")
	}
	return s3queue.NoneOf(omission, disorder)
}

// Listable returns a *Refusal unless one bucket listing can show which of a
// tree's tracked files still exist.
func Listable(s s3queue.Survey, q s3queue.Queue) error {
	if len(q.Tables) == 0 || q.Mode != s3queue.Unordered {
		return Refuse("Choose an unordered queue with --table", "%s has no attached table in unordered mode",
			q.Location)
	}
	for _, entry := range q.Entries() {
		if slices.ContainsFunc(q.Tables, func(t s3queue.Table) bool { return t.Registered(entry) }) {
			continue
		}
		if owner := s3queue.NoneOf(s.TableOf(entry, q, s3queue.Criteria{}),
			s.HiddenTable(entry)); owner.Presence != s3queue.Absent {
			remedy := "Add that replica with --clickhouse, with the table attached"
			if slices.ContainsFunc(s.Replicas, func(r s3queue.Replica) bool { return r.Wrote(entry) }) {
				remedy = "Attach the table there"
			}
			return Refuse(remedy+"; or, if it is gone, clean its ghost-registration first",
				"%s is also registered by %s, whose URL we cannot see: %s", q.Location, entry.Host, owner.Why)
		}
	}
	if err := Permitted(q.Tables[:1]); err != nil {
		return err
	}
	return sameObjects(q)
}

// Selectable returns a *Refusal unless a tree's files can be chosen for a replay or a skip, by a listing if that is
// needed.
func Selectable(q s3queue.Queue, lists bool) error {
	if err := (checker{Job{Mode: q.Mode, Source: q.Location}, State{Source: q}}).trees(); err != nil {
		return err
	}
	if q.Mode == s3queue.Exclusive {
		return Refuse("Leave this queue out", "%s is in exclusive mode, which keeps its progress in memory", q.Location)
	}
	if q.Mode == s3queue.Ordered && len(q.Tables) > 0 && q.Tables[0].ListsUnsorted {
		return Refuse("Load the rows with INSERT ... SELECT instead", "%s", s3queue.UnsortedListing)
	}
	if !lists {
		return nil
	}
	return cmp.Or(Permitted(q.Tables[:1]), sameObjects(q))
}

func (c checker) cleanable() error {
	q := c.st.Source
	if c.Rule.RemovesTree() && !c.Applies(c.st) {
		return nil
	}
	if err := c.sameMetadata(q); err != nil {
		return err
	}
	if c.Rule.Code == s3queue.DepartedFiles {
		return first(c.unchanged, func() error { return Listable(c.st.Survey, q) })
	}
	grounds := c.Grounds(c.st)
	switch {
	case grounds.Presence == s3queue.Absent && c.Rule.RemovesTree():
		return first(c.keysNamed, func() error { return understood(q) })
	case grounds.Presence == s3queue.Absent:
		return nil
	case c.Rule.Code == s3queue.OrphanTree && q.FencedByUs() && c.HoldOn(q).Binding():
		return Refuse(
			"Run keepermig rollback PLAN, and then restore the job's orphan-tree backup, which opens it again; "+
				"see keepermig plan restore --help",
			"%s is no longer provably an orphan: %s. It is fenced, so no table reads from it", q.Location, grounds.Why)
	case c.Rule.RemovesTree():
		return c.stale("%s is no longer provably an orphan: %s", q.Location, grounds.Why)
	}
	return c.stale("on %s, %s", q.Location, grounds.Why)
}

// keysNamed holds if the plan names every file that has its last record in the tree.
func (c checker) keysNamed() error {
	for _, key := range slices.Concat(c.st.Source.Passed, c.st.Source.PassedFailures) {
		if _, named := slices.BinarySearch(c.Rule.Keys, key); !named && !c.HoldOn(c.st.Source).Binding() {
			return c.stale("it does not name %s, which a watermark of %s has passed unread", key, c.Source)
		}
	}
	return nil
}
