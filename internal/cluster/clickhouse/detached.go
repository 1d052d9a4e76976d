package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/base/wait"
	"github.com/keepermig/keepermig/s3queue"
)

// No system table shows a detached database or its tables. But a restart attaches the database again. So a query log
// that holds every query since the server started can prove that no database is detached.

// flushLimit is a little over the 7.5 seconds after which a server writes its logs by default.
const flushLimit = 9 * time.Second

// moment is a server's clock at one instant, with the time of its start and the number of queries that it has run.
type moment struct {
	micros, started int64
	queries         uint64
	logsUs          bool
}

func (m moment) sinceStart() string {
	return fmt.Sprintf("event_date >= toDate(toDateTime(%[1]d)) AND event_time >= toDateTime(%[1]d)", m.started-1)
}

// DetachedDatabase looks for a database that is detached on the server. It can report that there is none only if prove
// is set, and then waits until the server has next written its query log.
func (r *Replica) DetachedDatabase(ctx context.Context, on s3queue.Replica, prove bool) (s3queue.Observation, error) {
	o, err := r.detachedDatabase(ctx, on, prove)
	if Code(err) != 0 {
		return s3queue.Unseen("", "a database may be detached on %s, whose system.query_log cannot be read", on.Host),
			nil
	}
	return o, err
}

func (r *Replica) detachedDatabase(ctx context.Context, on s3queue.Replica, prove bool) (s3queue.Observation, error) {
	now, err := r.moment(ctx)
	var logged uint64
	if err == nil && prove && now.logsUs {
		now, logged, err = r.completeLog(ctx, now)
	}
	if err != nil {
		return s3queue.Observation{}, err
	}
	switch name, err := r.lastDetached(ctx, on, now); {
	case err != nil:
		return s3queue.Observation{}, err
	case name != "":
		return s3queue.Seen("run ATTACH DATABASE "+ddl.Identifier(name)+" on "+on.Host+", then inspect again",
			"the database %s is detached on %s, and no system table shows its tables", name, on.Host), nil
	case logged > 0 && logged >= now.queries:
		return s3queue.RuledOut(
			"system.query_log on %s holds every query since it started, and no database is left detached", on.Host), nil
	}
	return s3queue.Unseen("",
		"a database may be detached on %s, whose system.query_log shows %s of the %s queries since it started",
		on.Host, text.Number(int64(logged)), text.Number(int64(now.queries))), nil
}

func (r *Replica) moment(ctx context.Context) (now moment, err error) {
	err = r.one(ctx, `SELECT toUnixTimestamp64Micro(now64(6)), toInt64(toUnixTimestamp(now())) - toInt64(uptime()),
		assumeNotNull((SELECT sum(value) FROM system.events WHERE event = 'InitialQuery')),
		toBool(getSetting('log_queries'))`,
		&now.micros, &now.started, &now.queries, &now.logsUs)
	return now, err
}

// completeLog looks for a moment up to which the query log holds every query. It returns the last moment that it tried,
// and the number of queries logged by then. On a busy server the log can lack a few queries at one try: DDL is logged
// only as it ends, and a query may begin between our reading of the clock and our reading of the counter.
func (r *Replica) completeLog(ctx context.Context, now moment) (moment, uint64, error) {
	const mostFlushes, mostInFlight = 4, 100
	for moments := []moment{now}; ; moments = append(moments, now) {
		if err := r.awaitFlush(ctx, now); err != nil {
			return now, 0, err
		}
		var logged uint64
		var err error
		for _, then := range moments {
			if logged, err = r.loggedUpTo(ctx, then); err != nil || logged >= then.queries {
				return then, logged, err
			}
		}
		if logged+mostInFlight < now.queries || len(moments) == mostFlushes {
			return now, logged, nil
		}
		if now, err = r.moment(ctx); err != nil {
			return now, 0, err
		}
	}
}

// loggedUpTo counts the queries in the log that began by a moment.
func (r *Replica) loggedUpTo(ctx context.Context, then moment) (logged uint64, err error) {
	// A query that fails before it starts is always logged, but the server counts it only if it reached the
	// interpreter. Some releases log no ProfileEvents for such a query. On those, a query has reached the interpreter
	// unless it failed on its syntax, its settings, a quota or the limit on running queries.
	const counted = `(ProfileEvents['InitialQuery'] > 0 OR (empty(ProfileEvents) AND query_kind != ''
		AND exception_code NOT IN (62, 115, 164, 201, 202, 216, 452)))`
	err = r.one(ctx, fmt.Sprintf(`SELECT count() FROM system.query_log WHERE %s AND is_initial_query
		AND query_start_time_microseconds <= fromUnixTimestamp64Micro(%d)
		AND (type = 'QueryStart' OR (type = 'ExceptionBeforeStart' AND %s))`,
		then.sinceStart(), then.micros, counted), &logged)
	return logged, err
}

// awaitFlush returns once the query log has a row from after the given moment, or once flushLimit has passed.
func (r *Replica) awaitFlush(ctx context.Context, now moment) error {
	const between = 200 * time.Millisecond
	young := time.UnixMicro(now.micros).Sub(time.Unix(now.started, 0)) < flushLimit
	sql := fmt.Sprintf(
		`SELECT count() FROM system.query_log WHERE event_date >= yesterday() AND event_time >= toDateTime(%d)
		AND query_start_time_microseconds > fromUnixTimestamp64Micro(%d)`, now.micros/1e6, now.micros)
	err := wait.Poll{Every: between, Limit: flushLimit}.Until(ctx, func() (bool, error) {
		var later uint64
		err := r.one(ctx, sql, &later)
		// A server creates system.query_log only when it first writes to the log.
		if young && Code(err) == CodeUnknownTable {
			return false, nil
		}
		return later > 0, err
	})
	if errors.Is(err, wait.ErrLimit) {
		return nil
	}
	return err
}

// lastDetached names a database that the server did not list, and that the
// log shows to be detached, or to have been attached since the listing.
func (r *Replica) lastDetached(ctx context.Context, on s3queue.Replica, now moment) (name string, err error) {
	err = r.each(ctx, `SELECT trim(BOTH '`+"`"+`' FROM arrayJoin(databases)) AS name FROM system.query_log
		WHERE `+now.sinceStart()+` AND type = 'QueryFinish' AND query_kind IN ('Drop', 'Detach', 'Create', 'Attach')
		AND match(normalizeQuery(query), '(?i)^\\s*(DE|AT)TACH\\s+DATABASE\\b')
		GROUP BY name HAVING argMax(query_kind, event_time_microseconds) IN ('Drop', 'Detach')
			OR name IN (SELECT name FROM system.databases) ORDER BY name`, func(scan scanner) error {
		var detached string
		err := scan(&detached)
		if _, listed := on.DatabaseEngines[detached]; !listed && name == "" {
			name = detached
		}
		return err
	})
	return name, err
}
