package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

// measureSelection skips every object of an unordered queue, and then replays them all.
// It takes minutes, so it runs once.
func measureSelection(ctx context.Context, out io.Writer, o options, binary string) error {
	c, err := lab.Start(ctx, lab.Options{Ensembles: []lab.EnsembleOptions{{Name: "default", HeapMB: o.heapMB}}})
	if err != nil {
		return err
	}
	defer c.Close()
	q, err := largeQueue(ctx, c, 0)
	if err != nil {
		return err
	}
	c.S3.InterceptBucket(q.Bucket, lab.ServeListing(o.selectedFiles, objectKey))
	s := selection{Cluster: c, q: q, files: o.selectedFiles}
	skipFloor, replayFloor, err := s.floors(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "\nskip and replay of %d files\n", s.files)
	if err := s.measure(ctx, out, binary, "skip", skipFloor, s.files); err != nil {
		return err
	}
	return s.measure(ctx, out, binary, "replay", replayFloor, 0)
}

type selection struct {
	*lab.Cluster
	q     *lab.Queue
	files int
}

// floors are a listing of the bucket and the creates; and a listing of the tree, the reads that give the keys, and the
// deletes.
func (s selection) floors(ctx context.Context) (skip, replay time.Duration, err error) {
	e, scratch := s.Ensemble("default"), scratchFor(s.q.Path+"/processed")
	marks := func(i int) (string, string) {
		return s3queue.NodeName(objectKey(i)),
			string(s3queue.SkippedPayload(objectKey(i), "00000000-0000-0000-0000-000000000000", time.Now()))
	}
	start := time.Now()
	if err := listBucket(ctx, s.Cluster, s.q, s.files); err != nil {
		return 0, 0, err
	}
	if err := e.Fill(scratch, s.files, marks); err != nil {
		return 0, 0, err
	}
	skip, start = time.Since(start), time.Now()
	names, _, err := e.Conn.Children(scratch)
	if err == nil {
		_, err = readAll(e.Addrs()[0], scratch, names)
	}
	if err == nil {
		err = deleteAll(e, scratch, names)
	}
	return skip, time.Since(start), err
}

func (s selection) measure(
	ctx context.Context, out io.Writer, binary, kind string, floor time.Duration, tracked int,
) error {
	r := runner{binary: binary, dir: s.Dir, env: s.Env()}
	planned, err := r.timed(ctx, fmt.Sprintf("plan %s --table %s --match ** -o %[1]s.json", kind, s.q.Name()))
	if err != nil {
		return err
	}
	applied, err := r.timed(ctx, "apply "+kind+".json --yes --pace full")
	if err != nil {
		return err
	}
	_, stat, err := s.Ensemble("default").Conn.Exists(s.q.Path + "/processed")
	if err != nil || int(stat.NumChildren) != tracked {
		return fmt.Errorf("after the %s the tree tracks %+v files: %w", kind, stat, err)
	}
	pause, err := r.paused(kind + ".json")
	fmt.Fprintf(out,
		"%s: the floor %.1f s, apply %.1f s, ratio %.2f; the pause %.1f s; planning %.1f s; peak memory %.0f MB\n",
		kind, floor.Seconds(), applied.Seconds(), ratio(applied, floor), pause.Seconds(), planned.Seconds(), r.peakMB)
	return err
}
