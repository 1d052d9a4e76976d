package main

import (
	"context"
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/internal/show/report"
	"github.com/keepermig/keepermig/internal/show/watch"
)

func newWatch(t *terminal) spec {
	return spec{
		name: "watch", usage: "scan again and again, and serve the result to Prometheus",
		about: "It only reads, and outlives outages. A scan lists no bucket, and no directory above 100,000 " +
			"znodes. With --lag-interval it also lists both, as keepermig lag does.",
		example: "keepermig watch --listen 127.0.0.1:9364 --lag-interval 5m",
		exits:   []int{exitDone, exitFailed, exitUsage},
		flags: append(scopeFlags(),
			&cli.StringFlag{Name: "listen", Value: "127.0.0.1:9364", Usage: "serve /metrics at `ADDRESS`"},
			durationFlag("interval", time.Minute, "rest for `TIME` between scans"),
			durationFlag("lag-interval", 0, "also measure the lag, with `TIME` between listings"),
			durationFlag("late-keys-interval", 6*time.Hour, "list a large ordered queue's whole bucket every `TIME`")),
		run: t.watch,
	}
}

func (t *terminal) watch(c *cli.Context) error {
	if err := aboveZero("interval", c.Duration("interval")); err != nil {
		return err
	}
	scope := survey.Scope{
		Choice: chosenQueues(c), Roots: c.StringSlice("path"), Criteria: criteriaOf(c),
		Depth: tree.Glance, Checkup: survey.CheckCaches, GoesOnWithout: true,
	}
	if c.IsSet("late-keys-interval") && c.Duration("lag-interval") == 0 {
		return fault.BadInput("--late-keys-interval needs --lag-interval")
	}
	needs := survey.NeedKeeper
	if c.Duration("lag-interval") > 0 {
		needs = survey.NeedBoth
	}
	watcher := watch.New()
	return t.withObservedServers(c, needs, watcher.Observe, func(cluster *survey.Cluster) error {
		listener, err := net.Listen("tcp", c.String("listen"))
		if err != nil {
			return fault.BadInput("--listen: %w", err)
		}
		watcher.Every(c.Duration("interval"), "scan", func(ctx context.Context) (prometheus.Gatherer, error) {
			s, err := cluster.Survey(ctx, scope.Everything())
			return report.Metrics(s), err
		})
		if interval := c.Duration("lag-interval"); interval > 0 {
			request := lag.Request{Choice: scope.Choice, LateKeysEvery: c.Duration("late-keys-interval")}
			watcher.Every(interval, "lag_scan", func(ctx context.Context) (prometheus.Gatherer, error) {
				r, err := lag.Measure(ctx, cluster, request)
				if err == nil {
					request.Earlier = r
				}
				return report.LagMetrics(r), err
			})
		}
		return watcher.Run(c.Context, listener, t.log)
	})
}
