package bucket

// State is what an unordered queue's tree says of a listed object.
type State int

// The states. Failed means that the queue will not try the file again.
const (
	Unread State = iota
	Tracked
	Failed
)

// Sweep goes through a listing in key order, to find the watermark that could replace an unordered queue's tracked
// files.
type Sweep struct {
	// Watermark is the greatest listed key that has been read, or "".
	Watermark string
	// Gaps counts the keys under the Watermark that are neither read nor failed.
	Gaps     int
	Arrivals Arrivals

	unread   int
	examples []string
}

// Add notes the next object.
func (s *Sweep) Add(o Object, state State) {
	const mostExamples = 5
	if state != Tracked && o.Size == 0 {
		return // a queue passes over an empty object, and never tracks it
	}
	if !o.Modified.IsZero() {
		s.Arrivals.Listed(o)
	}
	switch state {
	case Tracked:
		s.Watermark, s.Gaps = o.Key, s.unread
	case Unread:
		s.unread++
		if s.unread <= mostExamples {
			s.examples = append(s.examples, o.Key)
		}
	}
}

// Examples names the first few Gaps.
func (s *Sweep) Examples() []string { return s.examples[:min(s.Gaps, len(s.examples))] }
