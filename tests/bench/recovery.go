package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

// measureRecovery rebuilds a lost tree, and converts an ordered queue to unordered. A server's log has each read.
// It takes minutes, so it runs once.
func measureRecovery(ctx context.Context, out io.Writer, o options, binary string) error {
	c, err := lab.Start(ctx, lab.Options{Ensembles: []lab.EnsembleOptions{{Name: "default", HeapMB: o.heapMB}}})
	if err != nil {
		return err
	}
	defer c.Close()
	r := recovery{Cluster: c, out: out, binary: binary, files: o.recoveredFiles}
	lost, err := r.queueThatHasRead(ctx, map[string]string{"tracked_files_limit": "0"})
	if err != nil {
		return err
	}
	ordered, err := r.queueThatHasRead(ctx, map[string]string{"mode": "'ordered'", "buckets": "2"})
	if err != nil {
		return err
	}
	e, watermark := c.Ensemble("default"), string(s3queue.ReadPayload(objectKey(r.files-1), time.Now()))
	fmt.Fprintf(out, "\nrebuild and conversion of %d files\n", r.files)
	return inTurn(
		func() error { return r.takeFloor(ctx, lost) },
		func() error { return e.Remove(lost.Path) },
		func() error { return r.measure(ctx, "rebuild", "rebuild --table "+lost.Name(), lost.Path) },
		func() error { return e.Put(ordered.Path+"/buckets/0/processed", watermark) },
		func() error { return e.Put(ordered.Path+"/buckets/1/processed", watermark) },
		func() error {
			return r.measure(ctx, "conversion", "migrate --mode unordered --tracked-files-limit 0 --to default "+
				"--to-path /unordered --table "+ordered.Name(), "/unordered")
		},
	)
}

type recovery struct {
	*lab.Cluster
	out    io.Writer
	binary string
	files  int
	floor  time.Duration
}

// queueThatHasRead returns a queue with no view, whose first server has logged a read of each object.
func (r *recovery) queueThatHasRead(ctx context.Context, settings map[string]string) (*lab.Queue, error) {
	server := r.Replicas[0]
	q, err := r.NewQueue(ctx, lab.QueueSpec{Settings: settings, Replicas: r.Replicas[:1], Key: objectKey})
	if err != nil {
		return nil, err
	}
	err = inTurn(
		func() error { return q.Write(1, 1) }, // the first read creates the log
		func() error { _, err := q.Settle(ctx, time.Minute); return err },
		func() error { return q.AwaitIdle(ctx) },
		func() error {
			return server.Exec(ctx, "DROP TABLE "+q.SQLName("_view0")+" SYNC", "SYSTEM FLUSH LOGS", fmt.Sprintf(
				`INSERT INTO system.s3queue_log
				SELECT log.* REPLACE (printf('in/2026/12/events-%%09d.csv', number) AS file_name)
				FROM numbers(%d) AS n, (SELECT * FROM system.s3queue_log WHERE database = '%s' LIMIT 1) AS log`,
				r.files, q.Database))
		},
		func() error { return q.AwaitIdle(ctx) },
	)
	r.S3.InterceptBucket(q.Bucket, lab.ServeListing(r.files, objectKey))
	return q, err
}

// takeFloor lists the bucket, and creates a node for each object.
func (r *recovery) takeFloor(ctx context.Context, q *lab.Queue) error {
	e, scratch, start := r.Ensemble("default"), scratchFor(q.Path+"/processed"), time.Now()
	if err := listBucket(ctx, r.Cluster, q, r.files); err != nil {
		return err
	}
	if err := e.Fill(scratch, r.files, func(i int) (string, string) {
		return s3queue.NodeName(objectKey(i)), string(s3queue.ReadPayload(objectKey(i), start))
	}); err != nil {
		return err
	}
	r.floor = time.Since(start)
	names, _, err := e.Conn.Children(scratch)
	if err != nil {
		return err
	}
	return deleteAll(e, scratch, names)
}

func (r *recovery) measure(ctx context.Context, name, planning, tree string) error {
	program := runner{binary: r.binary, dir: r.Dir, env: r.Env()}
	planned, err := program.timed(ctx, "plan "+planning+" -o "+name+".json")
	if err != nil {
		return err
	}
	applied, err := program.timed(ctx, "apply "+name+".json --yes --pace full --max-pause 1h")
	if err != nil {
		return err
	}
	_, stat, err := r.Ensemble("default").Conn.Exists(tree + "/processed")
	if err != nil || int(stat.NumChildren) != r.files {
		return fmt.Errorf("after the %s the tree tracks %+v files: %w", name, stat, err)
	}
	fmt.Fprintf(r.out, "%s: the floor %.1f s, apply %.1f s, ratio %.2f; planning %.1f s; peak memory %.0f MB\n",
		name, r.floor.Seconds(), applied.Seconds(), ratio(applied, r.floor), planned.Seconds(), program.peakMB)
	return nil
}
