package main

import (
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/diagnosis/pressure"
	"github.com/keepermig/keepermig/internal/run/planfile"
	"github.com/keepermig/keepermig/internal/show/report"
)

func newDiagnose(t *terminal) spec {
	return spec{
		name: "diagnose", usage: "tell whether the queues lag, and whether Keeper is the cause",
		about: "It reads system.metric_log, or with --live samples the servers each second. It also measures " +
			"each queue's lag. The verdict is keeper-pressure, not-keeper, healthy or not-enough-data; all " +
			"four exit 0.",
		example: "keepermig diagnose --since 6h --format html > report.html",
		exits:   []int{exitDone, exitFailed, exitUsage, exitRefused},
		flags: []cli.Flag{
			durationFlag("since", time.Hour, "read the last `TIME` of the log"),
			durationFlag("live", 0, "sample for `TIME` instead"),
			&cli.StringFlag{Name: "plan", Usage: "compare before and after the cutover of `PLAN`"},
			formatFlag(asJSON, asHTML), noListingFlag(),
		},
		run: t.diagnose,
	}
}

func diagnoseOptions(c *cli.Context) (pressure.Request, error) {
	r := pressure.Request{Since: c.Duration("since"), Live: c.Duration("live"), NoListing: c.Bool("no-listing")}
	switch {
	case c.IsSet("live") && (c.IsSet("since") || c.IsSet("plan")):
		return r, fault.BadInput("--live cannot go with --since or --plan, which read the log")
	case c.IsSet("live") && (r.Live < 3*time.Second || r.Live > time.Hour):
		return r, fault.BadInput("--live takes from 3s to 1h; 30s tells a spike from saturation")
	case r.Since < time.Second || r.Since > 90*24*time.Hour:
		return r, fault.BadInput("--since takes from 1s to 90d")
	case c.IsSet("live"):
		r.Since = 0
	case c.IsSet("plan"):
		p, err := planfile.Load(c.String("plan"))
		r.Plan = &p
		return r, err
	}
	return r, nil
}

func (t *terminal) diagnose(c *cli.Context) error {
	t.target.File = c.String("plan")
	format, err := formatOf(c)
	if err != nil {
		return err
	}
	request, err := diagnoseOptions(c)
	if err != nil {
		return err
	}
	return t.withServers(c, survey.NeedReplicas, func(cluster *survey.Cluster) error {
		if request.Live > 0 {
			t.log.Infof("sampling for %s", request.Live)
		}
		d, err := pressure.Diagnose(c.Context, cluster, request)
		switch {
		case err != nil:
			return err
		case format == asJSON:
			return report.JSON(os.Stdout, d)
		case format == asHTML:
			return report.DiagnosisHTML(os.Stdout, d)
		}
		return report.Diagnosis(stdout(), d)
	})
}
