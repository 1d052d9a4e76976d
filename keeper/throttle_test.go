package keeper

import (
	"slices"
	"testing"
	"time"
)

// probes is a window of twenty on a member whose round trip is base.
func probes(member string, base time.Duration, slow int, wait time.Duration) window {
	latencies := slices.Concat(slices.Repeat([]time.Duration{base}, 20-slow),
		slices.Repeat([]time.Duration{base + wait}, slow))
	return window{member: member, latencies: latencies}
}

func TestGearbox(t *testing.T) {
	const trip, wait = 20 * time.Millisecond, 15 * time.Millisecond
	calm, spike := probes("a", trip, 0, 0), probes("a", trip, 2, 5*time.Second)
	someWait, allWait := probes("a", trip, 5, wait), probes("a", trip, 20, wait)
	queued, farther := calm, probes("b", 10*trip, 0, 0)
	queued.outstanding = 500
	for name, c := range map[string]struct {
		windows []window
		batches []int
		resting bool
	}{
		"a distant idle server gets the top speed": {[]window{calm, calm}, []int{400, 400}, false},
		"a spike changes nothing":                  {[]window{calm, spike, spike}, []int{400, 400, 400}, false},
		"some waits shrink batches, without rest": {
			[]window{someWait, someWait, someWait, calm}, []int{150, 100, 100, 150}, false,
		},
		"sustained load leads to the last speed": {
			[]window{calm, allWait, allWait, allWait, allWait, allWait, allWait, allWait},
			[]int{400, 250, 150, 100, 100, 50, 25, 25}, true,
		},
		"so does a queue on the server": {[]window{queued, queued, queued}, []int{150, 100, 100}, true},
		"rests end once most probes are quick": {
			[]window{queued, queued, queued, someWait, someWait}, []int{150, 100, 100, 100, 100}, false,
		},
		"a farther member is not load": {[]window{calm, farther, farther}, []int{400, 400, 400}, false},
	} {
		var box throttle
		var batches []int
		for _, w := range c.windows {
			box.adjust(w)
			batches = append(batches, box.speed().batch)
		}
		if !slices.Equal(batches, c.batches) || box.resting() != c.resting {
			t.Errorf("%s: batches %v, resting %t", name, batches, box.resting())
		}
	}
}
