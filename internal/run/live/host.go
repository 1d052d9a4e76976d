package live

import (
	"context"
	"sync"
	"time"

	"github.com/keepermig/keepermig/internal/base/wait"
)

// Host is the real apply.Host.
type Host struct{}

// Now implements apply.Host.
func (Host) Now() time.Time { return time.Now() }

// Sleep implements apply.Host.
func (Host) Sleep(ctx context.Context, d time.Duration) error { return wait.Sleep(ctx, d) }

// Limit implements apply.Host.
func (Host) Limit(ctx context.Context, d time.Duration, cause error) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, d, cause)
}

// Together implements apply.Host.
func (Host) Together(n int, work func(i int)) {
	var working sync.WaitGroup
	for i := range n {
		working.Go(func() { work(i) })
	}
	working.Wait()
}

// pollEvery is how often a run asks whether a statement has ended or a lock is free.
const pollEvery = 50 * time.Millisecond

// runCancellably runs work that no context can stop, such as a write to a disk that
// hangs, and stops waiting for it when ctx ends.
func runCancellably[T any](ctx context.Context, work func() (T, error)) (value T, err error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := work()
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
}
