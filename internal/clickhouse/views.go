package clickhouse

import (
	"context"
	"slices"

	"github.com/keepermig/keepermig/internal/ddl"
	"github.com/keepermig/keepermig/s3queue"
)

// DescribeViews fills in the Targets, MissingTargets and Severed of the server's tables.
func (r *Replica) DescribeViews(ctx context.Context, tables []s3queue.Table) error {
	if !slices.ContainsFunc(tables, func(t s3queue.Table) bool { return len(t.Views) > 0 }) {
		return nil
	}
	views, attached := map[string]ddl.View{}, map[string]bool{}
	err := r.each(ctx, `SELECT concat(database, '.', name), create_table_query FROM system.tables
		WHERE engine = 'MaterializedView' AND database IN `+storedDatabases, func(scan scanner) error {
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
	// A database of another engine may reach out to another server for its tables, so those are not judged.
	foreign := map[string]bool{}
	err = r.each(ctx, `SELECT concat(database, '.', name), false FROM system.tables WHERE database IN `+storedDatabases+`
		UNION ALL SELECT name, true FROM system.databases WHERE name NOT IN `+storedDatabases, func(scan scanner) error {
		var name string
		var isDatabase bool
		err := scan(&name, &isDatabase)
		attached[name], foreign[name] = !isDatabase, isDatabase
		return err
	})
	if err != nil {
		return ifKept(err)
	}
	for i := range tables {
		describeViews(&tables[i], views, func(database, table string) bool { return attached[database+"."+table] || foreign[database] })
	}
	return nil
}

func describeViews(t *s3queue.Table, views map[string]ddl.View, exists func(database, table string) bool) {
	t.Targets, t.MissingTargets, t.Severed = nil, nil, nil
	for _, name := range t.Views {
		view, shown := views[name]
		if !shown {
			continue
		}
		if database, table, found := view.Target(); found {
			if t.Targets = append(t.Targets, database+"."+table); !exists(database, table) {
				t.MissingTargets = append(t.MissingTargets, database+"."+table)
			}
		}
		if database, table, found := view.FirstSource(); found && !view.Selects(t.Database, t.Name) {
			t.Severed = append(t.Severed, s3queue.SeveredView{Name: name, Selects: database + "." + table})
		}
	}
}
