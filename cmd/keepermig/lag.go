package main

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/base/fault"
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
		about: "It lists each queue's bucket, and compares that with Keeper. The state is current, behind, paused, " +
			"stalled or unknown. Each exits 0, unless --fail-on-age (for waiting files) or --fail-on (for failed " +
			"files and other findings) says otherwise.",
		example: "keepermig lag --table 'logs.*' --fail-on-age 15m",
		exits:   []int{exitDone, exitFailed, exitUsage, exitRefused, exitFindings},
		flags: append(queueFlags("only the queue"), formatFlag(asJSON, asPrometheus), noListingFlag(),
			durationFlag("fail-on-age", 0, "exit 4 if a file has waited for `TIME`, or may have"), failOnFlag(),
			&cli.BoolFlag{Name: "late-keys", Usage: "list all of a large ordered queue's bucket, to find late keys"}),
		run: t.lag,
	}
}

func (t *terminal) lag(c *cli.Context) error {
	format, formatErr := formatOf(c)
	failOn, failOnErr := failOnOf(c)
	if err := cmp.Or(formatErr, failOnErr); err != nil {
		return err
	}
	request := lag.Request{
		Choice: chosenQueues(c), NoListing: c.Bool("no-listing"), LateKeys: c.Bool("late-keys"),
		AllFindings: failOn != "",
	}
	if request.NoListing && request.LateKeys {
		return fault.BadInput("--late-keys needs a listing, so it cannot go with --no-listing")
	}
	return t.withServers(c, survey.NeedBoth, func(cluster *survey.Cluster) error {
		r, err := lag.Measure(c.Context, cluster, request)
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
		if count := r.Count(failOn); failOn != "" && count > 0 {
			return fmt.Errorf("%w %s: %d", errFindings, failOn, count)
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
