package s3queue

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
)

// A paused tree has StandInNode in place of ProcessingNode, so no table can claim a file. Every plan reads the stand-in
// as it reads the processing node of another tree: it marks the tree that the queue belongs to. To fence a paused tree,
// a plan deletes the stand-in. To lift that fence, it creates the stand-in again, as long as the tree has a PauseNode.
// So a plan works on a paused queue as on any other, but cannot start it reading.
const (
	// PauseNode holds the Pause. The node counts as progress, so it is copied when the queue is moved, rolled back or
	// restored.
	PauseNode   = "keepermig_pause"
	StandInNode = "keepermig_stand_in"
)

// pauseVersion is the format version of a Pause.
const pauseVersion = 1

// Pause is the record of why a queue reads nothing, with all that is needed to resume it.
type Pause struct {
	Version int    `json:"version"`
	Plan    string `json:"plan"`
	// By is the user and the host that applied the plan.
	By     string    `json:"by,omitempty"`
	Since  time.Time `json:"since,omitzero"`
	Reason string    `json:"reason,omitempty"`
	// Tables are the queue's tables at the time of the pause. The pause of a tree that was restored or rebuilt may
	// list none.
	Tables []PausedTable `json:"tables,omitempty"`
	// Beside names the queues on other trees that were already reading the same objects before the pause.
	Beside []string `json:"beside,omitempty"`
	// MayLackReads says that the tree was restored from a backup or built anew, and so may have no record of some files
	// that have been read.
	MayLackReads bool `json:"may_lack_reads,omitempty"`
}

// PausedTable is one table at the time of a pause.
type PausedTable struct {
	Host string `json:"host"`
	Name string `json:"name"`
	// DDL is the table's statement with its secrets hidden. It is left out if it equals the first table's.
	DDL string `json:"ddl,omitempty"`
	// Views are all the views that got the table's rows, directly or through other views.
	Views []string `json:"views"`
}

// PausePin is the entry that keeps the last DROP from deleting a paused tree.
func PausePin() Registration { return Pin("pause") }

// Bytes is the pause's payload.
func (p Pause) Bytes() []byte {
	p.Version = pauseVersion
	data, _ := json.Marshal(p)
	return data
}

// ParsePause reads the payload of PauseNode.
func ParsePause(data []byte) (Pause, error) {
	var p Pause
	if err := json.Unmarshal(data, &p); err != nil || p.Version != pauseVersion {
		return Pause{}, fmt.Errorf("the %s node is damaged or from a newer keepermig", PauseNode)
	}
	return p, nil
}

// Add notes a table of the queue.
func (p *Pause) Add(t Table) {
	paused := PausedTable{Host: t.Host, Name: t.FullName(), DDL: t.DDL, Views: t.ViewChain}
	if len(p.Tables) > 0 && t.DDL == p.Tables[0].DDL {
		paused.DDL = ""
	}
	p.Tables = append(p.Tables, paused)
}

// Counterpart returns the record, from the time of the pause, that corresponds to a present table. It prefers the
// record with the same host and name, then one with the same host, and then the first.
func (p Pause) Counterpart(t Table) (paused PausedTable, found bool) {
	if len(p.Tables) == 0 {
		return paused, false
	}
	at := slices.IndexFunc(p.Tables, func(o PausedTable) bool { return o.Host == t.Host && o.Name == t.FullName() })
	if at < 0 {
		at = max(0, slices.IndexFunc(p.Tables, func(o PausedTable) bool { return o.Host == t.Host }))
	}
	paused = p.Tables[at]
	paused.DDL = cmp.Or(paused.DDL, p.Tables[0].DDL)
	return paused, true
}

// Twins returns the tables on other trees that have views, and the same objects as a table of the queue.
// It leaves out the queue's other shards.
func (s Survey) Twins(q Queue) (twins []Table) {
	for _, r := range s.Replicas {
		for _, other := range r.Tables {
			isTwinOf := func(t Table) bool {
				isShard := s.differsByMacro(t, other) && s.differsByMacro(other, t)
				return t.Source != "" && t.Source == other.Source && !isShard
			}
			if other.Location != q.Location && len(other.Views) > 0 && slices.ContainsFunc(q.Tables, isTwinOf) {
				twins = append(twins, other)
			}
		}
	}
	return twins
}

// NameOfTwin is the name under which Beside lists a table. The name stays the same if that table is moved to another
// tree.
func NameOfTwin(t Table) string { return t.FullName() + " on " + t.Host }

// KnewOf reports whether a twin was there before the pause.
func (p Pause) KnewOf(twin Table) bool { return slices.Contains(p.Beside, NameOfTwin(twin)) }

// String says who has paused the queue, when and why. The text is worded to follow "the queue is".
func (p Pause) String() string {
	words := fmt.Sprintf("paused by %s since %s", cmp.Or(p.By, "keepermig"), text.Time(p.Since))
	if p.Reason != "" {
		words += ": " + p.Reason
	}
	return words
}

// Reads reports whether a table can claim files on the tree.
func (q Queue) Reads() bool { return q.Open && !q.Paused }

// ToResume says how a paused queue is started again.
func (q Queue) ToResume() text.Hint {
	if len(q.Tables) == 0 {
		return text.Hintf("create its table with keeper_path = '%s', and its views; then see %s", q.Location,
			text.Keepermig("plan resume --help"))
	}
	return text.Hintf("once the queue may read again: %s",
		text.Keepermig("plan resume --table "+text.Shell(q.Tables[0].FullName())+" -o resume.json"))
}

func (e *examination) paused() {
	switch q := e.q; {
	case q.Paused:
		e.add(Paused, Info, Usage{}, q.ToResume(), "the queue is %s", q.Pause)
	case q.Pause != nil && q.Open:
		e.add(Paused, Error, Usage{},
			text.Hintf("detach and attach each table, since it has wrongly cached the files that it listed during "+
				"the pause as read; a resume does that for you; %s", q.ToResume()),
			"the queue was %s. Someone has since created its %s node by hand, so it reads again in spite of the pause",
			q.Pause, ProcessingNode)
	}
}
