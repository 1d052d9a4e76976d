package wait

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func never() (bool, error) { return false, nil }

func TestPollReportsUntilItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reports []time.Duration
		poll := Poll{Every: time.Second / 2, Limit: 12 * time.Second}
		poll.Report = func(waited time.Duration) { reports = append(reports, waited) }
		err := poll.Until(t.Context(), never)
		want := []time.Duration{time.Second, 6 * time.Second, 11 * time.Second}
		if !errors.Is(err, ErrLimit) || !slices.Equal(reports, want) {
			t.Fatal(err, reports)
		}
	})
}

func TestPollEndsWithTheAnswerOrTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		poll, asked := Poll{Every: time.Second}, 0
		err := poll.Until(t.Context(), func() (bool, error) {
			asked++
			return asked == 3, nil
		})
		if err != nil || asked != 3 {
			t.Fatal(err, asked)
		}
		cause := errors.New("interrupted")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, cause)
		defer cancel()
		if err := poll.Until(ctx, never); !errors.Is(err, cause) {
			t.Fatal(err)
		}
	})
}
