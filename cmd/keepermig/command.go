package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/keepermig/keepermig/internal/base/progress"
	"github.com/keepermig/keepermig/internal/show/report"
	"github.com/keepermig/keepermig/plan"
)

// terminal is where a command talks to the operator.
type terminal struct{ log *progress.Log }

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" }

func logStyle(format string) progress.Style {
	switch {
	case format == "json":
		return progress.JSON
	case isTerminal(os.Stderr):
		return progress.Terminal
	}
	return progress.Lines
}

func palette() report.Palette {
	return report.Palette{On: isTerminal(os.Stdout) && os.Getenv("NO_COLOR") == ""}
}

// confirm asks on a terminal, and demands --yes elsewhere.
func confirm(c *cli.Context, question string) error {
	if c.Bool("yes") {
		return nil
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return plan.BadInput("%s changes the cluster, and there is no terminal to ask on; add --yes, or look first with --dry-run", c.Command.HelpName)
	}
	fmt.Fprint(os.Stderr, question+" Type yes to go on: ")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case word := <-answer:
		if word == "yes" || word == "y" {
			return nil
		}
		return fmt.Errorf("not confirmed, so nothing was changed")
	case <-c.Done():
		return context.Cause(c.Context)
	}
}

// spec is what sets one command apart from the others.
type spec struct {
	name, usage, about, example string
	// argument names the argument that it takes, if any. One that ends in dots may be repeated.
	argument string
	exits    []int
	flags    []cli.Flag
	run      func(*cli.Context) error
}

func (t *terminal) command(s spec) *cli.Command {
	return &cli.Command{
		Name: s.name, Usage: s.usage, ArgsUsage: s.argument, HideHelpCommand: true, OnUsageError: usageError,
		Description: s.about + "\n\nExample:\n  " + s.example + "\n\n" + exitHelp(s.exits...),
		Flags:       slices.Concat(s.flags, connectionFlags()),
		Action: func(c *cli.Context) error {
			format, err := oneOf("log-format", setting(c, "log-format"), []string{"", "text", "json"})
			if err != nil {
				return err
			}
			t.log = progress.New(os.Stderr, logStyle(format))
			switch {
			case s.argument == "" && c.NArg() > 0:
				return plan.BadInput("%s takes no argument, but got %s; see %s --help", c.Command.HelpName, c.Args().First(), c.Command.HelpName)
			case strings.HasSuffix(s.argument, "...") && c.NArg() == 0:
				return plan.BadInput("%s takes one or more arguments, %s; see %s --help", c.Command.HelpName, s.argument, c.Command.HelpName)
			case s.argument != "" && !strings.HasSuffix(s.argument, "...") && c.NArg() != 1:
				return plan.BadInput("%s takes one argument, %s; see %s --help", c.Command.HelpName, s.argument, c.Command.HelpName)
			}
			return s.run(c)
		},
	}
}

func formatFlag(formats string) cli.Flag {
	return &cli.StringFlag{Name: "format", Value: "table", Usage: "output `FORMAT`: " + formats}
}
