package main

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/keepermig/keepermig/tests/lab"
)

// smallRounds is how often a small queue is moved for a mean. A DETACH takes any time up to a second.
const smallRounds = 12

// slowPolling is that of an idle queue which looks at its bucket every three seconds.
var slowPolling = map[string]string{
	"polling_min_timeout_ms": "3000", "polling_max_timeout_ms": "3000", "polling_backoff_ms": "0",
}

// site is a cluster of its own for one measure, since dropping hundreds of queues takes longer than starting one.
type site struct {
	*lab.Cluster
	runner
}

func onSite(ctx context.Context, binary string, replicas int, measure func(*site) error) error {
	c, err := lab.Start(ctx, lab.Options{Replicas: replicas})
	if err != nil {
		return err
	}
	defer c.Close()
	return measure(&site{Cluster: c, runner: runner{binary: binary, dir: c.Dir, env: c.Env()}})
}

// idleQueues creates queues in one database, and lets each read a few files.
func (s *site) idleQueues(ctx context.Context, count, files int) (queues []*lab.Queue, err error) {
	spec := lab.QueueSpec{Settings: slowPolling}
	for i := range count {
		spec.Table = fmt.Sprint("q", i)
		q, err := s.NewQueue(ctx, spec)
		if err == nil {
			err = q.Write(files, 1)
		}
		if err != nil {
			return nil, err
		}
		spec.Database, queues = q.Database, append(queues, q)
	}
	for i := 0; files > 0 && i < count && err == nil; i++ {
		err = settle(ctx, queues[i])
	}
	return queues, err
}

func settle(ctx context.Context, q *lab.Queue) error {
	tally, err := q.Settle(ctx, time.Minute)
	if err == nil && !tally.Exact() {
		err = fmt.Errorf("the oracle counts %s", tally)
	}
	return err
}

// stillRead demands that each queue reads a new file, and has repeated none.
func stillRead(ctx context.Context, queues []*lab.Queue) (err error) {
	for i := 0; i < len(queues) && err == nil; i++ {
		err = queues[i].Write(1, 1)
	}
	for i := 0; i < len(queues) && err == nil; i++ {
		err = settle(ctx, queues[i])
	}
	return err
}

func measureFleets(ctx context.Context, out io.Writer, binary string) error {
	return inTurn(
		func() error { return measureForty(ctx, out, binary) },
		func() error { return onSite(ctx, binary, 2, func(s *site) error { return s.measurePause(ctx, out) }) },
		func() error { return onSite(ctx, binary, 1, func(s *site) error { return s.measureCrowd(ctx, out) }) },
	)
}

func measureForty(ctx context.Context, out io.Writer, binary string) error {
	var now, before time.Duration
	err := inTurn(
		func() error {
			return onSite(ctx, binary, 2, func(s *site) (err error) {
				now, err = s.moveForty(ctx, " --parallel 8")
				return err
			})
		},
		func() error {
			return onSite(ctx, "", 2, func(s *site) (err error) {
				if s.binary, err = lab.BuildRelease(ctx, lab.Releases[0], s.Dir+"/release"); err == nil {
					before, err = s.moveForty(ctx, "")
				}
				return err
			})
		})
	if err == nil {
		fmt.Fprintf(out, "40 idle queues through cutover: %.1f s with --parallel 8, and %.1f s for the last release; "+
			"%.2f times as fast\n",
			now.Seconds(), before.Seconds(), ratio(before, now))
	}
	return err
}

func (s *site) moveForty(ctx context.Context, flags string) (took time.Duration, err error) {
	var queues []*lab.Queue
	err = inTurn(
		func() error { queues, err = s.idleQueues(ctx, 40, 5); return err },
		func() error { return s.run(ctx, "plan migrate --all --to aux -o forty.json") },
		func() error { took, err = s.timed(ctx, "apply forty.json --yes"+flags); return err },
		func() error { return stillRead(ctx, queues) })
	return took, err
}

// cost is the mean of several moves of one queue.
type cost struct {
	time time.Duration
	// requests counts those to Keeper and the queries to ClickHouse.
	requests float64
}

func (s *site) measureCrowd(ctx context.Context, out io.Writer) (err error) {
	const crowd = 500
	var queues []*lab.Queue
	var alone, crowded cost
	if err := inTurn(
		func() error { queues, err = s.idleQueues(ctx, 1, 5); return err },
		func() error { alone, err = s.costOfMoving(ctx, queues[0], "alone"); return err },
		func() error { _, err = s.idleQueues(ctx, crowd-1, 0); return err },
		func() error { crowded, err = s.costOfMoving(ctx, queues[0], "crowded"); return err },
		func() error { s.peakMB = 0; return s.run(ctx, "plan migrate --all --to aux -o all.json") },
		func() error { return s.run(ctx, "apply all.json --dry-run") },
		func() error { return s.run(ctx, "apply all.json --yes --parallel 8") },
		func() error { return s.run(ctx, "status all.json") },
		func() error { return s.run(ctx, "audit all.json") },
		func() error { return s.run(ctx, "rollback all.json --dry-run") },
		func() error { return stillRead(ctx, queues) },
	); err != nil {
		return err
	}
	fmt.Fprintf(out, "one queue among %d: %.2f s and %.0f requests, and alone %.2f s and %.0f; %.2f and %.2f times\n",
		crowd, crowded.time.Seconds(), crowded.requests, alone.time.Seconds(), alone.requests,
		ratio(crowded.time, alone.time), crowded.requests/alone.requests)
	fmt.Fprintf(out, "a plan of %d queues with --parallel 8: at most %.0f MB\n", crowd, s.peakMB)
	return nil
}

// costOfMoving takes a queue through cutover and back, again and again. Only the way there counts.
func (s *site) costOfMoving(ctx context.Context, q *lab.Queue, name string) (c cost, err error) {
	var proxies []*lab.Proxy
	for _, e := range s.Ensembles {
		proxy, err := lab.StartProxy(e.Addrs()[0])
		if err != nil {
			return c, err
		}
		defer proxy.Close()
		proxies = append(proxies, proxy)
	}
	through := "KEEPERMIG_KEEPER=" + proxies[0].Addr() + " aux=" + proxies[1].Addr()
	err = s.run(ctx, "plan migrate --table "+q.Name()+" --to aux -o "+name)
	var times []time.Duration
	for len(times) < smallRounds && err == nil {
		var took time.Duration
		var before, after int64
		err = inTurn(
			func() error { restAtRandom(); before, err = s.queries(ctx); return err },
			func() error { took, err = s.timed(ctx, "apply "+name+" --yes", through); return err },
			func() error { after, err = s.queries(ctx); return err },
			func() error { return s.run(ctx, "rollback "+name+" --yes") })
		times, c.requests = append(times, took), c.requests+float64(after-before-1)/smallRounds
	}
	if err != nil {
		return c, err
	}
	c.time = mean(times)
	c.requests += float64(proxies[0].Requests.Load()+proxies[1].Requests.Load()) / smallRounds
	return c, nil
}

// queries counts those that clients have sent to the first replica, this one included.
func (s *site) queries(ctx context.Context) (int64, error) {
	count, err := s.Replicas[0].Value(ctx, "SELECT value FROM system.events WHERE event = 'InitialQuery'")
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(count, 10, 64)
}
