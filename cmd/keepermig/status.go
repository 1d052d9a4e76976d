package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/internal/run/live"
	"github.com/keepermig/keepermig/internal/run/planfile"
	"github.com/keepermig/keepermig/internal/show/report"
	"github.com/keepermig/keepermig/keeper"
)

func newStatus(t *terminal) spec {
	return spec{
		name: "status", argument: "PLAN", usage: "show how far a plan has come, and whether ingestion runs",
		about: "The answer comes from the cluster, so it is right on any machine that has the plan file. Without " +
			"the plan's .run directory, a queue that was rolled back shows as not-started.",
		example: "keepermig status move.json",
		exits:   []int{exitDone, exitFailed, exitUsage, exitRefused, exitIngestionStopped},
		flags:   append(queueFlags("only the queue"), formatFlag(asJSON), fullFlag()),
		run:     t.status,
	}
}

func (t *terminal) status(c *cli.Context) error {
	format, err := formatOf(c)
	if err != nil {
		return err
	}
	status, err := t.readStatus(c)
	if err != nil {
		return err
	}
	var jobs []plan.Job
	var stopped []string
	for _, job := range status.Jobs {
		if jobs = append(jobs, job.Job); job.IsStopped() {
			stopped = append(stopped, job.Queue)
		}
	}
	if format == asJSON {
		err = report.JSON(os.Stdout, status)
	} else {
		err = report.Status(stdout(), status, isBrief(c, jobs))
	}
	if len(stopped) > 0 {
		return fmt.Errorf("%w: %s", errSeenStopped, text.Some(slices.Compact(stopped), 5))
	}
	return err
}

func (t *terminal) readStatus(c *cli.Context) (status apply.Status, err error) {
	p, part, err := t.loadPart(c)
	if err != nil {
		return status, err
	}
	err = t.withServers(c, live.Needs(p), func(cluster *survey.Cluster) (err error) {
		files := live.NewFiles(planfile.RunDir(c.Args().First()), p)
		status, err = apply.ReadStatus(c.Context, live.New(cluster, files, keeper.Pace{}),
			part.Journal(files.Summary()), part.Plan)
		return err
	})
	var stages []plan.Stage
	for _, job := range status.Jobs {
		stages = append(stages, job.Heading())
	}
	status.Next = t.target.Next(stages)
	return status, err
}
