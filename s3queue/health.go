package s3queue

import (
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
)

// Keys counts some objects, and names the first few.
type Keys struct {
	Count    int64
	Examples []string
	// Partial says that there may be more.
	Partial bool
}

// Size gives the count with its noun.
func (k Keys) Size(noun string) string {
	if k.Partial {
		return "at least " + text.Count(k.Count, noun)
	}
	return text.Count(k.Count, noun)
}

// Add counts one more key, and keeps it as an example if there is room.
func (k *Keys) Add(key string) {
	const mostExamples = 5
	k.Count++
	if len(k.Examples) < mostExamples {
		k.Examples = append(k.Examples, key)
	}
}

func (k Keys) String() string {
	named := strings.Join(k.Examples, ", ")
	if rest := k.Count - int64(len(k.Examples)); rest > 0 {
		return named + " and " + text.Number(rest) + " more"
	}
	return named
}

// CachedKeys are keys in one server's cache.
type CachedKeys struct {
	Host string
	Keys []string
}

// Health is what a queue's bucket and its servers' caches show. It is gathered only for findings.
type Health struct {
	// Listed says that keepermig has listed the bucket, at least in part.
	Listed bool
	// Leftovers are objects that were read and are still in the bucket, although after_processing should remove them.
	Leftovers Keys
	// Rewritten are objects of a queue that removes its objects, which were written after their key was read.
	Rewritten Keys
	// Overwritten were written after their key was read, in the bucket of a queue that keeps its objects.
	Overwritten Keys
	// MoveCollisions are pairs of keys, as in "a/x.csv and b/x.csv", that the queue moves onto one name.
	MoveCollisions Keys
	// LateKeys are objects that arrived with a key under a watermark. Only a full listing of the bucket shows them.
	LateKeys Keys
	// ListsMoved says that the listing shows a key in the directory that objects are moved to.
	ListsMoved bool
	// StaleCaches are the files that each server skips because of its cache, although the tree has no record of them.
	StaleCaches []CachedKeys
	// Heartbeat is when a run of keepermig last showed that it is at work on the tree.
	Heartbeat time.Time
}

// attended reports whether a run was at work on the tree shortly before a time.
func (h Health) attended(at time.Time) bool {
	const allowance = 30 * time.Second // for the difference between Keeper's clock and ours
	return at.Sub(h.Heartbeat) < allowance
}

// SeveredView is a view that depends on a table, although its query selects from another name, as after a RENAME of the
// table.
type SeveredView struct{ Name, Selects string }

// Polling is how long a table waits between two listings. The wait starts at Min, and each listing that finds nothing
// adds Backoff, up to Max.
type Polling struct{ Min, Max, Backoff time.Duration }

// Rest returns the time between two polls once the table has found no file for the time idle.
func (p Polling) Rest(idle time.Duration) time.Duration {
	rest := p.Min
	for waited := rest; waited < idle && rest < p.Max && p.Backoff > 0; waited += rest {
		rest += p.Backoff
	}
	return min(rest, p.Max)
}

// KeepsMarker reports whether a table with these settings keeps its "polling now" marker under the registry all the
// time. A table that waits over five seconds between polls removes its marker while it waits.
func (p Polling) KeepsMarker() bool { return p.Max <= 5*time.Second }
