package main

import "github.com/urfave/cli/v2"

func newRollback(t *terminal) *cli.Command {
	return t.command(spec{
		name: "rollback", argument: "PLAN", usage: "undo a migration, from any point before prune",
		about: "After the cutover it stops ingestion for seconds and carries back the files read meanwhile.\n" +
			"It ends by removing the successors, the copy and the pins. The plan can be applied again.",
		example: "keepermig rollback move.json --dry-run",
		exits:   runExits,
		flags:   runFlags(),
		run:     func(c *cli.Context) error { return t.execute(c, true) },
	})
}
