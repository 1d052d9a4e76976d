package main

import (
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig"
	"github.com/keepermig/keepermig/plan"
)

func newPlanAlter(t *terminal) spec {
	return spec{
		name: "alter", usage: "plan to change a queue's columns, format, glob or settings",
		about: "The queue keeps its progress. Both definitions are run over real objects first, and must give " +
			"the same rows. In the file, [HIDDEN] means the secret that the table has now. " +
			"To end on the same keeper_path, prune stops ingestion for seconds a second time.",
		example: "keepermig plan alter --table logs.events --ddl events.sql -o alter.json",
		exits:   planExits,
		flags: append(append(queueFlags("the queue"), vouchFlags(plan.AcceptRowChanges, plan.KeysRise)...),
			&cli.StringFlag{Name: "ddl", Usage: "the new CREATE statement is in `FILE`, which apply reads again"},
			planFileFlag(), fullFlag()),
		run: t.planAlter,
	}
}

func (t *terminal) planAlter(c *cli.Context) error {
	if _, err := namedQueues(c); err != nil {
		return err
	}
	return t.makePlan(c, func(cluster *keepermig.Cluster) (plan.Plan, error) {
		return cluster.PlanAlteration(c.Context, queuesOf(c), strings.TrimSpace(c.String("ddl")), vouchesOf(c)...)
	})
}
