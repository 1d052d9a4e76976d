package live

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// Look implements apply.Cluster.
func (c *Cluster) Look(ctx context.Context, jobs []plan.Job, look apply.Look) protocol.Snapshot {
	if look.Detail {
		return lookAt(ctx, c.servers, jobs, survey.Scope{Depth: tree.Sample, Proves: true}, look, nil)
	}
	// The shape of a tree is a few nodes, and ingestion may be waiting.
	ctx, shape := keeper.Hurry(ctx), survey.Scope{Habits: &c.habits}
	if look.Narrow && look.Replicas == nil && len(jobs[0].Tables) > 0 {
		snapshot := lookAt(ctx, c.servers, jobs, shape, look, focusOn(jobs))
		if showsEnough(snapshot.Survey, jobs) {
			return snapshot
		}
		look.Skip = snapshot.Away
	}
	snapshot := lookAt(ctx, c.servers, jobs, shape, look, nil)
	if look.OthersPauses {
		c.servers.NotePauses(ctx, &snapshot.Survey)
	}
	return snapshot
}

func focusOn(jobs []plan.Job) *clickhouse.Focus {
	f := &clickhouse.Focus{}
	for _, job := range jobs {
		f.Trees = append(f.Trees, job.Source, job.Target)
		for _, t := range job.Tables {
			f.Databases, f.Names = append(f.Databases, t.Database), append(f.Names, t.Name, t.Spare)
			if t.Return != nil {
				f.Names = append(f.Names, job.SecondSpare(t))
			}
			f.Macros = f.Macros || strings.Contains(t.DDL+t.KeeperPath, "{")
		}
	}
	return f
}

// showsEnough reports whether a look at a part of each replica has left out nothing that bears on the jobs.
// Every table enters its tree's registry as it attaches, so one that was left out shows there.
func showsEnough(s s3queue.Survey, jobs []plan.Job) bool {
	for _, q := range s.Queues {
		if q.Unread != "" {
			return false
		}
		for _, entry := range slices.Concat(q.Entries(), q.Polling) {
			if slices.ContainsFunc(s.Replicas, func(r s3queue.Replica) bool {
				return r.Wrote(entry) && !r.Owns(entry)
			}) {
				return false
			}
		}
	}
	lacksTable := func(t plan.TableState) bool { return t.On != nil && t.Old.Name != t.Name && t.New.Name != t.Name }
	return !slices.ContainsFunc(jobs, func(job plan.Job) bool {
		return slices.ContainsFunc(job.Locate(s).Tables, lacksTable)
	})
}

func replicatedDatabases(jobs []plan.Job) (databases []string) {
	for _, job := range jobs {
		if job.Replication != nil {
			databases = append(databases, job.Tables[0].Database)
		}
	}
	return databases
}

// lookAt asks the replicas before Keeper. So if it sees a table detached and then a claim, that claim has outlived the
// DETACH and has no living owner.
func lookAt(
	ctx context.Context, servers *survey.Cluster, jobs []plan.Job, scope survey.Scope, look apply.Look,
	focus *clickhouse.Focus,
) protocol.Snapshot {
	snapshot := protocol.Snapshot{
		Away: slices.Clone(look.Skip), Survey: s3queue.Survey{Taken: time.Now().UTC(), Replicas: look.Replicas},
	}
	if look.Replicas == nil {
		askReplicas(ctx, servers, &snapshot, focus)
		servers.AskMembers(ctx, &snapshot.Survey, replicatedDatabases(jobs))
	}
	names, byKeeper := treesOf(jobs)
	read, errs := make([][]s3queue.Queue, len(names)), make([]error, len(names))
	Host{}.Together(len(names), func(i int) {
		read[i], errs[i] = fetchTrees(ctx, servers, &snapshot, names[i], byKeeper[names[i]], scope)
	})
	for i, name := range names {
		err := errs[i]
		if err == nil {
			err = servers.AddTrees(ctx, &snapshot.Survey, read[i], scope)
		}
		if err == nil {
			continue
		}
		if !slices.ContainsFunc(snapshot.Away, func(away protocol.Away) bool { return away.Keeper == name }) {
			snapshot.Away = append(snapshot.Away, protocol.Away{Keeper: name, Err: err})
		}
		for _, at := range byKeeper[name] {
			snapshot.Survey.Queues = append(snapshot.Survey.Queues, s3queue.Queue{Location: at, Unread: err.Error()})
		}
	}
	return snapshot
}

func askReplicas(ctx context.Context, servers *survey.Cluster, snapshot *protocol.Snapshot, focus *clickhouse.Focus) {
	var skip []string
	for _, away := range snapshot.Away {
		skip = append(skip, away.Address)
	}
	var down []error
	snapshot.Survey, down = servers.AskReplicasAbout(ctx, focus, skip)
	for _, err := range down {
		away := protocol.Away{Address: "a replica", Err: err}
		if own, is := errors.AsType[*clickhouse.Error](err); is {
			away.Address = own.Address
		}
		snapshot.Away = append(snapshot.Away, away)
	}
}

func fetchTrees(
	ctx context.Context, servers *survey.Cluster, snapshot *protocol.Snapshot, name string, trees []s3queue.Location,
	scope survey.Scope,
) ([]s3queue.Queue, error) {
	for _, away := range snapshot.Away {
		if away.Keeper == name {
			return nil, away.Err
		}
	}
	if _, err := servers.Keeper(ctx, name); err != nil {
		return nil, err
	}
	return servers.FetchTrees(ctx, &snapshot.Survey, slices.Clone(trees), scope)
}

// treesOf groups the jobs' trees by their Keepers.
func treesOf(jobs []plan.Job) (names []string, byKeeper map[string][]s3queue.Location) {
	byKeeper = map[string][]s3queue.Location{}
	for _, job := range jobs {
		for _, at := range []s3queue.Location{job.Source, job.Target} {
			if at.Keeper == "" {
				continue
			}
			if byKeeper[at.Keeper] == nil {
				names = append(names, at.Keeper)
			}
			byKeeper[at.Keeper] = append(byKeeper[at.Keeper], at)
		}
	}
	return names, byKeeper
}
