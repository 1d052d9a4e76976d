package bucket

import (
	"maps"
	"slices"

	"github.com/keepermig/keepermig/s3queue"
)

// Shift works out where an ordered queue's watermarks must go, to replay or to skip some
// files, and which others that would take along. Keys must come in order.
type Shift struct {
	// Others would be replayed or skipped too.
	Others s3queue.Keys

	watermarks map[string]*shifted
}

// shifted is one watermark.
type shifted struct {
	from, to string
	moves    bool
	// between are unread keys that were not chosen, and lie above the last that was.
	between s3queue.Keys
}

func (s *Shift) mark(node, at string) *shifted {
	if s.watermarks == nil {
		s.watermarks = map[string]*shifted{}
	}
	if s.watermarks[node] == nil {
		s.watermarks[node] = &shifted{from: at}
	}
	return s.watermarks[node]
}

// Passed notes a key under the watermark at node, for a replay.
// A blocked one has failed for good, and is not read wherever that goes.
func (s *Shift) Passed(node, at, key string, chosen, blocked bool) {
	switch m := s.mark(node, at); {
	case chosen:
		m.moves = true
	case !m.moves:
		m.to = key
	case !blocked:
		s.Others.Add(key)
	}
}

// Unread notes a key above the watermark at node, for a skip.
func (s *Shift) Unread(node, at, key string, chosen bool) {
	m := s.mark(node, at)
	if !chosen {
		m.between.Add(key)
		return
	}
	for _, other := range m.between.Examples {
		s.Others.Add(other)
	}
	s.Others.Count += m.between.Count - int64(len(m.between.Examples))
	m.to, m.moves, m.between = key, true, s3queue.Keys{}
}

// Moves lists the watermarks that must change.
func (s *Shift) Moves() (moves []s3queue.Move) {
	for _, node := range slices.Sorted(maps.Keys(s.watermarks)) {
		if m := s.watermarks[node]; m.moves {
			moves = append(moves, s3queue.Move{Node: node, From: m.from, To: m.to})
		}
	}
	return moves
}
