package lag

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/wait"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

const (
	// betweenLooks is the least time between two looks. A running keepermig writes several heartbeats in that time.
	betweenLooks = 1500 * time.Millisecond
	// parallelListings is how many buckets are listed side by side.
	parallelListings = 4
)

// Request says what to measure.
type Request struct {
	Choice choice.Choice
	// Trees, if not nil, leaves out the queues on other trees.
	Trees []s3queue.Location
	// NoListing lists no bucket. The report then has no figure but the rate.
	NoListing bool
	// LateKeys lists an ordered queue's whole bucket, however large it is. Otherwise a large bucket is listed only from
	// its lowest watermark on, and the late keys that the Earlier report has found are carried over.
	LateKeys bool
	Earlier  Report
	// LateKeysEvery, if set, turns LateKeys on for each queue whose whole bucket has not been listed for that long.
	LateKeysEvery time.Duration
	// AllFindings reports the warnings and errors that inspect would, and not only those about rows.
	AllFindings bool
	// Patience is how long each Keeper gets to show its trees, and ListFor how long all listings get.
	// Zero sets no limit of our own.
	Patience, ListFor time.Duration
}

var errNoListing = errors.New("--no-listing was given")

// Measure counts each queue's unread files, and finds the cause if there are any.
func Measure(ctx context.Context, cluster *survey.Cluster, request Request) (Report, error) {
	cluster.SetPace(keeper.Pace{Gentle: true})
	finder := &Finder{Cluster: cluster, Choice: request.Choice, Patience: request.Patience}
	if request.AllFindings {
		finder.Depth = tree.Sample
	}
	first, err := finder.look(ctx)
	if err != nil {
		return Report{}, err
	}
	looked := time.Now()
	finder.Depth = tree.Shape
	first.subjects = slices.DeleteFunc(first.subjects, func(s Subject) bool {
		return request.Trees != nil && !slices.Contains(request.Trees, s.Tree.Location)
	})
	all := gather(ctx, cluster, first, request)
	if slices.ContainsFunc(all, (*evidence).needsSecondLook) {
		if err := wait.Sleep(ctx, time.Until(looked.Add(betweenLooks))); err != nil {
			return Report{}, err
		}
		second, err := finder.look(ctx)
		if err != nil {
			return Report{}, err
		}
		for _, e := range all {
			e.lookAgain(second)
			// A cutover has moved the queue between the looks. The old tree knows nothing of the files that have been
			// read since, so the files are counted again.
			if e.Tree.Location != e.before.Tree.Location {
				e.count = nil
				e.uncounted, e.now = e.gather(ctx, cluster), time.Now()
			}
		}
	}
	report := Report{Taken: first.survey.Taken, Queues: []Queue{}, Notes: first.survey.Notes}
	for _, e := range all {
		report.Queues = append(report.Queues, e.result())
	}
	arrange(report.Queues)
	return report, context.Cause(ctx)
}

func gather(ctx context.Context, cluster *survey.Cluster, first look, request Request) []*evidence {
	if request.ListFor > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, request.ListFor,
			fmt.Errorf("the listings took over %s", request.ListFor))
		defer cancel()
	}
	all := make([]*evidence, len(first.subjects))
	var group errgroup.Group
	group.SetLimit(parallelListings)
	for i, s := range first.subjects {
		e := &evidence{request: request, first: first, second: first, before: s, Subject: s, work: first.workOf(s)}
		all[i] = e
		group.Go(func() error {
			e.uncounted = e.gather(ctx, cluster)
			e.now, e.countEnded = time.Now(), time.Now()
			return nil
		})
	}
	_ = group.Wait()
	return all
}

// gather reads the queue's recent failures and counts its files. Its error says why the files could not be counted.
func (e *evidence) gather(ctx context.Context, cluster *survey.Cluster) error {
	const someFailures = 50
	switch {
	case e.Tree.Unread != "":
		return errors.New(e.Tree.Unread)
	case len(e.Listers()) == 0:
		return errors.New("the table's statement cannot be read")
	}
	t, err := cluster.Tree(ctx, e.Tree)
	if err != nil {
		return err
	}
	if e.recorded, err = t.SomeFailures(ctx, someFailures); err != nil {
		return err
	}
	if e.request.NoListing {
		return errNoListing
	}
	if e.count, err = countFiles(ctx, cluster, e.Subject, e.failures(), e.wantsLateKeys()); err != nil {
		return err
	}
	e.findAccidents(ctx, cluster)
	return nil
}

// findAccidents adds the findings that need a listing of the bucket, such as late or overwritten objects. If a check
// fails, it adds a note instead.
func (e *evidence) findAccidents(ctx context.Context, cluster *survey.Cluster) {
	q := e.Tree
	q.LateKeys = e.count.late
	var bucketErr, cacheErr error
	switch {
	case q.Metadata.KeepsObjects() && q.Mode == s3queue.Ordered:
		q.Overwritten = e.count.overwritten
	case q.Metadata.KeepsObjects():
		q.Overwritten, bucketErr = cluster.Overwritten(ctx, q, e.count.newestDone)
		q.Overwritten.Partial = int64(len(e.count.newestDone)) < e.count.settled
	case e.count.settled > q.LateKeys.Count || q.Metadata.AfterProcessing == "move":
		bucketErr = cluster.CheckBucket(ctx, &q)
	}
	if e.count.unread > 0 && q.Reads() {
		waiting := map[string][]string{}
		for _, t := range q.Tables {
			waiting[t.Address] = e.count.oldestKeys()
		}
		q.StaleCaches, cacheErr = cluster.StaleCaches(ctx, q, waiting)
	}
	if err := cmp.Or(bucketErr, cacheErr); err != nil {
		e.notes = append(e.notes, "some findings were not looked for: "+err.Error())
	}
	q.Listed = true
	e.stale, e.before.Tree.Findings = q.StaleCaches, e.second.survey.Examine(q, criteria)
}

// needsSecondLook reports whether the queue, or one of its replicas, seems not to be keeping up. A second look tells a
// real stall from a short stop, such as a cutover.
func (e *evidence) needsSecondLook() bool {
	return e.judge().State != Current || len(e.obstacles()) > 0
}

func (e *evidence) lookAgain(second look) {
	if s, found := second.find(e.before); found {
		e.Subject, e.second = s, second
		e.work, e.now = second.workOf(s), time.Now()
	}
}

// arrange sorts the queues, worst first, and gives each shard of a queue a label of its own.
func arrange(queues []Queue) {
	trees := map[string]int{}
	for _, q := range queues {
		trees[q.Table]++
	}
	for i, q := range queues {
		queues[i].Label = q.Table
		if trees[q.Table] > 1 {
			queues[i].Label += " on " + q.Hosts[0]
		}
	}
	age := func(q Queue) int64 { return *cmp.Or(q.OldestUnreadSeconds, new(int64)) }
	slices.SortStableFunc(queues, func(a, b Queue) int {
		return cmp.Or(cmp.Compare(slices.Index(States(), a.State), slices.Index(States(), b.State)),
			cmp.Compare(len(b.Findings), len(a.Findings)), cmp.Compare(age(b), age(a)), cmp.Compare(a.Label, b.Label))
	})
}
