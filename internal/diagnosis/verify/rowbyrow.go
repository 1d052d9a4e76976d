package verify

import (
	"context"
	"slices"

	"github.com/keepermig/keepermig/internal/base/keyset"
	"github.com/keepermig/keepermig/internal/base/multiset"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/rows"
	"github.com/keepermig/keepermig/internal/cluster/tree"
)

// The most that is read of other objects, in order to explain a difference.
const mostWitnesses, mostWitnessBytes = 2000, 1_000_000_000

// mostShortfalls is the most missing rows of partly loaded files that one pass of a repair lists. The next pass lists
// more.
const mostShortfalls = 1_000_000

// matching pairs each row of some files with a row of the target.
type matching struct {
	*comparison
	set *multiset.Comparison
	// isWitnessed holds the places of the other files whose rows are in the set.
	isWitnessed map[int]bool
}

// rowByRow compares the files at some places with the target's rows in a range.
func (c *comparison) rowByRow(ctx context.Context, places []int, r rows.Range, witnesses []int) error {
	var expected int64
	for _, place := range places {
		expected += int64(c.totalOf(place).Rows)
	}
	set, err := multiset.New(expected)
	if err != nil {
		return err
	}
	defer set.Close()
	m := matching{comparison: c, set: set, isWitnessed: map[int]bool{}}
	if err := m.read(ctx, "match the rows of "+c.Name, places, set.Expect); err != nil {
		return err
	}
	if err := m.readTarget(ctx, places, r); err != nil {
		return err
	}
	result, err := m.settle(ctx, witnesses)
	needsOthers := slices.ContainsFunc(c.findings, finding.differs) || c.check.isSearch()
	if err == nil && c.PathColumn == "" && !c.check.isControl && needsOthers {
		result, err = m.settleWithOthers(ctx)
	}
	if err != nil {
		return err
	}
	for i := 0; c.PathColumn != "" && i < len(places); i++ {
		f := c.files[places[i]]
		c.foreign[f] = c.underPath[f]
		for r, found := range c.findingsOf(places[i]) {
			c.foreign[f] -= found.expected - found.Missing + result.Owners[c.owner(places[i], r)].Extra
		}
	}
	if c.check.Repairing == nil {
		return nil
	}
	return m.keepShortfalls(result)
}

// labelOf is mixed into each fingerprint, so that with a PathColumn no two files have equal rows.
func (m matching) labelOf(place int) uint64 {
	if m.PathColumn == "" {
		return 0
	}
	return m.Label(m.files[place].File)
}

// read puts the rows of some files into the set. It marks a file as unsteady if its rows differ from those of the first
// reading.
func (m matching) read(ctx context.Context, label string, places []int, add func(owner int, hash uint64)) error {
	progress, end := m.check.cluster.Log.BarOf(label, "objects", int64(len(places)*len(m.Routes)))
	defer end()
	for r, route := range m.Routes {
		if err := m.eachBatch(route, places, func(places []int, batch []rows.File) error {
			again, labels := make([]tally, len(batch)), make([]uint64, len(batch))
			for i, place := range places {
				labels[i] = m.labelOf(place)
			}
			err := m.check.scanner.Fingerprints(ctx, m.Method, route, batch, func(i int, hash uint64) {
				again[i] = tally{again[i].rows + 1, again[i].hashes + hash}
				add(m.owner(places[i], r), hash^labels[i])
			})
			for i, place := range places {
				f := &m.findings[m.owner(place, r)]
				f.isUnsteady = again[i] != tally{uint64(f.expected), f.hashes}
			}
			progress(len(batch))
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

func (m matching) readTarget(ctx context.Context, places []int, r rows.Range) error {
	byLabel := map[uint64]*file{}
	for _, place := range places {
		byLabel[m.labelOf(place)] = m.files[place]
	}
	return m.check.scanner.StoredFingerprints(ctx, m.Method, r, m.filesAt(places), func(label, hash uint64) {
		if m.set.Found(hash ^ label); m.PathColumn != "" && byLabel[label] != nil {
			m.underPath[byLabel[label]]++
		}
	})
}

func (m matching) roles() []multiset.Role {
	roles := make([]multiset.Role, len(m.findings))
	for place, f := range m.files {
		for r, route := range m.Routes {
			switch repairing := m.check.Repairing; {
			case f.standing.IsUnread() || f.isSkipped:
				roles[m.owner(place, r)] = multiset.Optional
			case repairing != nil && repairing.Holes.Has(HoleID(route, f.Key)):
				roles[m.owner(place, r)] = multiset.Lacking
			case f.standing == tree.GivenUp && (place >= m.compared || repairing != nil):
				roles[m.owner(place, r)] = multiset.Optional
			}
		}
	}
	return roles
}

// settle adds some witnesses, and gives each compared file its balance.
func (m matching) settle(ctx context.Context, witnesses []int) (multiset.Result, error) {
	for _, place := range witnesses {
		m.isWitnessed[place] = true
	}
	if err := m.read(ctx, "match the rows of other objects", witnesses, m.set.Witness); err != nil {
		return multiset.Result{}, err
	}
	result, err := m.set.Settle(m.roles())
	for owner, balance := range result.Owners {
		// A repair leaves repeated rows alone.
		if m.check.Repairing != nil {
			balance.Extra, balance.MayRepeat = 0, false
		}
		m.findings[owner].Balance = balance
	}
	return result, err
}

// settleWithOthers checks whether the rows of objects that were not compared explain a difference. It lists those
// objects after the target was read, so that it misses no object whose rows the target had.
func (m matching) settleWithOthers(ctx context.Context) (multiset.Result, error) {
	total, err := m.check.scanner.StoredRows(ctx, m.Target)
	if err != nil {
		return multiset.Result{}, err
	}
	var isRead keyset.Set
	for _, f := range m.files {
		isRead.Add(f.Object.Path())
	}
	others, err := m.check.listOthers(ctx, func(o bucket.Object) bool { return isRead.Has(o.Path()) })
	if err != nil {
		return multiset.Result{}, err
	}
	witnesses := within(others.newest, mostWitnesses, mostWitnessBytes)
	if _, err := m.sum(ctx, "read other objects", witnesses); err != nil {
		return multiset.Result{}, err
	}
	result, err := m.settle(ctx, m.placesWhere(m.compared, func(place int) bool {
		return !m.isWitnessed[place] && m.totalOf(place).Rows > 0
	}))
	m.mayHaveTwins = len(witnesses) < others.count || m.check.hasLostObjects
	m.isExplained = result.Explained >= total
	return result, err
}

// lackingTwin names a file that was not chosen, and that lacks a row which some other file lacks too.
func (c *comparison) lackingTwin() (key string) {
	for place := c.compared; place < len(c.files); place++ {
		if slices.ContainsFunc(c.findingsOf(place), func(f finding) bool { return f.SharesMissing && f.Missing > 0 }) {
			return c.files[place].Key
		}
	}
	return ""
}

func (m matching) keepShortfalls(result multiset.Result) error {
	m.shortfalls = map[int][]multiset.Shortfall{}
	roles, kept := m.roles(), 0
	return m.set.Shortfalls(roles, result, func(s multiset.Shortfall) {
		if f := m.findings[s.Owner]; roles[s.Owner] == multiset.Lacking && f.Missing < f.expected &&
			kept < mostShortfalls {
			s.Hash ^= m.labelOf(s.Owner / len(m.Routes))
			m.shortfalls[s.Owner], kept = append(m.shortfalls[s.Owner], s), kept+1
		}
	})
}
