package tests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/internal/cluster/tree"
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
		o.fails(3, "deduplicates", applyPlan...)
		o.sql(r, "ALTER TABLE "+stock+" MODIFY"+window+" = 0")
	}
	o.contains(o.ok(replay...), q.Name()+"_stock", q.Name()+"_total", q.Name()+"_rows0")
	o.ok(applyPlan...)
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
			o.ok(applyPlan...)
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

func TestReplayReadsTenOfThirtyOnceMore(t *testing.T) {
	t.Parallel()
	for name, spec := range selectionLayouts {
		t.Run(name, func(t *testing.T) { onShared(t).queue(spec).replaysTenOfThirty() })
	}
	t.Run("26.5", func(t *testing.T) {
		t.Parallel()
		newOperator(t, sharedCluster(t, lab.Engine265)).queue(lab.QueueSpec{}).replaysTenOfThirty()
	})
}

// A key may look like a glob, and one with no directory like the end of another.
func TestReplayThatWhyPrintsTakesOneKey(t *testing.T) {
	o := onShared(t)
	q := o.queue(lab.QueueSpec{Engine: func(bucket string) string { return o.cluster.S3.Engine(bucket, "**") }})
	for _, key := range []string{"in/x.csv", "in/?.csv", "x.csv"} {
		noError(t, q.Store.Put(q.Bucket, key, []byte("x,1\n")))
	}
	q.awaitRows(3)
	noError(t, q.AwaitIdle(o.Context()))
	for _, key := range []string{"in/?.csv", "x.csv"} {
		o.contains(o.ok(q.planOf("replay", "--match", tree.MatchOnly(key))...), "Read 1 file of", ": "+key+".")
	}
	o.fails(2, "takes one glob", q.planOf("replay", "--match", "a", "--match", "b")...)
}
