package tree

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/keyset"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// FileFilter says which files a replay or a skip means.
type FileFilter struct {
	// Unread means files that the queue has yet to read, as for a skip. Otherwise it means those that it has read.
	Unread bool
	PlanID string
	// Glob and Before are the operator's. An empty glob matches all, and a zero time sets no bound.
	Glob   string
	Before time.Time
	// The remaining fields are set when a plan is applied, from the Matches that were found at planning. They leave out
	// every file that has arrived, changed or been read since then.
	Objects     *keyset.Set
	Adjustments int
	UpToZxid    int64
	// Newest stands in for Objects in a plan that has none.
	Newest time.Time
}

// Matches describes the files that a FileFilter selects on a tree now.
type Matches struct {
	Keys s3queue.Keys
	// Usage counts the nodes that were visited, and their bytes.
	s3queue.Usage
	UpToZxid int64
	// Objects are those that a listing showed, and Adjustments counts the plans that had moved watermarks by then.
	Objects     keyset.Set
	Adjustments int
	// Inserted is no earlier than the last insert from any of the files. It is zero if none was read.
	Inserted time.Time
	// Moves are for an ordered queue. Failures are the paths of the nodes that say that the files failed.
	Moves    []s3queue.Move
	Failures []string
}

func (s *Matches) add(key string, n keeper.Node) {
	s.Keys.Add(key)
	s.Nodes, s.Bytes, s.UpToZxid = s.Nodes+1, s.Bytes+int64(len(n.Data)), max(s.UpToZxid, n.Stat.CreateZxid)
}

// committed notes the node of a file or a watermark, which a server wrote after it had inserted the rows.
func (s *Matches) committed(n keeper.Node) {
	// A node that was copied is younger than the insert. Its payload's time is older, by one batch at most.
	const longestBatch = time.Hour
	at := n.Stat.Modified
	if file, err := s3queue.ParseFile(n.Data); err == nil && at.Sub(file.Time) > longestBatch {
		at = file.Time.Add(longestBatch)
	}
	if at.After(s.Inserted) {
		s.Inserted = at
	}
}

// NeedsListing is false for the replay of an unordered queue, whose tree names each file.
func (s FileFilter) NeedsListing(mode s3queue.Mode) bool { return s.Unread || mode == s3queue.Ordered }

// Select visits a node for each selected file. For the replay of an unordered queue, that is the node to delete.
// Otherwise it is a made-up node that names the file. Select refuses if a watermark cannot be moved for exactly those
// files.
func (q Queue) Select(ctx context.Context, s FileFilter, source bucket.Source, visit Visit) (Matches, error) {
	match, err := Matcher(s.Glob)
	if err != nil {
		return Matches{}, err
	}
	selector := &selector{FileFilter: s, match: match, visit: visit, now: time.Now(), readUnder: map[string]bool{}}
	if !s.NeedsListing(q.Mode) {
		err := selector.tracked(ctx, q)
		return selector.found, err
	}
	if done, err := q.Exists(ctx, s3queue.AdjustmentsNode+"/"+s.PlanID); err != nil || done {
		return Matches{}, err
	}
	if err := q.Standings(ctx, source, selector.listed); err != nil {
		return Matches{}, err
	}
	selector.found.Moves = selector.shift.Moves()
	if err := selector.refusal(); err != nil {
		return Matches{}, err
	}
	watermarks, err := q.GetMany(ctx, slices.Collect(maps.Keys(selector.readUnder)))
	for _, n := range watermarks {
		selector.found.committed(n)
	}
	return selector.found, err
}

// selector gathers the Matches.
type selector struct {
	FileFilter
	match func(string) bool
	visit Visit
	now   time.Time

	found Matches
	shift bucket.Shift
	// readUnder holds the watermarks under which a chosen file was read.
	readUnder map[string]bool
}

func (s *selector) isNewer(t time.Time) bool { return !s.Newest.IsZero() && t.After(s.Newest) }

// tracked selects files by their nodes, without a listing. A file that is read again gets a new node, so it is not
// picked twice.
func (s *selector) tracked(ctx context.Context, q Queue) error {
	for _, dir := range []string{s3queue.ProcessedNode, s3queue.FailedNode} {
		names, err := q.list(ctx, dir)
		if err == nil {
			err = q.fetch(ctx, dir, names.Numbers(), func(n keeper.Node) error {
				file, tracked := s3queue.FileOf(n.Name(), n.Data)
				if !tracked || !s.match(file.Key) || s.isNewer(file.Time) ||
					(s.UpToZxid != 0 && n.Stat.CreateZxid > s.UpToZxid) {
					return nil
				}
				s.found.add(file.Key, n)
				if dir == s3queue.ProcessedNode && file.SkippedBy == "" {
					s.found.committed(n)
				}
				return s.visit(n)
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *selector) listed(o bucket.Object, ledger *Ledger) error {
	if o.Modified.IsZero() {
		return fault.Refuse("Check the store",
			"the listing gives no time for %s, so keepermig cannot tell which objects arrive after the plan was made",
			o.Key)
	}
	if s.found.Adjustments = len(ledger.adjustments); s.Objects != nil && s.found.Adjustments != s.Adjustments {
		return fault.Refuse("Make a new plan, if the files still need it",
			"the plan is stale: plan %s has moved the queue's watermarks since, and may have taken the same files",
			ledger.adjustments.latest())
	}
	standing := ledger.Standing(o.Key)
	mark, over := ledger.Watermark(o.Key)
	inPlay := (s.Unread && standing.IsUnread()) ||
		(!s.Unread && (over || standing == GivenUp))
	if !inPlay {
		return nil
	}
	// The version includes whether the queue has given up on the file, so that a replay leaves out a failed file that
	// has been retried since the plan was made.
	version := fmt.Sprint(o.Key, "\x00", o.Size, o.Modified.Unix(), ledger.isGivenUpInTree(o.Key))
	chosen := s.match(o.Key) && (s.Before.IsZero() || o.Modified.Before(s.Before)) && !s.isNewer(o.Modified) &&
		(s.Objects == nil || s.Objects.Has(version))
	if node := ledger.WatermarkNode(o.Key); node != "" {
		failures := ledger.Failures(o.Key)
		if chosen {
			s.found.Failures = append(s.found.Failures, failures...)
		}
		if s.Unread {
			s.shift.Unread(node, mark.Key, o.Key, chosen)
		} else if over {
			s.shift.Passed(node, mark.Key, o.Key, chosen, ledger.HasFailed(o.Key))
			if chosen && standing != GivenUp && !ledger.WasSkipped(o) {
				s.readUnder[node] = true
			}
		}
	}
	if !chosen {
		return nil
	}
	n := keeper.Node{
		Path: s3queue.ProcessedNode + "/" + s3queue.NodeName(o.Key),
		Data: s3queue.SkippedPayload(o.Key, s.PlanID, s.now),
	}
	if !s.Unread {
		n.Data = s3queue.ReadPayload(o.Key, s.now)
	}
	s.found.add(o.Key, n)
	s.found.Objects.Add(version)
	return s.visit(n)
}

// mostMoves keeps a shift within one transaction.
const mostMoves = 500

func (s *selector) refusal() error {
	others := s.shift.Others
	switch changes := len(s.found.Moves) + len(s.found.Failures); {
	case others.Count > 0 && !s.Unread:
		return fault.Refuse(text.Hintf("Choose those too; or, to get just the missing rows, see %s",
			text.Keepermig("plan repair --help")),
			"an ordered queue can only move its watermarks, and that would also replay %s: %s",
			text.Count(others.Count, "other file"), others)
	case others.Count > 0:
		return fault.Refuse("Choose those too, or let the queue read them first",
			"an ordered queue can only move its watermarks, and that would also skip %s: %s",
			text.Count(others.Count, "other file"), others)
	case changes > mostMoves:
		return fault.Refuse(
			text.Hintf("Choose fewer partitions at a time, or retry the failed files first; see %s",
				text.Keepermig("plan retry --help")),
			"it would change %d watermarks and failures, and one transaction holds at most %d", changes, mostMoves)
	}
	return nil
}
