package report

import (
	"fmt"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/internal/diagnosis/why"
	"github.com/keepermig/keepermig/s3queue"
)

// notKnown stands for a figure that is null.
const notKnown = "?"

func figure[T any](value *T, format func(T) string) string {
	if value == nil {
		return notKnown
	}
	return format(*value)
}

func seconds(n int64) string { return text.Duration(time.Duration(n) * time.Second) }

// lagFigures are a queue's cells, for a table or a page.
type lagFigures struct{ Unread, Bytes, Oldest, Rate, CatchUp string }

func figuresOfLag(q lag.Queue) lagFigures {
	f := lagFigures{
		Unread: figure(q.Unread, text.Number[int64]), Bytes: figure(q.UnreadBytes, text.Bytes),
		Oldest: figure(q.OldestUnreadSeconds, seconds), CatchUp: figure(q.CatchUpSeconds, seconds),
		Rate: figure(q.FilesPerSecond, func(rate float64) string { return fmt.Sprintf("%.1f", rate) }),
	}
	if q.FilesPerSecond != nil && *q.FilesPerSecond > 0 && *q.FilesPerSecond < 0.1 {
		f.Rate = fmt.Sprintf("%.3f", *q.FilesPerSecond)
	}
	switch {
	case q.Unread != nil && *q.Unread == 0:
		f.Oldest, f.CatchUp = "-", "-"
	case q.State == lag.Stalled, q.Reason == lag.Overrun:
		f.CatchUp = "never"
	case q.State == lag.Paused:
		f.CatchUp = "once resumed"
	case q.Reason == lag.Resting:
		f.CatchUp = "next poll"
	}
	return f
}

func lagSeverity(q lag.Queue) s3queue.Severity {
	return map[lag.State]s3queue.Severity{
		lag.Stalled: s3queue.Error, lag.Behind: s3queue.Warning, lag.Unknown: s3queue.Warning,
	}[q.State]
}

// Lag writes a row for each queue, worst first, and then the causes.
func Lag(out Screen, r lag.Report) error {
	p := out.page()
	if len(r.Queues) == 0 {
		p.Paragraph("", "No queue was found.")
	} else {
		p.lagTable(r.Queues)
	}
	for _, q := range r.Queues {
		p.lagDetails(q)
	}
	p.notes(r.Notes)
	return p.flush()
}

func (p *page) lagTable(queues []lag.Queue) {
	rows := [][]string{{"QUEUE", "STATE", "UNREAD", "BYTES", "OLDEST", "FILES/S", "CATCHES UP"}}
	for _, q := range queues {
		f := figuresOfLag(q)
		rows = append(rows, []string{q.Label, string(q.State), f.Unread, f.Bytes, f.Oldest, f.Rate, f.CatchUp})
	}
	p.Table(rows)
}

// lagNotes are what is worth a line beside the cause.
func lagNotes(q lag.Queue) []text.Hint {
	notes := slices.Clone(q.Notes)
	if q.Failed != nil && *q.Failed > 0 {
		notes = append(notes,
			text.Hintf("it has given up on %s, whose rows have not all arrived; see %s",
				text.Count(*q.Failed, "file"), text.Keepermig("files --table "+text.Shell(q.Table)+" --state failed")))
	}
	if q.LastError != "" && q.State == lag.Unknown {
		notes = append(notes, text.Plain("its last error: "+q.LastError))
	}
	for _, line := range q.ServerErrors {
		notes = append(notes, text.Plain("a recent error, perhaps of another table, on "+line))
	}
	return notes
}

func (p *page) lagDetails(q lag.Queue) {
	notes := lagNotes(q)
	if q.Cause == "" && len(notes) == 0 {
		return
	}
	p.Blank()
	p.highlight("", q.Label+" is "+string(q.State), string(q.State), lagSeverity(q))
	if q.Cause != "" && q.Reason != lag.Accident {
		p.Paragraph("  cause:  ", q.Cause)
		if q.OldestUnread != "" {
			p.Paragraph("  oldest: ", q.OldestUnread)
		}
		if !q.Remedy.IsZero() {
			p.Hint("  next:   ", q.Remedy)
		}
	}
	for _, note := range notes {
		p.Hint("  note:   ", note)
	}
	for _, f := range q.Findings {
		p.finding(f, "")
	}
}

// Why writes each file's story.
func Why(out Screen, r why.Report) error {
	p := out.page()
	several := slices.ContainsFunc(r.Files, func(f why.File) bool {
		return f.Table != r.Files[0].Table || f.Location != r.Files[0].Location
	})
	for i, f := range r.Files {
		if i > 0 {
			p.Blank()
		}
		severity := s3queue.Warning
		if f.State == why.Processed {
			severity = s3queue.Info
		}
		head := f.Key
		if several {
			head += fmt.Sprintf(" in %s (%s)", f.Table, f.Location)
		}
		p.highlight("", head+": "+string(f.State), string(f.State), severity)
		for _, line := range f.Story {
			p.Paragraph("  ", line)
		}
		if !f.Remedy.IsZero() {
			p.Hint("  -> ", f.Remedy)
		}
	}
	p.notes(r.Notes)
	return p.flush()
}
