package main

import (
	"cmp"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/planfile"
	"github.com/keepermig/keepermig/internal/show/report"
	"github.com/keepermig/keepermig/s3queue"
)

// This file has the subcommands of plan. Each turns its flags into an op.Request.

func newPlan(t *terminal) spec {
	return spec{
		name: "plan", usage: "work out a change and save it for apply; changes nothing",
		example: "keepermig plan migrate --table logs.events --to aux -o move.json",
		exits:   planExits,
		subcommands: withPlanOutput(
			newPlanMigrate(t), newPlanAlter(t), newPlanClean(t), newPlanRetry(t), newPlanReplay(t), newPlanSkip(t),
			newPlanRepair(t), newPlanPause(t), newPlanResume(t), newPlanRestore(t), newPlanRebuild(t),
		),
	}
}

var planExits = []int{exitDone, exitFailed, exitUsage, exitRefused, exitFindings}

// withPlanOutput gives each subcommand the flags and exit codes of makePlan.
func withPlanOutput(subcommands ...spec) []spec {
	for i, s := range subcommands {
		subcommands[i].exits = planExits
		subcommands[i].flags = append(s.flags, outputFlag("save the plan as `PLAN`; without it, only print it"),
			fullFlag(), formatFlag(asJSON),
			&cli.BoolFlag{Name: "fail-on-change", Usage: "exit 4 if the plan has something to do"})
	}
	return subcommands
}

func outputFlag(usage string) cli.Flag {
	return &cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: usage}
}

// makePlan prints the plan for a request, and saves it if asked.
func (t *terminal) makePlan(c *cli.Context, request op.Request) error {
	format, err := formatOf(c)
	if err != nil {
		return err
	}
	servers, err := t.connect(c, nil)
	if err != nil {
		return err
	}
	defer servers.Close()
	saveMemory()
	p, err := op.Plan(c.Context, servers, request)
	var kept string
	if err == nil && c.String("output") != "" {
		kept, err = planfile.Save(p, c.String("output"))
	}
	if err != nil {
		return err
	}
	if kept != "" {
		t.log.Warnf("the earlier plan of that name is now %s, with its journal and backups", kept)
	}
	if format == asJSON {
		err = report.PlanJSON(os.Stdout, p, c.String("output"))
	} else {
		err = report.Plan(stdout(), p, c.String("output"), isBrief(c, p.Jobs))
	}
	if c.Bool("fail-on-change") && len(p.Jobs) > 0 {
		return errChanges
	}
	return err
}

func newPlanMigrate(t *terminal) spec {
	return spec{
		name: "migrate", usage: "plan to move queues to another Keeper or path",
		about: "A tree moves with every table on every replica that uses it, so give all the replicas. " +
			"--to default moves a queue back. --mode also converts it. A queue that becomes unordered " +
			"then reads the keys that came late.",
		example: "keepermig plan migrate --table logs.events --to aux -o move.json",
		flags: append(queueFlags("move the queue"),
			&cli.BoolFlag{Name: "all", Usage: "move every queue"},
			&cli.StringFlag{Name: "to", Usage: "ClickHouse's `NAME` for the target Keeper"},
			&cli.StringFlag{Name: "to-path", Usage: "the new `PATH`, for a single tree; by default it stays"},
			&cli.StringSliceFlag{Name: "leave-behind", Usage: "go on without the replica `HOST`, which is down"},
			&cli.BoolFlag{Name: "keep-fence", Usage: "let a CREATE with the old path succeed; such a table reads " +
				"nothing"},
			newWordFlag("mode", "convert the queue to `MODE`", s3queue.Ordered, s3queue.Unordered),
			&cli.Int64Flag{
				Name: "tracked-files-limit", Usage: "let a queue that becomes unordered track `N` files; 0 is no limit",
				DefaultText: "the limit in its statement",
			},
			unknownFlag(),
			&cli.IntFlag{Name: "buckets", Value: 4, Usage: "give a converted queue `N` buckets"},
			durationFlag("max-disorder", time.Minute, "allow past keys to have arrived up to `TIME` out of order"),
			&cli.IntFlag{Name: "attempts", Value: 5, Usage: "try a conversion's cutover `N` times"},
			&cli.BoolFlag{Name: "vouch-for-order", Usage: "you know that each new key sorts after all earlier ones"}),
		run: t.planMigrate,
	}
}

func migrationOptions(c *cli.Context) (op.Migration, error) {
	m := op.Migration{
		To: c.String("to"), ToPath: c.String("to-path"),
		LeaveBehind: c.StringSlice("leave-behind"), KeepFence: c.Bool("keep-fence"),
		BucketsAreChosen: c.IsSet("buckets"), MayBeThere: c.Bool("fail-on-change"),
	}
	mode, err := wordOf[s3queue.Mode](c, "mode")
	unknown, errUnknown := unknownOf(c)
	switch err := cmp.Or(err, errUnknown); {
	case err != nil:
		return m, err
	case (len(chosenQueues(c).Tables) > 0) == c.Bool("all"):
		return m, fault.BadInput("give either --table DB.TABLE or --all")
	case mode != s3queue.Unordered && (c.IsSet("tracked-files-limit") || c.IsSet("unknown")):
		return m, fault.BadInput("--tracked-files-limit and --unknown need --mode unordered")
	case c.Int64("tracked-files-limit") < 0:
		return m, fault.BadInput("--tracked-files-limit cannot be negative; 0 is no limit")
	case mode != s3queue.Ordered && (c.IsSet("buckets") || c.IsSet("max-disorder") || c.IsSet("attempts") ||
		c.IsSet("vouch-for-order")):
		return m, fault.BadInput("--buckets, --max-disorder, --attempts and --vouch-for-order need --mode ordered")
	case c.Int("buckets") < 2 || c.Int("buckets") > 1024:
		return m, fault.BadInput(
			"--buckets must be from 2 to 1024: with one bucket, ordered mode duplicates rows across replicas")
	case c.Int("attempts") < 1:
		return m, fault.BadInput("--attempts must be at least 1")
	case mode == s3queue.Unordered:
		m.Unordered = &op.Unordering{Unknown: unknown}
		if c.IsSet("tracked-files-limit") {
			m.Unordered.Limit = new(c.Int64("tracked-files-limit"))
		}
	case mode == s3queue.Ordered:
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
	return t.makePlan(c, op.Migrate{Queues: chosenQueues(c), Migration: m})
}

func newPlanAlter(t *terminal) spec {
	return spec{
		name: "alter", argument: "[FILE...]", usage: "plan to change queues' columns, format, glob or settings",
		about: "It plans every queue that differs from its CREATE statement, and each keeps its progress. " +
			"Both definitions are run over real objects first, and must give the same rows. In a file, [HIDDEN] " +
			"means the secret that the table has now. To end on the same keeper_path, prune stops ingestion for " +
			"seconds a second time. More files may follow --ddl, as from a shell's *.sql.",
		example: "keepermig plan alter --ddl migrations/ -o alter.json",
		flags: append(append(queueFlags("only the queue"), vouchFlags(plan.AcceptRowChanges, plan.KeysRise)...),
			&cli.StringSliceFlag{
				Name: "ddl", Usage: "the statements are in the file or directory `PATH`, which apply reads again",
			},
			&cli.BoolFlag{Name: "rotate-secrets", Usage: "the files have new secrets, which the server hides"}),
		run: t.planAlter,
	}
}

func (t *terminal) planAlter(c *cli.Context) error {
	paths := c.StringSlice("ddl")
	if len(paths) > 0 {
		paths = append(paths, c.Args().Slice()...)
	}
	return t.makePlan(c, op.Alter{
		Queues: chosenQueues(c), Paths: paths, RotatesSecrets: c.Bool("rotate-secrets"), Vouched: vouchesOf(c),
	})
}

func newPlanClean(t *terminal) spec {
	return spec{
		name: "clean", usage: "plan to remove stale state",
		about: "By default: stale-unordered, orphan-tree, stale-retry-marker, ghost-registration, " +
			"missing-metadata, and a skeleton or tombstone that --path names. Only with --only: abandoned-claim, " +
			"which stops the queue for seconds; departed-files, which forgets objects that are no longer " +
			"in the bucket; outside-glob, which forgets keys that the queue's glob no longer matches; " +
			"and passed-unread, which forgets files that a watermark has passed.",
		example: "keepermig plan clean --table logs.events --only departed-files -o clean.json",
		flags: append(scopeFlags(),
			wordsFlag{&cli.StringSliceFlag{Name: "only", Usage: "clean only `CODE`"}, asStrings(op.CleanCodes())},
			&cli.StringSliceFlag{Name: "forget-host", Usage: "take the server `HOST` to be gone for good"},
			vouchFlags(plan.NoOwner)[0]),
		run: t.planClean,
	}
}

func (t *terminal) planClean(c *cli.Context) error {
	cleanup := op.Cleanup{Criteria: criteriaOf(c)}
	cleanup.OlderThan = cmp.Or(cleanup.OlderThan, op.NoWait)
	cleanup.NoOwner = c.Bool(string(plan.NoOwner))
	for _, word := range c.StringSlice("only") {
		code, err := oneOf("only", word, op.CleanCodes())
		if err != nil {
			return err
		}
		cleanup.Only = append(cleanup.Only, code)
	}
	return t.makePlan(c, op.Clean{Queues: chosenQueues(c), Cleanup: cleanup})
}

func newPlanRetry(t *terminal) spec {
	return spec{
		name: "retry", usage: "plan to have failed files read again",
		about: "Mend the objects first. The queue stops for seconds, " +
			"because only a reload makes a server forget a failure.",
		example: "keepermig plan retry --table logs.events --match '*.csv' -o retry.json",
		flags: append(append(queueFlags("the queue"), vouchFlags(plan.AcceptRepeatedRows)...),
			matchFlag()),
		run: t.planRetry,
	}
}

func (t *terminal) planRetry(c *cli.Context) error {
	return t.makePlan(c, op.Retry{Queues: chosenQueues(c), Match: c.String("match"), Vouched: vouchesOf(c)})
}

func newPlanReplay(t *terminal) spec {
	return spec{
		name: "replay", usage: "plan to have some files read once more",
		about: "Their rows arrive a second time, unless you delete them first. The queue stops for seconds. " +
			"An ordered queue can replay only the last files under each watermark.",
		example: "keepermig plan replay --table logs.events --match 'in/2026-12-01/**' -o replay.json",
		flags: append(append(queueFlags("the queue"), vouchFlags(plan.NewContent)...),
			matchFlag()),
		run: t.planReplay,
	}
}

func (t *terminal) planReplay(c *cli.Context) error {
	return t.makePlan(c, op.Replay{Queues: chosenQueues(c), Match: c.String("match"), Vouched: vouchesOf(c)})
}

func newPlanSkip(t *terminal) spec {
	return spec{
		name: "skip", usage: "plan to mark some unread files as done",
		about: "Their rows never arrive, unless you replay them. The queue stops for seconds. An ordered " +
			"queue can skip only the first unread files above each watermark.",
		example: "keepermig plan skip --table logs.events --before 7d -o skip.json",
		flags: append(append(queueFlags("the queue"), vouchFlags(plan.Removal)...), matchFlag(),
			&cli.StringFlag{
				Name: "before", Usage: "only objects from before `TIME`: a UTC date, RFC 3339, or an age such as 7d",
			}),
		run: t.planSkip,
	}
}

func (t *terminal) planSkip(c *cli.Context) (err error) {
	var before time.Time
	if c.IsSet("before") {
		if before, err = pastTime("before", c.String("before"), time.Now()); err != nil {
			return err
		}
	}
	return t.makePlan(c, op.Skip{
		Queues: chosenQueues(c), Match: c.String("match"), Before: before, Vouched: vouchesOf(c),
	})
}
