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

// Over returns a tree's metadata with the tombstone written over it. The other keys stay,
// because a server reports only the first one that differs from the statement.
func (t Tombstone) Over(metadata []byte) []byte {
	keys := map[string]json.RawMessage{}
	_ = json.Unmarshal(metadata, &keys)
	t.Version = tombstoneVersion
	keys["format_name"], _ = json.Marshal(fmt.Sprintf("MOVED by keepermig: use keeper_path = '%s'", t.MovedTo))
	keys[HoldNode], _ = json.Marshal(t)
	data, _ := json.Marshal(keys)
	return data
}

// ParseTombstone returns nil for the metadata of a queue.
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
		"%s has moved to %s. This tombstone makes a CREATE with the old path fail, "+
			"where it would read the whole bucket again", e.q.Tombstone.Table, e.q.Tombstone.MovedTo)
}
