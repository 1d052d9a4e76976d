package live

import (
	"context"
	"slices"
	"time"

	"github.com/keepermig/keepermig/dryrun"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/internal/run/audit"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// Preview is the cluster and the journal as a dry run sees them.
type Preview struct {
	Servers *survey.Cluster
	// Summary makes it a dryrun.Journal.
	audit.Summary
	Undo bool
}

// Survey implements dryrun.Cluster.
func (p Preview) Survey(ctx context.Context, jobs []plan.Job) (s3queue.Survey, error) {
	scope := survey.Scope{Depth: tree.Glance}
	if slices.ContainsFunc(jobs, func(job plan.Job) bool { return protocol.NeedsDetail(&job, &protocol.Memory{}) }) {
		scope.Depth, scope.Proves = tree.Sample, true
	}
	snapshot := lookAt(ctx, p.Servers, jobs, scope, apply.Look{}, nil)
	jobs = plan.Plan{Jobs: jobs}.Onward(snapshot.Survey).Jobs
	for i := range jobs {
		if err := protocol.Observe(&jobs[i], snapshot, &protocol.Memory{}).Whole(); err != nil {
			return snapshot.Survey, err
		}
	}
	err := op.VetWithChanges(ctx, p.Servers, &snapshot.Survey, jobs, p.Undo)
	return snapshot.Survey, err
}

// Ensemble implements dryrun.Cluster.
func (p Preview) Ensemble(ctx context.Context, name string) (dryrun.Ensemble, error) {
	client, err := p.Servers.Keeper(ctx, name)
	if err != nil {
		return dryrun.Ensemble{}, err
	}
	config, start := client.Config(), time.Now()
	err = client.Sync(ctx)
	e := dryrun.Ensemble{
		RoundTrip: time.Since(start), BatchedReads: client.BatchedReads(ctx), MaxListing: config.MaxListing,
	}
	for _, member := range config.Members {
		if health := config.Health(ctx, member); health.Err == nil {
			e.Znodes, e.DataBytes, e.MemoryLimit = health.Znodes, health.DataBytes, config.MemoryLimit(ctx, member)
			break
		}
	}
	return e, err
}
