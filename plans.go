package keepermig

import (
	"context"
	"time"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/run/planfile"
	"github.com/keepermig/keepermig/plan"
)

// PlanMigration plans to move queues to another Keeper or path. m.To may be written as in a keeper_path.
// Like the other Plan methods, it changes nothing.
func (c *Cluster) PlanMigration(ctx context.Context, queues Queues, m plan.Migration) (plan.Plan, error) {
	return op.Plan(ctx, c.servers, op.Migrate{Queues: choice.Choice(queues), Migration: m})
}

// PlanAlteration plans to give queues the CREATE statements in a file or a directory, which Apply reads again.
func (c *Cluster) PlanAlteration(
	ctx context.Context, queue Queues, file string, vouched ...plan.Vouch,
) (plan.Plan, error) {
	return op.Plan(ctx, c.servers, op.Alter{Queues: choice.Choice(queue), Paths: []string{file}, Vouched: vouched})
}

// PlanCleanup plans to remove stale state from the queues' trees, and from those under the paths in cleanup.Named.
func (c *Cluster) PlanCleanup(ctx context.Context, queues Queues, cleanup plan.Cleanup) (plan.Plan, error) {
	return op.Plan(ctx, c.servers, op.Clean{Queues: choice.Choice(queues), Cleanup: cleanup})
}

// PlanRetry plans to have the failed files that match a glob read again. An empty one matches all.
func (c *Cluster) PlanRetry(
	ctx context.Context, queues Queues, match string, vouched ...plan.Vouch,
) (plan.Plan, error) {
	return op.Plan(ctx, c.servers, op.Retry{Queues: choice.Choice(queues), Match: match, Vouched: vouched})
}

// PlanReplay plans to have the files that match a glob read once more.
func (c *Cluster) PlanReplay(
	ctx context.Context, queues Queues, match string, vouched ...plan.Vouch,
) (plan.Plan, error) {
	return op.Plan(ctx, c.servers, op.Replay{Queues: choice.Choice(queues), Match: match, Vouched: vouched})
}

// PlanSkip plans to mark unread files as done: either those that match a glob, or those from before a time.
func (c *Cluster) PlanSkip(
	ctx context.Context, queues Queues, match string, before time.Time, vouched ...plan.Vouch,
) (plan.Plan, error) {
	return op.Plan(ctx, c.servers,
		op.Skip{Queues: choice.Choice(queues), Match: match, Before: before, Vouched: vouched})
}

// PlanPause plans to keep queues from reading until they are resumed.
func (c *Cluster) PlanPause(ctx context.Context, queues Queues, reason string) (plan.Plan, error) {
	return op.Plan(ctx, c.servers, op.Pause{Queues: choice.Choice(queues), Reason: reason})
}

// PlanResume plans to let paused queues read again. unknown is for a tree that came back from a backup, and may be "".
func (c *Cluster) PlanResume(
	ctx context.Context, queues Queues, unknown plan.Fate, vouched ...plan.Vouch,
) (plan.Plan, error) {
	return op.Plan(ctx, c.servers,
		op.Resume{Queues: choice.Choice(queues), Recovering: op.Recovering{Unknown: unknown, Vouched: vouched}})
}

// PlanRebuild plans to work out the progress of queues whose trees are lost. unknown may be "".
func (c *Cluster) PlanRebuild(
	ctx context.Context, queues Queues, unknown plan.Fate, vouched ...plan.Vouch,
) (plan.Plan, error) {
	return op.Plan(ctx, c.servers,
		op.Rebuild{Queues: choice.Choice(queues), Recovering: op.Recovering{Unknown: unknown, Vouched: vouched}})
}

// Restore says which backup to write back, and where.
type Restore struct {
	// From is the backup's file.
	From string
	// To and ToPath name another Keeper or path than the one that it was taken from.
	To, ToPath string
	// Open lets tables read from a tree that would otherwise come back paused.
	Open bool
	// ForgetHosts are servers that are gone for good.
	ForgetHosts []string
	// Unknown says what becomes of a file that may or may not have been read since the backup.
	Unknown plan.Fate
}

// PlanRestore plans to write a backup back.
func (c *Cluster) PlanRestore(ctx context.Context, r Restore) (plan.Plan, error) {
	request, err := op.Restore{
		From: r.From, To: r.To, ToPath: r.ToPath, Open: r.Open, ForgetHosts: r.ForgetHosts,
		Recovering: op.Recovering{Unknown: r.Unknown},
	}.Read()
	if err != nil {
		return plan.Plan{}, err
	}
	return op.Plan(ctx, c.servers, request)
}

// SavedPlan is a plan in its file, with which any machine can finish it or roll it back.
// Its journal and backups go into a directory beside that, whose name ends in .run.
type SavedPlan struct {
	Plan plan.Plan
	File string
}

// Save writes a plan's file. If that holds an earlier plan which has been
// applied, that is renamed, with its journal, and earlier is its new name.
func Save(p plan.Plan, file string) (saved SavedPlan, earlier string, err error) {
	earlier, err = planfile.Save(p, file)
	return SavedPlan{Plan: p, File: file}, earlier, err
}

// Load reads a plan's file, which may be from any release.
func Load(file string) (SavedPlan, error) {
	p, err := planfile.Load(file)
	return SavedPlan{Plan: p, File: file}, err
}
