package main

import (
	"context"
	"fmt"
	"time"

	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

// changedFiles are really ingested between prepare and cutover.
const changedFiles = 1000

// sample is what one round measures.
type sample struct {
	copyFloor, deleteFloor, idleP99 time.Duration
	full, gentle                    timings
	inspectRequests                 int64
	peakMB                          float64
}

type timings struct{ prepare, pause, wholePause, delete, prepareP99, pruneP99 time.Duration }

// extras are the parts that a round can do without.
type extras struct{ gentle, upkeep bool }

// round is one queue of a given size, moved there and back.
type round struct {
	*lab.Cluster
	runner
	q *lab.Queue
	// at and other are the ensemble that the queue is on, and the one that it is not.
	at, other string
}

func trackedFile(i int) (name, payload string) {
	key := fmt.Sprintf("in/2026/%02d/events-%09d.csv", i%12+1, i)
	return s3queue.NodeName(key),
		fmt.Sprintf(`{"file_path":%q,"last_exception":"","last_processed_timestamp":%d,"processor_id":"","retries":0}`,
			key, 1_790_000_000+i)
}

// measure takes each floor next to the work that it is compared with, on the
// same servers and with the replicas as busy.
func measure(ctx context.Context, c *lab.Cluster, binary string, files int, with extras) (s sample, err error) {
	r := &round{Cluster: c, runner: runner{binary: binary, dir: c.Dir, env: c.Env()}, at: "default", other: "aux"}
	if r.q, err = c.NewQueue(ctx, lab.QueueSpec{Settings: map[string]string{
		"tracked_files_limit": "0", "max_processed_files_before_commit": "100", "cleanup_interval_min_ms": "36000000",
		"cleanup_interval_max_ms": "36000000",
	}}); err != nil {
		return s, err
	}
	home, dir := c.Ensemble("default"), r.q.Path+"/processed"
	steps := []func() error{
		func() error { return home.Fill(dir, files, trackedFile) },
		func() error { s.inspectRequests, err = r.inspect(ctx); return err },
		func() error { s.copyFloor, err = copyFloor(home, c.Ensemble("aux"), dir); return err },
		func() error { s.full, err = r.migrate(ctx, "full"); return err },
		func() error { s.deleteFloor, err = deleteFloor(home, dir, files+changedFiles); return err },
	}
	if with.gentle {
		idle := func() error { time.Sleep(5 * time.Second); return nil }
		steps = append(steps,
			func() error { s.idleP99, err = p99During(c.Ensembles, idle); return err },
			func() error { s.gentle, err = r.migrate(ctx, "gentle"); return err })
	}
	if with.upkeep {
		steps = append(steps, func() error { return r.upkeep(ctx) })
	}
	if err := inTurn(steps...); err != nil {
		return s, err
	}
	s.peakMB = r.peakMB
	return s, r.clear(ctx, dir)
}

func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// clear empties the tree first, because a DROP deletes it one node at a time.
func (r *round) clear(ctx context.Context, dir string) error {
	for _, e := range r.Ensembles {
		if names, _, err := e.Conn.Children(dir); err == nil {
			if err := deleteAll(e, dir, names); err != nil {
				return err
			}
		}
	}
	return r.q.Drop(ctx)
}

// inspect counts a default inspect's requests.
func (r *round) inspect(ctx context.Context) (int64, error) {
	proxy, err := lab.StartProxy(r.Ensemble("default").Addrs()[0])
	if err != nil {
		return 0, err
	}
	defer proxy.Close()
	if err := r.run(ctx, "inspect --table "+r.q.Name(), "KEEPERMIG_KEEPER="+proxy.Addr()); err != nil {
		return 0, err
	}
	return proxy.Requests.Load(), nil
}

func (r *round) migrate(ctx context.Context, pace string) (t timings, err error) {
	file := r.q.Bucket + "-" + pace + ".json"
	apply := func(phase string) (time.Duration, error) {
		work := func() error { return r.run(ctx, "apply "+file+" --yes --pace "+pace+" --through "+phase) }
		if pace == "full" {
			return 0, work()
		}
		return p99During(r.Ensembles, work)
	}
	if err := inTurn(
		func() error { return r.run(ctx, "plan migrate --table "+r.q.Name()+" --to "+r.other+" -o "+file) },
		func() error { t.prepareP99, err = apply("prepare"); return err },
		func() error { return r.q.Write(changedFiles, 1) },
		func() error { _, err := r.q.Settle(ctx, time.Minute); return err },
		func() error { _, err := apply("cutover"); return err },
		func() error { t.pruneP99, err = apply("prune"); return err },
		func() error { t.prepare, err = r.span(file, "backup", "copy"); return err },
		func() error { t.pause, err = r.span(file, "fence", "swap"); return err },
		func() error { t.wholePause, err = r.paused(file); return err },
		func() error { t.delete, err = r.span(file, "delete", "delete"); return err },
	); err != nil {
		return t, err
	}
	r.at, r.other = r.other, r.at
	return t, r.judge(ctx)
}

func (r *round) judge(ctx context.Context) error {
	tally, err := r.q.Judge(ctx)
	if err == nil && !tally.Exact() {
		err = fmt.Errorf("the oracle counts %s", tally)
	}
	return err
}
