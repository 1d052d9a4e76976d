package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/planning/overview"
	"github.com/keepermig/keepermig/internal/run/apply"
)

// Status writes where a plan stands. With brief, only a job that does not run everywhere has more than its row.
func Status(w io.Writer, status apply.Status, palette Palette, brief bool) error {
	var p page
	fmt.Fprintf(&p, "Plan %s\n", status.Plan)
	var rows []overview.Row
	for _, job := range status.Jobs {
		more := []string{cmp.Or(string(job.Ingestion()), "-"), cmp.Or(nextOf(job.Heading()).String(), "-")}
		rows = append(rows, overview.Row{Job: job.Job, Stage: string(job.Stage), Paused: job.Paused(), More: more})
	}
	p.rows(rows, "INGESTION", "NEXT")
	for _, job := range status.Jobs {
		if !brief || slices.ContainsFunc(job.Replicas, func(r apply.ReplicaStatus) bool { return r.Ingestion != apply.Running }) {
			p.jobStatus(job, palette)
		}
	}
	p.notes(status.Notes)
	p.WriteString("\n")
	p.command("Next: ", cmp.Or(status.Next, "nothing is left to do"))
	return p.flush(w)
}

func (p *page) jobStatus(job apply.JobStatus, palette Palette) {
	p.WriteString("\n")
	p.paragraph("", fmt.Sprintf("%s %s (stage %s, last step done: %s).", job.Queue, describeStage(job.Kind, job.Stage),
		job.Stage, cmp.Or(string(job.Step), "none")))
	for _, r := range job.Replicas {
		line := text.Wrap("  ", fmt.Sprintf("%s: ingestion %s, %s", r.Host, r.Ingestion, r.Detail))
		if r.Ingestion != apply.Running {
			line = palette.paint("error", strings.TrimSuffix(line, "\n")) + "\n"
		}
		p.WriteString(line)
	}
}
