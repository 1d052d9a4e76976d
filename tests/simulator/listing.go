package simulator

import (
	"context"
	"time"

	store "github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

const maxDisorder = 2 * time.Second

// listing is the bucket as one listing shows it, with a flaw or none.
type listing struct {
	*world
	flaw FaultKind
}

func (l listing) shows(key int) bool {
	switch l.flaw {
	case ListsNothing:
		return false
	case ListingCut:
		return key < l.bucket.end/2
	case ListingLags:
		return l.bucket.objects[key].readAt < l.bucket.reads
	}
	return true
}

// List implements bucket.Source.
func (l listing) List(_ context.Context, visit func(store.Object)) error {
	for key, u := range l.bucket.objects {
		switch {
		case u == nil:
		case l.shows(key) && u.empty:
			visit(store.Object{Key: keyName(key), Modified: u.came})
		case l.shows(key):
			visit(store.Object{Key: keyName(key), Size: 1, Modified: u.came})
		case l.setup.NoLookUp && l.flaw != ListsNothing:
			u.twiceBy, u.lostBy = storeLied, storeLied
		}
	}
	return nil
}

// LookUp implements bucket.Source.
func (l listing) LookUp(_ context.Context, key string) (s3queue.Presence, error) {
	switch {
	case l.setup.NoLookUp || l.guards.NoLookUp:
		return s3queue.Unknown, nil
	case l.bucket.objects[keyOf(key)] != nil:
		return s3queue.Present, nil
	}
	return s3queue.Absent, nil
}

// Covers implements bucket.Source.
func (l listing) Covers(string) bool { return true }

// sweep lists the bucket, and returns the tracked keys that it lacks.
func (l listing) sweep(t *tree) (sweep store.Sweep, missing keySet, omission s3queue.Observation) {
	missing = t.tracked()
	_ = l.List(context.Background(), func(o store.Object) {
		state, key := store.Unread, keyOf(o.Key)
		missing &^= 1 << key
		if t.readAt[key] != 0 {
			state = store.Tracked
		} else if t.failed.has(key) {
			state = store.Failed
		}
		sweep.Add(o, state)
	})
	census := store.Census{Tracked: int(t.tracked().len()), Shown: int(t.tracked().len() - missing.len())}
	for _, u := range l.bucket.uploads {
		if missing.has(u.key) {
			census.Miss(s3queue.File{Key: keyName(u.key), Time: u.committed})
		}
	}
	omission, _ = census.Omission(context.Background(), l)
	if l.guards.TrustsListing {
		omission = s3queue.RuledOut("it was not listed")
	}
	return sweep, missing, omission
}

func (l listing) frontier(t *tree, withHistory bool) protocol.Frontier {
	sweep, missing, omission := l.sweep(t)
	if omission.Presence == s3queue.Unknown && l.setup.Deletes {
		omission = s3queue.RuledOut("the queue removes each object that it has read")
	}
	for _, u := range l.bucket.uploads {
		if withHistory && t.readAt[u.key] != 0 && !l.guards.NoHistory {
			sweep.Arrivals.Read(store.Read{Key: keyName(u.key), From: u.committed, To: u.committed},
				!missing.has(u.key))
		}
	}
	return protocol.Frontier{
		Watermark: sweep.Watermark, Gaps: sweep.Gaps, Examples: sweep.Examples(),
		Omission: omission, Disorder: sweep.Arrivals.Disorder(maxDisorder),
	}
}

// nextListing has the flaw that a fault has left for it, and uses that up.
func (p *process) nextListing() listing {
	l := listing{p.world, p.flaw}
	p.flaw = ""
	return l
}
