package main

import (
	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig"
	"github.com/keepermig/keepermig/internal/show/report"
	"github.com/keepermig/keepermig/plan"
)

func newPlan(t *terminal) spec {
	return spec{
		name: "plan", usage: "work out a change and save it for apply; changes nothing",
		example: "keepermig plan migrate --table logs.events --to aux -o move.json",
		exits:   planExits,
		subcommands: []spec{
			newPlanMigrate(t), newPlanAlter(t), newPlanClean(t), newPlanRetry(t), newPlanReplay(t), newPlanSkip(t),
			newPlanRestore(t),
		},
	}
}

var planExits = []int{exitDone, exitFailed, exitUsage, exitRefused}

func outputFlag(usage string) cli.Flag {
	return &cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: usage}
}

func planFileFlag() cli.Flag { return outputFlag("save the plan as `PLAN`; without it, only print it") }

// makePlan prints the plan that build makes, and saves it if asked.
func (t *terminal) makePlan(c *cli.Context, build func(*keepermig.Cluster) (plan.Plan, error)) error {
	return t.withCluster(c, func(cluster *keepermig.Cluster) error {
		p, err := build(cluster)
		var kept string
		if err == nil && c.String("output") != "" {
			_, kept, err = keepermig.Save(p, c.String("output"))
		}
		if err != nil {
			return err
		}
		if kept != "" {
			t.log.Warnf("the earlier plan of that name is now %s, with its journal and backups", kept)
		}
		return report.Plan(stdout(), p, c.String("output"), isBrief(c, p.Jobs))
	})
}
