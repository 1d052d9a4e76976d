package verify

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/rows"
	"github.com/keepermig/keepermig/internal/cluster/tree"
)

// judgement is the state of the rows that one route gives for one file. Making it does no I/O.
type judgement struct {
	*comparison
	*viewHistory
	finding
	file  *file
	route *rows.Route
	// unreadable says why the object could not be read.
	unreadable string

	state State
	cause string
	// remedy is set if plan repair is not the way to fix the file's rows.
	remedy text.Hint
	// predatesView says that the file was read before the view existed, which is no fault.
	predatesView bool
}

func (j *judgement) is(state State, format string, args ...any) bool {
	j.state, j.cause = state, fmt.Sprintf(format, args...)
	return true
}

// judge takes the first of the rules that gives a state.
func (j *judgement) judge() {
	for _, rule := range []func() bool{
		j.ifSkipped, j.ifPending, j.ifBlind, j.ifGone, j.ifUnreadable, j.ifAgrees, j.ifOlderThanView, j.ifExplained,
		j.ifOverwritten, j.ifNotPinned,
	} {
		if rule() {
			return
		}
	}
	j.isFault()
}

func (j *judgement) isFault() bool {
	switch {
	case j.Missing == 0:
		j.remedy = text.Plain("keepermig does not delete rows; delete all of this file's rows yourself, " +
			"on every replica, and then insert them once with plan repair")
		return j.is(Repeated, "%s", j.causeOfRepeat())
	case j.Missing < j.expected:
		j.is(Partial, "%s", j.causeOfLoss())
	default:
		j.is(Missing, "%s", j.causeOfLoss())
	}
	j.remedy = j.obstacleToRepair()
	return true
}

const skippedCause, unreadCause = "a plan has marked it as read, without reading it", "the queue has not read it yet"

func (j *judgement) ifSkipped() bool {
	return j.file.isSkipped && j.is(Skipped, skippedCause)
}

func (j *judgement) ifPending() bool {
	switch f := j.file; {
	case !f.isPending(), j.Extra > 0 && j.explanation() == "" && !j.mayHaveTwins:
		return false
	case f.standing == tree.Retrying:
		return j.is(Pending, "it has failed, and the queue will try it again")
	case f.isLogged && f.standing == tree.Waiting:
		return j.is(Pending, "the queue has read it before, but its tree does not say so, and it will be read again")
	}
	return j.is(Pending, unreadCause)
}

func (j *judgement) ifBlind() bool {
	i := slices.IndexFunc(j.Doubts, func(d rows.Doubt) bool { return d.IsBlind })
	return i >= 0 && j.is(Unknown, "%s", j.Doubts[i].Why)
}

// ifGone judges a file whose object no longer exists, by the number of rows in the queue's log. That number decides
// only if the target stores each row's file, and the view gives exactly one row for each row of the file.
func (j *judgement) ifGone() bool {
	f := j.file
	if !f.isGone {
		return false
	}
	if !f.read.isKnown && f.standing.IsUnread() {
		return j.is(Unknown, "the queue's listing has no such object, and neither its tree nor its log knows the key")
	}
	found, isCounted := j.underPath[f]
	logged := f.rowsLogged()
	reshapes := slices.ContainsFunc(j.Routes, func(r *rows.Route) bool { return r.Reshapes })
	switch routes := int64(len(j.Routes)); {
	case !isCounted:
		return j.is(Unknown, "the object is gone, and %s does not keep _path, so its rows cannot be counted", j.Name)
	case logged == 0:
		return j.is(Unknown, "the object is gone, and no log or cache says how many rows it had")
	case reshapes:
		return j.is(Unknown, "the object is gone, and the view may give more or fewer rows than the %s in the log",
			text.Number(logged))
	case found == logged*routes:
		j.finding = finding{expected: logged}
		return j.is(OK, "")
	case routes > 1:
		return j.is(Unknown, "the object is gone, and %d views write to %s", routes, j.Name)
	}
	j.finding = finding{expected: logged, mayHaveExpired: j.HasExpiry()}
	j.Missing, j.Extra = max(0, logged-found), max(0, found-logged)
	return j.ifOlderThanView() || j.ifExplained() || j.isFault()
}

// rowsLogged returns how many rows the log shows for the file's last read, or zero.
func (f *file) rowsLogged() int64 {
	if f.past == nil || len(f.past.reads) == 0 {
		return 0
	}
	return f.past.reads[len(f.past.reads)-1].Rows
}

func (j *judgement) ifUnreadable() bool {
	switch {
	case j.unreadable == "":
		return false
	case j.file.standing != tree.GivenUp:
		return j.is(Unknown, "the object cannot be read now (%s)", j.unreadable)
	case j.underPath[j.file] > 0:
		j.is(Partial, "%s", j.causeOfLoss())
	default:
		j.is(Missing, "%s", j.causeOfLoss())
	}
	j.remedy = text.Hintf("mend the object, then: %s", j.check.repairCommand(j.file.Key))
	if !j.isPassed() {
		j.remedy = j.obstacleToRepair()
	}
	return true
}

func (j *judgement) hasForeignRows() bool { return j.foreign[j.file] > 0 }

// ifAgrees gives OK if the rows agree. If other views write to the target, it accepts further rows under the file's
// name, since another queue may have a file of the same name.
func (j *judgement) ifAgrees() bool {
	return !j.finding.differs() && (!j.hasForeignRows() || (j.HasOtherViews && !j.isOverwritten())) && j.is(OK, "")
}

// ifExplained finds a reason other than a fault for which the rows may differ.
func (j *judgement) ifExplained() bool {
	why := j.explanation()
	return why != "" && j.is(Unknown, "%s, but %s", j.difference(), why)
}

func (j *judgement) difference() string {
	switch {
	case j.Missing > 0:
		return "some of its rows were not found"
	case j.Extra > 0:
		return "some of its rows were found more than once"
	}
	return "the rows do not agree"
}

func (j *judgement) explanation() string {
	read := time.Unix(j.file.read.from, 0)
	for _, r := range j.Routes {
		switch {
		case r.PerBlock != "":
			return fmt.Sprintf("%s uses %s, so its result depends on where the server ended a block", r.Name(),
				r.PerBlock)
		case r.Lookup != "":
			return fmt.Sprintf("%s uses %s, whose data may have changed since", r.Name(), r.Lookup)
		case r.UnsteadyRows != "":
			return fmt.Sprintf("the rows that %s gives depend on %s, which cannot be reproduced",
				r.Name(), r.UnsteadyRows)
		}
	}
	switch update, isUpdated := latest(j.check.memory.ofTargets[j.Target], clickhouse.Updated); {
	case len(j.Doubts) > 0:
		return j.Doubts[0].Why
	case j.isUnsteady:
		return "a second reading of the object gave other rows than the first"
	case j.mayHaveExpired:
		return "a TTL of " + j.Name + " may have deleted them"
	case isUpdated && !update.Before(read):
		return fmt.Sprintf("an UPDATE, a REPLACE PARTITION or a change of a column at %s may have altered the rows "+
			"of %s", text.Time(update), j.Name)
	case j.check.memory.hasOwnTimeZone:
		return "keepermig's ClickHouse user has another session_timezone than the server, " +
			"and may read times differently"
	case j.file.IsMoved && j.check.scanner.Definition.HiveColumns && j.check.scanner.Access.KeyBeforeMove("key") == "":
		return "the object was moved after it was read, and its new key lacks the folders from which " +
			"the queue took some columns"
	}
	return cmp.Or(j.changeOfForm(), j.readerOutOfSight())
}

// changeOfForm describes a change of the view, the queue or a target after which the view may give other values than it
// gave when the file was read. The file's rows would then be in the target, and only look missing. It returns "" if
// there was no such change.
func (j *judgement) changeOfForm() string {
	read := j.file.read
	isOldForm := func(changed time.Time) bool {
		return !slices.ContainsFunc(j.check.memory.controls[j.Target], func(control readTime) bool {
			return control.from <= read.from || control.to < changed.Unix()
		})
	}
	if j.isExplained || (j.PathColumn != "" && !j.hasForeignRows()) || j.isOverwritten() || j.isBackfilled() {
		return ""
	}
	const noControl = "no other file of that time proves that the view still gives the same rows as it did then"
	for _, table := range j.Tables() {
		if read.from < table.Changed.Unix() && isOldForm(table.Changed) {
			return fmt.Sprintf("%s was created or altered since, at %s, and %s", table.FullName(),
				text.Time(table.Changed), noControl)
		}
	}
	if changed := j.check.memory.queueChanged; read.from < changed.Unix() && isOldForm(changed) {
		return fmt.Sprintf("the queue was moved or altered since, at %s, and %s", text.Time(changed), noControl)
	}
	// A batch keeps the query that it began with.
	if changed := j.viewChanged(); j.queueIsOlder && read.from < changed.Add(time.Minute).Unix() && isOldForm(changed) {
		return fmt.Sprintf("%s was created or changed just before, at %s, and %s", j.route.Name(), text.Time(changed),
			noControl)
	}
	return ""
}

// readerOutOfSight says that a server which was not given may have read the file and hold its rows, or returns "". That
// can happen only on a ClickHouse release on which a server can have the queue without being in its registry.
func (j *judgement) readerOutOfSight() string {
	f, c := j.file, j.check
	if !c.survey.SomeHidesOwners() || j.IsDistributed() || j.Table().IsReplicated() || j.Missing == 0 ||
		c.isSearch() || len(f.past.reads) > 0 {
		return ""
	}
	wasReadElsewhere := f.past.Read != nil && (f.read.from > c.memory.since.Unix() || !c.Subject.Tree.HasRegistry)
	mayHaveBeen := !c.Subject.Tree.HasRegistry && len(c.servers) == 1 && f.standing == tree.Passed && !j.cameLate()
	if wasReadElsewhere || mayHaveBeen {
		return "none of the given servers has read it, and this release does not show which others have the queue; " +
			"add every replica with --clickhouse or --cluster"
	}
	return ""
}

// isOverwritten reports whether the object is newer than its read. The time of a moved object is that of its move.
func (j *judgement) isOverwritten() bool {
	f := j.file
	if f.IsMoved || f.isGone || f.standing == tree.GivenUp {
		return false
	}
	if f.read.isKnown {
		return f.Object.Modified.Unix() > f.read.to
	}
	// Nothing shows a read, but the target has rows that only this file can have brought.
	return j.cameLate() && (j.hasForeignRows() || (j.HasOwnRowsThere() && j.check.Repairing == nil))
}

func (j *judgement) ifOverwritten() bool {
	if !j.isOverwritten() {
		return false
	}
	state := Unknown
	if j.Missing > 0 {
		state = map[bool]State{true: Missing, false: Partial}[j.Missing == j.expected]
	}
	j.remedy = text.Hintf("if the new content is to replace the old, delete the old rows; then load it: %s",
		j.check.toLoadOverwritten(j.file.Key))
	return j.is(state, "the object was overwritten at %s, after the queue had read it, and the queue does not read "+
		"a key twice", text.Time(j.file.Object.Modified))
}

func (j *judgement) ifNotPinned() bool {
	f := j.file
	wasTriedAgain := len(f.past.reads)+len(f.past.failures) > 1
	switch {
	case j.MayLack || j.MayRepeat:
		return j.is(Unknown, "it has rows equal to those of other objects or views, and %s has too %s of those rows; "+
			"keepermig cannot tell which file they belong to", j.Name,
			map[bool]string{true: "few", false: "many"}[j.MayLack])
	case j.hasForeignRows() && (!j.HasOtherViews || j.Missing > 0):
		return j.is(Unknown, "%s has %s under this file's name that the view does not give for the file now",
			j.Name, text.Count(j.foreign[f], "row"))
	case j.Missing == 0 && j.mayHaveTwins && !wasTriedAgain:
		return j.is(Unknown, "%s, but an object that was not chosen or is gone may have equal rows", j.difference())
	case j.Missing == 0 && j.HasOtherViews && !wasTriedAgain:
		return j.is(Unknown, "%s, but another view also writes to %s, and may have brought equal rows", j.difference(),
			j.Name)
	case j.Missing < j.expected || len(f.past.reads) > 0 || f.Key > j.check.tree.FirstWatermark:
		return false
	case !f.Object.Modified.Before(j.check.Subject.Tree.Created):
		return false
	case f.Object.Modified.Before(j.check.memory.since):
		return j.is(Unknown, "its rows were not found, but it sorts under last_processed_path, "+
			"so it may have been left out on purpose")
	}
	return j.is(Skipped, "it sorts under last_processed_path, so the queue was told to leave it out")
}

// latest returns the time of the last statement of one kind that was run on the table itself.
func latest(events []clickhouse.Event, deed clickhouse.Deed) (at time.Time, found bool) {
	for _, e := range events {
		if e.IsOwn && e.Deed == deed {
			at, found = later(at, e.Time), true
		}
	}
	return at, found
}
