package op

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/planning/vet"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// This file has what the planning of every operation shares. Planning only reads.

// Request is what the operator asks to have planned. Each operation's file has its own, such as Retry.
type Request interface {
	// validate returns an error for bad input that needs no server to be seen, and says which servers planning needs.
	validate() (survey.Need, error)
	plan(context.Context, *survey.Cluster) (plan.Plan, error)
}

// Plan reads from the cluster what a request needs, and returns its plan. If some of several queues are refused,
// the error is a *plan.Refusals.
func Plan(ctx context.Context, c *survey.Cluster, r Request) (plan.Plan, error) {
	needs, err := r.validate()
	if err == nil {
		err = c.Require(ctx, needs)
	}
	if err != nil {
		return plan.Plan{}, err
	}
	c.SetPace(keeper.Pace{Gentle: true})
	p, err := r.plan(ctx, c)
	if err != nil || !slices.ContainsFunc(p.Jobs, plan.Job.Stops) {
		return p, err
	}
	roundTrip := c.RoundTrip(ctx)
	for i := range p.Jobs {
		p.Jobs[i].RoundTrip = roundTrip
	}
	return Seal(p), nil
}

// newJob returns a job with no steps yet. withSteps adds those, once the job has all its parts.
func newJob(planID string, kind plan.Kind, q s3queue.Queue) plan.Job {
	return plan.Job{PlanID: planID, Kind: kind, Source: q.Location, Mode: q.Mode, Metadata: string(q.RawMetadata)}
}

func withSteps(job plan.Job) plan.Job {
	job.Steps = Decode(job).Steps()
	return job
}

func tablesOf(s s3queue.Survey, q s3queue.Queue) []plan.Table {
	var tables []plan.Table
	for _, t := range q.Tables {
		planned := plan.Table{
			Host: t.Host, Address: t.Address, ServerUUID: t.ServerUUID, Database: t.Database,
			DatabaseUUID: t.DatabaseUUID,
			Name:         t.Name, UUID: t.UUID, DDL: t.DDL, Views: t.Views, Deduplicates: t.Deduplicates,
			FinishesFiles: t.Traits.FinishesFiles,
		}
		if r := planned.Replica(s); r != nil {
			planned.CanPause, planned.Member = r.CanPause, r.Memberships[t.Database].Self
		}
		tables = append(tables, planned)
	}
	return tables
}

// absent returns the entries of those hosts whose tables we cannot see.
func absent(s s3queue.Survey, q s3queue.Queue, hosts []string) []s3queue.Registration {
	return slices.DeleteFunc(q.Entries(), func(entry s3queue.Registration) bool {
		return !slices.Contains(hosts, entry.Host) || slices.ContainsFunc(s.Replicas, func(r s3queue.Replica) bool {
			return r.Wrote(entry) && r.Owns(entry)
		})
	})
}

// refuseUnreadTree refuses unless the tree of some tables was seen.
func refuseUnreadTree(q s3queue.Queue) error {
	switch {
	case q.Unread != "":
		return fault.Refuse("Give that Keeper with --keeper NAME=HOST:PORT", "%s cannot be read: %s", q.Location,
			q.Unread)
	case q.Mode == "":
		return fault.Refuse("Check that --keeper names the ensemble and root that the server uses",
			"%s resolves to %s, but that Keeper has no readable metadata there", q.Tables[0].FullName(), q.Location)
	}
	return nil
}

func sameObjects(q s3queue.Queue) error {
	for _, t := range q.Tables {
		if t.Source != q.Tables[0].Source {
			return fault.Refuse("Give each queue a tree of its own first",
				"the tables of %s differ in URL, so no one listing shows what exists", q.Location)
		}
	}
	return nil
}

// checkAndSeal gives each job its steps, checks it as apply will, and seals the plan.
// What is refused is added to the earlier refusals.
func checkAndSeal(p plan.Plan, s s3queue.Survey, earlier ...plan.Refused) (plan.Plan, error) {
	p.Jobs = append(p.Jobs, otherShards(p, s)...)
	for i, job := range p.Jobs {
		if withSteps(job).Stops() && slices.ContainsFunc(s.Queue(job.Source).Tables, job.HasTable) {
			job.Replication = &plan.Replication{}
		}
		p.Jobs[i] = withSteps(job)
	}
	p.NoteMembers(s)
	// The other trees of a Replicated table stand or fall with the one that is refused.
	p.Jobs = slices.DeleteFunc(p.Jobs, func(job plan.Job) bool {
		return job.Replication != nil && slices.ContainsFunc(earlier, func(r plan.Refused) bool {
			return slices.Contains(r.Queues, job.Name())
		})
	})
	refusals := &plan.Refusals{Refused: earlier, Others: p.Jobs}
	err := refusals.Sift(func(job *plan.Job) error {
		st := job.Locate(s)
		job.Warnings = WarningsAt(*job, st)
		return Decode(*job).Check(st)
	})
	if err := cmp.Or(err, refusals.Err()); err != nil {
		return plan.Plan{}, err
	}
	copy(p.Jobs, refusals.Others)
	return Seal(p), nil
}

// ask surveys the replicas. One that is down is accepted only if the operator has excused one.
func ask(ctx context.Context, c *survey.Cluster, excused []string, flag string) (s3queue.Survey, error) {
	s, down := c.AskReplicas(ctx)
	switch {
	case len(down) > 0 && (len(s.Replicas) == 0 || clickhouse.Code(down[0]) != 0):
		return s, down[0]
	case len(down) > len(excused):
		return s, fault.Refuse("Wait until it is back, or pass "+flag+" HOST with its name in the registry",
			"a replica does not answer (%v)", down[0])
	}
	return s, nil
}

// checkForgottenHosts finds a --forget-host that would change nothing. more are entries beside those of the survey's
// trees. While a replica is down, the flag may serve only to excuse that one.
func checkForgottenHosts(c *survey.Cluster, s s3queue.Survey, hosts []string, more []s3queue.Registration) error {
	for _, q := range s.Queues {
		more = append(more, q.Entries()...)
	}
	for _, host := range hosts {
		if !slices.Contains(s3queue.Hosts(more), host) && len(s.Replicas) == len(c.Replicas) {
			return fault.BadInput("--forget-host %s names no server that these trees know (they know: %s); "+
				"correct the name, or leave the flag out", host, cmp.Or(text.Some(s3queue.Hosts(more), 5), "none"))
		}
	}
	return nil
}

// planWithVetting plans twice: the first plan says which grants and secrets are needed,
// and the second is checked against what there is.
func planWithVetting(
	ctx context.Context, c *survey.Cluster, s *s3queue.Survey, makePlan func() (plan.Plan, error),
) (plan.Plan, error) {
	c.AskMembersOfTrees(ctx, s)
	first, err := plan.SoFar(makePlan())
	if err == nil {
		err = Vet(ctx, c, s, first.Others, vet.Intent{})
	}
	if err != nil {
		return plan.Plan{}, err
	}
	return makePlan()
}

// sealVetted is planWithVetting for jobs that have been made already.
func sealVetted(
	ctx context.Context, c *survey.Cluster, s s3queue.Survey, p plan.Plan, refused []plan.Refused,
) (plan.Plan, error) {
	return planWithVetting(ctx, c, &s, func() (plan.Plan, error) {
		fresh := p
		fresh.Jobs = slices.Clone(p.Jobs)
		for i, job := range fresh.Jobs {
			if len(job.Tables) > 0 { // only now are the members of a Replicated database known
				fresh.Jobs[i].Tables = tablesOf(s, s.Queue(job.Source))
			}
		}
		return checkAndSeal(fresh, s, refused...)
	})
}

func open(ctx context.Context, c *survey.Cluster, q s3queue.Queue) (tree.Queue, []bucket.Source, error) {
	t, err := c.Tree(ctx, q)
	if err != nil {
		return t, nil, err
	}
	sources, err := c.Sources(ctx, q)
	return t, sources, err
}

// readEach reads something of each queue. It goes on past a refusal, so that all can be given together.
func readEach[T any](queues []s3queue.Queue, read func(s3queue.Queue) (T, error)) ([]T, plan.Refusals, error) {
	var all []T
	var refusals plan.Refusals
	for _, q := range queues {
		one, refusal := read(q)
		if err := refusals.Keep(q.Names(), refusal); err != nil {
			return nil, refusals, err
		}
		if refusal == nil {
			all = append(all, one)
		}
	}
	return all, refusals, nil
}

// withEarlierRefusals adds the trees that were refused before planning to its error.
func withEarlierRefusals(p plan.Plan, err error, earlier []plan.Refused) error {
	if len(earlier) == 0 {
		return err
	}
	refusals, err := plan.SoFar(p, err)
	if err := refusals.Keep(nil, err); err != nil {
		return err
	}
	refusals.Refused = append(refusals.Refused, earlier...)
	return refusals.Err()
}

// surveyQueues reads the chosen queues, for an operation that needs every replica.
func surveyQueues(ctx context.Context, c *survey.Cluster, scope survey.Scope) (s3queue.Survey, error) {
	s, err := c.Survey(ctx, scope)
	if err != nil {
		return s, err
	}
	s.Queues = slices.DeleteFunc(s.Queues, isWayBack)
	return s, s.Sighted()
}

// isWayBack reports whether a tree is the old one of a move that waits for its prune. A glob also matches the tables
// that are parked there.
func isWayBack(q s3queue.Queue) bool {
	return q.InMaintenance() && !q.Open && len(q.Tables) > 0 &&
		!slices.ContainsFunc(q.Tables, func(t s3queue.Table) bool { return ddl.WithoutSpareSuffix(t.Name) == t.Name })
}

// destination takes a Keeper's name as people copy it from a keeper_path: with its colon, or with the path too.
func destination(to, toPath string) (s3queue.Location, error) {
	name, path, _ := strings.Cut(strings.TrimSpace(to), ":")
	toPath = strings.TrimPrefix(strings.TrimSpace(toPath), name+":")
	switch {
	case strings.HasPrefix(name, "/"):
		return s3queue.Location{},
			fault.BadInput("--to takes a Keeper's name, such as default; give %s as --to-path", to)
	case path != "" && path[0] != '/':
		return s3queue.Location{},
			fault.BadInput("--to takes ClickHouse's name for a Keeper, such as aux, and not %s", to)
	case path != "" && toPath != "" && path != toPath:
		return s3queue.Location{}, fault.BadInput("--to and --to-path name different paths; give only one")
	}
	return s3queue.Location{Keeper: name, Path: cmp.Or(toPath, path)}, nil
}
