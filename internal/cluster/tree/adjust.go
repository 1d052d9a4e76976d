package tree

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/keyset"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// ErrWatermarkMoved means that something has read from a queue that was taken to be stopped.
var ErrWatermarkMoved = errors.New("a watermark has moved since the bucket was listed")

// Adjust moves watermarks, deletes the records of failures and writes a note of the adjustment, all in one transaction.
// It does nothing if the note is there already. q.Tree should be guarded by a lock.
func (q Queue) Adjust(ctx context.Context, a s3queue.Adjustment, failures []string) error {
	record := s3queue.AdjustmentsNode + "/" + a.Plan
	paths := append([]string{s3queue.AdjustmentsNode, record}, failures...)
	for _, m := range a.Moves {
		paths = append(paths, m.Node, q.parentMark(m.Node))
	}
	return q.Update(ctx, func() ([]keeper.Op, error) {
		w := adjusting{Queue: q, Adjustment: a, found: nodeSet{}}
		if err := q.gather(ctx, paths, w.found); err != nil {
			return nil, err
		}
		if _, done := w.found[record]; done {
			return nil, nil
		}
		for _, m := range a.Moves {
			if err := w.move(m); err != nil {
				return nil, err
			}
		}
		for _, at := range failures {
			if n, found := w.found[at]; found {
				w.ops = append(w.ops, keeper.Delete(at, n.Stat.Version))
			}
		}
		w.ensure(s3queue.AdjustmentsNode, nil)
		return append(w.ops, keeper.Create(record, a.Bytes())), nil
	})
}

// RaiseWatermarks raises the watermarks of a stopped queue over files that the queue has read. Unlike Adjust it leaves
// no note, since a note would make those files count as skipped. It can be run again after an interruption.
func (q Queue) RaiseWatermarks(ctx context.Context, moves []s3queue.Move, at time.Time) error {
	const movesAtOnce = 200
	for moves := range slices.Chunk(moves, movesAtOnce) {
		var paths []string
		for _, m := range moves {
			paths = append(paths, m.Node, q.parentMark(m.Node))
		}
		if err := q.Update(ctx, func() ([]keeper.Op, error) {
			w := adjusting{Queue: q, Adjustment: s3queue.Adjustment{Time: at}, found: nodeSet{}}
			err := q.gather(ctx, paths, w.found)
			for i := 0; err == nil && i < len(moves); i++ {
				if w.keyAt(moves[i].Node) != moves[i].To {
					err = w.move(moves[i])
				}
			}
			return w.ops, err
		}); err != nil {
			return err
		}
	}
	return nil
}

// parentMark returns the node of the bucket's watermark above a partition's watermark, or "" for any other node.
func (q Queue) parentMark(node string) string {
	if !q.Partitioned || path.Base(path.Dir(node)) != s3queue.ProcessedNode {
		return ""
	}
	return path.Dir(node)
}

// adjusting is a transaction in the making.
type adjusting struct {
	Queue
	s3queue.Adjustment
	found nodeSet
	ops   []keeper.Op
}

func (w *adjusting) ensure(at string, data []byte) {
	if _, found := w.found[at]; !found {
		w.found[at], w.ops = keeper.Node{}, append(w.ops, keeper.Create(at, data))
	}
}

// keyAt is the key of a watermark as it was found, or "".
func (w *adjusting) keyAt(node string) string {
	if w.parentMark(node) != "" {
		return string(w.found[node].Data)
	}
	file, _ := s3queue.ParseFile(w.found[node].Data)
	return file.Key
}

func (w *adjusting) move(m s3queue.Move) error {
	n, exists := w.found[m.Node]
	data, parent := []byte(m.To), w.parentMark(m.Node)
	if parent == "" {
		data = s3queue.ReadPayload(m.To, w.Time)
	}
	switch {
	case w.keyAt(m.Node) != m.From:
		return fmt.Errorf("%w: %s", ErrWatermarkMoved, m.Node)
	case m.To == "" && n.Stat.Children == 0:
		w.ops = append(w.ops, keeper.Delete(m.Node, n.Stat.Version))
	case exists:
		w.ops = append(w.ops, keeper.Set(m.Node, data, n.Stat.Version))
	case parent != "":
		w.ensure(parent, s3queue.ReadPayload(m.To, w.Time))
		fallthrough
	default:
		w.ensure(m.Node, data)
	}
	return nil
}

// Adjustments are the changes that plans have recorded in one tree, oldest first.
type Adjustments []s3queue.Adjustment

// Adjustments reads the tree's adjustments.
func (q Queue) Adjustments(ctx context.Context) (all Adjustments, err error) {
	var nodes []keeper.Node
	err = q.Children(ctx, s3queue.AdjustmentsNode, func(n keeper.Node) error {
		nodes = append(nodes, n)
		return nil
	})
	for _, n := range nodes {
		if a, unreadable := s3queue.ParseAdjustment(n.Data); unreadable == nil {
			all = append(all, a)
		}
	}
	slices.SortFunc(all, func(a, b s3queue.Adjustment) int { return a.Time.Compare(b.Time) })
	return all, err
}

// skipOf returns the adjustment that last moved a watermark across a key, if that adjustment was a skip. Otherwise it
// returns nil.
func (all Adjustments) skipOf(node, key string) *s3queue.Adjustment {
	for i, a := range slices.Backward(all) {
		if crossed, upwards := a.Crosses(node, key); upwards {
			return &all[i]
		} else if crossed {
			break
		}
	}
	return nil
}

// MayHaveForgotten reports whether a clean-up may have made the tree forget that it has read an object.
func (all Adjustments) MayHaveForgotten(o bucket.Object) bool {
	return slices.ContainsFunc(all, func(a s3queue.Adjustment) bool { return a.MayHaveForgotten(o.Key, o.Modified) })
}

// latest is the id of the plan that came last, or "".
func (all Adjustments) latest() string {
	if len(all) == 0 {
		return ""
	}
	return all[len(all)-1].Plan
}

// loaded is the keys whose rows a repair has seen in every target.
func (all Adjustments) loaded() *keyset.Set {
	var sets [][]byte
	for _, a := range all {
		sets = append(sets, a.Loaded)
	}
	return keyset.Read(sets...)
}

// NoteLoaded records that the rows of some files under a watermark are in every target, so that they no longer count
// as lost. q.Tree should be guarded by a lock.
func (q Queue) NoteLoaded(ctx context.Context, a s3queue.Adjustment, keys []string) error {
	const keysInOneNode = 50_000
	planID := a.Plan
	for i, part := range slices.Collect(slices.Chunk(keys, keysInOneNode)) {
		var set keyset.Set
		for _, key := range part {
			set.Add(key)
		}
		if a.Loaded = set.Bytes(); i > 0 {
			a.Plan = fmt.Sprint(planID, "-", i)
		}
		if err := q.Adjust(ctx, a, nil); err != nil {
			return err
		}
	}
	return nil
}
