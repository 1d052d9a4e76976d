// Package fault holds the two kinds of error that every layer may raise: bad
// input, and a refusal.
//
// It imports nothing of keepermig.
package fault

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrBadInput marks errors in what the operator gave: a name, a flag or a file.
var ErrBadInput = errors.New("bad input")

type inputError struct{ error }

func (inputError) Is(target error) bool { return target == ErrBadInput }

func (e inputError) Unwrap() error { return e.error }

// BadInput returns an error that matches ErrBadInput and reads as formatted.
func BadInput(format string, args ...any) error { return inputError{fmt.Errorf(format, args...)} }

// Refusal is the error for something that cannot be proved safe.
type Refusal struct {
	// Cause says what was found, and what would go wrong.
	Cause string
	// Remedy says what to do about it.
	Remedy string
}

// Refuse returns a Refusal with a formatted cause.
func Refuse(remedy, format string, args ...any) error {
	return &Refusal{Cause: fmt.Sprintf(format, args...), Remedy: remedy}
}

func (r *Refusal) Error() string { return r.Cause + ". " + r.Remedy + "." }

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
