package apply

import (
	"context"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// freshFor is how long an observation serves if this run has done nothing since.
// Before any effect the job is locked, and observed again.
const freshFor = time.Second

// observer decides how much of the cluster to look at again, since asking the replicas is what a turn costs.
type observer struct {
	cluster Cluster
	host    Host
	jobs    []plan.Job

	snapshot protocol.Snapshot
	askedAt  time.Time
	stale    protocol.Reach
}

func (o *observer) take(snapshot protocol.Snapshot) {
	o.snapshot, o.askedAt, o.stale = snapshot, o.host.Now(), protocol.NothingSeen
}

func (o *observer) outdate(reach protocol.Reach) { o.stale = max(o.stale, reach) }

// forgetAway makes the next look wait for every server again.
func (o *observer) forgetAway() { o.snapshot.Away, o.stale = nil, protocol.Everything }

// drop lets go of the snapshot, but not of who was away.
func (o *observer) drop() {
	o.snapshot, o.stale = protocol.Snapshot{Away: o.snapshot.Away}, protocol.Everything
}

// refresh reports whether it has a new snapshot. A look that was cut short says nothing about the servers.
func (o *observer) refresh(ctx context.Context, detail bool) bool {
	if o.host.Now().Sub(o.askedAt) > freshFor {
		o.stale = protocol.Everything
	}
	if o.stale == protocol.NothingSeen || ctx.Err() != nil {
		return false
	}
	look := Look{Detail: detail, Narrow: true, Skip: o.snapshot.Away}
	if o.stale == protocol.TheTrees && len(o.jobs[0].Tables) > 0 {
		look.Replicas = o.snapshot.Survey.Replicas
		snapshot := o.cluster.Look(ctx, o.jobs, look)
		// Beside an older list of tables, one that has just registered would pass for a ghost.
		if ctx.Err() == nil && !hasNewEntries(o.snapshot.Survey, snapshot.Survey) {
			o.snapshot, o.stale = snapshot, protocol.NothingSeen
			return true
		}
		look.Replicas = nil
	}
	if snapshot := o.cluster.Look(ctx, o.jobs, look); ctx.Err() == nil {
		o.take(snapshot)
	}
	return ctx.Err() == nil
}

func hasNewEntries(before, now s3queue.Survey) bool {
	return slices.ContainsFunc(now.Queues, func(q s3queue.Queue) bool {
		earlier := before.Queue(q.Location)
		return q.Registry != earlier.Registry &&
			slices.ContainsFunc(q.Entries(), func(e s3queue.Registration) bool { return !earlier.Registry.Has(e) })
	})
}
