package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/planning/overview"
	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// Status writes where a plan stands. With brief, only a job that does not run everywhere has more than its row.
func Status(out Screen, status apply.Status, brief bool) error {
	p := out.page()
	p.Paragraph("Plan ", status.Plan)
	var rows []overview.Row
	for _, job := range status.Jobs {
		more := []string{cmp.Or(string(job.Ingestion()), "-"), cmp.Or(nextOf(job.Heading()).String(), "-")}
		rows = append(rows, overview.Row{Job: job.Job, Stage: string(job.Stage), Paused: job.Paused(), More: more})
	}
	p.rows(rows, "INGESTION", "NEXT")
	for _, job := range status.Jobs {
		if !brief || slices.ContainsFunc(job.Replicas, func(r apply.ReplicaStatus) bool {
			return r.Ingestion != protocol.Running
		}) {
			p.jobStatus(job)
		}
	}
	p.notes(status.Notes)
	p.Blank()
	p.Hint("Next: ", status.Next.Hint().Or(text.Plain("nothing is left to do")))
	return p.flush()
}

func (p *page) jobStatus(job apply.JobStatus) {
	p.Blank()
	progress := "stage " + string(job.Stage)
	if job.Step != "" {
		progress += ", last step done: " + string(job.Step)
	}
	p.Paragraph("", fmt.Sprintf("%s %s (%s).", job.Queue, describeStage(job.Job, job.Stage), progress))
	for _, r := range job.Replicas {
		severity := s3queue.Info
		if r.Ingestion != protocol.Running && r.Ingestion != protocol.Paused {
			severity = s3queue.Error
		}
		state := "ingestion " + string(r.Ingestion)
		p.highlight("  ", r.Host+": "+state+", "+r.Detail, state, severity)
	}
}
