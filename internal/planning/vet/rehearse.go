package vet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/rows"
	"github.com/keepermig/keepermig/internal/plan"
)

// The bounds of a sample. Each half has at least one object, however large.
const (
	sampleRead, sampleUnread = 20, 100
	sampleBytes              = 256 << 20
	// mostUnread bounds the backlog of an ordered queue, all of which is tried.
	mostUnread = 100_000
)

// sample is the objects to rehearse on: the newest that were read, and the oldest that were not.
type sample struct {
	read, unread []bucket.Object
	// takesAllUnread is for an ordered queue, which loses a file that fails. tooMany says that it could not.
	takesAllUnread, tooMany bool
	// isNew holds the unread keys that the live table would never try.
	isNew map[string]bool
}

func oldestFirst(a, b bucket.Object) int {
	return cmp.Or(a.Modified.Compare(b.Modified), cmp.Compare(a.Key, b.Key))
}

func newestFirst(a, b bucket.Object) int { return oldestFirst(b, a) }

// first sorts objects, and keeps those that fit a count and sampleBytes.
func first(objects []bucket.Object, order func(a, b bucket.Object) int, most int) []bucket.Object {
	slices.SortFunc(objects, order)
	var bytes int64
	for i, o := range objects {
		if bytes += o.Size; i == most || (i > 0 && bytes > sampleBytes) {
			return objects[:i]
		}
	}
	return objects
}

func (s *sample) addRead(o bucket.Object) {
	if s.read = append(s.read, o); len(s.read) > 10*sampleRead {
		s.read = first(s.read, newestFirst, sampleRead)
	}
}

func (s *sample) addUnread(o bucket.Object, isNew bool) {
	switch {
	case !s.takesAllUnread && len(s.unread) > 10*sampleUnread:
		s.unread = first(s.unread, oldestFirst, sampleUnread)
	case len(s.unread) == mostUnread:
		s.tooMany = true
		return
	case s.takesAllUnread && isNew:
		if s.isNew == nil {
			s.isNew = map[string]bool{}
		}
		s.isNew[o.Key] = true
	}
	s.unread = append(s.unread, o)
}

// rehearse runs both definitions over the sample. Both go through the incoming table's address and credentials,
// since the live table's may have expired.
func (h *hearing) rehearse(ctx context.Context, r *plan.Rehearsal) error {
	s := &h.sample
	switch {
	case s.tooMany:
		r.Untried = fmt.Sprintf("more than %s are unread, which is too many to test", text.Count(mostUnread, "object"))
		return nil
	case h.parsesAlike && len(s.isNew) == 0:
		return nil
	case h.parsesAlike:
		s.read = nil
	case len(s.read) == 0 && h.Table.MovePrefix != "":
		if err := h.objects.ListFolder(ctx, h.Table.MovePrefix, s.addRead); err != nil {
			return err
		}
	}
	if !s.takesAllUnread {
		s.unread = first(s.unread, oldestFirst, sampleUnread)
	}
	c := rows.Comparison{
		Reader: rows.Reader{
			Replica: h.replica(), Access: h.access, Format: h.incomingFormat(),
			Database: h.Table.Database, Table: h.Table.Name,
		},
		Before: rows.DefinitionOf(h.Outgoing, h.Queue.Metadata.Format), After: rows.DefinitionOf(h.Incoming, ""),
	}
	if err := h.addViews(ctx, &c, r); err != nil {
		return err
	}
	s.read = first(s.read, newestFirst, sampleRead)
	err := h.compare(ctx, &c, r, s.unread, true)
	if err == nil {
		err = h.compare(ctx, &c, r, s.read, false)
	}
	r.Compared, r.LeftOut = c.Compared, c.Unsteady
	for _, view := range slices.Sorted(maps.Keys(c.Differences)) {
		r.Differences = append(r.Differences, c.Differences[view])
	}
	if err != nil || c.Compared == 0 || h.parsesAlike || len(r.Differences)+len(r.Failures) > 0 {
		return err
	}
	return h.lookPastViews(ctx, &c, r)
}

func (h *hearing) compare(
	ctx context.Context, c *rows.Comparison, r *plan.Rehearsal, objects []bucket.Object, unread bool,
) error {
	// An object that fails under both definitions is not lost by this change, unless the change brings it in.
	failures, err := c.Compare(ctx, objects, func(f rows.Failure) bool { return !f.Before || h.sample.isNew[f.Key] })
	for _, f := range failures {
		r.Failures = append(r.Failures, plan.ObjectFailure{Key: f.Key, Cause: f.Cause, Unread: unread})
	}
	return err
}

func (h *hearing) addViews(ctx context.Context, c *rows.Comparison, r *plan.Rehearsal) error {
	fits, err := h.replica().FitViews(ctx, h.Table, h.Incoming)
	for _, fit := range fits {
		if why := cmp.Or(fit.Doubt, fit.Broken); why != nil {
			r.Differences = append(r.Differences,
				fmt.Sprintf("the rows of the view %s.%s cannot be compared (%s)", fit.Database, fit.Name, gist(why)))
		} else {
			c.Views = append(c.Views, fit)
		}
	}
	return err
}
