package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/internal/show/report"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/plan"
)

// The exit codes are a promise to scripts.
const (
	exitDone = iota
	exitFailed
	exitUsage
	exitRefused
	exitFindings
	exitStoppedEarly
	exitIngestionStopped
)

var exitMeanings = []string{
	exitDone:             "done",
	exitFailed:           "failed",
	exitUsage:            "bad usage or input",
	exitRefused:          "refused for safety; nothing is left changed",
	exitFindings:         "findings at or above --fail-on, or a lag of --fail-on-age",
	exitStoppedEarly:     "stopped early with ingestion running; run it again to go on",
	exitIngestionStopped: "failed with ingestion stopped: act now",
}

func exitHelp(codes ...int) string {
	help := "Exit codes:"
	for _, code := range codes {
		help += fmt.Sprintf("\n  %d  %s", code, exitMeanings[code])
	}
	return help
}

var (
	errFindings    = errors.New("findings at or above --fail-on")
	errOverdue     = errors.New("files are not arriving, or may not be, within --fail-on-age")
	errInterrupted = errors.New("interrupted")
	// A DSN in the wrong place on the command line would be quoted back.
	dsnPassword = regexp.MustCompile(`(://[^/:@\s]*:)\S*@|(password=)[^&\s]*`)
)

// exitFor is the one place where an error becomes an exit code and a message.
func exitFor(err error) (code int, message string) {
	// A reader such as head has seen enough.
	var output *os.PathError
	if err == nil || (errors.As(err, &output) && output.Path == os.Stdout.Name() && errors.Is(err, syscall.EPIPE)) {
		return exitDone, ""
	}
	safe := func(s string) string { return dsnPassword.ReplaceAllString(text.Line(s), "$1$2[HIDDEN]") }
	line := safe(text.Joined(err))
	var refusal *fault.Refusal
	var refusals *plan.Refusals
	switch {
	case errors.Is(err, apply.ErrIngestionStopped):
		return exitIngestionStopped, line + "\nMend the cause, then run the same command again or keepermig rollback. Attach nothing by hand."
	case errors.Is(err, apply.ErrStoppedEarly) && errors.As(err, &refusal):
		return exitStoppedEarly, line + "\nThe rest was refused. Run keepermig status to see where it stands."
	case errors.Is(err, apply.ErrStoppedEarly):
		return exitStoppedEarly, line + "\nRun the same command again to go on, or keepermig status to see where it stands."
	case errors.As(err, &refusals):
		return exitRefused, report.Refusals(refusals, safe)
	case errors.As(err, &refusal):
		message = "refused: " + strings.ReplaceAll(safe(refusal.Cause), ". ", ".\n") + ".\n" + safe(refusal.Remedy) + "."
		if restarted, is := errors.AsType[*apply.Restarted](err); is {
			message += safe(restarted.Aside())
		}
		return exitRefused, message
	case errors.Is(err, keeper.ErrTooLarge):
		return exitRefused, "refused: " + line + ".\nIf Keeper has the memory for such a reply, raise --max-listing."
	case errors.Is(err, errFindings), errors.Is(err, errOverdue):
		return exitFindings, line
	case errors.Is(err, plan.ErrBadInput):
		return exitUsage, "error: " + line
	}
	return exitFailed, "error: " + line
}
