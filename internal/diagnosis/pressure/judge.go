package pressure

import (
	"fmt"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/diagnosis/latency"
)

// The thresholds, which docs/diagnose.md explains.
const (
	slowMillis             = latency.SlowMillis
	riseMillis, riseFactor = 50, 1.5
	alwaysInFlight         = 0.9
	lostRise               = 0.2
	commitWaitFactor       = 5
	smallestBacklog        = 5
	longBatchSeconds       = 2
	fewestSamples          = 3
	// spikeLimit is how long trouble may last and still be a spike.
	spikeLimit = 10 * time.Second
)

// judgement is what a run of samples shows.
type judgement struct {
	samples []sample
	step    time.Duration
	// lagging marks the samples inside a window.
	lagging []bool
	windows []Window
	verdict Verdict
	idle    bool
}

// sustained returns how many samples in a row must show trouble for it to be more than a spike. That is at least three,
// because a spike can straddle two samples, however long they are.
func sustained(step time.Duration, samples int) int {
	return max(fewestSamples, min(int(spikeLimit/step)+1, samples*2/3))
}

// usual is the lower quartile of a figure: its value when things are going well.
func usual(samples []sample, figure func(sample) float64) float64 {
	var values []float64
	for _, s := range samples {
		if s.of[transactions] > 0 {
			values = append(values, figure(s))
		}
	}
	slices.Sort(values)
	if len(values) == 0 {
		return 0
	}
	return values[len(values)/4]
}

func judge(samples []sample, step time.Duration) judgement { return judgePart(samples, samples, step) }

// judgePart judges samples, which are a part of all. It takes the usual latency and failure rate from all.
func judgePart(samples, all []sample, step time.Duration) judgement {
	j := judgement{
		samples: samples, step: step, lagging: make([]bool, len(samples)), windows: []Window{}, verdict: Healthy,
	}
	total := sum(samples)
	if _, known := total.of[processed]; len(samples) < fewestSamples || (!known && total.of[transactions] == 0) {
		j.verdict = NotEnoughData
		return j
	}
	behind := j.behind()
	bound := j.keeperBound(behind, usual(all, sample.latency), usual(all, sample.lostShare))
	troubled := make([]bool, len(samples))
	for i := range samples {
		troubled[i] = bound[i] || behind[i]
	}
	j.idle = !total.worked() && total.offered() == 0
	for _, run := range runs(troubled, step, sustained(step, len(samples))) {
		// Polls that come back with nothing to read are no lag, however slow they are.
		span := sum(samples[run.from:run.to])
		unanswered := span.crowded() && span.of[waitTime] == 0
		stuck := span.of[listed] == 0 &&
			(unanswered || span.of[clickhouse.LongestBatch] >= longBatchSeconds ||
				(!j.idle && span.of[transactions] == 0) ||
				slices.Contains(behind[run.from:run.to], true))
		if !span.worked() && span.offered() == 0 && !stuck {
			continue
		}
		w := Window{
			From: samples[run.from].start, To: samples[run.to-1].start.Add(step), Cause: NotKeeper,
			Figures: figuresOf(span),
		}
		if count(bound[run.from:run.to])*2 >= run.to-run.from {
			w.Cause = KeeperPressure
		}
		for i := run.from; i < run.to; i++ {
			j.lagging[i] = true
		}
		j.windows = append(j.windows, w)
		if j.verdict != KeeperPressure {
			j.verdict = w.Cause
		}
	}
	// Without the time spent waiting for Keeper, the lag can be neither blamed on Keeper nor on anything else.
	if _, known := total.of[waitTime]; !known && j.verdict == NotKeeper {
		j.verdict = NotEnoughData
	}
	return j
}

func (s sample) crowded() bool {
	return s.of[inFlight] >= alwaysInFlight || s.of[outstanding] >= alwaysInFlight || s.saturated
}

func (s sample) commitsWait() bool {
	return s.of[commitWaitTime] > commitWaitFactor*s.of[processTime] &&
		ratio(s.of[commitWaitTime], s.of[keeperCommits]) >= slowMillis*1000/2
}

// keeperBound marks the samples in which the replicas mostly wait for Keeper. That is so if Keeper is slow, if it has
// stopped answering, or if several weaker signs of pressure come together.
func (j judgement) keeperBound(behind []bool, usualLatency, usualLoss float64) []bool {
	bound := make([]bool, len(j.samples))
	for i, s := range j.samples {
		stalled := s.crowded() && s.of[waitTime] == 0 && !s.worked()
		slowerThanUsual := s.latency() >= max(usualLatency+riseMillis, usualLatency*riseFactor)
		congested := s.crowded() && (s.commitsWait() || slowerThanUsual)
		slowWhileBehind := behind[i] && s.latency() >= max(slowMillis, s.keeperWait().OwnQueueing())
		anotherSignal := s.crowded() || s.commitsWait() || s.lostShare() > usualLoss+lostRise
		bound[i] = s.keeperWait().Slow() || stalled || s.saturated || congested || (slowWhileBehind && anotherSignal)
	}
	return bound
}

// behind marks the samples that end with files waiting. No counter shows the backlog, so behind carries an estimate
// from sample to sample: the files that were listed as unread, less those that were dealt with.
func (j judgement) behind() []bool {
	behind, backlog := make([]bool, len(j.samples)), 0.0
	for i, s := range j.samples {
		backlog = max(0, max(backlog, s.offered())-s.settled())
		if s.of[listed] > 0 && s.offered() == 0 && !s.worked() {
			backlog = 0
		}
		onOldListing := s.countsListings() && s.worked() && s.of[listed] == 0
		behind[i] = backlog >= max(smallestBacklog, s.settled()/2) || onOldListing ||
			s.of[clickhouse.LongestBatch] >= longBatchSeconds
	}
	return behind
}

type run struct{ from, to int }

// runs finds the stretches of marked samples that are at least length long. Counters move in bursts, so a gap of up to
// two seconds does not end a stretch.
func runs(marked []bool, step time.Duration, length int) []run {
	gap := int(2 * time.Second / step)
	var all []run
	for i, mark := range marked {
		if last := len(all) - 1; mark && last >= 0 && i-all[last].to <= gap {
			all[last].to = i + 1
		} else if mark {
			all = append(all, run{i, i + 1})
		}
	}
	return slices.DeleteFunc(all, func(r run) bool {
		return r.to-r.from < length || count(marked[r.from:r.to])*3 < (r.to-r.from)*2
	})
}

func count(marks []bool) (n int) {
	for _, mark := range marks {
		if mark {
			n++
		}
	}
	return n
}

// split returns the sums inside the lag windows and outside them.
func (j judgement) split() (during, otherwise sample) {
	var in, out []sample
	for i, s := range j.samples {
		if j.lagging[i] {
			in = append(in, s)
		} else {
			out = append(out, s)
		}
	}
	return sum(in), sum(out)
}

func (j judgement) signals() []Signal {
	during, otherwise := j.split()
	lagged := len(j.windows) > 0
	signal := func(name string, present bool, figure func(sample) float64, describe func(sample) string) Signal {
		detail := describe(otherwise)
		if lagged && otherwise.seconds > 0 && describe(during) != detail {
			detail = describe(during) + " while lagging; otherwise " + detail
		} else if lagged {
			detail = describe(during)
		}
		return Signal{name, lagged && present, figure(during), figure(otherwise), detail}
	}
	return []Signal{
		signal("keeper-wait", j.verdict == KeeperPressure && during.latency() >= slowMillis, sample.latency,
			func(s sample) string {
				return fmt.Sprintf("%.1f ms a request, %.2f requests waiting at a time, at %.1f files a second",
					s.latency(), s.waitShare(), s.filesPerSecond())
			}),
		signal("in-flight", during.crowded(), func(s sample) float64 { return figuresOf(s).InFlight },
			func(s sample) string {
				return fmt.Sprintf("requests in flight %.0f%% of the time", 100*figuresOf(s).InFlight)
			}),
		signal("failed-claims", during.lostShare() > otherwise.lostShare()+lostRise, sample.lostShare,
			func(s sample) string {
				return fmt.Sprintf("%.0f of %.0f claims and %.0f of %.0f commits failed",
					s.of[claimsLost], s.of[claims], s.of[commitsLost], s.of[commits]+s.of[commitsLost])
			}),
		signal("commit-wait", during.commitsWait(), func(s sample) float64 {
			return ratio(s.of[commitWaitTime], s.of[processTime])
		}, func(s sample) string {
			if s.of[processTime] == 0 {
				return "not reported by a server without an embedded Keeper"
			}
			return fmt.Sprintf("%.1f times the processing time", ratio(s.of[commitWaitTime], s.of[processTime]))
		}),
	}
}

func (j judgement) summary() text.Hint {
	during, _ := j.split()
	lag := text.Duration(time.Duration(count(j.lagging)) * j.step)
	switch {
	case j.verdict == NotEnoughData:
		return text.Hintf("There are too few counters to judge by. To sample them now, which needs no log table: %s.",
			text.Keepermig("diagnose --live 30s"))
	case j.verdict == KeeperPressure && during.of[waitTime] == 0:
		return text.Hintf("The queues stood still for %s, on Keeper requests that were not answered.", lag)
	case j.verdict == KeeperPressure:
		return text.Hintf("The queues lagged for %s, and were waiting on Keeper: %.0f ms for each request.",
			lag, during.latency())
	case j.verdict == NotKeeper:
		return text.Hintf("The queues lagged for %s, but Keeper answered in %.1f ms. "+
			"Look at the views and the object storage; moving the queue will not help.", lag, during.latency())
	case j.idle:
		return text.Plain("The queues had nothing to read.")
	case !sum(j.samples).countsListings():
		return text.Plain("The queues were not waiting on Keeper. These servers do not count the files that they " +
			"list, " +
			"so a backlog that has since gone would not show.")
	}
	return text.Plain("The queues kept up. Nothing lasted longer than a spike.")
}

func (j judgement) series() []Point {
	points := []Point{}
	for i, s := range j.samples {
		points = append(points, Point{s.start, s.filesPerSecond(), s.latency(), figuresOf(s).InFlight, j.lagging[i]})
	}
	return points
}

// compare judges the time before a cutover and the time after it. It leaves out the sample in which the cutover fell.
func compare(samples []sample, step time.Duration, cutover time.Time) (Comparison, judgement) {
	before := slices.DeleteFunc(slices.Clone(samples), func(s sample) bool { return s.start.Add(step).After(cutover) })
	after := slices.DeleteFunc(slices.Clone(samples), func(s sample) bool { return s.start.Before(cutover) })
	was, is := judgePart(before, samples, step), judgePart(after, samples, step)
	c := Comparison{
		Cutover: cutover.UTC(), Before: Period{was.verdict, figuresOf(sum(before))},
		After: Period{is.verdict, figuresOf(sum(after))},
	}
	if was.verdict == KeeperPressure {
		during, _ := was.split()
		c.Before.Figures, c.Recovered = figuresOf(during), is.verdict == Healthy || is.verdict == NotKeeper
	}
	return c, is
}
