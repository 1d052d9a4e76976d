package main

import (
	"cmp"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/diagnosis/why"
	"github.com/keepermig/keepermig/internal/show/report"
)

func newWhy(t *terminal) spec {
	return spec{
		name: "why", usage: "tell what has become of a file, and what mends it",
		about: "It takes keys, and s3:// or HTTP URLs. The state is processed, outside-glob, under-watermark, " +
			"failed, processing, unread, not-in-bucket or unknown; all of them exit 0.",
		example:  "keepermig why --table logs.events s3://logs/in/2026-12-01.csv",
		argument: "KEY...",
		exits:    []int{exitDone, exitFailed, exitUsage, exitRefused},
		flags:    append(queueFlags("the queue"), formatFlag(asJSON)),
		run:      t.why,
	}
}

func (t *terminal) why(c *cli.Context) error {
	queues, tableErr := namedQueues(c)
	format, formatErr := formatOf(c)
	if err := cmp.Or(tableErr, formatErr, why.CheckKeys(c.Args().Slice())); err != nil {
		return err
	}
	return t.withServers(c, survey.NeedBoth, func(cluster *survey.Cluster) error {
		r, err := why.Ask(c.Context, cluster, queues, c.Args().Slice())
		switch {
		case err != nil:
			return err
		case format == asJSON:
			return report.JSON(os.Stdout, r)
		}
		return report.Why(stdout(), r)
	})
}
