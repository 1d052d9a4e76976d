package plan

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
)

// Refused is the refusal of one tree, with the names by which --exclude leaves it out.
type Refused struct {
	Queues []string
	Err    error
}

// Refusals is the error of a plan for several trees, of which some are refused.
// errors.As finds the first refusal in it.
type Refusals struct {
	Refused []Refused
	// Others are the jobs that have passed so far.
	Others []Job
}

func (r *Refusals) Error() string {
	var lines []string
	for _, refused := range r.Refused {
		lines = append(lines, refused.Err.Error())
	}
	return strings.Join(lines, " ")
}

func (r *Refusals) Unwrap() (errs []error) {
	for _, refused := range r.Refused {
		errs = append(errs, refused.Err)
	}
	return errs
}

// Exclusion is the flags that get past the refusal.
func (r Refused) Exclusion() string {
	var flags []string
	for _, name := range r.Queues {
		flags = append(flags, "--exclude "+text.Shell(name))
	}
	return strings.Join(flags, " ")
}

// Keep notes an error if it is a refusal, and returns any other.
func (r *Refusals) Keep(queues []string, err error) error {
	if !fault.IsRefusal(err) {
		return err
	}
	// The shards of a queue often have one refusal between them.
	if !slices.ContainsFunc(r.Refused, func(kept Refused) bool {
		return slices.Equal(kept.Queues, queues) && kept.Err.Error() == err.Error()
	}) {
		r.Refused = append(r.Refused, Refused{queues, err})
	}
	return nil
}

// Sift keeps among Others the jobs that a check does not refuse. The check may fill a job in.
func (r *Refusals) Sift(check func(*Job) error) error {
	var passed []Job
	for _, job := range r.Others {
		refusal := check(&job)
		if err := r.Keep(job.Queues(), refusal); err != nil {
			return err
		}
		if refusal == nil {
			passed = append(passed, job)
		}
	}
	r.Others = passed
	return nil
}

// Err is nil if nothing is refused, and the plain refusal if there was only one tree.
func (r *Refusals) Err() error {
	switch {
	case len(r.Refused) == 0:
		return nil
	case len(r.Refused) == 1 && len(r.Others) == 0:
		return r.Refused[0].Err
	}
	slices.SortStableFunc(r.Refused, func(a, b Refused) int { return cmp.Compare(a.Exclusion(), b.Exclusion()) })
	return r
}

// SoFar turns what a planning function has returned into refusals that more can be added to.
func SoFar(p Plan, err error) (*Refusals, error) {
	if refusals, is := errors.AsType[*Refusals](err); is {
		return refusals, nil
	}
	return &Refusals{Others: p.Jobs}, err
}
