package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/run/audit"
	"github.com/keepermig/keepermig/internal/run/planfile"
	"github.com/keepermig/keepermig/internal/show/report"
)

func newAudit(t *terminal) spec {
	return spec{
		name: "audit", argument: "PLAN", usage: "print a plan's journal for a change ticket",
		about:   "It needs no server. Keep the last hash in the ticket: it changes if any earlier line does.",
		example: "keepermig audit move.json --format markdown",
		exits:   []int{exitDone, exitFailed, exitUsage},
		flags: append(queueFlags("only the queue"), formatFlag(asJSON, asMarkdown), fullFlag(),
			&cli.BoolFlag{Name: "verify", Usage: "only check it; exit 1 if a line was edited, removed or moved"}),
		run: t.audit,
	}
}

func (t *terminal) audit(c *cli.Context) error {
	format, formatErr := formatOf(c)
	_, part, err := t.loadPart(c)
	if err := cmp.Or(formatErr, err); err != nil {
		return err
	}
	verify := c.Bool("verify")
	a := report.Audit{Plan: part.Plan, Brief: verify || (format != asJSON && isBrief(c, part.Plan.Jobs))}
	if err := readJournal(c.Args().First(), part, &a); err != nil {
		return err
	}
	switch {
	case format == asJSON:
		err = report.AuditJSON(os.Stdout, a)
	case format == asMarkdown:
		err = report.AuditMarkdown(os.Stdout, a)
	case verify:
		err = report.AuditVerdict(stdout(), a.Verdict)
	default:
		err = report.AuditTable(stdout(), a)
	}
	if err != nil || !verify || a.Verdict.Problem == "" {
		return err
	}
	return fmt.Errorf("the journal does not verify: %s", a.Verdict.Problem)
}

// readJournal keeps, of a brief audit, only the runs and what went wrong in them.
func readJournal(file string, part planfile.Part, a *report.Audit) (err error) {
	summary := audit.Summary{}
	a.Verdict, err = audit.Read(planfile.RunDir(file), part.Plan.Hash, func(e audit.Entry) {
		summary.Add(e)
		wentWrong := e.Event == audit.JobLeft && e.Result != audit.OK
		if !part.Skip[e.Job] && (!a.Brief || e.Job == 0 || wentWrong) {
			a.Entries = append(a.Entries, e)
		}
	})
	if errors.Is(err, os.ErrNotExist) {
		return fault.BadInput("%s has no journal in %s: it has not been applied from here", file, planfile.RunDir(file))
	}
	a.Jobs = part.Journal(summary)
	return err
}
