package simulator

import (
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/keeper"
)

// A Keeper at its memory limit takes only checks and deletes. The model lets the
// servers write on, since that leaves more to go wrong.

func (k *trees) isFull(s protocol.Side) bool {
	ensemble := k.keepers[k.command.Flags.ensemble(s.Of(k.own).Keeper)]
	return ensemble != nil && k.now.Before(ensemble.fullUntil)
}

func (k *trees) isRefusedAsFull(effect protocol.Effect) bool {
	switch e := effect.(type) {
	case protocol.Lock:
		return !e.WithoutWriting && k.isFull(e.Side)
	case protocol.Change:
		writes := e.Hold != nil || len(e.Register)+len(e.Unregister) > 0 || e.Fencing == protocol.Lift ||
			e.WritesMetadata
		if writes && k.rootAtLock != nil {
			k.failf("a run that has no lock meant to write")
		}
		// Under a lock, each one that keeps the hold rewrites it.
		return k.rootAtLock == nil && (writes || e.Ends == protocol.KeepHold) && k.isFull(e.Side)
	case protocol.TakeCleanupLock:
		return k.isFull(e.Side)
	case protocol.CatchUp:
		return k.isFull(e.From.Other())
	case protocol.Copy:
		return k.isFull(protocol.Target)
	case protocol.LoadBackup:
		return k.isFull(protocol.Source)
	}
	return false
}

func (k *trees) lockWithoutWriting(fate FaultKind) error {
	t, err := k.side(protocol.Source)
	if err != nil {
		return err
	}
	root := t.rootVersion
	if err := k.awaitSilence(t, protocol.Lock{}); err != nil {
		return err
	}
	k.rootAtLock = &root
	return k.request(fate, func() error {
		if !t.exists || t.rootVersion != root {
			return keeper.ErrChanged
		}
		t.locks = nil
		if t.hold != nil && !t.hold.Binding() {
			t.hold = nil
		}
		return nil
	})
}
