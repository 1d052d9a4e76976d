package clickhouse

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/s3queue"
)

// DescribeViews fills in, for each of the tables, what the server shows of its views and their targets.
func (r *Replica) DescribeViews(ctx context.Context, tables []s3queue.Table) error {
	if !slices.ContainsFunc(tables, func(t s3queue.Table) bool { return len(t.Views) > 0 }) {
		return nil
	}
	views := map[string]ddl.View{}
	err := r.each(ctx, `SELECT concat(database, '.', name), create_table_query FROM system.tables
		WHERE engine = 'MaterializedView' AND database IN `+r.storedDatabases(), func(scan scanner) error {
		var name, statement string
		err := scan(&name, &statement)
		if view, invalid := ddl.ParseView(statement); invalid == nil && statement != "" {
			views[name] = view
		}
		return err
	})
	if err != nil {
		return ifKept(err)
	}
	c := catalog{views: views, readers: map[string][]string{}, foreign: map[string]bool{}, readOnly: map[string]bool{}}
	err = r.each(ctx,
		`SELECT concat(database, '.', name), false, arrayMap((d, t) -> concat(d, '.', t),
			dependencies_database, dependencies_table)
		FROM system.tables WHERE database IN `+r.storedDatabases()+`
		UNION ALL SELECT name, true, [] FROM system.databases WHERE name NOT IN `+r.storedDatabases(),
		func(scan scanner) error {
			var name string
			var isDatabase bool
			var readers []string
			err := scan(&name, &isDatabase, &readers)
			c.readers[name], c.foreign[name] = readers, isDatabase
			return err
		})
	if err != nil {
		return ifKept(err)
	}
	err = r.each(ctx, `SELECT concat(database, '.', table) FROM system.replicas
			WHERE is_readonly AND database IN `+r.storedDatabases()+`
		UNION ALL SELECT concat(database, '.', name) FROM system.tables WHERE database IN `+r.storedDatabases()+`
			AND engine LIKE '%MergeTree' AND match(engine_full, 'table_readonly = (1|true)')`,
		func(scan scanner) error {
			var name string
			err := scan(&name)
			c.readOnly[name] = true
			return err
		})
	for i := range tables {
		c.describe(&tables[i])
	}
	return ifKept(err)
}

// catalog is a server's views and tables, by their full names.
type catalog struct {
	views map[string]ddl.View
	// readers holds the views that read from each attached table.
	readers map[string][]string
	// foreign holds the databases that may get their tables from another server. Their tables are not checked.
	foreign map[string]bool
	// readOnly holds the tables that take no INSERT.
	readOnly map[string]bool
}

func (c catalog) describe(t *s3queue.Table) {
	t.Targets, t.Severed, t.DroppedViews, t.ReadOnlyTargets = nil, nil, nil, nil
	chain := map[string]bool{}
	t.MissingTargets = c.missingTargets(t.Views, chain)
	t.ViewChain = slices.Sorted(maps.Keys(chain))
	for _, name := range t.ViewChain {
		if database, table, found := c.views[name].Target(); found && c.readOnly[database+"."+table] {
			t.ReadOnlyTargets = append(t.ReadOnlyTargets, database+"."+table)
		}
	}
	for _, name := range t.Views {
		database, _, _ := strings.Cut(name, ".")
		if _, isAttached := c.readers[name]; !isAttached && !c.foreign[database] {
			t.DroppedViews = append(t.DroppedViews, name)
		}
		view := c.views[name]
		if database, table, found := view.Target(); found {
			t.Targets = append(t.Targets, database+"."+table)
		}
		if database, table, found := view.FirstSource(); found && !view.Selects(t.Database, t.Name) {
			t.Severed = append(t.Severed, s3queue.SeveredView{Name: name, Selects: database + "." + table})
		}
	}
}

// missingTargets follows a chain of views to its end, since a gap anywhere in it stops the queue.
func (c catalog) missingTargets(views []string, seen map[string]bool) (missing []string) {
	for _, name := range views {
		if seen[name] {
			continue
		}
		seen[name] = true
		missing = append(missing, c.missingTargets(c.readers[name], seen)...)
		database, table, found := c.views[name].Target()
		readers, attached := c.readers[database+"."+table]
		if found && !attached && !c.foreign[database] {
			missing = append(missing, database+"."+table)
		}
		missing = append(missing, c.missingTargets(readers, seen)...)
	}
	return missing
}
