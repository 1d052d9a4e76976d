package bucket

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// Arrivals gathers what is known of the order in which a queue's keys came. Two clocks tell of that, and each can
// hide a late key. An object's own time is when its upload began, which for a multipart upload can be minutes before
// it appears. The time of reading shows when it appeared, but a backlog is read in key order however it came.
type Arrivals struct {
	// Forgotten says that the tree once tracked files which it no longer tracks.
	Forgotten bool

	listed       period
	newestListed string
	worst        lateness
	unsorted     bool

	seconds map[int64]*second
	// undated counts the files read whose objects' times are not known.
	undated  int
	caughtUp period
}

// lateness is how long after a greater key a key came.
type lateness struct {
	key, greater string
	by           time.Duration
}

func (l *lateness) note(key, greater string, by time.Duration) {
	if by > l.by {
		*l = lateness{key, greater, by}
	}
}

type period struct{ first, last time.Time }

func (p *period) add(at time.Time) {
	if p.first.IsZero() || at.Before(p.first) {
		p.first = at
	}
	if at.After(p.last) {
		p.last = at
	}
}

func (p period) length() time.Duration { return p.last.Sub(p.first) }

// keyRange is the least and the greatest of some keys. It is empty while greatest is "".
type keyRange struct{ least, greatest string }

func (r *keyRange) add(key string) {
	r.least, r.greatest = min(cmp.Or(r.least, key), key), max(r.greatest, key)
}

// second is the files whose reading began within one second.
type second struct {
	keys      keyRange
	busyUntil int64
}

// Listed notes an object of the listing. The objects must come in key order.
func (a *Arrivals) Listed(o Object) {
	if o.Modified.After(a.listed.last) {
		a.newestListed = o.Key
	}
	a.listed.add(o.Modified)
	a.unsorted = s3queue.ListsUnsorted(o.Bucket)
	a.worst.note(a.newestListed, o.Key, a.listed.last.Sub(o.Modified))
}

// Read notes a file that was read. dated says that the file's object was passed to Listed, so its time is known.
func (a *Arrivals) Read(read Read, dated bool) {
	if !dated {
		a.undated++
	}
	at := read.From.Unix()
	if at <= 0 {
		return
	}
	if a.seconds == nil {
		a.seconds = map[int64]*second{}
	}
	if a.seconds[at] == nil {
		a.seconds[at] = &second{}
	}
	s := a.seconds[at]
	s.keys.add(read.Key)
	s.busyUntil = max(s.busyUntil, read.To.Unix())
}

// CaughtUp notes a moment at which no more files were waiting.
func (a *Arrivals) CaughtUp(at time.Time) { a.caughtUp.add(at) }

// Disorder looks for a key that came more than the limit after a greater one.
func (a *Arrivals) Disorder(limit time.Duration) s3queue.Observation {
	const keep = "Keep the queue unordered; or, if no key can arrive that late again, raise --max-disorder"
	times := slices.Sorted(maps.Keys(a.seconds))
	switch read := a.readLate(times); {
	case a.unsorted:
		return s3queue.Seen("Keep the queue unordered", "%s", s3queue.UnsortedListing)
	case a.worst.by > limit:
		return s3queue.Seen(keep,
			"%s arrived %s after a key that sorts above it, %s. Ordered mode would never read such an object",
			a.worst.key, a.worst.by, a.worst.greater)
	case read.by > limit:
		return s3queue.Seen(keep,
			"%s was read %s after a key that sorts above it, %s. Ordered mode would never read such an object",
			read.key, read.by, read.greater)
	case a.undated == 0 && (!a.Forgotten || !a.listed.first.IsZero()):
		return s3queue.RuledOut(
			"every tracked object is still listed, and no key came more than %s after a greater one", limit)
	case a.listed.length() > limit || a.caughtUp.length() > limit || a.longestRest(times) > max(limit, time.Second):
		return s3queue.RuledOut(
			"no key came more than %s after a greater one, by the listed objects' times and by when "+
				"the queue read %s that are gone", limit, text.Count(a.undated, "file"))
	}
	return s3queue.Unseen(
		"For more history, let the queue run and keep up for longer than --max-disorder, with s3queue_log on "+
			"or with after_processing = 'keep'. If you know that keys only rise, pass --vouch-for-order",
		"the order in which the keys arrived cannot be established. "+
			"The queue has read objects that are no longer listed, "+
			"and nothing shows that it kept up for over %s. The order of reading is no proof, since a backlog is "+
			"read in key order however it arrived", limit)
}

// readLate finds the key that was read longest after a greater one.
func (a *Arrivals) readLate(times []int64) (worst lateness) {
	// greatest holds the greatest key read up to each second. It is therefore sorted, and can be searched.
	var greatest []string
	soFar := ""
	for _, at := range times {
		keys := a.seconds[at].keys
		if i := sort.Search(len(greatest), func(i int) bool { return greatest[i] > keys.least }); i < len(greatest) {
			worst.note(keys.least, greatest[i], time.Duration(at-times[i])*time.Second)
		}
		soFar = max(soFar, keys.greatest)
		greatest = append(greatest, soFar)
	}
	return worst
}

// longestRest is the longest time between two reads.
func (a *Arrivals) longestRest(times []int64) time.Duration {
	var longest, busyUntil int64
	for i, at := range times {
		if i > 0 {
			longest = max(longest, at-busyUntil)
		}
		busyUntil = max(busyUntil, at, a.seconds[at].busyUntil)
	}
	return time.Duration(longest) * time.Second
}
