package tests

import (
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/tests/lab"
)

func TestSkipLeavesTwentyOfThirtyUnread(t *testing.T) {
	t.Parallel()
	for name, spec := range selectionLayouts {
		t.Run(name, func(t *testing.T) { onShared(t).queue(spec).skipsTwentyOfThirty() })
	}
	t.Run("Azure", func(t *testing.T) {
		o := onOwn(t, lab.Options{})
		o.secrets = append(o.secrets, lab.AzureKey)
		o.queue(lab.QueueSpec{Store: must(o.cluster.StartAzure(t.Context()))(t)}).skipsTwentyOfThirty()
	})
}

func TestSkipOfABusyQueueTakesNothingThatCameLater(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"unordered", "ordered"} {
		t.Run(name, func(t *testing.T) {
			spec := selectionLayouts[name]
			// Any slower, and a block would pass the server's limit on sleeping.
			spec.Where = "sleepEachRow(0.1) = 0"
			q := onShared(t).queue(spec)
			noError(t, q.Write(200, 3))
			q.awaitRows(3)
			q.o.ok(q.planOf("skip", "--match", "**")...)
			noError(t, q.Write(4, 3))
			q.o.ok(applyPlan...)
			var keys []string
			for n := 1; n <= 200; n++ {
				keys = append(keys, q.Key(n))
			}
			files, skipped := q.o.why(q, keys...), 0
			q.arrivals(204, func(n int) int {
				if n <= 200 && files[n-1].SkippedBy != "" {
					skipped++
					return 0
				}
				return 1
			})
			if skipped == 0 {
				t.Error("the queue had read them all")
			}
		})
	}
}

func TestMoveCarriesTheRecordOfASkip(t *testing.T) {
	q := onShared(t).queue(selectionLayouts["ordered"])
	q.stopWith(q.dropView, 8)
	q.o.ok(q.planOf("skip", "--match", "in/00000{1..5}.csv")...)
	q.o.ok(applyPlan...)
	q.createView()
	q.plan()
	q.o.ok(applyAll...)
	if f := q.o.why(q, q.Key(2))[0]; f.SkippedBy == "" {
		t.Error(f.Detail)
	}
	q.livesOn("aux", "default")
	q.arrivals(8, func(n int) int { return min(1, n/6) })
}

func TestSkipTakesOnlyTheKeysThatItWasPlannedFor(t *testing.T) {
	o := onShared(t)
	q := o.queue(lab.QueueSpec{})
	q.stopWith(q.dropView, 5)
	written := time.Now().Add(-time.Minute)
	o.ok(q.planOf("skip", "--match", "**")...)
	noError(t, q.Store.Delete(q.Bucket, q.Key(5)))
	noError(t, o.cluster.S3.PutAt(q.Bucket, q.NextKey(), []byte(strings.Repeat(q.Key(6)+",0\n", 3)), written))
	o.contains(o.ok(applyPlan...), "4 of 5 files")
	q.createView()
	q.arrivals(6, func(n int) int { return n / 6 })
}
