package main

import (
	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig"
	"github.com/keepermig/keepermig/internal/plan"
)

var backward = direction{
	isRollback: true, work: (*keepermig.Cluster).Rollback,
	question: func([]plan.Job, plan.Phase) string { return "Roll this back?" },
}

func newRollback(t *terminal) spec {
	return spec{
		name: "rollback", argument: "PLAN", usage: "undo a migration or an alteration, from any point before prune",
		about: "After the cutover it stops ingestion for seconds and carries back the files read meanwhile. " +
			"It ends by removing the successors, the copy and the pins. The plan can be applied again.",
		example: "keepermig rollback move.json --dry-run",
		exits:   runExits,
		flags:   runFlags(plan.AcceptRowChanges, plan.KeysRise),
		run:     func(c *cli.Context) error { return t.execute(c, backward) },
	}
}
