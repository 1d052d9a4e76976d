package main

import (
	"cmp"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/planning/planner"
	"github.com/keepermig/keepermig/plan"
)

func newPlanRetry(t *terminal) *cli.Command {
	return t.command(spec{
		name: "retry", usage: "plan to have failed files read again",
		about:   "Mend the objects first. The queue stops for seconds, because only a reload makes a server\nforget a failure.",
		example: "keepermig plan retry --table logs.events --match '*.csv' -o retry.json",
		exits:   planExits,
		flags:   append(queueFlags("the queue"), matchFlag(), planFileFlag(), fullFlag()),
		run:     t.planRetry,
	})
}

func (t *terminal) planRetry(c *cli.Context) error {
	queues, tableErr := namedQueues(c)
	glob, globErr := chosenGlob(c)
	if err := cmp.Or(tableErr, globErr); err != nil {
		return err
	}
	return t.makePlan(c, needKeeper|needReplicas, func(cluster *survey.Cluster) (plan.Plan, error) {
		return planner.Retry(c.Context, cluster, queues, glob)
	})
}
