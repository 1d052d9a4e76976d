package tests

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/tests/lab"
)

// These tests are about replays, skips and retries that would not do what they say.

func TestReplayIntoATargetThatDeduplicatesIsRefused(t *testing.T) {
	o := onShared(t)
	q, r := o.lone(lab.QueueSpec{})
	stock, rollUp := q.SQLName("_stock"), q.SQLName("_total")
	o.sql(r, "CREATE TABLE "+stock+" (file String, row UInt32) ENGINE = ReplicatedMergeTree('/tables/"+q.Database+
		"', '{replica}') ORDER BY row",
		"CREATE TABLE "+rollUp+" (n UInt64) ENGINE = SummingMergeTree ORDER BY tuple()",
		"CREATE MATERIALIZED VIEW "+q.SQLName("_sum")+" TO "+rollUp+" AS SELECT count() AS n FROM "+stock,
		"CREATE MATERIALIZED VIEW "+q.SQLName("_feed")+" TO "+stock+" AS SELECT file, row FROM "+q.SQLName(""))
	noError(t, q.AwaitIdle(t.Context()))
	q.feed(1)
	o.sql(r, "DELETE FROM "+stock+" WHERE 1")
	replay := q.planOf("replay", "--match", q.Key(11))
	// An older server does not deduplicate what a view inserts, so there the stock table takes the rows again.
	if !o.cluster.Engine().Before(lab.Engine263) {
		const window = " SETTING replicated_deduplication_window"
		o.start("", replay...).ends(3, q.Name()+"_stock deduplicates", "Its window for them ends at 20")
		o.sql(r, "ALTER TABLE "+stock+" MODIFY"+window+" = 0")
		o.ok(replay...)
		o.sql(r, "ALTER TABLE "+stock+" RESET"+window)
		o.fails(3, "deduplicates", applyMove...)
		o.sql(r, "ALTER TABLE "+stock+" MODIFY"+window+" = 0")
	}
	o.contains(o.ok(replay...), q.Name()+"_stock", q.Name()+"_total", q.Name()+"_rows0")
	o.ok(applyMove...)
	o.eventually(func() error {
		if rows := o.value(r, "SELECT count() FROM "+stock); rows != "3" {
			return fmt.Errorf("%s rows have come back", rows)
		}
		return nil
	})
}

func TestTwoPlansReplayAFileOnce(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"unordered", "ordered"} {
		t.Run(name, func(t *testing.T) {
			o := onShared(t)
			q := o.idle(selectionLayouts[name])
			replay := q.planOf("replay", "--match", "**")
			o.ok(append(replay, "-o", "twin.json")...)
			o.ok(replay...)
			o.ok(applyMove...)
			q.awaitRows(60)
			noError(t, q.AwaitIdle(t.Context()))
			if r := o.run("apply", "twin.json", "--yes"); r.code != 3 &&
				!strings.Contains(r.String(), "0 of 10 files") {
				t.Error(r)
			}
			q.arrivals(10, func(int) int { return 2 })
		})
	}
}

func TestSkipTakesOnlyTheKeysThatItWasPlannedFor(t *testing.T) {
	o := onShared(t)
	q := o.queue(lab.QueueSpec{})
	q.stopWith(q.dropView, 5)
	written := time.Now().Add(-time.Minute)
	o.ok(q.planOf("skip", "--match", "**")...)
	noError(t, q.Store.Delete(q.Bucket, q.Key(5)))
	noError(t, o.cluster.S3.PutAt(q.Bucket, q.NextKey(), []byte(strings.Repeat(q.Key(6)+",0\n", 3)), written))
	o.contains(o.ok(applyMove...), "4 of 5 files")
	q.createView()
	q.arrivals(6, func(n int) int { return n / 6 })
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

func TestRetryOfAFileThatWasPartlyInsertedIsRefused(t *testing.T) {
	o := onShared(t)
	q, _ := o.lone(lab.QueueSpec{Settings: settings{"loading_retries": "0"}})
	noError(t, q.Store.Put(q.Bucket, "in/long.csv", []byte(strings.Repeat("long,1\n", 2_200_000)+"x,not a number\n")))
	o.eventually(func() error {
		if len(o.files(q, "failed")) == 0 {
			return fmt.Errorf("in/long.csv has not failed")
		}
		return nil
	})
	q.refuses("a retry would repeat some: in/long.csv", q.planOf("retry")...)
	o.contains(o.ok(q.planOf("retry", "--accept-repeated-rows")...), "which the operator accepts")
}
