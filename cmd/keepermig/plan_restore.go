package main

import (
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/planning/planner"
	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

func newPlanRestore(t *terminal) *cli.Command {
	return t.command(spec{
		name: "restore", usage: "plan to write a backup back",
		about: "It brings back a tree that is gone, or what a clean-up removed. It never overwrites a live\n" +
			"tree. An orphan's backup opens its fenced skeleton again, with the tables detached first.\n" +
			"A migration's backup, and any that goes to another Keeper or path, is fenced without --open.",
		example: "keepermig plan restore --from events.backup -o restore.json",
		exits:   planExits,
		flags: []cli.Flag{
			&cli.StringFlag{Name: "from", Usage: "the `BACKUP` file"},
			&cli.StringFlag{Name: "to", Usage: "restore onto the Keeper that ClickHouse calls `NAME`"},
			&cli.StringFlag{Name: "to-path", Usage: "restore at `PATH`"},
			&cli.BoolFlag{Name: "open", DisableDefaultText: true, Usage: "let tables read from the restored tree"},
			&cli.StringSliceFlag{Name: "forget-host", Usage: "take the server `HOST` to be gone for good"},
			planFileFlag(),
		},
		run: t.planRestore,
	})
}

func (t *terminal) planRestore(c *cli.Context) error {
	if c.String("from") == "" {
		return plan.BadInput("give --from BACKUP; a plan's backups are in PLAN.run/")
	}
	restoration, err := planner.ReadBackup(c.String("from"), c.Bool("open"))
	if to := (s3queue.Location{Keeper: strings.TrimSpace(c.String("to")), Path: strings.TrimSpace(c.String("to-path"))}); err == nil && to != (s3queue.Location{}) {
		restoration, err = planner.Elsewhere(restoration, to, c.Bool("open"))
	}
	if err != nil {
		return err
	}
	restoration.ForgetHosts = c.StringSlice("forget-host")
	return t.makePlan(c, needKeeper, func(cluster *survey.Cluster) (plan.Plan, error) {
		return planner.Restore(c.Context, cluster, restoration)
	})
}
