package tests

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/internal/diagnosis/pressure"
	"github.com/keepermig/keepermig/internal/diagnosis/why"
	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

// This file is about what the releases before 26.1 do to clean-ups and reports.

const noOwner = "--vouch-for-no-owner"

var failsAtOnce = settings{"loading_retries": "0", "max_processed_files_before_commit": "1"}

func TestRealServerShowsALiveQueueUnderAnotherEngineName(t *testing.T) {
	o := onRelease(t, lab.Engine248)
	q := o.idle(lab.QueueSpec{})
	byDefault := o.idle(lab.QueueSpec{Settings: settings{"keeper_path": ""}, Replicas: o.cluster.Replicas[:1]})
	for _, queue := range []*queue{q, byDefault} {
		if found := o.inspect("--table", queue.Name()).Queues; len(found) != 1 || found[0].Processed != 10 {
			t.Fatalf("%s: %+v", queue.Name(), found)
		}
	}
	o.lags(q, lag.Current, "")
	o.contains(o.ok(append(q.cleanOrphan(), noOwner)...), "nothing to do")
	o.ok("backup", "--table", q.Name(), "-o", "q.backup")

	noError(t, q.Store.Delete(q.Bucket, q.Key(3)))
	o.ok(q.cleanDeparted()...)
	o.ok(applyPlan...)
	if o.exists("default", q.Path+"/processed/"+s3queue.NodeName(q.Key(3))) {
		t.Error("the departed file is left")
	}
	q.exact()
	byDefault.exact()
}

func TestRealServerTableOfAnUnknownEngineMayOwnATree(t *testing.T) {
	o := onOwn(t, lab.Options{Engine: lab.Engine248, Replicas: 1})
	q := o.idle(lab.QueueSpec{})
	renamed := o.spied(func(sql string) string {
		return strings.Replace(sql, `extract(engine_full, '^\\w+')`, "'FutureQueue'", 1)
	})
	renamed.start("", "inspect").ends(0, "FutureQueue")
	renamed.contains(renamed.ok(append(q.cleanOrphan(), noOwner)...), "nothing to do", "may own it")
}

func TestRealServerTellsADroppedQueueFromADetachedOne(t *testing.T) {
	o := onOwn(t, lab.Options{Engine: lab.Engine248, Replicas: 1})
	q := o.idle(lab.QueueSpec{})
	clean := append(q.cleanOrphan(), noOwner)
	q.detach()
	o.contains(o.ok(clean...), "nothing to do", q.Name()+" on ch-1, which is detached or not loaded")
	q.attach()
	o.everywhere("DROP TABLE " + q.SQLName("") + " SYNC")
	o.contains(o.as(lab.Reader, lab.Native).ok(clean...), "nothing to do", "GRANT SHOW COLUMNS")
	if queues := decoded[lag.Report](o, "lag").Queues; len(queues) > 0 {
		t.Errorf("lag shows a dropped queue: %+v", queues)
	}
	o.contains(o.ok(clean...), "Remove orphan-tree")
	o.ok(applyPlan...)
	q.isFencedSkeleton()
}

func TestRealServerQueueOfAStoppedReplicaIsNoOrphan(t *testing.T) {
	t.Parallel()
	for _, engine := range []lab.Engine{lab.Engine248, lab.Engine255} {
		t.Run(string(engine), func(t *testing.T) {
			all := onOwn(t, lab.Options{Engine: engine})
			stopped := all.cluster.Replicas[1]
			q := all.idle(lab.QueueSpec{Replicas: []*lab.Replica{stopped}})
			stopped.Stop()
			o := all.only(all.cluster.Replicas[0])
			o.contains(o.ok("plan", "clean", "--older-than", "0s"), "nothing to do", noOwner)
			o.contains(o.ok(q.cleanOrphan()...), "nothing to do", noOwner)

			// The operator's word is wrong, and the fence keeps that from costing rows.
			o.ok(append(q.cleanOrphan(), noOwner)...)
			o.ok(applyPlan...)
			o.contains(o.ok("audit", planFile), noOwner)
			o.contains(o.ok("plan", "clean", "--path", q.Path), "nothing to do", "reading the whole bucket again")
			q.isFencedSkeleton()

			noError(t, q.Write(3, 3))
			noError(t, stopped.Start(t.Context()))
			q.staysAt(30)
			if engine == lab.Engine248 {
				backup := must(filepath.Glob(all.path(planFile + ".run/*.backup")))(t)[0]
				all.fails(3, "restart the server", "plan", "restore", "--from", backup, "--open")
				all.sql(stopped, "DETACH TABLE "+q.SQLName("")+" PERMANENTLY")
				stopped.Stop()
				noError(t, stopped.Start(t.Context()))
			}
			all.restore(planFile+".run/*.backup", "--open")
			if engine == lab.Engine248 {
				q.attach()
			}
			q.exact()
		})
	}
}

func TestRealServerWhatNeedsAnEmptyCacheIsRefusedAndNotAdvised(t *testing.T) {
	o := onRelease(t, lab.Engine248)
	q := o.idle(lab.QueueSpec{Settings: failsAtOnce})
	q.fail("in/bad.csv")
	for _, args := range [][]string{
		q.planOf("retry"), q.planOf("replay", "--match", "**"), q.planArgs(), q.planArgs("--mode", "ordered"),
		q.edited("row UInt32", "row UInt32, note String DEFAULT ''"),
	} {
		q.refuses("only a restart empties the cache", args...)
	}
	for _, report := range []string{
		o.ok("inspect", "--table", q.Name()), o.ok("why", "--table", q.Name(), "in/bad.csv", q.Key(1)),
	} {
		o.contains(report, "under a new key")
		if strings.Contains(report, "plan retry") || strings.Contains(report, "plan replay") {
			t.Errorf("this advises what would be refused:\n%s", report)
		}
	}

	// A skip does not rest on the cache.
	q.dropView()
	noError(t, q.AwaitIdle(t.Context()))
	noError(t, q.Store.Put(q.Bucket, "in/unwanted.csv", []byte("x,1\n")))
	o.ok(q.planOf("skip", "--match", "in/unwanted.csv")...)
	o.ok(applyPlan...)
	q.createView()
	q.exact()
}

func TestRealServerFileThatFailedUnderAWatermarkIsNotProcessed(t *testing.T) {
	forEach(t, []lab.Engine{lab.Engine255, lab.Engine258}, func(o *operator) {
		q, _ := o.lone(lab.QueueSpec{Settings: settings{
			"mode": "'ordered'", "processing_threads_num": "1", "max_processed_files_before_commit": "1",
			"loading_retries": "1000",
		}})
		bad := q.NextKey()
		noError(o.T, q.Store.Put(q.Bucket, bad, []byte("x,not a number\n")))
		q.feed(3)
		q.feed(1)
		if f := o.why(q, bad)[0]; f.State == why.Processed {
			o.Errorf("%s is %s: %s", bad, f.State, f.Detail)
		}
	})
}

func TestRealServerIdleOrderedQueueDoesNotLag(t *testing.T) {
	o := onOwn(t, lab.Options{
		Engine: lab.Engine258, Replicas: 1, Ensembles: []lab.EnsembleOptions{{Name: "default", Proxied: true}},
	})
	o.idle(lab.QueueSpec{Settings: ordered}).feed(20)
	for _, delay := range []time.Duration{0, 30 * time.Millisecond} {
		o.cluster.Ensemble("default").Front.SetDelay(delay)
		if d := decoded[pressure.Diagnosis](o, "diagnose", "--live", "7s"); d.Verdict != pressure.Healthy {
			t.Errorf("with Keeper %s away: %s: %s", delay, d.Verdict, d.Summary)
		}
	}
}

func TestRealServerSlowBatchIsNoStall(t *testing.T) {
	t.Parallel()
	for name, own := range map[string]settings{
		"ephemeral claims": {}, "persistent claims": {"use_persistent_processing_nodes": "1"},
	} {
		t.Run(name, func(t *testing.T) {
			o := onRelease(t, lab.Engine258)
			own["max_processed_files_before_commit"], own["processing_threads_num"] = "100", "1"
			q := o.queue(lab.QueueSpec{Settings: own, Where: "sleepEachRow(0.35) = 0",
				Replicas: o.cluster.Replicas[:1]})
			q.dropView()
			noError(t, q.Write(30, 3))
			q.createView()
			time.Sleep(8 * time.Second) // for longer than a poll may be overdue
			// On a busy machine Keeper may really be slow.
			if l := o.lagOf(q); l.State != lag.Behind || (l.Reason != lag.Backlog && l.Reason != lag.SlowKeeper) {
				t.Errorf("%s for %q: %s", l.State, l.Reason, l.Cause)
			}
			o.contains(o.ok("files", "--table", q.Name(), "--state", "processing"), "ch-1")
		})
	}
}

func TestRealServerSecretsAreReadFromTheServersFile(t *testing.T) {
	o := onOwn(t, lab.Options{Engine: lab.Engine258, Replicas: 1, HideSecrets: true})
	q := o.idle(lab.QueueSpec{})
	o.ok("lag", "--table", q.Name(), "--fail-on-age", "1h")
}

func TestRealServerQueueThatFailsToLoadHidesNoOther(t *testing.T) {
	o := onOwn(t, lab.Options{Engine: lab.Engine258, Replicas: 1})
	broken, r := o.idle(lab.QueueSpec{}), o.cluster.Replicas[0]
	sound := []*queue{o.idle(lab.QueueSpec{}), o.idle(lab.QueueSpec{Database: broken.Database, Table: "beside"})}
	r.Stop()
	broken.editMetadata("CSV", "TSV")
	noError(t, r.Start(t.Context()))
	o.eventually(func() error {
		if o.value(r, "SELECT count() FROM system.asynchronous_loader WHERE status = 'FAILED'") == "0" {
			return errors.New("no table has failed to load")
		}
		return nil
	})
	for _, q := range sound {
		if found := o.inspect("--table", q.Name()).Queues; len(found) != 1 || found[0].Processed != 10 {
			t.Fatalf("%+v", found)
		}
		o.ok("backup", "--table", q.Name(), "-o", q.Name()+".backup")
		o.lags(q, lag.Current, "")
	}
	o.lags(broken, lag.Stalled, lag.NotLoaded, "format name")
	o.contains(o.ok(append(broken.cleanOrphan(), noOwner)...), "nothing to do")
}

func TestRealServerQueryLogAddsUpAfterAQueryThatFailedEarly(t *testing.T) {
	o := onOwn(t, lab.Options{Engine: lab.Engine255, Replicas: 1})
	q, r := o.idle(lab.QueueSpec{}), o.cluster.Replicas[0]
	for _, failing := range []string{"SELECT no_such_column", "SELECT FROM FROM (", "SELECT 1 FROM no.such"} {
		if _, err := r.Query(t.Context(), failing); err == nil {
			t.Fatalf("%s has not failed", failing)
		}
	}
	q.orphan()
	o.contains(o.ok(q.cleanOrphan()...), "holds every query since it started")
}
