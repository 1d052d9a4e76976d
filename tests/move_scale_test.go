package tests

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

// pad adds tracked files whose objects are long gone.
func (q *queue) pad(from, count int) {
	q.o.Helper()
	noError(q.o.T, q.o.cluster.Ensemble("default").Fill(q.Path+"/processed", count, func(i int) (string, string) {
		key := fmt.Sprintf("in/old/%d.csv", from+i)
		return s3queue.NodeName(key), filePayload(key)
	}))
}

// It counts requests and znodes. Times are for the benchmark.
func TestLargeTreeOverASlowLink(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{Where: lab.Backlog})
	through, main, aux := o.proxied()
	requests := func() int64 {
		before := main.Requests.Load()
		if got := through.inspect("--table", q.Name()).Queues[0]; !got.Estimated {
			t.Fatalf("a sample must be marked as one: %+v", got)
		}
		return main.Requests.Load() - before
	}
	q.pad(0, 3000)
	small := requests()
	q.pad(3000, 27_000)
	// A table that polls has a marker in the registry, which takes up to four requests to read.
	if large := requests(); large > small+4 {
		t.Errorf("inspect made %d requests, and %d on a tenth of the tree", large, small)
	}
	sampled, exact := o.inspect("--table", q.Name()).Queues[0], o.inspect("--table", q.Name(), "--exact").Queues[0]
	if sampled.Processed != 30_010 || exact.Estimated ||
		max(sampled.Bytes, exact.Bytes)*100 > min(sampled.Bytes, exact.Bytes)*102 {
		t.Errorf("sampled %+v, exact %+v", sampled, exact)
	}

	q.load()
	main.SetDelay(20 * time.Millisecond)
	aux.SetDelay(20 * time.Millisecond)
	through.ok(q.planArgs()...)
	through.fails(3, "raise --max-listing", append(applyPlan, "--max-listing", "30000")...)
	o.contains(o.ok("apply", planFile, "--dry-run", "--max-znodes", "20000"), "short of room")
	through.ok(applyAll...)
	read := regexp.MustCompile(`catch-up: read (\d+) znodes`).FindStringSubmatch(o.read(planFile +
		".run/journal.jsonl"))
	if len(read[1]) > 3 {
		t.Errorf("with ingestion stopped, the catch-up read %s znodes", read[1])
	}
	q.exact()
	if got := o.inspect("--table", q.Name()).Queues[0]; got.Keeper != "aux" || got.Processed < 30_050 {
		t.Fatalf("%+v", got)
	}
	o.isEmptyOrTombstone("default", q.Path)
}

func TestFiveHundredQueues(t *testing.T) {
	o := onOwn(t, lab.Options{Replicas: 1})
	q := o.queue(lab.QueueSpec{})
	for i := range 499 {
		q.twin(fmt.Sprint(i), fmt.Sprint("/many/", i))
	}
	if got := len(o.inspect().Queues); got != 500 {
		t.Fatalf("inspect found %d", got)
	}
	o.contains(o.ok("plan", "migrate", "--all", "--to", "aux", "-o", planFile, "--full"), "[500/500]")
	if got := strings.Count(o.ok("apply", planFile, "--dry-run", "--full"),
		"EXCHANGE TABLES `"+q.Database+"`.`events"); got != 500 {
		t.Fatalf("the dry run swaps %d", got)
	}
	o.cluster.Replicas[0].Kill()
}
