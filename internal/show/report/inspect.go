package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

const (
	queueRow  = "%-27s %-9s %21s %8s %9s %11s %8s\n"
	nameWidth = 27
)

// Inspect writes a survey as a table, heaviest tree first.
func Inspect(w io.Writer, s s3queue.Survey, palette Palette) error {
	var p page
	if len(s.Queues) == 0 {
		p.WriteString("No queue was found.\n")
	} else {
		fmt.Fprintf(&p, queueRow, "QUEUE", "MODE", "TRACKED / LIMIT", "FAILED", "IN FLIGHT", "ZNODES", "BYTES")
	}
	for i, q := range s.Queues {
		if i > 0 {
			p.WriteString("\n")
		}
		p.queue(q, palette)
	}
	if slices.ContainsFunc(s.Queues, func(q s3queue.Queue) bool { return q.Estimated }) {
		s.Notes = append(slices.Clip(s.Notes), "~ marks estimates from a sample; --exact reads every payload.")
	}
	p.notes(s.Notes)
	return p.flush(w)
}

func queueName(q s3queue.Queue) string {
	if len(q.Tables) == 0 {
		return "(no table)"
	}
	return q.Tables[0].FullName()
}

func tracked(q s3queue.Queue) string {
	switch {
	case q.Mode == s3queue.Ordered:
		return text.Count(q.Processed, "watermark")
	case q.Limit == 0:
		return text.Number(q.Processed) + " / none"
	}
	return text.Number(q.Processed) + " / " + text.Number(q.Limit)
}

func about(q s3queue.Queue) string {
	if q.Estimated {
		return "~"
	}
	return ""
}

func (p *page) queue(q s3queue.Queue, palette Palette) {
	name := text.Line(queueName(q))
	if utf8.RuneCountInString(name) > nameWidth {
		p.WriteString(name + "\n")
		name = ""
	}
	fmt.Fprintf(p, queueRow, name, text.Line(cmp.Or(string(q.Mode), "?")), tracked(q), text.Number(q.Failed), text.Number(q.Processing),
		text.Number(q.Znodes), about(q)+text.Bytes(q.Bytes))
	p.paragraph("  tree:   ", q.Keeper+":"+q.Path)
	var tables []string
	for _, t := range q.Tables {
		if tables = append(tables, t.Host); t.FullName() != queueName(q) {
			tables[len(tables)-1] += " (" + t.FullName() + ")"
		}
	}
	if len(tables) > 0 {
		p.paragraph("  on:     ", strings.Join(tables, ", "))
	}
	if q.Unread != "" {
		p.paragraph("  unread: ", q.Unread)
	}
	if q.Oldest != nil {
		p.paragraph("  oldest: ", about(q)+text.Time(q.Oldest.Time)+" "+q.Oldest.Key)
		p.paragraph("  newest: ", about(q)+text.Time(q.Newest.Time)+" "+q.Newest.Key)
	}
	for _, f := range q.Findings {
		size := ""
		if f.Nodes > 0 {
			size = fmt.Sprintf(" (%s, %s%s)", text.Count(f.Nodes, "znode"), about(q), text.Bytes(f.Bytes))
		}
		p.finding(f, size, palette)
	}
}

func (p *page) finding(f s3queue.Finding, size string, palette Palette) {
	fmt.Fprintf(p, "  %s%s\n", palette.paint(f.Severity, string(f.Severity)+" "+string(f.Code)), size)
	p.paragraph("    ", f.Message)
	p.command("    -> ", f.Remedy)
}
