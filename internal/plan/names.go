package plan

import (
	"github.com/keepermig/keepermig/internal/base/text"
)

// WithoutOwnNames takes the job's paths and tables out of a message. Two jobs whose errors are then equal have failed
// for the same reason.
func (j Job) WithoutOwnNames(message string) string {
	names := []string{j.Source.Path, j.Target.Path}
	for _, t := range j.Tables {
		names = append(names, t.Spare, t.Name, t.UUID)
	}
	return text.Without(message, names)
}
