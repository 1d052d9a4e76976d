package main

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/internal/show/report"
)

func noListingFlag() cli.Flag {
	return &cli.BoolFlag{Name: "no-listing", Usage: "send no request to a bucket"}
}

func newLag(t *terminal) spec {
	return spec{
		name: "lag", usage: "tell how far behind each queue is, and why",
		about: "It lists each queue's bucket through ClickHouse, and holds that against Keeper. The state is " +
			"current, behind, stalled or unknown; all four exit 0 without --fail-on-age.",
		example: "keepermig lag --table 'logs.*' --fail-on-age 15m",
		exits:   []int{exitDone, exitFailed, exitUsage, exitRefused, exitFindings},
		flags: append(queueFlags("only the queue"), formatFlag("table, json or prometheus"), noListingFlag(),
			durationFlag("fail-on-age", 0, "exit 4 if a file has waited for `TIME`, or may have")),
		run: t.lag,
	}
}

func (t *terminal) lag(c *cli.Context) error {
	format, err := formatOf(c, asJSON, asPrometheus)
	if err != nil {
		return err
	}
	return t.withServers(c, survey.NeedBoth, func(cluster *survey.Cluster) error {
		r, err := lag.Measure(c.Context, cluster, lag.Request{Choice: chosenQueues(c), NoListing: c.Bool("no-listing")})
		switch {
		case err != nil:
			return err
		case format == asJSON:
			err = report.JSON(os.Stdout, r)
		case format == asPrometheus:
			err = report.Prometheus(os.Stdout, report.LagMetrics(r))
		default:
			err = report.Lag(stdout(), r)
		}
		if !c.IsSet("fail-on-age") {
			return err
		}
		return cmp.Or(overdue(r, c.Duration("fail-on-age")), err)
	})
}

func overdue(r lag.Report, age time.Duration) error {
	var names []string
	for _, q := range r.Queues {
		if q.IsOverdue(age) {
			names = append(names, fmt.Sprintf("%s (%s)", q.Label, q.State))
		}
	}
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("%w %s: %s", errOverdue, text.TypedDuration(age), text.Some(names, 5))
}
