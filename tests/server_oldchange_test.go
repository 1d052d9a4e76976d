package tests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

// This file is about changing queues on servers that have no SYSTEM PAUSE.

var databaseKinds = map[string]lab.QueueSpec{"Atomic": {}, "Replicated": replicated}

// inEachDatabase runs a scenario on 25.5 and 25.8, in each kind of database.
func inEachDatabase(t *testing.T, scenario func(*operator, lab.QueueSpec)) {
	t.Helper()
	t.Parallel()
	for _, engine := range []lab.Engine{lab.Engine255, lab.Engine258} {
		for kind, spec := range databaseKinds {
			t.Run(string(engine)+"_"+kind, func(t *testing.T) { scenario(onRelease(t, engine), spec) })
		}
	}
}

func TestRealServerMovesAndGoesBack(t *testing.T) {
	inEachDatabase(t, func(o *operator, spec lab.QueueSpec) {
		q := o.busy(spec)
		q.plan()
		o.ok("apply", planFile, "--dry-run")
		o.ok(applyPlan...)
		q.runs()
		o.stopAt("after:fence", rollback...).kill()
		o.ok(rollback...)
		q.runs()
		q.livesOn("default", "aux")
		o.ok(applyAll...)
		q.exact()
		q.livesOn("aux", "default")
	})
}

// A DETACH or a shutdown takes a table out of the registry of 25.5, so a plan cannot know of it.
func TestRealServerRollsBackOnceAnUnregisteredTableIsBack(t *testing.T) {
	o := onRelease(t, lab.Engine255)
	q := o.idle(lab.QueueSpec{Where: lab.Backlog})
	up, away := o.only(q.Replicas[0]), q.Replicas[1]
	detach, attach := "DETACH TABLE "+q.SQLName(""), "ATTACH TABLE "+q.SQLName("")
	o.sql(away, detach)
	q.load()
	up.ok(q.planArgs()...)
	up.ok(applyPlan...)
	o.sql(away, attach)
	q.runs()
	up.fails(3, "ch-2", rollback...)
	o.fails(3, "On ch-2, run "+detach, rollback...)
	o.sql(away, detach)
	up.ok(rollback...)
	o.sql(away, attach)
	q.exact()
	q.livesOn("default", "aux")
}

func TestRealServerAlters(t *testing.T) {
	inEachDatabase(t, func(o *operator, spec lab.QueueSpec) {
		q := o.busy(ofJSON(spec, o.cluster.S3))
		o.ok(q.edited("row UInt32", "row UInt32, note String")...)
		o.ok(applyAll...)
		q.exact()
		o.contains(q.ddl(q.Replicas[1]), "`note` String", "'"+q.Path+"'")
	})
}

func TestRealServerRetriesReplaysAndSkips(t *testing.T) {
	inEachDatabase(t, func(o *operator, spec lab.QueueSpec) {
		spec.Settings = failsAtOnce
		q := o.idle(spec)
		q.fail("in/bad.csv")
		noError(o.T, q.Put("in/bad.csv", 3))
		o.ok(q.planOf("retry", "-o", "retry.json")...)
		o.ok("apply", "retry.json", "--yes")
		q.feed(1)

		o.everywhere("ALTER TABLE " + q.SQLName("_rows0") + " DELETE WHERE file = '" + q.Key(2) +
			"' SETTINGS mutations_sync = 2")
		o.ok(q.planOf("replay", "--match", q.Key(2), "-o", "replay.json")...)
		o.ok("apply", "replay.json", "--yes")
		q.feed(1)

		q.dropView()
		noError(o.T, q.AwaitIdle(o.Context()))
		noError(o.T, q.Store.Put(q.Bucket, "in/unwanted.csv", []byte("x,1\n")))
		o.ok(q.planOf("skip", "--match", "in/unwanted.csv")...)
		o.ok(applyPlan...)
		q.createView()
		q.exact()
	})
}

// One queue lives through all the kills. Each run is killed one step later than the last, whose mess it must clear.
func TestRealServerConversionSurvivesAKillAtEveryStep(t *testing.T) {
	t.Parallel()
	for kind, spec := range databaseKinds {
		t.Run(kind, func(t *testing.T) {
			o := onRelease(t, lab.Engine258)
			q := o.busy(spec)
			q.plan("--mode", "ordered", "--buckets", "3", "--attempts", "50", "--max-disorder", "10m")
			steps := []string{"check", "pin", "backup", "rehearse", "drain", "detach", "fence", "prove", "seed"}
			early := points(steps, nil, "after:rehearse", "after:detach", "after:seed")
			for _, point := range append(early, "committing", "after:catch-up", "sql:EXCHANGE") {
				o.stopAt(point, applyAll...).kill()
			}
			for _, point := range points(nil, []string{"before:confirm", "before:drop", "after:drop", "after:delete"}) {
				o.stopAt(point, applyAll...).kill()
			}
			o.elsewhere().ok(applyAll...)
			q.exact()
			if got := o.inspect("--table", q.Name()).Queues; len(got) != 1 || got[0].Mode != "ordered" {
				t.Fatalf("%+v", got)
			}
		})
	}
}

func TestRealServerAuxiliaryKeeperThatAReleaseLacksIsRefused(t *testing.T) {
	t.Parallel()
	for kind, spec := range databaseKinds {
		t.Run(kind, func(t *testing.T) {
			o := onRelease(t, lab.Engine258)
			q := o.idle(spec)
			o.contains(o.ok("plan", "migrate", "--table", q.Name(), "--to", "aux", "-o", planFile),
				"came in ClickHouse 26.2")
			o.fails(3, "uxiliary Keepers for queues", applyPlan...)
			q.exact()
			q.livesOn("default", "aux")
		})
	}
}

// withoutPause is the operator to whom the servers seem to have no SYSTEM PAUSE.
func (o *operator) withoutPause() *operator {
	return o.spied(func(sql string) string {
		return strings.Replace(sql, "EXPLAIN AST SYSTEM PAUSE", "EXPLAIN AST SYSTEM NOTHING", 1)
	})
}

func TestRealServerReplicatedIsNotFencedUnderAReplicaThatLags(t *testing.T) {
	isNotFencedUnderAReplicaThatLags(onRelease(t, lab.Engine258))
}

func TestReplicatedWithPauseHiddenIsNotFencedUnderAReplicaThatLags(t *testing.T) {
	isNotFencedUnderAReplicaThatLags(onRelease(t, lab.Engine267))
}

func isNotFencedUnderAReplicaThatLags(o *operator) {
	q := o.busy(replicated)
	o = o.withoutPause()
	o.ok(q.planArgs()...)
	for _, point := range points(nil, []string{"before:drain", "before:detach"}, "before:detach") {
		p := o.stopAt(point, append(applyPlan, "--timeout", "2s")...)
		free := q.stall()
		r := p.wait()
		o.contains(r.stderr, "behind in the log")
		if r.code == 0 || !o.exists("default", q.Path+"/processing") {
			o.Fatalf("the tree must stay open while a replica is attached to it: %s", r)
		}
		free()
		o.ok(prepare...)
		if stage := o.status().Jobs[0].Stage; stage != plan.Prepared {
			o.Fatalf("the stage is %s", stage)
		}
		q.runs()
	}
	o.ok(applyAll...)
	q.exact()
	q.livesOn("aux", "default")
}

func TestRealServerReplicatedWithoutPauseLeavesNoReplicaBehind(t *testing.T) {
	o := onOwn(t, lab.Options{Engine: lab.Engine258})
	q := o.idle(replicated)
	q.takeSecondDown()
	o.only(q.Replicas[0]).fails(3, "cannot be left behind", q.planArgs("--leave-behind", "ch-2")...)
}

// The server must be able to read the watermarks that keepermig writes.
func TestRealServerReadsOnFromAMovedWatermark(t *testing.T) {
	forEach(t, []lab.Engine{lab.Engine248, lab.Engine255, lab.Engine258}, func(o *operator) {
		q := o.queue(lagLayouts["ordered"])
		q.stopWith(q.dropView, 6)
		o.ok(q.planOf("skip", "--match", "*00000{1..4}.csv")...)
		o.ok(applyPlan...)
		q.createView()
		q.arrivals(6, func(n int) int { return n / 5 })
	})
}

func TestRealServerIsNotStoppedWhileOnlyItsCacheKnowsWhatItHasRead(t *testing.T) {
	forEach(t, []lab.Engine{lab.Engine255, lab.Engine258}, func(o *operator) {
		q, _ := o.lone(lab.QueueSpec{
			Settings: settings{"mode": "'ordered'", "processing_threads_num": "1", "loading_retries": "0"},
		})
		o.ok(q.planArgs()...)
		q.stopWith(q.dropView, 3)
		bad := q.NextKey()
		noError(o.T, q.Store.Put(q.Bucket, bad, []byte("x,not a number\n")))
		q.createView()
		q.feed(0)
		o.eventually(func() error {
			if !o.exists("default", q.Path+"/failed/"+s3queue.NodeName(bad)) {
				return fmt.Errorf("%s has not failed", bad)
			}
			return nil
		})
		for _, args := range [][]string{q.planOf("retry", "-o", "retry.json"), applyPlan} {
			o.start("", args...).ends(3, "3 files of which Keeper has no record", q.Key(11))
		}
		q.feed(1)
		o.ok(applyAll...)
		q.exact()
	})
}

func TestRealServerQueueThatIsDetachedOnOneReplicaIsRefused(t *testing.T) {
	o := onRelease(t, lab.Engine255)
	q := o.idle(lab.QueueSpec{})
	o.sql(q.Replicas[1], "DETACH TABLE "+q.SQLName("")+" SYNC")
	o.fails(3, q.Name()+" is detached on ch-2", q.planArgs()...)
	o.sql(q.Replicas[1], "ATTACH TABLE "+q.SQLName(""))
	q.plan()
}

// The trial before a stop fails in another way if only its columns differ from the tree's.
func TestRealServerSkipsOnAQueueWithDefaultSettings(t *testing.T) {
	o := onRelease(t, lab.Engine248)
	q := o.queue(lab.QueueSpec{Settings: settings{"tracked_files_limit": "", "processing_threads_num": ""}})
	q.stopWith(q.dropView, 2)
	o.ok(q.planOf("skip", "--match", q.Key(1))...)
	o.ok(applyPlan...)
	q.createView()
	q.arrivals(2, func(n int) int { return n - 1 })
}
