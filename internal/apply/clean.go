package apply

import (
	"context"
	"fmt"
	"slices"

	"github.com/keepermig/keepermig/internal/text"
	"github.com/keepermig/keepermig/internal/tree"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// pick applies the job's rule to the tree as it is now.
func (r *run) pick(ctx context.Context, visit tree.Visit) error {
	q, err := r.queue(r.source.Tree)
	if err != nil {
		return err
	}
	if err := q.Client().Sync(ctx); err != nil {
		return err
	}
	switch rule := r.job.Rule; rule.Code {
	case s3queue.StaleUnordered:
		return q.StaleFiles(ctx, visit)
	case s3queue.StaleRetryMarker:
		return q.StaleRetries(ctx, visit)
	case s3queue.FailedFiles:
		return q.Failed(ctx, rule.Match, rule.UpToZxid, visit)
	case s3queue.DepartedFiles:
		bucket, err := r.Cluster.Bucket(ctx, r.st.Source.Tables[0], q.Format)
		if err != nil {
			return err
		}
		return q.Departed(ctx, bucket, visit)
	case s3queue.GhostRegistration:
		var registry s3queue.Registry
		for _, ghost := range r.ghosts() {
			registry = registry.With(ghost)
		}
		return visit(keeper.Node{Path: s3queue.RegistryNode, Data: []byte(registry)})
	case s3queue.AbandonedClaim:
		claims, err := q.Claims(ctx)
		for i := 0; err == nil && i < len(claims); i++ {
			err = visit(claims[i])
		}
		return err
	}
	return fmt.Errorf("this keepermig cannot clean %s", r.job.Rule.Code)
}

// ghosts were judged at the plan's check and again at this phase's, and so have
// had time to show up if they were only being created.
func (r *run) ghosts() []s3queue.Registration {
	return r.st.Survey.Owners(r.st.Source, r.job.Rule.Criteria).Ghosts
}

// remove deletes what the backup step has just put into a verified backup.
func (r *run) remove(ctx context.Context) error {
	r.changed = true
	switch r.job.Rule.Code {
	case s3queue.OrphanTree:
		return r.removeOrphan(ctx)
	case s3queue.GhostRegistration:
		return r.removeGhosts(ctx)
	}
	guards, err := r.ownerGuards(ctx)
	if err != nil {
		return err
	}
	bulk, err := r.source.bulk(ctx, guards...)
	if err != nil {
		return err
	}
	progress, end := r.bar(r.backup.Digest.Nodes)
	defer end()
	erased, err := bulk.Erase(ctx, r.backup, keeper.Rules{Progress: progress}, true)
	if r.nodes += erased.Deleted.Nodes; err != nil {
		return err
	}
	if erased.Changed > 0 {
		r.Log.Warnf("%s: %s changed since the backup, and stayed", r.job.Name(), text.Count(erased.Changed, "znode"))
	}
	return r.recordf(&erased.Deleted, "deleted from %s, leaving %d that had changed", r.job.Source, erased.Changed)
}

// ownerGuards stop a deletion at once if a table registers meanwhile, for the
// rules that rest on who owns the tree.
func (r *run) ownerGuards(ctx context.Context) ([]keeper.Op, error) {
	restsOnOwners := len(r.job.Tables) > 0 || r.job.Rule.Code == s3queue.OrphanTree
	if !restsOnOwners || !r.st.Source.HasRegistry {
		return nil, nil
	}
	guard, err := r.sameRegistry(ctx, r.source)
	return []keeper.Op{guard}, err
}

func (r *run) removeOrphan(ctx context.Context) error {
	guards, err := r.ownerGuards(ctx)
	if err != nil {
		return err
	}
	if err := r.eraseProgress(ctx, guards...); err != nil {
		return err
	}
	r.nodes = r.st.Source.Znodes
	return r.removeTree(ctx, r.source, false, guards...)
}

func (r *run) removeGhosts(ctx context.Context) error {
	ghosts := r.ghosts()
	if err := r.check(ctx); err != nil {
		return err
	}
	ghosts = slices.DeleteFunc(ghosts, func(g s3queue.Registration) bool { return !slices.Contains(r.ghosts(), g) })
	if err := r.source.change(ctx, func(*s3queue.Hold) ([]keeper.Op, error) {
		return r.source.registering(ctx, func(registry s3queue.Registry) s3queue.Registry {
			for _, ghost := range ghosts {
				registry = registry.Without(ghost)
			}
			return registry
		})
	}); err != nil {
		return err
	}
	r.nodes = int64(len(ghosts))
	return r.recordf(nil, "removed from the registry of %s: %v", r.job.Source, ghosts)
}
