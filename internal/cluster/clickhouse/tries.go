package clickhouse

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/wait"
	"github.com/keepermig/keepermig/s3queue"
)

// keysAtOnce keeps a query under 256 KiB, since a key has at most 1,024 bytes.
const keysAtOnce = 100

// Try is one try at a file that has come to an end, on one server.
type Try struct {
	Key, Host    string
	Began, Ended time.Time
	Rows         int64
	Failed       bool
	Exception    string
}

// Tries returns the latest hundred tries at each of the keys, from the server's queue log and its cache.
func (r *Replica) Tries(ctx context.Context, t s3queue.Table, keys []string) (all []Try, err error) {
	for _, chunk := range ddl.Lists(keys) {
		logged := len(all)
		for _, m := range r.memories(t.Engine) {
			columns := fmt.Sprintf(
				"%s AS o, %s AS k, %s, %s AS t, toInt64(rows_processed), toBool(status = 'Failed'), %s",
				m.owner, m.key, began, ended, firstLine)
			rest := m.where + " AND status IN ('Processed', 'Failed') AND k IN " + ddl.ManyStrings(chunk) +
				" ORDER BY t DESC LIMIT 100 BY o, k"
			earlier := len(all)
			if err := m.each(ctx, columns, rest, func(scan scanner) error {
				var owner string
				var from, to int64
				try := Try{Host: t.Host}
				err := scan(&owner, &try.Key, &from, &to, &try.Rows, &try.Failed, &try.Exception)
				try.Began, try.Ended = time.Unix(from, 0).UTC(), time.Unix(to, 0).UTC()
				switch same := slices.IndexFunc(all[logged:earlier], try.isSame); {
				case !m.owns(t, owner):
				case same < 0:
					all = append(all, try)
				default: // the log of 24.8 has no count of rows
					all[logged+same].Rows = max(all[logged+same].Rows, try.Rows)
				}
				return err
			}); ifKept(err) != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

// isSame reports whether two entries, one from the log and one from the cache, describe the same try.
func (t Try) isSame(other Try) bool {
	return t.Key == other.Key && t.Failed == other.Failed && t.Began.Equal(other.Began)
}

// entriesOf returns a condition for a table's entries. It can also match a table with a similar name or path, so
// callers check the owner.
func (m memoryOf) entriesOf(t s3queue.Table) string {
	if m.isLog {
		return "(toString(uuid) = " + ddl.String(t.UUID) + " OR (database = " + ddl.String(t.Database) +
			" AND startsWith(table, " + ddl.String(t.Name) + ")))"
	}
	return "endsWith(trim(TRAILING '/' FROM zookeeper_path), " + ddl.String(t.Location.Path) + ")"
}

// readsOf is entriesOf for the files that were read successfully.
func (m memoryOf) readsOf(t s3queue.Table) string {
	return m.where + " AND status = 'Processed' AND processing_start_time IS NOT NULL AND " + m.entriesOf(t)
}

// Troubles streams the files that a table began but did not read to the end, as far as the server remembers. hasRows
// says that some rows were taken from the file, and those rows may have reached a target.
func (r *Replica) Troubles(ctx context.Context, t s3queue.Table, visit func(key string, hasRows bool)) error {
	for _, m := range r.memories(t.Engine) {
		rest := "(status != 'Processed' OR exception != '') AND (rows_processed > 0 OR exception != '') AND " +
			m.entriesOf(t)
		if err := m.each(ctx, m.owner+", "+m.key+", toBool(rows_processed > 0)", rest, func(scan scanner) error {
			var owner, key string
			var hasRows bool
			err := scan(&owner, &key, &hasRows)
			if m.owns(t, owner) {
				visit(key, hasRows)
			}
			return err
		}); ifKept(err) != nil {
			return err
		}
	}
	return nil
}

// FlushLogs has the server write its logs now, and reports whether our user may.
func (r *Replica) FlushLogs(ctx context.Context) bool {
	may, _ := r.granted(ctx, "SYSTEM FLUSH LOGS ON *.*")
	return may && r.query(ctx, readTimeout, Statement{SQL: "SYSTEM FLUSH LOGS"}, nil) == nil
}

// AwaitLogs returns once the server's logs have all that it has done so far.
func (r *Replica) AwaitLogs(ctx context.Context) error {
	if r.FlushLogs(ctx) {
		return nil
	}
	return wait.Sleep(ctx, flushLimit)
}

// ReadKeys streams the latest keys that a table has read, as far as the server remembers, each with the start of its
// read. It returns the time since which no key is missing.
func (r *Replica) ReadKeys(
	ctx context.Context, t s3queue.Table, visit func(key string, at time.Time),
) (since time.Time, err error) {
	return r.remembered(ctx, t, func(m memoryOf) (columns, rest string) {
		return m.key + ", " + began + " AS t", fmt.Sprintf(" ORDER BY t DESC LIMIT %d", mostLogged)
	}, visit)
}

// ReadsSince streams the files that a table has read since a time, as far as the server remembers, with the end of each
// read.
func (r *Replica) ReadsSince(
	ctx context.Context, t s3queue.Table, since time.Time, visit func(key string, at time.Time),
) error {
	for _, m := range r.memories(t.Engine) {
		columns := fmt.Sprintf("%s AS o, %s, %s AS t", m.owner, m.key, ended)
		rest := fmt.Sprintf("%s AND t >= %d", m.readsOf(t), max(0, since.Unix()))
		if m.isLog {
			rest += fmt.Sprintf(" AND event_date >= toDate(toDateTime(%d))", max(0, since.Unix()))
		}
		if err := m.each(ctx, columns, rest, func(scan scanner) error {
			var owner, key string
			var at int64
			err := scan(&owner, &key, &at)
			if m.owns(t, owner) {
				visit(key, time.Unix(at, 0).UTC())
			}
			return err
		}); ifKept(err) != nil {
			return err
		}
	}
	return nil
}

// RemembersSince returns the time since which the server remembers every file that a table has read.
func (r *Replica) RemembersSince(ctx context.Context, t s3queue.Table) (time.Time, error) {
	return r.remembered(ctx, t, func(memoryOf) (columns, rest string) {
		return "'', min(" + began + ")", " GROUP BY o"
	}, func(string, time.Time) {})
}

// remembered runs a query for keys and times on the log and on the cache, and returns the time since which they miss no
// read. That time is the next second if the server keeps no log and its cache is empty.
func (r *Replica) remembered(
	ctx context.Context, t s3queue.Table, query func(memoryOf) (columns, rest string),
	visit func(key string, at time.Time),
) (time.Time, error) {
	var started, now int64
	if err := r.one(ctx, "SELECT toInt64(toUnixTimestamp(now())) AS n, n - toInt64(uptime())", &now,
		&started); err != nil {
		return time.Time{}, err
	}
	earliest, rows := int64(math.MaxInt64), 0
	for _, m := range r.memories(t.Engine) {
		columns, rest := query(m)
		if err := m.each(ctx, m.owner+" AS o, "+columns, m.readsOf(t)+rest, func(scan scanner) error {
			var owner, key string
			var at int64
			err := scan(&owner, &key, &at)
			if m.owns(t, owner) {
				earliest, rows = min(earliest, at), rows+1
				visit(key, time.Unix(at, 0))
			}
			return err
		}); ifKept(err) != nil {
			return time.Time{}, err
		}
	}
	switch from, logs := r.logBegins(ctx, t); {
	case rows >= mostLogged:
	case logs && from > 0: // an empty log may have been truncated
		earliest = min(earliest, from)
	case rows == 0 && r.hasReadNothing(ctx):
		earliest = started
	case !logs:
		// Times are in whole seconds, and an ATTACH may have emptied the cache within this one.
		return time.Unix(min(max(earliest, started), now)+1, 0), nil
	}
	// What a server had not yet written to its log is lost when it dies.
	return time.Unix(min(max(earliest, started), now), 0), nil
}

// hasReadNothing reports whether no queue has read a file since the server started. Such a server may not have created
// its queue log yet.
func (r *Replica) hasReadNothing(ctx context.Context) bool {
	var read uint64
	return r.one(ctx, "SELECT sum(value) FROM system.events WHERE event IN ('ObjectStorageQueueReadFiles', "+
		"'ObjectStorageQueuePullMicroseconds')", &read) == nil && read == 0
}

// logBegins returns the time of the first row in the log that all the server's queues share, or zero. It also reports
// whether the table writes to that log.
func (r *Replica) logBegins(ctx context.Context, t s3queue.Table) (from int64, logs bool) {
	create, err := ddl.Parse(t.DDL)
	if err != nil || create.Setting("enable_logging_to_queue_log") == "0" ||
		create.Setting("enable_logging_to_s3queue_log") == "0" {
		return 0, false
	}
	err = r.one(ctx, "SELECT toInt64(toUnixTimestamp(min(event_time))) FROM system."+engineNamed(t.Engine).log, &from)
	return from, err == nil
}

// settledInCache is a condition for the cached files that a server skips without asking Keeper. A file that was
// released because its poll failed is cached as failed too, but the server takes it again.
const settledInCache = "(status IN ('Processing', 'Processed') OR (status = 'Failed' AND exception != 'Unprocessed " +
	"exception'))"

// SomeCached returns, by tree, some of the keys that the server would pass over without asking Keeper.
func (r *Replica) SomeCached(ctx context.Context, engine string) (map[s3queue.Location][]string, error) {
	return r.cached(ctx, engine, settledInCache+" LIMIT 300 BY zookeeper_path, status")
}

// LastInserted returns, by tree, the latest keys whose rows this server has inserted, according to its cache.
func (r *Replica) LastInserted(ctx context.Context, engine string) (map[s3queue.Location][]string, error) {
	return r.cached(ctx, engine,
		"status = 'Processed' AND rows_processed > 0 ORDER BY processing_end_time DESC LIMIT 300 BY zookeeper_path")
}

// CachedAmong returns those of the keys that the server's table would pass over without asking Keeper.
func (r *Replica) CachedAmong(ctx context.Context, t s3queue.Table, keys []string) (found []string, err error) {
	for chunk := range slices.Chunk(keys, keysAtOnce) {
		byTree, err := r.cached(ctx, t.Engine, settledInCache+" AND file_path IN "+ddl.Strings(chunk))
		if err != nil {
			return nil, err
		}
		found = append(found, byTree[t.Location]...)
	}
	return found, nil
}

func (r *Replica) cached(ctx context.Context, engine, where string) (map[s3queue.Location][]string, error) {
	byTree := map[s3queue.Location][]string{}
	err := r.fromCache(ctx, engine, "zookeeper_path, file_path", where, func(scan scanner) error {
		var tree, key string
		err := scan(&tree, &key)
		at := s3queue.ParseLocation(tree)
		byTree[at] = append(byTree[at], key)
		return err
	})
	return byTree, ifKept(err)
}
