package apply

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// marksNode holds what the tree was last made equal to: the other tree's marks.
const marksNode = s3queue.HoldNode + "/marks"

// side is one of a job's trees. All its writes fail once the run's lock is gone.
type side struct {
	s3queue.Location
	keeper.Tree
	// lockNode is the run's own node under the hold. stopBeat is nil until it exists.
	lockNode string
	stopBeat func()
}

func (s *side) locked() bool { return s != nil && s.stopBeat != nil }

// from is the tree that the queue is leaving, and to the one that it is going to.
func (r *run) from() *side {
	if r.reversed {
		return r.target
	}
	return r.source
}

func (r *run) to() *side {
	if r.reversed {
		return r.source
	}
	return r.target
}

func (s *side) hold(ctx context.Context) (s3queue.Hold, int32, error) {
	n, err := s.Get(ctx, s3queue.HoldNode)
	if err != nil {
		return s3queue.Hold{}, 0, err
	}
	hold, err := s3queue.ParseHold(n.Data)
	return hold, n.Stat.Version, err
}

// change edits the hold and makes the writes that edit returns, atomically.
// edit runs again after any doubt, and must return only what is still to do.
// Every change raises the hold's version, and so voids requests still under way.
func (s *side) change(ctx context.Context, edit func(*s3queue.Hold) ([]keeper.Op, error)) error {
	return s.Update(ctx, func() ([]keeper.Op, error) {
		hold, version, err := s.hold(ctx)
		if errors.Is(err, keeper.ErrNoNode) {
			err = errLockLost
		}
		if err != nil {
			return nil, err
		}
		before := hold.Bytes()
		ops, err := edit(&hold)
		if err != nil || (len(ops) == 0 && bytes.Equal(before, hold.Bytes())) {
			return nil, err
		}
		return append(ops, keeper.Set(s3queue.HoldNode, hold.Bytes(), version)), nil
	})
}

func (s *side) setStage(ctx context.Context, stage s3queue.HoldStage) error {
	return s.change(ctx, func(h *s3queue.Hold) ([]keeper.Op, error) {
		h.Stage = stage
		return nil, nil
	})
}

// settle voids every change that is still under way, such as one whose reply
// never came, and returns the hold as it will then stay.
func (s *side) settle(ctx context.Context) (s3queue.Hold, error) {
	if err := s.Client().Sync(ctx); err != nil {
		return s3queue.Hold{}, err
	}
	hold, seen, err := s.hold(ctx)
	if err != nil {
		return hold, err
	}
	err = s.Update(ctx, func() (ops []keeper.Op, err error) {
		var version int32
		if hold, version, err = s.hold(ctx); err == nil && version == seen {
			ops = append(ops, keeper.Set(s3queue.HoldNode, hold.Bytes(), version))
		}
		return ops, err
	})
	return hold, err
}

// bulk returns the tree for many writes, each valid only until the hold next changes.
func (s *side) bulk(ctx context.Context, guards ...keeper.Op) (keeper.Tree, error) {
	_, version, err := s.hold(ctx)
	return s.Guarded(append(guards, keeper.Check(s3queue.HoldNode, version))...), err
}

// ensure returns the write, if any, that gives a node that payload.
func (s *side) ensure(ctx context.Context, rel string, data []byte) ([]keeper.Op, error) {
	n, err := s.Get(ctx, rel)
	switch {
	case errors.Is(err, keeper.ErrNoNode):
		return []keeper.Op{keeper.Create(rel, data)}, nil
	case err != nil || bytes.Equal(n.Data, data):
		return nil, err
	}
	return []keeper.Op{keeper.Set(rel, data, n.Stat.Version)}, nil
}

// deletions returns the writes that delete those of the nodes that exist.
func (s *side) deletions(ctx context.Context, rels ...string) ([]keeper.Op, error) {
	var ops []keeper.Op
	for _, rel := range rels {
		stat, err := s.Stat(ctx, rel)
		if err == nil {
			ops = append(ops, keeper.Delete(rel, stat.Version))
		} else if !errors.Is(err, keeper.ErrNoNode) {
			return nil, err
		}
	}
	return ops, nil
}

// opening returns the writes that let tables claim files on this tree.
func (s *side) opening(ctx context.Context) ([]keeper.Op, error) {
	first, err := s.ensure(ctx, s3queue.ProcessingNode, nil)
	if err != nil {
		return nil, err
	}
	second, err := s.ensure(ctx, s3queue.PersistentProcessingNode, nil)
	return append(first, second...), err
}

// fencing returns the writes that keep every table from claiming files on this tree.
func (s *side) fencing(ctx context.Context) ([]keeper.Op, error) {
	return s.deletions(ctx, s3queue.ProcessingNode, s3queue.PersistentProcessingNode)
}

// registering returns the write, if any, that edits the registry.
func (s *side) registering(ctx context.Context, edit func(s3queue.Registry) s3queue.Registry) ([]keeper.Op, error) {
	n, err := s.Get(ctx, s3queue.RegistryNode)
	edited := []byte(edit(s3queue.Registry(n.Data)))
	switch {
	case errors.Is(err, keeper.ErrNoNode):
		return []keeper.Op{keeper.Create(s3queue.RegistryNode, edited)}, nil
	case err != nil || bytes.Equal(edited, n.Data):
		return nil, err
	}
	return []keeper.Op{keeper.Set(s3queue.RegistryNode, edited, n.Stat.Version)}, nil
}

// marks returns nil if there are none, which only makes a catch-up read more.
func (s *side) marks(ctx context.Context) (keeper.Marks, error) {
	n, err := s.Get(ctx, marksNode)
	var marks keeper.Marks
	if errors.Is(err, keeper.ErrNoNode) {
		return nil, nil
	}
	_ = json.Unmarshal(n.Data, &marks) // a mark that is not whole matches no directory
	return marks, err
}

func (s *side) marking(ctx context.Context, marks keeper.Marks) ([]keeper.Op, error) {
	data, err := json.Marshal(marks)
	if err != nil {
		return nil, err
	}
	return s.ensure(ctx, marksNode, data)
}
