package tests

import (
	"fmt"
	"maps"
	"slices"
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
		"copy each object")
	o.contains(r.stdout, "1 file that failed")
	o.contains(o.clean("--table", q.Name()), "stale-retry-marker", "stays: "+passed)
	o.ok(applyMove...)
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

func TestRetryJudgesEachKeyByItsOwnWatermark(t *testing.T) {
	t.Parallel()
	regex := settings{
		"partitioning_mode": "'regex'", "partition_regex": `'(?P<host>[a-z]+)_.*'`, "partition_component": "'host'",
	}
	for name, c := range map[string]struct {
		pattern        string
		settings, more settings
	}{
		"a regex":              {"in/%s_%06d.csv", regex, settings{"processing_threads_num": "1"}},
		"buckets by partition": {"in/%s_%06d.csv", regex, settings{"buckets": "3", "bucketing_mode": "'partition'"}},
		"hive": {
			"in/my_host=%s/%06d.csv", settings{"use_hive_partitioning": "1"}, settings{"processing_threads_num": "1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := onShared(t)
			all := settings{"mode": "'ordered'", "loading_retries": "0"}
			maps.Copy(all, c.settings)
			maps.Copy(all, c.more)
			q, _ := o.lone(lab.QueueSpec{Settings: all, Key: func(n int) string {
				return fmt.Sprintf(c.pattern, []string{"a", "z"}[n%2], n)
			}})
			under, newest := fmt.Sprintf(c.pattern, "z", 10), fmt.Sprintf(c.pattern, "a", 11)
			q.fail(under)
			q.fail(newest)
			q.feed(1)
			o.fails(3, under+" lies under", "plan", "retry", "--table", q.Name())
			noError(t, q.Put(newest, 5))
			o.ok("plan", "retry", "--table", q.Name(), "--match", newest, "-o", planFile)
			o.ok(applyMove...)
			if failed := o.files(q, "failed"); !slices.Equal(failed, []string{under}) {
				t.Fatal(failed)
			}
			q.exact()
		})
	}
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
