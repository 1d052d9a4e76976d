package survey

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/cluster/bucket"
)

// wholeUpTo is how many objects are listed before a report's listing may jump ahead.
const wholeUpTo = 10_000

// Gap is the keys that a listing has jumped over: those after From, up to and including To. It is zero for none.
type Gap struct{ From, To string }

// Has reports whether a key lies in the gap.
func (g Gap) Has(key string) bool { return g.From < key && key <= g.To }

// quickObjects is a bucket.Source for reports, which must not weigh on a server. The server lists a small bucket, and
// the start of a large one. If a listing from this machine has the same start, the rest is taken from that.
type quickObjects struct {
	Objects
	// mayJumpTo, if set, is a key up to which a large bucket need not be listed. gap is what the last List left out.
	mayJumpTo string
	gap       Gap
}

// List visits nothing until it has listed all.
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
	o.gap = Gap{}
	if o.mayJumpTo > start[len(start)-1].Key {
		return o.listWithJump(ctx, visit)
	}
	return o.Objects.List(ctx, visit)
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

// listWithJump has the server pass over the keys in the gap. It still pages through them, which costs it little.
func (o *quickObjects) listWithJump(ctx context.Context, visit func(bucket.Object)) error {
	start, err := o.start(ctx, wholeUpTo)
	switch {
	case err != nil:
		return err
	case len(start) < wholeUpTo:
		visitAll(start, visit)
		return nil
	case start[len(start)-1].Key >= o.mayJumpTo:
		return o.Objects.List(ctx, visit)
	}
	last, held := start[len(start)-1], &bucket.Held{}
	visitAll(start, held.Add)
	o.gap, last.Key = Gap{last.Key, o.mayJumpTo}, o.mayJumpTo
	if err := o.list(ctx, held.Add, func(function string, visit func(bucket.Object)) error {
		return o.replica.ListObjectsAfter(ctx, o.revealed, function, last.Path(), visit)
	}); err != nil {
		return err
	}
	held.Each(visit)
	return nil
}
