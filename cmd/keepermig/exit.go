package main

import (
	"errors"
	"os"
	"regexp"
	"strings"
	"syscall"

	"github.com/keepermig/keepermig"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/internal/show/report"
	"github.com/keepermig/keepermig/keeper"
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

var exitMeanings = map[int]string{
	exitDone:             "done",
	exitFailed:           "failed",
	exitUsage:            "bad usage or input",
	exitRefused:          "refused for safety; nothing is left changed",
	exitFindings:         "what a --fail-on flag asks about was found, or verify cannot prove some rows",
	exitStoppedEarly:     "stopped early with ingestion running; run it again to go on",
	exitIngestionStopped: "ingestion is stopped, or cannot be seen to run: act now",
}

var (
	errFindings    = errors.New("findings at or above --fail-on")
	errOverdue     = errors.New("files are not arriving within --fail-on-age, or cannot be seen to")
	errUnproved    = errors.New("not every row is shown to be there exactly once")
	errChanges     = errors.New("there is something to do, and --fail-on-change was given")
	errSeenStopped = errors.New("INGESTION IS STOPPED, or cannot be seen to run")
	errInterrupted = errors.New("interrupted")
	// A DSN in the wrong place on the command line would be quoted back.
	dsnPassword = regexp.MustCompile(`(://[^/:@\s]*:)\S*(@)|(password=)[^&\s]*`)
)

// safeLine makes one line of a message, with no password in it.
func safeLine(message string) string {
	return dsnPassword.ReplaceAllString(text.Line(message), "$1$3[HIDDEN]$2")
}

// exitFor is the one place where an error becomes an exit code and a message.
func exitFor(err error, target report.Target) (code int, message text.Hint) {
	// A reader such as head has seen enough.
	var output *os.PathError
	if err == nil || (errors.As(err, &output) && output.Path == os.Stdout.Name() && errors.Is(err, syscall.EPIPE)) {
		return exitDone, text.Hint{}
	}
	line := target.Fill(text.Joined(err).Edited(safeLine))
	seeStatus := target.Fill(text.Hintf("To see where it stands: %s", text.Keepermig("status PLAN")))
	var refusal *fault.Refusal
	var refusals *plan.Refusals
	switch {
	case errors.Is(err, keepermig.ErrIngestionStopped):
		return exitIngestionStopped,
			text.Hintf("%s\nAttach nothing by hand. Mend the cause, then run the same command again.\n%s", line,
				target.Fill(text.Hintf("Or, to go back: %s", text.Keepermig("rollback PLAN"))))
	case errors.Is(err, errSeenStopped):
		return exitIngestionStopped, line
	case errors.Is(err, keepermig.ErrStoppedEarly) && errors.As(err, &refusal):
		return exitStoppedEarly, text.Hintf("%s\nThe rest was refused. %s", line, seeStatus)
	case errors.Is(err, keepermig.ErrStoppedEarly):
		return exitStoppedEarly, text.Hintf("%s\nRun the same command again to go on. %s", line, seeStatus)
	case errors.As(err, &refusals):
		return exitRefused, report.Refusals(refusals, target, safeLine)
	case errors.As(err, &refusal):
		message = text.Hintf("refused: %s.\n%s.", strings.ReplaceAll(safeLine(refusal.Cause), ". ", ".\n"),
			target.Fill(refusal.Hint().Edited(safeLine)))
		if restarted, is := errors.AsType[*apply.Restarted](err); is {
			message.Text += "\n" + strings.TrimSpace(safeLine(restarted.Aside()))
		}
		return exitRefused, message
	case errors.Is(err, keeper.ErrTooLarge):
		return exitRefused, text.Hintf("refused: %s.\nIf Keeper has the memory for such a reply, raise --max-listing.",
			line)
	case errors.Is(err, errFindings), errors.Is(err, errOverdue), errors.Is(err, errUnproved),
		errors.Is(err, errChanges):
		return exitFindings, line
	case errors.Is(err, errInterrupted):
		return exitFailed, text.Plain("interrupted by a signal")
	case errors.Is(err, fault.ErrBadInput):
		return exitUsage, text.Hintf("error: %s", line)
	}
	return exitFailed, text.Hintf("error: %s", line)
}
