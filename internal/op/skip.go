package op

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// skip makes a queue take some unread files for read, so that their rows never arrive.
type skip struct{ selection }

func init() {
	registerStopped(s3queue.Skip, func(e stoppedEdit) editor { return skip{selection{e}} })
}

func (s skip) Steps() []plan.Step { return s.steps(plan.StepWrite) }

func (s skip) Describe() Description { return s.describe("Mark %s of %s as done, unread", "skipped") }

// Check lets a server keep its cache, since no cache can make a queue read a file that its tree has as read.
func (s skip) Check(st plan.State) error { return s.checkStop(st) }

func (s skip) Recipe() protocol.Recipe {
	return s.recipeWith(protocol.SkipFiles, tree.FileFilter{Unread: true})
}

func (s skip) Pick(ctx context.Context, p *Picking) error {
	return s.pick(ctx, p, tree.FileFilter{Unread: true}, func(found tree.Matches) error {
		return RoomToSkip(p.Queue, found.Keys.Count)
	})
}

// Skip asks for unread files to be taken for read: either those that match a glob, or those from before a time.
type Skip struct {
	Queues  choice.Choice
	Match   string
	Before  time.Time
	Vouched []plan.Vouch
}

func (r Skip) validate() (survey.Need, error) {
	if (r.Match == "") == r.Before.IsZero() {
		return 0, fault.BadInput("give either --match GLOB or --before TIME")
	}
	return survey.NeedBoth, checkFileChoice(r.Queues, r.Match)
}

func (r Skip) plan(ctx context.Context, c *survey.Cluster) (plan.Plan, error) {
	return planSelection(ctx, c, r.Queues, tree.FileFilter{Unread: true, Glob: r.Match, Before: r.Before}, r)
}

func (Skip) examine(context.Context, *survey.Cluster, s3queue.Queue, tree.Matches, *Chosen) error {
	return nil
}

// From makes the plan from what has been read of the cluster.
func (r Skip) From(s s3queue.Survey, chosen []Chosen) (plan.Plan, error) {
	return selectionPlan(s, plan.Rule{Code: s3queue.Skip, Match: r.Match}, chosen, func(job *plan.Job, c Chosen) error {
		q := s.Queue(c.Tree)
		job.Vouched, job.Warnings = r.Vouched, skipWarnings(q, c.Files)
		return cmp.Or(RoomToSkip(q, c.Files), r.lasts(q, c.Files))
	}, func(table string) error {
		why := "no unread file matches " + r.Match + "; " + howGlobsMatch
		if r.Match == "" {
			why = "no unread file is from before that time"
		}
		return fault.BadInput("%s; see %s", why, text.Keepermig("files --table "+table+" --state unread"))
	})
}

// RoomToSkip returns a refusal if so many more tracked files would make the server evict some.
func RoomToSkip(q s3queue.Queue, files int64) error {
	if q.Mode != s3queue.Unordered || q.Limit == 0 || q.Processed+files <= q.Limit {
		return nil
	}
	return fault.Refuse(fmt.Sprintf(
		"Raise tracked_files_limit to well over %d on every replica first, or remove those objects from the bucket",
		q.Processed+files),
		"%s tracks %s, and %s more would pass its tracked_files_limit of %s. "+
			"The server would forget the oldest, and read any that is still in the bucket",
		q.Location, text.Count(q.Processed, "file"), text.Number(files), text.Number(q.Limit))
}

// lasts refuses if the queue forgets its files as a matter of course. It would then read the skipped objects. A queue
// that keeps its objects must stay under its limit anyway.
func (r Skip) lasts(q s3queue.Queue, files int64) error {
	var setting, when string
	switch {
	case q.Mode != s3queue.Unordered || slices.Contains(r.Vouched, plan.Removal):
		return nil
	case q.Metadata.TTL() > 0:
		setting, when = "tracked_file_ttl_sec", text.Duration(q.Metadata.TTL())
	case q.Limit > 0 && !q.Metadata.KeepsObjects():
		setting, when = "tracked_files_limit", text.Count(q.Limit-files+1, "more file")
	default:
		return nil
	}
	return fault.Refuse("Remove those objects from the bucket instead. "+
		"If they will be gone by then, add "+plan.Removal.Flag(),
		"%s would undo this skip: after %s the server forgets that the objects were skipped, and reads them",
		setting, when)
}

func skipWarnings(q s3queue.Queue, files int64) []string {
	warnings := []string{"Their rows will never arrive, unless you replay them."}
	if q.Mode == s3queue.Unordered && q.Metadata.TTL() > 0 {
		warnings = append(warnings, fmt.Sprintf(
			"With %s the operator vouches that the objects are gone within %s, when the server forgets them.",
			plan.Removal.Flag(), text.Duration(q.Metadata.TTL())))
	}
	if q.Mode == s3queue.Unordered && q.Limit > 0 {
		warnings = append(warnings, "The skipped files count towards tracked_files_limit. After "+
			text.Count(q.Limit-files+1, "more file")+
			" the server begins to forget them, and reads each object that is still there.")
	}
	if !q.Metadata.KeepsObjects() {
		warnings = append(warnings, "after_processing does not apply to skipped objects, so they stay in the bucket.")
	}
	return warnings
}
