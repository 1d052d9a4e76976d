package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// Inspect writes a survey as a table, heaviest tree first.
func Inspect(out Screen, s s3queue.Survey) error {
	p := out.page()
	if len(s.Queues) == 0 {
		p.Paragraph("", "No queue was found.")
	} else {
		p.queues(s)
	}
	if slices.ContainsFunc(s.Queues, func(q s3queue.Queue) bool { return q.Estimated }) {
		s.Notes = append(slices.Clip(s.Notes),
			text.Plain("~ marks estimates from a sample; --exact reads every payload."))
	}
	p.notes(s.Notes)
	return p.flush()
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

func (p *page) queues(s s3queue.Survey) {
	cells := [][]string{{"QUEUE", "MODE", "TRACKED / LIMIT", "FAILED", "IN FLIGHT", "ZNODES", "BYTES"}}
	for _, q := range s.Queues {
		name := queueName(q)
		if len(s.Replicas) == 0 && len(q.Tables) == 0 {
			name = "?"
		}
		if q.Unread != "" && !q.Exists {
			cells = append(cells, []string{name, "?", "?", "?", "?", "?", "?"})
			continue
		}
		cells = append(cells, []string{
			name, cmp.Or(string(q.Mode), "?"), tracked(q), text.Number(q.Failed), text.Number(q.Processing),
			text.Number(q.Znodes), about(q) + text.Bytes(q.Bytes),
		})
	}
	rows := p.Rows(cells)
	p.WriteString(rows[0])
	for i, q := range s.Queues {
		if i > 0 {
			p.Blank()
		}
		p.WriteString(rows[i+1])
		p.queue(s, q)
	}
}

// ownerNote explains a tree that has neither a table nor a finding.
func ownerNote(s s3queue.Survey, q s3queue.Queue) string {
	if len(q.Tables) > 0 || len(q.Findings) > 0 {
		return ""
	}
	switch owner := s.Owner(q, s3queue.Criteria{}); owner.Presence {
	case s3queue.Present:
		return owner.Why
	case s3queue.Absent:
		return "no table owns this tree, but it has changed within --older-than, so it is not called an orphan yet"
	}
	return ""
}

func (p *page) queue(s s3queue.Survey, q s3queue.Queue) {
	p.Paragraph("  tree:   ", q.Keeper+":"+q.Path)
	var tables []string
	for _, t := range q.Tables {
		tables = append(tables, t.Host)
		if t.FullName() != queueName(q) {
			tables[len(tables)-1] += " (" + t.FullName() + ")"
		}
	}
	if len(tables) > 0 {
		p.Paragraph("  on:     ", strings.Join(tables, ", "))
	}
	if note := ownerNote(s, q); note != "" {
		p.Paragraph("  note:   ", note)
	}
	if q.Oldest != nil {
		p.Paragraph("  oldest: ", about(q)+text.Time(q.Oldest.Time)+" "+q.Oldest.Key)
		p.Paragraph("  newest: ", about(q)+text.Time(q.Newest.Time)+" "+q.Newest.Key)
	}
	for _, f := range q.Findings {
		size := ""
		if f.Nodes > 0 {
			size = fmt.Sprintf(" (%s, %s%s)", text.Count(f.Nodes, "znode"), about(q), text.Bytes(f.Bytes))
		}
		p.finding(f, size)
	}
}

func (p *page) finding(f s3queue.Finding, size string) {
	title := string(f.Severity) + " " + string(f.Code)
	p.highlight("  ", title+size, title, f.Severity)
	p.Paragraph("    ", f.Message)
	p.Hint("    -> ", f.Remedy)
}
