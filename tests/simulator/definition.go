package simulator

import (
	"fmt"
	"maps"
	"slices"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// This file is what an alter changes beside a column: the glob, the limit, and what becomes of an object once
// it is read.

type glob string

const (
	everyKey glob = "in/*"
	evenKeys glob = "in/*.even"
	// wholeBucket also matches what a queue has moved.
	wholeBucket glob = "**"
)

func (g glob) matches(key int) bool { return g != evenKeys || key%2 == 0 }

type afterProcessing string

const (
	keeps   afterProcessing = "keep"
	deletes afterProcessing = "delete"
	moves   afterProcessing = "move"
)

// roomyLimit is one that no history reaches.
const roomyLimit = 50

type definition struct {
	glob  glob
	limit int
	after afterProcessing
}

var usual = definition{everyKey, 0, keeps}

// Change names what an alter changes beside a column. A rollback makes the opposite change.
type Change string

// changes holds the definitions before and after. Some must be refused in one direction, or in both.
var changes = map[Change][2]definition{
	"":                     {usual, usual},
	"widens-glob":          {{evenKeys, 0, keeps}, usual},
	"narrows-glob":         {usual, {evenKeys, 0, keeps}},
	"covers-moved":         {{everyKey, 0, moves}, {wholeBucket, 0, keeps}},
	"moves-under-old-glob": {{wholeBucket, 0, keeps}, {everyKey, 0, moves}},
	"begins-to-move":       {usual, {everyKey, 0, moves}},
	"sets-roomy-limit":     {usual, {everyKey, roomyLimit, keeps}},
	"sets-tight-limit":     {usual, {everyKey, trackedLimit, keeps}},
	"lifts-limit":          {{everyKey, roomyLimit, keeps}, usual},
	"begins-to-delete":     {usual, {everyKey, 0, deletes}},
	"deletes-and-forgets":  {usual, {everyKey, trackedLimit, deletes}},
	"keeps-and-forgets":    {{everyKey, trackedLimit, deletes}, {everyKey, trackedLimit, keeps}},
	"keeps-and-remembers":  {{everyKey, trackedLimit, deletes}, usual},
	"deleting-sets-limit":  {{everyKey, 0, deletes}, {everyKey, trackedLimit, deletes}},
}

var changeNames = slices.Sorted(maps.Keys(changes))

func (s Setup) definition(widened bool) definition {
	if widened {
		return changes[s.Change][1]
	}
	return changes[s.Change][0]
}

func (t *table) definition() definition { return t.on.world.setup.definition(t.widened) }

func (t *table) removesObjects() bool {
	return t.on.world.setup.Deletes || t.definition().after != keeps
}

// settings are those of a statement.
func (d definition) settings() string {
	settings := fmt.Sprintf(", tracked_files_limit = %d, after_processing = '%s'", d.limit, d.after)
	if d.after == moves {
		settings += ", after_processing_move_prefix = 'done'"
	}
	return settings
}

// postProcess comes after a file's commit.
func (w *world) postProcess(t *table, u *upload) {
	switch t.definition().after {
	case moves:
		w.bucket.moved = append(w.bucket.moved, u)
		fallthrough
	case deletes:
		w.bucket.objects[u.key] = nil
	}
}

// forget evicts a file over the table's limit. One that is still there is read again, for ever; the model counts once.
func (w *world) forget(t *table) {
	limit, before := t.definition().limit, t.tree.tracked()
	if limit == 0 || t.tree != w.current {
		return
	}
	t.tree.evict(limit)
	for key, u := range w.bucket.objects {
		if u != nil && (before &^ t.tree.tracked()).has(key) {
			u.rows[0], u.rows[1], w.bucket.objects[key] = u.rows[0]+1, u.rows[1]+1, nil
		}
	}
}

// lateFailures are the files that have failed within the hour. One that the glob has ceased to match is never tried
// again, and the end of the faults stands for that hour.
func (w *world) lateFailures() keySet {
	const odd keySet = 0xaaaaaa
	if w.bucket.sound && w.setup.definition(w.current.isWidened()).glob == evenKeys {
		return w.current.retrying &^ odd
	}
	return w.current.retrying
}

// readMoved has a table whose glob matches them take the moved objects for new ones.
func (w *world) readMoved(t *table) {
	if t.definition().glob != wholeBucket || !t.tree.open {
		return
	}
	for _, u := range w.bucket.moved {
		u.rows[0], u.rows[1] = u.rows[0]+1, u.rows[1]+1
	}
	w.bucket.moved = nil
}

// judgeChange makes the real checks of the statements and of the bucket. The model's rows are the same in any column.
func (k *trees) judgeChange(e protocol.JudgeChange, observed *protocol.Observed) error {
	if k.own.Kind == plan.KindResume { // the model changes no table in a pause
		return nil
	}
	found, err := k.own.Changes(observed.State, e.Undo)
	if err != nil || len(found) == 0 || k.setup.Job != Alter {
		return err
	}
	k.bucket.judged = len(k.bucket.uploads)
	if err := found[0].Check(); err != nil || !found[0].NeedsListing() {
		return err
	}
	return found[0].CheckObjects(k.reachOf(k.setup.definition(e.Undo), k.setup.definition(!e.Undo)), k.now)
}

// reachOf is what listings of both globs would show.
func (w *world) reachOf(outgoing, incoming definition) (r plan.Reach) {
	greatest := w.bucket.end - 1
	for !outgoing.glob.matches(greatest) {
		greatest--
	}
	for key, u := range w.bucket.objects {
		before, after, settled := outgoing.glob.matches(key), incoming.glob.matches(key), w.current.settled(key)
		switch {
		case u == nil:
		case !after && !settled && w.current.ordered():
			r.Abandoned.Add(keyName(key))
		case !after:
		case !settled && !before && w.current.ordered() && key < greatest:
			r.Passed.Add(keyName(key))
		case !settled && !before && w.current.ordered():
			r.Ahead.Add(keyName(key))
			fallthrough
		case !settled && !before:
			r.Added.Add(keyName(key))
			r.Unread++
		case !settled:
			r.Unread++
		case u.committed.IsZero() && w.current.ordered():
			r.Passed.Add(keyName(key))
		default:
			r.Read++
		}
	}
	return r
}

// excuseUnlisted is for the objects that came after the last listing, as the queue goes over to another tree.
func (w *world) excuseUnlisted(from, to *tree) {
	outgoing, incoming := w.setup.definition(from.isWidened()), w.setup.definition(to.isWidened())
	for _, u := range w.bucket.uploads[w.bucket.judged:] {
		if metadataOf[to.metadata].Mode == s3queue.Ordered && !outgoing.glob.matches(u.key) {
			u.lostBy = cameAfterListing
		}
		if outgoing.after == keeps && incoming.after != keeps && incoming.limit > 0 {
			u.twiceBy = cameAfterListing
		}
	}
}
