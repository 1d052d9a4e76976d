package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"
)

// series is every round of one size.
type series struct {
	files   int
	samples []sample
}

func (s series) meanPause() time.Duration {
	var pauses []time.Duration
	for _, one := range s.samples {
		pauses = append(pauses, one.full.wholePause, one.gentle.wholePause)
	}
	return mean(slices.DeleteFunc(pauses, func(d time.Duration) bool { return d == 0 }))
}

func mean(all []time.Duration) (sum time.Duration) {
	for _, d := range all {
		sum += d
	}
	return sum / time.Duration(len(all))
}

// figure is one row of the report. smaller is the same round's sample of the size before.
type figure struct {
	name   string
	digits int
	of     func(s, smaller sample) float64
}

func ratio(a, b time.Duration) float64 { return a.Seconds() / b.Seconds() }

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

var fullFigures = []figure{
	{"the floor, s", 2, func(s, _ sample) float64 { return s.copyFloor.Seconds() }},
	{"prepare, s", 2, func(s, _ sample) float64 { return s.full.prepare.Seconds() }},
	{"prepare / the floor", 2, func(s, _ sample) float64 { return ratio(s.full.prepare, s.copyFloor) }},
	{"prepare / that of the size before", 1, func(s, smaller sample) float64 {
		return ratio(s.full.prepare, smaller.full.prepare)
	}},
	{"bare deletes, s", 2, func(s, _ sample) float64 { return s.deleteFloor.Seconds() }},
	{"prune's deletes / bare deletes", 2, func(s, _ sample) float64 { return ratio(s.full.delete, s.deleteFloor) }},
	{"prune's deletes / those of the size before", 1, func(s, smaller sample) float64 {
		return ratio(s.full.delete, smaller.full.delete)
	}},
	{"fence to swap, s", 2, func(s, _ sample) float64 { return s.full.pause.Seconds() }},
	{"fence to swap / the floor", 2, func(s, _ sample) float64 { return ratio(s.full.pause, s.copyFloor) }},
	{"inspect's requests", 0, func(s, _ sample) float64 { return float64(s.inspectRequests) }},
	{"peak memory, MB", 0, func(s, _ sample) float64 { return s.peakMB }},
}

var gentleFigures = []figure{
	{"the neighbour's p99 when idle, ms", 1, func(s, _ sample) float64 { return millis(s.idleP99) }},
	{"gentle prepare: p99 above idle, ms", 1, func(s, _ sample) float64 {
		return millis(s.gentle.prepareP99 - s.idleP99)
	}},
	{"gentle prepare: share of full speed", 2, func(s, _ sample) float64 {
		return ratio(s.full.prepare, s.gentle.prepare)
	}},
	{"gentle prune: p99 above idle, ms", 1, func(s, _ sample) float64 { return millis(s.gentle.pruneP99 - s.idleP99) }},
	{"gentle prune: share of full speed", 2, func(s, _ sample) float64 {
		return ratio(s.full.delete, s.gentle.delete)
	}},
}

// report prints each figure's median and range. A ratio is taken within a round.
func report(w io.Writer, all []series, gentle bool) error {
	figures := fullFigures
	if gentle {
		figures = slices.Concat(figures, gentleFigures)
	}
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprint(table, "median (least to most)")
	for _, size := range all {
		fmt.Fprintf(table, "\t%d files", size.files)
	}
	for _, f := range figures {
		fmt.Fprint(table, "\n", f.name)
		for j, size := range all {
			values := make([]float64, len(size.samples))
			for i, s := range size.samples {
				values[i] = f.of(s, all[max(0, j-1)].samples[i])
			}
			slices.Sort(values)
			last := len(values) - 1
			fmt.Fprintf(table, "\t%.*f (%.*f to %.*f)", f.digits, (values[last/2]+values[(last+1)/2])/2, f.digits,
				values[0], f.digits, values[last])
		}
	}
	// A DETACH takes any time up to a second, so this is a ratio of means.
	fmt.Fprint(table, "\nthe whole pause, mean s (/ that of the first size)")
	for _, size := range all {
		fmt.Fprintf(table, "\t%.2f (%.2f)", size.meanPause().Seconds(), ratio(size.meanPause(), all[0].meanPause()))
	}
	fmt.Fprintln(table)
	return table.Flush()
}
