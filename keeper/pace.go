package keeper

import (
	"context"
	"fmt"
	"slices"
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
	// Explain, if set, is told why the pace drops and when it has recovered.
	Explain func(string)
}

// gear is one speed: the znodes in a request, the requests in flight, and the
// rest before each.
type gear struct {
	batch, inFlight int
	rest            time.Duration
}

var (
	fullGear    = gear{batch: 1000, inFlight: 4}
	gentleGears = []gear{
		{400, 2, 0}, {200, 2, 0}, {200, 1, 0},
		{100, 1, 10 * time.Millisecond}, {50, 1, 50 * time.Millisecond}, {25, 1, 250 * time.Millisecond},
	}
)

const (
	probeEvery = 100 * time.Millisecond
	// A gear changes only on a full window of probes, so a spike passes unheeded.
	probeWindow = 5
	// slowMargin is how far above its best the latency must be to count as load.
	slowMargin     = 10 * time.Millisecond
	busyQueue      = 20
	explainFromLow = 3
)

type pacer struct {
	client *Client

	mu      sync.Mutex
	pace    Pace
	limiter *rate.Limiter
	level   int
	best    time.Duration
	window  []bool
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
		g = gentleGears[p.level]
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
	c, outstanding := p.client, 0
	for tick := 1; ctx.Err() == nil; tick++ {
		start := time.Now()
		// Cancelling would cost the connection, and short operations are many.
		_ = c.readers.request(context.WithoutCancel(ctx), PurposeSync, c.callTimeout(), opSync, appendText(nil, "/"), func(*frame) {})
		p.record(time.Since(start), outstanding)
		if sleep(ctx, probeEvery) == nil && tick%probeWindow == 0 {
			outstanding = c.config.Health(ctx, c.currentMember()).Outstanding
		}
	}
}

func (p *pacer) record(latency time.Duration, outstanding int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.best == 0 || latency < p.best {
		p.best = latency
	}
	p.window = append(p.window, latency > p.best+slowMargin || outstanding >= busyQueue)
	if len(p.window) < probeWindow {
		return
	}
	calm := len(slices.DeleteFunc(p.window, func(slow bool) bool { return slow }))
	p.window = p.window[:0]
	switch {
	case calm <= 1 && p.level < len(gentleGears)-1:
		if p.level++; p.level == explainFromLow {
			p.explain(fmt.Sprintf("slowing down: Keeper %s answers in %s (at best %s) and has %d requests waiting",
				p.client.config.Name, latency.Round(time.Millisecond), p.best.Round(100*time.Microsecond), outstanding))
		}
	case calm >= probeWindow-1 && p.level > 0:
		if p.level--; p.level == explainFromLow-1 {
			p.explain(fmt.Sprintf("speeding up: Keeper %s has recovered", p.client.config.Name))
		}
	}
}

func (p *pacer) explain(why string) {
	if p.pace.Explain != nil {
		p.pace.Explain(why)
	}
}
