package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/diagnosis/pressure"
	"github.com/keepermig/keepermig/s3queue"
)

const (
	widestSpark = 60
	// sparkMargins is the room for a sparkline's label and its peak.
	sparkMargins = 34
	topQueues    = 5
)

// Diagnosis writes the verdict and its grounds.
func Diagnosis(out Screen, d pressure.Diagnosis) error {
	p := out.page()
	severity := map[pressure.Verdict]s3queue.Severity{
		pressure.KeeperPressure: s3queue.Error, pressure.NotKeeper: s3queue.Warning,
	}[d.Verdict]
	p.highlight("Verdict: ", string(d.Verdict), string(d.Verdict), severity)
	p.Hint("", d.Summary)
	if len(d.Lag) > 0 {
		p.Blank()
		p.lagTable(d.Lag[:min(topQueues, len(d.Lag))])
	}
	if rest := len(d.Lag) - topQueues; rest > 0 {
		p.Hint("", text.Hintf("and %s no worse; see %s", text.Count(rest, "queue"), text.Keepermig("lag")))
	}
	if len(d.Series) > 0 {
		p.sparklines(d)
		p.heading("Signals of Keeper pressure")
		for _, s := range d.Signals {
			presence := "absent"
			if s.Present {
				presence = "PRESENT"
			}
			p.Paragraph(fmt.Sprintf("  %-14s %-9s ", s.Name, presence), s.Detail)
		}
	}
	p.heading("Other suspects")
	for _, s := range d.Suspects {
		p.Paragraph(fmt.Sprintf("  %-14s %-9s ", s.Name, s.Ruling), s.Detail)
	}
	for _, e := range d.Ensembles {
		p.heading(fmt.Sprintf("Keeper %s, affected: %s", e.Name, e.Affected))
		for _, m := range e.Members {
			p.Paragraph("  ", memberLine(m))
		}
	}
	if c := d.Comparison; c != nil {
		p.heading("Around the cutover at " + text.Time(c.Cutover))
		p.Paragraph("  before: ", string(c.Before.Verdict)+", "+figures(c.Before.Figures))
		p.Paragraph("  after:  ", string(c.After.Verdict)+", "+figures(c.After.Figures))
		if c.Recovered {
			p.Paragraph("  ", "The move ended the pressure.")
		}
	}
	p.advice(d)
	if len(d.Missing) > 0 {
		p.heading("Not available")
	}
	for _, missing := range d.Missing {
		p.Paragraph("  ", missing)
	}
	return p.flush()
}

func figures(f pressure.Figures) string {
	return fmt.Sprintf("%.1f files a second, %.1f ms a Keeper request", f.FilesPerSecond, f.WaitMillis)
}

func memberLine(m pressure.Member) string {
	line := fmt.Sprintf("%s %s: at most %d requests waiting, busy for %d s on end",
		m.Address, m.Mode, m.MaxOutstanding, m.BusySeconds)
	if m.FsyncMillis > 0 {
		line += fmt.Sprintf(", fsync %.1f ms since its start", m.FsyncMillis)
	}
	if m.Error != "" {
		line += "; " + m.Error
	}
	return line
}

func windowLine(w pressure.Window) string {
	return fmt.Sprintf("%s to %s, %s: %s", w.From.Format(time.TimeOnly), w.To.Format(time.TimeOnly), w.Cause,
		figures(w.Figures))
}

func (p *page) sparklines(d pressure.Diagnosis) {
	p.heading(fmt.Sprintf("From %s, in steps of %d s", text.Time(d.Series[0].Time), d.StepSeconds))
	sparkWidth := widestSpark
	if p.Width > 0 {
		sparkWidth = min(widestSpark, max(1, p.Width-sparkMargins))
	}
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
		p.Paragraph("  ", windowLine(w))
	}
}

func (p *page) advice(d pressure.Diagnosis) {
	if len(d.Queues) > 0 {
		p.heading("Queues, by their load on Keeper")
	}
	for i, q := range d.Queues[:min(topQueues, len(d.Queues))] {
		line := fmt.Sprintf("%s on %s: %s, about %s requests an hour", q.Queue, q.Keeper, text.Count(q.Znodes, "znode"),
			text.Number(q.RequestsPerHour))
		p.Paragraph(fmt.Sprintf("  %d. ", i+1), strings.Join(append([]string{line}, q.Amplifiers...), "; "))
	}
	if len(d.Options) > 0 {
		p.heading("What you can do")
	}
	for _, o := range d.Options {
		p.Paragraph("  "+o.Name+": ", o.Action+" Price: "+o.Price)
		for _, command := range o.Commands {
			if strings.HasPrefix(command, "keepermig ") {
				p.Command("    ", command)
			} else {
				p.Statement("    ", command)
			}
		}
	}
}
