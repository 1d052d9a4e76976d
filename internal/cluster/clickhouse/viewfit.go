package clickhouse

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// ViewFit is how one of a queue's views would fare under another definition of the queue.
type ViewFit struct {
	Database, Name string
	Query          ddl.Query
	// Doubt says why the view could not be judged. Broken is the server's error for the view's query under the new
	// definition.
	Doubt, Broken error
	// Changed are the queue's columns that would be removed or change their type, and that the view may read.
	Changed []string
	// Kept are the target's columns that the view fills under both definitions. Unfilled are those that it fills only
	// under the present definition, and Gained only under the new definition.
	Kept, Unfilled, Gained []Column
	// Virtual are the queue's virtual columns that it names, such as _path.
	Virtual []string
	// Unread are the queue's new columns that the view would not pass on. Lacking are the queue's new columns that the
	// target lacks.
	Unread, Lacking []Column
	// Target is the quoted table that it writes to, if it names one.
	Target string
}

// FullName is database.name.
func (v ViewFit) FullName() string { return v.Database + "." + v.Name }

// FitViews tries each view of a queue on an empty table that has the columns of the next definition.
func (r *Replica) FitViews(ctx context.Context, t s3queue.Table, next *ddl.Create) ([]ViewFit, error) {
	present, err := ddl.Parse(t.DDL)
	if err != nil || len(t.Views) == 0 {
		return nil, err
	}
	f := fitting{Replica: r, table: t}
	if f.before, err = r.Columns(ctx, present); err != nil {
		return nil, err
	}
	if f.after, err = r.Columns(ctx, next); err != nil {
		return nil, err
	}
	if f.virtual, err = r.virtualColumns(ctx, ddl.Name(t.Database, t.Name)); err != nil {
		return nil, err
	}
	fits, err := r.viewsNamed(ctx, t.Views)
	if err != nil {
		return nil, err
	}
	for i := range fits {
		if err := f.judge(ctx, &fits[i]); Rejected(err) {
			fits[i].Doubt = err
		} else if err != nil {
			return nil, err
		}
	}
	return fits, nil
}

// ViewQueries returns the SELECT of each of a table's views.
func (r *Replica) ViewQueries(ctx context.Context, t s3queue.Table) (queries []string, err error) {
	fits, err := r.viewsNamed(ctx, t.Views)
	for _, fit := range fits {
		queries = append(queries, fit.Query.String())
	}
	return queries, err
}

var errViewUnseen = errors.New("its query is not shown, or does not name the queue")

func (r *Replica) viewsNamed(ctx context.Context, names []string) (fits []ViewFit, err error) {
	for _, name := range names {
		var fit ViewFit
		var query, statement string
		fit.Database, fit.Name, _ = strings.Cut(name, ".")
		err := r.one(ctx, "SELECT database, name, as_select, create_table_query FROM system.tables WHERE database IN "+
			r.storedDatabases()+
			" AND concat(database, '.', name) = "+ddl.String(name), &fit.Database, &fit.Name, &query, &statement)
		if err != nil {
			return nil, err
		}
		fit.Query, _ = ddl.ParseQuery(query)
		view, _ := ddl.ParseView(statement)
		if database, table, found := view.Target(); found {
			fit.Target = text.SQLName(database, table)
		}
		fits = append(fits, fit)
	}
	return fits, nil
}

// fitting is one table's columns, as they are and as they would be.
type fitting struct {
	*Replica
	table                  s3queue.Table
	before, after, virtual []Column
}

// on returns the view's query, in brackets, with an empty table of the given columns in place of the queue. It returns
// "" if the query does not name the queue.
func (f fitting) on(query ddl.Query, columns []Column) string {
	columns = slices.Clone(columns)
	for _, c := range f.virtual {
		if _, isOwn := FindColumn(columns, c.Name); !isOwn && query.Names(c.Name) {
			columns = append(columns, c)
		}
	}
	var list []string
	for _, c := range columns {
		list = append(list, ddl.Identifier(c.Name)+" "+c.Type)
	}
	if sql := query.On(f.table.Database, f.table.Name, ddl.Empty(strings.Join(list, ", "))); sql != "" {
		return "(" + sql + ")"
	}
	return ""
}

func (f fitting) judge(ctx context.Context, fit *ViewFit) error {
	if f.on(fit.Query, f.before) == "" {
		fit.Doubt = errViewUnseen
		return nil
	}
	fit.Changed = f.changed(fit.Query)
	for _, c := range f.virtual {
		if fit.Query.Names(c.Name) {
			fit.Virtual = append(fit.Virtual, c.Name)
		}
	}
	gives, err := f.ColumnsOf(ctx, f.on(fit.Query, f.after))
	if err != nil && !Rejected(err) {
		return err
	}
	gave, errBefore := f.ColumnsOf(ctx, f.on(fit.Query, f.before))
	switch {
	case err != nil && errBefore != nil: // the fault may be that of our user
		return errBefore
	case err != nil:
		fit.Broken = err
		return nil //nolint:nilerr // the server's no is the verdict
	case errBefore != nil && !Rejected(errBefore):
		return errBefore
	}
	return f.judgeOutput(ctx, fit, gave, gives)
}

// changed returns the columns that would be removed or change their type, and that the query names. If the query names
// none of them, it returns them all.
func (f fitting) changed(query ddl.Query) (names []string) {
	for _, c := range f.before {
		if now, kept := FindColumn(f.after, c.Name); !kept || now.Type != c.Type {
			names = append(names, c.Name)
		}
	}
	if slices.ContainsFunc(names, query.Names) {
		return slices.DeleteFunc(names, func(name string) bool { return !query.Names(name) })
	}
	return names
}

// judgeOutput compares a view's columns with its target's. The server fills a target's columns by name, and converts
// each value to the column's type.
func (f fitting) judgeOutput(ctx context.Context, fit *ViewFit, gave, gives []Column) error {
	target := fit.Target
	if target == "" {
		target = ddl.Name(fit.Database, fit.Name)
	}
	takes, err := f.ColumnsOf(ctx, target)
	if err != nil {
		return err
	}
	for _, c := range takes {
		was, filled := FindColumn(gave, c.Name)
		now, fills := FindColumn(gives, c.Name)
		switch {
		case filled && !fills:
			fit.Unfilled = append(fit.Unfilled, c)
		case filled:
			fit.Kept = append(fit.Kept, c)
		case fills:
			fit.Gained = append(fit.Gained, c)
		}
		if fills && now.Type != was.Type && now.Type != c.Type {
			cast := "(SELECT CAST(" + ddl.Identifier(c.Name) + ", " + ddl.String(c.Type) + ") FROM " +
				f.on(fit.Query, f.after) + ")"
			if _, err := f.ColumnsOf(ctx, cast); Rejected(err) {
				fit.Broken = err
			} else if err != nil {
				return err
			}
		}
	}
	for _, c := range f.after {
		if _, isOld := FindColumn(f.before, c.Name); isOld {
			continue
		}
		if _, passedOn := FindColumn(gives, c.Name); !passedOn {
			fit.Unread = append(fit.Unread, c)
		}
		if _, taken := FindColumn(takes, c.Name); !taken {
			fit.Lacking = append(fit.Lacking, c)
		}
	}
	return nil
}
