package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/planning/overview"
	"github.com/keepermig/keepermig/internal/run/audit"
	"github.com/keepermig/keepermig/s3queue"
)

// Audit is a journal as it goes into a change ticket.
type Audit struct {
	// Plan has the chosen jobs, by whose numbers Jobs goes.
	Plan plan.Plan
	Jobs audit.Summary
	// Entries are the lines to show.
	Entries []audit.Entry
	Verdict audit.Verdict
	// Brief says that those leave the steps out.
	Brief bool
}

func (a Audit) rows() (rows []overview.Row) {
	for i, job := range a.Plan.Jobs {
		s := a.Jobs[i+1]
		row := overview.Row{Job: job, Stage: s.Stage, Paused: s.Paused, More: []string{"ok"}}
		switch {
		case s.Stage == "" && s.Step != "":
			row.Stage = "last step: " + s.Step
		case s.Stage == "":
			row.Stage = "not run from here"
		}
		switch {
		case s.Result == "" && s.Step != "":
			row.More[0] = "did not end"
		case s.Result == "":
			row.More[0] = "-"
		case s.Result == audit.OK && s.Refusal != "":
			row.More[0] = "ok; a later run was refused"
		case s.Refusal != "":
			row.More[0] = "refused"
		case s.Result != audit.OK:
			row.More[0] = "not ok"
		}
		rows = append(rows, row)
	}
	return rows
}

const auditHint = "For the steps and their SQL, add --table QUEUE, or --full for every queue."

// AuditTable writes the audit for a terminal.
func AuditTable(out Screen, a Audit) error {
	p := out.page()
	p.Paragraph("", "Plan "+a.Plan.ID+", made "+text.Time(a.Plan.Created))
	p.Paragraph("SHA-256 ", a.Plan.Hash)
	p.rows(a.rows(), "LAST RUN")
	p.Blank()
	if a.Brief {
		p.Paragraph("", auditHint)
	} else {
		p.summaries(a.Plan.Jobs)
	}
	for _, e := range a.Entries {
		p.entry(e)
	}
	p.Blank()
	p.verdict(a.Verdict)
	return p.flush()
}

// AuditMarkdown writes the audit for a page. The journal is an indented block, which nothing in it can end.
func AuditMarkdown(w io.Writer, a Audit) error {
	p, journal := Screen{Writer: w}.page(), Screen{}.page()
	fmt.Fprintf(p, "## keepermig plan %s\n\nMade %s, with SHA-256 `%s`.\n\n",
		text.Markdown(a.Plan.ID), text.Time(a.Plan.Created), a.Plan.Hash)
	p.WriteString(text.MarkdownTable(overview.Cells(a.rows(), "LAST RUN")))
	for i := 0; !a.Brief && i < len(a.Plan.Jobs); i++ {
		p.WriteString("\n" + text.Markdown(a.Plan.Jobs[i].Summary()) + "\n")
	}
	for _, e := range a.Entries {
		journal.entry(e)
	}
	journal.WriteString("\n")
	journal.verdict(a.Verdict)
	p.WriteString("\n### Journal\n\n")
	for line := range strings.Lines(strings.TrimLeft(journal.String(), "\n")) {
		p.WriteString(strings.TrimRight("    "+line, " \n") + "\n")
	}
	return p.flush()
}

type auditJSON struct {
	Plan     string         `json:"plan"`
	SHA256   string         `json:"sha256"`
	Verifies bool           `json:"verifies"`
	Problem  string         `json:"problem,omitempty"`
	Head     string         `json:"head"`
	Jobs     []auditJobJSON `json:"jobs"`
	Entries  []audit.Entry  `json:"entries"`
}

type auditJobJSON struct {
	Queue   string        `json:"queue"`
	Kind    plan.Kind     `json:"kind"`
	Size    s3queue.Usage `json:"size"`
	Stage   string        `json:"stage"`
	Step    string        `json:"step"`
	Result  string        `json:"result"`
	Refusal string        `json:"refusal,omitempty"`
	// PauseSeconds is the sum of the Pauses.
	PauseSeconds float64     `json:"pause_seconds,omitempty"`
	Pauses       []pauseJSON `json:"pauses,omitempty"`
}

type pauseJSON struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to,omitzero"`
}

// AuditJSON writes the audit for a program.
func AuditJSON(w io.Writer, a Audit) error {
	out := auditJSON{
		Plan: a.Plan.ID, SHA256: a.Plan.Hash, Verifies: a.Verdict.Problem == "", Problem: a.Verdict.Problem,
		Head: a.Verdict.Head,
		Jobs: []auditJobJSON{}, Entries: append([]audit.Entry{}, a.Entries...),
	}
	for i, job := range a.Plan.Jobs {
		s := a.Jobs[i+1]
		var pauses []pauseJSON
		for _, pause := range s.Pauses {
			pauses = append(pauses, pauseJSON{pause.From, pause.To})
		}
		out.Jobs = append(out.Jobs, auditJobJSON{
			job.Name(), job.Kind, job.Size, s.Stage, s.Step, s.Result, s.Refusal, s.Paused.Seconds(), pauses,
		})
	}
	return JSON(w, out)
}

func (p *page) entry(e audit.Entry) {
	clock := e.Time.UTC().Format(time.TimeOnly) + " "
	const indent = "           "
	switch e.Event {
	case audit.RunStarted:
		p.Blank()
		p.Paragraph("", fmt.Sprintf("%s: %s on %s ran keepermig %s", text.Time(e.Time), e.User, e.Host, e.Text))
	case audit.RunEnded:
		p.Paragraph(clock, "the run ended: "+e.Result)
	case audit.Verified:
		p.Blank()
		p.Paragraph("", fmt.Sprintf("%s: %s on %s ran keepermig verify", text.Time(e.Time), e.User, e.Host))
		p.Paragraph(indent, e.Text)
		p.Paragraph(clock, "the verification ended: "+e.Result)
	case audit.StepStarted:
		p.Paragraph(clock, e.Queue+": "+e.Step+" started")
	case audit.StepEnded:
		p.Paragraph(clock, e.Queue+": "+e.Step+" ended: "+e.Result)
	case audit.Statement:
		p.Statement(indent+text.Line(e.Replica)+"> ", e.Text)
	case audit.Outage:
		p.Paragraph(clock, fmt.Sprintf("%s: ingestion was stopped for %s, from %s", e.Queue, text.Duration(e.Paused),
			text.Time(e.Since)))
	case audit.JobFinished:
		p.Paragraph(clock, e.Queue+": finished")
	case audit.JobLeft:
		p.Paragraph(clock, fmt.Sprintf("%s: at the stage %s: %s", e.Queue, cmp.Or(e.Stage, "unknown"), e.Result))
	case audit.Record:
		if e.Nodes != nil {
			e.Text += ": " + e.Nodes.String()
		}
		p.Paragraph(indent, e.Text)
	}
}

// AuditVerdict writes only the state of the journal's hash chain.
func AuditVerdict(out Screen, v audit.Verdict) error {
	p := out.page()
	p.verdict(v)
	return p.flush()
}

func (p *page) verdict(v audit.Verdict) {
	if v.Problem != "" {
		p.Paragraph("", "THE JOURNAL DOES NOT VERIFY: "+v.Problem+".")
	} else {
		p.Paragraph("", "The journal verifies: "+text.Count(v.Entries, "line")+", chained up to")
		p.Paragraph("", v.Head)
	}
	if v.Problem == "" && v.Torn > 0 {
		p.Paragraph("", "A crash left "+text.Count(v.Torn, "torn line")+", which is not tampering.")
	}
}
