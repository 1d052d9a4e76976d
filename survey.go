package keepermig

import (
	"cmp"
	"context"
	"time"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// SurveyOptions say which trees to read, and how closely. The zero value finds all, and samples the large ones.
type SurveyOptions struct {
	Queues
	// Paths are searched for trees, each given as PATH or KEEPER:PATH.
	Paths []string
	// OlderThan is how long a tree with no owner must have been still to be called an orphan; zero means a day.
	OlderThan time.Duration
	// Exact reads every payload.
	Exact bool
	// NoListing sends no request to a bucket.
	NoListing bool
}

// Survey reads the replicas and the trees, and says what is wrong with each. It changes nothing.
func (c *Cluster) Survey(ctx context.Context, o SurveyOptions) (s3queue.Survey, error) {
	if err := c.servers.RequireToRead(ctx, o.needs()); err != nil {
		return s3queue.Survey{}, err
	}
	scope := survey.Scope{
		Choice: choice.Choice(o.Queues), Roots: o.Paths, Depth: tree.Sample, Checkup: survey.CheckBuckets,
		Criteria: s3queue.Criteria{OlderThan: cmp.Or(o.OlderThan, s3queue.OrphanAge), Named: o.Paths},
	}
	if o.Exact {
		scope.Depth = tree.Exact
	}
	if o.NoListing {
		scope.Checkup = survey.CheckCaches
	}
	c.servers.SetPace(keeper.Pace{Gentle: o.Exact})
	return c.servers.Survey(ctx, scope.Everything())
}
