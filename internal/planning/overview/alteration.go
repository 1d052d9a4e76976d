package overview

import (
	"strings"

	"github.com/keepermig/keepermig/internal/base/layout"
	"github.com/keepermig/keepermig/internal/plan"
)

// Alteration says what an alter job changes, and what follows from that. It says nothing of any other job.
func Alteration(p *layout.Page, job plan.Job) {
	if job.Alteration == nil {
		return
	}
	p.Paragraph("  ", "Difference:")
	for _, difference := range job.Alteration.Differences {
		p.Paragraph("    ", difference)
	}
	for _, effect := range job.Alteration.Effects {
		words, statement, hasStatement := strings.Cut(effect, "\n")
		p.Hint("  Effect: ", words)
		if hasStatement {
			p.Statement("    ", statement+";")
		}
	}
}

// Afterwards gives the statements that let an altered queue's views use its new columns.
func Afterwards(p *layout.Page, job plan.Job) {
	if job.Alteration == nil || len(job.Alteration.Afterwards) == 0 {
		return
	}
	where := "on each replica"
	if job.Replication != nil {
		where = "on one replica"
	}
	p.Paragraph("  ", "To pass the new columns on, run this "+where+" after the cutover. "+
		"A rollback then needs the old query back.")
	for _, statement := range job.Alteration.Afterwards {
		p.Statement("    ", statement+";")
	}
}
