package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

// unreadFiles of the bucket's objects are not tracked.
const unreadFiles = 1000

func objectKey(i int) string { return fmt.Sprintf("in/2026/12/events-%09d.csv", i) }

// measureLag times lag on a large bucket beside a plain S3 client, and on an ordered queue at two sizes.
// No queue has a view, so none polls meanwhile.
func measureLag(ctx context.Context, out io.Writer, o options, binary string) error {
	const fewFiles = 10_000
	c, err := lab.Start(ctx, lab.Options{Ensembles: []lab.EnsembleOptions{{Name: "default", HeapMB: o.heapMB}}})
	if err != nil {
		return err
	}
	defer c.Close()
	q, err := largeQueue(ctx, c, o.lagFiles)
	if err != nil {
		return err
	}
	r := &runner{binary: binary, dir: c.Dir, env: c.EnvFor(lab.Lister, lab.Native)}
	floor, err := plainPaging(ctx, c, q, o.lagFiles+unreadFiles)
	if err != nil {
		return err
	}
	took, err := r.lag(ctx, q)
	if err != nil {
		return err
	}
	serverMB, err := listingMemory(ctx, c.Replicas[0])
	fmt.Fprintf(out, "\nlag on %d objects and as many tracked files\n", o.lagFiles)
	fmt.Fprintf(out, "a plain S3 client %.1f s, lag %.1f s, ratio %.2f; peak memory %.0f MB, and %s MB in the server\n",
		floor.Seconds(), took.Seconds(), ratio(took, floor), r.peakMB, serverMB)
	var ordered [2]time.Duration
	for i, files := range []int{fewFiles, o.lagFiles} {
		if err == nil {
			ordered[i], err = lagOfOrdered(ctx, c, r, files)
		}
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "an ordered queue with date folders: %.1f s at %d objects, %.1f s at %d, ratio %.2f\n",
		ordered[0].Seconds(), fewFiles, ordered[1].Seconds(), o.lagFiles, ratio(ordered[1], ordered[0]))
	return lagThroughServer(ctx, out, c, r, q)
}

// lagThroughServer turns away every client but the server, as a bucket does that only the servers can reach.
func lagThroughServer(ctx context.Context, out io.Writer, c *lab.Cluster, r *runner, q *lab.Queue) error {
	c.S3.ServersOnly.Store(true)
	took, err := r.lag(ctx, q)
	if err != nil {
		return err
	}
	serverMB, err := listingMemory(ctx, c.Replicas[0])
	fmt.Fprintf(out, "where only the server can list the bucket: %.1f s, and %s MB in the server\n", took.Seconds(),
		serverMB)
	return err
}

// lag times the command, and demands that it counts right.
func (r *runner) lag(ctx context.Context, q *lab.Queue) (time.Duration, error) {
	took, err := r.timed(ctx, "lag --format json --table "+q.Name())
	if err != nil {
		return 0, err
	}
	var report lag.Report
	if err := json.Unmarshal([]byte(r.output), &report); err != nil || report.Queues[0].Unread == nil ||
		*report.Queues[0].Unread != unreadFiles {
		return 0, fmt.Errorf("lag does not count %d unread files:\n%s", unreadFiles, r.output)
	}
	return took, nil
}

func lagOfOrdered(ctx context.Context, c *lab.Cluster, r *runner, objects int) (time.Duration, error) {
	q, err := viewlessQueue(ctx, c, map[string]string{
		"mode": "'ordered'", "buckets": "4", "last_processed_path": "'" + lab.DatedKey(objects-unreadFiles-1) + "'",
	})
	if err != nil {
		return 0, err
	}
	c.S3.InterceptBucket(q.Bucket, lab.ServeListing(objects, lab.DatedKey))
	return r.lag(ctx, q)
}

func plainPaging(ctx context.Context, c *lab.Cluster, q *lab.Queue, objects int) (time.Duration, error) {
	client, err := minio.New(strings.TrimPrefix(c.S3.URL(), "http://"),
		&minio.Options{Creds: credentials.NewStaticV4(lab.AccessKey, lab.SecretKey, ""), Region: "us-east-1"})
	if err != nil {
		return 0, err
	}
	start, listed := time.Now(), 0
	for o := range client.ListObjectsIter(ctx, q.Bucket, minio.ListObjectsOptions{Prefix: "in/", Recursive: true}) {
		if listed++; o.Err != nil {
			return 0, o.Err
		}
	}
	if listed != objects {
		return 0, fmt.Errorf("the plain client has listed %d objects", listed)
	}
	return time.Since(start), nil
}

func listingMemory(ctx context.Context, r *lab.Replica) (mb string, err error) {
	if err := r.Exec(ctx, "SYSTEM FLUSH LOGS"); err != nil {
		return "", err
	}
	return r.Value(ctx, "SELECT round(max(memory_usage) / 1e6) FROM system.query_log WHERE user = '"+lab.Lister+"'")
}

func viewlessQueue(ctx context.Context, c *lab.Cluster, settings map[string]string) (*lab.Queue, error) {
	q, err := c.NewQueue(ctx, lab.QueueSpec{Settings: settings})
	for i := 0; err == nil && i < len(c.Replicas); i++ {
		err = c.Replicas[i].Exec(ctx, "DROP TABLE "+q.SQLName("_view0")+" SYNC")
	}
	if err == nil {
		err = q.AwaitIdle(ctx)
	}
	return q, err
}

func largeQueue(ctx context.Context, c *lab.Cluster, files int) (*lab.Queue, error) {
	q, err := viewlessQueue(ctx, c, map[string]string{"tracked_files_limit": "0"})
	if err != nil {
		return nil, err
	}
	c.S3.InterceptBucket(q.Bucket, lab.ServeListing(files+unreadFiles, objectKey))
	return q, c.Ensemble("default").Fill(q.Path+"/processed", files, func(i int) (string, string) {
		return s3queue.NodeName(objectKey(i)),
			fmt.Sprintf(`{"file_path":%q,"last_processed_timestamp":1790000000}`, objectKey(i))
	})
}

// listBucket has the server list the bucket and send nothing.
func listBucket(ctx context.Context, c *lab.Cluster, q *lab.Queue, objects int) error {
	listed, err := c.Replicas[0].Value(ctx,
		fmt.Sprintf(
			"SELECT countIf(_path != '' AND _size > 0 AND _time > 0) FROM s3('%s/%s/in/**.csv', '%s', '%s', 'One')",
			c.S3.URL(), q.Bucket, lab.AccessKey, lab.SecretKey))
	if err == nil && listed != fmt.Sprint(objects) {
		err = fmt.Errorf("the bare listing has %s objects", listed)
	}
	return err
}
