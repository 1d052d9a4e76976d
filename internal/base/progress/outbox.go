package progress

import (
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/keepermig/keepermig/internal/base/wait"
)

// outboxLimit is how many writes may wait for a slow reader. Beyond that the oldest are dropped, since the last ones
// say how the run ended.
const outboxLimit = 10_000

// outbox is a writer that never blocks, so that no output can hold up a decision.
type outbox struct {
	out io.Writer

	mu      sync.Mutex
	waiting [][]byte
	// busySince is when the write that is under way began; it is zero if there is none.
	busySince time.Time
}

func newOutbox(out io.Writer) *outbox { return &outbox{out: out} }

func (o *outbox) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.waiting = append(o.waiting[max(0, len(o.waiting)+1-outboxLimit):], slices.Clone(p))
	if o.busySince.IsZero() {
		o.busySince = time.Now()
		go o.deliver()
	}
	return len(p), nil
}

func (o *outbox) deliver() {
	for {
		o.mu.Lock()
		if len(o.waiting) == 0 {
			o.busySince = time.Time{}
			o.mu.Unlock()
			return
		}
		next := o.waiting[0]
		o.waiting, o.busySince = o.waiting[1:], time.Now()
		o.mu.Unlock()
		_, _ = o.out.Write(next)
	}
}

func (o *outbox) flush(giveUp func(stuckFor time.Duration) bool) {
	_ = wait.Poll{Every: time.Millisecond}.Until(context.Background(), func() (bool, error) {
		o.mu.Lock()
		defer o.mu.Unlock()
		return o.busySince.IsZero() || giveUp(time.Since(o.busySince)), nil
	})
}
