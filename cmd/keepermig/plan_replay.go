package main

import (
	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig"
	"github.com/keepermig/keepermig/plan"
)

func newPlanReplay(t *terminal) spec {
	return spec{
		name: "replay", usage: "plan to have some files read once more",
		about: "Their rows arrive a second time, unless you delete them first. The queue stops for seconds. " +
			"An ordered queue can replay only the last files under each watermark.",
		example: "keepermig plan replay --table logs.events --match 'in/2026-12-01/**' -o replay.json",
		exits:   planExits,
		flags: append(append(queueFlags("the queue"), vouchFlags(plan.NewContent)...),
			matchFlag(), planFileFlag(), fullFlag()),
		run: t.planReplay,
	}
}

func (t *terminal) planReplay(c *cli.Context) error {
	return t.makePlan(c, func(cluster *keepermig.Cluster) (plan.Plan, error) {
		return cluster.PlanReplay(c.Context, queuesOf(c), c.String("match"), vouchesOf(c)...)
	})
}
