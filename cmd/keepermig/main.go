// Command keepermig diagnoses, inspects, cleans and moves the Keeper state of
// ClickHouse's S3Queue and AzureQueue tables.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime/debug"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/base/progress"
	"github.com/keepermig/keepermig/plan"
)

// version and commit are set when a release is linked.
var version, commit string

func main() { os.Exit(run(os.Args)) }

func run(args []string) int {
	ctx, stop := context.WithCancelCause(context.Background())
	defer stop(nil)
	// Later signals change nothing: a cutover must be left to put ingestion back.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	signal.Ignore(syscall.SIGPIPE)
	go func() { stop(fmt.Errorf("%w by a signal (%s)", errInterrupted, <-signals)) }()

	term := &terminal{log: progress.New(os.Stderr, logStyle("text"))}
	app := newApp(term)
	code, message := exitFor(app.RunContext(ctx, arrange(app, args)))
	if message != "" {
		term.log.Fail(message)
	}
	term.log.Flush(ctx)
	return code
}

// The library's help spells a repeatable flag twice, which no terminal is wide enough for.
var (
	libraryFlagHelp = cli.FlagStringer
	repeatedFlag    = regexp.MustCompile(` \[ --.* \]\t`)
)

func newApp(term *terminal) *cli.App {
	cli.FlagStringer = func(f cli.Flag) string { return repeatedFlag.ReplaceAllString(libraryFlagHelp(f), " ...\t") }
	return &cli.App{
		Name:    "keepermig",
		Usage:   "inspect, clean and move the Keeper state of ClickHouse S3Queue tables",
		Version: versionText(),
		Description: "Every row arrives exactly once, wherever keepermig is interrupted. What it cannot prove\n" +
			"safe, it refuses. Only apply and rollback write to a cluster.\n\n" + exitHelp(0, 1, 2, 3, 4, 5, 6),
		Commands: []*cli.Command{
			newLag(term), newWhy(term), newInspect(term), newFiles(term), newDiagnose(term), newWatch(term), newPlan(term),
			newApply(term), newStatus(term), newRollback(term), newAudit(term), newBackup(term), newGenerate(),
		},
		DisableSliceFlagSeparator: true,
		EnableBashCompletion:      true,
		ExitErrHandler:            func(*cli.Context, error) {},
		OnUsageError:              usageError,
		Action:                    needsCommand,
	}
}

func usageError(c *cli.Context, err error, _ bool) error {
	return plan.BadInput("%w; see %s --help", err, c.Command.HelpName)
}

func needsCommand(c *cli.Context) error {
	if c.NArg() > 0 {
		return plan.BadInput("%s is not a command; see %s --help", c.Args().First(), c.Command.HelpName)
	}
	c.App.Writer = os.Stderr
	if err := cli.ShowSubcommandHelp(c); err != nil {
		return err
	}
	return plan.BadInput("a command is needed")
}

func versionText() string {
	name, revision := version, commit
	if info, ok := debug.ReadBuildInfo(); ok {
		if name == "" {
			name = info.Main.Version
		}
		for _, s := range info.Settings {
			if s.Key == "vcs.revision" && revision == "" {
				revision = s.Value
			}
		}
	}
	if revision == "" {
		return name
	}
	return name + ", commit " + revision
}
