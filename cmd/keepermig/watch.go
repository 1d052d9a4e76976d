package main

import (
	"context"
	"net"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/survey"
	"github.com/keepermig/keepermig/internal/tree"
	"github.com/keepermig/keepermig/internal/watch"
	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

func newWatch(t *terminal) *cli.Command {
	return t.command(spec{
		name: "watch", usage: "scan again and again, and serve the result to Prometheus",
		about:   "It only reads, lists no directory above 100,000 znodes, and outlives outages.",
		example: "keepermig watch --listen 127.0.0.1:9364",
		exits:   []int{exitDone, exitFailed, exitUsage},
		flags: append(scopeFlags(),
			&cli.StringFlag{Name: "listen", Value: "127.0.0.1:9364", Usage: "serve /metrics at `ADDRESS`"},
			&cli.DurationFlag{Name: "interval", Value: time.Minute, Usage: "rest for `TIME` between scans"}),
		run: t.watch,
	})
}

func (t *terminal) watch(c *cli.Context) error {
	scope, err := scopeOptions(c)
	if err != nil {
		return err
	}
	if scope.Depth = tree.Glance; c.Duration("interval") <= 0 {
		return plan.BadInput("--interval must be above zero")
	}
	watcher, servers := watch.New(), connection(c)
	servers.Observe = watcher.Observe
	return t.withServers(c, servers, needKeeper, func(cluster *survey.Cluster) error {
		listener, err := net.Listen("tcp", c.String("listen"))
		if err != nil {
			return plan.BadInput("--listen: %w", err)
		}
		return watcher.Run(c.Context, listener, c.Duration("interval"), t.log, func(ctx context.Context) (s3queue.Survey, error) {
			return cluster.Survey(ctx, scope.Everything())
		})
	})
}
