package text

import (
	"regexp"
	"strings"
	"text/tabwriter"
)

// Table sets rows in columns. The cells are made safe as by Line.
func Table(rows [][]string) string {
	var b strings.Builder
	columns := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = columns.Write([]byte(joinCells(row, Line, "\t") + "\n"))
	}
	_ = columns.Flush()
	return b.String()
}

// MarkdownTable is Table for a page. The first row is the head.
func MarkdownTable(rows [][]string) string {
	var b strings.Builder
	for i, row := range rows {
		b.WriteString("| " + joinCells(row, Markdown, " | ") + " |\n")
		if i == 0 {
			b.WriteString(strings.Repeat("|---", len(row)) + "|\n")
		}
	}
	return b.String()
}

func joinCells(cells []string, safe func(string) string, between string) string {
	out := make([]string, len(cells))
	for i, cell := range cells {
		out[i] = safe(cell)
	}
	return strings.Join(out, between)
}

var markup = regexp.MustCompile("[\\\\`*_\\[\\]<>&|~$@#!]")

// Markdown is Line, with whatever would be markup escaped.
func Markdown(s string) string { return markup.ReplaceAllString(Line(s), `\$0`) }
