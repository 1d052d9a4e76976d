package ddl

import (
	"slices"
	"strings"
)

// Query is the SELECT of a view, as a server shows it: with every table's name in full.
type Query struct {
	sql string
	View
}

// ParseQuery reads a view's SELECT.
func ParseQuery(sql string) (Query, error) {
	view, err := ParseView(sql)
	return Query{sql, view}, err
}

func (q Query) String() string { return q.sql }

// Names reports whether a column's name stands anywhere in the query.
func (q Query) Names(column string) bool {
	return slices.ContainsFunc(q.tokens, func(t token) bool {
		return (t.kind == word || t.kind == quotedName) && t.value() == column
	})
}

// On returns the query with a table function, or a subquery in brackets, in the place of a queue.
// It is "" if the query does not name the queue.
func (q Query) On(database, table, source string) string {
	var b strings.Builder
	done := 0
	for i := range q.tokens {
		if d, t, found := q.nameAt(i); !found || d != database || t != table || q.tokens[i].start < done {
			continue
		}
		standIn := source
		switch next := q.tokens[min(i+3, len(q.tokens)-1)]; {
		case next.is("."):
			standIn = Identifier(table)
		case !next.is("AS"):
			standIn += " AS " + Identifier(table)
		}
		b.WriteString(q.sql[done:q.tokens[i].start] + standIn)
		done = q.tokens[i+2].end
	}
	if done == 0 {
		return ""
	}
	return b.String() + q.sql[done:]
}

// Empty is a table function with those columns and no row.
func Empty(columns string) string { return "null(" + String(columns) + ")" }

// Selecting returns the query with more of a queue's columns added to its SELECT list. It returns "" if that could
// change the query's rows, or if the query does not select directly from the queue.
func (q Query) Selecting(database, table string, columns []string) string {
	isOwn := func(words ...string) func(token) bool {
		return func(t token) bool { return t.depth == 0 && slices.ContainsFunc(words, t.is) }
	}
	from := slices.IndexFunc(q.tokens, isOwn("FROM"))
	if from < 1 || slices.ContainsFunc(q.tokens, isOwn("GROUP", "DISTINCT", "UNION")) {
		return ""
	}
	if d, t, _ := q.nameAt(from + 1); d != database || t != table {
		return ""
	}
	end := q.tokens[from-1].end
	return q.sql[:end] + ", " + strings.Join(columns, ", ") + q.sql[end:]
}
