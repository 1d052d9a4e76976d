package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/s3queue"
)

// mostLogged is how many of a queue's latest files are taken from one server's log.
const mostLogged = 1_000_000

// ifKept ignores the error for a system table that the server does not keep, or will not show. Such a table then counts
// as empty.
func ifKept(err error) error {
	if Rejected(err) {
		return nil
	}
	return err
}

// Clock is the server's time, in whole seconds.
func (r *Replica) Clock(ctx context.Context) (time.Time, error) {
	var seconds int64
	err := r.one(ctx, "SELECT toInt64(toUnixTimestamp(now()))", &seconds)
	return time.Unix(seconds, 0), err
}

// LoggedReads streams the files that a table has read, according to the queue log. before is a time on the server's
// Clock.
func (r *Replica) LoggedReads(ctx context.Context, t s3queue.Table, before time.Time, visit func(bucket.Read)) error {
	sql := fmt.Sprintf(
		`SELECT file_name, toInt64(toUnixTimestamp(min(ifNull(processing_start_time, event_time)))) AS began,
		toInt64(toUnixTimestamp(max(event_time))) FROM system.%s WHERE %s AND event_time < toDateTime(%d)
		GROUP BY file_name HAVING countIf(status = 'Processed') > 0 ORDER BY began DESC LIMIT %d`,
		engineNamed(t.Engine).log, "toString(uuid) = "+ddl.String(t.UUID)+" AND database = "+ddl.String(t.Database),
		before.Unix(), mostLogged)
	return ifKept(r.each(ctx, sql, func(scan scanner) error {
		var key string
		var from, to int64
		err := scan(&key, &from, &to)
		visit(bucket.Read{Key: key, From: time.Unix(from, 0), To: time.Unix(to, 0)})
		return err
	}))
}

// LastReads visits the times at which some keys were read, according to the server's queue log or its cache. The log is
// searched by the table's name, which survives a move.
func (r *Replica) LastReads(
	ctx context.Context, t s3queue.Table, keys []string, visit func(key string, at time.Time),
) error {
	for chunk := range slices.Chunk(keys, keysAtOnce) {
		row := func(scan scanner) error {
			var key string
			var at int64
			err := scan(&key, &at)
			visit(key, time.Unix(at, 0))
			return err
		}
		logged := fmt.Sprintf(`SELECT file_name, toInt64(toUnixTimestamp(event_time)) FROM system.%s
			WHERE database = %s AND table = %s AND status = 'Processed' AND file_name IN %s`,
			engineNamed(t.Engine).log, ddl.String(t.Database), ddl.String(t.Name), ddl.Strings(chunk))
		if err := ifKept(r.each(ctx, logged, row)); err != nil {
			return err
		}
	}
	reads, err := r.Reads(ctx, t.Engine, t.Location, 0)
	for read := range reads.Committed {
		visit(read.Key, time.Unix(read.Started, 0))
	}
	return ifKept(err)
}
