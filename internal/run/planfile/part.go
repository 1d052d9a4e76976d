package planfile

import (
	"maps"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/audit"
)

// Part is the jobs of a plan that the operator has chosen.
type Part struct {
	// Plan has only those jobs, and Numbers holds their places in the whole, counted from one.
	Plan    plan.Plan
	Numbers []int
	// Skip holds the numbers of the others.
	Skip map[int]bool
}

// PartOf chooses jobs by their queues. One with no table goes by its tree.
func PartOf(p plan.Plan, c choice.Choice) (Part, error) {
	names := make([][]string, len(p.Jobs))
	var known []string
	for i, job := range p.Jobs {
		names[i] = job.Queues()
		if len(names[i]) == 0 {
			names[i] = []string{job.Name()}
		}
		known = append(known, names[i]...)
	}
	exact, err := c.Among(known, "queue of this plan")
	if err != nil {
		return Part{}, err
	}
	part := Part{Plan: p, Skip: map[int]bool{}}
	part.Plan.Jobs = nil
	for i, job := range p.Jobs {
		switch takes, err := exact.Takes(names[i]); {
		case err != nil:
			return Part{}, err
		case takes:
			part.Plan.Jobs, part.Numbers = append(part.Plan.Jobs, job), append(part.Numbers, i+1)
		default:
			part.Skip[i+1] = true
		}
	}
	if len(part.Numbers) == 0 && len(p.Jobs) > 0 {
		return Part{}, fault.BadInput("--exclude takes away every queue of this plan")
	}
	return part, nil
}

// Without returns the part less some of its jobs.
func (p Part) Without(isLeftOut func(number int, job plan.Job) bool) Part {
	rest := Part{Plan: p.Plan, Skip: maps.Clone(p.Skip)}
	rest.Plan.Jobs = nil
	for i, job := range p.Plan.Jobs {
		if number := p.Numbers[i]; isLeftOut(number, job) {
			rest.Skip[number] = true
		} else {
			rest.Plan.Jobs, rest.Numbers = append(rest.Plan.Jobs, job), append(rest.Numbers, number)
		}
	}
	return rest
}

// Journal gives the whole plan's journal the part's numbers.
func (p Part) Journal(whole audit.Summary) audit.Summary {
	own := audit.Summary{}
	for i, number := range p.Numbers {
		own[i+1] = whole[number]
	}
	return own
}
