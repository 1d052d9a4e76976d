package planner

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// objects proves that the new definition reaches the queue's bucket, and works out what its glob changes.
func (a altering) objects(ctx context.Context) error {
	t, format := a.table, cmp.Or(a.next.Format(), a.queue.Metadata.Format)
	if err := a.Replica(t.Address).TryListing(ctx, &t, a.revealed, format); err != nil {
		return err
	}
	if err := plan.Permitted([]s3queue.Table{t}); err != nil {
		return err
	}
	next := a.Source(t.Address, a.revealed, format)
	var err error
	if a.present.Source() == a.next.Source() && a.present.Place() == a.next.Place() {
		err = next.Peek(ctx, 1, func(bucket.Object) {})
	} else {
		err = a.compareListings(ctx, next)
	}
	if clickhouse.Rejected(err) {
		return plan.Refuse("Check the address and the credentials in the file",
			"the new definition of %s cannot list its bucket (%v)", t.FullName(), err)
	}
	return err
}

func (a altering) compareListings(ctx context.Context, next survey.Objects) error {
	before, err := a.presentObjects(ctx, next)
	if err != nil {
		return err
	}
	q, err := a.Tree(ctx, a.queue)
	if err != nil {
		return err
	}
	var reach plan.Reach
	var listed, common, unlike int64
	err = q.Standings(ctx, next, func(o bucket.Object, ledger *tree.Ledger) error {
		if before.bucket != "" && o.Bucket != before.bucket {
			return plan.OtherBucket(a.table.FullName(), before.bucket, o.Bucket)
		}
		listed++
		switch {
		case before.hasSame(o):
			common++
		case before.hasKey(o):
			unlike++
		case before.glob == nil || !before.glob(o.Key): // or else it has come since
			a.bringsIn(&reach, o, ledger.Standing(o.Key), before.last)
		}
		return nil
	})
	if err != nil {
		return err
	}
	// A queue that removes what it reads may well have an empty bucket.
	if listed == 0 && (len(before.keys) > 0 || a.queue.Metadata.KeepsObjects()) {
		return plan.BadInput("the glob in %s matches no object; correct it, or plan again once the first is there",
			a.job.Alteration.File)
	}
	// An object may be written again between the listings, but not half of them.
	if a.present.Place() != a.next.Place() && common <= unlike {
		return plan.Refuse("Keep the address, or plan again while the bucket holds objects that both globs match",
			"the file gives %s another address, and the two listings do not show the same objects, "+
				"so it may be another bucket", a.table.FullName())
	}
	if _, err := a.next.KeyGlob(); err == nil || before.dropped < 0 {
		reach.Dropped = before.dropped
	} else {
		reach.Dropped = max(0, int64(len(before.keys))-common-unlike)
	}
	return reach.Note(a.job, a.queue)
}

func (a altering) bringsIn(reach *plan.Reach, o bucket.Object, standing tree.Standing, last string) {
	switch {
	case standing == tree.Passed:
		reach.Passed.Add(o.Key)
	case standing.IsUnread():
		reach.Added.Add(o.Key)
		if last != "" && o.Key > last {
			reach.Ahead++
		}
		if prefix := a.table.MovePrefix; prefix != "" && strings.HasPrefix(o.Key, prefix+"/") {
			reach.Moved.Add(o.Key)
		}
	}
}

// listed is the objects that a table matches now, by their hashes. If they cannot be listed it has only their glob.
type listed struct {
	bucket, last string
	seed         maphash.Seed
	// keys and versions are sorted.
	keys, versions []uint64
	// glob is nil if a named collection hides it.
	glob func(key string) bool
	// dropped counts those that the new glob is seen to leave out.
	dropped int64
}

func (l listed) version(o bucket.Object) uint64 {
	return maphash.String(l.seed, fmt.Sprint(o.Key, " ", o.Size, " ", o.Modified.Unix()))
}

func (l listed) hasKey(o bucket.Object) bool {
	_, found := slices.BinarySearch(l.keys, maphash.String(l.seed, o.Key))
	return found
}

func (l listed) hasSame(o bucket.Object) bool {
	_, found := slices.BinarySearch(l.versions, l.version(o))
	return found
}

// presentObjects does without a listing where the glob is known, since the present credentials may have expired.
func (a altering) presentObjects(ctx context.Context, next survey.Objects) (listed, error) {
	l := listed{seed: maphash.MakeSeed(), bucket: a.present.Bucket()}
	if glob, err := a.present.KeyGlob(); err == nil {
		if pattern, err := ddl.CompileGlob(glob); err == nil {
			l.glob = pattern.MatchString
		}
	}
	present, err := a.Objects(ctx, a.table, a.queue.Metadata.Format)
	if err == nil {
		err = present.List(ctx, func(o bucket.Object) {
			if o.Size == 0 {
				return
			}
			l.bucket, l.last = o.Bucket, o.Key
			l.keys, l.versions = append(l.keys, maphash.String(l.seed, o.Key)), append(l.versions, l.version(o))
			if !next.Covers(o.Key) {
				l.dropped++
			}
		})
	}
	slices.Sort(l.keys)
	slices.Sort(l.versions)
	switch {
	case err == nil || ctx.Err() != nil:
		return l, err
	case l.glob != nil && a.present.Place() == a.next.Place():
		l.dropped = -1
		return l, nil
	}
	why, remedy := survey.Unlistable(err)
	return l, plan.Refuse("To change that, "+remedy+"; or alter the credentials alone first",
		"the objects that %s has now cannot be listed, so nothing shows what the new address changes: %s",
		a.table.FullName(), why)
}
