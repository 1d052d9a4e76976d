package main

import (
	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig"
	"github.com/keepermig/keepermig/plan"
)

func newPlanRestore(t *terminal) spec {
	return spec{
		name: "restore", usage: "plan to write a backup back",
		about: "It brings back a tree that is gone, or what a clean-up removed. It never overwrites a live " +
			"tree. An orphan's backup opens its fenced skeleton again, with the tables detached first. " +
			"A migration's backup, and any that goes to another Keeper or path, is fenced without --open.",
		example: "keepermig plan restore --from events.backup -o restore.json",
		exits:   planExits,
		flags: []cli.Flag{
			&cli.StringFlag{Name: "from", Usage: "the `BACKUP` file"},
			&cli.StringFlag{Name: "to", Usage: "restore onto the Keeper that ClickHouse calls `NAME`"},
			&cli.StringFlag{Name: "to-path", Usage: "restore at `PATH`"},
			&cli.BoolFlag{Name: "open", Usage: "let tables read from the restored tree"},
			&cli.StringSliceFlag{Name: "forget-host", Usage: "take the server `HOST` to be gone for good"},
			planFileFlag(),
		},
		run: t.planRestore,
	}
}

func (t *terminal) planRestore(c *cli.Context) error {
	return t.makePlan(c, func(cluster *keepermig.Cluster) (plan.Plan, error) {
		return cluster.PlanRestore(c.Context, keepermig.Restore{
			From: c.String("from"), To: c.String("to"), ToPath: c.String("to-path"), Open: c.Bool("open"),
			ForgetHosts: c.StringSlice("forget-host"),
		})
	})
}
