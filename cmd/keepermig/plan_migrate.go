package main

import (
	"time"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig"
	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

func newPlanMigrate(t *terminal) spec {
	return spec{
		name: "migrate", usage: "plan to move queues to another Keeper or path",
		about: "A tree moves with every table on every replica that uses it, so give all the replicas. " +
			"--to default moves a queue back. --mode ordered also converts an unordered queue.",
		example: "keepermig plan migrate --table logs.events --to aux -o move.json",
		exits:   planExits,
		flags: append(queueFlags("move the queue"),
			&cli.BoolFlag{Name: "all", Usage: "move every queue"},
			&cli.StringFlag{Name: "to", Usage: "ClickHouse's `NAME` for the target Keeper"},
			&cli.StringFlag{Name: "to-path", Usage: "the new `PATH`, for a single tree; by default it stays"},
			&cli.StringSliceFlag{Name: "leave-behind", Usage: "go on without the replica `HOST`, which is down"},
			&cli.BoolFlag{Name: "keep-fence", Usage: "let a table be created on the old path, and read nothing"},
			&cli.StringFlag{Name: "mode", Usage: "convert to `MODE`, which can only be ordered"},
			&cli.IntFlag{Name: "buckets", Value: 4, Usage: "give a converted queue `N` buckets"},
			durationFlag("max-disorder", time.Minute, "past keys may have been `TIME` late"),
			&cli.IntFlag{Name: "attempts", Value: 5, Usage: "try a conversion's cutover `N` times"},
			&cli.BoolFlag{Name: "vouch-for-order", Usage: "keys only rise, though the history cannot show it"},
			planFileFlag(), fullFlag()),
		run: t.planMigrate,
	}
}

func migrationOptions(c *cli.Context) (plan.Migration, error) {
	m := plan.Migration{
		To: c.String("to"), ToPath: c.String("to-path"),
		LeaveBehind: c.StringSlice("leave-behind"), KeepFence: c.Bool("keep-fence"),
	}
	mode, err := wordOf(c, "mode", "", s3queue.Ordered)
	switch {
	case err != nil:
		return m, err
	case (len(chosenQueues(c).Tables) > 0) == c.Bool("all"):
		return m, plan.BadInput("give either --table DB.TABLE or --all")
	case mode == "" && (c.IsSet("buckets") || c.IsSet("max-disorder") || c.IsSet("attempts") ||
		c.IsSet("vouch-for-order")):
		return m, plan.BadInput("--buckets, --max-disorder, --attempts and --vouch-for-order need --mode ordered")
	case c.Int("buckets") < 2 || c.Int("buckets") > 1024:
		return m,
			plan.BadInput(
				"--buckets must be from 2 to 1024: with one bucket, ordered mode duplicates rows across replicas")
	case c.Int("attempts") < 1:
		return m, plan.BadInput("--attempts must be at least 1")
	case mode != "":
		m.Ordered = &plan.Conversion{
			Buckets: c.Int("buckets"), MaxDisorder: c.Duration("max-disorder"), Attempts: c.Int("attempts"),
			Vouched: c.Bool("vouch-for-order"),
		}
	}
	return m, nil
}

func (t *terminal) planMigrate(c *cli.Context) error {
	m, err := migrationOptions(c)
	if err != nil {
		return err
	}
	return t.makePlan(c, func(cluster *keepermig.Cluster) (plan.Plan, error) {
		return cluster.PlanMigration(c.Context, queuesOf(c), m)
	})
}
