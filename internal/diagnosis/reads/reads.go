// Package reads works out which of a bucket's objects a queue has read, where its tree cannot say: because the tree is
// lost or comes from a backup, or because it is ordered and keeps no record of single files. It only reads.
//
// An object is proved read by a server's log or cache, or by its rows in the targets. It is proved unread if those
// rows are provably absent, or if every server remembers all the time since it arrived. Any other is unknown.
//
// It may import s3queue, keeper and the base, cluster and diagnosis packages.
package reads

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/keyset"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/diagnosis/verify"
	"github.com/keepermig/keepermig/s3queue"
)

// Request names the queue to examine. Its Ledger may be nil, and is then read from the tree. Find sets IsKnownRead
// itself, and ignores the caller's value.
type Request struct {
	verify.Searched
	// Converts says that an ordered queue is being converted to an unordered tree. Find then examines the objects under
	// the watermarks. Otherwise it examines the objects that the Ledger has as unread.
	Converts bool
	// Planned, if set, is what Find returned when the plan was made. It stands in for the servers' caches, which a
	// DETACH has emptied since.
	Planned *Sets
	// MarksUnknown counts the objects that stay unknown as read.
	MarksUnknown bool
	// NotBefore is the earliest time that a new node is dated with, so that a server evicts the nodes that came from a
	// backup first.
	NotBefore time.Time
}

// Sets hold the objects that were found to be read, unread and unknown, each as the string that verify.Version gives.
type Sets struct{ Read, Unread, Unknown *keyset.Set }

// Result is what was found of the objects in question.
type Result struct {
	Sets Sets
	// ByRows counts the objects in Read for which the only proof is their rows in the targets.
	Read, Unread, Unknown, Failed s3queue.Keys
	ByRows                        int64
	// Settled and Waiting count the objects that did not have to be examined. Settled are those that the tree already
	// has as read or failed. Waiting are those above the watermarks, when Converts is set.
	Settled, Waiting int64
	// Moves raise an ordered queue's watermarks, and Gaps are the unread keys that they would pass.
	Moves []s3queue.Move
	Gaps  s3queue.Keys
	// Mended are the paths of the failure records of files that have since been read.
	Mended []string
}

// Find works out which objects the queue has read, from one listing of the bucket. It calls visit for each node that
// must be added to the tree. The watermarks to raise are returned in Moves instead.
func Find(ctx context.Context, cluster *survey.Cluster, r Request, visit tree.Visit) (Result, error) {
	f := &finding{
		Request: r, cluster: cluster, visit: visit, now: time.Now(), greatest: map[string]string{},
		inOrder: map[string][]bucket.Object{},
		Result:  Result{Sets: Sets{&keyset.Set{}, &keyset.Set{}, &keyset.Set{}}},
	}
	if err := f.list(ctx); err != nil {
		return f.Result, err
	}
	if err := f.settleDoubted(ctx); err != nil {
		return f.Result, err
	}
	f.raiseWatermarks()
	return f.Result, nil
}

// finding builds a Result.
type finding struct {
	Request
	Result
	cluster *survey.Cluster
	visit   tree.Visit
	now     time.Time
	memory  memory
	search  *verify.Search

	// doubted are the objects for which only their rows can show whether they were read.
	doubted []bucket.Object
	// inOrder holds, by watermark, the objects that have arrived before every greater key so far.
	inOrder map[string][]bucket.Object
	// greatest holds, by watermark, the greatest key that was found to be read. left holds the keys that stay unread.
	greatest map[string]string
	left     []string
}

func (f *finding) list(ctx context.Context) error {
	if f.Converts {
		// The queue may be running, so the servers are asked only once its watermarks have been read.
		return f.Tree.Standings(ctx, f.Objects, func(o bucket.Object, ledger *tree.Ledger) error {
			if f.search == nil {
				if err := f.begin(ctx, ledger); err != nil {
					return err
				}
			}
			return f.placePassed(o)
		})
	}
	err := f.begin(ctx, f.Ledger)
	if err != nil {
		return err
	}
	return cmp.Or(f.Objects.List(ctx, func(o bucket.Object) {
		if o.Size > 0 && err == nil {
			err = f.placeUnrecorded(o)
		}
	}), err)
}

func (f *finding) begin(ctx context.Context, ledger *tree.Ledger) (err error) {
	if f.Ledger = ledger; ledger == nil {
		f.Ledger = &tree.Ledger{}
		if *f.Ledger, err = f.Tree.Ledger(ctx); err != nil {
			return err
		}
	}
	f.IsKnownRead = f.isProvedRead
	f.search = verify.NewSearch(f.cluster, f.Searched)
	f.memory, err = recall(ctx, f.cluster, f.Subject, f.Planned == nil)
	return err
}

func (f *finding) isProvedRead(o bucket.Object) bool {
	// A queue that removes its objects may get a new one under a key that it has read.
	at, isLogged := f.memory.lastRead(o.Key)
	return (isLogged && (f.Tree.KeepsObjects() || !at.Before(o.Modified))) || f.isReadInPlan(o)
}

func (f *finding) isReadInPlan(o bucket.Object) bool {
	return f.Planned != nil && f.Planned.Read.Has(verify.Version(o))
}

// isReadSinceFailure reports whether a file that a backup has as failed has been read since, as after a fix and a
// retry.
func (f *finding) isReadSinceFailure(o bucket.Object) bool {
	at, isLogged := f.memory.lastRead(o.Key)
	return (isLogged && !at.Before(o.Modified) && !at.Before(f.NotBefore.Truncate(time.Second))) || f.isReadInPlan(o)
}

// isBeforeStart reports whether an ordered queue was told to leave the object out.
func (f *finding) isBeforeStart(o bucket.Object) bool {
	return f.Tree.Mode == s3queue.Ordered && o.Key <= f.Tree.FirstWatermark
}

// placeUnrecorded classifies an object for a tree that may lack some reads, because it was lost or comes from a backup.
func (f *finding) placeUnrecorded(o bucket.Object) error {
	switch {
	case f.Ledger.HasFailed(o.Key) && f.isReadSinceFailure(o):
		f.search.PassOver(o)
		return f.isRead(o)
	case f.Ledger.HasFailed(o.Key):
		f.doubted = append(f.doubted, o)
	case !f.Ledger.Standing(o.Key).IsUnread(), f.isBeforeStart(o):
		f.Settled++
		f.search.PassOver(o)
	case f.isProvedRead(o):
		f.search.PassOver(o)
		return f.isRead(o)
	default:
		f.doubted = append(f.doubted, o)
	}
	return nil
}

// placePassed classifies an object for an ordered queue that is being converted. A key that arrived before every
// greater key was listed no later than those keys, so the watermark cannot have passed it unread. Most old objects
// therefore need not be read.
func (f *finding) placePassed(o bucket.Object) error {
	standing, node := f.Ledger.Standing(o.Key), f.Ledger.WatermarkNode(o.Key)
	if standing.IsUnread() {
		f.Waiting++
		f.search.PassOver(o)
		return nil
	}
	earlier := f.inOrder[node]
	for len(earlier) > 0 && !earlier[len(earlier)-1].Modified.Before(o.Modified) {
		f.doubted, earlier = append(f.doubted, earlier[len(earlier)-1]), earlier[:len(earlier)-1]
	}
	f.inOrder[node] = earlier
	switch {
	case f.Ledger.HasFailed(o.Key): // that record goes along
		f.Settled++
		f.search.PassOver(o)
	case standing == tree.Done, f.isBeforeStart(o), f.Ledger.WasSkipped(o), f.isProvedRead(o):
		f.search.PassOver(o)
		return f.isRead(o)
	case standing == tree.GivenUp, f.wouldBeRemembered(o), f.Planned != nil && f.wasDoubted(o):
		f.doubted = append(f.doubted, o)
	default:
		f.inOrder[node] = append(earlier, o)
	}
	return nil
}

// wouldBeRemembered reports whether some server would show a read of the object, had there been one.
func (f *finding) wouldBeRemembered(o bucket.Object) bool {
	return f.Planned == nil && f.memory.covers(o)
}

func (f *finding) wasDoubted(o bucket.Object) bool {
	return f.Planned.Unread.Has(verify.Version(o)) || f.Planned.Unknown.Has(verify.Version(o))
}

func (f *finding) settleDoubted(ctx context.Context) error {
	for _, objects := range f.inOrder {
		for _, o := range objects {
			f.search.PassOver(o)
			if err := f.isRead(o); err != nil {
				return err
			}
		}
	}
	if f.inOrder = nil; len(f.doubted) == 0 {
		return nil
	}
	slices.SortFunc(f.doubted, func(a, b bucket.Object) int { return strings.Compare(a.Key, b.Key) })
	sightings, err := f.search.LookFor(ctx, f.doubted)
	for i := 0; err == nil && i < len(sightings); i++ {
		err = f.settle(f.doubted[i], sightings[i])
	}
	return err
}

// settle decides whether an object was read, by its rows in the targets. Only if the rows cannot decide does it use
// what the servers remember.
func (f *finding) settle(o bucket.Object, sighting verify.Sighting) error {
	version := verify.Version(o)
	wasBegun := f.memory.begun.Has(o.Key) || sighting == verify.SomeRows
	switch {
	case sighting == verify.AllRows, sighting == verify.EqualRows && !f.seemsUnread(o):
		f.ByRows++
		return f.isRead(o)
	case !f.Converts && f.Ledger.HasFailed(o.Key):
		f.Settled++
		return nil
	case sighting == verify.GivesNoRow:
		return nil
	case sighting == verify.EqualRows:
		return f.isUnknown(o)
	case sighting == verify.NoRows:
	case sighting == verify.Unreadable && f.memory.troubled.Has(o.Key):
		return f.hasFailed(o)
	case wasBegun:
		return f.isUnknown(o)
	case f.Planned == nil && !f.memory.covers(o), f.Planned != nil && f.Planned.Unknown.Has(version):
		return f.isUnknown(o)
	// The queue has run since the plan was made. A file that the watermark has passed since then counts as read, as it
	// does in the ordered tree.
	case f.Planned != nil && f.Converts && !f.Planned.Unread.Has(version):
		return f.isRead(o)
	}
	f.Unread.Add(o.Key)
	f.Sets.Unread.Add(version)
	f.left = append(f.left, o.Key)
	return nil
}

// seemsUnread reports whether anything speaks against a read of an object that no server remembers.
func (f *finding) seemsUnread(o bucket.Object) bool {
	switch {
	case f.memory.begun.Has(o.Key):
		return false
	case f.Planned == nil:
		return f.memory.covers(o) || !f.Tree.KeepsObjects()
	}
	// Only a queue that Converts can have read anything since the plan was made.
	return !f.Converts || f.wasDoubted(o)
}
