package keeper_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keepermig/keepermig/keeper"
)

// It waits for events, however long they take, and times nothing.
func TestSlowKeeperMakesThePaceDropAndRecover(t *testing.T) {
	b := newBench(t, keeper.Config{})
	b.fill(20_000, 10)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	said := make(chan string, 100)
	b.client.SetPace(keeper.Pace{Gentle: true, Explain: func(why string) { said <- why }})
	names, _, err := b.from().List(ctx, "files")
	noError(t, err)
	var batch atomic.Int64
	done := make(chan error)
	go func() {
		var err error
		for err == nil {
			err = b.from().Fetch(ctx, "files", names, func(nodes []keeper.Node) error {
				batch.Store(int64(len(nodes)))
				time.Sleep(5 * time.Millisecond) // leaves the machine's cores to the server
				return nil
			})
		}
		done <- err
	}()
	await := func(words string, size func(int64) bool) {
		t.Helper()
		for heard := words == ""; !heard || !size(batch.Load()); {
			select {
			case why := <-said:
				heard = heard || strings.Contains(why, words)
			case <-time.After(10 * time.Millisecond):
			case <-ctx.Done():
				t.Fatalf("waiting for %q, with batches of %d", words, batch.Load())
			}
		}
	}
	await("", func(n int64) bool { return n > 100 })
	b.proxy.SetDelay(200 * time.Millisecond)
	await("slowing down: Keeper default answers in", func(n int64) bool { return n == 100 || n == 50 || n == 25 })
	b.proxy.SetDelay(0)
	await("has recovered", func(n int64) bool { return n > 100 })
	cancel()
	if !errors.Is(<-done, context.Canceled) {
		t.Fatal("the reads failed")
	}
}

// A plan of many small queues is many operations, each over before a window of probes is.
func TestShortOperationsAreSteeredToo(t *testing.T) {
	b := newBench(t, keeper.Config{})
	b.fill(10, 10)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var slowed atomic.Bool
	b.client.SetPace(keeper.Pace{Gentle: true, Explain: func(why string) {
		slowed.CompareAndSwap(false, strings.Contains(why, "slowing down"))
	}})
	names, _, err := b.from().List(ctx, "files")
	noError(t, err)
	for done := 0; !slowed.Load(); done++ {
		if done == 100 {
			b.proxy.SetDelay(50 * time.Millisecond)
		}
		noError(t, b.from().Fetch(ctx, "files", names, func([]keeper.Node) error { return nil }))
	}
}

// A cap can only make work slower, so a lower bound on the time cannot flake.
func TestRateCap(t *testing.T) {
	b := newBench(t, keeper.Config{})
	b.fill(600, 1)
	b.client.SetPace(keeper.Pace{MaxRate: 500})
	start := time.Now()
	if backup := b.backUp(nil); backup.Digest.Nodes != 601 || time.Since(start) < time.Second {
		t.Fatalf("%d nodes in %s", backup.Digest.Nodes, time.Since(start))
	}
}
