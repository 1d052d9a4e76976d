package s3queue

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
)

// Presence is whether something is there. What has not been seen is Unknown.
type Presence int

// The presences.
const (
	Unknown Presence = iota
	Present
	Absent
)

// Observation is what is known of something that would make a deletion or a
// conversion unsafe, such as a tree's owner. The zero value is Unknown.
type Observation struct {
	Presence Presence
	// Why says what was seen, or gives the evidence that the thing is absent, or says why keepermig cannot tell.
	Why string
	// Remedy is what the operator can do if the Presence is not Absent.
	Remedy text.Hint
}

// Seen is an Observation of something that is there.
func Seen[W text.Words](remedy W, format string, args ...any) Observation {
	return Observation{Presence: Present, Why: fmt.Sprintf(format, args...), Remedy: text.HintOf(remedy)}
}

// Unseen is an Observation of something that may be there.
func Unseen[W text.Words](remedy W, format string, args ...any) Observation {
	return Observation{Presence: Unknown, Why: fmt.Sprintf(format, args...), Remedy: text.HintOf(remedy)}
}

// RuledOut is an Observation of something that is not there, with the evidence.
func RuledOut(format string, args ...any) Observation {
	return Observation{Presence: Absent, Why: fmt.Sprintf(format, args...)}
}

// NoneOf combines observations. If all are Absent, so is the result, with all their evidence. Otherwise the result is
// the first observation that is Present, or else the first that is Unknown.
func NoneOf(all ...Observation) Observation {
	for _, presence := range []Presence{Present, Unknown} {
		if i := slices.IndexFunc(all, func(o Observation) bool { return o.Presence == presence }); i >= 0 {
			return all[i]
		}
	}
	var evidence []string
	for _, o := range all {
		if o.Why != "" && !slices.Contains(evidence, o.Why) {
			evidence = append(evidence, o.Why)
		}
	}
	return Observation{Presence: Absent, Why: strings.Join(evidence, "; ")}
}

// Evidence returns why the thing is absent, or else a refusal. It is the only
// way from an Observation to a deletion.
func (o Observation) Evidence() (string, error) {
	if o.Presence == Absent {
		return o.Why, nil
	}
	return "", fault.Refuse(o.Remedy.Or(text.Hintf("See %s", text.Keepermig("inspect"))), "%s",
		cmp.Or(o.Why, "keepermig has not checked whether this is safe"))
}
