package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/tests/lab"
)

// measureDistance moves idle queues from two distances. What the pause gains between those, divided by what a round
// trip gains, is the number of round trips that it makes one after another.
func measureDistance(ctx context.Context, out io.Writer, binary string) error {
	const near, far = 30 * time.Millisecond, 100 * time.Millisecond
	c, err := lab.Start(ctx, lab.Options{})
	if err != nil {
		return err
	}
	defer c.Close()
	fmt.Fprintf(out, "\nthe pause of a move on two replicas, at round trips of %s and %s\n", near, far)
	for _, kind := range []struct {
		name string
		spec lab.QueueSpec
	}{
		{"unordered", lab.QueueSpec{}},
		{"ordered", lab.QueueSpec{Settings: map[string]string{"mode": "'ordered'", "buckets": "16"}}},
		{"Replicated database", lab.QueueSpec{Replicated: true}},
	} {
		var pauses, estimates [2]time.Duration
		for i, roundTrip := range []time.Duration{near, far} {
			if pauses[i], estimates[i], err = moveFromAfar(ctx, c, binary, kind.spec, roundTrip); err != nil {
				return err
			}
		}
		fmt.Fprintf(out, "%s: %.1f s and %.1f s, which is %.0f round trips; %.2f and %.2f times the plan's estimate\n",
			kind.name, pauses[0].Seconds(), pauses[1].Seconds(), ratio(pauses[1]-pauses[0], far-near),
			ratio(pauses[0], estimates[0]), ratio(pauses[1], estimates[1]))
	}
	return nil
}

func moveFromAfar(
	ctx context.Context, c *lab.Cluster, binary string, spec lab.QueueSpec, roundTrip time.Duration,
) (pause, estimate time.Duration, err error) {
	const files = 100
	q, err := c.NewQueue(ctx, spec)
	if err == nil {
		err = q.Write(files, 1)
	}
	if err == nil {
		_, err = q.Settle(ctx, time.Minute)
	}
	if err != nil {
		return 0, 0, err
	}
	env, stop, err := c.FarEnv(roundTrip)
	defer stop()
	r, file := runner{binary: binary, dir: c.Dir, env: env}, q.Database+".json"
	var planned apply.Status
	if err == nil {
		err = r.run(ctx, "plan migrate --to aux --format json --table "+q.Name()+" -o "+file)
	}
	if err == nil {
		err = json.Unmarshal([]byte(r.output), &planned)
	}
	if err == nil {
		err = r.run(ctx, "apply --yes "+file)
	}
	if err == nil {
		pause, err = r.paused(file)
	}
	if err != nil {
		return 0, 0, err
	}
	return pause, time.Duration(planned.Jobs[0].ExpectedPauseSeconds * float64(time.Second)), q.Drop(ctx)
}
