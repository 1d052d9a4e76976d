package op

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/keyset"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/internal/diagnosis/reads"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// This file has what the operations share that must work out which files a queue has read: rebuild, restore, the resume
// of a restored tree, and the conversion to unordered. Each looks once as it is planned, and again as it is applied.

// planRecovery returns the job's Recovery with what the servers and the targets show now, and the size of the nodes
// that this would write. backup is set if the job is to load one.
func planRecovery(
	ctx context.Context, c *survey.Cluster, job plan.Job, backup *keeper.Backup,
) (_ *plan.Recovery, size s3queue.Usage, err error) {
	client, err := c.Keeper(ctx, job.Source.Keeper)
	if err != nil {
		return nil, size, err
	}
	t, err := tree.Open(client.Tree(job.Source.Path), []byte(job.Metadata))
	if err != nil {
		return nil, size, err
	}
	request, err := readsRequest(ctx, c, job, t)
	if err != nil {
		return nil, size, err
	}
	if backup != nil {
		ledger, err := t.LedgerOf(backup)
		if request.Ledger = &ledger; err != nil {
			return nil, size, err
		}
	}
	if request.Objects, err = c.Objects(ctx, request.Subject.Listers()[0], t.Format); err != nil {
		return nil, size, mustList(job, err)
	}
	found, err := reads.Find(ctx, c, request, tree.Tally(&size))
	if err != nil {
		return nil, size, err
	}
	r := *job.Recovery
	r.Read, r.Unread, r.Unproved = found.Sets.Read.Bytes(), found.Sets.Unread.Bytes(), found.Sets.Unknown.Bytes()
	r.Summary = summaryOf(found, r.Unknown)
	return &r, size, isSound(job, t.Metadata, found)
}

func mustList(job plan.Job, err error) error {
	why, remedy := survey.Unlistable(err)
	return fault.Refuse(text.Hintf("To list the bucket, %s", remedy),
		"which files %s has read cannot be worked out, since %s", job.Recovery.Queue, why)
}

// pickReads is the Pick of such an operation.
func pickReads(ctx context.Context, job plan.Job, p *Picking) error {
	request, err := readsRequest(ctx, p.Servers, job, p.Tree)
	if err != nil {
		return err
	}
	if len(job.Tables) > 0 {
		request.Objects, err = p.Objects()
	} else {
		request.Objects, err = p.Servers.Objects(ctx, request.Subject.Listers()[0], p.Tree.Format)
	}
	if err != nil {
		return err
	}
	r := job.Recovery
	request.Planned = &reads.Sets{
		Read: keyset.Read(r.Read), Unread: keyset.Read(r.Unread), Unknown: keyset.Read(r.Unproved),
	}
	found, err := reads.Find(ctx, p.Servers, request, p.Visit)
	if err == nil {
		err = isSound(job, p.Tree.Metadata, found)
	}
	if err != nil {
		return err
	}
	p.Evidence(summaryOf(found, r.Unknown))
	p.Selected = tree.Matches{Keys: found.Read, Moves: found.Moves, Failures: found.Mended}
	return nil
}

func readsRequest(ctx context.Context, c *survey.Cluster, job plan.Job, t tree.Queue) (r reads.Request, err error) {
	r.Tree, r.Converts, r.MarksUnknown = t, job.Conversion != nil, job.Recovery.Unknown == plan.SkipUnknown
	if job.Backup != nil {
		r.NotBefore = job.Backup.Taken
	}
	if len(job.Tables) > 0 {
		r.Survey, r.Subject, err = plannedQueue(ctx, c, job)
	} else {
		r.Survey, r.Subject, err = witnessOf(ctx, c, job)
	}
	r.Subject.Unasked = job.LeftBehind
	r.Subject.Tree = s3queue.Queue{Location: job.Source, Mode: t.Mode, Metadata: t.Metadata, HasRegistry: true}
	return r, err
}

// plannedQueue describes the job's own tables from the plan, since they may be detached.
func plannedQueue(ctx context.Context, c *survey.Cluster, job plan.Job) (s3queue.Survey, lag.Subject, error) {
	queue := lag.Subject{Name: job.Recovery.Queue}
	s, err := ask(ctx, c, s3queue.Hosts(job.LeftBehind), "--forget-host")
	st := job.Locate(s)
	if err := cmp.Or(err, job.At(st).ReplicasAnswer()); err != nil {
		return s, queue, err
	}
	for _, t := range st.Tables {
		create, err := ddl.Parse(t.DDL)
		if err != nil {
			return s, queue, err
		}
		queue.Members = append(queue.Members, lag.Member{Detached: t.Old.Table == nil, Table: s3queue.Table{
			Host: t.Host, Address: t.On.Address, Database: t.Database, Name: t.Name, UUID: t.UUID,
			Engine: create.Engine, DDL: t.DDL, Location: job.Source,
		}})
	}
	return s, queue, nil
}

// findQueues finds attached and detached queues. It waits only briefly for a Keeper, since one may be lost.
func findQueues(ctx context.Context, c *survey.Cluster, queues choice.Choice) (s3queue.Survey, []lag.Subject, error) {
	return (&lag.Finder{Cluster: c, Choice: queues, Patience: 5 * time.Second}).Find(ctx)
}

// witnessOf finds the queue of a job that stops no table: its tables are detached, or are on the tree that the backup
// was taken from.
func witnessOf(ctx context.Context, c *survey.Cluster, job plan.Job) (s3queue.Survey, lag.Subject, error) {
	s, queues, err := findQueues(ctx, c, choice.Choice{Tables: []string{job.Recovery.Queue}})
	queue, found := witnessAmong(queues, job)
	if err == nil && !found {
		err = fault.Refuse("Give its replicas with --clickhouse, or make a new plan",
			"%s is no longer there to be asked which files it has read", job.Recovery.Queue)
	}
	return s, queue, err
}

func witnessAmong(queues []lag.Subject, job plan.Job) (_ lag.Subject, found bool) {
	for _, queue := range queues {
		wasThere := job.Backup != nil && job.Backup.From != nil && *job.Backup.From == queue.Tree.Location
		if (queue.Tree.Location == job.Source || wasThere) && len(queue.Listers()) > 0 {
			return queue, true
		}
	}
	return lag.Subject{}, false
}

// Witness returns a table whose statement has the definition of a job's queue.
func Witness(ctx context.Context, c *survey.Cluster, job plan.Job) (s3queue.Table, error) {
	request, err := readsRequest(ctx, c, job, tree.Queue{})
	if err != nil {
		return s3queue.Table{}, err
	}
	return request.Subject.Listers()[0], nil
}

func summaryOf(found reads.Result, unknown plan.Fate) string {
	parts := []string{text.Count(found.Read.Count, "file") + " already read"}
	if found.ByRows > 0 {
		parts[0] += fmt.Sprintf(" (%s by their rows alone)", text.Number(found.ByRows))
	}
	parts = append(parts, text.Number(found.Unread.Count)+" not yet read")
	if found.Failed.Count > 0 {
		parts = append(parts, text.Number(found.Failed.Count)+" failed")
	}
	if found.Unknown.Count > 0 {
		fate := map[plan.Fate]string{plan.ReadUnknown: "left to be read", plan.SkipUnknown: "marked as read"}[unknown]
		parts = append(parts,
			fmt.Sprintf("%s unknown and %s (%s)", text.Number(found.Unknown.Count), fate, found.Unknown))
	}
	if found.Gaps.Count > 0 {
		parts = append(parts, fmt.Sprintf("%s passed unread (%s)", text.Number(found.Gaps.Count), found.Gaps))
	}
	return strings.Join(parts, ", ")
}

// isSound refuses a result under which the queue would repeat or lose rows.
func isSound(job plan.Job, m s3queue.Metadata, found reads.Result) error {
	name, unknown := job.Recovery.Queue, job.Recovery.Unknown
	tracked := found.Settled + found.Read.Count
	if unknown == plan.SkipUnknown {
		tracked += found.Unknown.Count
	}
	repair := text.Keepermig("plan repair --table " + text.Shell(name) + " --match '**' -o repair.json")
	switch {
	case found.Unknown.Count > 0 && unknown == "":
		return fault.Refuse(text.Hintf("Make a plan with --unknown read, which may repeat their rows, or with "+
			"--unknown skip, which may leave them out. After a skip, this inserts those that are provably missing: %s",
			repair), "neither the servers' logs nor the targets' rows show whether %s has read %s: %s", name,
			text.Count(found.Unknown.Count, "file"), found.Unknown)
	case job.Conversion != nil:
		if m.KeepsObjects() {
			tracked = found.Read.Count + found.Unread.Count + found.Unknown.Count + found.Waiting
		}
		return fitsLimit(name, tracked, job.Conversion.Limit,
			"Plan with a higher --tracked-files-limit, or with 0 for none")
	case found.Gaps.Count > 0 && !job.Vouches(plan.AcceptRowChanges):
		return fault.Refuse(text.Hintf("Make a plan with %s. Once it is applied, this inserts their rows: %s",
			plan.AcceptRowChanges.Flag(), repair),
			"%s is ordered, and its watermarks would lie above %s, which it would never read: %s", name,
			found.Gaps.Size("unread file"), found.Gaps)
	case m.Mode == s3queue.Unordered:
		return fitsLimit(name, tracked, m.Limit, "Remove objects that have been read from the bucket first")
	}
	return nil
}

func fitsLimit(name string, tracked, limit int64, remedy string) error {
	if limit == 0 || tracked <= limit {
		return nil
	}
	return fault.Refuse(remedy, "%s would have to track %s, which is over its tracked_files_limit of %s. "+
		"The server would forget some, and read them again", name, text.Count(tracked, "file"), text.Number(limit))
}

// recoverySteps are those of a job that stops its queue to change its pause, and perhaps its progress.
func recoverySteps(job plan.Job) []plan.Step {
	var running, stopped []plan.StepName
	if job.Builds() {
		running = []plan.StepName{plan.StepRestore}
	}
	if job.Recovery != nil {
		stopped = []plan.StepName{plan.StepBackUp, plan.StepWrite}
	}
	if job.Recovery != nil && job.Recovery.StaysPaused {
		stopped = append(stopped, plan.StepPause, plan.StepAttach)
	} else {
		stopped = append(stopped, plan.StepOpen, plan.StepResume)
	}
	return slices.Concat(plan.Prepare.Running(plan.StepCheck), plan.Cutover.Running(running...), job.StopSteps(true),
		plan.Cutover.Stopped(stopped...))
}

// recordOfReads is embedded by such an operation. Its backup holds only the nodes that it has added.
type recordOfReads struct{}

func (recordOfReads) refuseRestore(file string) error {
	return fault.Refuse(keepAsRecord, "%s names the files that a plan has found to be read", file)
}
