package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

// The large queue has ten times the objects of the small one.
const smallObjects, rowsInObject = 100, 10_000

// methods names the two views of a loaded queue. The target of the first keeps _path.
var methods = []string{"by_path", "by_fingerprints"}

// loaded is a queue whose tree has every object as read, and whose targets an INSERT ... SELECT fills.
type loaded struct {
	*lab.Queue
	server *lab.Replica
	// inserts holds that statement, by method.
	inserts map[string]string
}

func newLoaded(ctx context.Context, c *lab.Cluster, objects, rows int) (*loaded, error) {
	const hour, columns = "3600000", "file String, row UInt32, t DateTime, value Float64"
	q, err := c.NewQueue(ctx, lab.QueueSpec{Columns: columns, Settings: map[string]string{
		"tracked_files_limit": "0", "polling_min_timeout_ms": hour, "polling_max_timeout_ms": hour,
	}})
	if err != nil {
		return nil, err
	}
	l := &loaded{Queue: q, server: c.Replicas[0], inserts: map[string]string{}}
	if err := cmp.Or(l.server.Exec(ctx, "DROP TABLE "+q.SQLName("_view0")+" SYNC"), q.AwaitIdle(ctx)); err != nil {
		return nil, err
	}
	if err := l.write(c, objects, rows); err != nil {
		return nil, err
	}
	for i, method := range methods {
		table, path := q.Database+"."+method, []string{", _path AS path", ""}[i]
		query := "SELECT file, row, t, value" + path + " FROM "
		if err := l.server.Exec(ctx,
			"CREATE TABLE "+table+" ("+columns+[]string{", path LowCardinality(String)",
				""}[i]+") ENGINE = MergeTree ORDER BY (t, row)",
			"SYSTEM STOP MERGES "+table); err != nil {
			return nil, err
		}
		l.inserts[method] = fmt.Sprintf("INSERT INTO %s %s s3('%s/%s/in/**.csv', '%s', '%s', 'CSV', '%s')", table,
			query,
			c.S3.URL(), q.Bucket, lab.AccessKey, lab.SecretKey, columns)
		if err := l.server.Exec(ctx,
			"CREATE MATERIALIZED VIEW "+table+"_view TO "+table+" AS "+query+q.SQLName("")); err != nil {
			return nil, err
		}
	}
	return l, q.AwaitIdle(ctx)
}

// write gives each object a minute of its own.
func (l *loaded) write(c *lab.Cluster, objects, rows int) error {
	const firstSecond = 1_790_000_000
	for i := range objects {
		var data []byte
		for row := range rows {
			data = fmt.Appendf(data, "user-%d,%d,%d,%d.25\n", (i*rows+row)*7919%100_000, row, firstSecond+i*60+row%60,
				row*31%1000)
		}
		if err := l.Store.Put(l.Bucket, objectKey(i), data); err != nil {
			return err
		}
	}
	return c.Ensemble("default").Fill(l.Path+"/processed", objects, func(i int) (string, string) {
		return s3queue.NodeName(objectKey(i)), fmt.Sprintf(`{"file_path":%q,"last_processed_timestamp":%d}`,
			objectKey(i), time.Now().Unix())
	})
}

// verifyCost is the median time of some runs of verify, with the most memory that any took.
type verifyCost struct {
	took time.Duration
	// ofInsert is the median of each run's time against that of the INSERT which came just before it.
	ofInsert        float64
	serverMB, ownMB float64
}

// verify loads the target anew in each round, and then adds other rows with a statement, if there is one.
func (l *loaded) verify(ctx context.Context, r runner, method string, rounds int, more ...string) (c verifyCost,
	err error) {
	since, err := l.server.Value(ctx, "SELECT toString(now64(6))")
	var times []time.Duration
	var ratios []float64
	for i := 0; err == nil && i < rounds; i++ {
		err = l.server.Exec(ctx, "TRUNCATE TABLE "+l.Database+"."+method)
		start := time.Now()
		err = cmp.Or(err, l.server.Exec(ctx, l.inserts[method]))
		insert := time.Since(start)
		if err := cmp.Or(err, l.server.Exec(ctx, more...)); err != nil {
			return c, err
		}
		c.took, err = r.timed(ctx, "verify --yes --table "+l.Name()+" --view "+l.Database+"."+method+"_view")
		times, ratios = append(times, c.took), append(ratios, ratio(c.took, insert))
	}
	if err := cmp.Or(err, l.server.Exec(ctx, "SYSTEM FLUSH LOGS")); err != nil {
		return c, err
	}
	slices.Sort(times)
	slices.Sort(ratios)
	peak, err := l.server.Value(ctx, "SELECT max(memory_usage) / 1e6 FROM system.query_log WHERE user = '"+lab.Operator+
		"' AND event_time_microseconds >= '"+since+"'")
	c.took, c.ofInsert, c.ownMB = times[rounds/2], ratios[rounds/2], r.peakMB
	c.serverMB, _ = strconv.ParseFloat(peak, 64)
	return c, err
}

func measureVerify(ctx context.Context, out io.Writer, o options, binary string) error {
	c, err := lab.Start(ctx, lab.Options{Replicas: 1})
	if err != nil {
		return err
	}
	defer c.Close()
	r := runner{binary: binary, dir: c.Dir, env: c.Env()}
	small, err := newLoaded(ctx, c, smallObjects, rowsInObject)
	if err != nil {
		return err
	}
	large, err := newLoaded(ctx, c, 10*smallObjects, rowsInObject)
	if err != nil {
		return err
	}
	for _, method := range methods {
		if err := compareCosts(ctx, out, r, small, large, method, o.rounds); err != nil {
			return err
		}
	}
	if err := cmp.Or(small.Drop(ctx), large.Drop(ctx)); err != nil || o.verifiedObjects == 0 {
		return err
	}
	many, err := newLoaded(ctx, c, o.verifiedObjects, 2)
	for i := 0; err == nil && i < len(methods); i++ {
		var own verifyCost
		own, err = many.verify(ctx, r, methods[i], 1)
		fmt.Fprintf(out, "verify %s of %d small objects: %.0f s, %.2f times the INSERT; peak memory %.0f MB, and "+
			"%.0f MB in the server\n",
			methods[i], o.verifiedObjects, own.took.Seconds(), own.ofInsert, own.ownMB, own.serverMB)
	}
	return err
}

func compareCosts(ctx context.Context, out io.Writer, r runner, small, large *loaded, method string,
	rounds int) (err error) {
	measure := func(l *loaded, statements ...string) (c verifyCost) {
		if err == nil {
			c, err = l.verify(ctx, r, method, rounds, statements...)
		}
		return c
	}
	// The other rows have the time zero, or one amid the objects'.
	others := func(l *loaded, rows int, at string) string {
		return fmt.Sprintf("INSERT INTO %s.%s (file, row, t) SELECT 'other', number, %s FROM numbers(%d)", l.Database,
			method, at, rows)
	}
	few, all := measure(small), measure(large)
	crowded := measure(small, others(small, 10*smallObjects*rowsInObject, "0"))
	mixed := measure(large, others(large, 1000, "1790000100"))
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "\nverify %s of 10 million rows in 1,000 objects\n", method)
	fmt.Fprintf(out, "%.1f s, which is %.2f times the INSERT ... SELECT\n", all.took.Seconds(), all.ofInsert)
	fmt.Fprintf(out,
		"with another source's rows among them: ratio %.2f, peak memory %.0f MB, and %.0f MB in the server\n",
		mixed.ofInsert, mixed.ownMB, mixed.serverMB)
	fmt.Fprintf(out,
		"against a tenth of the objects: %.1f times the time; the server's peak memory %.0f MB against %.0f MB\n",
		ratio(all.took, few.took), all.serverMB, few.serverMB)
	fmt.Fprintf(out, "that tenth, with ten times as many other rows outside its range: %.2f times the time\n",
		ratio(crowded.took, few.took))
	return nil
}
