package main

import (
	"cmp"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig"
	"github.com/keepermig/keepermig/plan"
)

func newPlanClean(t *terminal) spec {
	return spec{
		name: "clean", usage: "plan to remove stale state",
		about: "By default: stale-unordered, orphan-tree, stale-retry-marker, ghost-registration, " +
			"missing-metadata, and a skeleton or tombstone that --path names. Only with --only: abandoned-claim, " +
			"which stops the queue for seconds; departed-files, which forgets objects that are no longer " +
			"in the bucket; and passed-unread, which forgets files that a watermark has passed.",
		example: "keepermig plan clean --table logs.events --only departed-files -o clean.json",
		exits:   planExits,
		flags: append(scopeFlags(),
			&cli.StringSliceFlag{Name: "only", Usage: "clean only `CODE`"},
			&cli.StringSliceFlag{Name: "forget-host", Usage: "take the server `HOST` to be gone for good"},
			vouchFlags(plan.NoOwner)[0], planFileFlag(), fullFlag()),
		run: t.planClean,
	}
}

func (t *terminal) planClean(c *cli.Context) error {
	cleanup := plan.Cleanup{Criteria: criteriaOf(c)}
	cleanup.OlderThan = cmp.Or(cleanup.OlderThan, plan.NoWait)
	cleanup.NoOwner = c.Bool(string(plan.NoOwner))
	for _, word := range c.StringSlice("only") {
		code, err := oneOf("only", word, plan.CleanCodes())
		if err != nil {
			return err
		}
		cleanup.Only = append(cleanup.Only, code)
	}
	return t.makePlan(c, func(cluster *keepermig.Cluster) (plan.Plan, error) {
		return cluster.PlanCleanup(c.Context, queuesOf(c), cleanup)
	})
}
