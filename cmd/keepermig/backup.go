package main

import (
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/show/report"
	"github.com/keepermig/keepermig/keeper"
)

func newBackup(t *terminal) spec {
	return spec{
		name: "backup", usage: "write one queue's tree to a compressed, checksummed file",
		about: "The queue keeps running. Files that it reads after the backup are read again if the backup is ever " +
			"restored.",
		example: "keepermig backup --table logs.events -o events.backup",
		exits:   planExits,
		flags: append(slices.Concat(paceFlags(), queueFlags("the one queue")),
			&cli.StringFlag{Name: "path", Usage: "or the tree at `PATH`, or KEEPER:PATH"},
			outputFlag("write to `BACKUP`, which must not exist")),
		run: t.backup,
	}
}

func (t *terminal) backup(c *cli.Context) error {
	tables, path, file := chosenQueues(c), c.String("path"), c.String("output")
	fullPace, maxRate, err := paceOf(c)
	switch _, statErr := os.Lstat(file); {
	case err != nil:
		return err
	case (len(tables.Tables) == 0) == (path == "") || (path != "" && !tables.IsAll()) || file == "":
		return fault.BadInput("give one --table DB.TABLE or --path PATH, and -o BACKUP")
	case statErr == nil:
		return fault.BadInput("%s exists, and a backup is never replaced; choose another name for -o", file)
	}
	return t.withServers(c, survey.NeedKeeper, func(cluster *survey.Cluster) error {
		q, err := cluster.One(c.Context, tables, path)
		if err != nil {
			return err
		}
		source, err := cluster.Tree(c.Context, q)
		if err != nil {
			return err
		}
		cluster.SetPace(keeper.Pace{Gentle: !fullPace, MaxRate: maxRate, Explain: func(why string) {
			t.log.Infof("%s", why)
		}})
		progress, end := t.log.Bar("backup", q.Znodes)
		backup, err := source.BackUp(c.Context,
			tree.BackupRequest{
				File: file, At: q.Location, Purpose: plan.PurposeManual, Metadata: q.RawMetadata, Progress: progress,
				TakesUnknown: true,
			})
		end()
		t.log.Flush(c.Context) // the bar must be gone before the result is printed
		if err != nil {
			return err
		}
		return report.Backup(stdout(), q.Location, backup)
	})
}
