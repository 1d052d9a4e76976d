package op

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// retry deletes the records of failed files, so that the queue reads those files again.
type retry struct{ stoppedEdit }

func init() { registerStopped(s3queue.FailedFiles, func(e stoppedEdit) editor { return retry{e} }) }

func (r retry) Describe() Description {
	d := r.stoppedEdit.Describe()
	d.Summary = fmt.Sprintf("Have %s try %s again, with the queue stopped for seconds on %s. Its tree is %s.",
		r.Name(), text.Count(r.Size.Nodes, "failed file"), hostsOf(r.Job), where(r.Source))
	d.Result = func(files int64, _ plan.Stage) string {
		if files == 0 {
			return ""
		}
		return text.Count(files, "failed file") + " will be read again"
	}
	return d
}

// Hazard needs no look at the tree, since tree.Queue.Failed refuses each file that lies under a watermark.
func (retry) Hazard(plan.State) s3queue.Observation {
	return s3queue.RuledOut("the queue has not moved past any of these files for good, so each will be read")
}

func (r retry) Pick(ctx context.Context, p *Picking) error {
	return p.Tree.Failed(ctx, r.Rule.Match, r.Rule.UpToZxid, p.Visit)
}

// CheckRollback refuses if the tree has fewer failures than the plan counted, since the retry has then run.
func (r retry) CheckRollback(st plan.State) error {
	return r.refuseRollbackOnceRun(st, isMoreThanSkeleton(st) && st.Source.Failed >= r.Size.Nodes)
}

func (retry) LargestListing(st plan.State) int64 { return st.Source.Failed + st.Source.Retriable }

// Retry asks for the failed files whose keys match a glob to be read again. An empty glob matches all.
type Retry struct {
	Queues  choice.Choice
	Match   string
	Vouched []plan.Vouch
}

func (r Retry) validate() (survey.Need, error) {
	return survey.NeedBoth, checkFileChoice(r.Queues, r.Match)
}

func (r Retry) plan(ctx context.Context, c *survey.Cluster) (plan.Plan, error) {
	s, err := surveyQueues(ctx, c, survey.Scope{Choice: r.Queues})
	if err != nil {
		return plan.Plan{}, err
	}
	all, refusals, err := readEach(s.Queues, func(q s3queue.Queue) (Failures, error) {
		failures, err := failuresOf(ctx, c, q, r.Match)
		return failures, cmp.Or(err, r.repeatsNoRows(failures))
	})
	if err != nil {
		return plan.Plan{}, err
	}
	p, err := planWithVetting(ctx, c, &s, func() (plan.Plan, error) { return r.From(s, all) })
	return p, withEarlierRefusals(p, err, refusals.Refused)
}

// Failures is the failed files of one tree that a retry means.
type Failures struct {
	Tree s3queue.Location
	s3queue.Usage
	// UpToZxid is the newest of their nodes.
	UpToZxid int64
	// PartlyInserted are the files of which some rows may have arrived before they failed.
	PartlyInserted s3queue.Keys
}

// From makes the plan from what has been read of the cluster.
func (r Retry) From(s s3queue.Survey, failures []Failures) (plan.Plan, error) {
	p := plan.New(s.Taken)
	for _, f := range failures {
		q := s.Queue(f.Tree)
		if f.Nodes == 0 {
			p.Notes = append(p.Notes, text.Hintf("No failed file of %s matches.", q.Location))
			continue
		}
		job := newStoppedEdit(p.ID, s, q, plan.Rule{Code: s3queue.FailedFiles, Match: r.Match, UpToZxid: f.UpToZxid},
			f.Usage)
		job.Vouched, job.Warnings = r.Vouched, []string{
			"Rows that the server inserted from a file before it failed arrive again when the file is read.",
		}
		if slices.ContainsFunc(q.Tables, plan.InReplicated) && q.Processing > 0 {
			job.Warnings = append(job.Warnings,
				"In a Replicated database the stop also deletes claims that have no owner. The journal records them.")
		}
		if f.PartlyInserted.Count > 0 {
			job.Evidence += "; some rows of " + f.PartlyInserted.String() +
				" may have arrived, which the operator accepts"
		}
		p.Jobs = append(p.Jobs, job)
	}
	return checkAndSeal(p, s)
}

// repeatsNoRows returns a refusal if a retry would insert rows that have arrived already.
func (r Retry) repeatsNoRows(f Failures) error {
	if f.PartlyInserted.Count == 0 || slices.Contains(r.Vouched, plan.AcceptRepeatedRows) {
		return nil
	}
	return fault.Refuse("Delete those files' rows from every target, unless the target deduplicates and the "+
		"objects are "+
		"unchanged. Then add "+plan.AcceptRepeatedRows.Flag(),
		"%s failed after the server had begun to insert its rows, so a retry would repeat some: %s",
		f.PartlyInserted.Size("file"), f.PartlyInserted)
}

func failuresOf(ctx context.Context, c *survey.Cluster, q s3queue.Queue, match string) (Failures, error) {
	failures := Failures{Tree: q.Location}
	t, err := c.Tree(ctx, q)
	if err != nil {
		return failures, err
	}
	var keys []string
	err = t.Failed(ctx, match, 0, func(n keeper.Node) error {
		failures.UpToZxid = max(failures.UpToZxid, n.Stat.CreateZxid)
		if file, named := s3queue.FileOf(n.Name(), n.Data); named {
			keys = append(keys, file.Key)
		}
		return tree.Tally(&failures.Usage)(n)
	})
	if err == nil {
		failures.PartlyInserted, err = partlyInserted(ctx, c, q, keys)
	}
	return failures, err
}

// partlyInserted finds the files that the servers remember to have failed after some of their rows may have arrived.
func partlyInserted(
	ctx context.Context, c *survey.Cluster, q s3queue.Queue, keys []string,
) (found s3queue.Keys, err error) {
	partial := map[string]bool{}
	for _, t := range q.Tables {
		replica := c.Replica(t.Address)
		tries, err := replica.Tries(ctx, t, keys)
		if err != nil {
			return found, err
		}
		tries = slices.DeleteFunc(tries, func(try clickhouse.Try) bool { return !try.Failed || try.Rows == 0 })
		if len(tries) == 0 {
			continue
		}
		receivers, err := replica.Receivers(ctx, t)
		if err != nil {
			return found, err
		}
		for _, try := range tries {
			// If the insert itself has failed, a file of one block has left no row in a single target.
			const oneBlock = 1_000_000
			if !strings.Contains(try.Exception, "while pushing to view") || len(receivers) > 1 || try.Rows > oneBlock {
				partial[try.Key] = true
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(partial)) {
		found.Add(key)
	}
	return found, nil
}
