package plan

import (
	"slices"
	"strings"
)

// WithoutOwnNames takes the job's paths and tables out of a message. Two jobs whose errors are then equal have failed
// for the same reason.
func (j Job) WithoutOwnNames(message string) string {
	names := []string{j.Source.Path, j.Target.Path}
	for _, t := range j.Tables {
		names = append(names, t.Spare, t.Name, t.UUID)
	}
	// One name may be part of another.
	slices.SortFunc(names, func(a, b string) int { return len(b) - len(a) })
	for _, name := range names {
		if name != "" {
			message = strings.ReplaceAll(message, name, "")
		}
	}
	return message
}
