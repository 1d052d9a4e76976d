package op

import (
	"cmp"
	"context"
	"slices"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// outsideGlob makes an unordered queue forget the files that its glob no longer matches. It leaves a note on the tree,
// by which an alter that widens the glob again knows that those objects were read.
type outsideGlob struct{ departed }

func init() {
	registerLive(s3queue.OutsideGlob, func(e liveEdit) editor { return outsideGlob{departed{e}} })
}

func (o outsideGlob) Recipe() protocol.Recipe {
	recipe := o.recipe(protocol.ForgetAndNote)
	recipe.IsNeeded = isMoreThanSkeleton
	return recipe
}

func (outsideGlob) Pick(ctx context.Context, p *Picking) error {
	matches, err := globOf(p.Queue)
	if err != nil {
		return err
	}
	p.Evidence(noTableListsThem)
	return p.Tree.OutsideGlob(ctx, matches, p.Visit)
}

const noTableListsThem = "the glob of every table on the tree leaves these keys out"

// globOf errs on the side of a match. listable has shown that all the queue's tables have the same glob.
func globOf(q s3queue.Queue) (matches func(key string) bool, err error) {
	create, err := ddl.Parse(q.Tables[0].DDL)
	if err != nil {
		return nil, err
	}
	glob, err := create.KeyGlob()
	if err != nil {
		return nil, fault.Refuse("Write the address out in the table's statement, with plan alter",
			"a named collection hides the glob of %s", q.Tables[0].FullName())
	}
	pattern, err := ddl.CompileWideGlob(glob)
	if err != nil {
		return nil, err
	}
	return pattern.MatchString, nil
}

// findOutsideGlob counts such files in the unordered queues of a survey.
func findOutsideGlob(
	ctx context.Context, c *survey.Cluster, s s3queue.Survey, cleanup *Cleanup,
) ([]plan.Refused, error) {
	cleanup.Unmatched = map[s3queue.Location]s3queue.Usage{}
	queues := slices.DeleteFunc(slices.Clone(s.Queues), func(q s3queue.Queue) bool {
		return q.InMaintenance() || len(q.Tables) == 0 || q.Mode != s3queue.Unordered
	})
	_, refusals, err := readEach(queues, func(q s3queue.Queue) (usage s3queue.Usage, err error) {
		matches, err := globOf(q)
		if err := cmp.Or(listable(s, q), err); err != nil {
			return usage, err
		}
		t, err := c.Tree(ctx, q)
		if err == nil {
			err = t.OutsideGlob(ctx, matches, tree.Tally(&usage))
		}
		cleanup.Unmatched[q.Location] = usage
		return usage, err
	})
	return refusals.Refused, cmp.Or(s.Sighted(), err)
}
