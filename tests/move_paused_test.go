package tests

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/tests/lab"
)

// These tests are about a queue that its operator has stopped, and that keepermig must not start.

var defaultPolling = settings{"polling_min_timeout_ms": "", "polling_max_timeout_ms": "", "polling_backoff_ms": ""}

func TestPausedQueueIsNeverStarted(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		settings settings
		verb     string
		noLog    bool
	}{
		"default polling":         {defaultPolling, "PAUSE", false},
		"stopped":                 {defaultPolling, "STOP", false},
		"quick polling, no log":   {nil, "PAUSE", true},
		"an overdue file, no log": {settings{"polling_max_timeout_ms": "5500"}, "PAUSE", true},
	} {
		t.Run(name, func(t *testing.T) {
			o := onShared(t)
			q := o.queue(lab.QueueSpec{Settings: c.settings})
			if c.noLog {
				o = o.withoutQueryLog()
			}
			o.ok(q.planArgs()...)
			o.everywhere("SYSTEM " + c.verb + " " + q.SQLName(""))
			noError(t, q.AwaitIdle(t.Context()))
			noError(t, q.Write(2, 3))
			if c.noLog && c.settings != nil {
				time.Sleep(10 * time.Second) // for the file to be overdue
			}
			o.fails(3, "seems to be paused", applyPlan...)
			q.staysAt(0)
			q.livesOn("default", "aux")
			o.everywhere("SYSTEM START " + q.SQLName(""))
			if c.noLog {
				q.feed(0)
			}
			o.ok(applyPlan...)
			q.feed(0)
		})
	}
}

func TestIdleQueueWithDefaultPollingIsNotTakenForPaused(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"with a log", "with none"} {
		t.Run(name, func(t *testing.T) {
			o := onShared(t)
			q := o.queue(lab.QueueSpec{Settings: defaultPolling})
			if name == "with none" {
				o = o.withoutQueryLog()
			}
			time.Sleep(7 * time.Second) // its marker goes in a long rest
			o.ok(q.planArgs()...)
			o.ok(applyPlan...)
			o.ok(rollback...)
		})
	}
}

func TestNoKindOfPlanStartsAPausedQueue(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{Settings: settings{"loading_retries": "0"}})
	q.fail("in/bad.csv")
	plans := map[string][]string{
		"retry.json": q.planOf("retry"), "replay.json": q.planOf("replay", "--match", q.Key(1)),
		"alter.json": q.edited("polling_backoff_ms = 100", "polling_backoff_ms = 50"),
	}
	for file, args := range plans {
		o.ok(append(args, "-o", file)...)
	}
	o.sql(q.Replicas[1], "SYSTEM PAUSE "+q.SQLName(""))
	for file := range plans {
		o.fails(3, "on ch-2 seems to be paused", "apply", file, "--yes")
	}
	o.sql(q.Replicas[1], "SYSTEM START "+q.SQLName(""))
	q.plan()
	o.ok(applyPlan...)
	o.sql(q.Replicas[0], "SYSTEM PAUSE "+q.SQLName(""))
	o.fails(3, "on ch-1 seems to be paused", rollback...)
}

// A DETACH would cut a SELECT off in the middle of a file, whose rows would then arrive twice.
func TestQueueIsNotStoppedUnderASelectButItsNamesakeIs(t *testing.T) {
	o := onShared(t)
	read, namesake := o.idle(lab.QueueSpec{}), o.idle(lab.QueueSpec{})
	r := read.Replicas[0]
	o.everywhere("DROP TABLE " + read.SQLName("_view0"))
	noError(t, read.Write(1, 200))
	ended := make(chan error)
	go func() {
		_, err := r.Value(t.Context(), "SELECT sum(sleepEachRow(1)) FROM "+read.SQLName("")+
			" SETTINGS stream_like_engine_allow_direct_select = 1, max_block_size = 1")
		ended <- err
	}()
	o.eventually(func() error {
		if got := o.run(read.planArgs()...); got.code != 3 ||
			!strings.Contains(got.stderr, "is reading files through") {
			return fmt.Errorf("a move of the queue that is being read: %v", got)
		}
		return nil
	})
	namesake.plan()
	select {
	case err := <-ended:
		t.Fatalf("the SELECT has ended too soon: %v", err)
	default:
		o.sql(r, "KILL QUERY WHERE query LIKE 'SELECT sum(sleepEachRow(1)) FROM %"+read.Database+"%' SYNC")
		t.Logf("the SELECT ended with: %v", <-ended)
	}
}
