package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/internal/diagnosis/pressure"
	"github.com/keepermig/keepermig/s3queue"
)

// A drawing is so many units wide and high, and is stretched to its place.
// Its words are outside it, so they never shrink.
const drawingSize = 100.0

// timeline places an instant on a drawing.
type timeline struct{ from, to time.Time }

func (l timeline) x(t time.Time) float64 {
	return drawingSize * t.Sub(l.from).Seconds() / l.to.Sub(l.from).Seconds()
}

// marks are the places of those of some instants that fall within it.
func (l timeline) marks(instants ...time.Time) (places []float64) {
	for _, t := range instants {
		if t.After(l.from) && t.Before(l.to) {
			places = append(places, l.x(t))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(places)))
}

// steps draws a value for each start, which holds for step.
func (l timeline) steps(
	starts []time.Time, step time.Duration, value func(i int) float64,
) (points string, peak float64) {
	for i := range starts {
		peak = max(peak, value(i))
	}
	var b strings.Builder
	for i, start := range starts {
		y := drawingSize * (1 - value(i)/max(peak, 1e-9))
		fmt.Fprintf(&b, "%.2f,%.1f %.2f,%.1f ", l.x(start), y, l.x(start.Add(step)), y)
	}
	return b.String(), peak
}

type panel struct{ Title, Class, Points, Peak string }

type band struct {
	X, Width float64
	Title    string
}

type chart struct {
	Panels   []panel
	Bands    []band
	From, To string
	Cutovers []float64
}

func chartOf(d pressure.Diagnosis) *chart {
	if len(d.Series) == 0 {
		return nil
	}
	step := time.Duration(d.StepSeconds) * time.Second
	var starts []time.Time
	for _, p := range d.Series {
		starts = append(starts, p.Time)
	}
	line := timeline{starts[0], starts[len(starts)-1].Add(step)}
	draw := func(title, class string, value func(pressure.Point) float64) panel {
		points, peak := line.steps(starts, step, func(i int) float64 { return value(d.Series[i]) })
		return panel{title, class, points, fmt.Sprintf("%.1f", peak)}
	}
	cutovers := slices.Collect(maps.Values(d.Cutovers))
	for _, q := range d.Lag {
		cutovers = append(cutovers, q.CutOver)
	}
	c := &chart{From: text.Time(line.from), To: text.Time(line.to), Cutovers: line.marks(cutovers...), Panels: []panel{
		draw("Files processed a second", "files", func(p pressure.Point) float64 { return p.FilesPerSecond }),
		draw("Wait for one Keeper request, ms", "wait", func(p pressure.Point) float64 { return p.WaitMillis }),
	}}
	for _, w := range d.Windows {
		c.Bands = append(c.Bands, band{line.x(w.From), line.x(w.To) - line.x(w.From), windowLine(w)})
	}
	return c
}

// lagRow is one queue, with a small chart of its reads.
type lagRow struct {
	lag.Queue
	Figures  lagFigures
	Remarks  []text.Hint
	Points   string
	Cutovers []float64
}

// lagSection keeps the queues that are well out of the way, if they are many.
type lagSection struct {
	Summary, Span string
	folded[lagRow]
	HasCutover bool
}

func lagSectionOf(queues []lag.Queue, now time.Time, cutovers map[s3queue.Location]time.Time) (s lagSection) {
	const mostShown = 10
	line, step := readsTimeline(queues, now)
	s.Span = text.Count(int(line.to.Sub(line.from).Minutes()), "minute")
	counts := map[lag.State]int{}
	for _, q := range queues {
		row := lagRow{
			Queue: q, Figures: figuresOfLag(q), Remarks: lagNotes(q), Points: readsOf(q, line, step),
			Cutovers: line.marks(q.CutOver, cutovers[q.Location]),
		}
		counts[q.State]++
		s.HasCutover = s.HasCutover || len(row.Cutovers) > 0
		if len(queues) > mostShown && q.Cause == "" && len(row.Remarks) == 0 {
			s.Folded = append(s.Folded, row)
		} else {
			s.Shown = append(s.Shown, row)
		}
	}
	var parts []string
	for _, state := range lag.States() {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprintf("%s %s", text.Number(counts[state]), state))
		}
	}
	s.Summary = strings.Join(parts, ", ")
	return s
}

const readSteps = 60

// readsTimeline is the shortest of a few spans that holds all the reads of the last hour.
func readsTimeline(queues []lag.Queue, now time.Time) (timeline, time.Duration) {
	var oldest time.Duration
	for _, q := range queues {
		for at := range q.Reads {
			oldest = max(oldest, now.Sub(time.Unix(at, 0)))
		}
	}
	step := time.Minute
	for _, shorter := range []time.Duration{15 * time.Second, 5 * time.Second, 2 * time.Second} {
		if oldest < shorter*(readSteps-1) {
			step = shorter
		}
	}
	to := now.Truncate(step).Add(step)
	return timeline{to.Add(-readSteps * step), to}, step
}

func readsOf(q lag.Queue, line timeline, step time.Duration) string {
	var starts []time.Time
	var files [readSteps]float64
	for i := range files {
		starts = append(starts, line.from.Add(time.Duration(i)*step))
	}
	for at, count := range q.Reads {
		if t := time.Unix(at, 0); !t.Before(line.from) && t.Before(line.to) {
			files[t.Sub(line.from)/step] += float64(count)
		}
	}
	points, _ := line.steps(starts, step, func(i int) float64 { return files[i] })
	return points
}
