// Package report writes results: tables, JSON, Prometheus text and HTML.
// Whatever came from a cluster stays text in each of them.
package report

import (
	"encoding/json"
	"io"
	"strings"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// JSON writes a value, indented.
func JSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// Palette colours text for a terminal. The zero value leaves it plain.
type Palette struct{ On bool }

func (p Palette) paint(severity s3queue.Severity, s string) string {
	code := map[s3queue.Severity]string{s3queue.Warning: "33", s3queue.Error: "31"}[severity]
	if !p.On || code == "" {
		return s
	}
	return "\x1b[" + code + "m" + s + "\x1b[0m"
}

// page gathers a report, so that it is written once and its error seen once.
type page struct{ strings.Builder }

func (p *page) paragraph(prefix, words string) { p.WriteString(text.Wrap(prefix, words)) }

// command writes a line that may be pasted. It continues with backslashes, as a shell expects.
func (p *page) command(prefix, words string) {
	if !strings.Contains(words, "keepermig ") {
		p.paragraph(prefix, words)
		return
	}
	line, indent := prefix, strings.Repeat(" ", len(prefix))
	for i, part := range strings.SplitAfter(strings.ReplaceAll(text.Line(words), " keepermig ", " \x00keepermig "), " ") {
		part, starts := strings.CutPrefix(part, "\x00")
		quoted := strings.Count(line, "'")%2 == 1 && strings.Contains(line, "keepermig ")
		if i > 0 && !quoted && (starts || len(line)+len(part) > text.Width-2) {
			if !starts && (strings.Contains(line, "keepermig ") || strings.HasPrefix(line, indent+"  ")) {
				p.WriteString(line + "\\\n")
				line = indent + "  "
			} else {
				p.WriteString(strings.TrimRight(line, " ") + "\n")
				line = indent
			}
		}
		line += part
	}
	p.WriteString(line + "\n")
}

func (p *page) notes(notes []string) {
	if len(notes) > 0 {
		p.WriteString("\n")
	}
	for _, note := range notes {
		p.paragraph("Note: ", note)
	}
}

func (p *page) flush(w io.Writer) error {
	_, err := io.WriteString(w, p.String())
	return err
}
