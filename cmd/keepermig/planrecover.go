package main

import (
	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/plan"
)

// This file has the subcommands of plan that pause a queue, or give it its progress back.

func unknownFlag() cli.Flag {
	return newWordFlag("unknown", "`CHOICE` for a file that may or may not have been read",
		plan.ReadUnknown, plan.SkipUnknown)
}

func unknownOf(c *cli.Context) (plan.Fate, error) {
	return wordOf[plan.Fate](c, "unknown")
}

func recoveringOf(c *cli.Context) (op.Recovering, error) {
	unknown, err := unknownOf(c)
	return op.Recovering{Unknown: unknown, Vouched: vouchesOf(c)}, err
}

func newPlanPause(t *terminal) spec {
	return spec{
		name: "pause", usage: "plan to keep queues from reading until they are resumed",
		about: "The pause holds on every replica and through restarts. Meanwhile you may change views and targets, " +
			"rename the queue, or drop it and create it on the same keeper_path. Other plans work on it too.",
		example: "keepermig plan pause --table logs.events --reason 'new sorting key' -o pause.json",
		flags: append(queueFlags("the queue"),
			&cli.StringFlag{Name: "reason", Usage: "show `TEXT` wherever the pause is reported"}),
		run: func(c *cli.Context) error {
			return t.makePlan(c, op.Pause{Queues: chosenQueues(c), Reason: c.String("reason")})
		},
	}
}

func newPlanResume(t *terminal) spec {
	return spec{
		name: "resume", usage: "plan to let paused queues read again",
		about: "It checks the tables that are on the tree now against those at the pause, as an alter would. " +
			"A tree that came back from a backup first gets the files that have been read since.",
		example: "keepermig plan resume --table logs.events -o resume.json",
		flags: append(append(queueFlags("the queue"),
			vouchFlags(plan.FewerViews, plan.BucketIsCopy, plan.AcceptRowChanges, plan.KeysRise)...),
			unknownFlag()),
		run: func(c *cli.Context) error {
			choices, err := recoveringOf(c)
			if err != nil {
				return err
			}
			return t.makePlan(c, op.Resume{Queues: chosenQueues(c), Recovering: choices})
		},
	}
}

func newPlanRebuild(t *terminal) spec {
	return spec{
		name: "rebuild", usage: "plan to work out the progress of a queue whose tree is lost",
		about: "It goes by the servers' logs and caches, and by the rows in the targets. Give every replica, and " +
			"restart none before it has run. It also completes the tree of a queue that is paused.",
		example: "keepermig plan rebuild --table logs.events -o rebuild.json",
		flags: append(append(queueFlags("the queue"), vouchFlags(plan.AcceptRowChanges)...),
			unknownFlag()),
		run: func(c *cli.Context) error {
			choices, err := recoveringOf(c)
			if err != nil {
				return err
			}
			return t.makePlan(c, op.Rebuild{Queues: chosenQueues(c), Recovering: choices})
		},
	}
}

func newPlanRestore(t *terminal) spec {
	return spec{
		name: "restore", usage: "plan to write a backup back",
		about: "It brings back a tree that is gone, with the files that its queue has read since, or what a clean-up " +
			"removed. It never overwrites a live tree. An orphan's backup opens its fenced skeleton again. " +
			"A migration's backup, and any that goes to another Keeper or path, is paused without --open.",
		example: "keepermig plan restore --from events.backup -o restore.json",
		flags: append([]cli.Flag{
			&cli.StringFlag{Name: "from", Usage: "the `BACKUP` file, or a directory of backup --all"},
			&cli.StringFlag{Name: "to", Usage: "restore onto the Keeper that ClickHouse calls `NAME`"},
			&cli.StringFlag{Name: "to-path", Usage: "restore at `PATH`"},
			&cli.BoolFlag{Name: "open", Usage: "let tables read from the restored tree"},
			&cli.StringSliceFlag{Name: "forget-host", Usage: "take the server `HOST` to be gone for good"},
		}, append(vouchFlags(plan.AcceptRowChanges), unknownFlag())...),
		run: t.planRestore,
	}
}

func (t *terminal) planRestore(c *cli.Context) error {
	choices, err := recoveringOf(c)
	if err != nil {
		return err
	}
	request, err := op.Restore{
		From: c.String("from"), To: c.String("to"), ToPath: c.String("to-path"), Open: c.Bool("open"),
		ForgetHosts: c.StringSlice("forget-host"), Recovering: choices,
	}.Read()
	if err != nil {
		return err
	}
	return t.makePlan(c, request)
}
