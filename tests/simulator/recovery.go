package simulator

import (
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/run/protocol"
)

// keysOutsideGlob are those that the clean-up of that name picks.
const keysOutsideGlob keySet = 0b11

// reads is what the servers' logs show: the progress that the queue has made so far.
func (w *world) reads() (p progress) {
	for _, u := range w.bucket.uploads {
		switch {
		case u.readAt == 0:
		case w.setup.Job == Rebuild && w.setup.Ordered:
			p.watermark = max(p.watermark, u.key+1)
		default:
			p.readAt[u.key] = u.readAt
		}
	}
	return p
}

func (k *trees) buildEmptyTree() (metadata string, err error) {
	t, err := k.side(protocol.Source)
	if err == nil && t != k.source() {
		err = fault.Refuse("Check --keeper", "a server has created a table, and we see no tree there")
	}
	return metadataFor(k.setup.Ordered, false, k.setup.definition(false)), err
}

func (k *trees) writeReads(e protocol.WriteReads, fate FaultKind) error {
	reads := k.backup.progress
	return k.inTwoParts(e.Side, fate, func(t *tree, keys keySet) error {
		if e.SameRegistry != nil && t.registry != *e.SameRegistry {
			return protocol.ErrChanged
		}
		if t.refill(reads, keys); keys.has(1) && e.Side == protocol.Source {
			t.adjustedBy = k.own.PlanID
		}
		return nil
	})
}

// excuseStartOnLostTree comes before an ATTACH that keepermig has not sent. The table builds an empty tree.
func (w *world) excuseStartOnLostTree() {
	if w.setup.Job != Rebuild || w.source().exists {
		return
	}
	w.startedAnew = true
	for _, u := range w.bucket.uploads {
		u.twiceBy, u.lostBy = startedOnLostTree, startedOnLostTree
	}
}

// rebuildIfLost makes a new plan where the history's own was rolled back.
func (w *world) rebuildIfLost() {
	if w.setup.Job != Rebuild || w.source().exists {
		return
	}
	for _, r := range w.replicas {
		r.inPlan = true
	}
	if err := w.runAside(op.Rebuild{}.From); err != nil {
		w.failf("a second rebuild fails: %v", err)
	}
}
