package planfile_test

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/planfile"
	"github.com/keepermig/keepermig/s3queue"
)

var fleet = plan.Plan{Jobs: []plan.Job{
	{PlanID: "1", Tables: []plan.Table{{Database: "logs", Name: "a"}}},
	{PlanID: "2", UsedBy: []string{"logs.b", "logs.c"}},
	{PlanID: "3", Source: s3queue.ParseLocation("/old")},
}}

func TestChosenJobsKeepTheirNumbersInTheWholePlan(t *testing.T) {
	for _, c := range []struct {
		choice           choice.Choice
		numbers, skipped []int
	}{
		{choice.Choice{}, []int{1, 2, 3}, nil},
		{choice.Choice{Tables: []string{"logs.*"}}, []int{1, 2}, []int{3}},
		{choice.Choice{Tables: []string{"logs.c"}}, []int{2}, []int{1, 3}},
		{choice.Choice{Tables: []string{"/old"}}, []int{3}, []int{1, 2}},
		{choice.Choice{Exclude: []string{"logs.a"}}, []int{2, 3}, []int{1}},
	} {
		part, err := planfile.PartOf(fleet, c.choice)
		sameJobs := slices.EqualFunc(part.Plan.Jobs, c.numbers, func(job plan.Job, number int) bool {
			return job.PlanID == fleet.Jobs[number-1].PlanID
		})
		if err != nil || !sameJobs || !slices.Equal(part.Numbers, c.numbers) ||
			!slices.Equal(slices.Sorted(maps.Keys(part.Skip)), c.skipped) {
			t.Errorf("%+v: %+v, %v", c.choice, part, err)
		}
	}
}

func TestChoiceThatThePlanCannotMeetIsBadInput(t *testing.T) {
	for want, c := range map[string]choice.Choice{
		"no queue of this plan is named other.z":        {Tables: []string{"other.z"}},
		"logs.c shares its tree with logs.b":            {Exclude: []string{"logs.b"}},
		"--exclude takes away every queue of this plan": {Exclude: []string{"*"}},
	} {
		_, err := planfile.PartOf(fleet, c)
		if !errors.Is(err, fault.ErrBadInput) || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
