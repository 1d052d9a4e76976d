package clickhouse

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/text"
)

// This file asks whether a table shows all the rows that were inserted into it, and what has been done to it since.

func (l Relation) where() string {
	return " WHERE database = " + ddl.String(l.Database) + " AND table = " + ddl.String(l.Name)
}

// IsReplicated reports whether its engine is a ReplicatedMergeTree of some kind.
func (l Relation) IsReplicated() bool {
	return strings.HasPrefix(l.Engine, "Replicated") || strings.HasPrefix(l.Engine, "Shared")
}

// ReplicaGroup is the replicas of a replicated table.
type ReplicaGroup struct {
	// ID is the same on each of them.
	ID    string
	Names []string
	// LogLength counts the entries that the replication log has ever had, and Asked is the server's time when that was
	// read. A replica that has pulled nothing takes a log of one entry for an empty one.
	LogLength uint64
	Asked     int64
}

// ReplicaGroup returns the replicas of a replicated table, and the present end of their log.
func (l Relation) ReplicaGroup(ctx context.Context) (g ReplicaGroup, err error) {
	err = l.Server.one(ctx, `SELECT concat(zookeeper_name, ':', zookeeper_path), mapKeys(replica_is_active),
		toUInt64(greatest(log_pointer, if(log_max_index = 0, 0, log_max_index + 1))), toInt64(toUnixTimestamp(now()))
		FROM system.replicas`+l.where(), &g.ID, &g.Names, &g.LogLength, &g.Asked)
	return g, err
}

// HasFetched reports whether this replica has every part that was inserted before g was read.
func (l Relation) HasFetched(ctx context.Context, g ReplicaGroup) (bool, error) {
	var hasQueuedAll bool
	if err := l.Server.one(ctx, fmt.Sprintf(`SELECT toBool(NOT is_readonly AND zookeeper_exception = ''
		AND log_pointer >= %d) FROM system.replicas`, g.LogLength)+l.where(),
		&hasQueuedAll); err != nil || !hasQueuedAll {
		return false, err
	}
	var waiting uint64
	err := l.Server.one(ctx, "SELECT count() FROM system.replication_queue"+l.where()+fmt.Sprintf(
		` AND type IN ('GET_PART', 'ATTACH_PART', 'REPLACE_RANGE', 'DROP_RANGE', 'DROP_PART')
		AND create_time <= toDateTime(%d + 2)`, g.Asked), &waiting)
	return waiting == 0, err
}

// HoldsRowsBack reports whether a Distributed table has rows in its spool, or a Buffer table in its memory.
func (l Relation) HoldsRowsBack(ctx context.Context) (holds bool, err error) {
	switch l.Engine {
	case "Distributed":
		err = l.Server.one(ctx, "SELECT toBool(sum(data_files + broken_data_files) > 0) FROM system.distribution_queue"+
			l.where(), &holds)
	case "Buffer":
		err = l.Server.one(ctx, "SELECT toBool(ifNull(total_bytes, 0) > 0) FROM system.tables"+l.where(), &holds)
	}
	return holds, err
}

// ClusterSize counts the servers behind a Distributed table.
func (l Relation) ClusterSize(ctx context.Context) (int, error) {
	storage, err := ddl.ParseStorage(l.Statement)
	if err != nil || len(storage.EngineArguments()) == 0 {
		return 0, err
	}
	var size uint64
	err = l.Server.one(ctx, `SELECT count() FROM system.clusters WHERE cluster = (
		SELECT arrayFold((name, m) -> replaceAll(name, concat('{', m.1, '}'), m.2), groupArray((macro, substitution)),
			materialize(`+storage.EngineArguments()[0]+`)) FROM system.macros)`, &size)
	return int(size), err
}

// filterInPlan finds a condition in the plan of a query, and passesAll one that is the constant 1.
var filterInPlan, passesAll = regexp.MustCompile(`(?i)filter column: `),
	regexp.MustCompile(`: 1(_UInt8)?( \(removed\))?$`)

// HasRowPolicy reports whether a row policy filters what our user sees of the table. It looks for a filter in the
// EXPLAIN of a query with no WHERE, which works even for a user who may not list the policies.
func (l Relation) HasRowPolicy(ctx context.Context) (found bool, err error) {
	err = l.Server.each(ctx, "EXPLAIN actions = 1 SELECT 1 FROM "+l.SQLName(), func(scan scanner) error {
		var line string
		err := scan(&line)
		found = found || (filterInPlan.MatchString(line) && !passesAll.MatchString(line))
		return err
	})
	return found, err
}

// HasDetachedParts reports whether someone has detached parts of the table. A part that the server has detached as
// broken has a reason in system.detached_parts, and does not count.
func (l Relation) HasDetachedParts(ctx context.Context) (found bool, err error) {
	query := "SELECT toBool(count() > 0) FROM system.detached_parts" + l.where() + " AND reason = ''"
	err = l.Server.one(ctx, query, &found)
	return found, err
}

// Deed is a kind of statement that can affect which rows a table has.
type Deed string

// The deeds. Deleted also stands for TRUNCATE and for a partition that was dropped or detached,
// and Updated for one that was replaced.
const (
	Created      Deed = "CREATE"
	Dropped      Deed = "DROP"
	Detached     Deed = "DETACH"
	Attached     Deed = "ATTACH"
	QueryChanged Deed = "MODIFY QUERY"
	Updated      Deed = "UPDATE"
	Deleted      Deed = "DELETE"
)

// Event is a deed that a server remembers.
type Event struct {
	Deed Deed
	Time time.Time
	// IsOwn is false for a deed on another table of the same database.
	IsOwn bool
}

func (r *Replica) events(ctx context.Context, sql string) (events []Event, err error) {
	err = r.each(ctx, sql, func(scan scanner) error {
		var deed string
		var at int64
		var isOwn bool
		err := scan(&deed, &at, &isOwn)
		events = append(events, Event{Deed(deed), time.Unix(at, 0).UTC(), isOwn})
		return err
	})
	return events, err
}

// Mutations returns the updates and deletes that the table's mutations and patch parts show.
func (l Relation) Mutations(ctx context.Context) ([]Event, error) {
	return l.Server.events(ctx, `SELECT if(match(command, '^\\(?(DELETE|UPDATE _row_exists|APPLY DELETED)'),
			'DELETE', 'UPDATE'), toInt64(toUnixTimestamp(create_time)), true FROM system.mutations`+l.where()+
		` AND NOT match(command, '^\\(?(MATERIALIZE|DROP|CLEAR) (INDEX|PROJECTION|STATISTIC)')
		UNION ALL SELECT if(countIf(NOT startsWith(column, '_')) > 0, 'UPDATE', 'DELETE'),
			toInt64(toUnixTimestamp(max(modification_time))), true FROM system.parts_columns`+l.where()+
		" AND startsWith(partition_id, 'patch-') GROUP BY name")
}

// Logged returns the deeds in the server's query_log since a time, if it keeps one. No statement's text comes back.
func (l Relation) Logged(ctx context.Context, since time.Time) ([]Event, error) {
	events, err := l.Server.events(ctx, fmt.Sprintf(`SELECT multiIf(
			toString(query_kind) = 'Create', if(match(q, '\\bCREATE\\b'), 'CREATE', 'ATTACH'),
			toString(query_kind) = 'Drop', multiIf(match(q, '\\bDETACH\\b'), 'DETACH',
				match(q, '\\bTRUNCATE\\b'), 'DELETE', 'DROP'),
			match(q, '\\bMODIFY\\s+QUERY\\b'), 'MODIFY QUERY',
			match(q, '\\bUPDATE\\b|\\bREPLACE\\s+PARTITION\\b'), 'UPDATE',
			match(q, '\\bDELETE\\b|\\b(DROP|DETACH)\\s+PART'), 'DELETE', '') AS deed,
			toInt64(toUnixTimestamp(event_time)), toBool(has(tables, %s))
		FROM (SELECT query_kind, event_time, tables, upper(query) AS q FROM system.query_log
			WHERE event_date >= toDate(toDateTime(%d)) AND type = 'QueryFinish' AND has(databases, %s)
			AND toString(query_kind) IN ('Create', 'Drop', 'Alter', 'Delete', 'Update')
			AND NOT startsWith(log_comment, 'keepermig ') AND position(query, '_row_exists') = 0)
		WHERE deed != '' ORDER BY event_time DESC LIMIT 10000`,
		ddl.String(text.SQLName(l.Database, l.Name)), max(0, since.Unix()), ddl.String(text.SQLIdentifier(l.Database))))
	return events, ifKept(err)
}

// Partitions lists the ids of the partitions in which the table has rows.
func (l Relation) Partitions(ctx context.Context) (ids []string, err error) {
	err = l.Server.one(ctx, "SELECT arraySort(groupUniqArray(partition_id)) FROM system.parts"+l.where()+" AND active",
		&ids)
	return ids, err
}

// Started is when the server started, to within a second.
func (r *Replica) Started(ctx context.Context) (time.Time, error) {
	var seconds int64
	err := r.one(ctx, "SELECT toInt64(toUnixTimestamp(now())) - toInt64(uptime())", &seconds)
	return time.Unix(seconds, 0).UTC(), err
}

// HasOwnTimeZone reports whether our user's queries run in another time zone than the server's own work.
func (r *Replica) HasOwnTimeZone(ctx context.Context) (differs bool, err error) {
	err = r.one(ctx, "SELECT toBool(timezone() != serverTimezone())", &differs)
	return differs, err
}
