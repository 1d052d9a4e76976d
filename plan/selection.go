package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// Selection is the files that a replay or a skip meant when it was planned. Apply takes no others.
type Selection struct {
	// Before, if set, keeps a skip to the objects written earlier.
	Before time.Time `json:"before,omitzero"`
	// Objects is a set of hashes of each object's key, size and time, if a listing chose the files.
	// Adjustments counts the plans that had moved the queue's watermarks by then.
	Objects     []byte `json:"objects,omitempty"`
	Adjustments int    `json:"adjustments,omitempty"`
	// Newest bounds the files' times in a stored plan that has no Objects.
	Newest   time.Time `json:"newest,omitzero"`
	Files    int64     `json:"files"`
	Examples []string  `json:"examples,omitempty"`
}

// Chosen is a Selection on one tree.
type Chosen struct {
	Tree s3queue.Location
	Selection
	s3queue.Usage
	// UpToZxid is the newest of the files' nodes, if they have any.
	UpToZxid int64
	// Watermarks counts those that would move.
	Watermarks int
	// Gone names some of the files whose objects were looked for and are not there.
	Gone []string
	// Receivers are the tables that the files' rows go to, down every chain of views.
	Receivers []string
	Vouched   []Vouch
}

// Replay plans to have some files read once more.
func Replay(s s3queue.Survey, match string, chosen []Chosen) (Plan, error) {
	return adjust(s, s3queue.Replay, match, chosen)
}

// Skip plans to mark some unread files as read.
func Skip(s s3queue.Survey, match string, chosen []Chosen) (Plan, error) {
	return adjust(s, s3queue.Skip, match, chosen)
}

func adjust(s s3queue.Survey, code s3queue.Code, match string, chosen []Chosen) (Plan, error) {
	const mostNamed = 2_000_000 // which fit into maxFileSize
	p, table, named := newPlan(s), "*", int64(0)
	for _, c := range chosen {
		q := s.Queue(c.Tree)
		if len(q.Tables) > 0 {
			table = q.Tables[0].FullName()
		}
		if c.Files == 0 {
			p.Notes = append(p.Notes, fmt.Sprintf("No file of %s matches.", q.Location))
			continue
		}
		if code == s3queue.Skip {
			if err := cmp.Or(RoomToSkip(q, c.Files), c.skipLasts(q)); err != nil {
				return Plan{}, err
			}
		}
		job := p.newJob(KindRelease, q)
		job.Tables, job.Size, job.Vouched = tablesOf(s, q), c.Usage, c.Vouched
		job.Rule = &Rule{Code: code, Match: match, UpToZxid: c.UpToZxid, Selection: &c.Selection}
		job.Steps, job.Warnings, job.Evidence = job.ownSteps(), c.warnings(code, q), job.Grounds(job.Locate(s)).Why
		if job.Vouches(NewContent) {
			job.Evidence += "; with " + NewContent.Flag() + " the operator vouches that no target will drop the rows"
		}
		p.Jobs = append(p.Jobs, job)
		if len(c.Objects) > 0 {
			named += c.Files
		}
	}
	if named > mostNamed {
		return Plan{}, BadInput("that means %s, and one plan can name %s; choose fewer at a time",
			text.Count(named, "object"), text.Number(mostNamed))
	}
	if len(p.Jobs) == 0 {
		return Plan{}, nothingChosen(code, table, match)
	}
	return p.finish(s)
}

func nothingChosen(code s3queue.Code, table, match string) error {
	const hint = "a glob is matched against the whole key, without the bucket's name, and =KEY means one key as it is"
	see := "see keepermig files --table " + text.Shell(table) + " --state "
	switch {
	case code == s3queue.Replay:
		return BadInput("no file that has been read matches %s; %s; %sprocessed", match, hint, see)
	case match == "":
		return BadInput("no unread file is from before that time; %sunread", see)
	}
	return BadInput("no unread file matches %s; %s; %sunread", match, hint, see)
}

// RoomToSkip returns a *Refusal if so many more tracked files would make the server evict some.
func RoomToSkip(q s3queue.Queue, marks int64) error {
	if q.Mode != s3queue.Unordered || q.Limit == 0 || q.Processed+marks <= q.Limit {
		return nil
	}
	return Refuse(fmt.Sprintf(
		"Raise tracked_files_limit to well over %d on every replica first, or remove those objects from the bucket",
		q.Processed+marks),
		"%s tracks %s, and %s more would pass its tracked_files_limit of %s. "+
			"The server would forget the oldest, and read any that is still in the bucket",
		q.Location, text.Count(q.Processed, "file"), text.Number(marks), text.Number(q.Limit))
}

// skipLasts holds unless the queue forgets its files as a matter of course. It would then read the skipped objects.
// A queue that keeps its objects must stay under its limit anyway.
func (c Chosen) skipLasts(q s3queue.Queue) error {
	var setting, when string
	switch {
	case q.Mode != s3queue.Unordered || slices.Contains(c.Vouched, Removal):
		return nil
	case q.Metadata.TTL() > 0:
		setting, when = "tracked_file_ttl_sec", text.Duration(q.Metadata.TTL())
	case q.Limit > 0 && !q.Metadata.KeepsObjects():
		setting, when = "tracked_files_limit", text.Count(q.Limit-c.Files+1, "more file")
	default:
		return nil
	}
	return Refuse("Remove those objects from the bucket instead. If they will be gone by then, add "+Removal.Flag(),
		"%s would undo this skip: after %s the server forgets that the objects were skipped, and reads them",
		setting, when)
}

func (c Chosen) warnings(code s3queue.Code, q s3queue.Queue) (warnings []string) {
	warn := func(applies bool, format string, args ...any) {
		if applies {
			warnings = append(warnings, fmt.Sprintf(format, args...))
		}
	}
	replays, skipsByNodes := code == s3queue.Replay, code == s3queue.Skip && q.Mode == s3queue.Unordered
	warn(replays, "Their rows will arrive a second time, unless they were skipped or you have deleted them first.")
	warn(replays && len(c.Receivers) > 0, "These tables get the rows again: %s. "+
		"Take the old rows out of each, or a roll-up among them counts the files twice.",
		strings.Join(c.Receivers, ", "))
	warn(len(c.Gone) > 0, "Some are no longer in the bucket, and cannot be read: %s.", text.Some(c.Gone, 5))
	warn(!replays, "Their rows will never arrive, unless you replay them.")
	warn(skipsByNodes && q.Metadata.TTL() > 0,
		"With "+
			Removal.Flag()+" the operator vouches that the objects are gone within %s, when the server forgets them.",
		text.Duration(q.Metadata.TTL()))
	warn(skipsByNodes && q.Limit > 0, "The marks count towards tracked_files_limit. "+
		"After %s the server begins to forget them, and reads each object that is still there.",
		text.Count(q.Limit-c.Files+1, "more file"))
	warn(!replays && !q.Metadata.KeepsObjects(),
		"after_processing does not apply to skipped objects, so they stay in the bucket.")
	warn(q.Mode == s3queue.Ordered, "It moves %s. The bucket is listed again while the queue is stopped, "+
		"and if other files would then go along, nothing is changed.",
		text.Count(c.Watermarks, "watermark"))
	return warnings
}

// Selects reports whether the job is a replay or a skip.
func (j Job) Selects() bool { return j.Rule != nil && j.Rule.Selection != nil }

// Lists reports whether the job's rule rests on a listing of the bucket.
func (j Job) Lists() bool {
	return j.Rule != nil && (j.Rule.Code == s3queue.DepartedFiles || j.Rule.Code == s3queue.Skip ||
		(j.Selects() && j.Mode == s3queue.Ordered))
}

// selectionSteps find the files while the queue runs. Those of an ordered queue must be found again once it has
// stopped.
func (j Job) selectionSteps() []Step {
	check, drain, detach := Step{StepCheck, Prepare, runs}, Step{StepDrain, Cutover, stops},
		Step{StepDetach, Cutover, stops}
	change, resume := Step{StepMark, Cutover, stops}, Step{StepResume, Cutover, stops}
	switch {
	case j.Mode == s3queue.Ordered:
		return []Step{check, {StepRehearse, Cutover, runs}, drain, detach, {StepBackUp, Cutover, stops}, change, resume}
	case j.Rule.Code == s3queue.Replay:
		change.Name = StepRemove
	}
	return []Step{check, {StepBackUp, Cutover, runs}, drain, detach, change, resume}
}

func (j Job) selectionSummary(on string) string {
	s := j.Rule.Selection
	verb := "Read %s of %s once more"
	if j.Rule.Code == s3queue.Skip {
		verb = "Mark %s of %s as done, unread"
	}
	summary := fmt.Sprintf(verb+", with the queue stopped for seconds on %s", text.Count(s.Files, "file"), j.Name(), on)
	if !s.Before.IsZero() {
		summary += ". They are from before " + text.Time(s.Before)
	}
	if s.Files == 0 {
		return summary + "."
	}
	return summary + ": " + s3queue.Keys{Count: s.Files, Examples: s.Examples}.String() + "."
}

// NoMoreThanPlanned returns a *Refusal if the job's rule now means more files than its plan has counted.
func (j Job) NoMoreThanPlanned(files int64) error {
	if planned := j.Rule.Selection.Files; files > planned {
		return Refuse("Make a new plan", "the plan is stale: it counts %s of %s, and would now take %s",
			text.Count(planned, "file"), j.Name(), text.Number(files))
	}
	return nil
}
