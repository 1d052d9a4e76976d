// Package latency tells from a server's counters whether it waits for Keeper. It does no I/O.
//
// It imports nothing of keepermig.
package latency

// SlowMillis is the wait for one request from which Keeper counts as slow. A healthy Keeper answers in a few
// milliseconds.
const SlowMillis = 20

// Span is the rise of the counters over some time, summed over replicas.
type Span struct {
	// Seconds is the time for which each replica was observed, summed over the replicas.
	Seconds              float64
	Requests, WaitMicros float64
	// Listed counts the files that the queues have listed, and Polls the polls that listed them.
	Listed, Polls float64
}

// Millis is the mean wait for one request.
func (s Span) Millis() float64 {
	if s.Requests <= 0 {
		return 0
	}
	return s.WaitMicros / s.Requests / 1000
}

// OwnQueueing is the part of Millis that even a healthy ZooKeeper would cause. On ZooKeeper a poll sends two requests
// for each listed file, all at once, and those requests wait behind each other.
func (s Span) OwnQueueing() float64 {
	const millisPerRequest, largestBurst = 0.15, 1000
	return millisPerRequest * min(largestBurst, min(s.Requests, 2*s.Listed)/max(s.Polls, 1))
}

// Share is the seconds that a replica spends waiting in each second.
func (s Span) Share() float64 {
	if s.Seconds <= 0 {
		return 0
	}
	return s.WaitMicros / 1e6 / s.Seconds
}

// Slow reports whether requests take long, and whether the replicas spend enough of their time waiting to matter.
func (s Span) Slow() bool {
	const slowShare = 0.1
	return s.Millis() >= SlowMillis+s.OwnQueueing() && s.Share() >= slowShare
}
