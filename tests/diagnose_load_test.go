package tests

import (
	"strconv"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/diagnosis/pressure"
	"github.com/keepermig/keepermig/tests/lab"
)

// keeperRequests is the servers' own count.
func (o *operator) keeperRequests() (sum float64) {
	o.Helper()
	for _, r := range o.cluster.Replicas {
		sum += must(strconv.ParseFloat(o.value(r,
			"SELECT value FROM system.events WHERE event = 'ZooKeeperTransactions'"), 64))(o.T)
	}
	return sum
}

// loadAgrees counts over the time in which diagnose samples.
func (o *operator) loadAgrees(what string) pressure.Diagnosis {
	o.Helper()
	before, start := o.keeperRequests(), time.Now()
	d := decoded[pressure.Diagnosis](o, "diagnose", "--live", "5s")
	counted := (o.keeperRequests() - before) / time.Since(start).Hours()
	const oneASecond = 3600 // so that two figures near zero agree
	share := (float64(d.Queues[0].RequestsPerHour) + oneASecond) / (counted + oneASecond)
	o.Logf("%s: estimated %d requests an hour, counted %.0f: %.2f", what, d.Queues[0].RequestsPerHour, counted, share)
	if share < 0.5 || share > 2 {
		o.Fail()
	}
	return d
}

// It is not parallel: other tests' load on the machine would slow the polls.
func TestLoadIsEstimatedWithinAFactorOfTwo(t *testing.T) {
	c := ownCluster(t, lab.Options{Ensembles: []lab.EnsembleOptions{{Name: "default"}}})
	for name, own := range map[string]settings{
		"unordered":       {},
		"ordered":         {"mode": "'ordered'", "buckets": "4"},
		"16 buckets":      {"mode": "'ordered'", "buckets": "16", "max_processed_files_before_commit": "100"},
		"deleting":        {"after_processing": "'delete'"},
		"hash ring":       {"enable_hash_ring_filtering": "1"},
		"default polling": {"polling_min_timeout_ms": "", "polling_max_timeout_ms": "3000", "polling_backoff_ms": ""},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t, c).lister()
			q := o.queue(lab.QueueSpec{Settings: own})
			q.feed(300)
			d := o.loadAgrees("idle")
			if advised := len(d.Options) > 0; name == "unordered" && c.Engine() != lab.Engine248 {
				o.contains(o.ok("diagnose", "--live", "3s"), "asks about each of 300 objects", "poll less often")
				o.everywhere(d.Options[0].Commands...)
				if d.Verdict != pressure.Healthy {
					t.Error(d.Summary)
				}
				q.alter("polling_max_timeout_ms = 400, polling_backoff_ms = 100")
			} else if name == "deleting" && advised {
				t.Errorf("its polls cost little, but it is advised: %v", d.Options)
			}
			q.stopWriter = q.StartWriter(50 * time.Millisecond)
			time.Sleep(4 * time.Second)
			o.loadAgrees("busy")
		})
	}
}
