// Package vet asks the servers for all that a plan will need of them, its undo
// included, before anything is stopped.
//
// It may import plan, s3queue, keeper and the base, cluster and planning packages, and runs no plan.
package vet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// Intent is what the caller of Jobs is about to do with the jobs.
type Intent struct {
	Undo bool
	// StopTag is set by a run that is about to stop ingestion, to the tag of its
	// statements. Every table is then tried, and not only those that need it most.
	StopTag string
}

// needs is what a job will ask of the tables on its trees.
type needs struct {
	clickhouse.Needs
	list bool
	// starts is set for a job that would get a paused table reading.
	starts bool
	// recordsReads is set for a job that writes what the servers' caches show into the tree.
	recordsReads bool
	// redefines is set for an alter job, and donor is a file that may hold the table's secrets.
	redefines *redefinition
	donor     string
}

func (i Intent) needs(job plan.Job, stage plan.Stage, listsBucket bool) needs {
	var n needs
	switch {
	case stage.Interrupted() && i.StopTag == "": // nothing may hold up getting ingestion running
	case i.Undo && job.Migrates():
		n.Stop = stage == plan.Moved || stage == plan.Returning
		n.Exchange, n.Drop = n.Stop, stage != plan.NotStarted
	case i.Undo, stage == plan.Finished:
	case stage.Committed():
		n.Drop = true
	case job.Migrates():
		n.Stop, n.Exchange, n.Drop = job.Stops(), true, true
		n.Create = stage == plan.NotStarted || stage == plan.Preparing || job.HasStep(plan.StepSeed)
		n.list = listsBucket
	default:
		n.Stop, n.list = job.Stops(), listsBucket
		n.Create = job.Builds() && job.Backup == nil // a scratch table
		n.Drop = n.Create
	}
	// An operator who has lost a tree does well to stop its queue by hand, and asks for the start with this job.
	n.starts = (n.Stop && !job.Builds()) || (job.JoinsLiveTree() && n.Exchange)
	n.recordsReads = job.Recovery != nil && !job.Migrates()
	if job.Redefines() && n.Stop {
		n.redefines = &redefinition{job, stage}
	}
	if job.IsSecondCutover() {
		n.donor = job.Definition().File
	}
	return n
}

func (n needs) with(other needs) needs {
	n.Stop, n.Create, n.Exchange = n.Stop || other.Stop, n.Create || other.Create, n.Exchange || other.Exchange
	n.Drop, n.list, n.starts = n.Drop || other.Drop, n.list || other.list, n.starts || other.starts
	n.recordsReads = n.recordsReads || other.recordsReads
	n.redefines, n.donor = cmp.Or(n.redefines, other.redefines), cmp.Or(n.donor, other.donor)
	return n
}

// Jobs asks the servers for all that the jobs have yet to do, their undo
// included, and notes on each table what is lacking. It changes nothing.
func Jobs(
	ctx context.Context, c *survey.Cluster, s *s3queue.Survey, jobs []plan.Job, intent Intent,
	listsBucket func(plan.Job) bool,
) error {
	byTree := map[s3queue.Location]needs{}
	for _, job := range jobs {
		stage := job.Locate(*s).Stage
		n := intent.needs(job, stage, listsBucket(job))
		// The way back must not go before we know that the second cutover can run.
		if job.HasSecondCutover() && stage == plan.Moved && !intent.Undo {
			all := clickhouse.Needs{Stop: true, Create: true, Exchange: true, Drop: true}
			byTree[job.Target] = byTree[job.Target].with(needs{Needs: all, starts: true, donor: job.Alteration.File})
		}
		// The cutover proves the ATTACH of the successor by doing it.
		if intent.Undo && n.Stop {
			byTree[job.Target] = byTree[job.Target].with(n)
			continue
		}
		byTree[job.Source] = byTree[job.Source].with(n)
	}
	return trees(ctx, c, s, byTree, intent)
}

// Listings notes what keeps our user from listing the objects of some queues.
func Listings(ctx context.Context, c *survey.Cluster, s *s3queue.Survey, lists func(s3queue.Queue) bool) error {
	byTree := map[s3queue.Location]needs{}
	for _, q := range s.Queues {
		byTree[q.Location] = needs{list: lists(q)}
	}
	return trees(ctx, c, s, byTree, Intent{})
}

func trees(
	ctx context.Context, c *survey.Cluster, s *s3queue.Survey, byTree map[s3queue.Location]needs, intent Intent,
) error {
	var group errgroup.Group
	for _, r := range s.Replicas {
		group.Go(func() error {
			v := vetting{
				cluster: c, survey: *s, replica: c.Replica(r.Address), server: r, intent: intent,
				pauseLogs: map[bool]clickhouse.PauseLog{}, lastInserted: map[string]map[s3queue.Location][]string{},
			}
			v.queues = slices.DeleteFunc(slices.Clone(r.Tables), func(t s3queue.Table) bool {
				return byTree[t.Location] == needs{}
			})
			for i, t := range r.Tables {
				if err := v.table(ctx, &r.Tables[i], byTree[t.Location]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := group.Wait()
	survey.AssignTables(s)
	return err
}

// vetting is the work on one replica.
type vetting struct {
	cluster *survey.Cluster
	survey  s3queue.Survey
	replica *clickhouse.Replica
	server  s3queue.Replica
	intent  Intent
	// queues are the tables of which something is needed. vetter is made for the first that needs it.
	queues []s3queue.Table
	vetter *clickhouse.Vetter
	// pauseLogs holds the server's answers, by whether they waited for its log to be written.
	pauseLogs map[bool]clickhouse.PauseLog
	// lastInserted holds the server's answers, by engine.
	lastInserted map[string]map[s3queue.Location][]string
}

func (v *vetting) table(ctx context.Context, t *s3queue.Table, n needs) (err error) {
	t.MissingGrants, t.Obstacles, t.Unrevealed = nil, nil, ""
	if n.Needs != (clickhouse.Needs{}) {
		if err := v.statements(ctx, t, n); err != nil {
			return err
		}
	}
	// A table under a spare name is keepermig's own.
	if n.starts && ddl.WithoutSpareSuffix(t.Name) == t.Name {
		if err := v.notPaused(ctx, t); err != nil {
			return err
		}
	}
	if n.redefines != nil {
		return v.redefinition(ctx, t, *n.redefines)
	}
	if !n.list && (!n.Create || v.server.CanPauseIn(t.Database)) {
		return nil
	}
	revealed, err := v.reveal(ctx, *t, n)
	var hidden *clickhouse.Unrevealed
	if errors.As(err, &hidden) {
		t.Unrevealed = hidden.Error()
		return nil
	}
	if err != nil {
		return err
	}
	format := v.survey.Queue(t.Location).Metadata.Format
	if !n.list {
		return v.replica.TrySecretsFile(ctx, t, revealed, format)
	}
	return v.replica.TryListing(ctx, t, revealed, format)
}

func (v *vetting) statements(ctx context.Context, t *s3queue.Table, n needs) (err error) {
	if v.vetter == nil {
		if v.vetter, err = v.replica.Vetter(ctx, v.server, v.queues); err != nil {
			return err
		}
	}
	if err := v.vetter.Vet(ctx, t, n.Needs); err != nil {
		return err
	}
	if n.Stop && !v.server.CanPauseIn(t.Database) && t.Deduplicates {
		if err := v.retries(ctx, t); err != nil {
			return err
		}
	}
	if n.Stop && !n.recordsReads {
		if err := v.unrecordedReads(ctx, t); err != nil {
			return err
		}
	}
	if !v.needsTrial(*t, n.Needs) {
		return nil
	}
	return v.replica.Try(ctx, v.intent.StopTag, t, func() (*ddl.Create, error) { return v.reveal(ctx, *t, n) })
}

// retries notes a file that is being retried. Without PAUSE the drain must turn
// deduplication off, and a try in that time would repeat the rows of an earlier one.
func (v *vetting) retries(ctx context.Context, t *s3queue.Table) error {
	// A server polls far more often than this, so an older counter's object is gone.
	const recent = time.Hour
	q := v.survey.Queue(t.Location)
	if q.Mode == "" || !q.Reads() {
		return nil
	}
	queue, err := v.cluster.Tree(ctx, q)
	if err != nil {
		return err
	}
	key, err := queue.RetriedSince(ctx, v.survey.Taken.Add(-recent))
	if key != "" {
		t.Obstacles = append(t.Obstacles, s3queue.Obstacle{
			Cause: fmt.Sprintf("%s is retrying %s. %s has no SYSTEM PAUSE, so %s must be off while the queue drains, "+
				"and a target that deduplicates would get that file's rows twice",
				t.FullName(), key, t.Host, ddl.DeduplicationSetting),
			Remedy: text.Plain("Wait until the file is read or has used up its tries, or until an hour after its " +
				"last try"),
		})
	}
	return err
}

// needsTrial is true just before a stop, and earlier where no question can tell whether our user may use the table's
// credentials. A trial rests on the table's own tree being there.
func (v *vetting) needsTrial(t s3queue.Table, n clickhouse.Needs) bool {
	q := v.survey.Queue(t.Location)
	if (!n.Stop && !n.Create) || len(t.MissingGrants)+len(t.Obstacles) > 0 || q.Mode == "" {
		return false
	}
	create, err := ddl.Parse(t.DDL)
	return v.intent.StopTag != "" || (err == nil && create.BorrowsCredentials())
}

func (v *vetting) reveal(ctx context.Context, t s3queue.Table, n needs) (*ddl.Create, error) {
	if n.donor != "" {
		return v.cluster.Reveal(ctx, t.Address, t.UUID, t.DDL, n.donor)
	}
	return v.cluster.Reveal(ctx, t.Address, t.UUID, t.DDL)
}

// unrecordedReads notes files whose rows an ordered table has inserted although no watermark covers them. A server up
// to 25.8 leaves such files when their batch ends in one that fails. Only its cache then keeps it from reading them
// again, and a stop empties that cache.
func (v *vetting) unrecordedReads(ctx context.Context, t *s3queue.Table) (err error) {
	q := v.survey.Queue(t.Location)
	if q.Mode != s3queue.Ordered || !q.Open || !q.Metadata.KeepsObjects() || t.Traits.KeepsCache {
		return nil
	}
	if v.lastInserted[t.Engine] == nil {
		if v.lastInserted[t.Engine], err = v.replica.LastInserted(ctx, t.Engine); err != nil {
			return err
		}
	}
	unrecorded, err := v.cluster.StaleCaches(ctx, q,
		map[string][]string{t.Address: v.lastInserted[t.Engine][t.Location]})
	for _, files := range unrecorded {
		t.Obstacles = append(t.Obstacles, s3queue.Obstacle{
			Cause: fmt.Sprintf("%s on %s has inserted the rows of %s of which Keeper has no record: %s. "+
				"Only its cache keeps it from reading them again, and stopping the queue would empty that cache",
				t.FullName(), t.Host, text.Count(len(files.Keys), "file"), text.Some(files.Keys, 5)),
			Remedy: text.Plain("Wait until the queue has read later files, which moves its watermarks past these. " +
				"Or, if the objects are still in the bucket, delete their rows, " +
				"then DETACH and ATTACH the table, which reads them again"),
		})
	}
	return err
}
