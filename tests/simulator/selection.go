package simulator

import (
	"errors"

	"github.com/keepermig/keepermig/internal/base/fault"
	store "github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// selection is the files that a replay or a skip is for.
type selection struct {
	chosen keySet
	// done says that a run has said so, and that every file must then be replayed or skipped.
	done bool
}

// planSelection chooses the last files read, or a part of a backlog, so that an ordered queue can do it too.
func (w *world) planSelection() (plan.Plan, error) {
	var all []op.Chosen
	for _, each := range w.troubledWorlds() {
		if w.setup.Job == Replay {
			each.selection.chosen = 0b11100
		} else {
			each.arrangeBacklog()
		}
		chosen := op.Chosen{Tree: s3queue.ParseLocation(each.path), UpToZxid: int64(each.bucket.reads)}
		chosen.Files = each.selection.chosen.len()
		all = append(all, chosen)
	}
	if w.setup.Job == Replay {
		return op.Replay{Match: "*"}.From(w.survey(), all)
	}
	return op.Skip{Match: "*"}.From(w.survey(), all)
}

func (w *world) arrangeBacklog() {
	const backlog, left = 12, 2
	for i := range backlog {
		u := w.upload()
		if (w.setup.Ordered && i < backlog-left) || (!w.setup.Ordered && i%3 != 0) {
			w.selection.chosen |= 1 << u.key
		}
	}
}

// selectFiles puts into the backup what the plan means now.
func (k *trees) selectFiles(t *tree) error {
	k.backup = tree{}
	if t.ordered() {
		return k.shift(t)
	}
	for key, at := range t.readAt {
		switch {
		case !k.selection.chosen.has(key):
		case k.setup.Job == Skip && !t.settled(key):
			k.backup.readAt[key] = 1
		case k.setup.Job == Replay && (int64(at) <= k.job().Rule.UpToZxid || k.guards.ReplaysAgain):
			k.backup.readAt[key] = at
		}
	}
	return nil
}

// shift leaves the new watermark in the backup, and marks that as existing if there is one.
func (k *trees) shift(t *tree) error {
	if t.adjustedBy == k.plan.ID && !k.guards.ReplaysAgain {
		return nil
	}
	var shift store.Shift
	for key, u := range k.bucket.objects[:k.bucket.end] {
		switch chosen := k.selection.chosen.has(key); {
		case u == nil || u.empty:
		case k.setup.Job == Replay && key < t.watermark:
			shift.Passed("", "", keyName(key), chosen, t.failed.has(key))
		case k.setup.Job == Skip && !t.settled(key):
			shift.Unread("", "", keyName(key), chosen)
		}
	}
	if shift.Others.Count > 0 && !k.guards.TakesOthers {
		return fault.Refuse("Choose those too", "it would also take %s", shift.Others)
	}
	for _, m := range shift.Moves() {
		k.backup.exists, k.backup.watermark, k.movedFrom = true, watermarkOf(m.To), t.watermark
	}
	return nil
}

func (k *trees) mark(e protocol.WriteSkipped, fate FaultKind) error {
	backup := k.backup
	return k.inTwoParts(protocol.Source, fate, func(t *tree, keys keySet) error {
		if t.registry != *e.SameRegistry {
			return protocol.ErrChanged
		}
		for key, at := range backup.readAt {
			if keys.has(key) && at != 0 && t.readAt[key] == 0 {
				t.readAt[key] = at
				k.skipped(t, key)
			}
		}
		return nil
	})
}

func (k *trees) moveWatermark(e protocol.MoveWatermarks, fate FaultKind) error {
	backup, from, planID := k.backup, k.movedFrom, k.plan.ID
	return k.write(protocol.Source, fate, func(t *tree) error {
		switch {
		case t.registry != *e.SameRegistry:
			return protocol.ErrChanged
		case !backup.exists || (t.adjustedBy == planID && !k.guards.ReplaysAgain):
			return nil
		case t.watermark != from:
			return errors.New("a watermark has moved since the bucket was listed")
		}
		for key := t.watermark; key < backup.watermark; key++ {
			k.skipped(t, key)
		}
		t.watermark, t.adjustedBy = backup.watermark, planID
		return nil
	})
}

// skipped judges a mark. A commit that meets one fails, and its whole batch is read again.
func (w *world) skipped(t *tree, key int) {
	if !w.selection.chosen.has(key) {
		w.failf("%s is skipped, and was not chosen", keyName(key))
		return
	}
	w.bucket.objects[key].skipped = true
	for _, c := range t.claims {
		if reading := c.key == key && c.owner.batch != nil && c.owner.batch.upload.key == key; reading &&
			!c.owner.byHand {
			w.failf("%s is marked while %s reads it", keyName(key), c.owner.on.host)
		}
	}
}

// judgeSelected holds for a run that says that it is done.
func (w *world) judgeSelected() {
	w.selection.done = true
	for key := range keyCount {
		if w.setup.Job == Skip && w.selection.chosen.has(key) && !w.source().settled(key) {
			w.failf("the skip exits 0, and %s is still unread", keyName(key))
		}
	}
}

// arrivals is how often a file's rows must arrive at least, and may at most.
func (w *world) arrivals(u *upload) (least, most int) {
	switch replayed := w.setup.Job == Replay && w.selection.chosen.has(u.key); {
	case u.skipped || u.empty:
		return 0, 1
	case replayed && w.selection.done:
		return 2, 2
	case replayed:
		return 1, 2
	}
	return 1, 1
}
