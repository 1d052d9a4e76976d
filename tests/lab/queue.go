package lab

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

var queueCount atomic.Int64

// QueueSpec describes a queue, as data. The zero value is an unordered queue
// with one view, on every replica, in a database of its own.
type QueueSpec struct {
	Database, Table string
	// Settings add to or replace the defaults; an empty value removes one.
	// Values are SQL, so strings need their quotes.
	Settings map[string]string
	// Where is the views' condition, which scenarios use to slow them.
	Where string
	Views int
	// Key names the n-th object.
	Key func(n int) string
	// Columns replaces the queue's column list.
	Columns string
	// Select replaces what the views select, for other columns. It must give file and row.
	Select string
	// JSON writes the objects as JSONEachRow, which Engine must then name.
	JSON bool
	// UUID, if set, is shared by all replicas, as after CREATE ... ON CLUSTER.
	UUID string
	// Replicated is the database's engine. With Sharded each replica is a shard, with a tree of its own, and reads
	// every object.
	Replicated, Sharded bool
	Replicas            []*Replica
	Store               Store
	// Engine, if set, gives the ENGINE clause for the queue's bucket.
	Engine func(bucket string) string
	// Patience is how long the oracle waits for a row.
	Patience time.Duration
}

// Backlog is a view condition that keeps files waiting.
const Backlog = "sleepEachRow(0.03) = 0"

// Queue is a queue table with its bucket, its views and a record of what was written.
type Queue struct {
	QueueSpec
	Bucket string
	// Path is the tree's path, unless the settings chose another.
	Path string

	mu      sync.Mutex
	next    int
	written map[string]int
}

// NewQueue creates the bucket and, on each replica, the tables.
func (c *Cluster) NewQueue(ctx context.Context, spec QueueSpec) (*Queue, error) {
	n := queueCount.Add(1)
	spec.Database, spec.Table = cmp.Or(spec.Database, fmt.Sprintf("d%d", n)), cmp.Or(spec.Table, "events")
	spec.Views, spec.Where = max(1, spec.Views), cmp.Or(spec.Where, "1")
	spec.Columns = cmp.Or(spec.Columns, "file String, row UInt32")
	if spec.Replicas == nil {
		spec.Replicas = c.Replicas
	}
	if spec.Store == nil {
		spec.Store = c.S3
	}
	if spec.Engine == nil {
		spec.Engine = func(bucket string) string { return spec.Store.Engine(bucket, "in/**.csv") }
	}
	if spec.Key == nil {
		spec.Key = func(n int) string { return fmt.Sprintf("in/%06d.csv", n) }
	}
	q := &Queue{
		QueueSpec: spec, Bucket: fmt.Sprintf("bucket%d", n), Path: fmt.Sprintf("/clickhouse/s3queue/q%d", n),
		written: map[string]int{},
	}
	if q.Sharded {
		q.Path += "/{replica}"
	}
	if err := q.Store.CreateBucket(q.Bucket); err != nil {
		return nil, err
	}
	for _, r := range q.Replicas {
		if err := q.CreateOn(ctx, r); err != nil {
			return nil, err
		}
	}
	if q.Views > 1 {
		// A poll that began before the last view was created would give its first batch to the others alone.
		return q, q.AwaitIdle(ctx)
	}
	return q, nil
}

// Name is the queue's name as --table takes it.
func (q *Queue) Name() string { return q.Database + "." + q.Table }

// SQLName is the quoted name of the queue, or with a suffix of a table beside it.
func (q *Queue) SQLName(suffix string) string {
	return quote(q.Database) + "." + quote(q.Table+suffix)
}

func quote(name string) string {
	return "`" + strings.NewReplacer(`\`, `\\`, "`", "\\`").Replace(name) + "`"
}

// DDL is the statement that creates the queue table under a name.
func (q *Queue) DDL(name string) string {
	settings := map[string]string{
		"mode": "'unordered'", "keeper_path": "'" + q.Path + "'", "processing_threads_num": "2",
		"tracked_files_limit":    "100000",
		"polling_min_timeout_ms": "100", "polling_max_timeout_ms": "400", "polling_backoff_ms": "100",
		"max_processed_files_before_commit": "5",
	}
	maps.Copy(settings, q.Settings)
	var list []string
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if settings[key] != "" {
			list = append(list, key+" = "+settings[key])
		}
	}
	if q.UUID != "" {
		name += " UUID '" + q.UUID + "'"
	}
	return fmt.Sprintf("CREATE TABLE %s (%s) ENGINE = %s SETTINGS %s", name, q.Columns, q.Engine(q.Bucket),
		strings.Join(list, ", "))
}

// CreateOn creates what the replica lacks of the queue, its targets and its views.
func (q *Queue) CreateOn(ctx context.Context, r *Replica) error {
	if err := q.CreateDatabaseOn(ctx, r); err != nil {
		return err
	}
	statements := []string{q.DDL("IF NOT EXISTS " + q.SQLName(""))}
	for v := range q.Views {
		statements = append(statements,
			"CREATE TABLE IF NOT EXISTS "+q.target(v)+" (file String, row UInt32) ENGINE = MergeTree ORDER BY tuple()",
			fmt.Sprintf("CREATE MATERIALIZED VIEW IF NOT EXISTS %s TO %s AS SELECT %s FROM %s WHERE %s",
				q.view(v), q.target(v), cmp.Or(q.Select, "file, row"), q.SQLName(""), q.Where))
	}
	return r.Exec(ctx, statements...)
}

// CreateDatabaseOn creates the queue's database. A Replicated one then has the tables of the other replicas.
func (q *Queue) CreateDatabaseOn(ctx context.Context, r *Replica) error {
	create := "CREATE DATABASE IF NOT EXISTS " + quote(q.Database)
	if !q.Replicated {
		return r.Exec(ctx, create+" ENGINE = Atomic")
	}
	shard := "{shard}"
	if q.Sharded {
		shard = "{replica}"
	}
	// A replica that is stuck at an entry starts afresh after so many tries, five seconds apart. The default is ten.
	soon := " SETTINGS max_retries_before_automatic_recovery = 2"
	if r.Engine() == Engine248 {
		soon = ""
	}
	return r.Exec(ctx, fmt.Sprintf("%s ENGINE = Replicated('/databases/%s', '%s', '{replica}')", create, q.Database,
		shard)+soon,
		"SYSTEM SYNC DATABASE REPLICA "+quote(q.Database))
}

// shards groups the replicas that share the objects between them.
func (q *Queue) shards() [][]*Replica {
	if q.Sharded {
		return slices.Collect(slices.Chunk(q.Replicas, 1))
	}
	return [][]*Replica{q.Replicas}
}

func (q *Queue) target(v int) string { return q.SQLName(fmt.Sprintf("_rows%d", v)) }

func (q *Queue) view(v int) string { return q.SQLName(fmt.Sprintf("_view%d", v)) }

// Put writes one object whose rows must arrive.
func (q *Queue) Put(key string, rows int) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	var b bytes.Buffer
	format := "%s,%d\n"
	if q.JSON {
		format = `{"file": %q, "row": %d}` + "\n"
	}
	for row := range rows {
		fmt.Fprintf(&b, format, key, row)
	}
	q.written[key] = rows
	return q.Store.Put(q.Bucket, key, b.Bytes())
}

// MoveTo writes every object again into another bucket, which gets all later ones too.
func (q *Queue) MoveTo(bucket string) error {
	q.mu.Lock()
	written := maps.Clone(q.written)
	q.Bucket = bucket
	q.mu.Unlock()
	err := q.Store.CreateBucket(bucket)
	for key, rows := range written {
		err = cmp.Or(err, q.Put(key, rows))
	}
	return err
}

// NextKey reserves the next object's name.
func (q *Queue) NextKey() string {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.next++
	return q.Key(q.next)
}

// Write adds objects under the next names.
func (q *Queue) Write(files, rows int) error {
	for range files {
		if err := q.Put(q.NextKey(), rows); err != nil {
			return err
		}
	}
	return nil
}

// StartWriter adds a small object at each interval until stop is called.
func (q *Queue) StartWriter(interval time.Duration) (stop func() error) {
	quit, done := make(chan struct{}), make(chan error, 1)
	go func() {
		for {
			select {
			case <-quit:
				done <- nil
				return
			case <-time.After(interval):
				if err := q.Write(1, 3); err != nil {
					done <- err
					return
				}
			}
		}
	}()
	return sync.OnceValue(func() error { close(quit); return <-done })
}

// Drop removes the queue's database from its replicas.
func (q *Queue) Drop(ctx context.Context) error {
	for _, r := range q.Replicas {
		if err := r.Exec(ctx, "DROP DATABASE IF EXISTS "+quote(q.Database)+" SYNC"); err != nil {
			return err
		}
	}
	return nil
}
