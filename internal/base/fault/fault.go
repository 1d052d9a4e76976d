// Package fault holds the two kinds of error that every layer may raise: bad
// input, and a refusal.
//
// Of keepermig it imports only text.
package fault

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/text"
)

// ErrBadInput marks errors in what the operator gave: a name, a flag or a file.
var ErrBadInput = errors.New("bad input")

// hinting is an error whose message names commands. It is used by pointer, so that errors.Is can compare it.
type hinting struct {
	error
	commands []text.Command
}

func (e *hinting) Unwrap() error            { return e.error }
func (e *hinting) Commands() []text.Command { return e.commands }

// Errorf is fmt.Errorf for a message that names commands, or quotes an error that does.
func Errorf(format string, args ...any) error {
	return &hinting{fmt.Errorf(format, args...), text.CommandsIn(args...)}
}

type inputError struct{ error }

func (inputError) Is(target error) bool { return target == ErrBadInput }
func (e inputError) Unwrap() error      { return e.error }

// BadInput returns an error that matches ErrBadInput and reads as formatted.
func BadInput(format string, args ...any) error { return inputError{Errorf(format, args...)} }

// Refusal is the error for something that cannot be proved safe.
type Refusal struct {
	// Cause says what was found, and what would go wrong.
	Cause string
	// Remedy says what to do about it.
	Remedy string

	commands []text.Command
}

// Refuse returns a Refusal with a formatted cause.
func Refuse[W text.Words](remedy W, format string, args ...any) error {
	cause, hint := text.Hintf(format, args...), text.HintOf(remedy)
	return &Refusal{Cause: cause.Text, Remedy: hint.Text, commands: text.CommandsIn(cause, hint)}
}

func (r *Refusal) Error() string { return r.Cause + ". " + r.Remedy + "." }

// Commands lists the commands that the refusal names.
func (r *Refusal) Commands() []text.Command { return r.commands }

// Hint is the Remedy with its commands.
func (r *Refusal) Hint() text.Hint { return text.Hint{Text: r.Remedy, Commands: r.commands} }

// HaveGranted is the remedy for missing GRANT statements.
func HaveGranted(grants []string) string {
	var distinct []string
	for _, grant := range grants {
		if !slices.Contains(distinct, grant) {
			distinct = append(distinct, grant)
		}
	}
	return "Have an administrator run: " + strings.Join(distinct, "; ")
}

// IsRefusal reports whether err holds a Refusal.
func IsRefusal(err error) bool {
	_, found := errors.AsType[*Refusal](err)
	return found
}
