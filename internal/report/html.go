package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/pressure"
	"github.com/keepermig/keepermig/internal/text"
	"github.com/keepermig/keepermig/s3queue"
)

//go:embed page.html
var pageTemplate string

// The chart's drawing area, in the units of its viewBox.
const (
	chartLeft, chartWidth = 60.0, 820.0
	panelHeight           = 110.0
)

type panel struct {
	Title, Class, Points, Peak string
	Top                        float64
}

type band struct {
	X, Width float64
	Title    string
}

type chart struct {
	Panels   []panel
	Bands    []band
	From, To string
	// Cutover is zero unless one falls within the chart.
	Cutover float64
}

type htmlPage struct {
	Title     string
	Survey    s3queue.Survey
	Diagnosis *pressure.Diagnosis
	Chart     *chart
}

// InspectHTML writes a survey as one page that needs no other file.
func InspectHTML(w io.Writer, s s3queue.Survey) error {
	return writeHTML(w, htmlPage{Title: "Queues in Keeper", Survey: s})
}

// DiagnosisHTML writes a diagnosis as one page that needs no other file.
func DiagnosisHTML(w io.Writer, d pressure.Diagnosis) error {
	return writeHTML(w, htmlPage{Title: "Is Keeper the cause of the lag?", Survey: d.Survey, Diagnosis: &d, Chart: chartOf(d)})
}

func writeHTML(w io.Writer, p htmlPage) error {
	largest := int64(1)
	for _, q := range p.Survey.Queues {
		largest = max(largest, q.Znodes)
	}
	t, err := template.New("page").Funcs(template.FuncMap{
		"line": text.Line, "number": text.Number[int64], "bytes": text.Bytes, "time": text.Time,
		"name": queueName, "tracked": tracked, "about": about, "figures": figures, "member": memberLine, "window": windowLine,
		"share": func(znodes int64) float64 { return max(0.5, 100*float64(znodes)/float64(largest)) },
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	return t.Execute(w, p)
}

func chartOf(d pressure.Diagnosis) *chart {
	if len(d.Series) == 0 {
		return nil
	}
	step := time.Duration(d.StepSeconds) * time.Second
	from, to := d.Series[0].Time, d.Series[len(d.Series)-1].Time.Add(step)
	x := func(t time.Time) float64 { return chartLeft + chartWidth*t.Sub(from).Seconds()/to.Sub(from).Seconds() }
	draw := func(title, class string, top float64, value func(pressure.Point) float64) panel {
		peak := 1.0
		for _, p := range d.Series {
			peak = max(peak, value(p))
		}
		var points strings.Builder
		for _, p := range d.Series {
			y := panelHeight * (1 - value(p)/peak)
			fmt.Fprintf(&points, "%.1f,%.1f %.1f,%.1f ", x(p.Time), y, x(p.Time.Add(step)), y)
		}
		return panel{title, class, points.String(), fmt.Sprintf("%.0f", peak), top}
	}
	c := &chart{From: text.Time(from), To: text.Time(to), Panels: []panel{
		draw("Files processed a second", "files", 24, func(p pressure.Point) float64 { return p.FilesPerSecond }),
		draw("Wait for one Keeper request, ms", "wait", 170, func(p pressure.Point) float64 { return p.WaitMillis }),
	}}
	for _, w := range d.Windows {
		c.Bands = append(c.Bands, band{x(w.From), x(w.To) - x(w.From), windowLine(w)})
	}
	if d.Comparison != nil && d.Comparison.Cutover.After(from) && d.Comparison.Cutover.Before(to) {
		c.Cutover = x(d.Comparison.Cutover)
	}
	return c
}
