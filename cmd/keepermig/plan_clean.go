package main

import (
	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/planning/planner"
	"github.com/keepermig/keepermig/plan"
)

func newPlanClean(t *terminal) *cli.Command {
	return t.command(spec{
		name: "clean", usage: "plan to remove stale state",
		about: "By default: stale-unordered, orphan-tree, stale-retry-marker, ghost-registration,\n" +
			"missing-metadata, and a fenced skeleton that --path names. Only with --only: abandoned-claim,\n" +
			"which stops the queue for seconds; departed-files, which forgets objects that are no longer\n" +
			"in the bucket; and passed-unread, which forgets files that a watermark has passed.",
		example: "keepermig plan clean --table logs.events --only departed-files -o clean.json",
		exits:   planExits,
		flags: append(scopeFlags(),
			&cli.StringSliceFlag{Name: "only", Usage: "clean only `CODE`"},
			&cli.StringSliceFlag{Name: "forget-host", Usage: "take the server `HOST` to be gone for good"},
			planFileFlag(), fullFlag()),
		run: t.planClean,
	})
}

func (t *terminal) planClean(c *cli.Context) error {
	scope, err := scopeOptions(c)
	if err != nil {
		return err
	}
	cleanup := plan.Cleanup{Criteria: scope.Criteria}
	for _, word := range c.StringSlice("only") {
		code, err := oneOf("only", word, plan.CleanCodes())
		if err != nil {
			return err
		}
		cleanup.Only = append(cleanup.Only, code)
	}
	return t.makePlan(c, needKeeper, func(cluster *survey.Cluster) (plan.Plan, error) {
		return planner.Clean(c.Context, cluster, scope, cleanup)
	})
}
