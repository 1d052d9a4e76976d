// Package bucket says what a listing proves about a queue's objects: which are
// gone, and in what order they came.
//
// It may import s3queue, keeper and the base and cluster packages, and knows nothing of plans.
package bucket

import (
	"context"
	"time"

	"github.com/keepermig/keepermig/s3queue"
)

// Object is one entry of a listing.
type Object struct {
	// Bucket is the name that the server gives the bucket. It is empty for a container that is part of an address.
	Bucket string
	Key    string
	Size   int64
	// Modified is zero if the server could not read the store's time.
	Modified time.Time
}

// Path is the object's _path.
func (o Object) Path() string {
	if o.Bucket == "" {
		return o.Key
	}
	return o.Bucket + "/" + o.Key
}

// IsWrittenAfter reports whether the object has grown or been overwritten since it was read. It is false if either time
// is unknown.
func (o Object) IsWrittenAfter(read time.Time) bool {
	const slack = time.Second // the two times are whole seconds of two clocks
	return !read.IsZero() && o.Modified.After(read.Add(slack))
}

// Read is the span from a server's first try at a file until the server had read the file.
type Read struct {
	Key      string
	From, To time.Time
}

// Source is a queue's objects, as one of its tables reaches them.
type Source interface {
	// List streams the objects in key order. It returns nil only if it has visited every object.
	List(ctx context.Context, visit func(Object)) error
	// LookUp asks the store for one key by name. It returns Unknown if the key cannot be asked for in that way.
	LookUp(ctx context.Context, key string) (s3queue.Presence, error)
	// Covers is false for a key that is known to lie outside the table's glob.
	Covers(key string) bool
}

// History is what a queue's servers remember of its reads.
type History struct {
	// Log streams the files that the servers' queue logs showed when the History was made. A server may keep no log.
	Log func(ctx context.Context, visit func(Read)) error
	// FullBatch is the number of files at which a server commits although more are waiting.
	FullBatch int
}
