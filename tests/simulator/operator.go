package simulator

import (
	"slices"
	"time"

	"github.com/keepermig/keepermig/s3queue"
)

// Deed is something that the operator does between two runs.
type Deed string

// The deeds. The waiting table is the one under the spare name: the successor, or the parked one.
const (
	Waits             Deed = "waits"
	EndsOutages       Deed = "ends-outages"
	ViewsWaiting      Deed = "puts-view-on-waiting-table"
	QueriesWaiting    Deed = "queries-waiting-table"
	DropsWaiting      Deed = "drops-waiting-table"
	DetachesWaiting   Deed = "detaches-waiting-table"
	AltersWaiting     Deed = "alters-waiting-table"
	OpensCopy         Deed = "opens-copy"
	AttachesQueue     Deed = "attaches-queue"
	DetachesQueue     Deed = "detaches-queue"
	DropsQueue        Deed = "drops-queue"
	AltersQueue       Deed = "alters-queue"
	DropsView         Deed = "drops-view"
	Exchanges         Deed = "exchanges-tables"
	ChangesMacro      Deed = "changes-macro"
	RepointsAuxiliary Deed = "repoints-auxiliary"
	RestartsReplica   Deed = "restarts-replica"
	DetachesDatabase  Deed = "detaches-database"
	AttachesDatabase  Deed = "attaches-database"
	UploadsLateKey    Deed = "uploads-late-key"
	PausesQueue       Deed = "pauses-queue"
)

var deeds = []Deed{
	Waits, EndsOutages, ViewsWaiting, QueriesWaiting, DropsWaiting, DetachesWaiting, AltersWaiting, OpensCopy,
	AttachesQueue,
	DetachesQueue, DropsQueue, AltersQueue, DropsView, Exchanges, ChangesMacro, RepointsAuxiliary, RestartsReplica,
	DetachesDatabase, AttachesDatabase, UploadsLateKey, PausesQueue,
}

// meddle does a deed on a replica if it can be done there, and reports whether it could.
func (w *world) meddle(deed Deed, r *replica) bool {
	switch deed {
	case Waits:
		for range 8 {
			w.pass(time.Second)
		}
		return true
	case EndsOutages:
		w.endOutages(false)
		return true
	case UploadsLateKey:
		return w.uploadLateKey()
	case PausesQueue:
		return w.pausesAsGuest()
	case AttachesDatabase:
		return slices.ContainsFunc(w.replicas, w.attachDatabase)
	}
	// The operator is no faster than a statement that is on its way.
	if !r.up || r.databaseDetached || len(w.onTheWay) > 0 {
		return false
	}
	if deed == DetachesDatabase && (r.inPlan || w.setup.hidesOwner()) {
		w.detachDatabase(r)
		if r.inPlan {
			r.stoppedBy = operatorStopped
		}
		return true
	}
	if !r.inPlan {
		return false
	}
	var spare string
	if len(w.job().Tables) > 0 {
		spare = w.job().Tables[0].Spare
	}
	if waiting := r.named(spare); waiting != nil && w.meddleWithWaiting(deed, waiting) {
		return true
	}
	live := r.named(queueName)
	return live != nil && (w.meddleWithQueue(deed, live) || w.meddleWithServer(deed, live))
}

func (w *world) uploadLateKey() bool {
	if w.setup.Job != Convert || slices.ContainsFunc(w.bucket.uploads, func(u *upload) bool {
		return u.key == lateKey
	}) {
		return false
	}
	if u := w.put(lateKey); w.current.ordered() {
		u.lostBy = underWatermark
	}
	return true
}

func (w *world) attachByHand(t *table) bool {
	if t.attached {
		return true
	}
	// Whoever attaches a table on another tree than its own has it read the bucket again, with or without us.
	own := t.tree
	w.bind(t)
	if t.tree != own || !own.exists || w.attachIfKeeperAnswers(t) != nil {
		t.tree = own
		return false
	}
	t.byHand = true
	return true
}

func (w *world) meddleWithWaiting(deed Deed, t *table) bool {
	r, live := t.on, t.on.named(queueName)
	switch {
	case deed == DetachesWaiting && t.attached:
		w.detach(t, stoppedMidFile)
	case deed == QueriesWaiting && t.attached && !t.tree.open:
		w.list(t)
	case deed == ViewsWaiting && w.attachByHand(t):
		r.strayView, r.strayedOnLiveTree = t.name, t.tree.open && (t.tree == w.current || t.removesObjects())
	case deed == AltersWaiting && !w.setup.OldServer && t.attached && !t.tree.open && t.tree != w.current:
		t.deduplicates = false
	case deed == OpensCopy && t.tree == w.target() && w.source().open && t.tree.pause == nil &&
		!w.source().stopping() && w.job().Copies() &&
		r.strayView == "":
		t.tree.open, w.openedByHand, w.openedInCutover = true, true, w.openedInCutover || t.tree.stopping()
	case deed == DropsWaiting && w.mayDropWaiting(t) && w.attachByHand(t):
		w.drop(t, stoppedMidFile)
		r.strayView = ""
	case deed == Exchanges && t.attached && !t.tree.open && w.inFinishedCutover(t) && live != nil && live.attached &&
		r.strayView == "":
		w.takeView(live)
		r.stoppedBy, t.namedByHand = operatorStopped, true
		_ = r.exchange(t.name)
	default:
		return false
	}
	return true
}

// mayDropWaiting leaves out the only table that could take the queue over, unless it can be made again.
func (w *world) mayDropWaiting(t *table) bool {
	remade := w.job().Conversion == nil && t.uuid != w.plannedUUID(t.on)
	return t.tree != w.current && t.tree.hold != nil && !w.target().stopping() || remade
}

func (t *tree) stopping() bool { return t.hold != nil && t.hold.Acting().Stopping() }

func (w *world) plannedUUID(r *replica) string {
	for _, t := range w.job().Tables {
		if t.Address == r.address {
			return t.UUID
		}
	}
	return ""
}

// inFinishedCutover holds where a frozen run of the first release, which took no lease, could send its EXCHANGE again.
func (w *world) inFinishedCutover(parked *table) bool {
	hold := w.target().hold
	return parked.tree == w.source() && w.current == w.target() && hold != nil && hold.Stage == s3queue.HoldConfirmed
}

func (w *world) takeView(t *table) {
	if t.batch != nil {
		t.batch.upload.lostBy = viewTakenAway
	}
}

func (w *world) meddleWithQueue(deed Deed, t *table) bool {
	r := t.on
	switch {
	case deed == AttachesQueue && !t.attached && w.attachByHand(t):
		if !t.deduplicates && !w.setup.DeduplicationOff {
			w.excuseRetries()
		}
	case !t.attached:
		return false
	case deed == DetachesQueue:
		w.detach(t, stoppedMidFile)
		r.stoppedBy = operatorStopped
	case deed == DropsQueue && t.tree == w.current && t.tree.hold != nil && t.tree.hold.Peer != nil &&
		!t.tree.stopping():
		w.drop(t, stoppedMidFile)
		r.stoppedBy = operatorStopped
	case deed == AltersQueue:
		t.altered, t.ddl = true, ""
	case deed == DropsView:
		w.takeView(t)
		r.hasView, r.stoppedBy = false, operatorStopped
	default:
		return false
	}
	return true
}

func (w *world) excuseRetries() {
	for _, u := range w.bucket.uploads {
		if w.current.retrying.has(u.key) {
			u.twiceBy = attachedByHand
		}
	}
}

// meddleWithServer changes what a path means only where that does no harm until a table is attached again.
func (w *world) meddleWithServer(deed Deed, live *table) bool {
	r := live.on
	switch {
	case deed == RestartsReplica && r.macros["place"] != movedPlace:
	case deed == ChangesMacro && w.setup.Macro != NoMacro:
		r.macros = map[string]string{"place": movedPlace}
		return true
	case deed == RepointsAuxiliary && w.current == w.source() && live.tree == w.source() &&
		r.macros["place"] != movedPlace && !w.source().stopping():
		r.aux = elsewhere
		// The restart gives the waiting table an open tree, and the operator's view on it then deletes objects.
		if t := r.named(r.strayView); t != nil && t.attached && t.removesObjects() {
			r.strayedOnLiveTree = true
		}
	default:
		return false
	}
	w.kill(r, 3*time.Second)
	w.pass(3 * time.Second)
	return true
}

const movedPlace = "moved"

func (w *world) endOutages(leftBehindToo bool) {
	for _, r := range w.allReplicas() {
		if r.inPlan || leftBehindToo {
			r.outage, r.stuckUntil = outage{}, time.Time{}
		}
	}
	for _, ensemble := range w.keepers {
		*ensemble = outage{}
	}
	for _, each := range w.worlds {
		each.step(false)
	}
}

func (c *cluster) mendAll() {
	for _, w := range c.worlds {
		if w.openedByHand && w.current == w.source() {
			w.target().open = false
		}
		for _, r := range w.replicas {
			w.mend(r)
		}
	}
}

// mend takes back the operator's own doings, as the refusals ask. It touches nothing that keepermig has done.
func (w *world) mend(r *replica) {
	if t := r.named(r.strayView); t != nil {
		w.takeView(t)
	}
	r.macros, r.strayView, r.hasView = w.macros(), "", true
	if r.aux != "aux" {
		r.aux = "aux"
		for _, t := range r.tables {
			// With both the flags and the server wrong, nothing else could show whose tree a waiting table is on.
			t.attached = t.attached || (w.misled && t.name != queueName)
		}
		w.kill(r, 0)
		w.start(r)
	}
	for _, t := range r.tables {
		t.altered, t.ddl = false, ""
		// After wrong flags, keepermig asks for this where a detached table is in no registry.
		if w.setup.OldServer && w.misled && t.name != queueName && !t.attached && t.tree.hold == nil {
			w.attach(t)
		}
	}
	if r.stoppedBy == "" {
		return
	}
	r.stoppedBy = ""
	w.attachDatabase(r)
	for w.setup.Replicated && r.reached < len(w.log.entries) && w.failure == nil {
		w.step(false)
	}
	live := r.named(queueName)
	if live == nil {
		// With the queue dropped, a rollback takes a detached database for a dropped one, and later asks for this.
		r.tables = slices.DeleteFunc(r.tables, func(t *table) bool {
			return !t.attached && (!t.tree.exists || t.tree.tombstone != nil) && !w.misled
		})
		live = w.create(r, queueName, w.setup.keeperPath(w.current))
		live.ordered, live.widened = w.current.ordered(), w.current.isWidened()
		w.attach(live)
	}
	// In a cutover, keepermig says to attach nothing by hand.
	if !live.attached && !live.tree.stopping() {
		w.excuseStartOnLostTree()
		w.attach(live)
	}
}
