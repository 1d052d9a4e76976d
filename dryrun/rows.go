package dryrun

import (
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/layout"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/planning/overview"
)

// writeJobs prints a table with a row for each job. It then prints each job's steps or, if brief is set, only the
// evidence and the warnings.
func writeJobs(page *layout.Page, previews []*preview, brief bool) {
	if len(previews) == 0 {
		return
	}
	var rows []overview.Row
	for _, v := range previews {
		job := v.job
		if job.Migrates() && v.leaving().Exists {
			job.Size = v.copied()
		}
		rows = append(rows, overview.Row{Job: job, Stage: string(job.Overall(v.st.Stage)), More: []string{v.thisRun()}})
	}
	page.Blank()
	page.Table(overview.Cells(rows, "THIS RUN"))
	if brief {
		writeRemarks(page, previews)
		return
	}
	for i, v := range previews {
		v.write(page, i+1, len(previews))
	}
}

// thisRun names the phases that the run has something to do in.
func (v *preview) thisRun() string {
	var parts []string
	for _, s := range v.steps {
		part := string(s.phase)
		if part == "" || !v.job.Migrates() {
			part = string(s.name)
		}
		if !v.isLater(s.phase) && !slices.Contains(parts, part) {
			parts = append(parts, part)
		}
	}
	switch {
	case len(parts) == 0:
		return "nothing"
	case v.Rollback:
		return "rollback"
	}
	return strings.Join(parts, ", ")
}

func writeRemarks(page *layout.Page, previews []*preview) {
	var remarks overview.Remarks
	var total cost
	for _, v := range previews {
		if len(v.steps) == 0 && v.later == nil {
			continue
		}
		remarks.Add(v.job, "Evidence", text.Plain(v.evidence()))
		for _, warning := range op.WarningsAt(v.job, v.st) {
			remarks.Add(v.job, "Warning", text.Plain(warning))
		}
		remarks.Add(v.job, "Warning", v.laterRefusal())
		total.add(v.costOfRun())
	}
	remarks.Write(page)
	page.Blank()
	page.Paragraph("This run: ", previews[0].forecast(total))
	page.Paragraph("", "For the steps and their SQL, add --table QUEUE, or --full for every queue.")
}
