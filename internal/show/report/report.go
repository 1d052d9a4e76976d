// Package report writes results: tables, JSON, Prometheus text and HTML.
// Whatever came from a cluster stays text in each of them.
//
// It may import any package but watch, and decides nothing.
package report

import (
	"encoding/json"
	"io"

	pretty "github.com/jedib0t/go-pretty/v6/text"

	"github.com/keepermig/keepermig/internal/base/layout"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// JSON writes a value, indented.
func JSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// Screen is where a report for people goes.
type Screen struct {
	io.Writer
	// Width is the number of columns to fit; with zero, no line is broken.
	Width  int
	Colour bool
}

// page is a report in the making.
type page struct {
	layout.Page
	screen Screen
}

func (s Screen) page() *page { return &page{Page: layout.Page{Width: s.Width}, screen: s} }

var colours = map[s3queue.Severity]pretty.Color{s3queue.Warning: pretty.FgYellow, s3queue.Error: pretty.FgRed}

// highlight writes a paragraph with one word in the colour of a severity.
func (p *page) highlight(label, words, word string, severity s3queue.Severity) {
	p.Highlight(label, words, word, func(word string) string {
		if colour, coloured := colours[severity]; coloured && p.screen.Colour {
			return colour.EscapeSeq() + word + pretty.EscapeReset
		}
		return word
	})
}

// heading opens a section.
func (p *page) heading(words string) {
	p.Blank()
	p.Paragraph("", words)
}

func (p *page) notes(notes []text.Hint) {
	if len(notes) > 0 {
		p.Blank()
	}
	for _, note := range notes {
		p.Hint("Note: ", note)
	}
}

func (p *page) flush() error {
	_, err := io.WriteString(p.screen, p.String())
	return err
}
