package keeper

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/keepermig/keepermig/internal/base/wait"
)

// Pace says how much load bulk work may put on a server. The zero value is full speed.
type Pace struct {
	// Gentle adapts the speed to the latency of a separate connection, and to the server's outstanding requests.
	Gentle bool
	// MaxRate caps the znodes per second; zero means no cap.
	MaxRate int
	// Explain, if set, is told why the work is slow and when it has recovered.
	Explain func(string)
}

type pacer struct {
	client *Client

	mu       sync.Mutex
	pace     Pace
	limiter  *rate.Limiter
	throttle throttle
	// window is kept from one operation to the next, so that the speed also adapts over many short operations.
	window window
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

type hurryKey struct{}

// Hurry returns a context under which bulk work runs at full speed, whatever the pace of other work.
func Hurry(ctx context.Context) context.Context { return context.WithValue(ctx, hurryKey{}, true) }

func isHurried(ctx context.Context) bool { return ctx.Value(hurryKey{}) != nil }

func (p *pacer) speed() speed {
	p.mu.Lock()
	defer p.mu.Unlock()
	g := fullSpeed
	if p.pace.Gentle {
		g = p.throttle.speed()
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
		if err := wait.Sleep(ctx, limiter.ReserveN(time.Now(), min(count, limiter.Burst())).Delay()); err != nil {
			return err
		}
	}
	return nil
}

// begin starts the probe if it is needed and not yet running.
func (p *pacer) begin() (end func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.pace.Gentle || p.client.IsRelayed() {
		return func() {}
	}
	p.users++
	if p.users == 1 {
		ctx, cancel := context.WithCancel(context.Background())
		p.stop = cancel
		go p.watch(ctx)
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.users--
		if p.users == 0 {
			p.stop()
		}
	}
}

// watch probes the server's latency by timing a sync, which waits in the same queue as writes but changes nothing. The
// first probe is sent at once, to measure the server before keepermig's own load.
func (p *pacer) watch(ctx context.Context) {
	c := p.client
	for {
		member, start, pause := c.currentMember(), time.Now(), probeEvery
		// The probe is not cancelled with ctx. Cancelling would close its connection, and with many short operations
		// that would happen often.
		lasting := context.WithoutCancel(ctx)
		if err := c.readers.request(lasting, PurposeSync, c.callTimeout(),
			read{opSync, appendText(nil, "/"), func(*frame) {}}); err != nil {
			pause = retryPause // a refused connection is quick, and must not pass for the server at its best
		} else if w, full := p.record(member.Addr, time.Since(start)); full {
			w.outstanding = c.config.outstanding(lasting, member)
			p.steer(w)
		}
		if wait.Sleep(ctx, pause) != nil {
			return
		}
	}
}

// record adds a probe to the window. Once the window is full, record returns it and starts another.
func (p *pacer) record(member string, latency time.Duration) (w window, full bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.window.member != member {
		p.window = window{member: member}
	}
	p.window.latencies = append(p.window.latencies, latency)
	full = p.window.full()
	if full {
		w, p.window = p.window, window{}
	}
	return w, full
}

func (p *pacer) steer(w window) {
	p.mu.Lock()
	before := p.throttle
	p.throttle.adjust(w)
	after := p.throttle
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
