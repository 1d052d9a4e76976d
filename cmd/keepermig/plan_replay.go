package main

import (
	"cmp"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/planning/planner"
	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

func newPlanReplay(t *terminal) *cli.Command {
	return t.command(spec{
		name: "replay", usage: "plan to have some files read once more",
		about: "Their rows arrive a second time, unless you delete them first. The queue stops for seconds.\n" +
			"An ordered queue can replay only the last files under each watermark.",
		example: "keepermig plan replay --table logs.events --match 'in/2026-12-01/**' -o replay.json",
		exits:   planExits,
		flags:   append(queueFlags("the queue"), matchFlag(), planFileFlag(), fullFlag()),
		run:     t.planReplay,
	})
}

func (t *terminal) planReplay(c *cli.Context) error {
	if glob, err := chosenGlob(c); glob == "" && err == nil {
		return plan.BadInput("give --match GLOB; '**' means every file")
	}
	return t.planSelection(c, tree.Selection{Code: s3queue.Replay})
}

func (t *terminal) planSelection(c *cli.Context, wanted tree.Selection) error {
	queues, tableErr := namedQueues(c)
	glob, matchErr := chosenGlob(c)
	wanted.Glob = glob
	if err := cmp.Or(tableErr, matchErr); err != nil {
		return err
	}
	return t.makePlan(c, needKeeper|needReplicas, func(cluster *survey.Cluster) (plan.Plan, error) {
		return planner.Select(c.Context, cluster, queues, wanted)
	})
}
