// Package live is the real servers, as package apply and the dry run need them.
//
// It may import any package but keepermig and those of show.
package live

import (
	"context"
	"slices"

	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"

	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// Cluster is an apply.Cluster for one run.
type Cluster struct {
	servers *survey.Cluster
	files   *Files
	runID   string
	// turn is held for work on many nodes, so that parallel jobs load Keeper as one job does.
	turn *semaphore.Weighted
	// habits let a look at a tree's shape take one round trip.
	habits survey.Habits
}

// New returns the cluster for a run whose bulk work goes at that pace.
func New(servers *survey.Cluster, files *Files, pace keeper.Pace) *Cluster {
	servers.SetPace(pace)
	return &Cluster{servers: servers, files: files, runID: uuid.NewString(), turn: semaphore.NewWeighted(1)}
}

// Vet implements apply.Cluster.
func (c *Cluster) Vet(ctx context.Context, s *s3queue.Survey, jobs []plan.Job, undo bool) error {
	return op.VetWithChanges(ctx, c.servers, s, jobs, undo)
}

// Open implements apply.Cluster.
func (c *Cluster) Open(job *plan.Job, number int) (apply.Trees, apply.Replicas) {
	r := newReplicas(c.servers, job, number)
	t := &trees{cluster: c, job: job, number: number, replicas: r}
	for _, side := range []protocol.Side{protocol.Source, protocol.Target} {
		if at := side.Of(job); c.servers.Keepers[at.Keeper] != nil {
			t.sides[side] = newLockedTree(c.servers.Keepers[at.Keeper], at, job.PlanID, c.runID, c.files.owner())
			t.sides[side].replaced = &t.replaced
		}
	}
	return t, r
}

// HasTables reports whether a plan works on tables, and not on trees alone.
func HasTables(p plan.Plan) bool {
	return slices.ContainsFunc(p.Jobs, func(job plan.Job) bool { return len(job.Tables) > 0 || job.Recovery != nil })
}

// Needs says which servers a plan cannot be run without.
func Needs(p plan.Plan) survey.Need {
	if HasTables(p) {
		return survey.NeedBoth
	}
	return survey.NeedKeeper
}
