package simulator

import (
	"cmp"
	"errors"

	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

func (k *trees) bulk(effect protocol.Bulk, fate FaultKind) (result protocol.Result) {
	switch e := effect.(type) {
	case protocol.Check:
		result.MissingParents = 1
	case protocol.BackUp:
		result.Err = k.backUp(e)
	case protocol.TakeCleanupLock:
		result.Err = k.write(e.Side, fate, func(t *tree) error {
			t.cleanupLock = k.process
			return nil
		})
	case protocol.Copy:
		result.Err = k.fill(protocol.Target, fate, k.backup.progress, nil)
	case protocol.CatchUp:
		result.Err = k.catchUp(e, fate)
	case protocol.FindWatermark:
		result.Frontier, result.Err = k.frontier(e)
	case protocol.CountWatermarks:
		result.Watermarks, result.Err = k.countWatermarks(e.Watermark)
	case protocol.Erase:
		result.Nodes, result.Err = 1, k.erase(e, fate)
	case protocol.RehearseSelection:
		result.Err = k.backUp(protocol.BackUp{Picked: k.job().Rule})
	case protocol.WriteSkipped:
		result.Nodes, result.Err = 1, k.mark(e, fate)
	case protocol.MoveWatermarks:
		result.Nodes, result.Err = 1, k.moveWatermark(e, fate)
	case protocol.Clear:
		result.Err = k.write(e.Side, fate, func(t *tree) error { return k.clear(t, e) })
	case protocol.WriteReads:
		result.Nodes, result.Err = 1, k.writeReads(e, fate)
	case protocol.NoteForgotten:
		result.Err = k.write(protocol.Source, fate, func(t *tree) error { t.adjustedBy = k.own.PlanID; return nil })
	case protocol.BuildEmptyTree:
		result.Metadata, result.Err = k.buildEmptyTree()
	case protocol.LoadBackup:
		result.Registry, result.Nodes = &k.saved.registry, 1
		result.Err = k.inTwoParts(protocol.Source, fate, func(t *tree, keys keySet) error {
			t.refill(k.saved.progress, keys)
			return nil
		})
	}
	return result
}

// inTwoParts is bulk work, which a fault can cut in two.
func (k *trees) inTwoParts(s protocol.Side, fate FaultKind, work func(*tree, keySet) error) error {
	const even, odd keySet = 0x555555, 0xaaaaaa
	if err := k.write(s, fate, func(t *tree) error { return work(t, even) }); err != nil {
		return err
	}
	return k.write(s, k.point(During, onKeeper), func(t *tree) error { return work(t, odd) })
}

// take makes the tree's progress that of another, for some keys. The watermark goes with the second of them.
func (t *tree) take(from progress, keys keySet) {
	for key := range t.readAt {
		if keys.has(key) {
			t.readAt[key] = from.readAt[key]
		}
	}
	t.failed, t.retrying = t.failed&^keys|from.failed&keys, t.retrying&^keys|from.retrying&keys
	if keys.has(1) {
		t.watermark, t.pause = from.watermark, from.pause
	}
}

// refill adds what the tree lacks of a backup, for some keys, and overwrites nothing.
func (t *tree) refill(saved progress, keys keySet) {
	for key, at := range t.readAt {
		saved.readAt[key] = cmp.Or(at, saved.readAt[key])
	}
	saved.failed, saved.retrying = saved.failed|t.failed, saved.retrying|t.retrying
	saved.watermark, saved.pause = cmp.Or(t.watermark, saved.watermark), cmp.Or(t.pause, saved.pause)
	t.take(saved, keys)
}

// fill writes progress into a tree, as edit has it, under the tree's cleanup lock.
func (k *trees) fill(s protocol.Side, fate FaultKind, from progress, edit func(want *progress, has progress)) error {
	return k.inTwoParts(s, fate, func(t *tree, keys keySet) error {
		if t.cleanupLock != k.process {
			return protocol.ErrCleanupLockLost
		}
		want := from
		if edit != nil {
			edit(&want, t.progress)
		}
		t.take(want, keys)
		return nil
	})
}

func (k *trees) catchUp(e protocol.CatchUp, fate FaultKind) error {
	from, err := k.side(e.From)
	if err != nil {
		return err
	}
	return k.fill(e.From.Other(), fate, from.progress, func(want *progress, has progress) {
		for key, at := range has.readAt {
			// By names alone, a node that is on both sides is taken to be the same.
			same := e.SinceLast && at != 0 && want.readAt[key] != 0
			if same || e.OnlyFailures || (k.guards.NoDeletions && want.readAt[key] == 0) {
				want.readAt[key] = at
			}
		}
		if e.OnlyFailures {
			want.watermark = has.watermark
		}
	})
}

func (k *trees) backUp(e protocol.BackUp) error {
	t, err := k.side(e.Side)
	if err != nil {
		return err
	}
	k.backup = *t
	if e.Purpose == string(s3queue.OrphanTree) && t.open { // any other is restored fenced
		k.saved = *t
	}
	if e.Picked == nil {
		return nil
	}
	k.backup = tree{}
	switch e.Picked.Code {
	case s3queue.StaleUnordered:
		k.backup.stale = t.stale
	case s3queue.FailedFiles:
		k.backup.failed = t.failed
	case s3queue.Replay, s3queue.Skip:
		err = k.selectFiles(t)
	case s3queue.AbandonedClaim:
		k.backup.claims = t.claims
	case s3queue.StaleRetryMarker:
		k.backup.retrying = t.retrying &^ k.passedUnread(t)
	case s3queue.PassedUnread:
		k.backup.retrying = k.passedUnread(t)
	case s3queue.Code(Rebuild), s3queue.Code(Resume), s3queue.Code(Unorder):
		k.backup.progress = k.reads()
	case s3queue.OutsideGlob:
		k.backup.take(progress{readAt: t.readAt}, keysOutsideGlob)
	case s3queue.DepartedFiles:
		_, missing, omission := k.nextListing().sweep(t)
		k.backup.take(progress{readAt: t.readAt}, missing)
		_, err = omission.Evidence()
	}
	return err
}

func (k *trees) erase(e protocol.Erase, fate FaultKind) error {
	backup := k.backup
	return k.inTwoParts(protocol.Source, fate, func(t *tree, keys keySet) error {
		if e.SameRegistry != nil && t.registry != *e.SameRegistry {
			return protocol.ErrChanged
		}
		k.judgeErasing(t, backup.retrying&keys)
		for key, at := range backup.readAt {
			if keys.has(key) && t.readAt[key] == at {
				t.readAt[key] = 0
			}
		}
		t.failed, t.retrying = t.failed&^(backup.failed&keys), t.retrying&^(backup.retrying&keys)
		if !keys.has(1) {
			return nil
		}
		t.stale -= min(t.stale, backup.stale)
		if !e.AllProgress {
			t.release(func(c claim) bool { return containsClaim(backup.claims, c) })
			return nil
		}
		if t.watermark == backup.watermark {
			t.watermark = 0
		}
		if t.pause == backup.pause {
			t.pause = nil
		}
		if (t.progress != progress{}) {
			return errors.New("a node is not as in the backup, so it stays")
		}
		return nil
	})
}

func containsClaim(claims []claim, c claim) bool {
	for _, other := range claims {
		if other.key == c.key && other.since.Equal(c.since) {
			return true
		}
	}
	return false
}

func (k *trees) clear(t *tree, e protocol.Clear) error {
	if e.SameRegistry != nil && t.registry != *e.SameRegistry {
		return protocol.ErrChanged
	}
	if t == k.current && (t.progress != progress{}) {
		k.failf("the queue's progress was deleted with no backup")
	}
	t.progress, t.open, t.claims, t.stale, t.cleanupLock = progress{}, false, nil, 0, nil
	t.hasStandIn = false
	return nil
}

func (k *trees) frontier(e protocol.FindWatermark) (protocol.Frontier, error) {
	t, err := k.side(protocol.Source)
	if err != nil {
		return protocol.Frontier{}, err
	}
	return k.nextListing().frontier(t, e.WithHistory), nil
}

// watermarkOf is a progress's watermark for the greatest key read.
func watermarkOf(key string) int {
	if key == "" {
		return 0
	}
	return keyOf(key) + 1
}

func (k *trees) countWatermarks(key string) (int, error) {
	t, err := k.side(protocol.Target)
	if err != nil || !t.ordered() || t.watermark != watermarkOf(key) {
		return 0, err
	}
	return int(metadataOf[orderedMetadata].BucketCount()), nil
}
