package apply

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/keepermig/keepermig/internal/tree"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// openBackup also looks beside the plan, where the file would be on another machine.
func (r *run) openBackup() (*keeper.Backup, error) {
	file := r.job.Backup.File
	if _, err := os.Stat(file); errors.Is(err, os.ErrNotExist) {
		if beside := filepath.Join(filepath.Dir(r.Dir), filepath.Base(file)); fileExists(beside) {
			file = beside
		}
	}
	backup, err := keeper.OpenBackup(file)
	if err != nil {
		return nil, plan.BadInput("%w", err)
	}
	if backup.SHA256 != r.job.Backup.SHA256 {
		return nil, plan.Refuse("Make a new plan", "the plan is stale: %s is not the backup that it was made from", file)
	}
	return backup, nil
}

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// restore only ever adds nodes. A tree that it creates gets its metadata last,
// so that no table can start on half of it.
func (r *run) restore(ctx context.Context) error {
	backup, err := r.openBackup()
	if err != nil {
		return err
	}
	r.changed = true
	s := r.source
	refills := r.st.Source.IsSkeleton() || r.job.Backup.Refills(r.st.Source)
	creates := r.job.Backup.Whole() && !refills
	if creates {
		if err := r.beginTree(ctx); err != nil {
			return err
		}
	}
	q, err := r.queue(s.Tree)
	if err != nil {
		return err
	}
	bulk, err := s.bulk(ctx)
	if err != nil {
		return err
	}
	rules, local := q.Rules(), q.Rules().Skip
	rules.Skip = func(rel string) bool { return rel == s3queue.MetadataNode || local(rel) }
	var end func()
	rules.Progress, end = r.bar(backup.Digest.Nodes)
	defer end()
	load := bulk.LoadMissing
	if creates {
		load = bulk.Load
	}
	written, err := load(ctx, backup, rules)
	if r.nodes = written.Nodes; err != nil {
		return err
	}
	if err := r.recordf(&written, "restored to %s from backup %s", s.Location, backup.SHA256); err != nil || refills {
		return err
	}
	return r.finishTree(ctx, backup, creates)
}

func (r *run) beginTree(ctx context.Context) error {
	if err := r.acquire(ctx, r.source, func(h *s3queue.Hold) ([]keeper.Op, error) {
		h.Stage = s3queue.HoldRestoring
		return createRoot(ctx, r.source)
	}); err != nil {
		return err
	}
	return r.source.setStage(ctx, s3queue.HoldRestoring)
}

func (r *run) finishTree(ctx context.Context, backup *keeper.Backup, creates bool) error {
	s := r.source
	local, err := tree.Local(backup)
	if err != nil {
		return err
	}
	// Entries come back only where a clean-up took them. Those of dropped tables
	// would make the tree outlive its next DROP.
	saved, hadRegistry := local[s3queue.RegistryNode]
	var entries []s3queue.Registration
	if slices.Contains([]s3queue.Code{s3queue.OrphanTree, s3queue.GhostRegistration}, s3queue.Code(backup.Purpose)) {
		entries = s3queue.Queue{Registry: s3queue.Registry(saved.Data)}.Entries()
	}
	return s.release(ctx, func(s3queue.Hold) (_ bool, ops []keeper.Op, err error) {
		if hadRegistry {
			ops, err = s.registering(ctx, func(registry s3queue.Registry) s3queue.Registry {
				for _, entry := range entries {
					registry = registry.With(entry)
				}
				return registry
			})
		}
		if err == nil && r.job.Backup.Open {
			var open []keeper.Op
			open, err = s.opening(ctx)
			ops = append(ops, open...)
		}
		if creates {
			ops = append(ops, keeper.Create(s3queue.MetadataNode, []byte(r.job.Metadata)))
		}
		return true, ops, err
	})
}
