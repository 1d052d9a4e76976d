package s3queue

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/keepermig/keepermig/internal/base/text"
)

// tombstoneVersion is the format version of a Tombstone.
const tombstoneVersion = 1

// Tombstone is what a prune leaves at a queue's old path: a root whose only node is metadata that no table can match.
// A CREATE from the old statement then fails and prints the new path. On an empty path it would read the whole
// bucket again.
type Tombstone struct {
	Version int `json:"version"`
	// Table is the queue's name.
	Table   string   `json:"table"`
	MovedTo Location `json:"moved_to"`
}

// Over returns a tree's metadata with the tombstone written over it. The other keys stay, because a server reports only
// the first key that differs from the statement, and that key must be the one with the new path.
func (t Tombstone) Over(metadata []byte) []byte {
	keys := map[string]json.RawMessage{}
	_ = json.Unmarshal(metadata, &keys)
	t.Version = tombstoneVersion
	keys["format_name"], _ = json.Marshal(fmt.Sprintf("MOVED by keepermig: use keeper_path = '%s'", t.MovedTo))
	keys[HoldNode], _ = json.Marshal(t)
	data, _ := json.Marshal(keys)
	return data
}

// ParseTombstone returns the tombstone in a metadata node, or nil if the node is an ordinary queue's.
func ParseTombstone(metadata []byte) *Tombstone {
	var keys struct {
		Tombstone *Tombstone `json:"keepermig"`
	}
	if !bytes.Contains(metadata, []byte(`"`+HoldNode+`"`)) || json.Unmarshal(metadata, &keys) != nil {
		return nil
	}
	return keys.Tombstone
}

func (e *examination) tombstone() {
	e.add(MovedAway, Info, e.whole(), text.Hintf("to free the path: %s", CleanByName(e.q.Location)),
		"%s has moved to %s. keepermig left this marker (a tombstone) so that a CREATE with the old path fails. "+
			"Without it, such a table would read the whole bucket again", e.q.Tombstone.Table, e.q.Tombstone.MovedTo)
}
