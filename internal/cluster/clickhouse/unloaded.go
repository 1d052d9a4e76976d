package clickhouse

import (
	"context"
	"maps"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/s3queue"
)

// While one table of a database is still loading, or has failed to load, every system table that lists that database
// waits or fails as a whole. So such a database is left out of those queries, and its tables are asked for singly.

// unlisted is what is known of the databases that are left out of queries on the system tables.
type unlisted struct {
	databases []string
	// loaded are their tables that did load, and queues holds the queues among those, by UUID.
	loaded []s3queue.DormantTable
	queues map[string]s3queue.DormantTable
}

// listable returns an SQL condition on a database's name that leaves out the unlisted databases.
func (r *Replica) listable() string {
	if u := r.unlisted.Load(); u != nil {
		return "name NOT IN " + ddl.Strings(u.databases)
	}
	return "1"
}

// storedDatabases is a subquery for the databases that can hold a queue. Others cannot list detached tables.
func (r *Replica) storedDatabases() string {
	return "(SELECT name FROM system.databases WHERE engine IN ('Atomic', 'Replicated', 'Ordinary', 'Shared') AND " +
		r.listable() + ")"
}

var (
	uuidInStatement = regexp.MustCompile(`UUID '([0-9a-f-]{36})'`)
	// loadError finds the innermost error, and leaves out the statement that follows it.
	loadError = regexp.MustCompile(`(?s).*DB::Exception: (.*?)(?:: Cannot attach table|$)`)
)

// readLoading notes the tables that are not loaded. It sets out.Blind if any of the server's loading is unfinished or
// has failed.
func (r *Replica) readLoading(ctx context.Context, out *s3queue.Replica) error {
	var undone uint64
	err := r.one(ctx, "SELECT count() FROM system.asynchronous_loader WHERE toString(status) != 'OK'", &undone)
	if err != nil || undone == 0 {
		r.unlisted.Store(nil)
		return blind(out, "system.asynchronous_loader", err)
	}
	out.Blind = "it is still loading tables, or has failed to load some"
	u := &unlisted{}
	err = r.each(ctx, `SELECT d.name, substring(job, length('load table ' || d.name) + 2), toString(status),
			splitByChar('\n', ifNull(exception, ''))[1]
		FROM system.asynchronous_loader AS l, system.databases AS d
		WHERE startsWith(job, 'load table ' || d.name || '.')`,
		func(scan scanner) error {
			var t s3queue.DormantTable
			var status, exception string
			err := scan(&t.Database, &t.Name, &status, &exception)
			if status == "OK" {
				u.loaded = append(u.loaded, t)
			} else {
				u.databases, out.Dormant = append(u.databases, t.Database), append(out.Dormant, notLoaded(t, exception))
			}
			return err
		})
	if err != nil || len(u.databases) == 0 {
		r.unlisted.Store(nil)
		return ifKept(err)
	}
	u.loaded = slices.DeleteFunc(u.loaded, func(t s3queue.DormantTable) bool {
		return !slices.Contains(u.databases, t.Database)
	})
	r.unlisted.Store(u)
	return nil
}

func notLoaded(t s3queue.DormantTable, exception string) s3queue.DormantTable {
	t.Unloaded = "it is still loading"
	if cause := loadError.FindStringSubmatch(exception); cause != nil {
		t.Unloaded = "it has failed to load: " + ddl.MaskText(cause[1])
	}
	if uuid := uuidInStatement.FindStringSubmatch(exception); uuid != nil {
		t.UUID = uuid[1]
	}
	return t
}

var showingUUID = clickhouse.Settings{"show_table_uuid_in_table_create_query_if_not_nil": 1}

// unlistedQueues finds the queues of the unlisted databases, with SHOW CREATE TABLE. It misses a table that was created
// after the server started.
func (r *Replica) unlistedQueues(ctx context.Context, on s3queue.Replica) (queues []s3queue.Table, err error) {
	known := r.unlisted.Load()
	if known == nil {
		return nil, nil
	}
	u, views := *known, map[string]ddl.View{}
	u.queues = map[string]s3queue.DormantTable{}
	for _, t := range u.loaded {
		statement, err := r.showCreate(ctx, ddl.Name(t.Database, t.Name), showingUUID)
		if ifKept(err) != nil {
			return nil, err
		}
		if view, invalid := ddl.ParseView(statement); invalid == nil &&
			strings.HasPrefix(statement, "CREATE MATERIALIZED") {
			views[t.FullName()] = view
		} else if create, invalid := ddl.Parse(statement); invalid == nil && strings.Contains(create.Engine, "Queue") {
			u.queues[create.UUID] = t
			queues = append(queues, s3queue.Table{
				Host: on.Host, Address: on.Address, ServerUUID: on.ServerUUID, Database: t.Database, Name: t.Name,
				DatabaseUUID: on.DatabaseUUIDs[t.Database], DatabaseEngine: on.DatabaseEngines[t.Database],
				UUID: create.UUID, Engine: create.Engine, DDL: statement, Views: []string{},
			})
		}
	}
	for i, t := range queues {
		for _, name := range slices.Sorted(maps.Keys(views)) {
			if views[name].Selects(t.Database, t.Name) {
				queues[i].Views = append(queues[i].Views, name)
			}
		}
	}
	r.unlisted.Store(&u)
	return queues, nil
}

func (r *Replica) showCreate(ctx context.Context, name string, with clickhouse.Settings) (statement string, err error) {
	show := Statement{SQL: "SHOW CREATE TABLE " + name, settings: with}
	err = r.query(ctx, readTimeout, show, func(scan scanner) error { return scan(&statement) })
	return statement, err
}

// shownUnlisted is shownDetached for a queue in an unlisted database.
func (r *Replica) shownUnlisted(ctx context.Context, uuid string) (statement, file string, err error) {
	u := r.unlisted.Load()
	if u == nil || u.queues[uuid].Name == "" {
		return "", "", nil
	}
	t := u.queues[uuid]
	if statement, err = r.showCreate(ctx, ddl.Name(t.Database, t.Name), showingSecrets); err == nil {
		err = r.one(ctx, "SELECT metadata_path FROM system.databases WHERE name = "+ddl.String(t.Database), &file)
	}
	return statement, filepath.Join(file, url.PathEscape(t.Name)+".sql"), ifKept(err)
}
