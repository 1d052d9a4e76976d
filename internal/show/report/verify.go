package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/diagnosis/verify"
)

// mostListed bounds the files in a report for people. JSON has them all.
const mostListed = 50

// Verify writes a verification for a terminal.
func Verify(out Screen, r verify.Report) error {
	p := out.page()
	for i, q := range r.Queues {
		if i > 0 {
			p.Blank()
		}
		p.Paragraph("", q.Summary()+".")
		if len(q.Targets) > 0 {
			p.Blank()
			p.Table(targetCells(q))
		}
		for _, remark := range leftOutColumns(q) {
			p.Paragraph("", remark)
		}
	}
	files := faultyFiles(r)
	if len(files) > 0 {
		p.Blank()
		for i, row := range p.Rows(fileCells(files, len(r.Queues) > 1)) {
			p.WriteString(row)
			if i > 0 && (i == len(files) || files[i].Cause != files[i-1].Cause ||
				files[i].Remedy.Text != files[i-1].Remedy.Text) {
				p.causeOf(files[i-1])
			}
		}
	}
	p.notes(slices.Concat(unlisted(r), r.Notes))
	return p.flush()
}

// causeOf follows a run of files that have the same.
func (p *page) causeOf(f verify.File) {
	p.Paragraph("  Cause: ", f.Cause+".")
	if !f.Remedy.IsZero() {
		p.Hint("  -> ", f.Remedy)
	}
}

func faultyFiles(r verify.Report) []verify.File {
	files := slices.DeleteFunc(slices.Clone(r.Files), func(f verify.File) bool { return f.State.Passes() })
	return files[:min(len(files), mostListed)]
}

func unlisted(r verify.Report) []text.Hint {
	more := -mostListed
	for _, f := range r.Files {
		if !f.State.Passes() {
			more++
		}
	}
	if more <= 0 {
		return nil
	}
	return []text.Hint{text.Hintf("For the other %s, add --format json.", text.Count(more, "file"))}
}

func targetCells(q verify.Queue) [][]string {
	cells := [][]string{{"VIEW", "TARGET", "COMPARED BY", "ROWS", "MISSING", "EXTRA"}}
	for _, t := range q.Targets {
		by := "fingerprints"
		if t.PathColumn != "" {
			by = "column " + t.PathColumn
		}
		cells = append(cells,
			[]string{t.View, t.Table, by, text.Number(t.Expected), text.Number(t.Missing), text.Number(t.Extra)})
	}
	return cells
}

func leftOutColumns(q verify.Queue) (remarks []string) {
	for _, t := range q.Targets {
		if len(t.LeftOut) > 0 {
			remarks = append(remarks,
				fmt.Sprintf("Not compared in %s, since their values cannot be worked out again: %s.",
					t.Table, strings.Join(t.LeftOut, ", ")))
		}
	}
	return slices.Compact(remarks)
}

// fileCells shows each file's worst target.
func fileCells(files []verify.File, withQueue bool) [][]string {
	cells := [][]string{{"FILE", "STATE", "TARGET", "ROWS", "MISSING", "EXTRA"}}
	for _, f := range files {
		row := []string{f.Key, string(f.State), "-", "-", "-", "-"}
		if withQueue {
			row[0] += " in " + f.Table
		}
		worst := slices.DeleteFunc(slices.Clone(f.Targets), func(t verify.Rows) bool { return t.State != f.State })
		if len(worst) > 0 {
			t := worst[0]
			copy(row[2:], []string{t.Table, text.Number(t.Expected), text.Number(t.Missing), text.Number(t.Extra)})
		}
		if len(worst) > 1 {
			row[2] += fmt.Sprintf(" and %d more", len(worst)-1)
		}
		cells = append(cells, row)
	}
	return cells
}

// VerifyMarkdown writes a verification for a ticket.
func VerifyMarkdown(w io.Writer, r verify.Report) error {
	p := Screen{Writer: w}.page()
	p.WriteString("## keepermig verify\n")
	for _, q := range r.Queues {
		p.WriteString("\n" + text.Markdown(q.Summary()) + ".\n")
		if len(q.Targets) > 0 {
			p.WriteString("\n" + text.MarkdownTable(targetCells(q)))
		}
		for _, remark := range leftOutColumns(q) {
			p.WriteString("\n" + text.Markdown(remark) + "\n")
		}
	}
	if files := faultyFiles(r); len(files) > 0 {
		cells := fileCells(files, len(r.Queues) > 1)
		cells[0] = append(cells[0], "CAUSE")
		for i, f := range files {
			cells[i+1] = append(cells[i+1], f.Cause)
		}
		p.WriteString("\n" + text.MarkdownTable(cells))
	}
	for _, note := range slices.Concat(unlisted(r), r.Notes) {
		p.WriteString("\n" + text.Markdown(note.Text) + "\n")
	}
	return p.flush()
}

// VerifyMetrics returns a verification's gauges. They are a promise to dashboards.
func VerifyMetrics(r verify.Report) prometheus.Gatherer {
	registry := prometheus.NewRegistry()
	files := gauge(registry, "verify_files", "Files that were checked, by state.", "keeper", "path", "table", "state")
	ofTarget := func(name, help string) *prometheus.GaugeVec {
		return gauge(registry, "verify_"+name, help, "keeper", "path", "table", "view", "target")
	}
	expected := ofTarget("expected_rows", "Rows that a view gives for the files that are neither unknown nor pending.")
	missing, extra := ofTarget("missing_rows", "Those that its target lacks."),
		ofTarget("extra_rows", "Those that it has again.")
	for _, q := range r.Queues {
		for state, count := range q.States {
			files.WithLabelValues(labelValues([]string{q.Keeper, q.Path, q.Table,
				string(state)})...).Set(float64(count))
		}
		for _, t := range q.Targets {
			labels := labelValues([]string{q.Keeper, q.Path, q.Table, t.View, t.Table})
			expected.WithLabelValues(labels...).Add(float64(t.Expected))
			missing.WithLabelValues(labels...).Add(float64(t.Missing))
			extra.WithLabelValues(labels...).Add(float64(t.Extra))
		}
	}
	return registry
}
