package main

import (
	"os"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/run/planfile"
	"github.com/keepermig/keepermig/internal/show/report"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/plan"
)

func newPlan(t *terminal) *cli.Command {
	return &cli.Command{
		Name: "plan", Usage: "work out a change and save it for apply; changes nothing",
		Description: "Example:\n  keepermig plan migrate --table logs.events --to aux -o move.json\n\n" + exitHelp(planExits...),
		Subcommands: []*cli.Command{
			newPlanMigrate(t), newPlanAlter(t), newPlanClean(t), newPlanRetry(t), newPlanReplay(t), newPlanSkip(t), newPlanRestore(t),
		},
		Action: needsCommand, OnUsageError: usageError, HideHelpCommand: true,
	}
}

var planExits = []int{exitDone, exitFailed, exitUsage, exitRefused}

func outputFlag(usage string) cli.Flag {
	return &cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: usage}
}

func planFileFlag() cli.Flag { return outputFlag("save the plan as `PLAN`; without it, only print it") }

// makePlan prints the plan that build makes, and saves it if asked.
func (t *terminal) makePlan(c *cli.Context, needs need, build func(*survey.Cluster) (plan.Plan, error)) error {
	return t.withCluster(c, needs, func(cluster *survey.Cluster) error {
		cluster.SetPace(keeper.Pace{Gentle: true})
		p, err := build(cluster)
		var kept string
		if err == nil && c.String("output") != "" {
			kept, err = planfile.Save(p, c.String("output"))
		}
		if err != nil {
			return err
		}
		if kept != "" {
			t.log.Warnf("the earlier plan of that name is now %s, with its journal and backups", kept)
		}
		return report.Plan(os.Stdout, p, c.String("output"), isBrief(c, p.Jobs))
	})
}
