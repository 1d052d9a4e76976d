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
	"github.com/keepermig/keepermig/plan"
)

func noListingFlag() cli.Flag {
	return &cli.BoolFlag{Name: "no-listing", DisableDefaultText: true, Usage: "send no request to a bucket"}
}

func newLag(t *terminal) *cli.Command {
	return t.command(spec{
		name: "lag", usage: "tell how far behind each queue is, and why",
		about: "It lists each queue's bucket through ClickHouse, and holds that against Keeper. The state is\n" +
			"current, behind, stalled or unknown; all four exit 0 without --fail-on-age.",
		example: "keepermig lag --table 'logs.*' --fail-on-age 15m",
		exits:   []int{exitDone, exitFailed, exitUsage, exitRefused, exitFindings},
		flags: append(queueFlags("only the queue"), formatFlag("table, json or prometheus"), noListingFlag(),
			&cli.DurationFlag{Name: "fail-on-age", DefaultText: "off", Usage: "exit 4 if a file has waited for `TIME`, or may have"}),
		run: t.lag,
	})
}

func (t *terminal) lag(c *cli.Context) error {
	format, err := wordOf(c, "format", "table", "json", "prometheus")
	if err != nil {
		return err
	}
	if c.Duration("fail-on-age") < 0 {
		return plan.BadInput("--fail-on-age cannot be negative")
	}
	return t.withCluster(c, needKeeper|needReplicas, func(cluster *survey.Cluster) error {
		r, err := lag.Measure(c.Context, cluster, lag.Request{Choice: chosenQueues(c), NoListing: c.Bool("no-listing")})
		switch {
		case err != nil:
			return err
		case format == "json":
			err = report.JSON(os.Stdout, r)
		case format == "prometheus":
			err = report.Prometheus(os.Stdout, report.LagMetrics(r))
		default:
			err = report.Lag(os.Stdout, r, palette())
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
	return fmt.Errorf("%w %s: %s", errOverdue, age, text.Some(names, 5))
}
