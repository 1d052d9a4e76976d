package layout

import (
	"regexp"
	"slices"
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"
	pretty "github.com/jedib0t/go-pretty/v6/text"

	"github.com/keepermig/keepermig/internal/base/text"
)

const gap = "  "

// Table writes rows in columns. The first row is the head, and the first column names the others.
func (p *Page) Table(rows [][]string) {
	for _, row := range p.Rows(rows) {
		p.WriteString(row)
	}
}

// Rows returns each row of a Table, for a caller who prints more between the rows. A name that does not fit gets a line
// of its own. If the row still does not fit, each cell gets a line of its own.
func (p *Page) Rows(rows [][]string) []string {
	rest := alignCells(rows)
	var nameWidth, restWidth int
	for i, row := range rows {
		nameWidth, restWidth = max(nameWidth, columns(text.Line(row[0]))), max(restWidth, columns(gap+rest[i]))
	}
	if p.Width > 0 && restWidth > p.Width {
		return p.records(rows)
	}
	if p.Width > 0 && nameWidth+restWidth > p.Width {
		nameWidth = widestWithin(rows, p.Width-restWidth)
	}
	out := make([]string, len(rows))
	for i, row := range rows {
		own, name := Page{Width: p.Width}, text.Line(row[0])
		if columns(name) > nameWidth {
			own.Paragraph("", row[0])
			name = ""
		}
		out[i] = own.String() + strings.TrimRight(pretty.Pad(name, nameWidth, ' ')+gap+rest[i], " ") + "\n"
	}
	return out
}

// widestWithin returns the width of the widest name that fits in the room, or zero if no name below the head fits.
func widestWithin(rows [][]string, room int) (widest int) {
	for _, row := range rows[1:] {
		if width := max(columns(text.Line(row[0])), columns(rows[0][0])); width <= room {
			widest = max(widest, width)
		}
	}
	return widest
}

var figure = regexp.MustCompile(`^~?[\d?-]`)

// alignCells sets all but the first column, with figures to the right.
func alignCells(rows [][]string) []string {
	writer := table.NewWriter()
	writer.SetStyle(table.Style{
		Box: table.BoxStyle{MiddleVertical: gap}, Options: table.Options{SeparateColumns: true},
	})
	for _, row := range rows {
		var cells table.Row
		for _, cell := range row[1:] {
			cells = append(cells, text.Line(cell))
		}
		writer.AppendRow(cells)
	}
	var configs []table.ColumnConfig
	for column := 1; column < len(rows[0]); column++ {
		if !slices.ContainsFunc(rows[1:], func(row []string) bool { return !figure.MatchString(row[column]) }) {
			configs = append(configs, table.ColumnConfig{Number: column, Align: pretty.AlignRight})
		}
	}
	writer.SetColumnConfigs(configs)
	writer.SuppressTrailingSpaces()
	return strings.Split(writer.Render(), "\n")
}

// records writes each cell on a line of its own, after its column's name. The head row is therefore left empty.
func (p *Page) records(rows [][]string) []string {
	out := make([]string, len(rows))
	for i, row := range rows[1:] {
		own := Page{Width: p.Width}
		own.Paragraph("", row[0])
		for column := 1; column < len(row); column++ {
			own.Paragraph(gap+strings.ToLower(rows[0][column])+": ", row[column])
		}
		out[i+1] = own.String()
	}
	return out
}
