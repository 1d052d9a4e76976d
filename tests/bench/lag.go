package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sort"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

// unreadFiles of the bucket's objects are not tracked.
const unreadFiles = 1000

func objectKey(i int) string { return fmt.Sprintf("in/2026/12/events-%09d.csv", i) }

// serveListing answers for a bucket of so many objects. The lab's store would be far slower, which would flatter the
// ratio.
func serveListing(objects int) func(http.ResponseWriter, *http.Request) bool {
	const page = 1000
	return func(w http.ResponseWriter, r *http.Request) bool {
		after := r.URL.Query().Get("continuation-token")
		from := sort.Search(objects, func(i int) bool { return objectKey(i) > after })
		to := min(objects, from+page)
		var b strings.Builder
		fmt.Fprintf(&b,
			`<?xml version="1.0"?><ListBucketResult><IsTruncated>%t</IsTruncated>`+
				`<NextContinuationToken>%s</NextContinuationToken>`, to < objects, objectKey(to-1))
		for i := from; i < to; i++ {
			fmt.Fprintf(&b,
				`<Contents><Key>%s</Key><LastModified>2026-12-01T00:00:00.000Z</LastModified><ETag>"0"</ETag>`+
					`<Size>100</Size></Contents>`, objectKey(i))
		}
		fmt.Fprint(w, b.String(), "</ListBucketResult>")
		return true
	}
}

// measureLag takes minutes, so it runs once. It times lag beside the two listings that it cannot do without.
// The queue has no view, so it does not poll meanwhile.
func measureLag(ctx context.Context, out io.Writer, o options, binary string) error {
	c, err := lab.Start(ctx, lab.Options{Ensembles: []lab.EnsembleOptions{{Name: "default", HeapMB: o.heapMB}}})
	if err != nil {
		return err
	}
	defer c.Close()
	q, err := largeQueue(ctx, c, o.lagFiles)
	if err != nil {
		return err
	}
	r := runner{binary: binary, dir: c.Dir, env: c.EnvFor(lab.Lister, lab.Native)}
	floor, err := listingFloor(ctx, c, q, o.lagFiles)
	if err != nil {
		return err
	}
	took, err := r.timed(ctx, "lag --format json")
	if err != nil {
		return err
	}
	var report lag.Report
	if err := json.Unmarshal([]byte(r.output), &report); err != nil || report.Queues[0].Unread == nil ||
		*report.Queues[0].Unread != unreadFiles {
		return fmt.Errorf("lag does not count %d unread files:\n%s", unreadFiles, r.output)
	}
	serverMB, err := listingMemory(ctx, c.Replicas[0])
	fmt.Fprintf(out, "\nlag on %d objects and as many tracked files\n", o.lagFiles)
	fmt.Fprintf(out, "the bare listings %.1f s, lag %.1f s, ratio %.2f; peak memory %.0f MB, and %s MB in the server\n",
		floor.Seconds(), took.Seconds(), ratio(took, floor), r.peakMB, serverMB)
	return err
}

func listingMemory(ctx context.Context, r *lab.Replica) (mb string, err error) {
	if err := r.Exec(ctx, "SYSTEM FLUSH LOGS"); err != nil {
		return "", err
	}
	return r.Value(ctx, "SELECT round(max(memory_usage) / 1e6) FROM system.query_log WHERE user = '"+lab.Lister+"'")
}

func largeQueue(ctx context.Context, c *lab.Cluster, files int) (*lab.Queue, error) {
	q, err := c.NewQueue(ctx, lab.QueueSpec{Settings: map[string]string{"tracked_files_limit": "0"}})
	for i := 0; err == nil && i < len(c.Replicas); i++ {
		err = c.Replicas[i].Exec(ctx, "DROP TABLE "+q.SQLName("_view0")+" SYNC")
	}
	if err == nil {
		err = q.AwaitIdle(ctx)
	}
	if err != nil {
		return nil, err
	}
	c.S3.InterceptBucket(q.Bucket, serveListing(files+unreadFiles))
	return q, c.Ensemble("default").Fill(q.Path+"/processed", files, func(i int) (string, string) {
		return s3queue.NodeName(objectKey(i)),
			fmt.Sprintf(`{"file_path":%q,"last_processed_timestamp":1790000000}`, objectKey(i))
	})
}

// listingFloor has the server list the bucket and send nothing, and lists the tree with the client library.
func listingFloor(ctx context.Context, c *lab.Cluster, q *lab.Queue, files int) (time.Duration, error) {
	start := time.Now()
	if err := listBucket(ctx, c, q, files+unreadFiles); err != nil {
		return 0, err
	}
	names, _, err := c.Ensemble("default").Conn.Children(q.Path + "/processed")
	if err == nil && len(names) != files {
		err = fmt.Errorf("the bare listing has %d names", len(names))
	}
	return time.Since(start), err
}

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
