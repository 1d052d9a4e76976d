package keeper

import (
	"slices"
	"time"
)

// speed is one level of load: the znodes in a request, the requests in flight, and the pause before each request.
type speed struct {
	batch, inFlight int
	rest            time.Duration
}

var fullSpeed = speed{batch: 1000, inFlight: 4}

// gentleSpeeds go from fastest to slowest. Another client's write waits behind the znodes that keepermig has in flight.
// The speeds without a rest keep that wait short. The speeds with a rest make room for other clients' load.
var gentleSpeeds = []speed{
	{400, 2, 0}, {250, 2, 0}, {150, 2, 0}, {100, 2, 0},
	{100, 1, 10 * time.Millisecond}, {50, 1, 50 * time.Millisecond}, {25, 1, 250 * time.Millisecond},
}

const (
	// firstSpeed is not the highest, since nothing is known of the server yet.
	firstSpeed = 1
	// slowMargin is how far above the best latency a probe must be to count as slow.
	slowMargin = 10 * time.Millisecond
	// spikeProbes is how many probes of a window may be slow without causing a slowdown. A single stall, however long,
	// delays only one probe.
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
	// slowdowns counts the steps from firstSpeed to the present speed. It is negative for a faster speed.
	slowdowns int
	// best is the least latency seen on member.
	member string
	best   time.Duration
}

func (b *throttle) speed() speed { return gentleSpeeds[firstSpeed+b.slowdowns] }

func (b *throttle) resting() bool { return b.speed().rest > 0 }

// adjust changes the speed by at most one step.
func (b *throttle) adjust(w window) {
	// The best latency starts afresh with another member, which may be slower only because it is farther away.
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
