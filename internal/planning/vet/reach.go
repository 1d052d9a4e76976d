package vet

import (
	"context"
	"fmt"
	"hash/maphash"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// This file lists the bucket for a hearing: what each glob reaches, and which objects to rehearse on.

// list fills in the reach and the sample.
func (h *hearing) list(ctx context.Context) error {
	q, err := h.Judge.Tree(ctx, h.Queue)
	if err != nil {
		return err
	}
	var before *outgoingObjects
	if h.ChangesObjects() {
		if before, err = h.listOutgoing(ctx, q); err != nil {
			return err
		}
	}
	adjustments, err := q.Adjustments(ctx)
	if err != nil {
		return err
	}
	h.sample.takesAllUnread = q.Mode == s3queue.Ordered
	var listed int64
	err = q.Standings(ctx, h.objects, func(o bucket.Object, ledger *tree.Ledger) error {
		listed++
		standing := ledger.Standing(o.Key)
		isNew, err := before.lacks(o, h.Change)
		if isNew {
			h.bringsIn(o, standing, before)
			if standing.IsUnread() && adjustments.MayHaveForgotten(o) {
				h.reach.Forgotten.Add(o.Key)
			}
			if standing.IsUnread() && q.Mode == s3queue.Unordered && before.mayHaveMoved(o.Key, ledger) {
				h.reach.Namesakes.Add(o.Key)
			}
		}
		h.count(o, standing, isNew)
		return err
	})
	if err != nil || before == nil {
		return err
	}
	return h.compareListings(before, listed)
}

func (h *hearing) count(o bucket.Object, standing tree.Standing, isNew bool) {
	switch {
	case standing.IsUnread():
		h.reach.Unread++
		if isNew || !h.parsesAlike {
			h.sample.addUnread(o, isNew)
		}
	case standing == tree.Done, standing == tree.Passed && !isNew:
		if h.reach.Read == 0 || o.Modified.Before(h.reach.OldestRead) {
			h.reach.OldestRead = o.Modified
		}
		h.reach.Read++
		h.sample.addRead(o)
	}
}

// bringsIn notes an object that only the incoming glob matches.
func (h *hearing) bringsIn(o bucket.Object, standing tree.Standing, before *outgoingObjects) {
	greatest, isOrdered := before.greatest[before.scheme.PartitionOf(o.Key)]
	switch {
	// The live table reads on until the stop, and so passes what lies under any of its own keys.
	case standing == tree.Passed && before.parked.Over(o.Key) != s3queue.Present,
		standing.IsUnread() && isOrdered && o.Key < greatest.Key:
		h.reach.Passed.Add(o.Key)
	case standing.IsUnread():
		h.reach.Added.Add(o.Key)
		if isOrdered {
			h.reach.Ahead.Add(o.Key)
			if o.Modified.Before(greatest.Modified) {
				h.reach.Early.Add(o.Key)
			}
		}
		if prefix := h.Table.MovePrefix; prefix != "" && strings.HasPrefix(o.Key, prefix+"/") {
			h.reach.Moved.Add(o.Key)
		}
	}
}

func (h *hearing) compareListings(before *outgoingObjects, listed int64) error {
	// A queue that removes what it reads may well have an empty bucket, and a parked table has had its glob before.
	if listed == 0 && !h.Undo && (len(before.keys) > 0 || h.Queue.Metadata.KeepsObjects()) {
		if h.Resumes {
			return fault.Refuse("Correct it, or plan again once the first is there",
				"the new glob of %s matches no object", h.Table.FullName())
		}
		return fault.BadInput("the glob in %s matches no object; correct it, or plan again once the first is there",
			h.Job.Alteration.File)
	}
	// An object may be written again between the listings, but not half of them.
	// The two addresses were shown to be one bucket before the queue left the first.
	if h.Outgoing.Place() != h.Incoming.Place() && before.same <= before.unlike && !h.Undo {
		return fault.Refuse("Keep the address, or try again while the bucket holds objects that both globs match",
			"the file gives %s another address, and the two listings do not show the same objects, "+
				"so it may be another bucket", h.Table.FullName())
	}
	if _, hidden := h.Incoming.KeyGlob(); hidden != nil && h.reach.Dropped >= 0 {
		h.reach.Dropped = max(0, int64(len(before.keys))-before.same-before.unlike)
	}
	for _, key := range slices.Sorted(maps.Keys(before.unread)) {
		h.reach.Abandoned.Add(key)
	}
	return nil
}

// outgoingObjects is what the live table matches, by hashes. If that cannot be listed it has only the glob.
type outgoingObjects struct {
	bucket string
	seed   maphash.Seed
	// keys and versions are sorted.
	keys, versions []uint64
	// folder is the part of the glob that has no pattern, up to its last slash.
	folder string
	// glob is nil if a named collection hides it.
	glob func(key string) bool
	// same and unlike count the keys that the incoming listing has too, with and without the same size and time.
	same, unlike int64

	// The rest is for an ordered queue. greatest holds the object with the greatest key in each partition.
	scheme   s3queue.Scheme
	greatest map[string]bucket.Object
	// unread holds the unread keys that the incoming glob is not seen to match.
	unread map[string]bool
	// parked has the watermarks of a rollback's old tree. What lies under those is not lost by this change.
	parked tree.WatermarkIndex
}

func (l *outgoingObjects) version(o bucket.Object) uint64 {
	return maphash.String(l.seed, fmt.Sprint(o.Key, " ", o.Size, " ", o.Modified.Unix()))
}

// lacks reports whether an object of the incoming listing is missing from the outgoing listing. The outgoing listing is
// nil if the two globs are the same.
func (l *outgoingObjects) lacks(o bucket.Object, change plan.Change) (bool, error) {
	if l == nil {
		return false, nil
	}
	if l.bucket != "" && o.Bucket != "" && o.Bucket != l.bucket {
		return false, change.OtherBucket(l.bucket, o.Bucket)
	}
	delete(l.unread, o.Key)
	if _, found := slices.BinarySearch(l.versions, l.version(o)); found {
		l.same++
		return false, nil
	}
	if _, found := slices.BinarySearch(l.keys, maphash.String(l.seed, o.Key)); found {
		l.unlike++
		return false, nil
	}
	return l.glob == nil || !l.glob(o.Key), nil // or else it has come since
}

// mayHaveMoved reports whether an object has the name of a file that was read and is gone from its own folder.
// No setting says where a queue has moved its objects before.
func (l *outgoingObjects) mayHaveMoved(key string, ledger *tree.Ledger) bool {
	for rest, found := key, true; found; _, rest, found = strings.Cut(rest, "/") {
		for _, original := range []string{rest, l.folder + rest} {
			_, isThere := slices.BinarySearch(l.keys, maphash.String(l.seed, original))
			if !isThere && ledger.Standing(original) == tree.Done {
				return true
			}
		}
	}
	return false
}

// listOutgoing lists the objects of the live table. If that fails, as when the table's credentials have expired, it
// falls back on the table's glob where that is known.
func (h *hearing) listOutgoing(ctx context.Context, q tree.Queue) (*outgoingObjects, error) {
	l := &outgoingObjects{
		seed: maphash.MakeSeed(), bucket: h.Outgoing.Bucket(), scheme: q.Scheme,
		greatest: map[string]bucket.Object{}, unread: map[string]bool{},
	}
	if glob, err := h.Outgoing.KeyGlob(); err == nil {
		start, _ := ddl.CutAtPattern(glob)
		l.folder, _ = path.Split(start)
		if pattern, err := ddl.CompileWideGlob(glob); err == nil {
			l.glob = pattern.MatchString
		}
	}
	if err := h.readParkedWatermarks(ctx, l); err != nil {
		return nil, err
	}
	revealed, err := h.revealOutgoing(ctx)
	if err != nil && h.Outgoing.Access() == h.Incoming.Access() {
		revealed, err = h.Outgoing.Fill(h.access)
	}
	if err == nil {
		err = h.fillOutgoing(ctx, q, h.Judge.Source(h.Table.Address, revealed, h.Queue.Metadata.Format), l)
	}
	switch {
	case err == nil || ctx.Err() != nil:
		return l, err
	case l.glob != nil && (h.Undo || h.Outgoing.Place() == h.Incoming.Place()):
		h.reach.Dropped = -1
		return l, nil
	}
	why, remedy := survey.Unlistable(err)
	return l, fault.Refuse(text.Hintf("To change that, %s; or alter the credentials alone first", remedy),
		"the objects that %s has now cannot be listed, so nothing shows what the other address changes: %s",
		h.Table.FullName(), why)
}

func (h *hearing) readParkedWatermarks(ctx context.Context, l *outgoingObjects) error {
	if !h.Undo {
		return nil
	}
	parked, err := h.Judge.Tree(ctx,
		s3queue.Queue{Location: h.Job.Source, Mode: h.Job.Mode, RawMetadata: []byte(h.Job.Metadata)})
	if err == nil {
		l.parked, err = parked.WatermarkIndex(ctx)
	}
	return err
}

func (h *hearing) fillOutgoing(ctx context.Context, q tree.Queue, objects survey.Objects, l *outgoingObjects) error {
	defer func() {
		slices.Sort(l.keys)
		slices.Sort(l.versions)
	}()
	_, hidden := h.Incoming.KeyGlob()
	add := func(o bucket.Object) {
		if o.Size == 0 {
			return
		}
		l.bucket = o.Bucket
		l.keys, l.versions = append(l.keys, maphash.String(l.seed, o.Key)), append(l.versions, l.version(o))
		if !h.objects.Covers(o.Key) {
			h.reach.Dropped++
		}
	}
	if q.Mode != s3queue.Ordered {
		return objects.List(ctx, add)
	}
	return q.Standings(ctx, objects, func(o bucket.Object, ledger *tree.Ledger) error {
		add(o)
		l.greatest[l.scheme.PartitionOf(o.Key)] = o
		if ledger.Standing(o.Key).IsUnread() && (hidden != nil || !h.objects.Covers(o.Key)) {
			l.unread[o.Key] = true
		}
		return nil
	})
}
