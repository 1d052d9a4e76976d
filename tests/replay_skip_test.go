package tests

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/internal/diagnosis/why"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

// arrivals counts, after a reload, how often the files numbered up to last have arrived.
// A later file proves that every replica has listed the bucket again.
func (q *queue) arrivals(last int, want func(n int) int) {
	q.o.Helper()
	wanted := map[string]int{}
	for n := 1; n <= last; n++ {
		if want(n) > 0 {
			wanted[q.Key(n)] = 3 * want(n)
		}
	}
	check := func() error {
		got := map[string]int{}
		for _, r := range q.Replicas {
			for _, row := range must(r.Query(q.o.Context(), "SELECT file FROM "+q.SQLName("_rows0")))(q.o.T) {
				got[row[0]]++
			}
		}
		for n := last + 1; n <= last+500; n++ {
			delete(got, q.Key(n))
		}
		if !maps.Equal(got, wanted) {
			return fmt.Errorf("the rows of each file are %v, want %v", got, wanted)
		}
		return nil
	}
	noError(q.o.T, lab.Until(q.o.Context(), 30*time.Second, check))
	noError(q.o.T, q.AwaitIdle(q.o.Context()))
	noError(q.o.T, q.Reload(q.o.Context()))
	if stalled := must(q.Stalled(q.o.Context(), 30*time.Second))(q.o.T); stalled > 0 {
		q.o.Fatalf("%d replicas read nothing", stalled)
	}
	noError(q.o.T, q.AwaitIdle(q.o.Context()))
	noError(q.o.T, check())
}

// forgetJournal makes the next run one from another machine.
func (o *operator) forgetJournal() { noError(o.T, os.RemoveAll(o.path(planFile+".run"))) }

var selectionLayouts = map[string]lab.QueueSpec{
	"unordered":          {},
	"ordered":            lagLayouts["ordered"],
	"hive":               lagLayouts["hive"],
	"regex":              lagLayouts["bucket by partition"],
	"Replicated":         {Replicated: true},
	"Replicated ordered": {Replicated: true, Settings: lagLayouts["ordered"].Settings},
}

func (q *queue) changeStep() string {
	if q.Settings["mode"] != "" {
		return "mark"
	}
	return "remove"
}

// replaysTenOfThirty is killed on either side of the change, and then run again with no journal.
func (q *queue) replaysTenOfThirty() {
	o := q.o
	q.feed(30)
	o.contains(o.ok(q.planOf("replay", "--match", "*0000{21..30}.csv")...), "Read 10 files of "+q.Name()+" once more",
		"will arrive a second time")
	o.contains(o.ok("apply", planFile, "--dry-run"), "DETACH TABLE")
	o.stopAt("after:detach", applyPlan...).kill()
	o.stopAt("after:"+q.changeStep(), applyPlan...).kill()
	o.ok(applyPlan...)
	q.awaitRows(120)
	noError(o.T, q.AwaitIdle(o.Context()))
	o.forgetJournal()
	o.contains(o.ok(applyPlan...), "0 of 10 files were left to replay")
	q.arrivals(30, func(n int) int { return 1 + n/21 })
	o.fails(3, "undo each other", rollback...)
}

// skipsTwentyOfThirty does so before the queue has a view, and replays some of them afterwards.
func (q *queue) skipsTwentyOfThirty() {
	o := q.o
	q.stopWith(q.dropView, 30)
	o.contains(o.ok(q.planOf("skip", "--match", "*0000{01..20}.csv")...), "Mark 20 files of "+q.Name()+" as done",
		"will never arrive")
	o.stopAt("before:mark", applyPlan...).kill()
	o.contains(o.ok(applyPlan...), "20 files skipped")
	backups := must(filepath.Glob(o.path(planFile + ".run/*-skip-*.backup")))(o.T)
	named := 0
	noError(o.T, must(keeper.OpenBackup(backups[len(backups)-1]))(o.T).Each(func(n keeper.Node) error {
		_, isFile := s3queue.FileOf(n.Name(), n.Data)
		if isFile {
			named++
		}
		return nil
	}))
	if l := o.lagOf(q); *l.Unread != 10 || len(l.Findings) > 0 || named != 20 {
		o.Fatalf("the backup names %d files, and lag says:\n%s", named, o.ok("lag", "--table", q.Name()))
	}
	if f := o.why(q, q.Key(7))[0]; f.State != why.Processed || f.SkippedBy == "" ||
		!strings.Contains(f.Detail, "was skipped") {
		o.Errorf("%s: %s", f.State, f.Detail)
	}
	o.fails(3, "record only", "plan", "restore", "--from", backups[0])

	o.ok(q.planOf("replay", "--match", "*0000{18..20}.csv")...)
	o.contains(o.ok(applyPlan...), "3 files to be read once more")
	o.states(q, map[string]why.State{q.Key(17): why.Processed, q.Key(18): why.Unread})
	q.createView()
	q.arrivals(30, func(n int) int { return min(1, n/18) })
	if l := o.lags(q, lag.Current, ""); len(l.Findings) > 0 {
		o.Error(l.Findings)
	}
}

func TestSelectionsThatAreRefused(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{Settings: settings{"tracked_files_limit": "20", "tracked_file_ttl_sec": "86400"}})
	q.stopWith(q.dropView, 12)
	before := q.snapshot()
	o.fails(2, "no file that has been read matches", q.planOf("replay", "--match", "in/000011.csv")...)
	o.fails(2, "no unread file matches", q.planOf("skip", "--match", "in/000001.csv")...)
	o.fails(2, "no unread file is from before", q.planOf("skip", "--before", "7d")...)
	o.fails(2, "--before takes a date", q.planOf("skip", "--before", "last week")...)
	o.fails(2, "either --match", q.planOf("skip")...)
	o.fails(3, "tracked_files_limit of 20",
		q.planOf("skip", "--before", time.Now().Add(time.Minute).Format(time.RFC3339))...)
	o.fails(3, "tracked_file_ttl_sec would undo this skip", q.planOf("skip", "--match", "in/00001?.csv")...)
	o.contains(o.ok(q.planOf("skip", "--match", "in/00001?.csv", "--vouch-for-removal")...), "9 files", "vouches")
	deleting := o.queue(lagLayouts["deleting"])
	deleting.stopWith(deleting.dropView, 2)
	o.fails(3, "tracked_files_limit would undo this skip", deleting.planOf("skip", "--match", "**")...)
	if o.hasUsers() {
		o.as(lab.Mover, lab.Native).fails(3, "GRANT", q.planOf("skip", "--match", "in/00001?.csv")...)
	}
	noError(t, q.Store.Delete(q.Bucket, q.Key(1)))
	o.fails(3, "no longer has in/000001.csv", q.planOf("replay", "--match", "in/000001.csv")...)
	o.same(before, q.snapshot())

	ordered := o.idle(lab.QueueSpec{Settings: settings{"mode": "'ordered'", "buckets": "2"}})
	o.fails(3, "would also replay", ordered.planOf("replay", "--match", "in/000001.csv")...)
	o.ok(ordered.planOf("replay", "--match", "in/000010.csv")...)
	ordered.feed(6)
	o.fails(3, "would also replay", applyPlan...)
	ordered.stopWith(ordered.dropView, 8)
	o.fails(3, "would also skip", ordered.planOf("skip", "--match", "in/000024.csv")...)
	ordered.createView()
	ordered.exact()
}
