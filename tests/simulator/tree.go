package simulator

import (
	"math/bits"
	"time"

	"github.com/keepermig/keepermig/s3queue"
)

// keySet holds keys, which are numbers below keyCount.
type keySet uint32

const keyCount = 24

func (s keySet) has(key int) bool { return s&(1<<key) != 0 }

func (s keySet) len() int64 { return int64(bits.OnesCount32(uint32(s))) }

// progress is what a copy must carry over.
type progress struct {
	// readAt holds the timestamp of each tracked file, or zero.
	readAt           [keyCount]int
	failed, retrying keySet
	// watermark is one more than the greatest key that an ordered queue has read.
	watermark int
	pause     *s3queue.Pause
}

func (p progress) tracked() (keys keySet) {
	for key, at := range p.readAt {
		if at != 0 {
			keys |= 1 << key
		}
	}
	return keys
}

type claim struct {
	key   int
	owner *table
	since time.Time
}

// bucketLock is the key of the claim that an ordered table takes even behind a fence.
const bucketLock = keyCount

func (c claim) node() string {
	if c.key == bucketLock {
		return s3queue.BucketsNode + "/0/lock"
	}
	return keyName(c.key)
}

type lock struct {
	holder *process
	lease  time.Duration
}

// tree is a queue's znodes.
type tree struct {
	ensemble, path string

	// open says that the tree has its processing node, and hasStandIn that it has a pause's node in place of that.
	exists, open, hasStandIn bool
	metadata                 string
	tombstone                *s3queue.Tombstone
	hasRegistry              bool
	registry                 s3queue.Registry
	polls                    int64
	claims                   []claim
	progress
	// stale counts per-file nodes under an ordered tree.
	stale int64
	// adjustedBy is the last plan that has left an adjustment.
	adjustedBy string

	hold *s3queue.Hold
	// version is the hold's. It never goes back, as a hold that is made anew has another run's lock.
	version int
	// rootVersion goes up at every lock that is written.
	rootVersion int
	locks       []*lock
	cleanupLock *process
}

const (
	unorderedMetadata = `{"mode":"unordered","format_name":"CSV","columns":"a","after_processing":"keep"}`
	orderedMetadata   = `{"mode":"ordered","format_name":"CSV","columns":"a","after_processing":"keep","buckets":2}`
)

func (t *tree) ordered() bool { return metadataOf[t.metadata].Mode == s3queue.Ordered }

// hasQueue reports whether the queue is on the tree, be it reading or paused.
func (t *tree) hasQueue() bool { return t.open || t.hasStandIn }

func (t *tree) remove() {
	*t = tree{ensemble: t.ensemble, path: t.path, version: t.version + 1, rootVersion: t.rootVersion + 1}
}

func (t *tree) lockOf(p *process) *lock {
	for _, l := range t.locks {
		if l.holder == p {
			return l
		}
	}
	return nil
}

func (t *tree) claimed(key int) bool {
	for _, c := range t.claims {
		if c.key == key || (t.ordered() && c.key != bucketLock) {
			return true
		}
	}
	return false
}

func (t *tree) release(drop func(claim) bool) {
	var kept []claim
	for _, c := range t.claims {
		if !drop(c) {
			kept = append(kept, c)
		}
	}
	t.claims = kept
}

func (t *tree) settled(key int) bool {
	if t.ordered() {
		return key < t.watermark || t.failed.has(key)
	}
	return t.readAt[key] != 0 || t.failed.has(key)
}

// evict removes the oldest tracked file, by its timestamp, if there are too many.
func (t *tree) evict(limit int) {
	if t.cleanupLock != nil || t.tracked().len() <= int64(limit) {
		return
	}
	oldest := -1
	for key, at := range t.readAt {
		if at != 0 && (oldest < 0 || at < t.readAt[oldest]) {
			oldest = key
		}
	}
	t.readAt[oldest] = 0
}
