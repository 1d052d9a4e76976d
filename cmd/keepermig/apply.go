package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/internal/show/report"
)

var runExits = []int{exitDone, exitFailed, exitUsage, exitRefused, exitStoppedEarly, exitIngestionStopped}

// lastWordsLimit is how long the report may block once a signal has come.
const lastWordsLimit = 5 * time.Second

func paceFlags() []cli.Flag {
	pace := newWordFlag("pace", "`PACE`, of which gentle yields to other load on Keeper", "gentle", "full")
	pace.Value = "gentle"
	return []cli.Flag{
		pace,
		&cli.IntFlag{Name: "max-rate", DefaultText: "no cap", Usage: "handle at most `N` znodes a second"},
	}
}

func runFlags(vouches ...plan.Vouch) []cli.Flag {
	return append(slices.Concat(queueFlags("only the queue"), paceFlags(), vouchFlags(vouches...)),
		&cli.IntFlag{Name: "parallel", Value: 1, Usage: "work on `N` queues at once, at one shared pace"},
		&cli.BoolFlag{Name: "keep-going", Usage: "go on with the other queues if one fails or is refused"},
		&cli.BoolFlag{Name: "dry-run", Usage: "check, and print each step and its SQL; change nothing"},
		fullFlag(), formatFlag(asJSON),
		&cli.BoolFlag{Name: "yes", Aliases: []string{"y"}, Usage: "do not ask first"},
		durationFlag("max-pause", keepermig.DefaultMaxPause, "undo a cutover that stops ingestion for `TIME`"),
		&cli.StringFlag{Name: "window", Usage: "cut over only within `SPAN`, as in '23:30-02:00 Europe/Berlin'"},
		&cli.BoolFlag{Name: "wait", Usage: "wait for the window rather than exit 5"})
}

func newApply(t *terminal) spec {
	return spec{
		name: "apply", argument: "PLAN", usage: "carry a plan out, or go on with it",
		about: "A migration runs through cutover unless told otherwise, and other plans run whole. Whatever " +
			"interrupts it, run it again, from any machine. The journal and backups go into PLAN.run/.",
		example: "keepermig apply move.json --through prepare",
		exits:   runExits,
		flags: append(runFlags(plan.AcceptRowChanges, plan.KeysRise, plan.OldTreeIsGone),
			newWordFlag("through", "stop after `PHASE`", plan.Phases()...),
			&cli.Int64Flag{Name: "max-znodes", Value: 5_000_000, Usage: "a dry run warns if a target would pass `N`"}),
		run: func(c *cli.Context) error { return t.execute(c, forward) },
	}
}

// paceOf reads paceFlags.
func paceOf(c *cli.Context) (full bool, maxRate int, err error) {
	pace, err := wordOf[string](c, "pace")
	if c.Int("max-rate") < 0 {
		err = fault.BadInput("--max-rate cannot be negative")
	}
	return pace == "full", c.Int("max-rate"), err
}

func runOptions(c *cli.Context) (keepermig.RunOptions, error) {
	through, throughErr := wordOf[plan.Phase](c, "through")
	fullPace, maxRate, paceErr := paceOf(c)
	o := keepermig.RunOptions{
		Queues: queuesOf(c), Through: through, MaxPause: c.Duration("max-pause"),
		Window: c.String("window"), Wait: c.Bool("wait"), Parallel: c.Int("parallel"), KeepGoing: c.Bool("keep-going"),
		FullPace: fullPace, MaxRate: maxRate, Vouched: vouchesOf(c), Comment: chosenQueues(c).Flags() + limitFlags(c),
	}
	// A variable that was not set must not open the window.
	if c.IsSet("window") && o.Window == "" {
		return o, fault.BadInput("--window is empty; give HH:MM-HH:MM, or leave it out")
	}
	return o, cmp.Or(throughErr, paceErr, aboveZero("max-pause", o.MaxPause), aboveZero("parallel", o.Parallel))
}

// limitFlags spells the given flags that say when and how a run may work, but for those to leave out.
func limitFlags(c *cli.Context, without ...string) (flags string) {
	for _, name := range []string{"window", "max-pause", "parallel", "pace", "max-rate"} {
		if c.IsSet(name) && !slices.Contains(without, name) {
			flags += " --" + name + " " + text.Shell(c.String(name))
		}
	}
	for _, name := range []string{"wait", "keep-going"} {
		if c.Bool(name) {
			flags += " --" + name
		}
	}
	return flags
}

// direction is what sets rollback apart from apply.
type direction struct {
	isRollback bool
	work       func(
		*keepermig.Cluster, context.Context, keepermig.SavedPlan, keepermig.RunOptions,
	) (keepermig.Outcome, error)
	question func(jobs []plan.Job, through plan.Phase) string
}

var forward = direction{work: (*keepermig.Cluster).Apply, question: applyQuestion}

func applyQuestion(jobs []plan.Job, through plan.Phase) string {
	if through == plan.Prune && slices.ContainsFunc(jobs, plan.Job.HasSecondCutover) {
		return "Apply this through prune, with its second cutover?"
	}
	return fmt.Sprintf("Apply this through %s?", through)
}

func (t *terminal) execute(c *cli.Context, way direction) error {
	saved, err := t.loadPlan(c)
	if err != nil {
		return err
	}
	options, err := runOptions(c)
	format, formatErr := formatOf(c)
	if err := cmp.Or(err, formatErr); err != nil {
		return err
	}
	options.Confirm = func(jobs []plan.Job, through plan.Phase) error {
		return confirm(c, jobs, way.question(jobs, through))
	}
	return t.withCluster(c, func(cluster *keepermig.Cluster) error {
		if c.Bool("dry-run") {
			return t.dryRun(c, cluster, saved, keepermig.DryRunOptions{
				RunOptions: options, Rollback: way.isRollback, Full: c.Bool("full"), MaxZnodes: c.Int64("max-znodes"),
			}, format)
		}
		outcome, err := way.work(cluster, c.Context, saved, options)
		if outcome == nil {
			return err
		}
		run := t.conclude(c, report.Run{
			Target: t.target, Outcome: outcome, Err: err, Rollback: way.isRollback, Through: options.Through,
		})
		if format == asJSON {
			return cmp.Or(err, report.OutcomeJSON(os.Stdout, saved.Plan.ID, run, func(err error) string {
				return safeLine(t.target.Fill(text.Joined(err)).Text)
			}))
		}
		return cmp.Or(err, report.Outcome(stdout(), run))
	})
}

func (t *terminal) dryRun(
	c *cli.Context, cluster *keepermig.Cluster, saved keepermig.SavedPlan, o keepermig.DryRunOptions, f format,
) error {
	if f != asJSON {
		o.Width = widthOf(os.Stdout)
		return cluster.DryRun(c.Context, os.Stdout, saved, o)
	}
	var preview strings.Builder
	if err := cluster.DryRun(c.Context, &preview, saved, o); err != nil {
		return err
	}
	status, err := t.readStatus(c)
	if err != nil {
		return err
	}
	return report.DryRunJSON(os.Stdout, status, preview.String())
}

// conclude gets a run that has ended ready to be reported.
func (t *terminal) conclude(c *cli.Context, run report.Run) report.Run {
	code, _ := exitFor(run.Err, run.Target)
	// The run is over, so a signal may now end a write that nobody reads.
	context.AfterFunc(c.Context, func() { time.AfterFunc(lastWordsLimit, func() { os.Exit(code) }) })
	t.log.Flush(c.Context)
	run.Limits = limitFlags(c)
	if errors.Is(run.Err, apply.ErrMaxPause) { // the same limit would stop it again
		run.Limits = limitFlags(c, "max-pause")
	}
	t.target = run.Culprit()
	return run
}

var backward = direction{
	isRollback: true, work: (*keepermig.Cluster).Rollback,
	question: func([]plan.Job, plan.Phase) string { return "Roll this back?" },
}

func newRollback(t *terminal) spec {
	return spec{
		name: "rollback", argument: "PLAN", usage: "undo a migration or an alteration, from any point before prune",
		about: "After the cutover it stops ingestion for seconds and carries back the files read meanwhile. It ends " +
			"by removing all that the plan has created. A plan of one queue can then be applied again. In a " +
			"plan of several, apply leaves such a queue alone unless --table names it.",
		example: "keepermig rollback move.json --dry-run",
		exits:   runExits,
		flags:   runFlags(plan.AcceptRowChanges, plan.KeysRise),
		run:     func(c *cli.Context) error { return t.execute(c, backward) },
	}
}
