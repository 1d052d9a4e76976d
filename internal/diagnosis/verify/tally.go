package verify

import (
	"slices"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/rows"
	"github.com/keepermig/keepermig/internal/cluster/tree"
)

// column collects one route's part of a report while the files are judged.
type column struct {
	*comparison
	r       int
	history *viewHistory
	// next is the place of the first compared file that has not been judged. Files are judged in the order of their
	// places.
	next  int
	total Target
	holes Holes
	// earlier counts the files that were read before the view existed.
	earlier int64
}

func (c *check) columns() (columns []*column) {
	for _, m := range c.comparisons {
		for r, route := range m.Routes {
			if c.means(route) {
				columns = append(columns, &column{
					comparison: m, r: r, history: m.historyOf(r),
					holes: Holes{Method: m.Method, Route: route},
					total: Target{View: route.Name(), Table: m.Name, PathColumn: m.PathColumn, LeftOut: m.LeftOut},
				})
			}
		}
	}
	return columns
}

// add judges each file of a queue.
func (r *Report) add(c *check) {
	q := Queue{
		Table: c.Name, Location: c.Subject.Tree.Location, Checked: int64(len(c.files)), States: map[State]int64{},
		Targets: []Target{}, HasReadFiles: c.hasReadFiles, Repairs: Repairs{Scanner: c.scanner, Targets: c.targets},
	}
	_, q.Bytes = c.toRead()
	for _, state := range States() {
		q.States[state] = 0
	}
	columns, listed := c.columns(), len(r.Files)
	for _, f := range c.files {
		result := c.judgeFile(f, columns, &q.Repairs)
		if q.States[result.State]++; result.State != OK {
			r.Files = append(r.Files, result)
		} else if c.View == "" && c.countsAsLost(f) {
			q.Repairs.Loaded = append(q.Repairs.Loaded, f.File)
		}
	}
	slices.SortStableFunc(r.Files[listed:], func(a, b File) int {
		return slices.Index(States(), b.State) - slices.Index(States(), a.State)
	})
	for _, column := range columns {
		if q.Targets = append(q.Targets, column.total); len(column.holes.Gaps) > 0 {
			q.Repairs.Holes = append(q.Repairs.Holes, column.holes)
		}
		r.Notes = append(r.Notes, column.notes()...)
	}
	for _, m := range c.comparisons {
		q.Repairs.Twins = append(q.Repairs.Twins, m.twins()...)
	}
	r.Checked, r.Queues = r.Checked+q.Checked, append(r.Queues, q)
}

func (c *check) judgeFile(f *file, columns []*column, repairs *Repairs) File {
	result := File{Key: f.Key, State: OK, Table: c.Name, Targets: make([]Rows, 0, len(columns))}
	switch {
	case len(c.unseenViews) == 0:
	case f.isSkipped:
		result.State, result.Cause = Skipped, skippedCause
	case f.isPending():
		result.State, result.Cause = Pending, unreadCause
	default:
		result.State, result.Cause = Unknown, c.unseenViews[0]
	}
	for _, column := range columns {
		j := column.judge(f)
		if j.state.isWorseThan(result.State) {
			result.State, result.Cause, result.Remedy = j.state, j.cause, j.remedy
		}
		result.Targets = append(result.Targets,
			Rows{column.total.View, column.total.Table, j.state, j.expected, j.Missing, j.Extra})
		result.CanBeRepaired = column.note(j, repairs) || result.CanBeRepaired
	}
	return result
}

// nextJudgement returns a judgement that holds the findings of the next file, but has no state yet.
func (c *column) nextJudgement(f *file) *judgement {
	j := &judgement{comparison: c.comparison, viewHistory: c.history, file: f, route: c.Routes[c.r]}
	if c.next < c.compared && c.files[c.next] == f {
		j.finding, j.unreadable = c.findings[c.owner(c.next, c.r)], c.unreadable[c.next]
		c.next++
	}
	return j
}

func (c *column) judge(f *file) *judgement {
	j := c.nextJudgement(f)
	if j.judge(); j.state == Pending {
		j.Missing = 0
	}
	return j
}

// note adds a judgement to the totals, and reports whether a repair would insert rows for it.
func (c *column) note(j *judgement, repairs *Repairs) bool {
	if j.predatesView {
		c.earlier++
	}
	if j.state != Unknown && j.state != Pending {
		c.total.Expected, c.total.Missing, c.total.Extra = c.total.Expected+j.expected, c.total.Missing+j.Missing,
			c.total.Extra+j.Extra
	}
	repairing := c.check.Repairing
	if repairing != nil && !repairing.Holes.Has(HoleID(j.route, j.file.Key)) {
		return false
	}
	if j.state == OK && !j.predatesView {
		repairs.Seen++
	}
	if (j.state != Missing && j.state != Partial) || !j.remedy.IsZero() {
		return false
	}
	repairs.ViewIsNew = repairs.ViewIsNew || j.isBackfilled()
	c.holes.Gaps = append(c.holes.Gaps, rows.Gap{
		File: j.file.File, Rows: j.Missing, IsWhole: j.state == Missing,
		Shortfalls: c.shortfalls[c.owner(c.next-1, c.r)],
	})
	return true
}

// countsAsLost reports whether lag or inspect would name the file as one that a watermark has passed unread.
func (c *check) countsAsLost(f *file) bool {
	watermark, isOver := c.ledger.Watermark(f.Key)
	isLate := f.standing == tree.Passed && !f.isLogged &&
		(f.Object.Modified.After(watermark.Time) || !f.Object.Modified.Before(c.memory.since))
	return isOver && !f.isGone && !f.IsMoved && (isLate || f.standing == tree.GivenUp)
}

func (c *comparison) twins() (objects []bucket.Object) {
	for place, f := range c.files {
		if slices.ContainsFunc(c.findingsOf(place), func(f finding) bool { return f.SharesMissing }) {
			objects = append(objects, f.Object)
		}
	}
	return objects
}

func (c *column) notes() (notes []text.Hint) {
	if c.earlier > 0 {
		notes = append(notes,
			text.Hintf("The queue read %s before %s existed, which is no fault. To bring those rows in: %s",
				text.Count(c.earlier, "file"), c.total.View, c.check.backfillCommand(c.Routes[c.r])))
	}
	if c.r > 0 {
		return notes
	}
	if c.HasOtherViews {
		notes = append(notes, text.Hintf("A view that does not come from %s also writes to %s. If it has brought rows "+
			"that equal this queue's in every compared column, those can hide a loss.", c.check.Name, c.Name))
	}
	if views := c.Downstream(); len(views) > 0 {
		notes = append(notes, text.Hintf("The rows that %s passes on to %s were not checked.",
			c.Name, text.Some(views, 5)))
	}
	return notes
}
