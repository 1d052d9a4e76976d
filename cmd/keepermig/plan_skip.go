package main

import (
	"errors"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/plan"
)

func newPlanSkip(t *terminal) spec {
	return spec{
		name: "skip", usage: "plan to mark some unread files as done",
		about: "Their rows never arrive, unless you replay them. The queue stops for seconds. An ordered " +
			"queue can skip only the first unread files above each watermark.",
		example: "keepermig plan skip --table logs.events --before 7d -o skip.json",
		exits:   planExits,
		flags: append(append(queueFlags("the queue"), vouchFlags(plan.Removal)...), matchFlag(),
			&cli.StringFlag{
				Name: "before", Usage: "only objects from before `TIME`: a UTC date, RFC 3339, or an age such as 7d",
			},
			planFileFlag(), fullFlag()),
		run: t.planSkip,
	}
}

func (t *terminal) planSkip(c *cli.Context) (err error) {
	var before time.Time
	if c.IsSet("before") {
		if before, err = pastTime(c.String("before"), time.Now()); err != nil {
			return err
		}
	}
	return t.makePlan(c, func(cluster *keepermig.Cluster) (plan.Plan, error) {
		return cluster.PlanSkip(c.Context, queuesOf(c), c.String("match"), before, vouchesOf(c)...)
	})
}

// furthestAhead lets --before name tomorrow in any zone.
const furthestAhead = 48 * time.Hour

// pastTime reads a date, a time or an age. One without a zone is in UTC, as all that keepermig prints is.
func pastTime(given string, now time.Time) (time.Time, error) {
	given = strings.TrimSpace(given)
	switch age, err := text.ParseDuration(given); {
	case errors.Is(err, text.ErrMonthsOrMinutes):
		return time.Time{}, plan.BadInput("--before %s: %w", given, err)
	case err == nil && age >= 0:
		return now.Add(-age).UTC(), nil
	}
	written := strings.Replace(strings.TrimSuffix(strings.ToUpper(given), " UTC"), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(layout, written); err == nil && t.After(now.Add(furthestAhead)) {
			return time.Time{},
				plan.BadInput("--before %s lies in the future; to skip every unread file, give --match '**'", given)
		} else if err == nil && t.Unix() > 0 {
			return t.UTC(), nil
		}
	}
	return time.Time{},
		plan.BadInput("--before takes a date such as 2026-12-01, a time such as 2026-12-01T08:00:00Z, "+
			"or an age such as 7d, not %q", given)
}
