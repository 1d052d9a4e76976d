package tests

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/internal/diagnosis/why"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

func (q *queue) planOf(kind string, flags ...string) []string {
	return append([]string{"plan", kind, "--table", q.Name(), "-o", planFile}, flags...)
}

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
	o.stopAt("after:detach", applyMove...).kill()
	o.stopAt("after:"+q.changeStep(), applyMove...).kill()
	o.ok(applyMove...)
	q.awaitRows(120)
	noError(o.T, q.AwaitIdle(o.Context()))
	o.forgetJournal()
	o.contains(o.ok(applyMove...), "0 of 10 files were left to replay")
	q.arrivals(30, func(n int) int { return 1 + n/21 })
	o.fails(3, "undo each other", rollback...)
}

func TestReplayReadsTenOfThirtyOnceMore(t *testing.T) {
	t.Parallel()
	for name, spec := range selectionLayouts {
		t.Run(name, func(t *testing.T) { onShared(t).queue(spec).replaysTenOfThirty() })
	}
	t.Run("26.5", func(t *testing.T) {
		t.Parallel()
		newOperator(t, sharedCluster(t, lab.Engine265)).queue(lab.QueueSpec{}).replaysTenOfThirty()
	})
}

// skipsTwentyOfThirty does so before the queue has a view, and replays some of them afterwards.
func (q *queue) skipsTwentyOfThirty() {
	o := q.o
	q.stopWith(q.dropView, 30)
	o.contains(o.ok(q.planOf("skip", "--match", "*0000{01..20}.csv")...), "Mark 20 files of "+q.Name()+" as done",
		"will never arrive")
	o.stopAt("before:mark", applyMove...).kill()
	o.contains(o.ok(applyMove...), "20 files skipped")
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
	o.contains(o.ok(applyMove...), "3 files to be read once more")
	o.states(q, map[string]why.State{q.Key(17): why.Processed, q.Key(18): why.Unread})
	q.createView()
	q.arrivals(30, func(n int) int { return min(1, n/18) })
	if l := o.lags(q, lag.Current, ""); len(l.Findings) > 0 {
		o.Error(l.Findings)
	}
}

func TestSkipLeavesTwentyOfThirtyUnread(t *testing.T) {
	t.Parallel()
	for name, spec := range selectionLayouts {
		t.Run(name, func(t *testing.T) { onShared(t).queue(spec).skipsTwentyOfThirty() })
	}
	t.Run("Azure", func(t *testing.T) {
		o := onOwn(t, lab.Options{})
		o.secrets = append(o.secrets, lab.AzureKey)
		o.queue(lab.QueueSpec{Store: must(o.cluster.StartAzure(t.Context()))(t)}).skipsTwentyOfThirty()
	})
}

func TestSkipOfABusyQueueTakesNothingThatCameLater(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"unordered", "ordered"} {
		t.Run(name, func(t *testing.T) {
			spec := selectionLayouts[name]
			// Any slower, and a block would pass the server's limit on sleeping.
			spec.Where = "sleepEachRow(0.1) = 0"
			q := onShared(t).queue(spec)
			noError(t, q.Write(200, 3))
			q.awaitRows(3)
			q.o.ok(q.planOf("skip", "--match", "**")...)
			noError(t, q.Write(4, 3))
			q.o.ok(applyMove...)
			var keys []string
			for n := 1; n <= 200; n++ {
				keys = append(keys, q.Key(n))
			}
			files, skipped := q.o.why(q, keys...), 0
			q.arrivals(204, func(n int) int {
				if n <= 200 && files[n-1].SkippedBy != "" {
					skipped++
					return 0
				}
				return 1
			})
			if skipped == 0 {
				t.Error("the queue had read them all")
			}
		})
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
	o.fails(3, "would also replay", applyMove...)
	ordered.stopWith(ordered.dropView, 8)
	o.fails(3, "would also skip", ordered.planOf("skip", "--match", "in/000024.csv")...)
	ordered.createView()
	ordered.exact()
}

func TestMoveCarriesTheRecordOfASkip(t *testing.T) {
	q := onShared(t).queue(selectionLayouts["ordered"])
	q.stopWith(q.dropView, 8)
	q.o.ok(q.planOf("skip", "--match", "in/00000{1..5}.csv")...)
	q.o.ok(applyMove...)
	q.createView()
	q.plan()
	q.o.ok(applyAll...)
	if f := q.o.why(q, q.Key(2))[0]; f.SkippedBy == "" {
		t.Error(f.Detail)
	}
	q.livesOn("aux", "default")
	q.arrivals(8, func(n int) int { return min(1, n/6) })
}

func TestRestoreOntoAnotherKeeper(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"unordered", "ordered"} {
		t.Run(name, func(t *testing.T) {
			o := onShared(t)
			q := o.idle(selectionLayouts[name])
			o.ok("backup", "--table", q.Name(), "-o", "events.backup")
			q.dropView()
			o.everywhere("DROP TABLE " + q.SQLName("") + " SYNC")
			restore := []string{"plan", "restore", "--from", "events.backup", "--to", "aux", "-o", planFile}

			o.contains(o.ok(restore...), "comes back fenced")
			o.ok(applyMove...)
			if !o.exists("aux", q.Path+"/metadata") || o.exists("aux", q.Path+"/processing") {
				t.Error("without --open the tree is not there and fenced")
			}
			o.fails(3, "is not empty", restore...)
			o.fails(2, "must start with /", append(restore, "--to-path", "new")...)

			o.contains(o.ok(append(restore, "--to-path", q.Path+"_new", "--open")...), "read every file twice")
			_, clause, _ := strings.Cut(strings.Join(strings.Fields(o.ok(applyMove...)), " "),
				"Create its table with: ")
			ddl, _, _ := strings.Cut(q.DDL(q.SQLName("")), "SETTINGS")
			o.everywhere(ddl + clause + ", polling_min_timeout_ms = 100, polling_max_timeout_ms = 400")
			q.createView()
			if got := q.resolved(q.Replicas[0]); got != "aux:"+q.Path+"_new" {
				t.Errorf("the table is on %s", got)
			}
			q.exact()
		})
	}
}

// A key may look like a glob, and one with no directory like the end of another.
func TestReplayThatWhyPrintsTakesOneKey(t *testing.T) {
	o := onShared(t)
	q := o.queue(lab.QueueSpec{Engine: func(bucket string) string { return o.cluster.S3.Engine(bucket, "**") }})
	for _, key := range []string{"in/x.csv", "in/?.csv", "x.csv"} {
		noError(t, q.Store.Put(q.Bucket, key, []byte("x,1\n")))
	}
	q.awaitRows(3)
	noError(t, q.AwaitIdle(o.Context()))
	for _, key := range []string{"in/?.csv", "x.csv"} {
		o.contains(o.ok(q.planOf("replay", "--match", tree.MatchOnly(key))...), "Read 1 file of", ": "+key+".")
	}
	o.fails(2, "takes one glob", q.planOf("replay", "--match", "a", "--match", "b")...)
}
