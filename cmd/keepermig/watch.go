package main

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/internal/show/report"
	"github.com/keepermig/keepermig/internal/show/watch"
	"github.com/keepermig/keepermig/s3queue"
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
		watcher.Every(c.Duration("interval"), "scan", scanner(cluster, scope.Everything()))
		if interval := c.Duration("lag-interval"); interval > 0 {
			request := lag.Request{Choice: scope.Choice, LateKeysEvery: c.Duration("late-keys-interval")}
			watcher.Every(interval, "lag_scan", func(ctx context.Context) (prometheus.Gatherer, error) {
				r, err := lag.Measure(ctx, cluster, request)
				if err != nil {
					return nil, err
				}
				request.Earlier = r
				return report.LagMetrics(r), nil
			})
		}
		return watcher.Run(c.Context, listener, t.log)
	})
}

// scanner gives fresh figures for what it can see. For the trees of a Keeper that does not answer it keeps the last
// ones, and counts the scan as failed.
func scanner(cluster *survey.Cluster, scope survey.Scope) watch.Look {
	var last []s3queue.Queue
	return func(ctx context.Context) (prometheus.Gatherer, error) {
		s, err := cluster.Survey(ctx, scope)
		if err != nil {
			return nil, err
		}
		isUnseen := func(q s3queue.Queue) bool { return slices.Contains(s.SilentKeepers, q.Keeper) }
		s.Queues = slices.DeleteFunc(s.Queues, isUnseen)
		for _, q := range last {
			if isUnseen(q) {
				s.Queues = append(s.Queues, q)
			}
		}
		if last = s.Queues; len(s.SilentKeepers) > 0 {
			err = fmt.Errorf("the Keeper %s does not answer", strings.Join(s.SilentKeepers, " and "))
		}
		return report.Metrics(s), err
	}
}
