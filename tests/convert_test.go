package tests

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

func TestConvertToOrdered(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		engine   lab.Engine
		to, kill string
	}{
		"on another Keeper":      {lab.DefaultEngine(), "aux", ""},
		"on the same Keeper":     {lab.DefaultEngine(), "default", "after:seed"},
		"killed as it commits":   {lab.DefaultEngine(), "aux", "committing"},
		"on 26.5, killed midway": {lab.Engine265, "aux", "after:catch-up"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOperator(t, sharedCluster(t, c.engine))
			q := o.queue(lab.QueueSpec{Where: lab.Backlog, Settings: settings{"loading_retries": "0"}})
			q.fail("in/zzz.csv")
			q.load()
			o.contains(q.plan("--mode", "ordered", "--buckets", "3", "--to", c.to, "--attempts", "20", "--max-disorder",
				"10m"), "Rollback is refused")
			o.contains(o.ok("apply", planFile, "--dry-run"), "last_processed_path", "[HIDDEN]")
			if c.kill != "" {
				o.stopAt(c.kill, applyPlan...).kill()
			}
			o.ok(applyPlan...)
			o.fails(3, "ordered now", rollback...)
			o.ok(applyAll...)
			noError(t, q.Store.Put(q.Bucket, "in/zzz.csv", []byte("in/zzz.csv,0\n")))
			q.exact()
			if got := o.inspect("--table", q.Name()).Queues; len(got) != 1 || got[0].Mode != "ordered" ||
				got[0].Failed != 1 || got[0].Hold != nil || len(o.dump("default", q.Path+"/processed")) > 1 {
				t.Fatalf("%+v", got)
			}
		})
	}
}

func TestConversionThatCannotBeProved(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{Settings: settings{"polling_min_timeout_ms": "1000", "polling_max_timeout_ms": "1000"}})
	q.plan("--mode", "ordered", "--attempts", "1")
	p := o.stopAt("after:fence", applyPlan...)
	time.Sleep(2 * time.Second) // listings give times in seconds
	noError(t, q.Put("in/000000.csv", 2))
	p.ends(3, "in/000000.csv", "never be read")
	q.exact()
	q.livesOn("default", "aux")
	o.fails(3, "in/000000.csv arrived", q.planArgs("-o", "", "--mode", "ordered", "--max-disorder", "1s")...)

	partitioned := o.queue(lab.QueueSpec{Key: partitionKey, Settings: settings{"use_hive_partitioning": "1"}})
	o.fails(3, "partitioned", partitioned.planArgs("-o", "", "--mode", "ordered")...)
}

var deletes = settings{"after_processing": "'delete'", "max_processed_files_before_commit": "100"}

// feedUnder is feed for five keys under a prefix.
func (q *queue) feedUnder(prefix string) {
	q.o.Helper()
	q.Key = func(n int) string { return fmt.Sprintf("in/%s/%06d.csv", prefix, n) }
	q.feed(5)
}

func TestConversionJudgesTheOrderOfDeletedObjects(t *testing.T) {
	t.Parallel()
	evicts := limitedTo(5)
	maps.Copy(evicts, deletes)
	for name, c := range map[string]struct {
		engine   lab.Engine
		settings settings
		// later is the prefix of the keys that come six seconds after those under m.
		later string
	}{
		"by the tree alone":        {lab.Engine265, deletes, "a"},
		"by the log, once evicted": {lab.DefaultEngine(), evicts, "a"},
		"keys that rise":           {lab.DefaultEngine(), deletes, "z"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOperator(t, sharedCluster(t, c.engine))
			q := o.queue(lab.QueueSpec{Settings: c.settings})
			convert := q.planArgs("--mode", "ordered", "--max-disorder", "2s")
			q.feedUnder("m")
			time.Sleep(6 * time.Second)
			q.feedUnder(c.later)
			if c.settings["tracked_files_limit"] != "" {
				for n := 1; n <= 5; n++ {
					o.awaitGone(q.Path + "/processed/" + s3queue.NodeName(fmt.Sprintf("in/m/%06d.csv", n)))
				}
				o.everywhere("SYSTEM FLUSH LOGS")
			}
			if c.later == "z" {
				o.contains(o.ok(convert...), "Evidence:", "no key came more than 2s after a greater one")
				o.ok(applyAll...)
			} else {
				o.fails(3, "after a key that sorts above it", convert...)
				o.fails(3, "after a key that sorts above it", append(convert, "--vouch-for-order")...)
			}
			q.exact()
		})
	}
}

func TestConversionWithNoHistoryNeedsTheOperatorsWord(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{Settings: deletes})
	convert := q.planArgs("--mode", "ordered", "--max-disorder", "10m")
	o.start("", convert...).ends(3, "cannot be established", "For more history", "--vouch-for-order")
	o.ok(append(convert, "--vouch-for-order")...)
	o.ok(applyAll...)
	o.contains(o.ok("audit", planFile), "the operator vouches")
	q.exact()
}

// gzipped is a store whose objects are compressed.
type gzipped struct{ lab.Store }

func (g gzipped) Put(bucket, key string, data []byte) error {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write(data)
	_ = w.Close()
	return g.Store.Put(bucket, key, b.Bytes())
}

func (g gzipped) Engine(bucket, glob string) string {
	return strings.Replace(g.Store.Engine(bucket, glob), "'CSV')", "'CSV', 'gzip')", 1)
}

func TestConversionOfGzipWithAnEmptyObject(t *testing.T) {
	o := onShared(t)
	q := o.queue(lab.QueueSpec{Store: gzipped{o.cluster.S3}})
	q.feed(2)
	noError(t, o.cluster.S3.Put(q.Bucket, q.NextKey(), nil))
	q.feed(3)
	o.contains(o.ok(q.cleanDeparted()...), "nothing to do")
	q.plan("--mode", "ordered", "--max-disorder", "10m", "--attempts", "1")
	o.ok(applyAll...)
	q.exact()
}

// A multipart object has the time at which its upload began.
func TestConversionSeesAKeyThatAppearedLongAfterItsTime(t *testing.T) {
	o := onShared(t)
	q := o.queue(lab.QueueSpec{})
	began := time.Now().Add(-time.Minute)
	q.feedUnder("m")
	time.Sleep(6 * time.Second)
	noError(t, o.cluster.S3.PutAt(q.Bucket, "in/a/1.csv", []byte("x,1\n"), began))
	q.awaitRows(16)
	noError(t, q.AwaitIdle(t.Context()))
	q.refuses("in/a/1.csv", q.planArgs("--mode", "ordered", "--max-disorder", "2s")...)
}
