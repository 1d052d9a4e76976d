package tree

import (
	"context"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// excusesListing checks a listing that shows none of the objects that the queue tracks, and refuses unless there is a
// harmless explanation. If the queue keeps its objects, such a listing may not be the one that the queue gets, or may
// spell the keys differently. Every object that was read would then look unread.
func (q Queue) excusesListing(ctx context.Context, source bucket.Source, began time.Time, isEmpty bool) error {
	if !q.KeepsObjects() {
		return nil
	}
	const few = 20
	files, err := q.SomeTracked(ctx, few)
	files = slices.DeleteFunc(files, func(f s3queue.File) bool { return !source.Covers(f.Key) })
	if err != nil || len(files) == 0 {
		return err
	}
	oldest := slices.MinFunc(files, func(a, b s3queue.File) int { return a.Time.Compare(b.Time) })
	// Even the oldest of these files may have arrived after the listing began. If so, a correct listing that begins now
	// shows it.
	if !oldest.Time.Before(began.Truncate(time.Second)) {
		shown := false
		err := source.List(ctx, func(o bucket.Object) { shown = shown || o.Key == oldest.Key })
		if err != nil || shown {
			return err
		}
	}
	// An empty listing makes no object look unread, and a lifecycle rule of the bucket may well have removed every
	// object.
	if isEmpty {
		presence, err := source.LookUp(ctx, oldest.Key)
		if err != nil || presence != s3queue.Present {
			return err
		}
	}
	remedy := text.Plain("Check that the listing shows that key. If the read objects have been removed, " +
		"wait until the queue has read another")
	if q.Mode == s3queue.Unordered {
		remedy = text.Hintf("%s, or make the queue forget the removed objects; see departed-files in %s",
			remedy, text.Keepermig("plan clean --help"))
	}
	return fault.Refuse(remedy, "the bucket's listing shows none of the objects that the queue has read and kept, "+
		"such as %s, so keepermig cannot tell which objects are unread", oldest.Key)
}

// SomeTracked reads some of the files that the queue has read. It leaves out a watermark that the statement has set.
func (q Queue) SomeTracked(ctx context.Context, most int) (files []s3queue.File, err error) {
	if q.Mode == s3queue.Ordered {
		err = q.EachWatermark(ctx, func(_ keeper.Node, file s3queue.File) error {
			if file.Key != q.FirstWatermark && len(files) < most {
				files = append(files, file)
			}
			return nil
		})
		return files, err
	}
	names, err := q.list(ctx, s3queue.ProcessedNode)
	if err != nil {
		return nil, err
	}
	err = q.fetch(ctx, s3queue.ProcessedNode, names.First(most), func(n keeper.Node) error {
		if file, tracked := s3queue.FileOf(n.Name(), n.Data); tracked {
			files = append(files, file)
		}
		return nil
	})
	return files, err
}
