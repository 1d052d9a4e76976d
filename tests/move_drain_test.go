package tests

import (
	"testing"
	"time"

	"github.com/keepermig/keepermig/tests/lab"
)

// These tests are on 26.5, which has no SYSTEM PAUSE: a task runs until its whole listing is read.

func TestDrainWaitsForABatchAndNotTheBacklog(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]settings{
		"unordered":        {"processing_threads_num": "1"},
		"parallel inserts": {"processing_threads_num": "2", "parallel_inserts": "1"},
		"ordered":          {"processing_threads_num": "1", "mode": "'ordered'", "buckets": "4"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const files = 600
			o := newOperator(t, sharedCluster(t, lab.Engine265))
			q := o.queue(lab.QueueSpec{Settings: s, Where: "sleepEachRow(0.1) = 0"})
			q.plan()
			o.ok(prepare...)
			o.everywhere("DETACH TABLE " + q.SQLName("") + " SYNC")
			noError(t, q.Write(files, 1))
			o.everywhere("ATTACH TABLE " + q.SQLName(""))
			q.runs()
			o.ok(append(applyPlan, "--max-pause", "15s")...)
			if rows := must(q.Rows(t.Context()))(t); rows >= files {
				t.Fatalf("the cutover waited for all %d files", rows)
			}
			q.exact()
		})
	}
}

// A batch that is still listing shows no file, yet has taken its settings, and would abandon its file at the DETACH.
func TestDrainWaitsForABatchThatIsStillListing(t *testing.T) {
	o := onOwn(t, lab.Options{Engine: lab.Engine265, Replicas: 1})
	q := o.queue(lab.QueueSpec{Settings: settings{"processing_threads_num": "1"}, Where: "sleep(0.7) = 0"})
	q.plan()
	p := o.start("before:drain,before:detach", applyAll...).await()
	listing, release := o.cluster.S3.HoldListings()
	defer release()
	<-listing
	noError(t, q.Write(1, 3_000_000))
	must(p.stdin.Write([]byte{0}))(t)
	select {
	case <-p.stops:
		t.Fatal("the drain ended while a batch was listing")
	case <-time.After(3 * time.Second):
	}
	release()
	p.ends(0)
	q.exact()
}
