// Command keepermig diagnoses, inspects, cleans and moves the Keeper state of
// ClickHouse's S3Queue and AzureQueue tables.
//
// It turns flags into calls, and errors into exit codes. Each command has a file, and may import any package.
package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"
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

	t := &terminal{log: newLog(asText)}
	app := newApp(t)
	if values := valuesToOffer(app, args); values != nil {
		fmt.Println(strings.Join(values, "\n"))
		return exitDone
	}
	err := app.RunContext(ctx, arrange(app, args))
	code, message := exitFor(err, t.target)
	if !message.IsZero() {
		t.log.Fail(message)
	}
	t.log.Flush(ctx)
	return code
}

const program = "keepermig"

func newRoot(t *terminal) spec {
	return spec{
		name: program, usage: "inspect, clean, move and change ClickHouse's S3Queue and AzureQueue tables",
		about: "Every row arrives exactly once, wherever keepermig is interrupted. What it cannot prove safe, " +
			"it refuses. Only apply and rollback change a cluster. Every command takes --help.",
		example: "keepermig inspect --clickhouse clickhouse://ch-1:9000 --keeper zk-1:2181",
		exits:   slices.Sorted(maps.Keys(exitMeanings)),
		flags:   []cli.Flag{cli.VersionFlag},
		subcommands: []spec{
			newLag(t), newWhy(t), newVerify(t), newInspect(t), newFiles(t), newDiagnose(t), newWatch(t), newPlan(t),
			newApply(t), newStatus(t), newRollback(t), newAudit(t), newBackup(t), newGenerate(),
		},
	}
}

func newApp(t *terminal) *cli.App {
	commands := newRoot(t)
	cli.HelpPrinter = func(w io.Writer, name string, _ any) { printHelp(w, commands, name) }
	root := t.command("", commands)
	return &cli.App{
		Name: program, HelpName: program, Version: versionText(), CustomAppHelpTemplate: root.CustomHelpTemplate,
		Commands: root.Subcommands, Action: root.Action, OnUsageError: usageError, HideHelpCommand: true,
		DisableSliceFlagSeparator: true, EnableBashCompletion: true, ExitErrHandler: func(*cli.Context, error) {},
	}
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
