package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// holdsSource reports whether the old tree is still there for this job to delete.
func (r *run) holdsSource() bool {
	return r.source.locked() && r.job.HoldOn(r.st.Source).Stage != s3queue.HoldSkeleton
}

// dropParked is where the way back ends. The pin keeps the last DROP from
// deleting the tree in one burst.
func (r *run) dropParked(ctx context.Context) error {
	if r.job.Kind != plan.KindJoin {
		if r.holdsSource() {
			if err := r.backUpWhole(ctx, r.source, r.wholeOrRemainder(plan.PurposePrune)); err != nil {
				return err
			}
		}
		if err := r.target.setStage(ctx, s3queue.HoldPruning); err != nil {
			return err
		}
	}
	r.changed = true
	if err := each(r.tables, func(t *table) error {
		old, _, err := t.look(ctx)
		if err != nil {
			return err
		}
		return r.drop(ctx, t, old)
	}); err != nil || r.job.Kind != plan.KindJoin {
		return err
	}
	return r.removeSkeleton(ctx)
}

// removeSkeleton does so once the last replica that was left behind has joined.
func (r *run) removeSkeleton(ctx context.Context) error {
	entries, err := entriesOf(ctx, r.source)
	if err != nil || len(entries) > 0 {
		return err
	}
	// A restore may have filled it again.
	if err := r.check(ctx); err != nil {
		return err
	}
	if err := r.backUpWhole(ctx, r.source, plan.PurposeRemainder); err != nil {
		return err
	}
	return r.removeTree(ctx, r.source, false)
}

func entriesOf(ctx context.Context, s *side) ([]s3queue.Registration, error) {
	if err := s.Client().Sync(ctx); err != nil {
		return nil, err
	}
	n, err := s.Get(ctx, s3queue.RegistryNode)
	if errors.Is(err, keeper.ErrNoNode) {
		err = nil
	}
	return s3queue.Queue{Registry: s3queue.Registry(n.Data)}.Entries(), err
}

// deleteSource keeps a fenced skeleton for a replica that was left behind, which
// would otherwise build the tree anew and read the whole bucket again.
func (r *run) deleteSource(ctx context.Context) error {
	if !r.holdsSource() {
		return nil
	}
	if err := r.eraseProgress(ctx); err != nil {
		return err
	}
	entries, err := entriesOf(ctx, r.source)
	if err != nil {
		return err
	}
	if len(entries) > 0 && slices.ContainsFunc(entries, func(e s3queue.Registration) bool { return !r.isOld(e) }) {
		r.Log.Warnf("%s stays as a fenced skeleton for %s; once that is back, a new plan migrate lets it join", r.job.Source, strings.Join(s3queue.Hosts(entries), ", "))
		return r.source.setStage(ctx, s3queue.HoldSkeleton)
	}
	return r.removeTree(ctx, r.source, false)
}

// isOld reports whether an entry is that of a table that this job has dropped.
func (r *run) isOld(entry s3queue.Registration) bool {
	return slices.ContainsFunc(r.st.Tables, func(t plan.TableState) bool { return t.UUID == entry.Table && t.On.Wrote(entry) })
}

// eraseProgress deletes the progress that r.backup holds, and nothing else.
func (r *run) eraseProgress(ctx context.Context, guards ...keeper.Op) error {
	// A skeleton that is being cleaned still bears the plan that left it.
	if err := r.source.change(ctx, func(h *s3queue.Hold) ([]keeper.Op, error) {
		if h.Plan, h.Stage = r.job.PlanID, s3queue.HoldDeleting; !r.job.Migrates() {
			h.Peer = nil
		}
		return nil, nil
	}); err != nil {
		return err
	}
	failpoint("deleting")
	bulk, err := r.source.bulk(ctx, guards...)
	if err != nil {
		return err
	}
	isProgress := func(n keeper.Node) bool { return s3queue.RoleOf(r.job.Mode, n.Path) == s3queue.RoleProgress }
	progress, end := r.bar(r.backup.Digest.Nodes)
	defer end()
	erased, err := bulk.Erase(ctx, r.backup, keeper.Rules{Keep: isProgress, Progress: progress}, false)
	if err != nil {
		return err
	}
	r.nodes += erased.Deleted.Nodes
	if err := r.recordf(&erased.Deleted, "deleted from %s", r.job.Source); err != nil {
		return err
	}
	q, err := r.queue(r.source.Tree)
	if err != nil {
		return err
	}
	_, err = q.Walk(ctx, q.Rules(), func(n keeper.Node) error {
		if s3queue.RoleOf(r.job.Mode, n.Path) != s3queue.RoleSkeleton {
			return fmt.Errorf("%s/%s is not as in the backup, so it stays; run this again", r.job.Source, n.Path)
		}
		return nil
	})
	return err
}

// removeTree deletes a tree that holds nothing of value. metadata and registry
// go last, with the root, so that what is left is always known for what it is.
func (r *run) removeTree(ctx context.Context, s *side, keepRoot bool, guards ...keeper.Op) error {
	last := []string{s3queue.MetadataNode, s3queue.RegistryNode}
	bulk, err := s.bulk(ctx, guards...)
	if err != nil {
		return err
	}
	progress, end := r.bar(r.st.Survey.Queue(s.Location).Znodes)
	defer end()
	count, err := bulk.Clear(ctx, keeper.Rules{Progress: progress, Skip: func(rel string) bool { return rel == s3queue.HoldNode || slices.Contains(last, rel) }})
	if err != nil {
		return err
	}
	if err := r.recordf(nil, "removing %s, of which %d znodes have just been deleted", s.Location, count); err != nil {
		return err
	}
	if !keepRoot {
		last = append(last, "")
	}
	return s.release(ctx, func(s3queue.Hold) (bool, []keeper.Op, error) {
		// A killed replica's "polling now" markers stay until its session ends.
		names, _, err := s.List(ctx, s3queue.RegistryNode)
		if err != nil && !errors.Is(err, keeper.ErrNoNode) {
			return false, nil, err
		}
		var markers []string
		for i := range names.Len() {
			markers = append(markers, s3queue.RegistryNode+"/"+names.At(i))
		}
		ops, err := s.deletions(ctx, append(markers, last...)...)
		return true, slices.Concat(guards, ops), err
	})
}

// unpinTarget leaves the new tree to its tables, so that the last DROP deletes it.
func (r *run) unpinTarget(ctx context.Context) error { return r.unpin(ctx, r.target) }

func (r *run) unpin(ctx context.Context, s *side) error {
	if !s.locked() {
		return nil
	}
	return s.release(ctx, func(s3queue.Hold) (bool, []keeper.Op, error) {
		ops, err := s.registering(ctx, r.withoutPin)
		return true, ops, err
	})
}
