package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/planning/overview"
)

// Plan writes what a plan does. file is where it was saved, or "".
// With brief, a job has only its row, evidence and warnings.
func Plan(out Screen, pl plan.Plan, file string, brief bool) error {
	p := out.page()
	p.Paragraph("Plan ", pl.ID)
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
	p.Blank()
	switch {
	case len(pl.Jobs) == 0:
		p.Paragraph("", "There is nothing to do.")
	case file == "":
		p.Paragraph("", "Nothing was saved or changed. To keep this plan, add -o PLAN.")
	default:
		p.Hint("", text.Hintf("Saved. Nothing has been changed. Next: %s",
			text.Keepermig("apply "+text.Shell(file)+" --dry-run")))
	}
	return p.flush()
}

func (p *page) rows(rows []overview.Row, more ...string) {
	if len(rows) > 0 {
		p.Blank()
		p.Table(overview.Cells(rows, more...))
	}
}

func (p *page) remarks(jobs []plan.Job) {
	var remarks overview.Remarks
	for _, job := range jobs {
		if job.Evidence != "" {
			remarks.Add(job, "Evidence", text.Plain(job.Evidence+"."))
		}
		for _, warning := range job.Warnings {
			remarks.Add(job, "Warning", text.Plain(warning))
		}
	}
	remarks.Write(&p.Page)
	p.heading("For each queue's paths and steps, add --full.")
}

func (p *page) job(number string, job plan.Job) {
	p.Blank()
	p.Paragraph(number, op.Decode(job).Describe().Summary)
	if job.Stale.Nodes > 0 {
		p.Paragraph("  Stale: ",
			fmt.Sprintf("%s (%s) stay out of the copy.", text.Count(job.Stale.Nodes, "znode"),
				text.Bytes(job.Stale.Bytes)))
	}
	switch {
	case job.HasSecondCutover():
		p.Paragraph("  Final keeper_path: ", job.Tables[0].Return.KeeperPath)
	case job.Migrates():
		p.Paragraph("  New keeper_path: ", job.Tables[0].KeeperPath)
	}
	overview.Alteration(&p.Page, job)
	var steps []string
	for _, step := range job.Steps {
		name := string(step.Name)
		if step.Stops {
			name += "*"
		}
		steps = append(steps, name)
	}
	if job.Stops() {
		steps[len(steps)-1] += " (* the queue does not read)"
	}
	p.Paragraph("  Steps: ", strings.Join(steps, ", "))
	if job.Evidence != "" {
		p.Paragraph("  Evidence: ", job.Evidence+".")
	}
	for _, warning := range job.Warnings {
		p.Paragraph("  Warning: ", warning)
	}
	overview.Afterwards(&p.Page, job)
}

// Question asks whether to go on with some jobs, after a sentence on what each does.
func Question(out Screen, jobs []plan.Job, question string) error {
	p := out.page()
	p.summaries(jobs)
	p.Paragraph("", question)
	return p.flush()
}

func (p *page) summaries(jobs []plan.Job) {
	for _, job := range jobs {
		p.Paragraph("", op.Decode(job).Describe().Summary)
	}
}

// Refusals words the refusals of several trees, each with the flag that gets past it. safe makes a line of a text.
func Refusals(r *plan.Refusals, target Target, safe func(string) string) text.Hint {
	all := text.Hintf("refused: %d of %d, and nothing is left changed.", len(r.Refused), len(r.Refused)+len(r.Others))
	var flags []string
	firstWith := map[string]string{}
	for _, refused := range r.Refused {
		names, cause := strings.Join(refused.Queues, ", "), text.Without(refused.Err.Error(), refused.Queues)
		flag := safe(refused.Exclusion())
		if flag != "" {
			flags = append(flags, flag)
		}
		if first, isRepeat := firstWith[cause]; isRepeat && names != "" {
			all.Text += "\n" + safe(names+" is refused for the same reason as "+first+".")
			continue
		}
		firstWith[cause] = names
		all = text.Hintf("%s\n\n%s", all,
			target.only(refused.Queues...).Fill(text.Hintf("%v", refused.Err).Edited(safe)))
		if flag != "" {
			all.Text += "\nOr leave it out: " + flag
		}
	}
	if len(r.Others) > 0 && len(flags) == len(r.Refused) {
		all.Text += "\n\nTo go on with the others, add: " + strings.Join(slices.Compact(flags), " ")
	}
	return all
}
