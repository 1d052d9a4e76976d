package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/progress"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/show/report"
)

// terminal is where a command talks to the operator.
type terminal struct {
	log *progress.Log
	// target is the plan that the command works on, which completes the commands in its error.
	target report.Target
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// takesEscapes reports whether a file can show colours and redraw a line.
func takesEscapes(f *os.File) bool { return isTerminal(f) && os.Getenv("TERM") != "dumb" }

// standardWidth is for a terminal that does not know its size, and for help in a pager.
const standardWidth = 80

// widthOf is zero for a file or a pipe.
func widthOf(f *os.File) int {
	if !isTerminal(f) {
		return 0
	}
	if width, _, err := term.GetSize(int(f.Fd())); err == nil && width > 0 {
		return width
	}
	if width, err := strconv.Atoi(os.Getenv("COLUMNS")); err == nil && width > 0 {
		return width
	}
	return standardWidth
}

func screenOf(f *os.File) report.Screen {
	return report.Screen{Writer: f, Width: widthOf(f), Colour: takesEscapes(f) && os.Getenv("NO_COLOR") == ""}
}

func stdout() report.Screen { return screenOf(os.Stdout) }

func newLog(f format) *progress.Log {
	style := progress.Plain
	switch {
	case f == asJSON:
		style = progress.JSON
	case takesEscapes(os.Stderr):
		style = progress.Terminal
	}
	return progress.New(os.Stderr, style, widthOf(os.Stderr))
}

// confirm asks on a terminal, and demands --yes elsewhere.
func confirm(c *cli.Context, jobs []plan.Job, question string) error {
	if c.Bool("yes") || len(jobs) == 0 {
		return nil
	}
	if !isTerminal(os.Stdin) {
		return fault.BadInput("%s changes the cluster, and there is no terminal to ask on; "+
			"add --yes, or look first with --dry-run", nameOf(c))
	}
	if err := report.Question(screenOf(os.Stderr), jobs, question); err != nil {
		return err
	}
	fmt.Fprint(os.Stderr, "Type yes to go on: ")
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
		return errors.New("not confirmed, so nothing was changed")
	case <-c.Done():
		return context.Cause(c.Context)
	}
}
