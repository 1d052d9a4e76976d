package keeper

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Pace says how hard bulk work may press a server. The zero value is full speed.
type Pace struct {
	// Gentle steers by the latency of a separate connection and by the server's
	// outstanding requests.
	Gentle bool
	// MaxRate caps the znodes per second; zero means no cap.
	MaxRate int
	// Explain, if set, is told why the work is slow and when it has recovered.
	Explain func(string)
}

const probeEvery = 20 * time.Millisecond

type pacer struct {
	client *Client

	mu      sync.Mutex
	pace    Pace
	limiter *rate.Limiter
	gearbox gearbox
	// users counts the bulk operations under way; the probe runs while there are any.
	users int
	stop  context.CancelFunc
}

// SetPace changes the pace of bulk work that starts from now on.
func (c *Client) SetPace(pace Pace) {
	p := &c.pacer
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pace, p.limiter = pace, nil
	if pace.MaxRate > 0 {
		p.limiter = rate.NewLimiter(rate.Limit(pace.MaxRate), max(1, pace.MaxRate/10))
	}
}

func (p *pacer) gear() gear {
	p.mu.Lock()
	defer p.mu.Unlock()
	g := fullGear
	if p.pace.Gentle {
		g = p.gearbox.gear()
	}
	if p.limiter != nil {
		g.batch = min(g.batch, p.limiter.Burst())
	}
	return g
}

// admit waits until count more znodes are within the rate cap.
func (p *pacer) admit(ctx context.Context, count int) error {
	p.mu.Lock()
	limiter := p.limiter
	p.mu.Unlock()
	for ; limiter != nil && count > 0; count -= limiter.Burst() {
		if err := sleep(ctx, limiter.ReserveN(time.Now(), min(count, limiter.Burst())).Delay()); err != nil {
			return err
		}
	}
	return nil
}

// begin starts the probe if it is needed and not yet running.
func (p *pacer) begin() (end func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.pace.Gentle {
		return func() {}
	}
	if p.users++; p.users == 1 {
		ctx, cancel := context.WithCancel(context.Background())
		p.stop = cancel
		go p.watch(ctx)
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.users--; p.users == 0 {
			p.stop()
		}
	}
}

// watch times a sync, which queues where writes do but changes nothing. The
// first comes at once, to see the server before our own load.
func (p *pacer) watch(ctx context.Context) {
	c := p.client
	for {
		member := c.currentMember()
		w := window{member: member.Addr}
		for opened := time.Now(); len(w.latencies) < windowProbes || time.Since(opened) < windowLength; {
			start := time.Now()
			// Cancelling would cost the connection, and short operations are many.
			err := c.readers.request(context.WithoutCancel(ctx), PurposeSync, c.callTimeout(), opSync, appendText(nil, "/"), func(*frame) {})
			// A refused connection is quick, and would pass for the server at its best.
			if err == nil {
				w.latencies = append(w.latencies, time.Since(start))
			} else {
				_ = sleep(ctx, retryPause)
			}
			if sleep(ctx, probeEvery) != nil {
				return
			}
		}
		w.outstanding = c.config.outstanding(ctx, member)
		p.steer(w)
	}
}

func (p *pacer) steer(w window) {
	p.mu.Lock()
	before := p.gearbox
	p.gearbox.shift(w)
	after := p.gearbox
	p.mu.Unlock()
	switch name := p.client.config.Name; {
	case after.resting() && !before.resting():
		p.explain(fmt.Sprintf("slowing down: Keeper %s answers in %s (at best %s) and has %d requests waiting",
			name, w.median().Round(time.Millisecond), after.best.Round(100*time.Microsecond), w.outstanding))
	case before.resting() && !after.resting():
		p.explain(fmt.Sprintf("speeding up: Keeper %s has recovered", name))
	}
}

func (p *pacer) explain(why string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pace.Explain != nil {
		p.pace.Explain(why)
	}
}
