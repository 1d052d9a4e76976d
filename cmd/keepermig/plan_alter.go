package main

import (
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/planning/planner"
	"github.com/keepermig/keepermig/plan"
)

func newPlanAlter(t *terminal) *cli.Command {
	return t.command(spec{
		name: "alter", usage: "plan to change a queue's columns, format, glob or settings",
		about: "The queue keeps its progress. In the file, [HIDDEN] means the secret that the table has now.\n" +
			"To end on the same keeper_path, prune stops ingestion for seconds a second time.",
		example: "keepermig plan alter --table logs.events --ddl events.sql -o alter.json",
		exits:   planExits,
		flags: append(queueFlags("the queue"),
			&cli.StringFlag{Name: "ddl", Usage: "the new CREATE statement is in `FILE`, which apply reads again"},
			planFileFlag(), fullFlag()),
		run: t.planAlter,
	})
}

func (t *terminal) planAlter(c *cli.Context) error {
	queues, err := namedQueues(c)
	if err != nil {
		return err
	}
	file := strings.TrimSpace(c.String("ddl"))
	if err := planner.CheckDefinitionFile(file); err != nil {
		return err
	}
	return t.makePlan(c, needKeeper|needReplicas, func(cluster *survey.Cluster) (plan.Plan, error) {
		return planner.Alter(c.Context, cluster, queues, file)
	})
}
