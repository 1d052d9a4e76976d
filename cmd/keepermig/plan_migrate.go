package main

import (
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/planning/planner"
	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

func newPlanMigrate(t *terminal) *cli.Command {
	return t.command(spec{
		name: "migrate", usage: "plan to move queues to another Keeper or path",
		about: "A tree moves with every table on every replica that uses it, so give all the replicas.\n" +
			"--to default moves a queue back. --mode ordered also converts an unordered queue.",
		example: "keepermig plan migrate --table logs.events --to aux -o move.json",
		exits:   planExits,
		flags: append(queueFlags("move the queue"),
			&cli.BoolFlag{Name: "all", DisableDefaultText: true, Usage: "move every queue"},
			&cli.StringFlag{Name: "to", Usage: "ClickHouse's `NAME` for the target Keeper"},
			&cli.StringFlag{Name: "to-path", Usage: "the new `PATH`, for a single tree; by default it stays"},
			&cli.StringSliceFlag{Name: "leave-behind", Usage: "go on without the replica `HOST`, which is down"},
			&cli.BoolFlag{Name: "keep-fence", DisableDefaultText: true, Usage: "after prune, let a table on the old path read nothing"},
			&cli.StringFlag{Name: "mode", Usage: "convert to `MODE`, which can only be ordered"},
			&cli.IntFlag{Name: "buckets", Value: 4, Usage: "give a converted queue `N` buckets"},
			&cli.DurationFlag{Name: "max-disorder", Value: time.Minute, Usage: "past keys may have been `TIME` late"},
			&cli.IntFlag{Name: "attempts", Value: 5, Usage: "try a conversion's cutover `N` times"},
			&cli.BoolFlag{Name: "vouch-for-order", DisableDefaultText: true, Usage: "keys only rise, though the history cannot show it"},
			planFileFlag(), fullFlag()),
		run: t.planMigrate,
	})
}

func migrationOptions(c *cli.Context) (plan.Migration, error) {
	m := plan.Migration{
		To: strings.TrimSpace(c.String("to")), ToPath: c.String("to-path"),
		LeaveBehind: c.StringSlice("leave-behind"), KeepFence: c.Bool("keep-fence"),
	}
	mode, err := wordOf(c, "mode", "", s3queue.Ordered)
	switch {
	case err != nil:
		return m, err
	case (len(chosenQueues(c).Tables) > 0) == c.Bool("all"):
		return m, plan.BadInput("give either --table DB.TABLE or --all")
	case m.To == "":
		return m, plan.BadInput("give --to NAME, the target Keeper's name in ClickHouse's <auxiliary_zookeepers>, or default")
	case mode == "" && (c.IsSet("buckets") || c.IsSet("max-disorder") || c.IsSet("attempts") || c.IsSet("vouch-for-order")):
		return m, plan.BadInput("--buckets, --max-disorder, --attempts and --vouch-for-order need --mode ordered")
	case c.Int("buckets") < 2 || c.Int("buckets") > 1024:
		return m, plan.BadInput("--buckets must be from 2 to 1024: with one bucket, ordered mode duplicates rows across replicas")
	case c.Int("attempts") < 1 || c.Duration("max-disorder") < 0:
		return m, plan.BadInput("--attempts must be at least 1, and --max-disorder cannot be negative")
	case mode != "":
		m.Ordered = &plan.Conversion{
			Buckets: c.Int("buckets"), MaxDisorder: c.Duration("max-disorder"), Attempts: c.Int("attempts"), Vouched: c.Bool("vouch-for-order"),
		}
	}
	return m, nil
}

func (t *terminal) planMigrate(c *cli.Context) error {
	m, err := migrationOptions(c)
	if err != nil {
		return err
	}
	return t.makePlan(c, needKeeper|needReplicas, func(cluster *survey.Cluster) (plan.Plan, error) {
		return planner.Migrate(c.Context, cluster, chosenQueues(c), m)
	})
}
