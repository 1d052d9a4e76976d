package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

// measureDSNAlone times inspect with --keeper, and through system.zookeeper, which only the real server has.
func measureDSNAlone(ctx context.Context, out io.Writer, o options, binary string) error {
	c, err := lab.Start(ctx, lab.Options{
		Engine: lab.Engine258, Ensembles: []lab.EnsembleOptions{{Name: "default", HeapMB: o.heapMB}},
	})
	if err != nil {
		return err
	}
	defer c.Close()
	if _, err := largeQueue(ctx, c, o.relayedFiles); err != nil {
		return err
	}
	env := c.EnvFor(lab.Lister, lab.Native)
	runners := [2]runner{{binary: binary, dir: c.Dir, env: env}, {binary: binary, dir: c.Dir, env: env[:1]}}
	var took [2]time.Duration
	for range o.rounds {
		for i := range runners {
			once, err := runners[i].timed(ctx, "inspect --format json")
			if err != nil {
				return err
			}
			var s s3queue.Survey
			if err := json.Unmarshal([]byte(runners[i].output), &s); err != nil || len(s.Queues) != 1 ||
				s.Queues[0].Processed != int64(o.relayedFiles) {
				return fmt.Errorf("inspect does not count %d files:\n%s", o.relayedFiles, runners[i].output)
			}
			took[i] += once / time.Duration(o.rounds)
		}
	}
	fmt.Fprintf(out, "\ninspect of %d tracked files on ClickHouse %s\n", o.relayedFiles, c.Engine())
	fmt.Fprintf(out, "with --keeper %.2f s, by DSN alone %.2f s, ratio %.2f\n", took[0].Seconds(), took[1].Seconds(),
		ratio(took[1], took[0]))
	return nil
}
