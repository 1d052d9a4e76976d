// Package layout fits paragraphs, tables and commands to a terminal's width. It never cuts
// anything off, and makes all that it is given safe to print. It imports only package text.
package layout

import (
	"strings"

	pretty "github.com/jedib0t/go-pretty/v6/text"

	"github.com/keepermig/keepermig/internal/base/text"
)

// Page gathers output, so that it is written once and its error seen once.
type Page struct {
	strings.Builder
	// Width is the number of columns. Zero is for a file or a pipe, where no line is broken.
	Width int
}

// leastRoom is the fewest columns that are worth filling beside a label.
const leastRoom = 24

func columns(s string) int { return pretty.StringWidthWithoutEscSequences(s) }

func (p *Page) fits(line string) bool { return p.Width == 0 || columns(line) <= p.Width }

// Blank writes an empty line.
func (p *Page) Blank() { p.WriteString("\n") }

// Paragraph writes words after a label, and indents the later lines to match.
func (p *Page) Paragraph(label, words string) { p.Highlight(label, words, "", nil) }

// Highlight is Paragraph with the last occurrence of one word painted.
func (p *Page) Highlight(label, words, word string, paint func(string) string) {
	paragraph := strings.Join(p.wrap(label, text.Line(words)), "\n")
	if at := strings.LastIndex(paragraph, word); at >= 0 && word != "" {
		paragraph = paragraph[:at] + paint(word) + paragraph[at+len(word):]
	}
	p.WriteString(paragraph + "\n")
}

func (p *Page) wrap(label, words string) (lines []string) {
	if p.fits(label + words) {
		return []string{strings.TrimRight(label+words, " ")}
	}
	indent := p.indentAfter(label)
	if len(indent) != columns(label) {
		own := strings.TrimLeft(label, " ")
		if own != "" {
			lines = p.wrap(label[:min(len(label)-len(own), 2)], strings.TrimSpace(own))
		}
		label = indent
	}
	for line := range strings.Lines(pretty.WrapSoft(words, max(1, p.Width-len(indent)))) {
		lines, label = append(lines, label+strings.TrimRight(line, " \n")), indent
	}
	return lines
}

// indentAfter is as wide as a label, unless that leaves too little room.
func (p *Page) indentAfter(label string) string {
	size := columns(label)
	if p.Width > 0 && p.Width-size < max(leastRoom, p.Width/2) {
		size = min(size, 4)
	}
	return strings.Repeat(" ", size)
}
