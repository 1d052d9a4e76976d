package planner

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/base/wait"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/planning/vet"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// Select plans a replay or a skip of the chosen queues' files.
func Select(ctx context.Context, c *survey.Cluster, queues choice.Choice, wanted tree.FileFilter) (plan.Plan, error) {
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
		return choose(ctx, c, q, wanted)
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
	ctx context.Context, c *survey.Cluster, q s3queue.Queue, wanted tree.FileFilter,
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
	found, err := selectSettled(ctx, t, wanted, source)
	if err != nil {
		return chosen, err
	}
	chosen = plan.Chosen{
		Tree: q.Location, Usage: found.Usage, UpToZxid: found.UpToZxid, Watermarks: len(found.Moves),
		Selection: plan.Selection{
			Before: wanted.Before, Newest: found.Newest, Files: found.Keys.Count, Examples: found.Keys.Examples,
		},
	}
	if !lists && chosen.Files > 0 {
		chosen.Gone, err = gone(ctx, c, q, found.Keys)
	}
	return chosen, err
}

// selectSettled lists again if the newest object is new. Its time is in whole
// seconds, so another may come within the same one, and must be counted too.
func selectSettled(
	ctx context.Context, t tree.Queue, wanted tree.FileFilter, source bucket.Source,
) (tree.Matches, error) {
	const clockSlack = time.Minute
	ignore, began := func(keeper.Node) error { return nil }, time.Now()
	found, err := t.Select(ctx, wanted, source, ignore)
	if err != nil || source == nil || found.Newest.Before(began.Add(-clockSlack)) {
		return found, err
	}
	if err := wait.Sleep(ctx, time.Second); err != nil {
		return found, err
	}
	wanted.Newest = found.Newest
	return t.Select(ctx, wanted, source, ignore)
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
