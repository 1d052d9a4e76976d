package tree

import (
	"context"
	"time"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// FileFilter says which files a replay or a skip means.
type FileFilter struct {
	Code   s3queue.Code
	PlanID string
	// Glob and Before are the operator's. An empty glob matches all, and a zero time sets no bound.
	Glob   string
	Before time.Time
	// Newest and UpToZxid, unless zero, are those of the Matches at planning.
	// They leave out whatever has come or been read since.
	Newest   time.Time
	UpToZxid int64
}

// Matches is what a FileFilter means on a tree now.
type Matches struct {
	Keys s3queue.Keys
	// Usage is that of the nodes which were visited.
	s3queue.Usage
	Newest   time.Time
	UpToZxid int64
	// Moves and Releases are for an ordered queue. The latter are the records of the files' failures.
	Moves    []s3queue.Move
	Releases []string
}

func (s *Matches) add(key string, at time.Time, n keeper.Node) {
	s.Keys.Add(key)
	s.Nodes, s.Bytes, s.UpToZxid = s.Nodes+1, s.Bytes+int64(len(n.Data)), max(s.UpToZxid, n.Stat.CreateZxid)
	if at.After(s.Newest) {
		s.Newest = at.UTC()
	}
}

// NeedsListing is false for the replay of an unordered queue, whose tree names each file.
func NeedsListing(code s3queue.Code, mode s3queue.Mode) bool {
	return code == s3queue.Skip || mode == s3queue.Ordered
}

// Select visits a node for each file: the one that an unordered replay deletes, and otherwise
// one that names the file. It refuses if a watermark cannot be moved for exactly those files.
func (q Queue) Select(ctx context.Context, s FileFilter, source bucket.Source, visit Visit) (Matches, error) {
	match, err := Matcher(s.Glob)
	if err != nil {
		return Matches{}, err
	}
	selector := &selector{FileFilter: s, match: match, visit: visit, now: time.Now()}
	if !NeedsListing(s.Code, q.Mode) {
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
	return selector.found, selector.refusal()
}

// selector gathers the Matches.
type selector struct {
	FileFilter
	match func(string) bool
	visit Visit
	now   time.Time

	found Matches
	shift bucket.Shift
}

func (s *selector) isNewer(t time.Time) bool { return !s.Newest.IsZero() && t.After(s.Newest) }

// tracked goes by the nodes. A file that is read again gets a new one, so it is not picked twice.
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
				s.found.add(file.Key, file.Time, n)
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
			"the listing gives no time for %s, so what has come since the plan was made cannot be told", o.Key)
	}
	standing := ledger.Standing(o.Key)
	mark, over := ledger.Watermark(o.Key)
	inPlay := (s.Code == s3queue.Skip && standing.IsUnread()) ||
		(s.Code == s3queue.Replay && (over || standing == GivenUp))
	if !inPlay {
		return nil
	}
	chosen := s.match(o.Key) && (s.Before.IsZero() || o.Modified.Before(s.Before)) && !s.isNewer(o.Modified)
	if node := ledger.WatermarkNode(o.Key); node != "" {
		failures := ledger.Failures(o.Key)
		if chosen {
			s.found.Releases = append(s.found.Releases, failures...)
		}
		if s.Code == s3queue.Skip {
			s.shift.Unread(node, mark.Key, o.Key, chosen)
		} else if over {
			s.shift.Passed(node, mark.Key, o.Key, chosen, ledger.HasFailed(o.Key))
		}
	}
	if !chosen {
		return nil
	}
	n := keeper.Node{
		Path: s3queue.ProcessedNode + "/" + s3queue.NodeName(o.Key),
		Data: s3queue.SkippedPayload(o.Key, s.PlanID, s.now),
	}
	if s.Code == s3queue.Replay {
		n.Data = s3queue.WatermarkPayload(o.Key, s.now)
	}
	s.found.add(o.Key, o.Modified, n)
	return s.visit(n)
}

// mostMoves keeps a shift within one transaction.
const mostMoves = 500

func (s *selector) refusal() error {
	others := s.shift.Others
	switch changes := len(s.found.Moves) + len(s.found.Releases); {
	case others.Count > 0 && s.Code == s3queue.Replay:
		return fault.Refuse("Choose those too; or, to get just these rows, "+s3queue.LateRows,
			"an ordered queue can only move its watermarks, and that would also replay %s: %s",
			text.Count(others.Count, "other file"), others)
	case others.Count > 0:
		return fault.Refuse("Choose those too, or let the queue read them first",
			"an ordered queue can only move its watermarks, and that would also skip %s: %s",
			text.Count(others.Count, "other file"), others)
	case changes > mostMoves:
		return fault.Refuse(
			"Choose fewer partitions at a time, or release the failed files first; see keepermig plan retry --help",
			"it would change %d watermarks and failures, and one transaction holds %d", changes, mostMoves)
	}
	return nil
}
