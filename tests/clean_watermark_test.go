package tests

import (
	"fmt"
	"testing"

	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

// failOnce uploads an object that cannot be read, and waits for its retry counter.
func (q *queue) failOnce(key string) (counter string) {
	q.o.Helper()
	counter = q.Path + "/failed/" + s3queue.NodeName(key) + s3queue.RetriableSuffix
	noError(q.o.T, q.Store.Put(q.Bucket, key, []byte("not,a number\n")))
	q.o.eventually(func() error {
		if !q.o.exists("default", counter) {
			return fmt.Errorf("%s has not failed", key)
		}
		return nil
	})
	return counter
}

func TestFileThatAWatermarkHasPassedKeepsItsRecord(t *testing.T) {
	o := onShared(t)
	q, replica := o.lone(lab.QueueSpec{
		Settings: settings{"mode": "'ordered'", "processing_threads_num": "1", "loading_retries": "100000"},
	})

	// A counter outlives its file's success, and is then harmless.
	mended := q.NextKey()
	harmless := q.failOnce(mended)
	noError(t, q.Put(mended, 3))
	q.feed(0)
	q.feed(1)

	passed := q.NextKey()
	record := q.failOnce(passed)
	// The watermark passes a file that one listing lacks.
	noError(t, q.Store.Delete(q.Bucket, passed))
	q.feed(1)
	noError(t, q.Store.Put(q.Bucket, passed, []byte(passed+",0\n")))
	o.sql(replica, "SYSTEM FLUSH LOGS s3queue_log")

	r := o.start("", "inspect", "--table", q.Name(), "--fail-on", "error").ends(4, "passed-unread", passed,
		"plan repair")
	o.contains(r.stdout, "1 file that failed")
	o.contains(o.clean("--table", q.Name()), "stale-retry-marker", "stays: "+passed)
	o.ok(applyPlan...)
	if !o.exists("default", record) || o.exists("default", harmless) {
		t.Fatalf("left: %v", o.dump("default", q.Path+"/failed"))
	}

	o.contains(q.plan("-o", "other.json"), passed)
	o.ok("apply", "other.json", "--yes", "--through", "prune")
	o.contains(o.ok("plan", "clean", "--table", q.Name(), "--only", "passed-unread", "-o", "named.json"), "last record",
		passed)
	o.ok("apply", "named.json", "--yes")
	o.contains(o.ok("audit", "named.json"), passed)
	if o.exists("aux", record) {
		t.Error("the record is left although it was named")
	}
	q.exact()
}

func TestFailureUnderATTLIsNotForGood(t *testing.T) {
	o := onShared(t)
	q, _ := o.lone(lab.QueueSpec{Settings: settings{
		"loading_retries": "0", "tracked_file_ttl_sec": "8", "after_processing": "'delete'",
		"cleanup_interval_min_ms": "200", "cleanup_interval_max_ms": "300",
	}})
	q.fail("in/bad.csv")
	o.contains(o.ok("inspect", "--table", q.Name()), "The server forgets each after 8s, the first at 20")
	noError(t, q.Put("in/bad.csv", 3))
	q.exact()
}
