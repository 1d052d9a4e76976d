package latency_test

import (
	"math"
	"testing"

	"github.com/keepermig/keepermig/internal/diagnosis/latency"
)

// near is false for a NaN, as a division by zero would give.
func near(a, b float64) bool { return math.Abs(a-b) < 1e-9 }

func TestKeeperIsSlowOnlyIfWaitsAreLongAndMatter(t *testing.T) {
	for name, c := range map[string]struct {
		span          latency.Span
		millis, share float64
		slow          bool
	}{
		"nothing observed": {latency.Span{}, 0, 0, false},
		"at both limits":   {latency.Span{Seconds: 10, Requests: 50, WaitMicros: 1e6}, 20, 0.1, true},
		"many short waits": {latency.Span{Seconds: 10, Requests: 1000, WaitMicros: 19e6}, 19, 1.9, false},
		"few long waits":   {latency.Span{Seconds: 10, Requests: 1, WaitMicros: 9e5}, 900, 0.09, false},
		"a poll's own queueing": {
			latency.Span{Seconds: 10, Requests: 200, WaitMicros: 9.8e6, Listed: 100, Polls: 1}, 49, 0.98, false},
		"more than a poll explains": {
			latency.Span{Seconds: 10, Requests: 200, WaitMicros: 10.2e6, Listed: 100, Polls: 1}, 51, 1.02, true},
	} {
		if s := c.span; !near(s.Millis(), c.millis) || !near(s.Share(), c.share) || s.Slow() != c.slow {
			t.Errorf("%s: got %v ms, share %v, slow %t; want %v, %v, %t",
				name, s.Millis(), s.Share(), s.Slow(), c.millis, c.share, c.slow)
		}
	}
}

func TestOwnQueueingGrowsWithTheBurstOfOnePoll(t *testing.T) {
	for name, c := range map[string]struct {
		span latency.Span
		want float64
	}{
		"two requests a file":      {latency.Span{Requests: 1000, Listed: 100, Polls: 2}, 15},
		"no more than were sent":   {latency.Span{Requests: 20, Listed: 100, Polls: 1}, 3},
		"a poll that is under way": {latency.Span{Requests: 1000, Listed: 100}, 30},
		"the largest burst":        {latency.Span{Requests: 1e6, Listed: 1e6, Polls: 1}, 150},
	} {
		if got := c.span.OwnQueueing(); !near(got, c.want) {
			t.Errorf("%s: got %v; want %v", name, got, c.want)
		}
	}
}
