package pressure

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/s3queue"
)

// costs are the numbers of requests that a server sends to ZooKeeper. docs/diagnose.md says how they were counted.
type costs struct {
	// registryPerSecond is for listing the registry, which a replica does all the time, even when idle.
	registryPerSecond float64
	// A poll costs perPoll, and asks whether each listed file, or each bucket, is processed or failed.
	perPoll, perListedFile, perBucket float64
	// A file costs a claim and a share of a commit. In ordered mode it also costs its bucket's lock and a look at the
	// watermark.
	perFile, perOrderedFile float64
}

var (
	// usualCosts were counted on 26.7.
	usualCosts = costs{registryPerSecond: 1, perPoll: 1, perListedFile: 2, perBucket: 2, perFile: 2, perOrderedFile: 9}
	// cachingCosts were counted on 24.8, which has no registry, and asks its cache about the files that it has read.
	cachingCosts = costs{perBucket: 1, perFile: 4, perOrderedFile: 9}
)

const (
	cleanupsPerSecond = 1.0 / 60
	// A poll lasts for listingTime for each listed object, plus roundTrips round trips to Keeper.
	listingTime = 300 * time.Microsecond
	roundTrips  = 4
)

// demand is the part of one queue's work that decides how many Keeper requests the queue sends.
type demand struct {
	s3queue.Queue
	costs
	// table is the queue's table on one of its replicas. Its settings stand for those of all the replicas.
	table            s3queue.Table
	replicas, polled float64
	objects          float64
	filesPerSecond   float64
	// isHeldUp says that the queue is stalled. Its load is then no reason to change its polling.
	isHeldUp bool
	// idle is the time since the last file.
	idle time.Duration
	// roundTrip is Keeper's latency without what the queue's own bursts add.
	roundTrip time.Duration
}

func demandOf(q s3queue.Queue, lags []lag.Queue, roundTrip time.Duration, now time.Time) demand {
	d := demand{
		Queue: q, table: q.Tables[0], replicas: float64(max(len(q.Tables), len(q.Entries()))), roundTrip: roundTrip,
		idle: 24 * time.Hour, costs: usualCosts,
	}
	if q.KeepsCache() {
		d.costs = cachingCosts
	}
	d.polled = d.replicas
	for _, t := range q.Tables {
		if len(t.Views) == 0 {
			d.polled--
		}
	}
	if q.Mode == s3queue.Unordered && q.Metadata.KeepsObjects() {
		d.objects = float64(q.Processed + q.Failed)
	}
	if q.Newest != nil {
		d.idle, d.filesPerSecond = now.Sub(q.Newest.Time), q.FilesPerHour()/3600
	}
	if i := slices.IndexFunc(lags, func(l lag.Queue) bool { return l.Location == q.Location }); i >= 0 {
		d.measure(lags[i], now)
	}
	return d
}

// measure replaces what the tree suggests with what lag has seen.
func (d *demand) measure(l lag.Queue, now time.Time) {
	if l.Objects != nil {
		d.objects = float64(*l.Objects)
	}
	if l.LastRead != nil {
		d.idle = now.Sub(*l.LastRead)
	}
	if l.FilesPerSecond != nil {
		d.filesPerSecond = l.RateNow
	}
	d.isHeldUp = l.State == lag.Stalled
	if (l.Reason == lag.NotPolling && !l.SeenPolling) || l.Reason == lag.StreamingOff || l.Reason == lag.NotLoaded {
		d.polled = 0
	}
}

// period is the time from one of a replica's polls to the next.
func (d demand) period() time.Duration {
	gap := d.idle
	if d.filesPerSecond > 0 {
		gap = time.Duration(d.polled / d.filesPerSecond * float64(time.Second))
	}
	lasts := roundTrips * d.roundTrip
	if d.Mode == s3queue.Unordered {
		lasts += time.Duration(d.objects) * listingTime
	}
	return max(d.table.Polling.Rest(gap)+lasts, 10*time.Millisecond)
}

// polling is the requests a second with which the replicas look for new files.
func (d demand) polling() float64 {
	asked := d.objects * d.perListedFile
	switch {
	case d.Mode == s3queue.Ordered:
		asked = float64(d.Metadata.BucketCount()) * d.perBucket
	case d.table.HashRing:
		asked /= max(1, d.polled)
	}
	return d.polled * (d.perPoll + asked) / d.period().Seconds()
}

func (d demand) requestsPerSecond() float64 {
	requests := d.replicas*d.registryPerSecond + d.polling()
	if d.Mode == s3queue.Ordered {
		return requests + d.filesPerSecond*d.perOrderedFile
	}
	// A clean-up reads every tracked node if there is a TTL, or once the limit is passed.
	if d.Metadata.TTLSeconds > 0 || (d.Limit > 0 && d.Processed >= d.Limit && d.filesPerSecond > 0) {
		requests += float64(d.Processed) * cleanupsPerSecond * d.replicas
	}
	return requests + d.filesPerSecond*d.perFile
}

// rank orders the queues by their requests and their znodes.
func rank(s s3queue.Survey, lags []lag.Queue, roundTrip time.Duration, replicated map[string]int64) []Load {
	loads := []Load{}
	for _, q := range s.Queues {
		// A table on a fenced tree, such as the old table after a cutover, sends next to no requests.
		if len(q.Tables) == 0 || (q.Exists && !q.Reads()) {
			continue
		}
		d := demandOf(q, lags, roundTrip, time.Now())
		loads = append(loads, Load{
			Queue: q.Tables[0].FullName(), Location: q.Location, Znodes: q.Znodes,
			RequestsPerHour: int64(d.requestsPerSecond() * 3600), PollingPerHour: int64(d.polling() * 3600),
			Amplifiers: amplifiers(d, replicated[q.Keeper]), polling: d.pollingAdvice(),
		})
	}
	slices.SortStableFunc(loads, func(a, b Load) int {
		return cmp.Compare(b.RequestsPerHour+b.Znodes, a.RequestsPerHour+a.Znodes)
	})
	return loads
}

// pollsHeavily reports whether looking for new files is at least half of the queue's load, and large enough to matter.
func (d demand) pollsHeavily() bool {
	const matters = 20 // requests a second
	return d.polling() >= matters && d.polling() >= d.requestsPerSecond()/2
}

// pollingAdvice is nil unless the polling settings are the cause of the load.
func (d demand) pollingAdvice() *Option {
	if !d.pollsHeavily() || d.isHeldUp || d.table.Traits.NoAlter {
		return nil
	}
	const saving = 10
	p := d.table.Polling
	longer := (saving * d.period()).Round(time.Second)
	settings := fmt.Sprintf("polling_max_timeout_ms = %d, polling_backoff_ms = %d",
		max(longer, p.Max).Milliseconds(), max(longer/3, p.Backoff).Milliseconds())
	if d.filesPerSecond > 0 || p.Backoff == 0 {
		settings = fmt.Sprintf("polling_min_timeout_ms = %d, polling_max_timeout_ms = %d",
			longer.Milliseconds(), max(longer, p.Max).Milliseconds())
	}
	action := fmt.Sprintf("Most of the load of %s is its polls, one every %s on each replica. "+
		"Polling a tenth as often takes nine tenths of that away.",
		d.table.FullName(), text.Duration(d.period()))
	if d.Mode == s3queue.Unordered && d.Metadata.KeepsObjects() {
		action += " Removing read objects from the bucket also helps, since each poll asks Keeper about every object."
	}
	if d.table.DatabaseEngine != s3queue.ReplicatedEngine {
		action += " Run the ALTER on each replica."
	}
	return &Option{
		Name: "poll less often", Action: action, Price: "A new file waits for up to " + text.Duration(longer) + ".",
		Commands: []string{
			"ALTER TABLE " + text.SQLName(d.table.Database, d.table.Name) + " MODIFY SETTING " + settings,
		},
	}
}

func amplifiers(d demand, replicatedTables int64) []string {
	const largeLimit, manyThreads = 100_000, 8
	t, out := d.table, []string{}
	add := func(applies bool, format string, args ...any) {
		if applies {
			out = append(out, fmt.Sprintf(format, args...))
		}
	}
	unordered := t.Declared.Mode == s3queue.Unordered
	add(unordered && d.pollsHeavily(), "a poll every %s asks about each of %s", text.Duration(d.period()),
		text.Count(int64(d.objects), "object"))
	add(!unordered && d.pollsHeavily(), "a poll every %s asks about each of %s", text.Duration(d.period()),
		text.Count(d.Metadata.BucketCount(), "bucket"))
	add(unordered, "unordered mode keeps a znode for each file")
	add(unordered && t.Declared.Limit >= largeLimit, "tracked_files_limit is %s", text.Number(t.Declared.Limit))
	add(unordered && t.Declared.Limit == 0, "tracked files have no limit")
	add(d.replicas > 1, "%.0f replicas compete for each file", d.replicas)
	threads := cmp.Or(t.Threads, d.Metadata.Threads)
	add(threads >= manyThreads, "%d threads on each replica", threads)
	add(d.AllStale().Nodes > 0, "%s are stale", text.Count(d.AllStale().Nodes, "znode"))
	add(replicatedTables > 0, "it shares Keeper %s with %s", d.Keeper, text.Count(replicatedTables, "replicated table"))
	return out
}

// roundTrip returns Keeper's recent latency, less the part that the queues' own bursts of requests cause.
func roundTrip(samples []sample) time.Duration {
	wait := sum(samples[max(0, len(samples)-fewestSamples):]).keeperWait()
	return time.Duration(max(0, wait.Millis()-wait.OwnQueueing()) * float64(time.Millisecond))
}
