package main

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/internal/show/report"
	"github.com/keepermig/keepermig/s3queue"
)

func scopeFlags() []cli.Flag {
	return append(queueFlags("only the queue"),
		&cli.StringSliceFlag{Name: "path", Usage: "search for trees under `PATH`, or KEEPER:PATH"},
		durationFlag("older-than", s3queue.OrphanAge, "call a tree an orphan only if it has not changed for `TIME`"),
	)
}

func criteriaOf(c *cli.Context) s3queue.Criteria {
	return s3queue.Criteria{
		OlderThan: c.Duration("older-than"), Named: c.StringSlice("path"), ForgetHosts: c.StringSlice("forget-host"),
	}
}

func failOnFlag() cli.Flag {
	return newWordFlag("fail-on", "exit 4 on a finding of `SEVERITY` or above", s3queue.Warning, s3queue.Error)
}

func failOnOf(c *cli.Context) (s3queue.Severity, error) {
	return wordOf[s3queue.Severity](c, "fail-on")
}

func newInspect(t *terminal) spec {
	return spec{
		name: "inspect", usage: "show every queue's tree, heaviest first, and what is wrong with it",
		about: "Counts are exact. Sizes, and the oldest and newest file, come from a sample of a large " +
			"tree unless --exact is given. With Keeper alone it cannot tell who owns a tree.",
		example: "keepermig inspect --clickhouse clickhouse://ch-1:9000 --keeper zk-1:2181",
		exits:   []int{exitDone, exitFailed, exitUsage, exitRefused, exitFindings},
		flags: append(scopeFlags(), formatFlag(asJSON, asPrometheus, asHTML), noListingFlag(),
			failOnFlag(),
			&cli.BoolFlag{Name: "exact", Usage: "read every payload"}),
		run: t.inspect,
	}
}

func (t *terminal) inspect(c *cli.Context) error {
	format, formatErr := formatOf(c)
	failOn, failOnErr := failOnOf(c)
	if err := cmp.Or(formatErr, failOnErr); err != nil {
		return err
	}
	return t.withCluster(c, func(cluster *keepermig.Cluster) error {
		s, err := cluster.Survey(c.Context, keepermig.SurveyOptions{
			Queues: queuesOf(c), Paths: c.StringSlice("path"), Exact: c.Bool("exact"), NoListing: c.Bool("no-listing"),
			OlderThan: max(c.Duration("older-than"), time.Nanosecond), // zero would mean the default
		})
		if err != nil {
			return err
		}
		switch format {
		case asJSON:
			err = report.JSON(os.Stdout, s)
		case asPrometheus:
			err = report.Prometheus(os.Stdout, report.Metrics(s))
		case asHTML:
			err = t.inspectHTML(c, s)
		default:
			err = report.Inspect(stdout(), s)
		}
		// Findings outweigh a failed write, or a pipe that is closed early would hide them.
		if count := s.Count(failOn); failOn != "" && count > 0 {
			return fmt.Errorf("%w %s: %d", errFindings, failOn, count)
		}
		return err
	})
}

// inspectHTML opens the page with the lag of the survey's queues.
func (t *terminal) inspectHTML(c *cli.Context, s s3queue.Survey) error {
	if len(s.Replicas) == 0 {
		return report.InspectHTML(os.Stdout, s, nil)
	}
	return t.withServers(c, survey.NeedBoth, func(cluster *survey.Cluster) error {
		request := lag.Request{Choice: chosenQueues(c), Trees: treesOf(s), NoListing: c.Bool("no-listing")}
		r, err := lag.Measure(c.Context, cluster, request)
		if err != nil {
			s.Notes = append(s.Notes, text.Hintf("The queues' lag was not measured: %v", err))
		}
		return report.InspectHTML(os.Stdout, s, r.Queues)
	})
}

func treesOf(s s3queue.Survey) []s3queue.Location {
	trees := []s3queue.Location{}
	for _, q := range s.Queues {
		trees = append(trees, q.Location)
	}
	return trees
}
