package survey

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
)

// wholeUpTo is how many objects are listed before a report's listing may jump ahead.
const wholeUpTo = 10_000

// Gap is the keys that a listing has jumped over: those after From, up to and including To. It is zero for none.
type Gap struct{ From, To string }

// Has reports whether a key lies in the gap.
func (g Gap) Has(key string) bool { return g.From < key && key <= g.To }

// quickObjects is a bucket.Source for reports, which must not load a server heavily. The server lists a small bucket,
// or the start of a large bucket. If a listing from this machine has the same start, the rest is listed from this
// machine.
type quickObjects struct {
	Objects
	// mayJumpTo, if set, is a key up to which a large bucket need not be listed. gap is what the last List left out.
	mayJumpTo string
	gap       Gap
}

// List visits nothing until it has listed every object. Unlike other sources, it does not visit the objects in key
// order.
func (o *quickObjects) List(ctx context.Context, visit func(bucket.Object)) error {
	start, err := o.start(ctx, peekSize)
	if err != nil {
		return err
	}
	if len(start) < peekSize {
		visitAll(start, visit)
		return nil
	}
	if held, err := o.listDirectly(ctx, start); err == nil {
		held.Each(visit)
		return nil
	}
	held, err := o.listThroughServer(ctx, start)
	if err == nil {
		held.Each(visit)
	}
	return err
}

func visitAll(objects []bucket.Object, visit func(bucket.Object)) {
	for _, object := range objects {
		visit(object)
	}
}

func (o *quickObjects) start(ctx context.Context, most int) (objects []bucket.Object, err error) {
	err = o.Peek(ctx, most, func(object bucket.Object) { objects = append(objects, object) })
	return objects, err
}

var errOtherBucket = errors.New("from here, the table's address does not show the objects that the server sees")

func (o *quickObjects) listDirectly(ctx context.Context, start []bucket.Object) (*bucket.Held, error) {
	direct, err := bucket.OpenDirect(o.revealed)
	if err != nil {
		return nil, err
	}
	held, alike := &bucket.Held{}, 0
	// A queue that deletes its objects may have taken some of them since.
	isAlike := func() bool { return alike >= len(start)/2 }
	err = direct.List(ctx, "", func(object bucket.Object) bool {
		if i, found := slices.BinarySearchFunc(start, object.Key, compareKey); found && start[i].Size == object.Size &&
			(start[i].Modified.IsZero() || start[i].Modified.Equal(object.Modified)) {
			alike++
		}
		if held.Count >= wholeUpTo && (object.Key < o.mayJumpTo || !isAlike()) {
			o.gap = Gap{held.Last.Key, o.mayJumpTo}
			return false
		}
		held.Add(object)
		return true
	})
	switch {
	case err == nil && !isAlike():
		err = errOtherBucket
	case err == nil && o.gap != Gap{}:
		err = direct.List(ctx, o.gap.To, func(object bucket.Object) bool { held.Add(object); return true })
	}
	return held, err
}

func compareKey(object bucket.Object, key string) int { return strings.Compare(object.Key, key) }

// listThroughServer lists in parts, because a server keeps over a kilobyte for each object until its query ends.
// It pages through the whole bucket for each part, but spends little on the objects that a part leaves out.
func (o *quickObjects) listThroughServer(ctx context.Context, start []bucket.Object) (held *bucket.Held, err error) {
	const mostInPart = 120_000
	held, o.gap = &bucket.Held{}, Gap{}
	part := clickhouse.Part{To: 1}
	if o.mayJumpTo > start[len(start)-1].Key {
		if start, err = o.start(ctx, wholeUpTo); err != nil {
			return nil, err
		}
		if len(start) >= wholeUpTo && start[len(start)-1].Key < o.mayJumpTo {
			visitAll(start, held.Add)
			o.gap = Gap{held.Last.Key, o.mayJumpTo}
			part.After = bucket.Object{Bucket: held.Last.Bucket, Key: o.mayJumpTo}.Path()
		}
	}
	// The first part is a single share. Its size tells how many shares fit into each later part.
	for listed := 0; part.From < clickhouse.Shares; {
		err := o.list(ctx, func(object bucket.Object) { held.Add(object); listed++ },
			func(function string, visit func(bucket.Object)) error {
				return o.replica.ListPart(ctx, o.revealed, function, part, visit)
			})
		if err != nil {
			return nil, err
		}
		part.From, part.To = part.To, min(clickhouse.Shares, part.To+max(1, mostInPart*part.To/max(1, listed)))
	}
	return held, nil
}
