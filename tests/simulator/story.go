package simulator

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/layout"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/run/protocol"
)

// story tells what happened. A nil story tells nothing, and costs nothing.
type story struct {
	told   layout.Page
	indent string
	// effects are the transitions since the last line.
	effects []string
}

func newStory() *story { return &story{told: layout.Page{Width: 100}} }

func (s *story) effect(t protocol.Transition) {
	if s != nil && (len(s.effects) == 0 || s.effects[len(s.effects)-1] != string(t)) {
		s.effects = append(s.effects, string(t))
	}
}

func (s *story) tellf(format string, args ...any) {
	if s == nil {
		return
	}
	if len(s.effects) > 0 {
		s.told.Paragraph(s.indent, strings.Join(s.effects, ", "))
		s.effects = nil
	}
	told := planID.ReplaceAllString(fmt.Sprintf(format, args...), "${1}PLAN")
	s.told.Paragraph(s.indent, told)
}

// planID matches what differs each time that a history is played.
var planID = regexp.MustCompile(`(keepermig_)[0-9a-f]{8}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

func (s *story) beginf(format string, args ...any) {
	s.tellf(format, args...)
	if s != nil {
		s.indent += "    "
	}
}

func (s *story) end() {
	if s != nil {
		s.indent = s.indent[4:]
	}
}

func (s *story) exit(err error) {
	switch {
	case s == nil || errors.Is(err, errKilled):
	case err == nil:
		s.tellf("exit 0")
	default:
		s.tellf("exit %d: %v", exitCode(err), err)
	}
}

func (s *story) String() string { return s.told.String() }

// Tally counts what a set of histories has reached.
type Tally struct {
	Transitions, Faults, Exits, Excuses map[string]int
}

// NewTally returns an empty one.
func NewTally() *Tally {
	return &Tally{
		Transitions: map[string]int{}, Faults: map[string]int{}, Exits: map[string]int{}, Excuses: map[string]int{},
	}
}

func (t *Tally) count(counts map[string]int, name string) { counts[name]++ }

// Add adds another tally's counts.
func (t *Tally) Add(other *Tally) {
	for i, counts := range other.sections() {
		for name, n := range counts {
			t.sections()[i][name] += n
		}
	}
}

func (t *Tally) sections() []map[string]int {
	return []map[string]int{t.Transitions, t.Faults, t.Exits, t.Excuses}
}

// Unreached lists the transitions and faults that no history has reached.
func (t *Tally) Unreached() (names []string) {
	for _, r := range protocol.Rules() {
		if t.Transitions[string(r.Name)] == 0 {
			names = append(names, string(r.Name))
		}
	}
	for _, kind := range slices.Concat(fates, otherFaults, logFaults, flaws, []FaultKind{FrozenWakes}) {
		if t.Faults[string(kind)] == 0 {
			names = append(names, string(kind))
		}
	}
	for _, deed := range deeds {
		if t.Faults[string(deed)] == 0 {
			names = append(names, string(deed))
		}
	}
	return names
}

func (t *Tally) String() string {
	var b strings.Builder
	titles := []string{
		"Transitions; a check counts when it says no", "Faults", "Exit codes",
		"Files that a listed cause repeated or lost",
	}
	for i, counts := range t.sections() {
		fmt.Fprintf(&b, "\n%s\n", titles[i])
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			fmt.Fprintf(&b, "%12s  %s\n", text.Number(counts[name]), name)
		}
	}
	return b.String()
}
