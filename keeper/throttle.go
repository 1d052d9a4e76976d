package keeper

import (
	"slices"
	"time"
)

// speed is one speed: the znodes in a request, the requests in flight, and the
// rest before each.
type speed struct {
	batch, inFlight int
	rest            time.Duration
}

var fullSpeed = speed{batch: 1000, inFlight: 4}

// Another client's write waits behind the znodes that we have in flight. The
// speeds without a rest keep that wait short; the others yield to others' load.
var gentleSpeeds = []speed{
	{400, 2, 0}, {250, 2, 0}, {150, 2, 0}, {100, 2, 0},
	{100, 1, 10 * time.Millisecond}, {50, 1, 50 * time.Millisecond}, {25, 1, 250 * time.Millisecond},
}

const (
	// firstSpeed is not the highest, since nothing is known of the server yet.
	firstSpeed = 1
	// slowMargin is how far above its best the latency must be to count as a wait.
	slowMargin = 10 * time.Millisecond
	// spikeProbes may be slow in any window: a stall, however long, meets only one.
	spikeProbes = 2
	busyQueue   = 20
	probeEvery  = 20 * time.Millisecond
	// A window lasts until it has both this length and this many probes.
	windowLength = 500 * time.Millisecond
	windowProbes = 5
)

// window is what the probe saw of one member between two decisions.
type window struct {
	member      string
	latencies   []time.Duration
	outstanding int
}

func (w window) full() bool {
	var length time.Duration
	for _, latency := range w.latencies {
		length += latency + probeEvery
	}
	return len(w.latencies) >= windowProbes && length >= windowLength
}

func (w window) median() time.Duration {
	return slices.Sorted(slices.Values(w.latencies))[len(w.latencies)/2]
}

// throttle chooses the speed of the gentle pace.
type throttle struct {
	// slowdowns counts the speeds below the first.
	slowdowns int
	// best is the least latency seen on member.
	member string
	best   time.Duration
}

func (b *throttle) speed() speed { return gentleSpeeds[firstSpeed+b.slowdowns] }

func (b *throttle) resting() bool { return b.speed().rest > 0 }

// adjust moves by at most one speed.
func (b *throttle) adjust(w window) {
	// Another member may be farther away, which is no load.
	if least := slices.Min(w.latencies); least < b.best || w.member != b.member {
		b.member, b.best = w.member, least
	}
	slow, probes, level := 0, len(w.latencies), firstSpeed+b.slowdowns
	for _, latency := range w.latencies {
		if latency > b.best+slowMargin {
			slow++
		}
	}
	lower := min(level+1, len(gentleSpeeds)-1)
	switch {
	case 5*slow >= 4*probes || w.outstanding >= busyQueue:
		level = lower
	case slow > spikeProbes && gentleSpeeds[lower].rest == 0:
		level = lower
	case slow < spikeProbes || (b.resting() && 2*slow < probes):
		level = max(level-1, 0)
	}
	b.slowdowns = level - firstSpeed
}
