package simulator

import (
	"fmt"
	"slices"
	"time"

	"github.com/keepermig/keepermig/s3queue"
)

// replica is a ClickHouse server.
type replica struct {
	world         *world
	host, address string
	outage
	up      bool
	started time.Time
	macros  map[string]string
	// aux is the ensemble that its config means by that name.
	aux string

	// databaseDetached hides the tables and stops them, until ATTACH DATABASE or a restart.
	databaseDetached bool
	tables           []*table
	placeholders     []string
	// The queue's view stays with the name. strayView is the name that the operator's own reads from.
	hasView           bool
	strayView         string
	strayedOnLiveTree bool

	member

	// inPlan is false for a replica that is left behind, or that has joined before.
	inPlan bool
	// stoppedBy is set while the operator's doing keeps it from reading.
	stoppedBy Cause
}

// table is a queue table.
type table struct {
	on         *replica
	name, uuid string
	keeperPath string
	// altered is a setting that the operator has changed.
	altered bool
	// widened says that it has the definition that an alter brings.
	widened      bool
	deduplicates bool
	hashRing     bool
	// watermark is set for an ordered table, which gives it to a tree that it creates.
	ordered   bool
	watermark int

	attached bool
	location s3queue.Location
	tree     *tree
	paused   bool
	polling  bool
	// skipped holds the files that it could not claim behind a fence, and takes for read.
	skipped keySet
	// byHand says that the operator has attached it, and namedByHand that they have given it the queue's name.
	byHand, namedByHand bool
	batch               *batch
	// linedUp is a file that it has claimed and not begun. It keeps that through a PAUSE.
	linedUp *upload
	ddl     string
}

// batch is the reading of one file. It takes its settings when it starts.
type batch struct {
	upload       *upload
	blocks       int
	deduplicates bool
}

func (r *replica) named(name string) *table {
	for _, t := range r.tables {
		if t.name == name {
			return t
		}
	}
	return nil
}

func (t *table) runs() bool { return t.attached && !t.on.databaseDetached }

// noUUID is that of every table in an Ordinary database.
const noUUID = "00000000-0000-0000-0000-000000000000"

func (t *table) entry() s3queue.Registration {
	if t.uuid == noUUID {
		return s3queue.Registration{Host: t.on.host, Table: database + "." + t.name, Server: t.on.address}
	}
	return s3queue.Registration{Host: t.on.host, Table: t.uuid, Server: t.on.address}
}

func (t *table) hasView() bool {
	return (t.name == queueName && t.on.hasView) || t.name == t.on.strayView
}

func (t *table) readsForStrayView() bool { return t.name == t.on.strayView && t.on.strayedOnLiveTree }

func (w *world) create(r *replica, name, keeperPath string) *table {
	w.tables++
	t := &table{on: r, name: name, uuid: fmt.Sprint("u", w.tables), keeperPath: keeperPath}
	t.deduplicates, t.hashRing, t.ordered = !w.setup.DeduplicationOff, w.setup.HashRing, w.setup.Ordered
	if w.setup.Ordinary {
		t.uuid = noUUID
	}
	r.tables = append(r.tables, t)
	return t
}

// bind works the path out anew, by the name that the table has now.
func (w *world) bind(t *table) {
	server := s3queue.Replica{Macros: t.on.macros, QueuePrefix: "/"}
	t.location = server.Resolve(t.keeperPath, s3queue.Identity{Database: database, Name: t.name, UUID: t.uuid})
	ensemble := t.location.Keeper
	if ensemble == "aux" {
		ensemble = t.on.aux
	}
	t.tree = w.tree(ensemble, t.location.Path)
}

// attach builds the tree, open and empty, if there is none. It leaves a fence as it is.
func (w *world) attach(t *table) {
	w.bind(t)
	q := t.tree
	if q.tombstone != nil {
		w.failf("%s on %s cannot load, since its tree is a tombstone", t.name, t.on.host)
	}
	if !q.exists {
		q.exists, q.open, q.metadata = true, true, t.wants()
		if t.ordered && !w.setup.NoSeeding {
			q.watermark = t.watermark
		}
	}
	q.hasRegistry, q.registry = true, q.registry.With(t.entry())
	t.attached, t.paused, t.skipped = true, false, 0
}

// detach abandons the file of a batch that deduplicates, and finishes that of any other.
func (w *world) detach(t *table, cause Cause) {
	if b := t.batch; b != nil && b.deduplicates && b.blocks > 0 && cause != "" {
		b.upload.twiceBy = cause
	}
	for t.batch != nil && !t.batch.deduplicates {
		w.read(t)
	}
	t.tree.release(func(c claim) bool { return c.owner == t })
	t.attached, t.polling, t.byHand, t.batch, t.linedUp = false, false, false, nil, nil
	if w.setup.OldServer {
		t.tree.registry = t.tree.registry.Without(t.entry())
	}
}

// drop deletes the whole tree if the table was the last in its registry.
func (w *world) drop(t *table, cause Cause) {
	w.detach(t, cause)
	t.on.tables = slices.DeleteFunc(slices.Clone(t.on.tables), func(other *table) bool { return other == t })
	t.tree.registry = t.tree.registry.Without(t.entry())
	left, _ := t.tree.registry.Entries()
	if w.guards.NoPin {
		left = slices.DeleteFunc(left, s3queue.Registration.IsPin)
	}
	if len(left) == 0 {
		t.tree.remove()
	}
}

// kill leaves the claims, which are persistent.
func (w *world) kill(r *replica, downFor time.Duration) {
	if r.up {
		r.sessionEnds = w.now.Add(sessionTimeout)
	}
	r.up, r.downUntil = false, w.now.Add(downFor)
	for _, t := range r.tables {
		if t.batch != nil && t.batch.blocks > 0 {
			t.batch.upload.twiceBy = killedMidFile
		}
		t.batch, t.polling, t.linedUp = nil, false, nil
	}
	for _, q := range w.trees {
		for i, c := range q.claims {
			if c.owner != nil && c.owner.on == r {
				q.claims[i].owner = &table{on: r}
			}
		}
	}
	w.onTheWay = slices.DeleteFunc(w.onTheWay, func(d delivery) bool { return d.runningOn == r })
}

// start attaches every table that was not detached permanently, which ends a PAUSE.
func (w *world) start(r *replica) {
	r.up, r.started, r.databaseDetached = true, w.now, false
	for _, t := range r.tables {
		if t.attached {
			r.world.excuseStartOnLostTree()
			w.attach(t)
		}
	}
}

// work is one step of an attached table. One with no view evicts too.
func (w *world) work(t *table) (busy bool) {
	if w.setup.Limit && w.random.IntN(2) == 0 {
		t.tree.evict(trackedLimit)
	}
	w.forget(t)
	switch {
	case t.batch != nil:
		w.read(t)
		return true
	case t.paused || !t.hasView() || !t.tree.exists:
		return false
	case t.linedUp != nil:
		t.batch, t.linedUp = &batch{upload: t.linedUp, deduplicates: t.deduplicates}, nil
		return true
	}
	w.judgePoll(t)
	if !t.polling {
		t.polling = true
		t.tree.polls++
	}
	w.readMoved(t)
	w.list(t)
	t.polling = t.batch != nil || w.random.IntN(4) != 0
	return t.batch != nil
}

// pause may find the table with its next file claimed. Only where no DETACH comes before the fence does that matter.
func (w *world) pause(t *table) {
	wasPaused := t.paused
	t.paused = true
	if wasPaused || !w.setup.Replicated || !t.tree.open || !t.hasView() || t.linedUp != nil || w.random.IntN(2) == 0 {
		return
	}
	for key, u := range w.bucket.objects[:w.bucket.end] {
		if t.wouldList(u) && !t.tree.settled(key) && !t.tree.claimed(key) {
			t.tree.claims, t.linedUp = append(t.tree.claims, claim{key, t, w.now}), u
			return
		}
	}
}

func (t *table) wouldList(u *upload) bool {
	return u != nil && !u.empty && !t.skipped.has(u.key) && t.definition().glob.matches(u.key)
}

// list starts a batch on the first file that the table can claim.
func (w *world) list(t *table) {
	q := t.tree
	for key, u := range w.bucket.objects[:w.bucket.end] {
		switch {
		case !t.wouldList(u) || q.settled(key) || !w.inRing(t, key):
		case !q.open:
			t.skipped |= 1 << key
			if q.ordered() && !slices.ContainsFunc(q.claims, func(c claim) bool { return c.key == bucketLock }) {
				q.claims = append(q.claims, claim{bucketLock, t, w.now})
			}
		case !q.claimed(key):
			q.claims = append(q.claims, claim{key, t, w.now})
			t.batch = &batch{upload: u, deduplicates: t.deduplicates}
			if t.readsForStrayView() {
				u.lostBy = viewOnLiveTree
			}
			if t.definition().after != keeps && t.name == t.on.strayView && (w.openedByHand || t.readsForStrayView()) {
				u.twiceBy, u.lostBy = viewOnLiveTree, viewOnLiveTree
			}
			if w.openedInCutover && q != w.current {
				u.twiceBy = liftedByHand
			}
			return
		}
		if u != nil && t.skipped.has(key) && t.byHand {
			u.lostBy = attachedByHand
		}
	}
}

// inRing leaves each file to one of the tables that read from a tree.
func (w *world) inRing(t *table, key int) bool {
	if !t.hashRing {
		return true
	}
	place, size := 0, 0
	for _, r := range w.replicas {
		if live := r.named(queueName); live == t {
			place = size
			size++
		} else if r.up && live != nil && live.runs() && live.hasView() && !live.paused && live.tree == t.tree {
			size++
		}
	}
	return size == 0 || key%size == place
}

// read inserts a block or commits the file. With no view the rows are discarded, and the file is committed all the
// same.
func (w *world) read(t *table) {
	b, q := t.batch, t.tree
	u := b.upload
	end := func() {
		q.release(func(c claim) bool { return c.owner == t && c.key == u.key })
		t.batch = nil
	}
	switch {
	case u.bad:
		q.failed |= 1 << u.key
		end()
	case b.blocks == 1 && u.failures > 0:
		u.failures--
		u.failedUnvetted = u.failedUnvetted || !q.retrying.has(u.key)
		q.retrying |= 1 << u.key
		end()
	case b.blocks < len(u.rows):
		w.insert(t, b)
	default:
		w.commit(q, u)
		w.postProcess(t, u)
		if w.setup.Job == Replay { // its cache matters only there
			t.skipped |= 1 << u.key
		}
		end()
	}
}

func (w *world) insert(t *table, b *batch) {
	u, block := b.upload, b.blocks
	b.blocks++
	switch {
	case t.readsForStrayView():
		u.lostBy = viewOnLiveTree
	case t.name != queueName || !t.on.hasView:
	case w.setup.Retries && b.deduplicates && u.tokens[block]:
	default:
		u.rows[block]++
		u.tokens[block] = u.tokens[block] || b.deduplicates
		if u.rows[block] > 1 && w.setup.NoPause && u.failedUnvetted {
			u.twiceBy = failedInTheDrain
		}
	}
}

func (w *world) commit(q *tree, u *upload) {
	q.retrying &^= 1 << u.key
	if q == w.current {
		w.bucket.reads++
		u.readAt, u.committed = w.bucket.reads, w.now
	}
	if q.ordered() {
		q.watermark = max(q.watermark, u.key+1)
	} else {
		q.readAt[u.key] = max(1, w.bucket.reads)
	}
	if w.setup.Limit {
		w.bucket.expire()
	}
	if w.setup.Deletes {
		w.bucket.objects[u.key] = nil
	}
}
