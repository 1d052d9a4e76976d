package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/s3queue"
)

// Describe reads the server's identity and all its queue tables.
func (r *Replica) Describe(ctx context.Context) (s3queue.Replica, error) {
	id, err := r.identify(ctx)
	if err != nil {
		return s3queue.Replica{}, err
	}
	const tries = 5
	for try := 1; ; try++ {
		out, err := r.describe(ctx, id.Replica)
		if err == nil {
			r.memory.keepWhole(out)
		}
		if !vanished(err) || try == tries {
			return out, err
		}
	}
}

// vanished reports whether a query failed because someone dropped a table or a database while it ran.
func vanished(err error) bool {
	const unknownDatabase, tableIsDropped = 81, 218
	return Code(err) == unknownDatabase || Code(err) == tableIsDropped
}

// describe asks first which tables are still loading. It lists the detached tables both before and after the attached
// tables, so that a table which is attached or detached meanwhile is not missed.
func (r *Replica) describe(ctx context.Context, out s3queue.Replica) (s3queue.Replica, error) {
	var earlier s3queue.Replica
	err := r.readVisibility(ctx, &out)
	if err == nil {
		err = r.readLoading(ctx, &out)
	}
	if err == nil {
		err = r.readDormant(ctx, &earlier)
	}
	for _, read := range []func(context.Context, *s3queue.Replica) error{
		r.readMacros, r.readSwitches, r.readDatabases, r.readTables, r.readDormant, r.readCachedTrees,
	} {
		if err == nil {
			err = read(ctx, &out)
		}
	}
	for _, t := range earlier.Dormant {
		if !out.Shows(t) {
			out.Dormant = append(out.Dormant, t)
		}
	}
	if err == nil && out.Traits.ListsDropped {
		out.Dormant, err = r.withoutDropped(ctx, out.Dormant)
	}
	if err == nil {
		err = r.readViewsOfSpares(ctx, out.Dormant)
	}
	return out, err
}

// readViewsOfSpares finds the views that read from a detached table with one of keepermig's spare names. It searches
// the views' text, since no system table lists the views of a detached table. A spare name holds its plan's id, so no
// other name can match by accident.
func (r *Replica) readViewsOfSpares(ctx context.Context, dormant []s3queue.DormantTable) error {
	isSpare := func(t s3queue.DormantTable) bool { return !t.Dropped && strings.Contains(t.Name, ddl.SpareInfix) }
	if !slices.ContainsFunc(dormant, isSpare) {
		return nil
	}
	return r.each(ctx, `SELECT concat(database, '.', name), as_select FROM system.tables
		WHERE engine = 'MaterializedView' AND database IN `+r.storedDatabases()+`
		AND position(as_select, '`+ddl.SpareInfix+`') > 0`, func(scan scanner) error {
		var view, query string
		err := scan(&view, &query)
		for i, t := range dormant {
			if isSpare(t) && (strings.Contains(query, "."+t.Name) ||
				strings.Contains(query, "."+ddl.Identifier(t.Name))) {
				dormant[i].View = view
			}
		}
		return err
	})
}

// blind turns the server's refusal to show something into a note of what we cannot see.
func blind(out *s3queue.Replica, what string, err error) error {
	if !Rejected(err) || vanished(err) {
		return err
	}
	out.Blind = cmp.Or(out.Blind, fmt.Sprintf("%s cannot be read (%v)", what, err))
	return nil
}

func (r *Replica) readVisibility(ctx context.Context, out *s3queue.Replica) error {
	granted, err := r.showsAllTables(ctx)
	if err != nil {
		return blind(out, "our grants", err)
	}
	if !granted {
		out.MissingGrants = append(out.MissingGrants, r.grant(showTables))
		out.Blind = "it hides queues from our user until an administrator runs " + r.grant(showTables)
	}
	return nil
}

func (r *Replica) readMacros(ctx context.Context, out *s3queue.Replica) error {
	out.Macros = map[string]string{}
	err := r.each(ctx, "SELECT macro, substitution FROM system.macros", func(scan scanner) error {
		var name, value string
		err := scan(&name, &value)
		out.Macros[name] = value
		return err
	})
	// Without the macros, a new path is written out in full, which is just as correct.
	if Rejected(err) {
		return nil
	}
	return err
}

// readSwitches looks for a server setting that keeps every queue from reading.
func (r *Replica) readSwitches(ctx context.Context, out *s3queue.Replica) error {
	return ifKept(r.one(ctx, `SELECT name FROM system.server_settings WHERE value IN ('1', 'true')
		AND name IN ('s3queue_disable_streaming', 'disable_insertion_and_mutation') LIMIT 1`, &out.StreamingOff))
}

func (r *Replica) readDormant(ctx context.Context, out *s3queue.Replica) error {
	err := r.each(ctx, `
		SELECT database, table, toString(uuid), false FROM system.detached_tables
		WHERE database IN `+r.storedDatabases()+`
		UNION ALL SELECT database, table, toString(uuid), true FROM system.dropped_tables`, func(scan scanner) error {
		var t s3queue.DormantTable
		err := scan(&t.Database, &t.Name, &t.UUID, &t.Dropped)
		out.Dormant = append(out.Dormant, t)
		return err
	})
	if grant := deniedGrant(err); grant != "" {
		out.MissingGrants = append(out.MissingGrants, grant)
	}
	return blind(out, "detached and dropped tables", err)
}

func (r *Replica) readDatabases(ctx context.Context, out *s3queue.Replica) error {
	out.DatabaseEngines, out.DatabaseUUIDs = map[string]string{}, map[string]string{}
	const sql = `SELECT name, toString(uuid), engine, toBool(match(engine_full, 'lazy_load_tables = ''?(1|true)'))
		FROM system.databases`
	return r.each(ctx, sql, func(scan scanner) error {
		var name, uuid, engine string
		var isLazy bool
		err := scan(&name, &uuid, &engine, &isLazy)
		if isLazy {
			out.LazyDatabases = append(out.LazyDatabases, name)
		}
		out.Databases = append(out.Databases, uuid)
		out.DatabaseEngines[name], out.DatabaseUUIDs[name] = engine, uuid
		return err
	})
}

// lazyProxy is the engine that a table of a database with lazy_load_tables shows until it is first used.
const lazyProxy = "TableProxy"

// A table may be a queue if the name of its engine says so. It may also be one if its engine is not in
// system.table_engines, as with a table that has yet to load. ClickHouse 24.8 shows every queue's engine as
// ObjectStorageQueue, so there the real name is taken from the statement.
const (
	mayBeQueue = `(engine LIKE '%Queue%'
		OR (engine NOT IN (SELECT name FROM system.table_engines) AND engine != 'Proxy'))`
	selectTables = `SELECT database, name, toString(uuid),
		if(engine = 'ObjectStorageQueue', extract(engine_full, '^\\w+'), engine), create_table_query,
		arraySort(arrayMap((d, t) -> concat(d, '.', t), dependencies_database, dependencies_table))
		FROM system.tables WHERE (` + mayBeQueue + ` OR (engine = 'View' AND startsWith(name, 'keepermig_')))`
)

func (r *Replica) readTables(ctx context.Context, out *s3queue.Replica) error {
	tables, err := r.listTables(ctx, out, selectTables+`
		AND database IN (SELECT name FROM system.databases WHERE lower(name) NOT IN ('system', 'information_schema')
			AND engine IN ('Atomic', 'Replicated', 'Ordinary', 'Shared', 'Memory', 'Overlay') AND `+r.listable()+`)
		ORDER BY database, name`)
	if err != nil {
		return err
	}
	others, err := r.unlistedQueues(ctx, *out)
	if err != nil {
		return err
	}
	return r.addQueues(ctx, out, append(tables, others...))
}

// listTables runs a query on the server's tables, and returns those that may be queues. It notes keepermig's own views
// in out, and notes a row without an engine as a detached table.
func (r *Replica) listTables(
	ctx context.Context, out *s3queue.Replica, sql string,
) (tables []s3queue.Table, err error) {
	err = r.each(ctx, sql, func(scan scanner) error {
		t := s3queue.Table{
			Host: out.Host, Address: out.Address, ServerUUID: out.ServerUUID, StreamingOff: out.StreamingOff,
		}
		err := scan(&t.Database, &t.Name, &t.UUID, &t.Engine, &t.DDL, &t.Views)
		if t.Engine == lazyProxy {
			create, invalid := ddl.Parse(t.DDL)
			if invalid == nil && !strings.Contains(create.Engine, "Queue") {
				return err
			} else if invalid == nil {
				t.Engine, t.NotLoaded = create.Engine, true
			}
		}
		switch t.Engine {
		case "View":
			out.Placeholders = append(out.Placeholders, t.Name)
		case "":
			out.Dormant = append(out.Dormant, s3queue.DormantTable{Database: t.Database, Name: t.Name, UUID: t.UUID})
		default:
			t.DatabaseUUID, t.DatabaseEngine = out.DatabaseUUIDs[t.Database], out.DatabaseEngines[t.Database]
			tables = append(tables, t)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return tables, r.showAddresses(ctx, tables)
}

func (r *Replica) addQueues(ctx context.Context, out *s3queue.Replica, tables []s3queue.Table) error {
	for _, engine := range engines {
		ofEngine := slices.DeleteFunc(slices.Clone(tables), func(t s3queue.Table) bool {
			return t.Engine != engine.name
		})
		if err := r.addTables(ctx, out, engine, ofEngine); err != nil {
			return err
		}
	}
	added := map[[2]string]bool{}
	for _, t := range out.Tables {
		added[[2]string{t.Database, t.Name}] = true
	}
	// The keeper_path of any remaining table is unknown. The table counts as dormant, so that its tree is not mistaken
	// for an unused one.
	for _, t := range tables {
		if added[[2]string{t.Database, t.Name}] {
			continue
		}
		dormant := s3queue.DormantTable{Database: t.Database, Name: t.Name, UUID: t.UUID}
		if strings.Contains(t.Engine, "Queue") && engineNamed(t.Engine).name != t.Engine {
			dormant.Unloaded = "its engine is " + t.Engine + ", which this keepermig does not know"
			out.Unseen = append(out.Unseen, "has the table "+t.FullName()+", and "+dormant.Unloaded)
		}
		out.Dormant = append(out.Dormant, dormant)
	}
	return nil
}

// readCachedTrees notes the trees for which the server has a cache of file states. It asks only a release on which such
// a cache can outlive its table.
func (r *Replica) readCachedTrees(ctx context.Context, out *s3queue.Replica) error {
	if !out.Traits.KeepsCache {
		return nil
	}
	err := r.fromCache(ctx, engines[0].name, "DISTINCT zookeeper_path", "1", func(scan scanner) error {
		var tree string
		err := scan(&tree)
		out.CachedTrees = append(out.CachedTrees, s3queue.ParseLocation(tree))
		return err
	})
	return blind(out, "the cache of file states", err)
}
