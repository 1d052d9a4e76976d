package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/audit"
	"github.com/keepermig/keepermig/internal/planner"
	"github.com/keepermig/keepermig/internal/report"
	"github.com/keepermig/keepermig/plan"
)

func newAudit(t *terminal) *cli.Command {
	return t.command(spec{
		name: "audit", argument: "PLAN", usage: "print a plan's journal for a change ticket",
		about:   "It needs no server. Keep the last hash in the ticket: it vouches for every line before it.",
		example: "keepermig audit move.json --verify",
		exits:   []int{exitDone, exitFailed, exitUsage},
		flags: []cli.Flag{
			&cli.BoolFlag{Name: "verify", DisableDefaultText: true, Usage: "only check it; exit 1 if a line was edited, removed or moved"},
		},
		run: runAudit,
	})
}

func runAudit(c *cli.Context) error {
	file, verify := c.Args().First(), c.Bool("verify")
	p, err := planner.Load(file)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(os.Stdout)
	if !verify {
		_ = report.AuditHead(out, p)
	}
	verdict, err := audit.Read(planner.RunDir(file), p.Hash, func(e audit.Entry) {
		if !verify {
			_ = report.AuditEntry(out, e) // Flush returns the error
		}
	})
	if errors.Is(err, os.ErrNotExist) {
		return plan.BadInput("%s has no journal in %s: it has not been applied from here", file, planner.RunDir(file))
	}
	if !verify {
		fmt.Fprintln(out)
	}
	if err := cmp.Or(err, report.AuditVerdict(out, verdict), out.Flush()); err != nil || !verify || verdict.Problem == "" {
		return err
	}
	return fmt.Errorf("the journal does not verify: %s", verdict.Problem)
}
