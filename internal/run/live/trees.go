package live

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/keeper"
)

// trees is the apply.Trees of one job.
type trees struct {
	cluster  *Cluster
	job      *plan.Job
	number   int
	replicas *replicas
	// sides has nil for a Keeper that was not given.
	sides    [2]*lockedTree
	replaced atomic.Bool

	// These are what the last BackUp and the last CatchUp left for the next effect.
	backup   *keeper.Backup
	selected tree.Matches
	caughtUp keeper.Changes
	mending  mending
	// emptyTree is what a server has written for the scratch table of a rebuild.
	emptyTree *keeper.Backup
}

func (t *trees) Perform(
	ctx context.Context, effect protocol.Effect, o *protocol.Observed, hurry bool,
) (report apply.Report) {
	switch e := effect.(type) {
	case protocol.Lock:
		report.Err = t.sides[e.Side].lock(ctx, e)
	case protocol.Change:
		report.Nodes, report.Err = t.sides[e.Side].change(ctx, e, t.job.Metadata)
		if report.Err == nil && len(e.Unregister) > 0 {
			report.Notes = []apply.Note{
				{Text: fmt.Sprintf("removed from the registry of %s: %v", e.Side.Of(t.job), e.Unregister)},
			}
		}
	case protocol.Bulk:
		if hurry {
			ctx = keeper.Hurry(ctx)
		} else if loadsKeeper(e) {
			if report.Err = t.cluster.turn.Acquire(ctx, 1); report.Err != nil {
				return apply.Report{Result: protocol.Result{Err: context.Cause(ctx)}}
			}
			defer t.cluster.turn.Release(1)
		}
		work := &bulk{trees: t, observed: o}
		work.report.Err = work.do(ctx, e)
		report = work.report
	default:
		report.Err = errors.ErrUnsupported
	}
	return report
}

// loadsKeeper is true for the bulk work that parallel jobs take turns at.
func loadsKeeper(effect protocol.Bulk) bool {
	switch effect.(type) {
	case protocol.Check, protocol.TakeCleanupLock, protocol.CountWatermarks, protocol.RemoveParents,
		protocol.ProveKeeper, protocol.FindRows:
		return false
	}
	return true
}

func (t *trees) Touch(ctx context.Context, side protocol.Side, lease time.Duration) error {
	t.sides[side].lease.Store(int64(lease))
	return t.sides[side].touch(ctx)
}

func (t *trees) Idle() {
	for _, side := range t.sides {
		if side != nil {
			side.lease.Store(0)
		}
	}
}

func (t *trees) Unlock() {
	t.sides[protocol.Target].unlock()
	t.sides[protocol.Source].unlock()
	t.replaced.Store(false)
	t.backup, t.selected, t.caughtUp = nil, tree.Matches{}, keeper.Changes{}
	t.mending = mending{}
	t.replicas.recent.reset(time.Time{})
}
