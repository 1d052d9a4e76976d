package keyset

import (
	"fmt"
	"testing"
)

func TestStoredSetHasItsTextsAndNoOthers(t *testing.T) {
	const size = 10_000
	var s Set
	for i := range size {
		s.Add(fmt.Sprint("in/", 2*i))
	}
	stored := Read(s.Bytes())
	for i := range 2 * size {
		if key := fmt.Sprint("in/", i); stored.Has(key) != (i%2 == 0) {
			t.Fatalf("Has(%s) is %t", key, stored.Has(key))
		}
	}
	if Read([]byte{0xff}).Has("") {
		t.Error("a set that is cut short has a text")
	}
}
