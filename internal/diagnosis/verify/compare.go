package verify

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/multiset"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/rows"
)

// finding is how the rows that one route gives for one file compare with the target.
type finding struct {
	multiset.Balance
	expected int64
	hashes   uint64
	// mayHaveExpired says that a TTL is due for some of the rows.
	mayHaveExpired bool
	// isUnsteady says that a second reading gave other rows.
	isUnsteady bool
}

func (f finding) differs() bool {
	return f.Missing > 0 || f.Extra > 0 || f.MayLack || f.MayRepeat || f.isUnsteady
}

// comparison compares the rows of some files with one target.
type comparison struct {
	rows.Method
	check *check
	// files starts with the files that are compared. After them come the witnesses: other files, which are read only
	// because they may have equal rows. A file's index in this slice is called its place.
	files    []*file
	compared int
	// findings has an entry for each route of each file. The method owner gives the index.
	findings []finding
	// unreadable says why an object could not be read, by the place of its file.
	unreadable map[int]string
	keyRange   rows.Range

	// underPath counts the target's rows that name a file as their source. foreign counts those of these rows that no
	// view gives for the file now. Both are known only with a PathColumn, and only for a file that differs or was not
	// read.
	underPath, foreign map[*file]int64
	// isExplained says that every row of the target equals a row of one of the files.
	isExplained bool
	// mayHaveTwins says that some object which may have rows equal to the files' was not read.
	mayHaveTwins bool
	// shortfalls holds the missing rows, by the index that owner gives. It is filled only during a repair.
	shortfalls map[int][]multiset.Shortfall
}

// owner returns the index in findings of the rows that one route gives for one file.
func (c *comparison) owner(place, route int) int { return place*len(c.Routes) + route }

func (c *comparison) findingsOf(place int) []finding {
	return c.findings[c.owner(place, 0):c.owner(place+1, 0)]
}

// totalOf adds up a file's rows over all routes.
func (c *comparison) totalOf(place int) (total clickhouse.Sum) {
	for _, f := range c.findingsOf(place) {
		total.Rows, total.Hashes = total.Rows+uint64(f.expected), total.Hashes+f.hashes
	}
	return total
}

// patience is how long a target gets to catch up with its inserts. A repair waits longer than verify does.
func (c *check) patience() time.Duration {
	if c.Repairing != nil {
		return time.Minute
	}
	return 5 * time.Second
}

func (c *check) compare(ctx context.Context, t *rows.Target, files []*file) (m *comparison, err error) {
	for _, method := range t.Methods(c.fileNamesAreUnique) {
		m = &comparison{
			Method: method, check: c, unreadable: map[int]string{}, underPath: map[*file]int64{},
			foreign: map[*file]int64{},
		}
		if !t.CanBeRead() || len(files) == 0 {
			return m, nil
		}
		compared := slices.DeleteFunc(slices.Clone(files), func(f *file) bool { return !f.isCompared() })
		m.compared = len(compared)
		if _, err = m.sum(ctx, "read for "+t.Name, compared); !errors.Is(err, rows.ErrNotThePath) {
			break
		}
	}
	if err == nil {
		err = m.findVanished(ctx)
	}
	if err == nil {
		err = t.AwaitRows(ctx, c.patience(), func(why string) { c.cluster.Log.Infof("waiting, since %s", why) })
	}
	if err != nil {
		return nil, err
	}
	if m.PathColumn != "" {
		err = m.byPath(ctx, files)
	} else {
		err = m.byFingerprints(ctx)
	}
	if t.IsDistributed() && clickhouse.FromShard(err) {
		why := fmt.Sprintf("a shard of %s did not answer (%s)", t.Name, rows.CauseOf(err))
		t.Doubts, err = append(t.Doubts, rows.Doubt{Why: why, IsBlind: true}), nil
	}
	return m, err
}

// eachBatch cuts the files at some places into batches.
func (c *comparison) eachBatch(route *rows.Route, places []int, read func([]int, []rows.File) error) error {
	// The files are looked at a few batches at a time, so that they are not all in memory twice.
	const atOnce = 2000
	for places := range slices.Chunk(places, atOnce) {
		for _, batch := range c.Batches(route, slices.Collect(c.filesAt(places))) {
			if err := read(places[:len(batch)], batch); err != nil {
				return err
			}
			places = places[len(batch):]
		}
	}
	return nil
}

func (c *comparison) filesAt(places []int) iter.Seq[rows.File] {
	return func(yield func(rows.File) bool) {
		for i := 0; i < len(places) && yield(c.files[places[i]].File); {
			i++
		}
	}
}

// placesWhere returns the places, starting at from, for which holds is true. It leaves out the objects that are gone or
// could not be read.
func (c *comparison) placesWhere(from int, holds func(place int) bool) (places []int) {
	for place := from; place < len(c.files); place++ {
		if c.unreadable[place] == "" && !c.files[place].isGone && holds(place) {
			places = append(places, place)
		}
	}
	return places
}

func always(int) bool { return true }

// sum adds files to the comparison, and counts and hashes the rows that each route gives for them. It returns the place
// of the first file that it added.
func (c *comparison) sum(ctx context.Context, label string, files []*file) (from int, err error) {
	from = len(c.files)
	c.files = append(c.files, files...)
	c.findings = slices.Grow(c.findings, len(files)*len(c.Routes))[:len(c.files)*len(c.Routes)]
	progress, end := c.check.cluster.Log.BarOf(label, "objects", int64(len(files)*len(c.Routes)))
	defer end()
	for r := range c.Routes {
		s := summing{comparison: c, route: r, progress: progress}
		if err := c.eachBatch(c.Routes[r], c.placesWhere(from, always), func(places []int, batch []rows.File) error {
			return s.read(ctx, places, batch)
		}); err != nil {
			return from, err
		}
	}
	return from, nil
}

// summing is one route's part of sum.
type summing struct {
	*comparison
	route    int
	progress func(int)
	// refused counts how many objects in a row the storage has just refused to give.
	refused int
}

// read sums up one batch. If the batch fails, read splits it in halves until it has found the objects that fail.
func (s *summing) read(ctx context.Context, places []int, batch []rows.File) error {
	const mostRefused = 5
	sums, err := s.check.scanner.Sums(ctx, s.Method, s.Routes[s.route], batch)
	switch half := len(batch) / 2; {
	case err == nil:
		s.refused = 0
	case !clickhouse.Faults(err):
		return err
	case half > 0:
		if err := s.read(ctx, places[:half], batch[:half]); err != nil {
			return err
		}
		return s.read(ctx, places[half:], batch[half:])
	case !clickhouse.Unreadable(err) && s.refused == mostRefused:
		return fmt.Errorf("read the objects: %s", rows.CauseOf(err))
	default:
		if s.unreadable[places[0]] = rows.CauseOf(err); !clickhouse.Unreadable(err) {
			s.refused++
		}
	}
	for i := 0; err == nil && i < len(sums); i++ {
		s.findings[s.owner(places[i], s.route)] = finding{
			expected: int64(sums[i].Rows), hashes: sums[i].Hashes, mayHaveExpired: sums[i].Expired > 0,
		}
		if places[i] < s.compared && sums[i].Rows > 0 {
			s.Widen(&s.keyRange, sums[i].Bounds)
		}
	}
	s.progress(len(batch))
	return nil
}

// findVanished tells an object that gives no row from one that has gone since the listing.
func (c *comparison) findVanished(ctx context.Context) error {
	empty := c.placesWhere(0, func(place int) bool { return c.totalOf(place).Rows == 0 })
	return c.eachBatch(c.Routes[0], empty, func(places []int, batch []rows.File) error {
		exist, err := c.check.scanner.Exist(ctx, batch)
		for i := 0; err == nil && i < len(places); i++ {
			if f := c.files[places[i]]; !exist[i] {
				f.isGone = true
			}
		}
		return err
	})
}

// byPath compares a count and a sum for each file. Only the files that differ are then compared row by row.
func (c *comparison) byPath(ctx context.Context, all []*file) error {
	places := c.placesWhere(0, always)
	stored, err := c.storedSums(ctx, c.keyRange, c.filesAt(places))
	if err != nil {
		return err
	}
	differing := slices.DeleteFunc(places, func(place int) bool {
		want, has := c.totalOf(place), stored[c.Label(c.files[place].File)]
		return want.Rows == has.rows && want.Hashes == has.hashes
	})
	if len(differing) > 0 {
		if err := c.rowByRow(ctx, differing, rows.Range{}, nil); err != nil {
			return err
		}
	}
	unread := slices.DeleteFunc(slices.Clone(all), func(f *file) bool { return !f.isGone })
	for place := range c.unreadable {
		unread = append(unread, c.files[place])
	}
	var files []rows.File
	for _, f := range unread {
		files = append(files, f.File)
	}
	stored, err = c.storedSums(ctx, rows.Range{}, slices.Values(files))
	for _, f := range unread {
		c.underPath[f] = int64(stored[c.Label(f.File)].rows)
	}
	return err
}

// tally is a count of rows and a sum of their fingerprints.
type tally struct{ rows, hashes uint64 }

// storedSums returns what the target has of some files, by their labels.
func (c *comparison) storedSums(ctx context.Context, r rows.Range,
	files iter.Seq[rows.File]) (map[uint64]tally, error) {
	stored := map[uint64]tally{}
	for f := range files {
		stored[c.Label(f)] = tally{}
	}
	if len(stored) == 0 {
		return nil, nil
	}
	return stored, c.check.scanner.StoredSums(ctx, c.Method, r, files, func(s clickhouse.Sum) {
		if before, wanted := stored[s.Label]; wanted {
			stored[s.Label] = tally{before.rows + s.Rows, before.hashes + s.Hashes}
		}
	})
}

// byFingerprints compares the rows of all files as one multiset. If the target has no other rows in the files' range of
// keys, a count and a sum of hashes are enough, and no single rows are compared.
func (c *comparison) byFingerprints(ctx context.Context) error {
	var want, has tally
	places := c.placesWhere(0, func(place int) bool { return c.totalOf(place).Rows > 0 })
	if len(places) == 0 {
		return nil
	}
	for _, place := range places {
		want = tally{want.rows + c.totalOf(place).Rows, want.hashes + c.totalOf(place).Hashes}
	}
	copies, err := c.findCopies(ctx, places)
	if err != nil {
		return err
	}
	if err := c.check.scanner.StoredSums(ctx, c.Method, c.keyRange, nil, func(s clickhouse.Sum) {
		has = tally{has.rows + s.Rows, has.hashes + s.Hashes}
	}); err != nil || (want == has && len(copies) == 0 && !c.check.isSearch()) {
		return err
	}
	return c.rowByRow(ctx, places, c.keyRange, copies)
}

// findCopies looks for objects that were not chosen, but give the same rows as a chosen object. If the rows of one such
// object were lost, the rows of its copy would hide the loss. It reads only a limited number of objects, and only those
// of the same size as a chosen object.
func (c *comparison) findCopies(ctx context.Context, places []int) (copies []int, err error) {
	sizes, totals := map[int64]bool{}, map[tally]bool{}
	var bytes int64
	for _, place := range places {
		total, size := c.totalOf(place), c.files[place].Object.Size
		sizes[size], totals[tally{total.Rows, total.Hashes}], bytes = true, true, bytes+size
	}
	alike := slices.DeleteFunc(slices.Clone(c.check.others.newest), func(f *file) bool {
		return !sizes[f.Object.Size] || !f.isCompared()
	})
	from, err := c.sum(ctx, "read objects of the same size",
		within(alike, max(50, len(places)/10), max(16<<20, bytes/10)))
	copies = c.placesWhere(from, func(place int) bool {
		return totals[tally{c.totalOf(place).Rows, c.totalOf(place).Hashes}]
	})
	return copies, err
}

// within returns as many of the first files as fit into a count and a size. It sorts them for reading.
func within(files []*file, most int, bytes int64) []*file {
	for i, f := range files {
		if bytes -= f.Object.Size; i == most || bytes < 0 {
			files = files[:i]
			break
		}
	}
	return slices.SortedFunc(slices.Values(files), inReadingOrder)
}
