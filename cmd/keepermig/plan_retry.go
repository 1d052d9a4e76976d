package main

import (
	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig"
	"github.com/keepermig/keepermig/plan"
)

func newPlanRetry(t *terminal) spec {
	return spec{
		name: "retry", usage: "plan to have failed files read again",
		about: "Mend the objects first. The queue stops for seconds, " +
			"because only a reload makes a server forget a failure.",
		example: "keepermig plan retry --table logs.events --match '*.csv' -o retry.json",
		exits:   planExits,
		flags: append(append(queueFlags("the queue"), vouchFlags(plan.AcceptRepeatedRows)...),
			matchFlag(), planFileFlag(), fullFlag()),
		run: t.planRetry,
	}
}

func (t *terminal) planRetry(c *cli.Context) error {
	return t.makePlan(c, func(cluster *keepermig.Cluster) (plan.Plan, error) {
		return cluster.PlanRetry(c.Context, queuesOf(c), c.String("match"), vouchesOf(c)...)
	})
}
