package op

import (
	"context"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/planning/vet"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// replay has a queue read some files once more.
type replay struct{ selection }

func init() {
	registerStopped(s3queue.Replay, func(e stoppedEdit) editor { return replay{selection{e}} })
}

func (r replay) Steps() []plan.Step { return r.steps(plan.StepRemove) }

func (r replay) Describe() Description {
	return r.describe("Read %s of %s once more", "to be read once more")
}

func (r replay) Recipe() protocol.Recipe {
	return r.recipeWith(protocol.ForgetFiles, tree.FileFilter{})
}

// Pick asks the targets again whether they would take the rows, unless that would hold up a stopped queue.
func (r replay) Pick(ctx context.Context, p *Picking) error {
	return r.pick(ctx, p, tree.FileFilter{}, func(found tree.Matches) (err error) {
		if !p.Stopping {
			_, err = vet.Replay(ctx, p.Servers, p.Queue, found.Inserted, r.Vouched)
		}
		return err
	})
}

// Replay asks for the files that match a glob to be read once more.
type Replay struct {
	Queues  choice.Choice
	Match   string
	Vouched []plan.Vouch
}

func (r Replay) validate() (survey.Need, error) {
	if r.Match == "" {
		return 0, fault.BadInput("give --match GLOB; '**' means every file")
	}
	return survey.NeedBoth, checkFileChoice(r.Queues, r.Match)
}

func (r Replay) plan(ctx context.Context, c *survey.Cluster) (plan.Plan, error) {
	return planSelection(ctx, c, r.Queues, tree.FileFilter{Glob: r.Match}, r)
}

func (r Replay) examine(
	ctx context.Context, c *survey.Cluster, q s3queue.Queue, found tree.Matches, chosen *Chosen,
) (err error) {
	if q.Mode != s3queue.Ordered { // an ordered queue's files were chosen from a listing
		chosen.Gone, err = gone(ctx, c, q, found.Keys)
	}
	if err == nil {
		chosen.Receivers, err = vet.Replay(ctx, c, q, found.Inserted, r.Vouched)
	}
	return err
}

// From makes the plan from what has been read of the cluster.
func (r Replay) From(s s3queue.Survey, chosen []Chosen) (plan.Plan, error) {
	return selectionPlan(s, plan.Rule{Code: s3queue.Replay, Match: r.Match}, chosen, r.complete,
		func(table string) error {
			return fault.BadInput("no file that has been read matches %s; %s; see %s", r.Match, howGlobsMatch,
				text.Keepermig("files --table "+table+" --state processed"))
		})
}

func (r Replay) complete(job *plan.Job, c Chosen) error {
	job.Vouched = r.Vouched
	job.Warnings = []string{"Their rows will arrive a second time, unless they were skipped or you have deleted " +
		"them first."}
	if len(c.Receivers) > 0 {
		job.Warnings = append(job.Warnings, "These tables get the rows again: "+strings.Join(c.Receivers, ", ")+
			". Take the old rows out of each, or a roll-up among them counts the files twice.")
	}
	if len(c.Gone) > 0 {
		job.Warnings = append(job.Warnings,
			"Some are no longer in the bucket, and cannot be read: "+text.Some(c.Gone, 5)+".")
	}
	if job.Vouches(plan.NewContent) {
		job.Evidence += "; with " + plan.NewContent.Flag() + " the operator vouches that no target will drop the rows"
	}
	return nil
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
		return nil, fault.Refuse("Put the objects back under their keys first",
			"the bucket no longer has %s, so there is nothing to read", text.Some(missing, 5))
	}
	return missing, nil
}
