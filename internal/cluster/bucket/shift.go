package bucket

import (
	"maps"
	"slices"

	"github.com/keepermig/keepermig/s3queue"
)

// Shift works out where an ordered queue's watermarks must go in order to replay or skip the chosen files, and which
// other files would be replayed or skipped with them. Keys must come in order.
type Shift struct {
	// Others are the files that were not chosen, but would be replayed or skipped too.
	Others s3queue.Keys

	watermarks map[string]*shifted
}

// shifted is the move of one watermark.
type shifted struct {
	from, to string
	moves    bool
	// between holds the unread keys that were not chosen and that lie above the last chosen key.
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

// Passed notes, for a replay, a key under the watermark at node. blocked says that the file has failed for good, so the
// queue will not read it wherever the watermark goes.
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
