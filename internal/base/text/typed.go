package text

import (
	"errors"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/xhit/go-str2duration/v2"
)

// This file is about words as people type them.

// ErrMonthsOrMinutes is the error of a duration with a capital M.
var ErrMonthsOrMinutes = errors.New("an M could mean months or minutes; write days as in 30d, or minutes as in 30m")

// ParseDuration is time.ParseDuration with d for days and w for weeks, in any letter case.
func ParseDuration(given string) (time.Duration, error) {
	d, err := str2duration.ParseDuration(strings.ToLower(strings.ReplaceAll(given, " ", "")))
	switch {
	case err != nil:
		return 0, errors.New("write a number and a unit, as in 90s, 15m, 6h, 7d or 2w")
	case strings.Contains(strings.ReplaceAll(given, "MS", ""), "M"):
		return 0, ErrMonthsOrMinutes
	}
	return d, nil
}

// TypedDuration spells a duration as ParseDuration takes it.
func TypedDuration(d time.Duration) string { return str2duration.String(d) }

// Nearest returns the known word that a mistyped one most likely means, or "".
func Nearest(typed string, known []string) (nearest string) {
	typed = strings.ToLower(typed)
	// Two letters that have changed places are two edits.
	least := max(2, len(typed)/3) + 1
	for _, word := range known {
		lower := strings.ToLower(word)
		distance := levenshtein.ComputeDistance(typed, lower)
		if _, table, qualified := strings.Cut(lower, "."); qualified {
			distance = min(distance, levenshtein.ComputeDistance(typed, table))
		}
		if len(typed) >= 3 && strings.Contains(lower, typed) {
			distance = min(distance, 2)
		}
		if distance < least && distance < len(lower) {
			nearest, least = word, distance
		}
	}
	return nearest
}

// DidYouMean is Nearest as a remark to put after the mistyped word, or "".
func DidYouMean(typed string, known []string) string {
	if nearest := Nearest(typed, known); nearest != "" {
		return " (did you mean " + nearest + "?)"
	}
	return ""
}
