package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// An ordered queue never reads a key that sorts under one that it has read. So a glob that
// brings in keys of another series can make it pass over the old series, or the new, for ever.

// staysInOrder refuses a glob under which an ordered queue would pass over an object, now or later.
func (c Change) staysInOrder(r Reach) error {
	if c.Queue.Mode != s3queue.Ordered || !c.ChangesObjects() {
		return nil
	}
	const secondQueue = "Create a second queue for those objects, with a keeper_path of its own"
	doubt := c.doubtOfOrder(r)
	switch accepted := c.Job.Vouches(AcceptRowChanges); {
	case r.Early.Count > 0:
		return c.refuse(text.Plain(secondQueue),
			"the glob of %s brings in keys that sort above objects which were written later: %s. "+
				"Once an ordered queue has read those, it never reads another object with a lower key",
			c.incoming(), r.Early)
	case r.Passed.Count > 0 && !accepted:
		return fault.Refuse(secondQueue+". To go on without their rows, add "+AcceptRowChanges.Flag(),
			"the glob of %s brings in %s that a watermark has passed or is about to, which will never be read: %s",
			c.incoming(), r.Passed.Size("object"), r.Passed)
	case r.Abandoned.Count > 0 && !accepted:
		return fault.Refuse("Let the queue read them first. To go on without their rows, add "+AcceptRowChanges.Flag(),
			"the glob of %s leaves out %s, which a watermark would then pass for good: %s",
			c.incoming(), r.Abandoned.Size("unread object"), r.Abandoned)
	case doubt != "" && !c.Job.Vouches(KeysRise):
		return fault.Refuse(secondQueue+". If each new object sorts above all earlier ones, add "+KeysRise.Flag(),
			"%s. An ordered queue never reads an object whose key sorts under one that it has read", doubt)
	}
	return nil
}

// doubtOfOrder says why later keys may not rise, or "". A listing cannot tell, since a folder may be empty so far.
func (c Change) doubtOfOrder(r Reach) string {
	before, errBefore := c.Outgoing.KeyGlob()
	after, errAfter := c.Incoming.KeyGlob()
	startBefore, restBefore := ddl.CutAtPattern(before)
	startAfter, restAfter := ddl.CutAtPattern(after)
	mayMix := fmt.Sprintf("the glob %s, in place of %s, may bring in another series of keys", after, before)
	switch {
	case errBefore != nil || errAfter != nil:
		return "a named collection hides the glob of " + c.Table.FullName() +
			", which may bring in another series of keys"
	case ddl.GlobWithin(after, before), c.Incoming.ReadsHiveColumns() && differOnlyInPartitions(before, after):
		return ""
	// One series takes over from another, as 2027/* does from 2026/*.
	case restBefore == restAfter && !strings.HasPrefix(startBefore, startAfter):
		if startAfter > startBefore {
			return ""
		}
		return fmt.Sprintf("the keys of %s sort under those of %s", after, before)
	case r.Ahead.Count > 0:
		return fmt.Sprintf("the glob of %s brings in keys that sort above all that the queue has: %s",
			c.incoming(), r.Ahead)
	// A parked table has read under its glob before. And keys that differ only in their endings sort as they did.
	case c.Undo, upToLastStar(before) == upToLastStar(after) && strings.Contains(before, "*"):
		return ""
	}
	return mayMix
}

func upToLastStar(glob string) string { return glob[:strings.LastIndex(glob, "*")+1] }

// differOnlyInPartitions reports whether two globs differ only in folders name=value, each of which has its own
// watermark.
func differOnlyInPartitions(a, b string) bool {
	return slices.EqualFunc(strings.Split(a, "/"), strings.Split(b, "/"), func(a, b string) bool {
		nameA, _, isPartition := strings.Cut(a, "=")
		return a == b || (isPartition && strings.HasPrefix(b, nameA+"="))
	})
}
