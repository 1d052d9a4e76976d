package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/wait"
	"github.com/keepermig/keepermig/s3queue"
)

// Task is one of a queue's streaming tasks. It reads batch after batch until
// its listing is used up.
type Task struct {
	TableUUID string
	// ID differs for each execution.
	ID        string
	Executing bool
	Elapsed   time.Duration
}

// Tasks returns the streaming tasks of some queues. They are found by UUID,
// because their table name is stale after an EXCHANGE.
func (r *Replica) Tasks(ctx context.Context, tableUUIDs ...string) ([]Task, error) {
	var tasks []Task
	err := r.each(ctx, `SELECT toString(table_uuid), query_id, toBool(executing), toInt64(elapsed_ms)
		FROM system.background_schedule_pool
		WHERE log_name = 'ObjectStorageQueueStreamingTask' AND toString(table_uuid) IN `+ddl.Strings(tableUUIDs),
		func(scan scanner) error {
			var t Task
			var ms int64
			err := scan(&t.TableUUID, &t.ID, &t.Executing, &ms)
			t.Elapsed = time.Duration(ms) * time.Millisecond
			tasks = append(tasks, t)
			return err
		})
	return tasks, err
}

// AwaitTasks is Tasks, but returns nil if some table shows no task. A task is invisible for an instant as it changes
// state, so AwaitTasks looks several times.
func (r *Replica) AwaitTasks(ctx context.Context, tableUUIDs ...string) ([]Task, error) {
	var tasks []Task
	showsNone := func(uuid string) bool {
		return !slices.ContainsFunc(tasks, func(t Task) bool { return t.TableUUID == uuid })
	}
	err := wait.Poll{Every: 50 * time.Millisecond, Limit: 4 * time.Second}.Until(ctx, func() (seen bool, err error) {
		tasks, err = r.Tasks(ctx, tableUUIDs...)
		return !slices.ContainsFunc(tableUUIDs, showsNone), err
	})
	if errors.Is(err, wait.ErrLimit) {
		return nil, nil
	}
	return tasks, err
}

// fromCache runs a query on an engine's table of file states, under whichever name the server has it.
func (r *Replica) fromCache(ctx context.Context, engine, columns, where string, row func(scanner) error) (err error) {
	for _, table := range engineNamed(engine).caches {
		err = r.each(ctx, "SELECT "+columns+" FROM system."+table+" WHERE "+where, row)
		if Code(err) != CodeUnknownTable {
			break
		}
	}
	return err
}

// InFlight streams the keys that the server's queues are reading or have lately
// claimed. A claim does not name its file, so this is how names are found.
func (r *Replica) InFlight(ctx context.Context, engine string, visit func(key string)) error {
	return r.fromCache(ctx, engine, "file_path", "1", func(scan scanner) error {
		var key string
		err := scan(&key)
		visit(key)
		return err
	})
}

// Read is one try at reading a file.
type Read struct {
	Key     string
	Started int64
}

// Reads are the files from which a server itself has taken rows without an error.
type Reads struct {
	// Open holds the reads of batches that are still running, and Committed the reads of batches that have ended.
	Open, Committed map[Read]bool
}

// Reads returns a tree's open reads, and the committed ones that began at since or later.
// The cache also shows other replicas' claims as Processing, but with no rows.
func (r *Replica) Reads(ctx context.Context, engine string, at s3queue.Location, since int64) (Reads, error) {
	const columns = "zookeeper_path, file_path, toInt64(ifNull(toUnixTimestamp(processing_start_time), " +
		"0)) AS started, status"
	where := fmt.Sprintf("rows_processed > 0 AND exception = '' AND (status = 'Processing' OR started >= %d)", since)
	reads := Reads{Open: map[Read]bool{}, Committed: map[Read]bool{}}
	err := r.fromCache(ctx, engine, columns, where, func(scan scanner) error {
		var tree, status string
		var read Read
		if err := scan(&tree, &read.Key, &read.Started, &status); err != nil || s3queue.ParseLocation(tree) != at {
			return err
		}
		switch status {
		case "Processing":
			reads.Open[read] = true
		case "Processed":
			reads.Committed[read] = true
		}
		return nil
	})
	return reads, err
}

// ReadWithin visits the keys that a tree's tables have read within the given time, according to the server's cache. It
// may also visit a few older keys.
func (r *Replica) ReadWithin(
	ctx context.Context, engine string, at s3queue.Location, while time.Duration, visit func(key string),
) error {
	const rounding = 2
	where := fmt.Sprintf("status = 'Processed' AND processing_end_time >= now() - %d", int64(while.Seconds())+rounding)
	return r.fromCache(ctx, engine, "zookeeper_path, file_path", where, func(scan scanner) error {
		var tree, key string
		err := scan(&tree, &key)
		if err == nil && s3queue.ParseLocation(tree) == at {
			visit(key)
		}
		return err
	})
}

// OpenFor returns, by tree, how long the server has been reading its oldest open file. It replaces Tasks on a server
// that shows no tasks. Another replica's claim is in the cache too, but has no start time of its own, and is left out.
func (r *Replica) OpenFor(ctx context.Context, engine string) (map[s3queue.Location]time.Duration, error) {
	longest := map[s3queue.Location]time.Duration{}
	err := r.fromCache(ctx, engine, "zookeeper_path, toInt64(toUnixTimestamp(now())) - min("+began+")",
		"status = 'Processing' AND "+began+" > "+ended+" GROUP BY zookeeper_path", func(scan scanner) error {
			var tree string
			var seconds int64
			err := scan(&tree, &seconds)
			longest[s3queue.ParseLocation(tree)] = time.Duration(max(1, seconds)) * time.Second
			return err
		})
	return longest, err
}
