package clickhouse

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/s3queue"
)

// Relation is a table or a view on one server. Its Engine is empty if the server does not show it.
type Relation struct {
	Server                 *Replica
	Database, Name, Engine string
	// Statement is its CREATE, and Query a view's SELECT.
	Statement, Query string
	// Changed is when it was created or last altered, in whole seconds.
	Changed time.Time
	// Readers are the attached views that read from it.
	Readers []string

	uuid, engineClause string
}

// Relation finds a table or a view by database.name.
func (r *Replica) Relation(ctx context.Context, name string) (Relation, error) {
	l := Relation{Server: r}
	l.Database, l.Name, _ = strings.Cut(name, ".")
	var changed int64
	err := r.one(ctx, `SELECT database, name, toString(uuid), engine, engine_full, create_table_query, as_select,
			toInt64(toUnixTimestamp(metadata_modification_time)),
			arraySort(arrayMap((d, t) -> concat(d, '.', t), dependencies_database, dependencies_table))
		FROM system.tables WHERE database IN `+r.storedDatabases()+`
		AND concat(database, '.', name) = `+ddl.String(name),
		&l.Database, &l.Name, &l.uuid, &l.Engine, &l.engineClause, &l.Statement, &l.Query, &changed, &l.Readers)
	l.Changed = time.Unix(changed, 0).UTC()
	return l, err
}

// FullName is database.name.
func (l Relation) FullName() string { return l.Database + "." + l.Name }

// SQLName is its quoted name.
func (l Relation) SQLName() string { return ddl.Name(l.Database, l.Name) }

// IsInner reports whether this is the inner table of a view that has no TO clause. An inner table's name differs
// between servers.
func (l Relation) IsInner() bool { return strings.HasPrefix(l.Name, ".inner") }

// passesOn finds the table in the arguments of an engine that passes its rows on.
var passesOn = regexp.MustCompile(`^(?:Distributed\([^,]*, |Buffer\(|Alias\()'([^']*)', '([^']*)'`)

// WritesTo names the table that a view writes to, or that a table such as a Distributed one passes its rows on to.
// It is "" for any other.
func (l Relation) WritesTo() string {
	if match := passesOn.FindStringSubmatch(l.engineClause); match != nil {
		return cmp.Or(match[1], l.Database) + "." + match[2]
	}
	if l.Engine != "MaterializedView" {
		return ""
	}
	view, _ := ddl.ParseView(l.Statement)
	if database, table, found := view.Target(); found {
		return database + "." + table
	}
	if strings.Trim(l.uuid, "0-") == "" {
		return l.Database + "..inner." + l.Name
	}
	return l.Database + "..inner_id." + l.uuid
}

// ViewsFrom names the attached views whose query reads first from a table. It is for a table that is detached,
// and so has no Readers.
func (r *Replica) ViewsFrom(ctx context.Context, database, table string) (names []string, err error) {
	err = r.each(ctx, `SELECT concat(database, '.', name) AS n, create_table_query FROM system.tables
		WHERE engine = 'MaterializedView' AND database IN `+r.storedDatabases()+" ORDER BY n",
		func(scan scanner) error {
			var name, statement string
			err := scan(&name, &statement)
			view, _ := ddl.ParseView(statement)
			if d, t, _ := view.FirstSource(); d == database && t == table {
				names = append(names, name)
			}
			return err
		})
	return names, err
}

// DetachedViews returns the statements of the server's detached materialized views, by name, as far as it shows them.
func (r *Replica) DetachedViews(ctx context.Context, dormant []s3queue.DormantTable) (map[string]ddl.View, error) {
	views := map[string]ddl.View{}
	for _, d := range dormant {
		if d.Dropped || d.Unloaded != "" {
			continue
		}
		statement, err := r.detachedStatement(ctx, d)
		if err != nil {
			return nil, err
		}
		if view, invalid := ddl.ParseView(statement); invalid == nil && view.IsMaterialized() {
			views[d.FullName()] = view
		}
	}
	return views, nil
}

// OtherViewsWriteTo reports whether a view that is not among those named writes to one of some tables.
func (r *Replica) OtherViewsWriteTo(ctx context.Context, tables, known []string) (found bool, err error) {
	err = r.each(ctx, `SELECT create_table_query FROM system.tables WHERE engine = 'MaterializedView'
		AND database IN `+r.storedDatabases()+" AND concat(database, '.', name) NOT IN "+ddl.Strings(known),
		func(scan scanner) error {
			var statement string
			err := scan(&statement)
			view, _ := ddl.ParseView(statement)
			database, table, _ := view.Target()
			found = found || slices.Contains(tables, database+"."+table)
			return err
		})
	return found, err
}

// Functions holds the names of a server's aggregate and external functions. A view's query is searched for both kinds.
type Functions struct {
	aggregates map[string]bool
	// External are the user-defined functions that run a program.
	External []string
}

// IsAggregate reports whether a name is an aggregate function's. The name must have no combinator, such as -If.
func (f Functions) IsAggregate(name string) bool {
	return f.aggregates[name] || f.aggregates[strings.ToLower(name)]
}

// Functions asks the server for its aggregate and external functions.
func (r *Replica) Functions(ctx context.Context) (Functions, error) {
	f := Functions{aggregates: map[string]bool{}}
	err := r.each(ctx, `SELECT name, toBool(is_aggregate) FROM system.functions
		WHERE is_aggregate OR toString(origin) NOT IN ('System', 'SQLUserDefined')`, func(scan scanner) error {
		var name string
		var isAggregate bool
		err := scan(&name, &isAggregate)
		if f.aggregates[name] = isAggregate; !isAggregate {
			f.External = append(f.External, name)
		}
		return err
	})
	return f, err
}
