package rows

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/multiset"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
)

// Gap is the rows that a target lacks of one file.
type Gap struct {
	File
	Rows int64
	// IsWhole says that the target lacks every row that the route gives for the file. Otherwise Shortfalls names some
	// or all of the missing rows.
	IsWhole    bool
	Shortfalls []multiset.Shortfall
}

// Insert is a statement that fills some gaps.
type Insert struct {
	clickhouse.Statement
	// Shown is its SQL without secrets, and without the list of fingerprints.
	Shown string
	Rows  int64
}

// Entrance returns the table to insert into, so that rows reach the target as the route's own rows do. The table is on
// the first server on which the route was found.
func (r *Route) Entrance() clickhouse.Relation {
	if front, hasFront := r.front(); hasFront {
		return front
	}
	return r.end().last()
}

// Unwritable says why missing rows cannot be put where the route would have put them, or is "".
func (r *Route) Unwritable() string {
	for _, h := range r.hops[:len(r.hops)-1] {
		if distributed, found := distributedAmong(h.tables); found {
			return fmt.Sprintf("%s chooses each row's shard before the view %s sees it", distributed.FullName(),
				r.Name())
		}
	}
	for _, table := range r.end().tables {
		if table.Engine == "Buffer" && len(table.Readers) > 0 {
			return fmt.Sprintf("the view %s reads from the Buffer table %s", table.Readers[0], table.FullName())
		}
	}
	return ""
}

// Downstream names the views that an INSERT into the target would feed.
func (t *Target) Downstream() (views []string) {
	tables := slices.Clone(t.Copies)
	for _, r := range t.Routes {
		tables = append(append(tables, r.end().tables...), r.end().view)
	}
	for _, table := range tables {
		views = append(views, table.Readers...)
	}
	return slices.Compact(slices.Sorted(slices.Values(views)))
}

// Inserts returns the statements that put the gaps' rows into a table, through the route's own queries.
func (s *Scanner) Inserts(ctx context.Context, m Method, r *Route, into string, gaps []Gap) ([]Insert, error) {
	reader, err := s.on(ctx, s.Replica)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, c := range r.filled {
		names = append(names, ddl.Identifier(c.Name))
	}
	list, masked := strings.Join(names, ", "), s.masked()
	var inserts []Insert
	add := func(batch []File, rows int64, only func(from string, isShown bool) string) {
		sql := func(s *Scanner, isShown bool) string {
			from, _ := s.rowsOf(m, r, batch)
			return fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %s", into, list, only(from, isShown))
		}
		inserts = append(inserts, Insert{reader.Insert(s.query(batch, sql(s, false))), sql(masked, true), rows})
	}
	var whole []File
	rowsOf := map[string]int64{}
	// A fingerprint and its count take at most 42 bytes, and the rest of the statement may take half.
	hashesAtOnce := min(reader.LongestInsert/2/42, 200_000)
	for _, gap := range gaps {
		if gap.IsWhole {
			whole, rowsOf[gap.Key] = append(whole, gap.File), gap.Rows
			continue
		}
		for part := range slices.Chunk(gap.Shortfalls, hashesAtOnce) {
			var rows int64
			for _, shortfall := range part {
				rows += shortfall.Rows
			}
			add([]File{gap.File}, rows, func(from string, isShown bool) string { return m.only(from, part, isShown) })
		}
	}
	for _, batch := range m.Batches(r, whole) {
		var rows int64
		for _, f := range batch {
			rows += rowsOf[f.Key]
		}
		add(batch, rows, func(from string, _ bool) string { return from })
	}
	return inserts, nil
}

// masked is the scanner with its secrets hidden.
func (s *Scanner) masked() *Scanner {
	masked := *s
	masked.Access, _ = ddl.Parse(s.Access.Masked())
	if s.Archive != nil {
		masked.Archive, _ = ddl.Parse(s.Archive.Masked())
	}
	return &masked
}

// only filters a file's rows down to the missing rows. If only some of several equal rows are missing, the query
// numbers the equal rows and takes as many as are missing.
func (m Method) only(from string, shortfalls []multiset.Shortfall, isShown bool) string {
	var all, some, counts []string
	for _, s := range shortfalls {
		if all = append(all, strconv.FormatUint(s.Hash, 10)); !s.IsAll {
			some, counts = append(some, all[len(all)-1]), append(counts, strconv.FormatInt(s.Rows, 10))
		}
	}
	list := func(numbers []string) string {
		if isShown {
			return "<" + text.Count(len(numbers), "number") + ">"
		}
		return strings.Join(numbers, ",")
	}
	missing := from + " WHERE " + m.hash() + " IN " + ddl.LongList(list(all))
	if len(some) == 0 {
		return missing
	}
	return fmt.Sprintf("(SELECT *, %s AS keepermig_hash, "+
		"row_number() OVER (PARTITION BY keepermig_hash) AS keepermig_number FROM %s) WHERE keepermig_number <= "+
		"transform(keepermig_hash, CAST([%s], 'Array(UInt64)'), CAST([%s], 'Array(UInt64)'), keepermig_number)",
		m.hash(), missing, list(some), list(counts))
}
