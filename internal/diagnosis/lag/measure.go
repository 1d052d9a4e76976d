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
	// betweenLooks is the least time between two looks. A run of keepermig beats several times within it.
	betweenLooks = 1500 * time.Millisecond
	// parallelListings is how many buckets are listed side by side.
	parallelListings = 4
)

// Request says what to measure.
type Request struct {
	Choice choice.Choice
	// Trees, if not nil, leaves out the queues on other trees.
	Trees []s3queue.Location
	// NoListing leaves the buckets alone, and with them every figure but the rate.
	NoListing bool
	// LateKeys lists an ordered queue's whole bucket, however large. Otherwise a large one is listed only from its
	// lowest watermark on, and what an Earlier report has found in the whole bucket still stands.
	LateKeys bool
	Earlier  Report
	// LateKeysEvery, if set, is LateKeys for each queue whose bucket has not been listed whole for so long.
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
			// A tree that has handed the queue on knows nothing of the files read since.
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

// gather returns why the files could not be counted.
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

// findAccidents adds what only a listing shows to the tree's findings. One that cannot be checked is noted.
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

// needsSecondLook holds if the queue, or one of its replicas, seems to stand still. It may be between two steps.
func (e *evidence) needsSecondLook() bool {
	return e.judge().State != Current || len(e.obstacles()) > 0
}

func (e *evidence) lookAgain(second look) {
	if s, found := second.find(e.before); found {
		e.Subject, e.second = s, second
		e.work, e.now = second.workOf(s), time.Now()
	}
}

// arrange puts the worst first, and tells the shards of a queue apart.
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
