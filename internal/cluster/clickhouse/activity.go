package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/s3queue"
)

// Remembered is how far back a server's log is searched for a queue's Activity. An Activity has one Tick for each
// second of the last FineFor, and one for each minute before that.
const (
	Remembered = 24 * time.Hour
	FineFor    = 15 * time.Minute
)

// Tick counts the files whose reading ended within one second or one minute.
type Tick struct {
	Files int64
	// Began is when the server began to read the first of those files.
	Began time.Time
}

// Activity is what a server remembers of one table's work. It draws on the log,
// which is written some seconds late, and on the cache, which an ATTACH empties.
type Activity struct {
	// Ticks holds each Tick under its Unix time.
	Ticks map[int64]Tick
	// Failures are the table's latest failures, a few at most.
	Failures []s3queue.File
	// Shown is false if the server shows our user neither the log nor the cache.
	Shown bool
}

// memoryOf is one of the two places where a server remembers files: the queue log, or the cache of file states. They
// identify a queue in different ways, so owner holds the SQL expression that does so.
type memoryOf struct {
	isLog             bool
	owner, key, where string
	each              func(ctx context.Context, columns, rest string, row func(scanner) error) error
	owns              func(t s3queue.Table, owner string) bool
}

func (r *Replica) memories(engine string) []memoryOf {
	log := memoryOf{
		isLog: true, owner: `concat(toString(uuid), '\0', database, '\0', table)`, key: "file_name", where: "1",
		each: func(ctx context.Context, columns, rest string, row func(scanner) error) error {
			return r.each(ctx, "SELECT "+columns+" FROM system."+engineNamed(engine).log+" WHERE "+rest, row)
		},
		owns: ownsLogged,
	}
	cache := memoryOf{
		// The cache also holds the files that other replicas have claimed, but with no rows. Some releases show a
		// failed file as Processed once a watermark has passed it, and keep its exception. Such an entry proves neither
		// success nor failure.
		owner: "zookeeper_path", key: "file_path",
		where: "if(status = 'Processed', rows_processed > 0 AND exception = '', rows_processed > 0 OR exception != '')",
		each: func(ctx context.Context, columns, rest string, row func(scanner) error) error {
			return r.fromCache(ctx, engine, columns, rest, row)
		},
		owns: func(t s3queue.Table, owner string) bool { return s3queue.ParseLocation(owner) == t.Location },
	}
	return []memoryOf{log, cache}
}

// ownsLogged reports whether a log entry belongs to a table. It compares the UUID, which survives a rename, and the
// name, which survives a move.
func ownsLogged(t s3queue.Table, owner string) bool {
	uuid, name, _ := strings.Cut(owner, "\x00")
	return (uuid == t.UUID && strings.Trim(uuid, "0-") != "") || ddl.WithoutSpareSuffix(name) == t.Database+"\x00"+
		t.Name
}

const (
	ended = "toInt64(ifNull(toUnixTimestamp(processing_end_time), 0))"
	began = "toInt64(ifNull(toUnixTimestamp(processing_start_time), 0))"
	// firstLine selects only the first line of an exception, so that the stack trace is not sent.
	firstLine = `substring(splitByChar('\n', exception)[1], 1, 2000)`
)

// lately returns a condition for the entries with a status that are no older than Remembered.
func (m memoryOf) lately(status string) string {
	where := fmt.Sprintf("%s AND status = '%s' AND processing_end_time >= now() - %d",
		m.where, status, int64(Remembered.Seconds()))
	if m.isLog {
		where += " AND event_date >= today() - 2"
	}
	return where
}

// Activities returns an Activity for each of the tables. A few queries serve all the tables together.
func (r *Replica) Activities(ctx context.Context, tables []s3queue.Table) ([]Activity, error) {
	all := make([]Activity, len(tables))
	for i := range all {
		all[i].Ticks = map[int64]Tick{}
	}
	for _, e := range engines {
		if !slices.ContainsFunc(tables, func(t s3queue.Table) bool { return t.Engine == e.name }) {
			continue
		}
		for _, m := range r.memories(e.name) {
			owners := m.ownersAmong(tables, all)
			err := m.ticks(ctx, owners)
			if err == nil {
				err = m.failures(ctx, owners)
			}
			if ifKept(err) != nil {
				return nil, err
			}
			for i, t := range tables {
				all[i].Shown = all[i].Shown || (err == nil && t.Engine == e.name)
			}
		}
	}
	return all, nil
}

func (m memoryOf) ownersAmong(tables []s3queue.Table, all []Activity) func(owner string) []*Activity {
	known := map[string][]*Activity{}
	return func(owner string) []*Activity {
		if _, asked := known[owner]; !asked {
			known[owner] = nil
			for i, t := range tables {
				if m.owns(t, owner) {
					known[owner] = append(known[owner], &all[i])
				}
			}
		}
		return known[owner]
	}
}

func (m memoryOf) ticks(ctx context.Context, owners func(string) []*Activity) error {
	// The line between seconds and minutes lies on a whole minute, so that the log's ticks are the cache's.
	columns := fmt.Sprintf("%s AS o, if(%[2]s >= toUnixTimestamp(toStartOfMinute(now())) - %d, %[2]s, "+
		"toInt64(intDiv(%[2]s, 60) * 60)) AS t, toInt64(count()), min(%[4]s)",
		m.owner, ended, int64(FineFor.Seconds()), began)
	return m.each(ctx, columns, m.lately("Processed")+" GROUP BY o, t", func(scan scanner) error {
		var owner string
		var at, files, first int64
		err := scan(&owner, &at, &files, &first)
		for _, a := range owners(owner) {
			if files > a.Ticks[at].Files {
				a.Ticks[at] = Tick{Files: files, Began: time.Unix(first, 0)}
			}
		}
		return err
	})
}

func (m memoryOf) failures(ctx context.Context, owners func(string) []*Activity) error {
	columns := fmt.Sprintf("%s AS o, %s AS k, max(%s) AS t, argMax(%s, %[3]s)", m.owner, m.key, ended, firstLine)
	return m.each(ctx, columns, m.lately("Failed")+" GROUP BY o, k ORDER BY t DESC LIMIT 20 BY o",
		func(scan scanner) error {
			var owner string
			var file s3queue.File
			var at int64
			err := scan(&owner, &file.Key, &at, &file.Exception)
			file.Time = time.Unix(at, 0).UTC()
			for _, a := range owners(owner) {
				a.Failures = append(a.Failures, file)
			}
			return err
		})
}
