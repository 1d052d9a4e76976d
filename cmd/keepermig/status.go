package main

import (
	"cmp"
	"os"

	"github.com/urfave/cli/v2"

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
		about:   "The answer comes from the cluster, so it is right on any machine that has the plan file.",
		example: "keepermig status move.json",
		exits:   []int{exitDone, exitFailed, exitUsage, exitRefused},
		flags:   append(queueFlags("only the queue"), formatFlag("table or json"), fullFlag()),
		run:     t.status,
	}
}

func (t *terminal) status(c *cli.Context) error {
	file := c.Args().First()
	format, formatErr := formatOf(c, asJSON)
	p, part, err := t.loadPart(c)
	if err := cmp.Or(formatErr, err); err != nil {
		return err
	}
	return t.withServers(c, live.Needs(p), func(cluster *survey.Cluster) error {
		files := live.NewFiles(planfile.RunDir(file), p)
		status, err := apply.ReadStatus(c.Context, live.New(cluster, files, keeper.Pace{}),
			part.Journal(files.Summary()), part.Plan)
		if err != nil {
			return err
		}
		var stages []plan.Stage
		for _, job := range status.Jobs {
			stages = append(stages, job.Heading())
		}
		status.Next = t.target.Next(stages)
		if format == asJSON {
			return report.JSON(os.Stdout, status)
		}
		return report.Status(stdout(), status, isBrief(c, part.Plan.Jobs))
	})
}
