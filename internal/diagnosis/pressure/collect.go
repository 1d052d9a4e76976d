package pressure

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/keepermig/keepermig/internal/base/wait"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/keeper"
)

// history reads every replica's metric_log by the minute, or more finely if
// that gives too few points to tell a spike from a trend.
func (d *diagnoser) history(ctx context.Context) ([]sample, time.Duration, error) {
	const enough = 5
	var samples []sample
	var step time.Duration
	var notes []string
	for _, step = range []time.Duration{
		max(time.Minute, (d.Since / 1440).Round(time.Minute)), time.Minute, 5 * time.Second,
	} {
		byTime := map[time.Time]*sample{}
		notes = nil
		for _, r := range d.replicas {
			intervals, missing, err := r.History(ctx, d.Since, step, Metrics())
			if clickhouse.Rejected(err) {
				missing = []string{"system.metric_log (" + err.Error() + ")"}
			} else if err != nil {
				return nil, 0, err
			}
			if len(missing) > 0 {
				notes = append(notes, r.Address+" has no "+strings.Join(missing, ", "))
			}
			for _, interval := range intervals {
				for m := range interval.Sums {
					if isGauge(m) {
						interval.Sums[m] /= float64(interval.Rows)
					}
				}
				at(byTime, interval.Start).merge(min(float64(interval.Rows), step.Seconds()),
					d.trusted(r, interval.Sums))
			}
		}
		samples = inOrder(byTime)
		if len(samples) >= enough || len(samples) == 0 {
			break
		}
	}
	d.missing = append(d.missing, notes...)
	return samples, step, nil
}

// trusted corrects the count of files to read on a replica that includes already read files in that count. It caps the
// count at the number of files that the replica claimed.
func (d *diagnoser) trusted(r *clickhouse.Replica, values map[clickhouse.Metric]float64) map[clickhouse.Metric]float64 {
	if d.miscounts[r] {
		values[filtered] = min(values[filtered], values[claimsWon])
	}
	return values
}

func at(byTime map[time.Time]*sample, start time.Time) *sample {
	if byTime[start] == nil {
		byTime[start] = &sample{start: start, of: map[clickhouse.Metric]float64{}}
	}
	return byTime[start]
}

func inOrder(byTime map[time.Time]*sample) []sample {
	var samples []sample
	for _, start := range slices.SortedFunc(maps.Keys(byTime), time.Time.Compare) {
		samples = append(samples, *byTime[start])
	}
	return samples
}

// live samples each server in a goroutine of its own, so that a server which stalls delays no other server.
func (d *diagnoser) live(ctx context.Context) ([]sample, []Ensemble) {
	start, ticks := time.Now(), int(d.Live/time.Second)
	moment := func(tick int) time.Time { return start.Add(time.Duration(tick) * time.Second) }
	eachTick := func(work func(ctx context.Context, tick int)) {
		for tick := 0; tick <= ticks && wait.Sleep(ctx, time.Until(moment(tick))) == nil; tick++ {
			limited, cancel := context.WithDeadline(ctx, moment(tick+1))
			work(limited, tick)
			cancel()
		}
	}
	var mu sync.Mutex
	var sampling sync.WaitGroup
	byTime := map[time.Time]*sample{}
	for _, r := range d.replicas {
		var last map[clickhouse.Metric]float64
		var lastTick int
		sampling.Go(func() {
			eachTick(func(ctx context.Context, tick int) {
				now, err := r.Counters(ctx)
				mu.Lock()
				defer mu.Unlock()
				if err != nil {
					if clickhouse.Rejected(err) {
						d.miss(err.Error())
					}
					return
				}
				if _, seen := now[clickhouse.LongestBatch]; !seen {
					d.miss(r.Address +
						" does not show system.background_schedule_pool, so the age of a batch is not known")
				}
				if last != nil {
					at(byTime, moment(tick-1).UTC()).merge(float64(tick-lastTick), d.trusted(r, change(last, now)))
				}
				last, lastTick = now, tick
			})
		})
	}
	health := map[string][][]keeper.Health{}
	for name, client := range d.cluster.Keepers {
		config := client.Config()
		members := make([][]keeper.Health, len(config.Members))
		for i, member := range config.Members {
			sampling.Go(func() {
				eachTick(func(ctx context.Context, _ int) {
					members[i] = append(members[i], config.Health(ctx, member))
				})
			})
		}
		health[name] = members
	}
	sampling.Wait()
	var ensembles []Ensemble
	for _, name := range slices.Sorted(maps.Keys(health)) {
		ensembles = append(ensembles, ensembleOf(name, health[name], func(tick int) {
			if s := byTime[moment(tick).UTC()]; s != nil {
				s.saturated = true
			}
		}))
	}
	return inOrder(byTime), ensembles
}

func (d *diagnoser) miss(what string) {
	if !slices.Contains(d.missing, what) {
		d.missing = append(d.missing, what)
	}
}

// change returns what the counters did between two samples. It leaves out an event that the server has never counted,
// since the server may not have that counter at all.
func change(before, after map[clickhouse.Metric]float64) map[clickhouse.Metric]float64 {
	values := map[clickhouse.Metric]float64{}
	for _, m := range append(Metrics(), clickhouse.LongestBatch) {
		switch now, isCounted := after[m]; {
		case m == clickhouse.LongestBatch:
			values[m] = now
		case isGauge(m):
			// One sample may fall into a burst by chance, but two in a row seldom do, so the two are averaged.
			values[m] = (min(1, before[m]) + min(1, now)) / 2
		case isCounted:
			values[m] = max(0, now-before[m])
		}
	}
	return values
}

// ensembleOf sums up the health of a Keeper's members. It calls saturated for each second of a long stretch in which a
// member always had requests waiting.
func ensembleOf(name string, members [][]keeper.Health, saturated func(tick int)) Ensemble {
	const slowAnswer = 250 * time.Millisecond
	e, affected := Ensemble{Name: name}, 0
	for _, samples := range members {
		var m Member
		queued, busy := make([]bool, len(samples)), make([]bool, len(samples))
		for i, h := range samples {
			m.Address, m.Mode = h.Addr, cmp.Or(h.Mode, m.Mode)
			m.MaxOutstanding = max(m.MaxOutstanding, h.Outstanding)
			m.FsyncMillis = cmp.Or(h.FsyncMillis, m.FsyncMillis)
			if h.Err != nil {
				m.Error = fmt.Sprintf("srvr was not answered: %v", h.Err)
			}
			queued[i], busy[i] = h.Outstanding > 0, h.Outstanding > 0 || h.Err != nil || h.RoundTrip > slowAnswer
		}
		// With a step of a minute, runs allows no gap, so one sample in which the member is not busy ends the run.
		for _, r := range runs(busy, time.Minute, 1) {
			m.BusySeconds = max(m.BusySeconds, r.to-r.from-1)
		}
		m.Saturated = m.BusySeconds > int(spikeLimit.Seconds())
		if m.Saturated {
			affected++
		}
		for _, r := range runs(queued, time.Minute, int(spikeLimit.Seconds())+2) {
			for tick := r.from; tick < r.to; tick++ {
				saturated(tick)
			}
		}
		e.Members = append(e.Members, m)
	}
	e.Affected = "some members"
	switch affected {
	case 0:
		e.Affected = "none"
	case len(members):
		e.Affected = "whole ensemble"
	case 1:
		e.Affected = "one member"
	}
	return e
}
