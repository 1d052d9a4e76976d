package tests

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/internal/diagnosis/pressure"
	"github.com/keepermig/keepermig/internal/diagnosis/why"
	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

func TestLagOfAViewThatThrows(t *testing.T) {
	// On 24.8 a view's error uses up none of a file's tries. No file is given up, and the remedy is a restart.
	givesUp, onCluster := lab.DefaultEngine() != lab.Engine248, onShared
	if !givesUp {
		onCluster = func(t *testing.T) *operator { return onOwn(t, lab.Options{}) }
	}
	q := onCluster(t).idle(lab.QueueSpec{
		Where: "throwIf(file > 'in/000010.csv', 'no such tenant') = 0", Settings: settings{"loading_retries": "1"},
	})
	o := q.o.lister()
	noError(t, q.Write(4, 3))
	o.eventually(func() error {
		l := o.lags(q, lag.Stalled, lag.ViewThrows, q.Name()+"_view0 throws", "no such tenant")
		if givesUp && *l.Failed != 4 {
			return fmt.Errorf("%d files have failed", *l.Failed)
		}
		return nil
	})
	o.fails(4, "are not arriving", "lag", "--table", q.Name(), "--fail-on-age", "1h")
	if !givesUp {
		o.contains(o.lagOf(q).Remedy.Text, "restart each server")
		q.selects("SELECT file, row FROM %s")
		for _, r := range q.Replicas {
			r.Stop()
		}
		for _, r := range q.Replicas {
			noError(t, r.Start(t.Context()))
		}
		q.exact()
		return
	}
	o.contains(o.ok("why", "--table", q.Name(), q.Key(12)), "failed", "no such tenant",
		"keepermig plan retry --table "+q.Name()+" --match "+q.Key(12))

	q.Where = "1"
	q.dropView()
	q.createView()
	q.o.ok("plan", "retry", "--table", q.Name(), "-o", planFile)
	q.o.ok(applyPlan...)
	q.feed(0)
	q.agrees(o.lags(q, lag.Current, ""), 0)
}

// It has a cluster of its own, since a server keeps only the last error of all its queues.
func TestLagOfStorageThatRefuses(t *testing.T) {
	q := onOwn(t, lab.Options{}).idle(lab.QueueSpec{Settings: settings{"loading_retries": "0"}})
	o, reader := q.o.lister(), q.o.as(lab.Reader, lab.HTTP)
	healthy := func(o *operator, want pressure.Verdict) {
		t.Helper()
		if d := decoded[pressure.Diagnosis](o, "diagnose", "--live", "3s"); d.Verdict != want {
			t.Fatalf("want %s, got %s: %s", want, d.Verdict, d.Summary)
		}
	}
	if l := reader.lags(q, lag.Unknown, lag.NotCounted, "logs show its last read"); l.Unread != nil ||
		l.OldestUnreadSeconds != nil || *l.FilesPerSecond == 0 {
		t.Error(reader.ok("lag"))
	}
	reader.contains(reader.fails(4, "(unknown)", "lag", "--fail-on-age", "1h").stdout, "GRANT S3")
	healthy(reader, pressure.Healthy)

	allow := q.intercept(deny("ExpiredToken", everyRequest))
	noError(t, q.Write(50, 3))
	askers := []*operator{reader, o}
	if o.cluster.Engine() == lab.Engine248 { // its errors do not say whose listing failed, so it takes one of ours
		askers = askers[1:]
	}
	for _, o := range askers {
		if l := o.lags(q, lag.Stalled, lag.Storage, "denied", "ExpiredToken"); l.Unread != nil ||
			l.UnreadBytes != nil || l.FilesPerSecond != nil {
			t.Errorf("a figure that is not known is not null:\n%s", o.ok("lag"))
		}
		healthy(o, pressure.NotKeeper)
	}
	if metrics := o.ok("lag", "--format", "prometheus"); strings.Contains(metrics, "unread_files") ||
		!strings.Contains(metrics, `state="stalled",table="`+q.Name()+`"} 1`) {
		t.Error(metrics)
	}
	o.states(q, map[string]why.State{q.Key(1): why.Processed, q.Key(11): why.Unknown})
	allow()
	q.feed(0)
	q.agrees(o.lags(q, lag.Current, ""), 0)

	allow = q.intercept(deny("AccessDenied", func(r *http.Request) bool { return !r.URL.Query().Has("list-type") }))
	noError(t, q.Write(2, 3))
	words := []string{"denied", "ACCESS_DENIED"}
	if o.cluster.Engine() == lab.Engine248 { // its error does not give the storage's code
		words = []string{"lists objects but does not give them"}
	}
	o.lags(q, lag.Stalled, lag.Storage, words...)
	allow()

	q.o.cluster.S3.Close()
	o.lags(q, lag.Stalled, lag.Storage, "unreachable")
	for _, r := range q.Replicas {
		r.Kill() // a DROP would wait for the poll
	}
}

func TestLagOfASlowQueue(t *testing.T) {
	o := onOwn(t, lab.Options{Ensembles: []lab.EnsembleOptions{{Name: "default", Proxied: true}}})
	q := o.queue(lab.QueueSpec{
		Where:    "sleepEachRow(0.2) = 0",
		Settings: settings{"processing_threads_num": "1", "max_processed_files_before_commit": "1"},
	})
	noError(t, q.Write(90, 3))
	q.awaitRows(30)
	before := q.missing()
	l := o.lags(q, lag.Behind, lag.Backlog)
	// Rows show before their file is committed, and each replica has one file in hand.
	if after := q.missing(); *l.Unread > before+2 || *l.Unread < after || *l.FilesPerSecond > 4 ||
		*l.CatchUpSeconds < 10 {
		t.Errorf("the oracle counts %d and then %d:\n%s", before, after, o.ok("lag"))
	}

	front := o.cluster.Ensemble("default").Front
	front.SetDelay(150 * time.Millisecond)
	o.lags(q, lag.Behind, lag.SlowKeeper, "Keeper is slow")
	front.SetDelay(0)
	o.lags(q, lag.Behind, lag.Backlog)
	o.with("KEEPERMIG_MAX_LISTING=9").lags(q, lag.Unknown, lag.NotCounted, "the limit is 9")
	o.with("KEEPERMIG_KEEPER="+must(lab.FreeAddr())(t)).lags(q, lag.Unknown, lag.KeeperAway)
}

func TestLagOfFilesThatEveryCachePassesOver(t *testing.T) {
	q, _ := onShared(t).lone(lab.QueueSpec{})
	q.remove("/processed/" + s3queue.NodeName(q.Key(3)))
	o := q.o.lister()
	if l := o.lags(q, lag.Stalled, lag.StaleCache, q.Key(3)); l.Findings[0].Code != s3queue.StaleCache {
		t.Error(l.Findings)
	}
	o.contains(o.ok("why", "--table", q.Name(), q.Key(3)), "unread", "ch-1 read it at", "The cache on ch-1")
}

func TestLagFindsKeysUnderTheWatermark(t *testing.T) {
	q := onShared(t).idle(lab.QueueSpec{Settings: settings{"mode": "'ordered'", "buckets": "2"}})
	// A log says nothing of the time before its first row, so each replica must have read before the key comes.
	for _, r := range q.Replicas {
		q.o.eventually(func() error {
			q.feed(2)
			const reads = "SELECT count() FROM system.events WHERE event = 'ObjectStorageQueuePullMicroseconds'"
			if q.o.value(r, reads) == "0" {
				return errors.New("a replica has read no file")
			}
			return nil
		})
	}
	before := must(q.Rows(t.Context()))(t)
	const late = "in/000000.csv"
	noError(t, q.Put(late, 3))
	// The watermarks move on, so that only the logs can tell.
	noError(t, q.Write(10, 3))
	q.awaitRows(before + 30)
	noError(t, q.AwaitIdle(t.Context()))
	o := q.o.lister()
	l := o.lags(q, lag.Current, lag.Accident, "1 object arrived under the watermark", late)
	if f := l.Findings[0]; f.Code != s3queue.LateKeys || f.Severity != s3queue.Error || q.missing() != 1 {
		t.Errorf("%+v", f)
	}
	o.contains(o.ok("why", "--table", q.Name(), late), "under-watermark", "was never read", "plan repair")
}

func TestHealthyQueueRaisesNothingThroughAMigration(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"unordered", "deleting", "ordered"} {
		t.Run(name, func(t *testing.T) {
			q := onShared(t).idle(lagLayouts[name])
			q.resumeWriter()
			o := q.o.lister()
			quiet := func(when string) {
				t.Helper()
				if l := o.lagOf(q); l.State == lag.Stalled || l.State == lag.Unknown ||
					len(l.Findings)+len(l.Notes) > 0 {
					t.Errorf("%s: %s: %s %v %v", when, l.State, l.Cause, l.Findings, l.Notes)
				}
				for _, tree := range o.inspect("--path", q.Path, "--path", o.auxiliaryPath(q.Path)).Queues {
					if slices.ContainsFunc(tree.Findings, func(f s3queue.Finding) bool {
						return f.Severity != s3queue.Info
					}) {
						t.Errorf("%s: %+v", when, tree.Findings)
					}
				}
			}
			q.plan()
			p := q.o.start("after:copy,after:drain,after:fence,after:swap,after:confirm,after:drop", applyAll...)
			for stop := range p.stops {
				quiet(stop)
				must(p.stdin.Write([]byte{0}))(t)
			}
			p.ends(0)
			quiet("at the end")

			// Here the looks fall wherever they may.
			home := q.Path
			if o.lacksAuxiliary() { // a skeleton has stayed at the queue's own path
				home = "/back" + q.Path
			}
			q.o.ok("plan", "migrate", "--table", q.Name(), "--to", "default", "--to-path", home, "-o", planFile)
			var ended atomic.Bool
			back := q.o.start("", applyAll...)
			results := make(chan result)
			go func() { r := back.wait(); ended.Store(true); results <- r }()
			for !ended.Load() {
				quiet("on the way back")
			}
			if r := <-results; r.code != 0 {
				t.Fatal(r)
			}
			q.exact()
		})
	}
}

func TestLagOfAQueueThatAKilledRunHasStopped(t *testing.T) {
	q := onShared(t).idle(lab.QueueSpec{})
	q.plan()
	q.o.stopAt("after:fence", applyPlan...).kill()
	noError(t, q.Write(4, 3))
	l := q.o.lister().lags(q, lag.Stalled, lag.Detached, "holds it")
	q.agrees(l, 4)
	q.o.contains(l.Remedy.Text, "attach nothing by hand")
	q.o.ok(applyPlan...)
	q.exact()
}
