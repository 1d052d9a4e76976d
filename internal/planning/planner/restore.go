package planner

import (
	"cmp"
	"context"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// ReadBackup verifies a backup and says what restoring it means. A migration's
// backup comes back fenced unless open is set, because its queue lives elsewhere.
func ReadBackup(file string, open bool) (plan.Restoration, error) {
	file, err := filepath.Abs(file)
	if err != nil {
		return plan.Restoration{}, err
	}
	backup, err := keeper.OpenBackup(file)
	if err != nil {
		return plan.Restoration{}, plan.BadInput("%w", err)
	}
	local, err := tree.Local(backup)
	r := plan.Restoration{
		Backup:   plan.Backup{File: file, SHA256: backup.SHA256, Taken: backup.Taken, Purpose: backup.Purpose},
		Tree:     s3queue.ParseLocation(backup.Keeper + ":" + backup.Path),
		Metadata: backup.Note, Size: s3queue.Usage{Nodes: backup.Digest.Nodes, Bytes: backup.Digest.Bytes},
	}
	_, wasOpen := local[s3queue.ProcessingNode]
	r.Open = r.Whole() && (open ||
		(wasOpen && (r.Purpose == plan.PurposeManual || r.Purpose == string(s3queue.OrphanTree))))
	return r, err
}

// Restore plans to write a backup back.
func Restore(ctx context.Context, c *survey.Cluster, r plan.Restoration) (plan.Plan, error) {
	if _, err := c.Keeper(ctx, r.Tree.Keeper); err != nil {
		return plan.Plan{}, err
	}
	s, err := ask(ctx, c, r.ForgetHosts, "--forget-host")
	if err == nil {
		err = c.ReadTrees(ctx, &s, []s3queue.Location{r.Tree}, survey.Scope{})
	}
	// The first round may find a tombstone. A Keeper that is lost, which is why people restore, shows no twin.
	for round := 0; round < 2 && err == nil && r.Open; round++ {
		err = c.ReadTrees(ctx, &s, slices.DeleteFunc(r.Twins(s), func(at s3queue.Location) bool {
			return !c.Answers(ctx, at.Keeper)
		}), survey.Scope{})
	}
	if err != nil {
		return plan.Plan{}, err
	}
	return vetted(ctx, c, &s, func() (plan.Plan, error) { return plan.Restore(s, r) })
}

// Elsewhere turns a restoration to another Keeper or path, where it is fenced unless open is set.
// An empty part stays as it was.
func Elsewhere(r plan.Restoration, to s3queue.Location, open bool) (plan.Restoration, error) {
	if to.Path != "" && (!path.IsAbs(to.Path) || path.Clean(to.Path) == "/" || strings.ContainsAny(to.Path, "{}") ||
		strings.ContainsFunc(to.Path, unicode.IsControl)) {
		return r, plan.BadInput("--to-path %s must start with /, name a node, and hold no macro", to.Path)
	}
	from := r.Tree
	r.Tree, r.Open = s3queue.Location{
		Keeper: cmp.Or(to.Keeper, from.Keeper), Path: path.Clean(cmp.Or(to.Path, from.Path)),
	}, r.Whole() && open
	if r.Tree != from {
		r.From = &from
	}
	return r, nil
}
