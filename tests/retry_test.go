package tests

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/tests/lab"
)

func TestRetryReadsARepairedFileOnce(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{Settings: settings{"loading_retries": "0"}})
	q.fail("in/a/bad.csv")
	q.fail("in/b/bad.csv")
	if got := fmt.Sprint(o.files(q, "failed"), o.files(q, "processed", "--match", "00000{1..2}.csv"),
		o.files(q, "processing")); got != "[in/a/bad.csv in/b/bad.csv] [in/000001.csv in/000002.csv] []" {
		t.Fatal(got)
	}
	noError(t, q.Put("in/a/bad.csv", 5))
	q.load()
	o.contains(o.ok("plan", "retry", "--table", q.Name(), "--match", "in/a/*", "-o", planFile), "1 failed file")
	o.ok(applyPlan...)
	q.exact()
	if got := o.files(q, "failed"); !slices.Equal(got, []string{"in/b/bad.csv"}) {
		t.Fatal(got)
	}
	o.restore(planFile + ".run/*.backup")
	if got := o.files(q, "failed"); len(got) != 2 {
		t.Fatal(got)
	}
}

func TestRetryInOrderedMode(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{Settings: settings{"mode": "'ordered'", "buckets": "4", "loading_retries": "0"}})
	passed := q.NextKey()
	q.fail(passed)
	q.feed(20)
	last := q.NextKey()
	q.fail(last)
	o.fails(3, "under the queue's watermark", "plan", "retry", "--table", q.Name())
	noError(t, q.Put(last, 5))
	o.ok("plan", "retry", "--table", q.Name(), "--match", last, "-o", planFile)
	o.ok(applyPlan...)
	q.exact()
	if marks := o.files(q, "processed"); len(marks) != 4 {
		t.Fatal(marks)
	}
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
			o.ok(applyPlan...)
			if failed := o.files(q, "failed"); !slices.Equal(failed, []string{under}) {
				t.Fatal(failed)
			}
			q.exact()
		})
	}
}
