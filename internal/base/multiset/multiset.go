// Package multiset compares the rows that some owners should have put into a table with the rows that are there.
// A row is a 64-bit fingerprint, and equal rows count as often as they occur. The fingerprints go through temporary
// files, so the memory needed does not grow with the rows.
//
// It imports nothing of keepermig.
package multiset

import (
	"cmp"
	"slices"
)

const (
	rowsPerPart, mostParts = 50_000, 200
	// sieveBits is the size of the bit set that keeps most rows of other sources out of the files.
	sieveBits = 26
)

// Role says what is known of an owner beforehand.
type Role uint8

// The roles.
const (
	// Required rows should all be there.
	Required Role = iota
	// Optional rows may or may not have arrived yet.
	Optional
	// Lacking rows are required, and their owner is known to have lost some. A loss is attributed to such an owner
	// first.
	Lacking
)

// Comparison compares expected rows with a table's rows. Make every call of Expect before any call of Found or Witness.
type Comparison struct {
	parts []*spool
	sieve []uint64
}

// New returns a comparison for about so many expected rows. It must be closed.
func New(rows int64) (*Comparison, error) {
	c := &Comparison{sieve: make([]uint64, 1<<sieveBits/64)}
	for range min(rows/rowsPerPart+1, mostParts) {
		part, err := newSpool()
		if err != nil {
			c.Close()
			return nil, err
		}
		c.parts = append(c.parts, part)
	}
	return c, nil
}

// Close removes the files.
func (c *Comparison) Close() {
	for _, part := range c.parts {
		part.close()
	}
}

func (c *Comparison) add(r record) {
	bit := r.hash >> (64 - sieveBits)
	if r.kind == expected {
		c.sieve[bit/64] |= 1 << (bit % 64)
	}
	if c.sieve[bit/64]&(1<<(bit%64)) != 0 {
		c.parts[uint32(r.hash)%uint32(len(c.parts))].add(r)
	}
}

// Expect adds a row of an owner that is being checked. Owners count from zero.
func (c *Comparison) Expect(owner int, hash uint64) { c.add(record{hash, uint32(owner), expected}) }

// Witness adds a row of an owner that is not being checked. It counts only if it equals an expected row.
func (c *Comparison) Witness(owner int, hash uint64) { c.add(record{hash, uint32(owner), witnessed}) }

// Found adds a row of the table. It counts only if it equals an expected row.
func (c *Comparison) Found(hash uint64) { c.add(record{hash, 0, found}) }

// count is what is known of the equal rows of one fingerprint.
type count struct {
	hash                      uint64
	required, optional, found int64
	// owner is the first owner that has the row, and isShared says that other owners have it too.
	owner    uint32
	isShared bool
}

func (c count) missing() int64 { return max(0, c.required-c.found) }

func (c count) extra() int64 { return max(0, c.found-c.required-c.optional) }

// table counts the rows of one part at a time.
type table struct {
	counts []count
	places map[uint64]int32
}

// load replaces what the table has by a part's rows.
func (t *table) load(part *spool, roles []Role) error {
	if t.places == nil {
		t.places = map[uint64]int32{}
	}
	clear(t.places)
	t.counts = t.counts[:0]
	return part.each(func(r record) {
		place, known := t.places[r.hash]
		switch {
		case !known && r.kind != expected:
			return
		case !known:
			place, t.counts = int32(len(t.counts)), append(t.counts, count{hash: r.hash, owner: r.owner})
			t.places[r.hash] = place
		}
		c := &t.counts[place]
		switch {
		case r.kind == found:
			c.found++
		case roles[r.owner] == Optional:
			c.optional++
		default:
			c.required++
		}
		c.isShared = c.isShared || (r.kind != found && r.owner != c.owner)
	})
}

// share is how many of some equal rows one owner has.
type share struct {
	owner uint32
	rows  int64
}

// eachDisputed visits the fingerprints that several owners share, and of which the table has too few or too many.
func (t *table) eachDisputed(part *spool, visit func(count, []share)) error {
	shares := map[uint64]map[uint32]int64{}
	for _, c := range t.counts {
		if c.isShared && c.missing()+c.extra() > 0 {
			shares[c.hash] = map[uint32]int64{}
		}
	}
	if len(shares) == 0 {
		return nil
	}
	err := part.each(func(r record) {
		if byOwner := shares[r.hash]; byOwner != nil && r.kind != found {
			byOwner[r.owner]++
		}
	})
	for hash, byOwner := range shares {
		var all []share
		for owner, rows := range byOwner {
			all = append(all, share{owner, rows})
		}
		slices.SortFunc(all, func(a, b share) int { return cmp.Compare(a.owner, b.owner) })
		visit(t.counts[t.places[hash]], all)
	}
	return err
}
