// Package wait lets time pass in ways that a context can cut short. It imports nothing of keepermig.
package wait

import (
	"context"
	"errors"
	"time"
)

// Sleep returns after d, or with the cause that ends ctx.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// ErrLimit is what a Poll returns once its Limit has passed.
var ErrLimit = errors.New("the time is up")

// A wait that is over within a second is not worth a line in the log.
const firstReport, laterReports = time.Second, 5 * time.Second

// Poll asks a question again and again.
type Poll struct {
	Every time.Duration
	// Limit, if set, is how long the poll goes on before it returns ErrLimit.
	Limit time.Duration
	// Report, if set, is told now and then how long it has taken so far.
	Report func(waited time.Duration)
}

// Until returns once the answer is yes or an error. It asks at least once.
func (p Poll) Until(ctx context.Context, ask func() (bool, error)) error {
	start, nextReport := time.Now(), firstReport
	for {
		if yes, err := ask(); yes || err != nil {
			return err
		}
		waited := time.Since(start)
		if p.Limit > 0 && waited >= p.Limit {
			return ErrLimit
		}
		if p.Report != nil && waited >= nextReport {
			nextReport = waited + laterReports
			p.Report(waited)
		}
		if err := Sleep(ctx, p.Every); err != nil {
			return err
		}
	}
}
