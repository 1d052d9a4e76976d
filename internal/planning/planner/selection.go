package planner

import (
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/planning/vet"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// Select plans a replay or a skip of the chosen queues' files.
func Select(
	ctx context.Context, c *survey.Cluster, queues choice.Choice, wanted tree.FileFilter, vouched []plan.Vouch,
) (plan.Plan, error) {
	s, err := c.Survey(ctx, survey.Scope{Choice: queues})
	if err == nil {
		err = s.Sighted()
	}
	if err == nil {
		err = vet.Listings(ctx, c, &s, func(q s3queue.Queue) bool { return tree.NeedsListing(wanted.Code, q.Mode) })
	}
	if err != nil {
		return plan.Plan{}, err
	}
	// The marks that planning makes up are only measured, so any id of the right length will do.
	wanted.PlanID = uuid.NewString()
	all, refusals, err := readEach(s.Queues, func(q s3queue.Queue) (plan.Chosen, error) {
		return choose(ctx, c, q, wanted, vouched)
	})
	if err != nil {
		return plan.Plan{}, err
	}
	if len(refusals.Refused) > 0 && !slices.ContainsFunc(all, func(c plan.Chosen) bool { return c.Files > 0 }) {
		return plan.Plan{}, refusals.Err()
	}
	build := plan.Replay
	if wanted.Code == s3queue.Skip {
		build = plan.Skip
	}
	p, err := vetted(ctx, c, &s, func() (plan.Plan, error) { return build(s, wanted.Glob, all) })
	return p, alsoRefused(p, err, refusals.Refused)
}

func choose(
	ctx context.Context, c *survey.Cluster, q s3queue.Queue, wanted tree.FileFilter, vouched []plan.Vouch,
) (chosen plan.Chosen, err error) {
	lists := tree.NeedsListing(wanted.Code, q.Mode)
	if err := plan.Selectable(q, lists); err != nil {
		return chosen, err
	}
	t, err := c.Tree(ctx, q)
	if err != nil {
		return chosen, err
	}
	var source bucket.Source
	if lists {
		if source, err = c.Objects(ctx, q.Tables[0], q.Metadata.Format); err != nil {
			return chosen, err
		}
	}
	found, err := t.Select(ctx, wanted, source, func(keeper.Node) error { return nil })
	if err != nil {
		return chosen, err
	}
	chosen = plan.Chosen{
		Tree: q.Location, Usage: found.Usage, UpToZxid: found.UpToZxid, Watermarks: len(found.Moves), Vouched: vouched,
		Selection: plan.Selection{
			Before: wanted.Before, Objects: found.Objects.Bytes(), Adjustments: found.Adjustments,
			Files: found.Keys.Count, Examples: found.Keys.Examples,
		},
	}
	if !lists && chosen.Files > 0 {
		chosen.Gone, err = gone(ctx, c, q, found.Keys)
	}
	if err == nil && wanted.Code == s3queue.Replay && chosen.Files > 0 {
		chosen.Receivers, err = vet.Replay(ctx, c, q, found.Inserted, vouched)
	}
	return chosen, err
}

// gone looks for a sample of the objects, if our user may. It refuses a replay of which none is there.
func gone(ctx context.Context, c *survey.Cluster, q s3queue.Queue, keys s3queue.Keys) ([]string, error) {
	objects, err := c.Objects(ctx, q.Tables[0], q.Metadata.Format)
	var found map[string]bucket.Object
	if err == nil {
		found, err = objects.Find(ctx, keys.Examples)
	}
	if err != nil {
		why, _ := survey.Unlistable(err)
		c.Log.Warnf("whether the objects of %s are still in the bucket was not checked: %s",
			q.Tables[0].FullName(), why)
		return nil, context.Cause(ctx)
	}
	missing := slices.DeleteFunc(slices.Clone(keys.Examples), func(key string) bool { return found[key].Size > 0 })
	if int64(len(missing)) == keys.Count {
		return nil, plan.Refuse("Put the objects back under their keys first",
			"the bucket no longer has %s, so there is nothing to read", text.Some(missing, 5))
	}
	return missing, nil
}
