package bucket

import (
	"encoding/binary"
	"time"
)

// Held keeps a listing in memory, in about a dozen bytes for each object. For each key it stores only the part that
// differs from the previous key.
type Held struct {
	data []byte
	// Last is the object that was added last, and Count is the number of objects.
	Last  Object
	Count int
}

// Add takes the next object of the same bucket.
func (h *Held) Add(o Object) {
	shared := 0
	for shared < min(len(o.Key), len(h.Last.Key)) && o.Key[shared] == h.Last.Key[shared] {
		shared++
	}
	for _, number := range []int64{
		int64(shared), int64(len(o.Key) - shared), o.Size, o.Modified.Unix() - h.Last.Modified.Unix(),
	} {
		h.data = binary.AppendVarint(h.data, number)
	}
	h.data, h.Last, h.Count = append(h.data, o.Key[shared:]...), o, h.Count+1
}

// Each visits the objects in the order in which they were added.
func (h *Held) Each(visit func(Object)) {
	o, rest := Object{Bucket: h.Last.Bucket}, h.data
	next := func() int64 {
		number, length := binary.Varint(rest)
		rest = rest[length:]
		return number
	}
	for len(rest) > 0 {
		shared, added := next(), next()
		o.Size, o.Modified = next(), time.Unix(o.Modified.Unix()+next(), 0)
		o.Key, rest = o.Key[:shared]+string(rest[:added]), rest[added:]
		visit(o)
	}
}
