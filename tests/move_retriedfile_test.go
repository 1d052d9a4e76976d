package tests

import (
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

var retryingCount atomic.Int64

// retrying is a queue on one replica with a file that fails half inserted, again
// and again, into a target that deduplicates. mend lets that file through.
func (o *operator) retrying() (q *queue, mend func()) {
	o.Helper()
	const rows = 3_000_000
	replica, database := o.cluster.Replicas[0], fmt.Sprint("dretrying", retryingCount.Add(1))
	o.sql(replica, "CREATE DATABASE "+database, "CREATE TABLE "+database+".mended (n UInt8) ENGINE = Memory",
		"CREATE TABLE "+database+".events_rows0 (file String, row UInt32) ENGINE = MergeTree ORDER BY tuple() "+
			"SETTINGS non_replicated_deduplication_window = 1000")
	q = o.queue(lab.QueueSpec{
		Database: database, Replicas: []*lab.Replica{replica},
		Where: fmt.Sprintf("throwIf(row = %d AND (SELECT count() FROM %s.mended) = 0) = 0", rows-1, database),
		Settings: settings{
			"loading_retries": "100000", "processing_threads_num": "1", "max_processed_files_before_commit": "1",
			"polling_min_timeout_ms": "3000", "polling_max_timeout_ms": "3000",
		},
	})
	key := q.NextKey()
	noError(o.T, q.Put(key, rows))
	o.eventually(func() error {
		if !o.exists("default", q.Path+"/failed/"+s3queue.NodeName(key)+".retriable") {
			return fmt.Errorf("%s has not failed", key)
		}
		return nil
	})
	if arrived := must(q.Rows(o.Context()))(o.T); arrived == 0 || arrived >= rows {
		o.Fatalf("%d of %d rows have arrived, so the file is not half inserted", arrived, rows)
	}
	return q, func() { o.sql(replica, "INSERT INTO "+database+".mended VALUES (1)") }
}

func TestFileThatIsBeingRetriedArrivesOnceThroughAnUndo(t *testing.T) {
	o := onShared(t)
	o = o.only(o.cluster.Replicas[0])
	q, mend := o.retrying()
	q.plan()
	p := o.stopAt("after:fence", applyPlan...)
	mend()
	noError(t, p.cmd.Process.Signal(os.Interrupt))
	time.Sleep(500 * time.Millisecond) // for the signal to arrive
	p.ends(5, "ingestion running")
	q.exact()
}

func TestFileThatIsBeingRetriedArrivesOnceThroughAMove(t *testing.T) {
	o := onShared(t)
	o = o.only(o.cluster.Replicas[0])
	q, mend := o.retrying()
	q.plan()
	o.ok(applyPlan...)
	o.ok(rollback...)
	o.ok(applyAll...)
	mend()
	q.exact()
}

func TestServerWithoutPauseIsNotDrainedWhileAFileIsRetried(t *testing.T) {
	t.Parallel()
	cluster := sharedCluster(t, lab.Engine265)
	o := newOperator(t, cluster).only(cluster.Replicas[0])
	q, mend := o.retrying()
	o.fails(3, "is retrying", q.planArgs()...)
	mend()
	q.feed(0)
	q.plan()
	o.finish(q)
}

// This is the control for the scenarios above, which such a server cannot pass.
func TestRealServerRepeatsTheRowsOfARetriedFileByItself(t *testing.T) {
	q, mend := onRelease(t, lab.Engine258).retrying()
	mend()
	if tally := must(q.Settle(t.Context(), time.Minute))(t); tally.Duplicate == 0 || tally.Lost > 0 {
		t.Fatal(tally)
	}
}
