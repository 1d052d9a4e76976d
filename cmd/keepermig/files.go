package main

import (
	"cmp"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/show/report"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

func matchFlag() cli.Flag {
	return &cli.GenericFlag{
		Name: "match", Value: new(glob), Usage: "only keys that match `GLOB`, or with =KEY just that one",
	}
}

func newFiles(t *terminal) spec {
	return spec{
		name: "files", usage: "list a queue's processed, failed, in-flight and unread files by name",
		about: "The list streams, in no set order. An ordered queue keeps only watermarks. Unread files " +
			"take a listing of the bucket.",
		example: "keepermig files --table logs.events --state failed --match '2026-12-*/**'",
		exits:   []int{exitDone, exitFailed, exitUsage, exitRefused},
		flags: append(queueFlags("the queue"),
			newWordFlag("state", "list only the files in `STATE`",
				survey.Processed, survey.Failed, survey.Processing, survey.Unread),
			matchFlag(), formatFlag(asJSON)),
		run: t.files,
	}
}

func (t *terminal) files(c *cli.Context) error {
	queues, tableErr := namedQueues(c)
	state, stateErr := wordOf[survey.FileState](c, "state")
	format, formatErr := formatOf(c)
	match, matchErr := tree.Matcher(c.String("match"))
	if err := cmp.Or(tableErr, stateErr, formatErr, matchErr); err != nil {
		return err
	}
	return t.withServers(c, survey.NeedBoth, func(cluster *survey.Cluster) error {
		s, err := cluster.Survey(c.Context, survey.Scope{Choice: queues, GoesOnWithout: true})
		if err != nil {
			return err
		}
		cluster.WarnOfNotes(s)
		cluster.SetPace(keeper.Pace{Gentle: true})
		listing := func(visit func(survey.File) error) (notes []string, err error) {
			for _, q := range s.Queues {
				var note text.Hint
				if state == "" {
					note, err = cluster.AllFiles(c.Context, q, match, visit)
				} else {
					err = cluster.Files(c.Context, q, state, match, visit)
				}
				if err != nil {
					return nil, err
				}
				for _, note := range []text.Hint{note, onlyWatermarks(q, state, c.String("match"))} {
					if !note.IsZero() {
						t.log.Warnf("%s", note)
						notes = append(notes, note.Text)
					}
				}
			}
			return notes, nil
		}
		if format == asJSON {
			return report.FilesJSON(os.Stdout, listing)
		}
		return report.Files(stdout(), listing)
	})
}

// onlyWatermarks explains why a --match finds none of the files that an ordered queue has read.
func onlyWatermarks(q s3queue.Queue, state survey.FileState, match string) text.Hint {
	if q.Mode != s3queue.Ordered || match == "" || (state != "" && state != survey.Processed) {
		return text.Hint{}
	}
	name := q.Tables[0].FullName()
	return text.Hintf("%s is an ordered queue. It remembers only the last key that it has read, its watermark, so "+
		"the earlier files are not listed. To see whether their rows have arrived: %s",
		name, text.Keepermig("verify --table "+text.Shell(name)+" --match "+text.Shell(match)))
}
