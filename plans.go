package keepermig

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/planning/planner"
	"github.com/keepermig/keepermig/internal/run/planfile"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// PlanMigration plans to move queues to another Keeper or path. m.To may be written as in a keeper_path.
// Like the other Plan methods, it changes nothing.
func (c *Cluster) PlanMigration(ctx context.Context, queues Queues, m plan.Migration) (plan.Plan, error) {
	to, err := destination(m.To, m.ToPath)
	if err == nil && to.Keeper == "" {
		err = plan.BadInput(
			"give --to NAME, the target Keeper's name in ClickHouse's <auxiliary_zookeepers>, or default")
	}
	if err != nil {
		return plan.Plan{}, err
	}
	m.To, m.ToPath, queues.Tables = to.Keeper, to.Path, slices.Concat(queues.Tables, m.Tables)
	return c.plan(ctx, survey.NeedBoth, func() (plan.Plan, error) {
		return planner.Migrate(ctx, c.servers, choice.Choice(queues), m)
	})
}

// destination takes a Keeper's name as people copy it from a keeper_path: with its colon, or with the path too.
func destination(to, toPath string) (s3queue.Location, error) {
	name, path, _ := strings.Cut(strings.TrimSpace(to), ":")
	toPath = strings.TrimPrefix(strings.TrimSpace(toPath), name+":")
	switch {
	case strings.HasPrefix(name, "/"):
		return s3queue.Location{},
			plan.BadInput("--to takes a Keeper's name, such as default; give %s as --to-path", to)
	case path != "" && path[0] != '/':
		return s3queue.Location{},
			plan.BadInput("--to takes ClickHouse's name for a Keeper, such as aux, and not %s", to)
	case path != "" && toPath != "" && path != toPath:
		return s3queue.Location{}, plan.BadInput("--to and --to-path name different paths; give only one")
	}
	return s3queue.Location{Keeper: name, Path: cmp.Or(toPath, path)}, nil
}

// PlanAlteration plans to give one queue the CREATE statement in a file, which Apply reads again.
func (c *Cluster) PlanAlteration(
	ctx context.Context, queue Queues, file string, vouched ...plan.Vouch,
) (plan.Plan, error) {
	if err := planner.CheckDefinitionFile(file); err != nil {
		return plan.Plan{}, err
	}
	return c.plan(ctx, survey.NeedBoth, func() (plan.Plan, error) {
		return planner.Alter(ctx, c.servers, choice.Choice(queue), file, vouched)
	})
}

// PlanCleanup plans to remove stale state from the queues' trees, and from those under the paths in cleanup.Named.
func (c *Cluster) PlanCleanup(ctx context.Context, queues Queues, cleanup plan.Cleanup) (plan.Plan, error) {
	return c.plan(ctx, queues.needs(), func() (plan.Plan, error) {
		return planner.Clean(ctx, c.servers, survey.Scope{Choice: choice.Choice(queues), Roots: cleanup.Named}, cleanup)
	})
}

// PlanRetry plans to have the failed files that match a glob read again. An empty one matches all.
func (c *Cluster) PlanRetry(
	ctx context.Context, queues Queues, match string, vouched ...plan.Vouch,
) (plan.Plan, error) {
	if err := checkFiles(queues, match); err != nil {
		return plan.Plan{}, err
	}
	return c.plan(ctx, survey.NeedBoth, func() (plan.Plan, error) {
		return planner.Retry(ctx, c.servers, choice.Choice(queues), match, vouched)
	})
}

// PlanReplay plans to have the files that match a glob read once more.
func (c *Cluster) PlanReplay(
	ctx context.Context, queues Queues, match string, vouched ...plan.Vouch,
) (plan.Plan, error) {
	if match == "" {
		return plan.Plan{}, plan.BadInput("give --match GLOB; '**' means every file")
	}
	return c.planSelection(ctx, queues, tree.FileFilter{Code: s3queue.Replay, Glob: match}, vouched...)
}

// PlanSkip plans to mark unread files as done: either those that match a glob, or those from before a time.
func (c *Cluster) PlanSkip(
	ctx context.Context, queues Queues, match string, before time.Time, vouched ...plan.Vouch,
) (plan.Plan, error) {
	if (match == "") == before.IsZero() {
		return plan.Plan{}, plan.BadInput("give either --match GLOB or --before TIME")
	}
	return c.planSelection(ctx, queues, tree.FileFilter{Code: s3queue.Skip, Glob: match, Before: before}, vouched...)
}

func (c *Cluster) planSelection(
	ctx context.Context, queues Queues, wanted tree.FileFilter, vouched ...plan.Vouch,
) (plan.Plan, error) {
	if err := checkFiles(queues, wanted.Glob); err != nil {
		return plan.Plan{}, err
	}
	return c.plan(ctx, survey.NeedBoth, func() (plan.Plan, error) {
		return planner.Select(ctx, c.servers, choice.Choice(queues), wanted, vouched)
	})
}

func checkFiles(queues Queues, match string) error {
	if len(queues.Tables) == 0 {
		return plan.BadInput("a plan for files needs a --table DATABASE.TABLE")
	}
	_, err := tree.Matcher(match)
	return err
}

// Restore says which backup to write back, and where.
type Restore struct {
	// From is the backup's file.
	From string
	// To and ToPath name another Keeper or path than the one that it was taken from.
	To, ToPath string
	// Open lets tables read from a tree that would otherwise come back fenced.
	Open bool
	// ForgetHosts are servers that are gone for good.
	ForgetHosts []string
}

// PlanRestore plans to write a backup back.
func (c *Cluster) PlanRestore(ctx context.Context, r Restore) (plan.Plan, error) {
	if r.From == "" {
		return plan.Plan{}, plan.BadInput("give --from BACKUP; a plan's backups are in the .run directory beside it")
	}
	to, err := destination(r.To, r.ToPath)
	if err != nil {
		return plan.Plan{}, err
	}
	restoration, err := planner.ReadBackup(r.From, r.Open)
	if err == nil && to != (s3queue.Location{}) {
		restoration, err = planner.Elsewhere(restoration, to, r.Open)
	}
	if err != nil {
		return plan.Plan{}, err
	}
	restoration.ForgetHosts = r.ForgetHosts
	return c.plan(ctx, survey.NeedKeeper,
		func() (plan.Plan, error) { return planner.Restore(ctx, c.servers, restoration) })
}

func (c *Cluster) plan(ctx context.Context, needs survey.Need, build func() (plan.Plan, error)) (plan.Plan, error) {
	if err := c.servers.Require(ctx, needs); err != nil {
		return plan.Plan{}, err
	}
	c.servers.SetPace(keeper.Pace{Gentle: true})
	p, err := build()
	return p, public(err)
}

// internalRefusal is an error that holds a refusal of a type that other modules cannot name.
type internalRefusal struct {
	error
	refusal *plan.Refusal
}

func (r internalRefusal) Unwrap() []error { return []error{r.error, r.refusal} }

// public lets errors.As find a *plan.Refusal in every refusal.
func public(err error) error {
	if refusal, is := errors.AsType[*fault.Refusal](err); is {
		return internalRefusal{err, (*plan.Refusal)(refusal)}
	}
	return err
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
