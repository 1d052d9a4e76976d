package tests

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

var databases = map[string]lab.QueueSpec{"Atomic": {}, "Replicated": {Replicated: true}}

// Each run is killed a little further on than the one before, and starts with no journal.
func TestPauseAndResumeKilledAtEachStep(t *testing.T) {
	t.Parallel()
	stop := []string{"after:drain", "after:detach", "after:fence"}
	for name, spec := range databases {
		t.Run(name, func(t *testing.T) {
			o := onShared(t)
			q := o.busy(spec)
			o.ok(q.planOf("pause")...)
			o.killsAt(append(stop, "after:pause", "sql:ATTACH"), applyPlan...)
			o.ok(applyPlan...)
			q.isPaused()
			o.contains(o.ok(applyPlan...), "nothing to do")
			o.fails(3, "only a resume", rollback...)

			o = o.elsewhere()
			o.ok(q.planOf("resume", "-o", "resume.json")...)
			for _, point := range append(stop, "after:open", "sql:ATTACH") {
				o.stopAt(point, applyResume...).kill()
			}
			o.ok(applyResume...)
			q.exact()
			q.livesOn("default", "aux")
		})
	}
}

func (o *operator) killsAt(points []string, args ...string) {
	o.Helper()
	for _, point := range points {
		o.stopAt(point, args...).kill()
		o.forgetJournal()
	}
}

func TestPauseThatWasKilledIsRolledBack(t *testing.T) {
	o := onShared(t)
	q := o.busy(lab.QueueSpec{Settings: ordered})
	o.ok(q.planOf("pause")...)
	o.stopAt("after:fence", applyPlan...).kill()
	o.ok(rollback...)
	q.exact()
	q.livesOn("default", "aux")
}

func TestPauseShowsEverywhereAndOutlivesItsTables(t *testing.T) {
	o := onOwn(t, lab.Options{})
	q, other := o.busy(lab.QueueSpec{}), o.idle(lab.QueueSpec{Settings: ordered})
	o.ok("plan", "pause", "--table", "*.events", "--reason", "an <upgrade>", "-o", planFile)
	o.ok(applyPlan...)
	for _, args := range [][]string{{"lag", "--table", q.Name()}, {"inspect"}, {"status", planFile}} {
		o.contains(o.ok(args...), "paused by", "an <upgrade>")
	}
	o.contains(o.ok("inspect", "--format", "prometheus"), "keepermig_queue_paused_since_seconds{", "an <upgrade>")
	o.contains(o.ok("lag", "--format", "prometheus"), `state="paused",table="`+q.Name()+`"} 1`)
	o.contains(o.ok("plan", "pause", "--table", q.Name()), "is already paused")

	noError(t, q.Replicas[0].Restart(t.Context()))
	q.isPaused()
	other.isPaused()
	q.recreate(func() {
		o.contains(o.ok("plan", "clean", "--older-than", "0s"), "nothing to do")
		o.contains(o.ok("inspect", "--path", q.Path), "paused by", "create its table")
	})
	q.isPaused()

	o.ok("plan", "resume", "--table", "*.events", "-o", "resume.json")
	o.ok(applyResume...)
	q.exact()
	other.exact()
	q.livesOn("default", "aux")
	o.fails(3, "the plan is stale", applyPlan...)
}

// These are the recipes of docs/pausing.md.
func TestPauseRecipes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		spec lab.QueueSpec
		work func(q *queue)
	}{
		"rebuild a target":            {work: rebuildTarget},
		"rename a queue":              {spec: lab.QueueSpec{Settings: ordered}, work: renameQueue},
		"go to another database":      {work: changeDatabase},
		"go to a copied bucket":       {work: goToCopiedBucket},
		"rebuild a Replicated target": {spec: lab.QueueSpec{Replicated: true}, work: rebuildTarget},
	} {
		t.Run(name, func(t *testing.T) {
			q := onShared(t).busy(c.spec)
			q.pause()
			c.work(q)
			q.isPaused()
			q.resume()
			q.exact()
			q.livesOn("default", "aux")
		})
	}
}

func rebuildTarget(q *queue) {
	q.ddlOn("DROP TABLE $view SYNC",
		"CREATE TABLE $db.sorted (file String, row UInt32) ENGINE = MergeTree ORDER BY file")
	q.run("INSERT INTO $db.sorted SELECT * FROM $rows")
	q.ddlOn("DROP TABLE $rows SYNC")
	q.refuses("Create or attach the views", q.planOf("resume")...)
	q.ddlOn("CREATE MATERIALIZED VIEW $view TO $db.sorted AS SELECT file, row FROM $queue",
		"RENAME TABLE $db.sorted TO $rows")
	q.refuses("which is not there", q.planOf("resume")...)
	q.ddlOn("DROP TABLE $view SYNC")
	q.createView()
}

func renameQueue(q *queue) {
	rows := q.SQLName("_rows0")
	q.run("DROP TABLE $view SYNC", "RENAME TABLE $queue TO $db.clicks")
	q.Table = "clicks"
	q.run("RENAME TABLE " + rows + " TO $rows")
	q.createView()
}

// Before 26.7 a renamed queue has no view, which a resume refuses too.
func TestResumeRefusesAQueueThatWasRenamedUnderItsView(t *testing.T) {
	q := onRelease(t, lab.Engine267).idle(lab.QueueSpec{})
	q.pause()
	view, rows := q.SQLName("_view0"), q.SQLName("_rows0")
	q.run("RENAME TABLE $queue TO $db.clicks")
	q.Table = "clicks"
	q.refuses("still selects from", q.planOf("resume")...)
	q.run("DROP TABLE "+view+" SYNC", "RENAME TABLE "+rows+" TO $rows")
	q.createView()
	q.refuses("still counts the dropped view", q.planOf("resume")...)
	q.run("CREATE MATERIALIZED VIEW "+view+" TO $rows AS SELECT file, row FROM $queue", "DROP TABLE "+view+" SYNC")
	q.resume()
	q.exact()
}

func changeDatabase(q *queue) {
	old, rows := q.Database, q.SQLName("_rows0")
	q.recreate(func() {
		q.Database += "_new"
		q.run("CREATE DATABASE $db", "RENAME TABLE "+rows+" TO $rows", "DROP DATABASE "+old+" SYNC")
	})
}

func goToCopiedBucket(q *queue) {
	o, old := q.o, q.Bucket
	noError(o.T, q.stopWriter())
	noError(o.T, q.Write(1, 3))
	q.recreate(func() { noError(o.T, q.MoveTo(old+"copy")) })

	noError(o.T, q.Store.Put(old, "in/forgotten.csv", []byte("in/forgotten.csv,0\n")))
	q.refuses("in/forgotten.csv", q.planOf("resume")...)
	noError(o.T, q.Put("in/forgotten.csv", 1))

	noError(o.T, q.Store.Put(q.Bucket, q.Key(1), []byte("another,0\n")))
	q.refuses("would count as already read", q.planOf("resume")...)
	noError(o.T, q.Put(q.Key(1), 5))
}

func TestResumeRefusesWhatWouldCostRows(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{Views: 2})
	q.pause()
	resume := q.planOf("resume")
	o.ok(resume...)

	q.run("DETACH TABLE " + q.SQLName("_view1"))
	q.refuses("--accept-fewer-views", resume...)
	q.refuses("the plan is stale", applyPlan...)
	o.ok(append(resume, "--accept-fewer-views", "-o", "fewer.json")...)
	q.run("ATTACH TABLE " + q.SQLName("_view1"))

	o.sql(q.Replicas[1], q.expand("CREATE MATERIALIZED VIEW $db.extra TO $rows AS SELECT file, row FROM $queue"))
	q.refuses("would depend on which replica", resume...)
	o.sql(q.Replicas[1], q.expand("DROP TABLE $db.extra SYNC"))

	q.twin("_twin", q.Path+"_twin")
	o.sql(q.Replicas[0], q.expand("CREATE TABLE $db.void (file String) ENGINE = Null"),
		q.expand("CREATE MATERIALIZED VIEW $db.second TO $db.void AS SELECT file FROM "+q.SQLName("_twin")))
	q.refuses("reads the same objects", resume...)
	o.sql(q.Replicas[0], q.expand("DROP TABLE $db.second SYNC"))

	q.run("DROP TABLE " + q.SQLName("_view1") + " SYNC")
	q.recreate(func() { q.Settings = settings{"input_format_csv_skip_first_lines": "1"} })
	q.isPaused()
	o.fails(3, "gives 6 rows, and would give 4", resume...)
	q.run("DROP TABLE " + q.SQLName("_view1") + " SYNC")
	q.recreate(func() { q.Settings = nil })
	q.resume()
	q.exact()
}

func TestOtherPlansLeaveAPauseInForce(t *testing.T) {
	t.Parallel()
	for name, own := range map[string]settings{"unordered": {"loading_retries": "0"}, "ordered": ordered} {
		t.Run(name, func(t *testing.T) {
			o := onShared(t)
			q := o.idle(lab.QueueSpec{Settings: own})
			if name == "unordered" {
				q.fail("in/bad.csv")
			}
			q.pause()
			q.plan()
			o.stopAt("after:fence", applyPlan...).kill()
			o.ok(rollback...)
			q.isPaused()
			o.ok(applyPlan...)
			q.isPaused()
			o.ok(rollback...)
			q.isPaused()
			if name == "unordered" {
				noError(t, q.Put("in/bad.csv", 2))
				q.applies("retry")
			}
			q.run("TRUNCATE TABLE $rows")
			q.applies("replay", "--match", "in/0*")
			noError(t, q.Store.Put(q.Bucket, "in/000000.csv", []byte("skipped,0\n")))
			if name == "unordered" {
				q.applies("skip", "--match", "in/000000.csv")
			} else {
				noError(t, q.Store.Delete(q.Bucket, "in/000000.csv"))
			}
			o.ok("backup", "--table", q.Name(), "-o", "paused.backup")
			o.ok(applyAll...)
			q.isPaused()
			q.resume()
			q.exact()
			q.livesOn("aux", "default")
		})
	}
}

func TestAlterLeavesAPauseInForce(t *testing.T) {
	o := onShared(t)
	q := o.idle(ofJSON(lab.QueueSpec{}, o.cluster.S3))
	q.pause()
	o.ok(q.planAlter(q.widened())...)
	o.ok(applyAll...)
	q.isPaused()
	q.resume()
	q.isAltered()
	q.exact()
}

func TestRepairsBetweenCutoverAndPruneOutliveTheRollback(t *testing.T) {
	t.Parallel()
	for name, spec := range map[string]lab.QueueSpec{
		"unordered":          {Settings: settings{"loading_retries": "0"}},
		"Replicated ordered": {Replicated: true, Settings: ordered},
	} {
		t.Run(name, func(t *testing.T) {
			o := onShared(t)
			q := o.idle(spec)
			if name == "unordered" {
				q.fail("in/bad.csv")
			}
			q.plan()
			o.ok(applyPlan...)
			if name == "unordered" {
				noError(t, q.Put("in/bad.csv", 2))
				q.applies("retry")
				q.feed(1)
			}
			o.ok(q.planOf("pause", "-o", "pause.json")...)
			o.stopAt("after:fence", "apply", "pause.json", "--yes").kill()
			o.fails(3, "held by plan", rollback...)
			o.ok("apply", "pause.json", "--yes")
			q.run("TRUNCATE TABLE $rows")
			q.applies("replay", "--match", "**")
			if name == "unordered" {
				noError(t, q.Store.Put(q.Bucket, "in/unwanted.csv", []byte("skipped,0\n")))
				q.applies("skip", "--match", "in/unwanted.csv")
			}
			o.ok(rollback...)
			q.isPaused()
			q.resume()
			q.exact()
			q.livesOn("default", "aux")
		})
	}
}

// A table caches each file that it could not claim, so it asks Keeper about a waiting file only once.
func TestPauseAddsNoLoadOnKeeper(t *testing.T) {
	o := onOwn(t, lab.Options{Ensembles: []lab.EnsembleOptions{{Name: "default", Proxied: true}}})
	q := o.idle(lab.QueueSpec{})
	var aboutFiles, polls atomic.Int64
	o.cluster.Ensemble("default").Front.SetRule(func(r lab.Request) lab.Verdict {
		if r.Mentions(q.Path + "/" + s3queue.ProcessingNode + "/") {
			aboutFiles.Add(1)
		} else if r.Mentions(q.Path + "/" + s3queue.RegistryNode) {
			polls.Add(1)
		}
		return lab.Verdict{}
	})
	awaitPolls := func() {
		enough := polls.Load() + 20
		o.eventually(func() error {
			if polls.Load() < enough {
				return errors.New("the tables have stopped polling")
			}
			return nil
		})
	}
	q.pause()
	noError(t, q.Write(100, 1))
	awaitPolls()
	tried := aboutFiles.Load()
	if awaitPolls(); tried == 0 || aboutFiles.Load() != tried {
		t.Errorf("the tables tried %d claims, and then went on to %d", tried, aboutFiles.Load())
	}
}
