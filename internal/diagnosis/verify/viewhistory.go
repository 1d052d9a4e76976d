package verify

import (
	"maps"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/rows"
)

// viewHistory is what shows whether a view is new, or had another query when some files were read. A server keeps only
// the time at which a view was last created or altered, so the rest comes from its query_log and from the rows.
type viewHistory struct {
	// first and last are the earliest and the latest time, over all servers, at which the view was last created or
	// altered.
	first, last time.Time
	// queueIsOlder says that the queue may have read files before the time first.
	queueIsOlder bool
	// hasOlderSibling says that the queue had another view before the time first. A queue with no view reads nothing.
	hasOlderSibling bool

	// hasEarlierRows says that the target has, or may have, rows of some file that was read before the time first.
	hasEarlierRows bool
	// keepsForm says that the target has the rows of such an earlier file just as the view gives them now, and has no
	// rows of an earlier file in another form.
	keepsForm bool

	// The rest comes from the query_log. somethingWasDropped is about any table or view of the view's database.
	wasCreated, wasDropped, wasChanged, somethingWasDropped bool
}

// clockSlack is how far apart two times may be and still count as the same: those of two statements of one script, or a
// file's time and the log's.
const clockSlack = 2 * time.Second

func changeTimes(route *rows.Route) (first, last time.Time) {
	times := slices.SortedFunc(maps.Values(route.ChangedOn), time.Time.Compare)
	return times[0], times[len(times)-1]
}

func (c *comparison) historyOf(r int) *viewHistory {
	route, h := c.Routes[r], &viewHistory{}
	h.first, h.last = changeTimes(route)
	for _, changed := range c.check.viewTimes {
		h.hasOlderSibling = h.hasOlderSibling || changed.Before(h.first)
	}
	h.queueIsOlder = c.check.Subject.Tree.Created.Add(clockSlack).Before(h.first)
	hasOtherForm := c.PathColumn == "" && !c.isExplained
	for place, f := range c.files[:c.compared] {
		if f.read.to >= h.first.Unix() || f.standing.IsUnread() {
			continue
		}
		found := c.findings[c.owner(place, r)]
		h.queueIsOlder = h.queueIsOlder || f.read.isKnown
		isWhole := found.expected > 0 && !found.differs()
		h.hasEarlierRows = h.hasEarlierRows || isWhole || found.HasOwnRowsThere()
		h.keepsForm, hasOtherForm = h.keepsForm || isWhole, hasOtherForm || c.foreign[f] > 0
	}
	h.hasEarlierRows, h.keepsForm = h.hasEarlierRows || hasOtherForm, h.keepsForm && !hasOtherForm
	for _, e := range c.check.memory.ofViews[route] {
		h.wasCreated = h.wasCreated ||
			(e.IsOwn && e.Deed == clickhouse.Created && e.Time.Sub(h.first).Abs() <= clockSlack)
		h.wasDropped = h.wasDropped || (e.IsOwn && e.Deed == clickhouse.Dropped)
		h.wasChanged = h.wasChanged || (e.IsOwn && e.Deed == clickhouse.QueryChanged)
		h.somethingWasDropped = h.somethingWasDropped || e.Deed == clickhouse.Dropped || e.Deed == clickhouse.Detached
	}
	return h
}

// viewChanged is when the view was last created or altered on the server that read the file.
func (j *judgement) viewChanged() time.Time {
	if j.file.past != nil && len(j.file.past.reads) > 0 {
		if changed, has := j.route.ChangedOn[j.file.past.reads[0].Host]; has {
			return changed
		}
	}
	return j.last
}

// mayPredateView reports whether the file may have been read before the view was created or changed. A read in the very
// second in which a further view was added counts too, if all of the file's rows are missing.
func (j *judgement) mayPredateView() bool {
	read, changed := j.file.read, j.viewChanged().Unix()
	if read.from == changed {
		return j.queueIsOlder && j.hasOlderSibling && j.Missing == j.expected
	}
	return read.from < changed && (read.isKnown || j.queueIsOlder)
}

// viewIsNew reports whether no view has brought the earlier files' rows to this target, in any form.
func (j *judgement) viewIsNew() bool {
	if repairing := j.check.Repairing; repairing != nil {
		return repairing.ViewIsNew
	}
	targetIsNew := j.file.read.from <= j.Table().Changed.Unix()
	byRows := !j.hasEarlierRows && (j.hasOlderSibling || targetIsNew || j.wasCreated)
	byLog := j.wasCreated && j.hasOlderSibling && !j.somethingWasDropped
	return !j.wasChanged && !j.hasForeignRows() && (byRows || byLog)
}

func (j *judgement) isBackfilled() bool {
	return j.check.Backfills && j.mayPredateView() && j.viewIsNew()
}

// wasRecreated reports whether the file was read while the view was dropped, and the view has come back as it was.
func (j *judgement) wasRecreated() bool {
	if j.check.Repairing != nil {
		return j.check.Repairing.Holes.Has(HoleID(j.route, j.file.Key)) && !j.hasForeignRows()
	}
	return j.wasCreated && j.wasDropped && !j.wasChanged && j.keepsForm && j.Missing == j.expected
}

func (j *judgement) ifOlderThanView() bool {
	if !j.mayPredateView() || j.isBackfilled() || j.wasRecreated() {
		return false
	}
	name, changed := j.route.Name(), text.Time(j.viewChanged())
	switch {
	case !j.viewIsNew():
		return j.is(Unknown, "%s, but %s was created or changed at %s, after the file was read, "+
			"and may have given other rows before", j.difference(), name, changed)
	case j.Missing < j.expected && !j.MayLack: // a backfill has begun
		return false
	case !j.file.read.isKnown && j.file.read.to >= j.viewChanged().Unix():
		j.remedy = j.check.backfillCommand(j.route).Hint()
		return j.is(Unknown, "its rows were not found, but it may have been read before %s was created at %s", name,
			changed)
	}
	j.predatesView, j.finding = true, finding{}
	return j.is(OK, "")
}
