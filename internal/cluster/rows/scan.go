package rows

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
)

// Scanner reads a queue's objects through its views, and reads its targets, within some limits.
type Scanner struct {
	// Reader is on a server that has the queue.
	Reader
	Definition Definition
	// Archive reaches the objects that the queue has moved, if it moves any.
	Archive *ddl.Create
	// Bucket is the name that a table function puts before each key.
	Bucket string
	Limits clickhouse.Limits

	readers map[*clickhouse.Replica]*clickhouse.RowReader
}

func (s *Scanner) on(ctx context.Context, server *clickhouse.Replica) (reader *clickhouse.RowReader, err error) {
	if s.readers == nil {
		s.readers = map[*clickhouse.Replica]*clickhouse.RowReader{}
	}
	if s.readers[server] == nil {
		s.readers[server], err = server.RowReader(ctx, s.Limits)
	}
	return s.readers[server], err
}

// The bounds of a batch. A path can stand six times in a query, which must stay under 256 KiB.
const batchFiles, batchBytes, batchPathBytes = 100, 256 << 20, 30_000

// Batches divides files into batches, each of which one query reads. Each file is read alone if a row cannot be tied to
// its file, or depends on the rows beside it.
func (m Method) Batches(r *Route, files []File) (batches [][]File) {
	most := batchFiles
	if _, _, carries := r.sql("", pathAlias); r.PerBlock != "" || (m.PathColumn == "" && !carries) {
		most = 1
	}
	var from, pathBytes int
	var bytes int64
	for i, f := range files {
		bytes, pathBytes = bytes+f.Object.Size, pathBytes+len(ddl.String(f.Object.Path()))
		if i > from && (i-from == most || bytes > batchBytes || pathBytes > batchPathBytes ||
			f.IsMoved != files[from].IsMoved) {
			batches, from = append(batches, files[from:i]), i
			bytes, pathBytes = f.Object.Size, len(ddl.String(f.Object.Path()))
		}
	}
	if from < len(files) {
		batches = append(batches, files[from:])
	}
	return batches
}

// pathAlias is the name under which a row's _path is carried through a view.
const pathAlias = "keepermig_path"

// reader returns the Reader for a batch. It uses the archive if the batch's objects have been moved.
func (s *Scanner) reader(batch []File) Reader {
	reader := s.Reader
	if batch[0].IsMoved {
		reader.Access = s.Archive
	}
	return reader
}

// rowsOf is a subquery for what a route's target would store of a batch. column, unless it is "", names each row's
// file.
func (s *Scanner) rowsOf(m Method, r *Route, batch []File) (sql, column string) {
	virtual, carried := r.virtual, ""
	if m.PathColumn == "" && len(batch) > 1 {
		virtual, carried = slices.Compact(append([]string{"_path"}, virtual...)), pathAlias
	}
	source := s.reader(batch).source(s.Definition, batch, virtual)
	if carried != "" {
		source = "(SELECT *, _path AS " + carried + " FROM " + source + ")"
	}
	sql, carried, _ = r.sql(source, carried)
	return sql, cmp.Or(m.PathColumn, carried)
}

func (s *Scanner) query(batch []File, sql string) clickhouse.RowQuery {
	return clickhouse.RowQuery{SQL: sql, Access: s.reader(batch).Access, HiveColumns: s.Definition.HiveColumns}
}

// ErrNotThePath means that a Method's PathColumn holds something other than the file's path or name.
var ErrNotThePath = errors.New("a row does not name the object that it came from")

// places finds a file of a batch by the label of a row.
type places struct {
	byLabel map[uint64]int
	// label is the SQL expression for a row's label.
	label string
}

func (m Method) placesIn(batch []File, column string) places {
	if column == "" {
		return places{map[uint64]int{0: 0}, "toUInt64(0)"}
	}
	p := places{map[uint64]int{}, labelOf(column)}
	for i, f := range batch {
		p.byLabel[m.Label(f)] = i
	}
	return p
}

// Sums sums up the rows that a route gives for each file of a batch.
func (s *Scanner) Sums(ctx context.Context, m Method, r *Route, batch []File) ([]clickhouse.Sum, error) {
	reader, err := s.on(ctx, s.Replica)
	if err != nil {
		return nil, err
	}
	from, column := s.rowsOf(m, r, batch)
	places, sums, stray := m.placesIn(batch, column), make([]clickhouse.Sum, len(batch)), error(nil)
	sql := "SELECT " + m.sums(places.label, true) + " FROM " + from + groupBy(column)
	err = reader.Sums(ctx, s.query(batch, sql), func(sum clickhouse.Sum) {
		if i, known := places.byLabel[sum.Label]; !known {
			stray = ErrNotThePath
		} else if sum.Rows > 0 {
			sums[i] = sum
		}
	})
	return sums, cmp.Or(err, stray)
}

func groupBy(column string) string {
	if column == "" {
		return ""
	}
	return " GROUP BY " + labelOf(column)
}

// Fingerprints visits each row that a route gives for a batch, with the index of the row's file in the batch.
func (s *Scanner) Fingerprints(
	ctx context.Context, m Method, r *Route, batch []File, visit func(place int, hash uint64),
) error {
	reader, err := s.on(ctx, s.Replica)
	if err != nil {
		return err
	}
	from, column := s.rowsOf(m, r, batch)
	places := m.placesIn(batch, column)
	sql := "SELECT " + places.label + ", " + m.hash() + " FROM " + from
	return withoutData(reader.Fingerprints(ctx, s.query(batch, sql), func(label, hash uint64) {
		if i, known := places.byLabel[label]; known {
			visit(i, hash)
		}
	}))
}

// Exist reports, for each file of a batch, whether its object is still there. It reads none of them.
func (s *Scanner) Exist(ctx context.Context, batch []File) ([]bool, error) {
	rowReader, err := s.on(ctx, s.Replica)
	if err != nil {
		return nil, err
	}
	reader, listed := s.reader(batch), map[uint64]bool{}
	query := clickhouse.RowQuery{Access: reader.Access, SQL: "SELECT " + labelOf("_path") + ", toUInt64(0) FROM " +
		reader.source(Definition{Layout: ddl.Layout{Format: "One"}}, batch, []string{"_path"})}
	err = rowReader.Fingerprints(ctx, query, func(label, _ uint64) { listed[label] = true })
	exist := make([]bool, len(batch))
	for i, f := range batch {
		exist[i] = listed[Method{}.Label(f)]
	}
	return exist, err
}

// StoredSums sums up a target's rows in a range, in each of the tables that are read. It gives a Sum for each file if
// there is a PathColumn, and otherwise one Sum for each table.
func (s *Scanner) StoredSums(ctx context.Context, m Method, r Range, files iter.Seq[File],
	visit func(clickhouse.Sum)) error {
	where, otherLabels := s.rowsNaming(m, r, files)
	return s.scan(ctx, m, func(reader *clickhouse.RowReader, label, table string) error {
		sql := "SELECT " + m.sums(label, false) + " FROM " + table + where + groupBy(m.PathColumn)
		return reader.Sums(ctx, clickhouse.RowQuery{SQL: sql}, func(sum clickhouse.Sum) {
			sum.Label = cmp.Or(otherLabels[sum.Label], sum.Label)
			visit(sum)
		})
	})
}

// StoredFingerprints visits each row that a target has in a range. Its label is zero without a PathColumn.
func (s *Scanner) StoredFingerprints(
	ctx context.Context, m Method, r Range, files iter.Seq[File], visit func(label, hash uint64),
) error {
	where, otherLabels := s.rowsNaming(m, r, files)
	return s.scan(ctx, m, func(reader *clickhouse.RowReader, label, table string) error {
		sql := "SELECT " + label + ", " + m.hash() + " FROM " + table + where
		return reader.Fingerprints(ctx, clickhouse.RowQuery{SQL: sql}, func(label, hash uint64) {
			visit(cmp.Or(otherLabels[label], label), hash)
		})
	})
}

// rowsNaming returns a WHERE clause for the rows of some files. Rows that were loaded by hand, with a table function,
// have the bucket's name before the key, and belong to the file too. otherLabels maps the labels of such rows to the
// file's own label.
func (s *Scanner) rowsNaming(m Method, r Range, files iter.Seq[File]) (where string, otherLabels map[uint64]uint64) {
	if m.PathColumn == "" {
		return m.where(r), nil
	}
	var names, longNames nameList
	otherLabels = map[uint64]uint64{}
	for f := range files {
		if names.add(m.nameOf(f)); !m.HoldsFileName && s.Bucket != "" {
			long := File{Key: s.Bucket + "/" + f.Key}
			longNames.add(long.Key)
			otherLabels[m.Label(long)] = m.Label(f)
		}
	}
	for f := range files {
		delete(otherLabels, m.Label(f))
	}
	return m.where(r, names, longNames), otherLabels
}

// StoredRows counts all the rows of a target.
func (s *Scanner) StoredRows(ctx context.Context, t *Target) (rows int64, err error) {
	err = s.scan(ctx, Method{Target: t}, func(reader *clickhouse.RowReader, label, table string) error {
		return reader.Fingerprints(ctx, clickhouse.RowQuery{SQL: "SELECT " + label + ", count() FROM " + table},
			func(_, count uint64) { rows += int64(count) })
	})
	return rows, err
}

func (s *Scanner) scan(
	ctx context.Context, m Method, read func(reader *clickhouse.RowReader, label, table string) error,
) error {
	for _, site := range m.sites {
		reader, err := s.on(ctx, site.Server)
		if err == nil {
			err = read(reader, m.placesIn(nil, m.PathColumn).label, site.SQLName())
		}
		if err != nil {
			return withoutData(err)
		}
	}
	return nil
}

// withoutData cuts a server's error where it begins to quote, since the quotation may be a user's data.
func withoutData(err error) error {
	own, is := errors.AsType[*clickhouse.Error](err)
	if !is || !clickhouse.Faults(err) {
		return err
	}
	return &clickhouse.Error{Address: own.Address, Code: own.Code, Message: causeOf(errors.New(own.Message))}
}

// CauseOf says why objects could not be read, without quoting any of their data.
func CauseOf(err error) string { return ddl.MaskText(causeOf(err)) }
