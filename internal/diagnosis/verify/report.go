package verify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/rows"
	"github.com/keepermig/keepermig/s3queue"
)

// State says whether a file's rows are in a target exactly once. A file's overall state is its worst in any target.
type State string

// The states.
const (
	OK       State = "ok"
	Skipped  State = "skipped"
	Pending  State = "pending"
	Unknown  State = "unknown"
	Repeated State = "repeated"
	Partial  State = "partial"
	Missing  State = "missing"
)

// States lists the states from the best to the worst.
func States() []State { return []State{OK, Skipped, Pending, Unknown, Repeated, Partial, Missing} }

func (s State) isWorseThan(other State) bool {
	return slices.Index(States(), s) > slices.Index(States(), other)
}

// Passes reports whether the state needs nothing from the operator.
func (s State) Passes() bool { return !s.isWorseThan(Pending) }

// Report is the result for all the chosen queues.
type Report struct {
	Checked int64 `json:"checked"`
	// Files are those that are not OK, the worst first within each queue.
	Files  []File      `json:"files"`
	Queues []Queue     `json:"queues"`
	Notes  []text.Hint `json:"notes,omitempty"`

	Survey s3queue.Survey `json:"-"`
}

// File is one key of one queue.
type File struct {
	Key     string    `json:"key"`
	State   State     `json:"state"`
	Cause   string    `json:"cause"`
	Remedy  text.Hint `json:"remedy,omitzero"`
	Table   string    `json:"table"`
	Targets []Rows    `json:"targets"`
	// CanBeRepaired says that plan repair would insert some of its rows.
	CanBeRepaired bool `json:"repairable"`
}

// Rows counts the rows of one file in one target.
type Rows struct {
	View     string `json:"view"`
	Table    string `json:"table"`
	State    State  `json:"state"`
	Expected int64  `json:"expected_rows"`
	Missing  int64  `json:"missing_rows"`
	Extra    int64  `json:"extra_rows"`
}

// Queue sums up one queue.
type Queue struct {
	Table string `json:"table"`
	s3queue.Location
	Checked int64           `json:"checked"`
	Bytes   int64           `json:"bytes"`
	States  map[State]int64 `json:"states"`
	Targets []Target        `json:"targets"`
	// HasReadFiles says that the queue has read some file, chosen or not.
	HasReadFiles bool `json:"-"`

	Repairs Repairs `json:"-"`
}

// Target sums up one view's target. Missing and Extra leave out the files that are unknown or pending.
type Target struct {
	View  string `json:"view"`
	Table string `json:"table"`
	// PathColumn is the column by which rows were tied to files. Without one they were compared by fingerprints.
	PathColumn string   `json:"path_column,omitempty"`
	LeftOut    []string `json:"columns_left_out,omitempty"`
	Expected   int64    `json:"expected_rows"`
	Missing    int64    `json:"missing_rows"`
	Extra      int64    `json:"extra_rows"`
}

// Repairs is what a repair of one queue needs.
type Repairs struct {
	Scanner *rows.Scanner
	Targets []*rows.Target
	Holes   []Holes
	// Twins are objects that lack rows equal to those missing from the files in Holes. They must be compared together
	// with those files.
	Twins []bucket.Object
	// Loaded are files that a watermark has passed without a read, but that have all their rows in every target.
	Loaded []rows.File
	// Seen counts, during a repair, the holes that have been filled so far.
	Seen int64
	// ViewIsNew says that some of the Holes are a backfill.
	ViewIsNew bool
}

// Holes are the rows that one route's target lacks, and that a repair may insert.
type Holes struct {
	Method rows.Method
	Route  *rows.Route
	Gaps   []rows.Gap
}

// Problem says why the verification has not passed. It returns "" if it has.
func (r Report) Problem() string {
	var problems []string
	for _, q := range r.Queues {
		if q.Checked == 0 && q.HasReadFiles {
			problems = append(problems,
				"no file of "+q.Table+" matches what was asked for, so nothing is proved")
		} else if slices.ContainsFunc(States(), func(s State) bool { return !s.Passes() && q.States[s] > 0 }) {
			problems = append(problems, q.Table+" has "+q.Counts(func(s State) bool { return !s.Passes() }))
		}
	}
	return text.Some(problems, 3)
}

// Counts says how many files are in each of the wanted states, as in "2 partial, 1 missing".
func (q Queue) Counts(wanted func(State) bool) string {
	var counts []string
	for _, s := range States() {
		if q.States[s] > 0 && wanted(s) {
			counts = append(counts, text.Number(q.States[s])+" "+string(s))
		}
	}
	return strings.Join(counts, ", ")
}

// Summary is one line on the queue.
func (q Queue) Summary() string {
	line := fmt.Sprintf("%s: %s checked", q.Table, text.Count(q.Checked, "file"))
	if q.Checked > 0 {
		line += ": " + q.Counts(func(State) bool { return true })
	}
	return line
}
