package tests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/tests/lab"
)

// These tests are about the one check that an alter and a rollback both pass.

func (o *operator) withGlob(glob string, spec lab.QueueSpec) lab.QueueSpec {
	spec.Engine = func(bucket string) string { return o.cluster.S3.Engine(bucket, glob) }
	return spec
}

func TestEverySettingOfAQueueHasARule(t *testing.T) {
	t.Parallel()
	for _, engine := range []lab.Engine{lab.Engine265, lab.DefaultEngine()} {
		q := newOperator(t, sharedCluster(t, engine)).queue(lab.QueueSpec{})
		var names [][]string
		q.o.eventually(func() (err error) {
			names, err = q.Replicas[0].Query(t.Context(), "SELECT name FROM system.s3_queue_settings"+q.where())
			return err
		})
		if len(names) < 30 {
			t.Errorf("%s lists only %v", engine, names)
		}
		for _, name := range names {
			if !plan.HasRule(name[0]) {
				t.Errorf("%s has the setting %s, for which plan/settingrules.go has no rule", engine, name[0])
			}
		}
	}
}

func TestRollbackToAGlobThatCoversMovedObjectsIsRefused(t *testing.T) {
	o := onShared(t)
	q := o.idle(o.withGlob("in/**",
		lab.QueueSpec{Key: func(n int) string { return fmt.Sprintf("in/new/%06d.csv", n) }}))
	o.ok(q.edited("in/**", "in/new/*", "SETTINGS ",
		"SETTINGS after_processing = 'move', after_processing_move_prefix = 'in/done', ")...)
	o.ok(applyPlan...)
	q.feed(3)
	q.refuses("matches what the queue moves to in/done/", rollback...)
	o.ok(applyAll...)
	q.exact()
}

func TestGlobThatCoversAnEmptyFolderOfMovedObjectsIsRefused(t *testing.T) {
	o := onShared(t)
	q := o.queue(lab.QueueSpec{Settings: settings{"after_processing": "'move'",
		"after_processing_move_prefix": "'done'"}})
	noError(t, q.Store.Put(q.Bucket, "other/1.csv", []byte("x,1\n")))
	q.refuses("moves to done/", q.edited("in/**", "**", "'move'", "'keep'")...)
}

func TestGlobThatCoversAnEarlierFolderOfMovedObjectsIsRefused(t *testing.T) {
	q := onShared(t).idle(lab.QueueSpec{Settings: settings{"after_processing": "'move'",
		"after_processing_move_prefix": "'done'"}})
	q.alter("after_processing_move_prefix = 'archive'")
	q.refuses("read and then moved", q.edited("in/**", "{in,done}/**", "'done'", "'archive'")...)
}

func TestRollbackMindsTheServersOwnAlter(t *testing.T) {
	t.Parallel()
	t.Run("of the buckets", func(t *testing.T) {
		o := onShared(t)
		q, _ := o.lone(ofJSON(lab.QueueSpec{Settings: settings{"mode": "'ordered'", "processing_threads_num": "1"}},
			o.cluster.S3))
		o.ok(q.edited("row UInt32", "row UInt32, note String")...)
		o.ok(applyPlan...)
		o.sql(q.Replicas[0], "DETACH TABLE "+q.SQLName("_view0")+" SYNC",
			"ALTER TABLE "+
				q.SQLName("")+" MODIFY SETTING buckets = 4 SETTINGS s3queue_migrate_old_metadata_to_buckets = 1",
			"ATTACH TABLE "+q.SQLName("_view0"))
		q.feed(5)
		q.refuses("buckets", rollback...)
		q.exact()
	})
	for name, spec := range map[string]lab.QueueSpec{"of tuning": {},
		"of tuning, in a Replicated database": replicated} {
		t.Run(name, func(t *testing.T) {
			o := onShared(t)
			q := o.idle(spec)
			q.plan()
			o.ok(applyPlan...)
			q.alter("polling_backoff_ms = 77, loading_retries = 5, tracked_files_limit = 200000")
			q.feed(3)
			o.ok(rollback...)
			for _, r := range q.Replicas {
				o.contains(q.ddl(r), "polling_backoff_ms = 77", "loading_retries = 5", "tracked_files_limit = 200000")
			}
			q.exact()
			q.livesOn("default", "aux")
		})
	}
}

func TestOrderedQueueTakesNoSecondSeriesOfKeys(t *testing.T) {
	o := onShared(t)
	spec := o.withGlob("eu/*", lagLayouts["ordered"])
	spec.Key = func(n int) string { return fmt.Sprintf("eu/%06d.csv", n) }
	q := o.idle(spec)
	both := q.edited("eu/*", "{eu,us}/*")
	q.refuses("another series of keys", both...)
	noError(t, q.Store.Put(q.Bucket, "us/000001.csv", []byte("x,1\n")))
	q.refuses("us/000001.csv", both...)
	q.exact()
}

// No watermark lies over the other object yet. One would by the time of the stop.
func TestOrderedQueueTakesNoKeyFromWithinItsBacklog(t *testing.T) {
	q := onShared(t).idle(lagLayouts["ordered"])
	q.stopWith(q.dropView, 0)
	noError(t, q.Store.Put(q.Bucket, "in/000010a.late", []byte("x,1\n")))
	noError(t, q.Write(2, 3))
	q.refuses("will never be read: in/000010a.late", q.edited("in/**.csv", "in/**.{csv,late}")...)
}

func TestQueueThatBeginsToKeepObjectsNeedsRoomForThem(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{Settings: settings{"after_processing": "'delete'", "tracked_files_limit": ""}})
	q.refuses("tracked_files_limit of 1,000", q.edited("'delete'", "'keep'")...)
	o.ok(q.edited("'delete'", "'keep', tracked_files_limit = 0")...)
	o.ok(applyPlan...)
	q.feed(3)
	q.refuses("would read the kept ones again", rollback...)
	o.ok(applyAll...)
	q.exact()
}

func TestLimitMayFallWhileTheFilesStayUnderIt(t *testing.T) {
	o := onShared(t)
	q := o.idle(limitedSpec(10_000_000))
	o.ok(q.edited("= 10000000", "= 40")...)
	q.feed(15)
	q.refuses("tracked_files_limit of 40", applyPlan...)
	o.ok(q.edited("= 10000000", "= 50000")...)
	o.ok(applyPlan...)
	q.feed(3)
	o.ok(rollback...)
	o.ok(applyAll...)
	q.exact()
}

func limitedSpec(limit int) lab.QueueSpec {
	return lab.QueueSpec{Settings: settings{"tracked_files_limit": fmt.Sprint(limit)}}
}

// The server's own table shows the default for some of these, whatever the statement says.
func TestGuardsSeeEachSettingAsTheStatementHasIt(t *testing.T) {
	t.Parallel()
	for _, prefix := range []string{"", "s3queue_"} {
		t.Run("prefix "+prefix, func(t *testing.T) {
			o := onShared(t)
			with := func(base settings, name, value string) *queue {
				all := settings{name: ""}
				for key, value := range base {
					all[key] = value
				}
				all[prefix+name] = value
				return o.queue(lab.QueueSpec{Settings: all})
			}
			q := with(nil, "tracked_files_limit", "7")
			if table := o.inspect("--table", q.Name()).Queues[0]; table.Limit != 7 || len(table.Tables) != 2 {
				t.Errorf("%+v", table)
			}
			q.plan()
			q = with(settings{"mode": "'ordered'"}, "processing_threads_num", "1")
			o.contains(fmt.Sprint(o.codes("--table", q.Name())), "unsafe-ordered")
		})
	}
	t.Run("parallel_inserts", func(t *testing.T) {
		o := onShared(t)
		q := o.idle(lab.QueueSpec{Settings: settings{"parallel_inserts": "1"}})
		q.refuses(ddl.ParallelSetting, q.planArgs("--mode", "ordered")...)
		q = o.queue(lab.QueueSpec{Settings: settings{"mode": "'ordered'", "buckets": "4", "parallel_inserts": "1"}})
		o.contains(fmt.Sprint(o.codes("--table", q.Name())), "unsafe-ordered")
	})
	t.Run("commit_on_select", func(t *testing.T) {
		o := onShared(t)
		q := o.idle(lab.QueueSpec{Settings: settings{"commit_on_select": "1"}})
		q.refuses(ddl.SelectCommitsSetting, q.planArgs()...)
		q.alter("commit_on_select = 0")
		q.plan()
		q.alter("commit_on_select = 1")
		if r := o.run(applyPlan...); r.code != 3 || !strings.Contains(r.stderr, ddl.SelectCommitsSetting) {
			t.Error(r)
		}
	})
}
