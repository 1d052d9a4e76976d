package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/diagnosis/pressure"
	"github.com/keepermig/keepermig/s3queue"
)

const (
	sparkWidth = 60
	topQueues  = 5
)

// Diagnosis writes the verdict and its grounds.
func Diagnosis(w io.Writer, d pressure.Diagnosis, palette Palette) error {
	var p page
	severity := map[pressure.Verdict]s3queue.Severity{pressure.KeeperPressure: s3queue.Error, pressure.NotKeeper: s3queue.Warning}[d.Verdict]
	fmt.Fprintf(&p, "Verdict: %s\n", palette.paint(severity, string(d.Verdict)))
	p.paragraph("", d.Summary)
	if len(d.Lag) > 0 {
		p.WriteString("\n")
		p.lagTable(d.Lag[:min(topQueues, len(d.Lag))])
	}
	if rest := len(d.Lag) - topQueues; rest > 0 {
		fmt.Fprintf(&p, "and %s no worse; see keepermig lag\n", text.Count(rest, "queue"))
	}
	if len(d.Series) > 0 {
		p.sparklines(d)
		p.WriteString("\nSignals of Keeper pressure\n")
		for _, s := range d.Signals {
			presence := "absent"
			if s.Present {
				presence = "PRESENT"
			}
			p.paragraph(fmt.Sprintf("  %-14s %-9s ", s.Name, presence), s.Detail)
		}
	}
	p.WriteString("\nOther suspects\n")
	for _, s := range d.Suspects {
		p.paragraph(fmt.Sprintf("  %-14s %-9s ", s.Name, s.Finding), s.Detail)
	}
	for _, e := range d.Ensembles {
		fmt.Fprintf(&p, "\nKeeper %s, affected: %s\n", text.Line(e.Name), e.Affected)
		for _, m := range e.Members {
			p.paragraph("  ", memberLine(m))
		}
	}
	if c := d.Comparison; c != nil {
		fmt.Fprintf(&p, "\nAround the cutover at %s\n", text.Time(c.Cutover))
		p.paragraph("  before: ", string(c.Before.Verdict)+", "+figures(c.Before.Figures))
		p.paragraph("  after:  ", string(c.After.Verdict)+", "+figures(c.After.Figures))
		if c.Recovered {
			p.WriteString("  The move ended the pressure.\n")
		}
	}
	p.advice(d)
	if len(d.Missing) > 0 {
		p.WriteString("\nNot available\n")
	}
	for _, missing := range d.Missing {
		p.paragraph("  ", missing)
	}
	return p.flush(w)
}

func figures(f pressure.Figures) string {
	return fmt.Sprintf("%.1f files a second, %.1f ms a Keeper request", f.FilesPerSecond, f.WaitMillis)
}

func memberLine(m pressure.Member) string {
	line := fmt.Sprintf("%s %s: at most %d requests waiting, busy for %d s on end", m.Address, m.Mode, m.MaxOutstanding, m.BusySeconds)
	if m.FsyncMillis > 0 {
		line += fmt.Sprintf(", fsync %.1f ms since its start", m.FsyncMillis)
	}
	if m.Error != "" {
		line += "; " + m.Error
	}
	return line
}

func windowLine(w pressure.Window) string {
	return fmt.Sprintf("%s to %s, %s: %s", w.From.Format(time.TimeOnly), w.To.Format(time.TimeOnly), w.Cause, figures(w.Figures))
}

func (p *page) sparklines(d pressure.Diagnosis) {
	fmt.Fprintf(p, "\nFrom %s, in steps of %d s\n", text.Time(d.Series[0].Time), d.StepSeconds)
	row := func(label string, glyphs string, value func(pressure.Point) float64) {
		var peaks []float64
		for chunk := range slices.Chunk(d.Series, (len(d.Series)+sparkWidth-1)/sparkWidth) {
			peak := 0.0
			for _, point := range chunk {
				peak = max(peak, value(point))
			}
			peaks = append(peaks, peak)
		}
		levels, top, line := []rune(glyphs), slices.Max(peaks), ""
		for _, peak := range peaks {
			line += string(levels[int(peak/max(top, 1e-9)*float64(len(levels)-1)+0.5)])
		}
		if len(levels) > 2 {
			line += fmt.Sprintf("  peak %.1f", top)
		}
		p.WriteString(strings.TrimRight(fmt.Sprintf("  %-16s %s", label, line), " ") + "\n")
	}
	const bars = "▁▂▃▄▅▆▇█"
	row("files a second", bars, func(p pressure.Point) float64 { return p.FilesPerSecond })
	row("Keeper wait, ms", bars, func(p pressure.Point) float64 { return p.WaitMillis })
	row("in flight, %", bars, func(p pressure.Point) float64 { return 100 * p.InFlight })
	if len(d.Windows) > 0 {
		row("lagging", " ^", func(p pressure.Point) float64 { return float64(oneIf(p.Lagging)) })
	}
	for _, w := range d.Windows {
		p.paragraph("  ", windowLine(w))
	}
}

func (p *page) advice(d pressure.Diagnosis) {
	if len(d.Queues) > 0 {
		p.WriteString("\nQueues, by their load on Keeper\n")
	}
	for i, q := range d.Queues[:min(topQueues, len(d.Queues))] {
		line := fmt.Sprintf("%s on %s: %s, about %s requests an hour", q.Queue, q.Keeper, text.Count(q.Znodes, "znode"), text.Number(q.RequestsPerHour))
		p.paragraph(fmt.Sprintf("  %d. ", i+1), strings.Join(append([]string{line}, q.Amplifiers...), "; "))
	}
	if len(d.Options) > 0 {
		p.WriteString("\nWhat you can do\n")
	}
	for _, o := range d.Options {
		p.paragraph("  "+o.Name+": ", o.Action+" Price: "+o.Price)
		for _, command := range o.Commands {
			p.command("    ", command)
		}
	}
}
