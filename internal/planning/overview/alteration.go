package overview

import (
	"strings"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/plan"
)

// Alteration says what an alter job changes, and what follows from that. It is empty for any other job.
func Alteration(job plan.Job) string {
	if job.Alteration == nil {
		return ""
	}
	var b strings.Builder
	b.WriteString("  Difference:\n")
	for _, difference := range job.Alteration.Differences {
		b.WriteString(text.Wrap("    ", difference))
	}
	for _, effect := range job.Alteration.Effects {
		words, statement, hasStatement := strings.Cut(effect, "\n")
		b.WriteString(text.Wrap("  Effect: ", words))
		if hasStatement {
			b.WriteString("    " + text.Line(statement) + ";\n")
		}
	}
	return b.String()
}

// Afterwards gives the statements that let an altered queue's views use its new columns.
func Afterwards(job plan.Job) string {
	if job.Alteration == nil || len(job.Alteration.Afterwards) == 0 {
		return ""
	}
	where := "on each replica"
	if job.Replication != nil {
		where = "on one replica"
	}
	advice := text.Wrap("  ", "To pass the new columns on, run this "+where+" after the cutover. A rollback then needs the old query back.")
	for _, statement := range job.Alteration.Afterwards {
		advice += "    " + text.Line(statement) + ";\n"
	}
	return advice
}
