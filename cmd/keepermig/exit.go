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
	exitFindings:         "findings at or above --fail-on, a lag of --fail-on-age, or rows that verify cannot prove",
	exitStoppedEarly:     "stopped early with ingestion running; run it again to go on",
	exitIngestionStopped: "ingestion is stopped, or cannot be seen to run: act now",
}

var (
	errFindings    = errors.New("findings at or above --fail-on")
	errOverdue     = errors.New("files are not arriving, or may not be, within --fail-on-age")
	errUnproved    = errors.New("not every row is shown to be there exactly once")
	errInterrupted = errors.New("interrupted")
	// A DSN in the wrong place on the command line would be quoted back.
	dsnPassword = regexp.MustCompile(`(://[^/:@\s]*:)\S*(@)|(password=)[^&\s]*`)
)

// exitFor is the one place where an error becomes an exit code and a message.
func exitFor(err error, target report.Target) (code int, message text.Hint) {
	// A reader such as head has seen enough.
	var output *os.PathError
	if err == nil || (errors.As(err, &output) && output.Path == os.Stdout.Name() && errors.Is(err, syscall.EPIPE)) {
		return exitDone, text.Hint{}
	}
	safe := func(s string) string { return dsnPassword.ReplaceAllString(text.Line(s), "$1$3[HIDDEN]$2") }
	line := target.Fill(text.Joined(err).Edited(safe))
	seeStatus := target.Fill(text.Hintf("To see where it stands: %s", text.Keepermig("status PLAN")))
	var refusal *fault.Refusal
	var refusals *plan.Refusals
	switch {
	case errors.Is(err, keepermig.ErrIngestionStopped):
		return exitIngestionStopped,
			text.Hintf("%s\nAttach nothing by hand. Mend the cause, then run the same command again.\n%s", line,
				target.Fill(text.Hintf("Or, to go back: %s", text.Keepermig("rollback PLAN"))))
	case errors.Is(err, keepermig.ErrStoppedEarly) && errors.As(err, &refusal):
		return exitStoppedEarly, text.Hintf("%s\nThe rest was refused. %s", line, seeStatus)
	case errors.Is(err, keepermig.ErrStoppedEarly):
		return exitStoppedEarly, text.Hintf("%s\nRun the same command again to go on. %s", line, seeStatus)
	case errors.As(err, &refusals):
		return exitRefused, report.Refusals(refusals, target, safe)
	case errors.As(err, &refusal):
		message = text.Hintf("refused: %s.\n%s.", strings.ReplaceAll(safe(refusal.Cause), ". ", ".\n"),
			target.Fill(refusal.Hint().Edited(safe)))
		if restarted, is := errors.AsType[*apply.Restarted](err); is {
			message.Text += "\n" + strings.TrimSpace(safe(restarted.Aside()))
		}
		return exitRefused, message
	case errors.Is(err, keeper.ErrTooLarge):
		return exitRefused, text.Hintf("refused: %s.\nIf Keeper has the memory for such a reply, raise --max-listing.",
			line)
	case errors.Is(err, errFindings), errors.Is(err, errOverdue), errors.Is(err, errUnproved):
		return exitFindings, line
	case errors.Is(err, fault.ErrBadInput):
		return exitUsage, text.Hintf("error: %s", line)
	}
	return exitFailed, text.Hintf("error: %s", line)
}
