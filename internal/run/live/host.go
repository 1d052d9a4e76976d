package live

import (
	"context"
	"sync"
	"time"
)

// Host is the real apply.Host.
type Host struct{}

// Now implements apply.Host.
func (Host) Now() time.Time { return time.Now() }

// Sleep implements apply.Host.
func (Host) Sleep(ctx context.Context, d time.Duration) error { return sleep(ctx, d) }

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

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// poll asks until the answer is yes. It calls waiting after a second, and then now and then.
func poll(ctx context.Context, waiting func(), ask func() (bool, error)) error {
	const every, firstReport, laterReports = 50 * time.Millisecond, time.Second, 10 * time.Second
	for report := time.Now().Add(firstReport); ; {
		if yes, err := ask(); yes || err != nil {
			return err
		}
		if time.Now().After(report) {
			report = time.Now().Add(laterReports)
			waiting()
		}
		if err := sleep(ctx, every); err != nil {
			return err
		}
	}
}

// detached runs work that no context can stop, such as a write to a disk that
// hangs, and stops waiting for it when ctx ends.
func detached[T any](ctx context.Context, work func() (T, error)) (value T, err error) {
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
