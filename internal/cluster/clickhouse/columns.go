package clickhouse

import (
	"context"
	"slices"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/keepermig/keepermig/internal/base/ddl"
)

// Column is a column of a table or a query, as the server spells it.
type Column struct {
	Name, Type string
	// Default is the expression that stands in for a missing value, or "".
	Default string
	// Kind is DEFAULT, MATERIALIZED, ALIAS or EPHEMERAL if there is a Default.
	Kind string
	// Rest is the text after the column's type: its default, its comment and its codec.
	Rest string
}

// Definition is all of the column but its name.
func (c Column) Definition() string { return strings.TrimSpace(c.Type + " " + c.Rest) }

// FindColumn finds a column by its name.
func FindColumn(columns []Column, name string) (Column, bool) {
	if i := slices.IndexFunc(columns, func(c Column) bool { return c.Name == name }); i >= 0 {
		return columns[i], true
	}
	return Column{}, false
}

// ColumnsOf asks for the columns of a table, a table function or a query in brackets. It reads no row of them.
func (r *Replica) ColumnsOf(ctx context.Context, what string) (columns []Column, err error) {
	s := Statement{SQL: "DESCRIBE TABLE " + what, settings: clickhouse.Settings{
		"describe_include_subcolumns": 0, "describe_include_virtual_columns": 0, "describe_compact_output": 0,
		"print_pretty_type_names": 0,
	}}
	err = r.query(ctx, readTimeout, s, func(scan scanner) error {
		var c Column
		var comment, codec, ttl string
		err := scan(&c.Name, &c.Type, &c.Kind, &c.Default, &comment, &codec, &ttl)
		if comment != "" {
			comment = "COMMENT " + ddl.String(comment)
		}
		if codec != "" {
			codec = "CODEC(" + codec + ")"
		}
		c.Rest = strings.Join(strings.Fields(strings.Join([]string{c.Kind, c.Default, comment, codec}, " ")), " ")
		columns = append(columns, c)
		return err
	})
	return columns, err
}

// Columns returns the columns that the server would give a table created by the statement.
func (r *Replica) Columns(ctx context.Context, create *ddl.Create) ([]Column, error) {
	return r.ColumnsOf(ctx, ddl.Empty(create.Columns()))
}

// SameColumns reports whether two statements give a row the same values. Comments and codecs do not count.
func (r *Replica) SameColumns(ctx context.Context, a, b *ddl.Create) (bool, error) {
	if a.Columns() == b.Columns() {
		return true, nil
	}
	first, err := r.Columns(ctx, a)
	if err != nil {
		return false, err
	}
	second, err := r.Columns(ctx, b)
	return slices.EqualFunc(first, second, func(a, b Column) bool {
		return a.Name == b.Name && a.Type == b.Type && a.Default == b.Default
	}), err
}

// virtualColumns returns the columns, such as _path, that a table offers in addition to its declared columns.
func (r *Replica) virtualColumns(ctx context.Context, table string) (columns []Column, err error) {
	s := Statement{SQL: "DESCRIBE TABLE " + table, settings: clickhouse.Settings{
		"describe_include_subcolumns": 0, "describe_include_virtual_columns": 1, "describe_compact_output": 1,
		"print_pretty_type_names": 0,
	}}
	err = r.query(ctx, readTimeout, s, func(scan scanner) error {
		var c Column
		var virtual uint8
		err := scan(&c.Name, &c.Type, &virtual)
		if virtual != 0 {
			columns = append(columns, c)
		}
		return err
	})
	return columns, err
}

// CheckSyntax has the server parse a statement that holds no secret.
func (r *Replica) CheckSyntax(ctx context.Context, masked string) error {
	var formatted string
	return r.one(ctx, "SELECT formatQuery("+ddl.String(masked)+")", &formatted)
}

// ReadsFormat reports whether the server can read a format of that name.
func (r *Replica) ReadsFormat(ctx context.Context, name string) (bool, error) {
	var found uint64
	err := r.one(ctx, "SELECT count() FROM system.formats WHERE is_input AND lower(name) = lower("+ddl.String(name)+")",
		&found)
	return found > 0, err
}
