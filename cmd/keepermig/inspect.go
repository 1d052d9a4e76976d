package main

import (
	"cmp"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/internal/show/report"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

func scopeFlags() []cli.Flag {
	return append(queueFlags("only the queue"),
		&cli.StringSliceFlag{Name: "path", Usage: "search for trees under `PATH`, or KEEPER:PATH"},
		&cli.DurationFlag{Name: "older-than", Value: plan.DefaultOlderThan, Usage: "an orphan has been still for `TIME`"},
	)
}

func scopeOptions(c *cli.Context) (survey.Scope, error) {
	criteria := s3queue.Criteria{OlderThan: c.Duration("older-than"), Named: c.StringSlice("path"), ForgetHosts: c.StringSlice("forget-host")}
	if criteria.OlderThan < 0 {
		return survey.Scope{}, plan.BadInput("--older-than cannot be negative")
	}
	return survey.Scope{Choice: chosenQueues(c), Roots: c.StringSlice("path"), Criteria: criteria}, nil
}

func newInspect(t *terminal) *cli.Command {
	return t.command(spec{
		name: "inspect", usage: "show every queue's tree, heaviest first, and what is wrong with it",
		about: "Counts are exact. Sizes, and the oldest and newest file, come from a sample of a large\n" +
			"tree unless --exact is given. With Keeper alone it cannot tell who owns a tree.",
		example: "keepermig inspect --clickhouse clickhouse://ch-1:9000 --keeper zk-1:2181",
		exits:   []int{exitDone, exitFailed, exitUsage, exitRefused, exitFindings},
		flags: append(scopeFlags(), formatFlag("table, json, prometheus or html"), noListingFlag(),
			&cli.StringFlag{Name: "fail-on", Usage: "exit 4 on a finding of `SEVERITY` or above: warning or error"},
			&cli.BoolFlag{Name: "exact", DisableDefaultText: true, Usage: "read every payload"}),
		run: t.inspect,
	})
}

func (t *terminal) inspect(c *cli.Context) error {
	format, formatErr := wordOf(c, "format", "table", "json", "prometheus", "html")
	failOn, failOnErr := wordOf(c, "fail-on", "", s3queue.Warning, s3queue.Error)
	scope, scopeErr := scopeOptions(c)
	if err := cmp.Or(formatErr, failOnErr, scopeErr); err != nil {
		return err
	}
	if scope.Depth = tree.Sample; c.Bool("exact") {
		scope.Depth = tree.Exact
	}
	if scope.Checkup = survey.CheckBuckets; c.Bool("no-listing") {
		scope.Checkup = survey.CheckCaches
	}
	return t.withCluster(c, needKeeper, func(cluster *survey.Cluster) error {
		cluster.SetPace(keeper.Pace{Gentle: c.Bool("exact")})
		s, err := cluster.Survey(c.Context, scope.Everything())
		if err != nil {
			return err
		}
		switch format {
		case "json":
			err = report.JSON(os.Stdout, s)
		case "prometheus":
			err = report.Prometheus(os.Stdout, report.Metrics(s))
		case "html":
			err = inspectHTML(c, cluster, s)
		default:
			err = report.Inspect(os.Stdout, s, palette())
		}
		if count := s.Count(failOn); err == nil && failOn != "" && count > 0 {
			return fmt.Errorf("%w %s: %d", errFindings, failOn, count)
		}
		return err
	})
}

// inspectHTML opens the page with the lag of the survey's queues.
func inspectHTML(c *cli.Context, cluster *survey.Cluster, s s3queue.Survey) error {
	if len(cluster.Replicas) == 0 {
		return report.InspectHTML(os.Stdout, s, nil)
	}
	r, err := lag.Measure(c.Context, cluster, lag.Request{Choice: chosenQueues(c), Trees: treesOf(s), NoListing: c.Bool("no-listing")})
	if err != nil {
		s.Notes = append(s.Notes, "The queues' lag was not measured: "+err.Error())
	}
	return report.InspectHTML(os.Stdout, s, r.Queues)
}

func treesOf(s s3queue.Survey) []s3queue.Location {
	trees := []s3queue.Location{}
	for _, q := range s.Queues {
		trees = append(trees, q.Location)
	}
	return trees
}
