package text

import (
	"regexp"
	"strings"
)

// MarkdownTable sets rows as a table. The first row is the head.
func MarkdownTable(rows [][]string) string {
	var b strings.Builder
	for i, row := range rows {
		for _, cell := range row {
			b.WriteString("| " + Markdown(cell) + " ")
		}
		b.WriteString("|\n")
		if i == 0 {
			b.WriteString(strings.Repeat("|---", len(row)) + "|\n")
		}
	}
	return b.String()
}

var markup = regexp.MustCompile("[\\\\`*_\\[\\]<>&|~$@#!]")

// Markdown is Line, with whatever would be markup escaped.
func Markdown(s string) string { return markup.ReplaceAllString(Line(s), `\$0`) }
