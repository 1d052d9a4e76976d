package report

import (
	"fmt"
	"io"
	"time"

	"github.com/keepermig/keepermig/internal/audit"
	"github.com/keepermig/keepermig/internal/text"
	"github.com/keepermig/keepermig/plan"
)

// AuditHead opens the journal as it goes into a change ticket.
func AuditHead(w io.Writer, pl plan.Plan) error {
	var p page
	fmt.Fprintf(&p, "Plan %s, made %s\nSHA-256 %s\n", pl.ID, text.Time(pl.Created), pl.Hash)
	for _, job := range pl.Jobs {
		p.paragraph("  ", job.Summary())
	}
	return p.flush(w)
}

// AuditEntry writes one line of the journal.
func AuditEntry(w io.Writer, e audit.Entry) error {
	var p page
	clock := e.Time.UTC().Format(time.TimeOnly) + " "
	const indent = "           "
	switch e.Event {
	case audit.RunStarted:
		p.WriteString("\n")
		p.paragraph("", fmt.Sprintf("%s: %s on %s ran keepermig %s", text.Time(e.Time), e.User, e.Host, e.Text))
	case audit.RunEnded:
		p.paragraph(clock, "the run ended: "+e.Result)
	case audit.StepStarted:
		p.paragraph(clock, e.Queue+": "+e.Step+" started")
	case audit.StepEnded:
		p.paragraph(clock, e.Queue+": "+e.Step+" ended: "+e.Result)
	case audit.Statement:
		fmt.Fprintf(&p, "%s%s> %s\n", indent, text.Line(e.Replica), text.Line(e.Text))
	case audit.JobFinished:
		p.paragraph(clock, e.Queue+": finished")
	case audit.Record:
		if e.Nodes != nil {
			e.Text += ": " + e.Nodes.String()
		}
		p.paragraph(indent, e.Text)
	}
	return p.flush(w)
}

// AuditVerdict closes the journal with the state of its hash chain.
func AuditVerdict(w io.Writer, v audit.Verdict) error {
	var p page
	if v.Problem != "" {
		p.paragraph("", "THE JOURNAL DOES NOT VERIFY: "+v.Problem+".")
	} else {
		fmt.Fprintf(&p, "The journal verifies: %s, chained up to\n%s\n", text.Count(v.Entries, "line"), v.Head)
	}
	if v.Problem == "" && v.Torn > 0 {
		p.paragraph("", "A crash left "+text.Count(v.Torn, "torn line")+", which is not tampering.")
	}
	return p.flush(w)
}
