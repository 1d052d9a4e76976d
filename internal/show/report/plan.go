package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/planning/overview"
	"github.com/keepermig/keepermig/plan"
)

// Plan writes what a plan does. file is where it was saved, or "". With brief, a job has only its row, evidence and warnings.
func Plan(w io.Writer, pl plan.Plan, file string, brief bool) error {
	var p page
	fmt.Fprintf(&p, "Plan %s\n", pl.ID)
	var rows []overview.Row
	for _, job := range pl.Jobs {
		rows = append(rows, overview.Row{Job: job, Stage: string(plan.NotStarted)})
	}
	p.rows(rows)
	if brief {
		p.remarks(pl.Jobs)
	}
	for i := 0; !brief && i < len(pl.Jobs); i++ {
		p.job(fmt.Sprintf("[%d/%d] ", i+1, len(pl.Jobs)), pl.Jobs[i])
	}
	p.notes(pl.Notes)
	switch p.WriteString("\n"); {
	case len(pl.Jobs) == 0:
		p.WriteString("There is nothing to do.\n")
	case file == "":
		p.WriteString("Nothing was saved or changed. To keep this plan, add -o PLAN.\n")
	default:
		p.command("Saved. Nothing has been changed. Next: ", "keepermig apply "+text.Shell(file)+" --dry-run")
	}
	return p.flush(w)
}

func (p *page) rows(rows []overview.Row, more ...string) {
	if len(rows) > 0 {
		p.WriteString("\n" + text.Table(overview.Cells(rows, more...)))
	}
}

func (p *page) remarks(jobs []plan.Job) {
	var remarks overview.Remarks
	for _, job := range jobs {
		if job.Evidence != "" {
			remarks.Add(job, "Evidence", job.Evidence+".")
		}
		for _, warning := range job.Warnings {
			remarks.Add(job, "Warning", warning)
		}
	}
	p.WriteString(remarks.String() + "\nFor each queue's paths and steps, add --full.\n")
}

func (p *page) job(number string, job plan.Job) {
	p.WriteString("\n")
	p.paragraph(number, job.Summary())
	if job.Stale.Nodes > 0 {
		p.paragraph("  Stale: ", fmt.Sprintf("%s (%s) stay out of the copy.", text.Count(job.Stale.Nodes, "znode"), text.Bytes(job.Stale.Bytes)))
	}
	switch {
	case job.Returns():
		p.paragraph("  Final keeper_path: ", job.Tables[0].Return.KeeperPath)
	case job.Migrates():
		p.paragraph("  New keeper_path: ", job.Tables[0].KeeperPath)
	}
	p.WriteString(overview.Alteration(job))
	var steps []string
	for _, step := range job.Steps {
		name := string(step.Name)
		if step.Stops {
			name += "*"
		}
		steps = append(steps, name)
	}
	if job.Stops() {
		steps[len(steps)-1] += " (* stops ingestion)"
	}
	p.paragraph("  Steps: ", strings.Join(steps, ", "))
	if job.Evidence != "" {
		p.paragraph("  Evidence: ", job.Evidence+".")
	}
	for _, warning := range job.Warnings {
		p.paragraph("  Warning: ", warning)
	}
	p.WriteString(overview.Afterwards(job))
}

// Summaries says in a sentence what each job does.
func Summaries(jobs []plan.Job) string {
	var p page
	for _, job := range jobs {
		p.paragraph("", job.Summary())
	}
	return p.String()
}

// Refusals words the refusals of several trees, each with the flag that gets past it. safe makes a line of a text.
func Refusals(r *plan.Refusals, safe func(string) string) string {
	lines := []string{fmt.Sprintf("refused: %d of %d, and nothing is left changed.", len(r.Refused), len(r.Refused)+len(r.Others))}
	var flags []string
	for _, refused := range r.Refused {
		lines = append(lines, "", safe(refused.Err.Error()))
		if flag := safe(refused.Exclusion()); flag != "" {
			lines, flags = append(lines, "Or leave it out: "+flag), append(flags, flag)
		}
	}
	if len(r.Others) > 0 && len(flags) == len(r.Refused) {
		lines = append(lines, "", "To go on with the others, add: "+strings.Join(slices.Compact(flags), " "))
	}
	return strings.Join(lines, "\n")
}
