package simulator

import (
	"fmt"
	"time"
)

// Cause is a way in which a server or the operator breaks the promise by itself.
// docs/recovering.md lists each.
type Cause string

// The causes. Nothing else excuses a row or a stop.
const (
	killedMidFile     Cause = "a replica was killed in the middle of the file"
	stoppedMidFile    Cause = "the operator detached or dropped the queue in the middle of the file"
	viewTakenAway     Cause = "the operator took the view from a table that was reading"
	viewOnLiveTree    Cause = "the operator put a view on the waiting table while its tree was open"
	attachedByHand    Cause = "the operator attached a table by hand in a cutover"
	liftedByHand      Cause = "the operator lifted a fence by hand in a cutover"
	failedInTheDrain  Cause = "the file failed while a server without PAUSE was being drained"
	underWatermark    Cause = "the key came, or failed, under a watermark"
	storeLied         Cause = "the store left the object out of a listing, and no key could be asked for by name"
	cameAfterListing  Cause = "the object came between the last listing of an alter or a rollback and its stop"
	startedOnLostTree Cause = "a table was started while its tree was lost"
	operatorStopped   Cause = "the operator stopped it"
)

// upload is one object. Its rows come in two blocks.
type upload struct {
	key int
	// empty has no bytes, so no queue reads or tracks it.
	empty bool
	// skipped says that a plan has marked it as done.
	skipped         bool
	came, committed time.Time
	// bad fails for good, with no row; failures counts the tries that will fail between the blocks.
	bad      bool
	failures int
	// rows counts the arrivals of each block, and tokens is what a target that deduplicates has seen.
	rows   [2]int
	tokens [2]bool
	readAt int
	// failedUnvetted says that it failed after keepermig had last looked for such files.
	failedUnvetted  bool
	twiceBy, lostBy Cause
}

type bucket struct {
	objects [keyCount]*upload
	uploads []*upload
	// next counts the keys that the writer has used, and end is one more than the greatest.
	next, end int
	reads     int
	// moved holds the objects that a queue has put in another folder.
	moved []*upload
	// judged counts the uploads that came before the last listing of an alter or a rollback.
	judged int
	// sound says that no new object fails.
	sound bool
}

const trackedLimit = 4

func keyName(key int) string { return fmt.Sprintf("k%02d", key) }

func keyOf(name string) int { return number(name[1:]) }

// upload adds an object under the next key. With a limit it prefers one that has been evicted.
func (w *world) upload() *upload {
	b, key := &w.bucket, -1
	for old := 0; w.setup.Limit && old < b.next && key < 0; old++ {
		if b.objects[old] == nil && !w.current.settled(old) {
			key = old
		}
	}
	if key < 0 {
		key = w.setup.nthKey(b.next)
		if key >= keyCount {
			return nil
		}
		b.next++
	}
	return w.put(key)
}

// lateKey is left free in a conversion, for an object that comes out of order.
const lateKey = 0

// nthKey rises, unless the writer takes turns between two prefixes.
func (s Setup) nthKey(n int) int {
	const run, upper = 5, 12
	switch {
	case s.Job != Convert:
		return n
	case !s.Disorder:
		return lateKey + 1 + n
	case n >= 4*run:
		return keyCount
	case n/run%2 == 0:
		return upper + n/(2*run)*run + n%run
	}
	return lateKey + 1 + n/(2*run)*run + n%run
}

func (w *world) put(key int) *upload {
	b, u := &w.bucket, &upload{key: key, came: w.now}
	if w.setup.Retries && !b.sound && w.random.IntN(3) == 0 {
		u.failures = 1 + w.random.IntN(4)
	}
	if w.setup.Vouched && w.setup.Disorder {
		u.lostBy = underWatermark
	}
	b.objects[key], b.uploads, b.end = u, append(b.uploads, u), max(b.end, key+1)
	return u
}

// expire is a lifecycle rule that removes each object before a server would evict its node.
func (b *bucket) expire() {
	for key, u := range b.objects {
		if u != nil && u.readAt != 0 && u.readAt <= b.reads-trackedLimit+1 {
			b.objects[key] = nil
		}
	}
}

// passedUnread holds the keys whose retry counter is their only record.
func (w *world) passedUnread(t *tree) (keys keySet) {
	for i := 0; t.ordered() && t.retrying != 0 && i < len(w.bucket.uploads); i++ {
		if u := w.bucket.uploads[i]; u.key < t.watermark && u.committed.IsZero() {
			keys |= 1 << u.key
		}
	}
	return keys & t.retrying
}
