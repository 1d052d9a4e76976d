package lag

import (
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
)

// windows are the spans of time over which a rate is measured. The first that has at least fewestFiles is used.
var windows = [...]time.Duration{time.Minute, clickhouse.FineFor}

const (
	fewestFiles = 5
	// parts is the number of pieces into which a window is cut, to tell a steady stream from a burst.
	parts = 6
)

// arrivals counts the objects that came in each part of each window.
type arrivals struct {
	now    time.Time
	counts [len(windows)][parts]int64
	// completeFor, if set, is how far back the counts include every object. Older objects may not have been listed.
	completeFor time.Duration
}

func (a *arrivals) add(modified time.Time) {
	age := max(0, a.now.Sub(modified))
	for i, window := range windows {
		if age < window {
			a.counts[i][age/(window/parts)]++
		}
	}
}

// steady returns how many files arrive a second. It takes the median of the window's parts, so that a burst does not
// count.
func (a *arrivals) steady(window int) float64 {
	counts, part := slices.Clone(a.counts[window][:]), windows[window]/parts
	if a.completeFor > 0 {
		counts = counts[:min(parts, max(1, a.completeFor/part))]
	}
	slices.Sort(counts)
	return float64(counts[(len(counts)-1)/2]) / part.Seconds()
}

// work is what the replicas together remember of a queue.
type work struct {
	clickhouse.Activity
}

func (w *work) add(a clickhouse.Activity) {
	if w.Ticks == nil {
		w.Ticks = map[int64]clickhouse.Tick{}
	}
	for at, tick := range a.Ticks {
		if sum, seen := w.Ticks[at]; seen {
			tick.Files += sum.Files
			tick.Began = time.Unix(min(tick.Began.Unix(), sum.Began.Unix()), 0)
		}
		w.Ticks[at] = tick
	}
	w.Failures, w.Shown = append(w.Failures, a.Failures...), w.Shown || a.Shown
}

// lastRead returns the time of the latest read, or zero if no server remembers a read.
func (w work) lastRead() (last time.Time) {
	for at := range w.Ticks {
		if at > last.Unix() {
			last = time.Unix(at, 0).UTC()
		}
	}
	return last
}

// rate returns the files read a second, and the index of the window that it used. It measures from the first read in
// the window, so that a queue which has just started does not look slow.
func (w work) rate(now time.Time) (filesPerSecond float64, window int) {
	for i, length := range windows {
		files, first, from := int64(0), now, now.Add(-length)
		for at, tick := range w.Ticks {
			if at >= from.Unix() {
				files, first = files+tick.Files, time.Unix(min(first.Unix(), tick.Began.Unix()), 0)
			}
		}
		filesPerSecond, window = float64(files)/max(1, now.Sub(first).Seconds()), i
		if files >= fewestFiles {
			break
		}
	}
	return filesPerSecond, window
}
