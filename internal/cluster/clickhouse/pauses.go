package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/s3queue"
)

// No system table shows that a queue is paused, but system.query_log has the statements that pause and start it.

// PauseLog holds the statements that have paused or started queues since the server started, as its query log shows
// them.
type PauseLog struct {
	entries []pauseEntry
	// Complete says that the log holds every query up to the moment when it was asked for.
	Complete bool
}

type pauseEntry struct {
	ddl.Control
	at   time.Time
	user string
}

// PauseLog reads the server's query log, and leaves out keepermig's own pauses. If current is set, it first waits until
// the server has written the log. The result is empty if the server keeps no log, or will not show it.
func (r *Replica) PauseLog(ctx context.Context, current bool) (log PauseLog, err error) {
	now, err := r.moment(ctx)
	if err == nil && current && now.logsUs {
		log.Complete, err = r.flushLog(ctx, now)
	}
	if err == nil {
		err = r.readControls(ctx, now.sinceStart()+` AND query_kind = 'System'`, &log)
	}
	if first := slices.IndexFunc(log.entries, func(e pauseEntry) bool { return e.Stops }); first >= 0 && err == nil {
		err = r.readControls(ctx,
			fmt.Sprintf(`%s AND event_time >= toDateTime(%d) AND query_kind IN ('Drop', 'Detach')`,
				now.sinceStart(), log.entries[first].at.Unix()), &log)
	}
	slices.SortStableFunc(log.entries, func(a, b pauseEntry) int { return a.at.Compare(b.at) })
	return log, ifKept(err)
}

// flushLog tells the server to write its query log now. If our user may not, it waits until the server does so by
// itself.
func (r *Replica) flushLog(ctx context.Context, now moment) (complete bool, err error) {
	if may, _ := r.granted(ctx, "SYSTEM FLUSH LOGS ON *.*"); !may ||
		r.query(ctx, readTimeout, Statement{SQL: "SYSTEM FLUSH LOGS query_log"}, nil) != nil {
		if err := r.awaitFlush(ctx, now); err != nil {
			return false, err
		}
	}
	logged, err := r.loggedUpTo(ctx, now)
	return logged >= now.queries, err
}

func (r *Replica) readControls(ctx context.Context, where string, log *PauseLog) error {
	return r.each(ctx, `SELECT query, current_database, user, toUnixTimestamp64Micro(event_time_microseconds),
			toBool(startsWith(log_comment, 'keepermig '))
		FROM system.query_log WHERE type = 'QueryFinish' AND `+where+` ORDER BY event_time_microseconds`,
		func(scan scanner) error {
			var query, database, user string
			var micros int64
			var isOurs bool
			err := scan(&query, &database, &user, &micros, &isOurs)
			if control, is := ddl.ParseControl(query, database); is && (!isOurs || !control.Stops) {
				log.entries = append(log.entries, pauseEntry{control, time.UnixMicro(micros), user})
			}
			return err
		})
}

// Paused returns who paused or stopped a table and when, unless a later statement has ended the pause.
func (l PauseLog) Paused(t s3queue.Table) (user string, at time.Time, paused bool) {
	for _, e := range slices.Backward(l.entries) {
		if e.Covers(t.Database, t.Name) {
			return e.user, e.at, e.Stops
		}
	}
	return "", time.Time{}, false
}

// DirectReader returns the id of a running query that reads files through a queue, or "".
// No system table says which tables a running query reads, so this goes by the names in its text.
func (r *Replica) DirectReader(ctx context.Context, t s3queue.Table) (queryID string, err error) {
	err = r.one(ctx, `SELECT query_id FROM system.processes WHERE position(query, `+ddl.String(t.Name)+`) > 0
		AND (current_database = `+ddl.String(t.Database)+` OR position(query, `+ddl.String(t.Database)+`) > 0)
		AND query_kind IN ('Select', 'Insert', 'Create') AND NOT startsWith(Settings['log_comment'], 'keepermig ')
		AND arrayExists(event -> startsWith(event, 'ObjectStorageQueue'), mapKeys(ProfileEvents)) LIMIT 1`, &queryID)
	return queryID, err
}
