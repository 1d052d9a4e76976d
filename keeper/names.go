package keeper

import (
	"cmp"
	"math"
	"slices"
	"strconv"
)

// Names is a sorted set of child names. A decimal name, which is what large
// directories hold, takes eight bytes.
type Names struct {
	numbers []uint64
	words   []string
}

// NamesOf returns the set of the names that a function adds.
func NamesOf(fill func(add func(name string)) error) (n Names, err error) {
	err = fill(func(name string) { addName(&n, name) })
	n.sort()
	return n, err
}

// Len is the number of names.
func (n Names) Len() int { return len(n.numbers) + len(n.words) }

// At returns the i-th name: the numbers come first, in numeric order.
func (n Names) At(i int) string {
	if i < len(n.numbers) {
		return strconv.FormatUint(n.numbers[i], 10)
	}
	return n.words[i-len(n.numbers)]
}

// Numbers is the subset of decimal names.
func (n Names) Numbers() Names { return Names{numbers: n.numbers} }

// Words is the subset of other names.
func (n Names) Words() Names { return Names{words: n.words} }

// First returns at most count numbers and at most count words.
func (n Names) First(count int) Names {
	return Names{n.numbers[:min(count, len(n.numbers))], n.words[:min(count, len(n.words))]}
}

// Index returns the position of a name, or -1.
func (n Names) Index(name string) int {
	if number, ok := parseNumber(name); ok {
		if i, found := slices.BinarySearch(n.numbers, number); found {
			return i
		}
	} else if i, found := slices.BinarySearch(n.words, name); found {
		return len(n.numbers) + i
	}
	return -1
}

// Filter returns the names whose position keep accepts.
func (n Names) Filter(keep func(i int) bool) Names {
	var out Names
	for i, number := range n.numbers {
		if keep(i) {
			out.numbers = append(out.numbers, number)
		}
	}
	for i, word := range n.words {
		if keep(len(n.numbers) + i) {
			out.words = append(out.words, word)
		}
	}
	return out
}

func addName[T string | []byte](n *Names, name T) {
	if number, ok := parseNumber(name); ok {
		n.numbers = append(n.numbers, number)
	} else {
		n.words = append(n.words, string(name))
	}
}

func (n *Names) sort() {
	slices.Sort(n.numbers)
	slices.Sort(n.words)
}

func (n Names) minus(other Names) Names {
	return Names{sift(nil, n.numbers, other.numbers, false), sift(nil, n.words, other.words, false)}
}

// keepCommon returns the names that are in both sets. It overwrites the memory of n, which must not be used afterwards.
// That saves a copy, since two large listings have mostly the same names.
func (n Names) keepCommon(other Names) Names {
	return Names{sift(n.numbers[:0], n.numbers, other.numbers, true), sift(n.words[:0], n.words, other.words, true)}
}

// sift appends to out the elements of a whose presence in b is as wanted. Both are sorted.
func sift[T cmp.Ordered](out, a, b []T, wanted bool) []T {
	if len(b) == 0 && !wanted {
		return a
	}
	for _, v := range a {
		for len(b) > 0 && b[0] < v {
			b = b[1:]
		}
		if (len(b) > 0 && b[0] == v) == wanted {
			out = append(out, v)
		}
	}
	return out
}

// parseNumber reads a decimal name. It rejects any spelling, such as a leading zero, that formatting the number would
// not give back.
func parseNumber[T string | []byte](name T) (uint64, bool) {
	if len(name) == 0 || len(name) > 20 || (name[0] == '0' && len(name) > 1) {
		return 0, false
	}
	var number uint64
	for i := range len(name) {
		digit := uint64(name[i] - '0')
		if digit > 9 || number > (math.MaxUint64-digit)/10 {
			return 0, false
		}
		number = number*10 + digit
	}
	return number, true
}
