package report

import (
	"io"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/apply"
)

// This file has the JSON of plan, apply and rollback. Each has the keys of status, and some more.

type plannedJobJSON struct {
	apply.JobStatus
	Summary     string   `json:"summary"`
	Differences []string `json:"differences,omitempty"`
	Effects     []string `json:"effects,omitempty"`
	Afterwards  []string `json:"afterwards,omitempty"`
	Evidence    string   `json:"evidence,omitempty"`
	Warnings    []string `json:"warnings,omitempty"`
}

type planJSON struct {
	Plan  string           `json:"plan"`
	File  string           `json:"file,omitempty"`
	Jobs  []plannedJobJSON `json:"jobs"`
	Next  text.Command     `json:"next"`
	Notes []text.Hint      `json:"notes,omitempty"`
}

// PlanJSON is Plan for a program.
func PlanJSON(w io.Writer, p plan.Plan, file string) error {
	out := planJSON{Plan: p.ID, File: file, Jobs: []plannedJobJSON{}, Notes: p.Notes}
	for _, job := range p.Jobs {
		planned := plannedJobJSON{
			JobStatus: apply.PlannedStatus(job), Summary: job.Summary(), Evidence: job.Evidence, Warnings: job.Warnings,
		}
		if a := job.Alteration; a != nil {
			planned.Differences, planned.Effects, planned.Afterwards = a.Differences, a.Effects, a.Afterwards
		}
		out.Jobs = append(out.Jobs, planned)
	}
	if file != "" && len(p.Jobs) > 0 {
		out.Next = Target{File: file}.command(goOn)
	}
	return JSON(w, out)
}

type doneJobJSON struct {
	apply.JobStatus
	Result  string   `json:"result"`
	Error   string   `json:"error,omitempty"`
	Nodes   int64    `json:"nodes,omitempty"`
	Backups []string `json:"backups,omitempty"`
}

type runJSON struct {
	Plan  string        `json:"plan"`
	Jobs  []doneJobJSON `json:"jobs"`
	Next  text.Command  `json:"next"`
	Error string        `json:"error,omitempty"`
}

var endingCodes = map[apply.Ending]string{
	apply.Refused: "refused", apply.Interrupted: "stopped-early", apply.Failed: "failed",
	apply.LeftStopped: "ingestion-stopped",
}

// OutcomeJSON is Outcome for a program, however the run has ended. message words an error.
func OutcomeJSON(w io.Writer, planID string, r Run, message func(error) string) error {
	out := runJSON{Plan: planID, Jobs: []doneJobJSON{}, Next: r.command(r.again())}
	var stages []plan.Stage
	for _, o := range r.Outcome {
		job := doneJobJSON{JobStatus: o.Status, Result: "done", Nodes: o.Nodes, Backups: o.Backups}
		switch {
		case o.Err != nil:
			job.Result, job.Error = endingCodes[apply.EndingOf(o.Err)], message(o.Err)
		case o.Skipped:
			job.Result = "left-alone"
		case !o.Arrived:
			job.Result = "not-reached"
		case !o.Worked:
			job.Result = "nothing-to-do"
		}
		out.Jobs, stages = append(out.Jobs, job), append(stages, stageOf(o))
	}
	switch {
	case r.Err != nil:
		out.Error = message(r.Err)
	case r.Rollback:
		out.Next = ""
	default:
		out.Next = r.Next(stages)
	}
	return JSON(w, out)
}

// DryRunJSON writes where a plan stands, and the text of a dry run that has passed.
func DryRunJSON(w io.Writer, status apply.Status, preview string) error {
	return JSON(w, struct {
		apply.Status
		DryRun string `json:"dry_run"`
	}{status, preview})
}
