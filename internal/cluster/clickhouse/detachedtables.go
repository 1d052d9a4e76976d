package clickhouse

import (
	"context"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// DescribeDetached describes a detached table as far as possible. No system table shows such a table's engine, so the
// CREATE statement is needed. It comes from the server, if our user may see it, or else from the table's .sql file.
// Without the statement, the result only identifies the table.
func (r *Replica) DescribeDetached(
	ctx context.Context, server s3queue.Replica, d s3queue.DormantTable,
) (t s3queue.Table, mayBeQueue bool, err error) {
	t = s3queue.Table{
		Host: server.Host, Address: server.Address, ServerUUID: server.ServerUUID,
		Database: d.Database, DatabaseUUID: server.DatabaseUUIDs[d.Database], Name: d.Name, UUID: d.UUID,
	}
	if d.Unloaded != "" { // the question would wait for the table, or fail
		return t, true, nil
	}
	statement, err := r.detachedStatement(ctx, d)
	if err != nil || statement == "" {
		return t, true, err
	}
	create, invalid := ddl.Parse(statement)
	mayBeQueue = invalid == nil && slices.ContainsFunc(engines, func(e engine) bool { return e.name == create.Engine })
	if !mayBeQueue {
		return t, false, nil
	}
	t.Engine, t.DDL, server.Tables = create.Engine, statement, nil
	addInferred(&server, []s3queue.Table{t})
	return server.Tables[0], true, nil
}

// detachedStatement returns a detached table's CREATE statement, or "" if neither the server nor its file gives it.
func (r *Replica) detachedStatement(ctx context.Context, d s3queue.DormantTable) (statement string, err error) {
	if err = r.one(ctx, "SHOW CREATE TABLE "+ddl.Name(d.Database, d.Name), &statement); !Rejected(err) {
		return statement, err
	}
	_, file, err := r.shownDetached(ctx, d.UUID)
	if err == nil {
		file, err = r.onDisk(ctx, file)
	}
	if err != nil {
		return "", ifKept(err)
	}
	content, _ := text.ReadFile(file, ddl.MaxSize) // as a rule it is on another machine
	if strings.Contains(string(content), "UUID "+ddl.String(d.UUID)) {
		statement = string(content)
	}
	return statement, nil
}

// shownDetached returns a detached table's statement, with its secrets if the server shows them, and the path of its
// file.
func (r *Replica) shownDetached(ctx context.Context, uuid string) (statement, file string, err error) {
	var database, table string
	// With a second condition in its WHERE, 26.3 also asks the databases that cannot list detached tables, and fails.
	err = r.one(ctx, "SELECT database, table, any(metadata_path) FROM system.detached_tables WHERE database IN "+
		r.storedDatabases()+" GROUP BY database, table HAVING toString(any(uuid)) = "+ddl.String(uuid),
		&database, &table, &file)
	if err != nil || table == "" {
		return "", "", ifKept(err)
	}
	statement, err = r.showCreate(ctx, ddl.Name(database, table), showingSecrets)
	return statement, file, ifKept(err)
}

// withoutDropped removes the dropped tables from a list, for a release that lists them as detached. Only a table that
// is really detached still has a CREATE statement.
func (r *Replica) withoutDropped(
	ctx context.Context, listed []s3queue.DormantTable,
) (dormant []s3queue.DormantTable, err error) {
	for _, t := range listed {
		if !t.Dropped && t.Unloaded == "" {
			_, err := r.showCreate(ctx, ddl.Name(t.Database, t.Name), nil)
			switch {
			case Code(err) == codeNoStatement, Code(err) == CodeUnknownTable:
				continue
			case err != nil && !Rejected(err):
				return nil, err
			}
			t.MayBeGone = Code(err) == codeAccessDenied
		}
		dormant = append(dormant, t)
	}
	return dormant, nil
}
