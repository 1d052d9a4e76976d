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

	"github.com/keepermig/keepermig/dryrun"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/internal/run/live"
	"github.com/keepermig/keepermig/internal/run/planfile"
	"github.com/keepermig/keepermig/internal/show/report"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/plan"
)

var runExits = []int{exitDone, exitFailed, exitUsage, exitRefused, exitStoppedEarly, exitIngestionStopped}

const lastWordsLimit = 5 * time.Second

func paceFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "pace", Value: "gentle", Usage: "`PACE`: gentle yields to other load, full does not"},
		&cli.IntFlag{Name: "max-rate", DefaultText: "no cap", Usage: "handle at most `N` znodes a second"},
	}
}

func runFlags() []cli.Flag {
	return append(slices.Concat(queueFlags("only the queue"), paceFlags()),
		&cli.IntFlag{Name: "parallel", Value: 1, Usage: "work on `N` queues at once, at one shared pace"},
		&cli.BoolFlag{Name: "keep-going", DisableDefaultText: true, Usage: "go on with the other queues if one fails or is refused"},
		&cli.BoolFlag{Name: "dry-run", DisableDefaultText: true, Usage: "check, and print each step and its SQL; change nothing"},
		fullFlag(),
		&cli.BoolFlag{Name: "yes", Aliases: []string{"y"}, DisableDefaultText: true, Usage: "do not ask first"},
		&cli.DurationFlag{Name: "max-pause", Value: 5 * time.Minute, Usage: "undo a cutover that stops ingestion for `TIME`"},
		&cli.StringFlag{Name: "window", Usage: "cut over only within `SPAN`, as in '23:30-02:00 Europe/Berlin'"},
		&cli.BoolFlag{Name: "wait", DisableDefaultText: true, Usage: "wait for the window rather than exit 5"})
}

func newApply(t *terminal) *cli.Command {
	return t.command(spec{
		name: "apply", argument: "PLAN", usage: "carry a plan out, or go on with it",
		about: "A migration runs through cutover unless told otherwise, and other plans run whole. Whatever\n" +
			"interrupts it, run it again, from any machine. The journal and backups go into PLAN.run/.",
		example: "keepermig apply move.json --through prepare",
		exits:   runExits,
		flags: append(runFlags(),
			&cli.StringFlag{Name: "through", Usage: "stop after `PHASE`: prepare, cutover or prune"},
			&cli.Int64Flag{Name: "max-znodes", Value: 5_000_000, Usage: "a dry run warns if a target would pass `N`"}),
		run: func(c *cli.Context) error { return t.execute(c, false) },
	})
}

func (t *terminal) paceOptions(c *cli.Context) (keeper.Pace, error) {
	pace, err := wordOf(c, "pace", "gentle", "full")
	if c.Int("max-rate") < 0 {
		err = plan.BadInput("--max-rate cannot be negative")
	}
	return keeper.Pace{Gentle: pace == "gentle", MaxRate: c.Int("max-rate"), Explain: func(why string) { t.log.Infof("%s", why) }}, err
}

func runOptions(c *cli.Context, p plan.Plan) (apply.Options, error) {
	through, throughErr := wordOf(c, "through", append(plan.Phases(), "")...)
	o := apply.Options{
		Through: cmp.Or(through, p.LastPhase()), MaxPause: c.Duration("max-pause"), Wait: c.Bool("wait"),
		Patience: c.Duration("timeout"), MaxListing: c.Int("max-listing"), Parallel: c.Int("parallel"), KeepGoing: c.Bool("keep-going"),
	}
	var err error
	switch {
	case o.MaxPause <= 0:
		err = plan.BadInput("--max-pause must be above zero")
	case o.Parallel < 1 || o.Parallel > apply.MaxParallel:
		err = plan.BadInput("--parallel must be from 1 to %d", apply.MaxParallel)
	case c.IsSet("window"):
		o.Window, err = apply.ParseWindow(c.String("window"))
	}
	return o, cmp.Or(throughErr, err)
}

// limitFlags spells the flags that were given of those that say when and how a run may work.
func limitFlags(c *cli.Context) (flags string) {
	for _, name := range []string{"window", "max-pause", "parallel", "pace", "max-rate"} {
		if c.IsSet(name) {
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

func planNeeds(p plan.Plan) need {
	if len(p.Jobs) > 0 && len(p.Jobs[0].Tables) > 0 {
		return needKeeper | needReplicas
	}
	return needKeeper
}

// execute is apply and rollback, which differ only in direction.
func (t *terminal) execute(c *cli.Context, back bool) error {
	file := c.Args().First()
	p, part, err := loadPlan(c)
	if err != nil {
		return err
	}
	options, optionsErr := runOptions(c, p)
	pace, paceErr := t.paceOptions(c)
	if err := cmp.Or(optionsErr, paceErr); err != nil {
		return err
	}
	options.Skip, options.Flags = part.Skip, chosenQueues(c).Flags()+limitFlags(c)
	needs, files := planNeeds(p), live.NewFiles(planfile.RunDir(file), p)
	// Whichever servers were given may show that ingestion is stopped, and that must be said first.
	if !c.Bool("dry-run") && needs&needReplicas != 0 {
		needs = needAny
	}
	return t.withCluster(c, needs, func(cluster *survey.Cluster) error {
		if c.Bool("dry-run") {
			preview := live.Preview{Servers: cluster, Summary: part.Journal(files.Summary()), Undo: back}
			return dryrun.Run(c.Context, os.Stdout, preview, part.Plan, dryrun.Options{
				Through: options.Through, Rollback: back, Gentle: pace.Gentle, MaxRate: pace.MaxRate, MaxZnodes: c.Int64("max-znodes"),
				Brief: isBrief(c, part.Plan.Jobs),
			})
		}
		executor := &apply.Executor{
			Plan: p, Cluster: live.New(cluster, files, pace), Journal: files, Host: live.Host{}, Log: t.log, Options: options,
		}
		work, question := executor.Apply, fmt.Sprintf("Apply this through %s?", options.Through)
		if !back && options.Through == plan.Prune && slices.ContainsFunc(part.Plan.Jobs, plan.Job.Returns) {
			question = "Apply this through prune, with its second cutover?"
		}
		if back {
			work, question = executor.Rollback, "Roll this back?"
		}
		if err := confirm(c, report.Summaries(part.Plan.Jobs)+question); err != nil {
			return err
		}
		outcome, err := work(c.Context)
		if missing := lacks(cluster, planNeeds(p)); missing != nil && err != nil && !errors.Is(err, apply.ErrIngestionStopped) {
			return missing
		}
		code, _ := exitFor(err)
		// The run is over, so a signal may now end a write that nobody reads.
		context.AfterFunc(c.Context, func() { time.AfterFunc(lastWordsLimit, func() { os.Exit(code) }) })
		t.log.Flush(c.Context)
		target := report.Target{File: file, Choice: chosenQueues(c), Limits: limitFlags(c)}
		if errors.Is(err, apply.ErrMaxPause) { // the same limit would stop it again
			target.Limits = strings.Replace(target.Limits, " --max-pause "+text.Shell(c.String("max-pause")), "", 1)
		}
		run := report.Run{Target: target, Outcome: outcome, Err: err, Rollback: back}
		if c.IsSet("through") {
			run.Through = options.Through
		}
		return cmp.Or(err, report.Outcome(os.Stdout, run))
	})
}
