package survey

import (
	"context"
	"slices"
	"sync"
	"time"
)

// RoundTrip measures how long a request to the farthest server takes. It leaves out a server that does not answer at
// once, and returns zero for a time that would add less than half a second to a cutover.
func (c *Cluster) RoundTrip(ctx context.Context) time.Duration {
	const patience, leastThatMatters = 3 * time.Second, 6 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var requests []func() error
	for _, r := range c.Replicas {
		requests = append(requests, func() error { _, err := r.Clock(ctx); return err })
	}
	for _, k := range c.Keepers {
		requests = append(requests, func() error { return k.Ping(ctx) })
	}
	quickest := make([]time.Duration, len(requests))
	var measuring sync.WaitGroup
	for i, request := range requests {
		measuring.Go(func() { quickest[i] = quickestOf(request, leastThatMatters) })
	}
	measuring.Wait()
	if farthest := slices.Max(append(quickest, 0)); farthest >= leastThatMatters {
		return farthest.Round(time.Millisecond)
	}
	return 0
}

// quickestOf times a request a few times, since the first has to connect and any may meet a busy server.
// It stops at a time that is short enough.
func quickestOf(request func() error, shortEnough time.Duration) (quickest time.Duration) {
	const tries = 5
	for try := range tries {
		start := time.Now()
		if request() != nil {
			break
		}
		if took := time.Since(start); try > 0 && (quickest == 0 || took < quickest) {
			quickest = took
		}
		if quickest > 0 && quickest < shortEnough {
			break
		}
	}
	return quickest
}
