package main

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/backupdir"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/show/report"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

func newBackup(t *terminal) spec {
	return spec{
		name: "backup", usage: "write a queue's tree to a compressed, checksummed file",
		about: "The queue keeps running. A restore adds the files that the queue has read since, as long " +
			"as its tables are there to be asked. With --all, each run adds a file for every queue to a directory.",
		example: "keepermig backup --table logs.events -o events.backup",
		exits:   []int{exitDone, exitFailed, exitUsage, exitRefused},
		flags: append(slices.Concat(paceFlags(), queueFlags("the one queue")),
			&cli.StringFlag{Name: "path", Usage: "or the tree at `PATH`, or KEEPER:PATH"},
			&cli.BoolFlag{Name: "all", Usage: "or every queue"},
			outputFlag("write to `BACKUP`, which must not exist; with --all, a directory")),
		run: t.backup,
	}
}

func (t *terminal) backup(c *cli.Context) error {
	tables, path, file, all := chosenQueues(c), c.String("path"), c.String("output"), c.Bool("all")
	fullPace, maxRate, err := paceOf(c)
	given := slices.DeleteFunc([]bool{len(tables.Tables) > 0, path != "", all}, func(is bool) bool { return !is })
	switch _, statErr := os.Lstat(file); {
	case err != nil:
		return err
	case len(given) != 1 || (path != "" && !tables.IsAll()) || file == "":
		return fault.BadInput("give one --table DB.TABLE or --path PATH, and -o BACKUP; or --all and -o DIRECTORY")
	case statErr == nil && !all:
		return fault.BadInput("%s exists, and a backup is never replaced; choose another name for -o", file)
	}
	needs := survey.NeedKeeper
	if all {
		needs = survey.NeedBoth
	}
	return t.withServers(c, needs, func(cluster *survey.Cluster) error {
		cluster.SetPace(keeper.Pace{Gentle: !fullPace, MaxRate: maxRate, Explain: func(why string) {
			t.log.Infof("%s", why)
		}})
		if all {
			return t.backUpAll(c.Context, cluster, tables, file)
		}
		q, err := cluster.One(c.Context, tables, path)
		if err != nil {
			return err
		}
		return t.backUpOne(c.Context, cluster, q, file)
	})
}

// backUpAll goes on past a replica that is down and a queue that fails, so that one fault costs no other backup.
func (t *terminal) backUpAll(ctx context.Context, cluster *survey.Cluster, queues choice.Choice, dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fault.BadInput("-o must name a directory: %w", err)
	}
	s, failures := cluster.AskReplicas(ctx)
	if len(s.Replicas) == 0 {
		return failures[0]
	}
	if err := cluster.ReadScope(ctx, &s, survey.Scope{Choice: queues}.Everything()); err != nil {
		return err
	}
	for _, q := range s.Queues {
		var err error
		switch {
		// A tree that is fenced is not where its queue runs, unless a plan has stopped that for a moment.
		case q.Mode != "" && !q.Open && q.Hold.IsAtRest():
		case len(q.Tables) == 0 && (q.Mode == "" || s.Owner(q, s3queue.Criteria{}).Presence == s3queue.Absent):
		case q.Mode == "":
			err = fault.Errorf("%s has no tree that can be read at %s; see %s", q.Tables[0].FullName(), q.Location,
				text.Keepermig("inspect"))
		default:
			err = t.backUpOne(ctx, cluster, q, backupdir.File(dir, q, s.Taken))
		}
		failures = append(failures, err)
	}
	return errors.Join(append(failures, s.Sighted())...)
}

func (t *terminal) backUpOne(ctx context.Context, cluster *survey.Cluster, q s3queue.Queue, file string) error {
	source, err := cluster.Tree(ctx, q)
	if err != nil {
		return err
	}
	progress, end := t.log.Bar("backup", q.Znodes)
	backup, err := source.BackUp(ctx, tree.BackupRequest{
		File: file, At: q.Location, Purpose: plan.PurposeManual, Metadata: q.RawMetadata, Progress: progress,
		TakesUnknown: true,
	})
	end()
	t.log.Flush(ctx) // the bar must be gone before the result is printed
	if err != nil {
		return err
	}
	return report.Backup(stdout(), q, backup)
}
