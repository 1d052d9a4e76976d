package main

import (
	"errors"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
)

// furthestAhead lets a flag name tomorrow in any zone.
const furthestAhead = 48 * time.Hour

// pastTime reads a date, a time or an age. One without a zone is in UTC, as all that keepermig prints is.
func pastTime(flag, given string, now time.Time) (time.Time, error) {
	given = strings.TrimSpace(given)
	switch age, err := text.ParseDuration(given); {
	case errors.Is(err, text.ErrMonthsOrMinutes):
		return time.Time{}, fault.BadInput("--%s %s: %w", flag, given, err)
	case err == nil && age >= 0:
		return now.Add(-age).UTC(), nil
	}
	written := strings.Replace(strings.TrimSuffix(strings.ToUpper(given), " UTC"), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(layout, written); err == nil && t.After(now.Add(furthestAhead)) {
			return time.Time{},
				fault.BadInput("--%s %s lies in the future; to take every file, give --match '**'", flag, given)
		} else if err == nil && t.Unix() > 0 {
			return t.UTC(), nil
		}
	}
	return time.Time{},
		fault.BadInput("--%s takes a date such as 2026-12-01, a time such as 2026-12-01T08:00:00Z, "+
			"or an age such as 7d, not %q", flag, given)
}
