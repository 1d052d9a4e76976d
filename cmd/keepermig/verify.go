package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig"
	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/keyset"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/diagnosis/verify"
	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/audit"
	"github.com/keepermig/keepermig/internal/run/planfile"
	"github.com/keepermig/keepermig/internal/show/report"
)

func newVerify(t *terminal) spec {
	return spec{
		name: "verify", usage: "prove that each file's rows are in their tables exactly once; changes nothing",
		about: "It runs each view's query over the objects, and compares the result with the view's target. " +
			"By default it takes the files of the last 24 hours. A file is ok, missing, partial, repeated, pending, " +
			"skipped or unknown. It exits 4 unless each is ok, pending or skipped.",
		example: "keepermig verify --table logs.events --since 6h",
		exits:   []int{exitDone, exitFailed, exitUsage, exitRefused, exitFindings},
		flags: slices.Concat(queueFlags("the queue"), []cli.Flag{
			&cli.StringFlag{Name: "plan",
				Usage: "take the files from around the time that `PLAN` stopped the queue, and note the result in " +
					"its journal"},
			formatFlag(asJSON, asMarkdown, asPrometheus),
		}, fileChoiceFlags("only the rows that pass through the view `DB.VIEW`")),
		run: t.verify,
	}
}

func (t *terminal) verify(c *cli.Context) error {
	format, formatErr := formatOf(c)
	request, err := verifyRequest(c)
	if err := cmp.Or(formatErr, err); err != nil {
		return err
	}
	saveMemory()
	var checked *planCheck
	if c.IsSet("plan") {
		if checked, err = newPlanCheck(c, &request); err != nil {
			return err
		}
	} else if len(request.Queues.Tables) == 0 {
		return fault.BadInput("verify needs a --table DATABASE.TABLE, or a --plan PLAN")
	}
	return t.withServers(c, survey.NeedBoth, func(cluster *survey.Cluster) error {
		r, err := verify.Run(c.Context, cluster, request)
		if err != nil {
			return err
		}
		flags := choiceFlags(c)
		if checked != nil {
			flags += checked.flags
			err = checked.record(r)
		}
		r.Notes = append(r.Notes, nextSteps(r, flags)...)
		err = cmp.Or(writeVerification(r, format), err)
		if problem := r.Problem(); problem != "" {
			return fmt.Errorf("%w: %s", errUnproved, problem)
		}
		return err
	})
}

func writeVerification(r verify.Report, as format) error {
	switch as {
	case asJSON:
		return report.JSON(os.Stdout, r)
	case asMarkdown:
		return report.VerifyMarkdown(os.Stdout, r)
	case asPrometheus:
		return report.Prometheus(os.Stdout, report.VerifyMetrics(r))
	}
	return report.Verify(stdout(), r)
}

// nextSteps gives the repair that takes the same files.
func nextSteps(r verify.Report, flags string) (notes []text.Hint) {
	for _, q := range r.Queues {
		command := text.Keepermig("plan repair --table " + text.Shell(q.Table) + flags + " -o repair.json")
		switch {
		case q.Checked == 0 && q.HasReadFiles:
			notes = append(notes, text.Hintf("To check all files of %s: %s", q.Table,
				text.Keepermig("verify --table "+text.Shell(q.Table)+" --match '**'")))
		case len(q.Repairs.Holes) > 0:
			notes = append(notes, text.Hintf("To insert the missing rows: %s", command))
		case len(q.Repairs.Loaded) > 0:
			notes = append(notes, text.Hintf("The rows of %s that a watermark had passed are all there. "+
				"To clear their finding: %s", text.Count(len(q.Repairs.Loaded), "file"), command))
		}
	}
	return notes
}

// planCheck is a verification of the files that a plan may have harmed.
type planCheck struct {
	journal *audit.Journal
	// flags choose the same files, or more, without the plan.
	flags, given string
}

// aroundPause is how long before and after a pause a file counts as near it.
const aroundPause = 10 * time.Minute

// newPlanCheck keeps a request to a plan's queues, and to the files around its pauses.
func newPlanCheck(c *cli.Context, request *verify.Request) (*planCheck, error) {
	file := strings.TrimSpace(c.String("plan"))
	if c.IsSet("since") || c.IsSet("until") {
		return nil, fault.BadInput("--plan chooses the time itself; leave out --since and --until")
	}
	saved, err := keepermig.Load(file)
	if err != nil {
		return nil, err
	}
	part, err := planfile.PartOf(saved.Plan, request.Queues)
	if err != nil {
		return nil, err
	}
	journal := audit.Summary{}
	if _, err := audit.Read(planfile.RunDir(file), saved.Plan.Hash, func(e audit.Entry) {
		if !part.Skip[e.Job] {
			journal.Add(e)
		}
	}); errors.Is(err, os.ErrNotExist) {
		return nil, fault.BadInput("%s has no journal in %s: it has not been applied from here", file,
			planfile.RunDir(file))
	} else if err != nil {
		return nil, err
	}
	request.Queues, request.Files.Windows = choice.Choice{}, nil
	var repaired [][]byte
	for _, job := range part.Plan.Jobs {
		if request.Queues.Tables = append(request.Queues.Tables, job.Queues()...); job.Repair != nil {
			repaired = append(repaired, job.Repair.Objects)
		}
	}
	check := &planCheck{journal: audit.New(planfile.RunDir(file), saved.Plan.Hash), given: choiceFlags(c)}
	for _, pause := range journal.Pauses() {
		w := verify.Window{Since: pause.From.Add(-aroundPause)}
		if !pause.To.IsZero() {
			w.Until = pause.To.Add(aroundPause)
		}
		request.Files.Windows = append(request.Files.Windows, w)
		check.flags = cmp.Or(check.flags, " --since "+w.Since.UTC().Format(time.RFC3339))
	}
	switch {
	case len(repaired) > 0:
		request.Files.Versions, check.flags = keyset.Read(repaired...), " --since 1970-01-02"
	case len(request.Files.Windows) == 0 || len(request.Queues.Tables) == 0:
		return nil, fault.BadInput("the journal of %s shows no pause, so no file is near one; give --table instead",
			file)
	}
	return check, nil
}

// record puts the result into the plan's journal, where audit shows it.
func (p *planCheck) record(r verify.Report) error {
	var lines []string
	for _, q := range r.Queues {
		lines = append(lines, q.Summary())
	}
	words := strings.Join(lines, "; ")
	if p.given != "" {
		words += " (with" + p.given + ")"
	}
	return p.journal.Append(audit.Entry{Event: audit.Verified, Text: words, Result: cmp.Or(r.Problem(), audit.OK)})
}

func newPlanRepair(t *terminal) spec {
	return spec{
		name: "repair", usage: "plan to insert the rows that verify finds missing, or to backfill a new view",
		about: "It inserts just the missing rows, through the view's own query, and does not stop the queue. " +
			"It takes no file that is unknown, was overwritten, or may still be read, and it deletes nothing. " +
			"By default it takes the files of the last 24 hours.",
		example: "keepermig plan repair --table logs.events --since 6h -o repair.json",
		flags: slices.Concat(queueFlags("the queue"),
			fileChoiceFlags("only the view `DB.VIEW`, also for the files that were read before it existed"), []cli.Flag{
				newWordFlag("downstream", "the `CHOICE` for views that read from a target",
					plan.FeedDownstream, plan.SkipDownstream),
			}),
		run: t.planRepair,
	}
}

func (t *terminal) planRepair(c *cli.Context) error {
	downstream, wordErr := wordOf[plan.Downstream](c, "downstream")
	request, err := verifyRequest(c)
	if err := cmp.Or(wordErr, err); err != nil {
		return err
	}
	saveMemory()
	return t.makePlan(c, op.Repair{Request: request, Downstream: downstream})
}
