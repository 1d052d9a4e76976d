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

// Add notes one more.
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
	// Listed says that the bucket was looked into.
	Listed bool
	// Leftovers were read and are still there, although after_processing removes objects.
	Leftovers Keys
	// Rewritten are such objects that were written after their key was read.
	Rewritten Keys
	// Overwritten were written after their key was read, in the bucket of a queue that keeps its objects.
	Overwritten Keys
	// MoveCollisions are pairs of keys, as in "a/x.csv and b/x.csv", that the queue moves onto one name.
	MoveCollisions Keys
	// LateKeys came under a watermark. Only a whole listing shows them.
	LateKeys Keys
	// ListsMoved says that the listing shows a key in the directory that objects are moved to.
	ListsMoved bool
	// StaleCaches hold files that a server passes over although the tree has no record of them.
	StaleCaches []CachedKeys
	// Heartbeat is when a run of keepermig last showed that it is at work on the tree.
	Heartbeat time.Time
}

// attended reports whether a run was at work on the tree shortly before a time.
func (h Health) attended(at time.Time) bool {
	const allowance = 30 * time.Second // for the difference between Keeper's clock and ours
	return at.Sub(h.Heartbeat) < allowance
}

// SeveredView is a view that a table feeds, although its query names another.
type SeveredView struct{ Name, Selects string }

// Polling is how long a table rests between two listings. It starts at Min, and each that finds nothing adds Backoff.
type Polling struct{ Min, Max, Backoff time.Duration }

// Rest is the time between two polls after so long without a file.
func (p Polling) Rest(idle time.Duration) time.Duration {
	rest := p.Min
	for waited := rest; waited < idle && rest < p.Max && p.Backoff > 0; waited += rest {
		rest += p.Backoff
	}
	return min(rest, p.Max)
}

// KeepsMarker reports whether a table that polls so has its marker under the registry all the time.
// One that rests for over five seconds takes its marker away meanwhile.
func (p Polling) KeepsMarker() bool { return p.Max <= 5*time.Second }
