// Package keyset holds many texts in about four bytes each, so that a plan file can name a million objects. A set can
// tell whether it contains a text, but cannot list its texts.
//
// It imports nothing of keepermig.
package keyset

import (
	"encoding/binary"
	"slices"

	"github.com/dchest/siphash"
)

// hashBits is the size of a hash. In a set of a million texts, the odds that another text is mistaken for a member are
// about one in three hundred million.
const hashBits = 48

// Set is the hashes of some texts. The zero value is empty.
type Set struct {
	hashes []uint64
	sorted bool
}

func hash(text string) uint64 { return siphash.Hash(0, 0, []byte(text)) >> (64 - hashBits) }

// Add puts a text in.
func (s *Set) Add(text string) { s.hashes, s.sorted = append(s.hashes, hash(text)), false }

func (s *Set) sort() {
	if !s.sorted {
		slices.Sort(s.hashes)
		s.sorted = true
	}
}

// Has reports whether the text was put in.
func (s *Set) Has(text string) bool {
	s.sort()
	_, found := slices.BinarySearch(s.hashes, hash(text))
	return found
}

// Bytes is the set as a plan stores it: the gaps between the sorted hashes, as varints.
func (s *Set) Bytes() (data []byte) {
	s.sort()
	var last uint64
	for _, h := range s.hashes {
		data, last = binary.AppendUvarint(data, h-last), h
	}
	return data
}

// Read returns the union of some sets that Bytes has encoded. If one is cut short, Read takes the part that is intact.
func Read(sets ...[]byte) *Set {
	s := &Set{}
	for _, data := range sets {
		var last uint64
		for gap, size := binary.Uvarint(data); size > 0; gap, size = binary.Uvarint(data) {
			last += gap
			s.hashes, data = append(s.hashes, last), data[size:]
		}
	}
	return s
}
