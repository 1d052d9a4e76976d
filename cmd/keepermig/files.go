package main

import (
	"cmp"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/show/report"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/plan"
)

func matchFlag() cli.Flag {
	return &cli.StringSliceFlag{Name: "match", Usage: "only keys that match `GLOB`, or with =KEY just that one"}
}

// chosenGlob reads --match. The flag collects its values so that a second one is not passed over.
func chosenGlob(c *cli.Context) (string, error) {
	globs := c.StringSlice("match")
	if len(globs) > 1 {
		return "", plan.BadInput("--match takes one glob; join them, as in 'in/{a,b}.csv'")
	}
	glob := strings.Join(globs, "")
	if !strings.HasPrefix(glob, "=") {
		glob = strings.TrimSpace(glob)
	}
	_, err := tree.Matcher(glob)
	return glob, err
}

func newFiles(t *terminal) *cli.Command {
	return t.command(spec{
		name: "files", usage: "list a queue's processed, failed, in-flight and unread files by name",
		about: "The list streams, in no set order. An ordered queue keeps only watermarks. Unread files\n" +
			"take a listing of the bucket.",
		example: "keepermig files --table logs.events --state failed --match '2026-12-*/**'",
		exits:   []int{exitDone, exitFailed, exitUsage, exitRefused},
		flags: append(queueFlags("the queue"),
			&cli.StringFlag{Name: "state", DefaultText: "all", Usage: "`STATE`: processed, failed, processing or unread"},
			matchFlag(), formatFlag("table or json")),
		run: t.files,
	})
}

func (t *terminal) files(c *cli.Context) error {
	queues, tableErr := namedQueues(c)
	state, stateErr := wordOf(c, "state", "", survey.Processed, survey.Failed, survey.Processing, survey.Unread)
	format, formatErr := wordOf(c, "format", "table", "json")
	glob, globErr := chosenGlob(c)
	match, matchErr := tree.Matcher(glob)
	if err := cmp.Or(tableErr, stateErr, formatErr, globErr, matchErr); err != nil {
		return err
	}
	return t.withCluster(c, needKeeper|needReplicas, func(cluster *survey.Cluster) error {
		s, err := cluster.Survey(c.Context, survey.Scope{Choice: queues})
		if err != nil {
			return err
		}
		cluster.WarnOfNotes(s)
		cluster.SetPace(keeper.Pace{Gentle: true})
		return report.Files(os.Stdout, format == "json", func(visit func(survey.File) error) (notes []string, err error) {
			for _, q := range s.Queues {
				note := ""
				if state == "" {
					note, err = cluster.AllFiles(c.Context, q, match, visit)
				} else {
					err = cluster.Files(c.Context, q, state, match, visit)
				}
				if err != nil {
					return nil, err
				}
				if note != "" {
					t.log.Warnf("%s", note)
					notes = append(notes, note)
				}
			}
			return notes, nil
		})
	})
}
