// Package rows answers one question: which rows would a view give for some objects? It puts a table function with the
// queue's format, structure, settings and virtual columns in the queue's place, and lets the server do the work.
// It reads nothing through the queue. Only counts, fingerprints and a Range come back, and never a user's rows.
// A Comparison holds two definitions against each other, and a Scanner holds the views against their targets.
//
// It may import s3queue, keeper and the base and cluster packages, and knows nothing of plans.
package rows

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
)

// Definition is how a queue makes rows of an object.
type Definition struct {
	Layout ddl.Layout
	// Settings are those of the format.
	Settings []ddl.Setting
	// HiveColumns takes some columns from the folders name=value of the key.
	HiveColumns bool
}

// DefinitionOf returns the Definition in a CREATE statement. format, if set, is the format that the server has settled
// on, and replaces the statement's.
func DefinitionOf(create *ddl.Create, format string) Definition {
	d := Definition{Layout: create.Layout(), Settings: create.FormatSettings(), HiveColumns: create.ReadsHiveColumns()}
	d.Layout.Format = cmp.Or(format, d.Layout.Format)
	return d
}

// Reader reads objects of one queue's bucket, through one server.
type Reader struct {
	Replica *clickhouse.Replica
	// Access is a statement with an address and credentials that reach the objects, and Format is its format.
	Access *ddl.Create
	Format string
	// Database and Table are the names by which the views know the queue.
	Database, Table string
}

// Fingerprint sums up a multiset of rows. The order of the rows does not count.
type Fingerprint struct {
	Rows, Sum uint64
	// Columns has a sum for each column by itself, and Matches a count of rows for each condition.
	Columns, Matches []uint64
}

// Question is what to sum up of a view's rows.
type Question struct {
	Query ddl.Query
	// Virtual are the queue's virtual columns that the query names.
	Virtual []string
	// Columns are the target's. The view's values are converted to their types, as an INSERT converts them.
	Columns []clickhouse.Column
	// Conditions are expressions on the view's rows.
	Conditions []string
}

// Parse reads every column of the objects, as a queue does whatever its views select.
// It counts the objects that are there and have a row.
func (r Reader) Parse(ctx context.Context, d Definition, objects []bucket.Object) (int64, error) {
	tally, err := r.tally(ctx, d, "uniqExact(_path), sum(ignore(*))", r.source(d, filesOf(objects), []string{"_path"}))
	if err != nil {
		return 0, err
	}
	return int64(tally[0]), nil
}

// Fingerprint sums up the rows that a view gives for the objects.
func (r Reader) Fingerprint(
	ctx context.Context, d Definition, q Question, objects []bucket.Object,
) (Fingerprint, error) {
	query := q.Query.On(r.Database, r.Table, r.source(d, filesOf(objects), q.Virtual))
	if query == "" {
		return Fingerprint{}, errors.New("the view's query does not name the queue")
	}
	hashes, sums := []string{"0"}, []string{}
	for _, c := range q.Columns {
		hash := "sipHash64(" + Value(c) + ")"
		hashes, sums = append(hashes, hash), append(sums, "sum("+hash+")")
	}
	for _, condition := range q.Conditions {
		sums = append(sums, "countIf("+condition+")")
	}
	list := append([]string{"count()", "sum(sipHash64(" + strings.Join(hashes, ", ") + "))"}, sums...)
	tally, err := r.tally(ctx, d, strings.Join(list, ", "), "("+query+")")
	if err != nil {
		return Fingerprint{}, err
	}
	each := tally[2:]
	return Fingerprint{Rows: tally[0], Sum: tally[1], Columns: each[:len(q.Columns)], Matches: each[len(q.Columns):]},
		nil
}

// Value returns an SQL expression for a view's value in a column of its target, as text. Every type has a text form,
// and so does NULL.
func Value(c clickhouse.Column) string { return textOf(ddl.Identifier(c.Name), c) }

func textOf(expression string, c clickhouse.Column) string {
	value := "CAST(" + expression + ", " + ddl.String(c.Type) + ")"
	// Equal states of an aggregate function need not have equal bytes.
	if strings.HasPrefix(c.Type, "AggregateFunction(") {
		value = "finalizeAggregation(" + value + ")"
	}
	return "toString(tuple(" + value + "))"
}

// source returns a subquery that gives the rows which the queue would read from the files.
func (r Reader) source(d Definition, files []File, virtual []string) string {
	var keys, paths, readAs []string
	for _, f := range files {
		keys, paths, readAs = append(keys, f.Object.Key), append(paths, f.Object.Path()), append(readAs, f.Key)
	}
	columns := []string{"*"}
	for _, name := range virtual {
		columns = append(columns, ddl.Identifier(name))
	}
	// A count must not come from a file's own summary, or from a cache of an earlier one.
	settings := "optimize_count_from_files = 0, use_cache_for_count_from_files = 0"
	for _, s := range d.Settings {
		if s.Name != "input_format_record_errors_file_path" { // which would write a file
			settings += ", " + s.Name + " = " + s.Value
		}
	}
	rows := fmt.Sprintf("(SELECT %s FROM %s WHERE _path IN %s SETTINGS %s)", strings.Join(columns, ", "),
		r.Access.Reading(r.Format, d.Layout, keys), ddl.Strings(paths), settings)
	if !slices.Contains(virtual, "_path") {
		return rows
	}
	// A queue's _path is the key under which it read the object. A table function's starts with the bucket's name.
	key := fmt.Sprintf("substring(_path, %d)", len(paths[0])-len(keys[0])+1)
	if files[0].IsMoved {
		key = fmt.Sprintf("transform(_path, array%s, array%s, '')", ddl.Strings(paths), ddl.Strings(readAs))
	}
	return "(SELECT * REPLACE (" + key + " AS _path) FROM " + rows + ")"
}

// File is one of a queue's files.
type File struct {
	Key string
	// Object is where its bytes are now. IsMoved says that this is in the queue's archive.
	Object  bucket.Object
	IsMoved bool
}

func filesOf(objects []bucket.Object) (files []File) {
	for _, o := range objects {
		files = append(files, File{Key: o.Key, Object: o})
	}
	return files
}

// tally runs a query for some counts and sums. It tries twice, because a queue may remove an object after the server
// has listed it and before the server reads it.
func (r Reader) tally(ctx context.Context, d Definition, list, from string) (tally []uint64, err error) {
	sql := "SELECT CAST([" + list + "], 'Array(UInt64)') FROM " + from
	for range 2 {
		if tally, err = r.Replica.Tally(ctx, r.Access, sql, d.HiveColumns); !clickhouse.FromStorage(err) {
			break
		}
	}
	if err == nil && len(tally) == 0 {
		err = fmt.Errorf("ClickHouse at %s gave no row for a count", r.Replica.Address)
	}
	return tally, err
}
