// Package dryrun checks a plan against the live cluster and prints what applying
// it would do: each step with its exact SQL, its cost, and whether it stops
// ingestion. It reaches the cluster only through Cluster, which cannot write.
//
// It may import plan, op, s3queue, protocol, overview and the base packages.
package dryrun

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/keepermig/keepermig/internal/base/layout"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// Cluster is a read-only view of the servers.
type Cluster interface {
	// Survey covers the jobs' trees and the replicas.
	Survey(ctx context.Context, jobs []plan.Job) (s3queue.Survey, error)
	// Ensemble describes the Keeper of that name.
	Ensemble(ctx context.Context, name string) (Ensemble, error)
}

// Journal is what a Cluster also implements if it knows the plan's journal. Some jobs leave no trace on the cluster,
// and only the journal shows that they are finished.
type Journal interface {
	// Finished holds the numbers of the finished jobs, which count from one.
	Finished() map[int]bool
}

// Ensemble holds the facts about one Keeper that affect the cost of work on it. A zero means unknown.
type Ensemble struct {
	RoundTrip    time.Duration
	BatchedReads bool
	// MaxListing is the largest directory that may be listed.
	MaxListing int
	Znodes     int64
	// DataBytes is the size of the Keeper's data, and MemoryLimit is the most memory that the Keeper may use.
	DataBytes, MemoryLimit int64
}

// Options are those of the run that is being previewed.
type Options struct {
	// Through is the last phase that the run would do. Later phases are shown too.
	Through  plan.Phase
	Rollback bool
	Gentle   bool
	// MaxRate caps the znodes per second; zero means no cap.
	MaxRate int
	// MaxZnodes is how many znodes a target should hold at most; zero means any number.
	MaxZnodes int64
	// Brief leaves each job's steps and SQL out, and keeps its row, evidence and warnings.
	Brief bool
	// Width is the number of columns to fit; with zero, no line is broken.
	Width int
}

// Run makes every check that needs no write, and then prints the steps. If a check fails, Run returns a *plan.Refusal
// and prints nothing. If the checks of several jobs fail, one error holds all their refusals.
func Run(ctx context.Context, out io.Writer, cluster Cluster, p plan.Plan, options Options) error {
	if err := op.Validate(p); err != nil {
		return err
	}
	s, err := cluster.Survey(ctx, p.Jobs)
	if err != nil {
		return err
	}
	var finished map[int]bool
	if journal, known := cluster.(Journal); known {
		finished = journal.Finished()
	}
	p = p.WithMembers(s).Onward(s)
	var previews []*preview
	ensembles, growth := map[string]Ensemble{}, map[string]s3queue.Usage{}
	for _, job := range p.Jobs {
		for _, name := range []string{job.Source.Keeper, job.Target.Keeper} {
			if _, known := ensembles[name]; !known && name != "" {
				if ensembles[name], err = cluster.Ensemble(ctx, name); err != nil {
					return err
				}
			}
		}
		v := &preview{Options: options, job: job, st: job.Locate(s), ensembles: ensembles}
		if job.Copies() && !options.Rollback && v.st.Stage == plan.NotStarted {
			growth[job.Target.Keeper] = plus(growth[job.Target.Keeper], v.copied())
		}
		previews = append(previews, v)
	}
	if err := foreseeAll(p, previews, finished); err != nil {
		return err
	}
	page := &layout.Page{Width: options.Width}
	page.Paragraph("", fmt.Sprintf("Dry run of plan %s, made %s. Nothing has been changed.", p.ID,
		text.Time(p.Created)))
	writeJobs(page, previews, options.Brief)
	page.Blank()
	for name, usage := range growth {
		if warning := ensembles[name].shortOfRoom(usage, options.MaxZnodes); warning != "" {
			page.Paragraph("Warning: ", "Keeper "+name+" is short of room: "+warning+".")
		}
	}
	page.Paragraph("", "Every check that can be made without writing has passed.")
	_, err = io.WriteString(out, page.String())
	return err
}

func foreseeAll(p plan.Plan, previews []*preview, finished map[int]bool) error {
	var refusals plan.Refusals
	for _, group := range p.Groups() {
		var shards []*preview
		allFinished := true
		for _, i := range group {
			shards, allFinished = append(shards, previews[i]), allFinished && finished[i+1]
		}
		refusal := foresee(shards, allFinished)
		if err := refusals.Keep(shards[0].job.Queues(), refusal); err != nil {
			return err
		}
		if refusal == nil {
			refusals.Others = append(refusals.Others, shards[0].job)
		}
	}
	return refusals.Err()
}
