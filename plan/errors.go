package plan

import (
	"errors"
	"fmt"

	"github.com/keepermig/keepermig/internal/base/fault"
)

// ErrBadInput marks errors in what the operator gave: a name, a flag or a file.
var ErrBadInput = fault.ErrBadInput

// BadInput returns an error that matches ErrBadInput and reads as formatted.
func BadInput(format string, args ...any) error { return fault.BadInput(format, args...) }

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

func (r *Refusal) Error() string { return r.Unwrap().Error() }

// Unwrap makes it one with the refusals of the packages that do not know of plans.
func (r *Refusal) Unwrap() error { return (*fault.Refusal)(r) }

// exported gives a refusal of such a package the type that our callers know.
func exported(err error) error {
	if refusal, is := errors.AsType[*fault.Refusal](err); is {
		return (*Refusal)(refusal)
	}
	return err
}
