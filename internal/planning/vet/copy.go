package vet

import (
	"context"
	"fmt"
	"time"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/keyset"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// A queue's progress goes by the key alone. So it holds for another bucket only if each key means the same object
// there. This file compares the two listings by key and size, since a copy has new times.

// proveCopy refuses unless the present table's bucket is a copy of the one that it read at its pause.
func (h *hearing) proveCopy(ctx context.Context) (evidence string, err error) {
	before, errBefore := h.Outgoing.KeyGlob()
	after, errAfter := h.Incoming.KeyGlob()
	if errBefore == nil && errAfter == nil && before != after {
		return "", fault.Refuse("Resume it with the glob "+before+", and change the glob afterwards with plan alter",
			"%s has both another bucket and another glob", h.Table.FullName())
	}
	if h.Job.Vouches(plan.BucketIsCopy) {
		return "the operator vouches that its bucket is a copy", nil
	}
	vouch := "If you are sure that it is a copy, add " + plan.BucketIsCopy.Flag()
	c, err := h.compareBuckets(ctx)
	switch {
	case err != nil && (fault.IsRefusal(err) || ctx.Err() != nil):
		return "", err
	case err != nil:
		why, _ := survey.Unlistable(err)
		return "", fault.Refuse("Let the table's present credentials list both buckets. "+vouch,
			"%s has another bucket than at its pause, and the two cannot be compared: %s", h.Table.FullName(), why)
	case c.uncopied.Count > 0:
		return "", fault.Refuse("Stop the writers of the old bucket, and copy those objects too",
			"the new bucket of %s lacks %s of the old one, or has them with another size, so their rows would never "+
				"arrive: %s", h.Table.FullName(), c.uncopied.Size("unread object"), c.uncopied)
	case c.strangers.Count > 0:
		return "", fault.Refuse("Give those objects new keys. "+vouch,
			"the new bucket of %s has %s that the queue would count as already read, and that the old bucket lacks "+
				"or has with another size: %s", h.Table.FullName(), c.strangers.Size("object"), c.strangers)
	case c.outlived.Count > 0:
		return "", fault.Refuse("Remove them from the new bucket. "+vouch,
			"the new bucket of %s has %s from before the pause that the old one lacks. The queue removes what it has "+
				"read, so it may have read them already: %s", h.Table.FullName(), c.outlived.Size("object"), c.outlived)
	}
	return fmt.Sprintf("its new bucket has %s of the old one with the same key and size, and every unread one",
		text.Count(c.same, "object")), nil
}

// bucketComparison is what two listings show.
type bucketComparison struct {
	same int64
	// uncopied are unread in the old bucket, and not in the new one.
	uncopied s3queue.Keys
	// strangers and outlived are only in the new one. The first count as read. The others are older than the pause.
	strangers, outlived s3queue.Keys
}

func keyAndSize(o bucket.Object) string { return fmt.Sprint(o.Key, "\x00", o.Size) }

func (h *hearing) compareBuckets(ctx context.Context) (c bucketComparison, err error) {
	if h.access, err = h.revealIncoming(ctx); err != nil {
		return c, err
	}
	old, err := h.Outgoing.Fill(h.access)
	if err != nil {
		return c, err
	}
	q, err := h.Judge.Tree(ctx, h.Queue)
	if err != nil {
		return c, err
	}
	ledger, err := q.Ledger(ctx)
	if err != nil {
		return c, err
	}
	var inOld, inNew keyset.Set
	var unread []bucket.Object
	if err := h.Judge.Source(h.Table.Address, old, q.Format).List(ctx, func(o bucket.Object) {
		if inOld.Add(keyAndSize(o)); o.Size > 0 && ledger.Standing(o.Key).IsUnread() {
			unread = append(unread, o)
		}
	}); err != nil {
		return c, err
	}
	paused := h.Job.Pause.Since.Truncate(time.Second)
	err = h.Judge.Source(h.Table.Address, h.access, q.Format).List(ctx, func(o bucket.Object) {
		switch inNew.Add(keyAndSize(o)); {
		case o.Size == 0:
		case inOld.Has(keyAndSize(o)):
			c.same++
		case !ledger.Standing(o.Key).IsUnread():
			c.strangers.Add(o.Key)
		case !q.KeepsObjects() && o.Modified.Before(paused):
			c.outlived.Add(o.Key)
		}
	})
	for _, o := range unread {
		if !inNew.Has(keyAndSize(o)) {
			c.uncopied.Add(o.Key)
		}
	}
	return c, err
}
