package verify

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/rows"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/s3queue"
)

// This file says what has most likely caused missing or repeated rows, and how to fix that.

// longestBatch is the longest that a batch is assumed to run. A batch may discard its rows for that long after a view's
// DETACH, and a restart within that time of a read may explain repeated rows.
const longestBatch = 10 * time.Minute

// isPassed reports whether a watermark lies over the file, so that the queue will not read it.
func (j *judgement) isPassed() bool { return j.file.past.Over == s3queue.Present }

// cameLate reports whether the object was written after the watermark over it last moved.
func (j *judgement) cameLate() bool {
	f := j.file
	return f.past != nil && f.past.Watermark != nil && f.Object.Modified.After(f.past.Watermark.Time)
}

func (j *judgement) causeOfLoss() string {
	f := j.file
	failure := cmp.Or(f.past.Failure, f.past.Retry)
	switch {
	case j.isBackfilled():
		return fmt.Sprintf("it was read before %s was created", j.route.Name())
	case f.standing == tree.GivenUp && failure != nil && len(f.past.reads) == 0:
		cause := "the queue has failed on it (" + cmp.Or(rows.CauseOf(errors.New(failure.Reason())),
			"no error was recorded") + ")"
		if j.isPassed() {
			cause += ", and a watermark has passed it (the queue has read later keys), so it will never be read"
		}
		return cause
	case f.read.isKnown:
		return j.causeOfDiscard()
	case j.cameLate() || (!f.Object.Modified.Before(j.check.memory.since) && len(j.check.Unasked) == 0):
		return "it arrived late, with a key under the watermark (the greatest key read so far), " +
			"so the queue has never read it"
	}
	return "it lies under the watermark (the greatest key read so far), and no log shows a read: " +
		"it may have arrived late. Otherwise, " + j.causeOfDiscard()
}

// causeOfDiscard says why rows are missing from a file that the queue has read.
func (j *judgement) causeOfDiscard() string {
	f, memory := j.file, j.check.memory
	began, ended := time.Unix(f.read.from, 0), time.Unix(f.read.to, 0)
	for _, e := range memory.ofViews[j.route] {
		if stopped := e.Deed == clickhouse.Detached || e.Deed == clickhouse.Dropped; e.IsOwn && stopped &&
			!e.Time.After(ended.Add(time.Second)) && j.wasStillAway(e.Time, began) {
			return fmt.Sprintf("the view %s was %s at %s, and the queue marked the file as read without inserting it",
				j.route.Name(), map[bool]string{true: "detached", false: "dropped"}[e.Deed == clickhouse.Detached],
				text.Time(e.Time))
		}
	}
	for _, read := range f.past.reads {
		if slices.Contains(j.route.AbsentOn, read.Host) {
			return fmt.Sprintf("%s has read it, and on that replica the view %s is missing or detached",
				read.Host, j.route.Name())
		}
	}
	if deleted, found := latest(memory.ofTargets[j.Target], clickhouse.Deleted); found && !deleted.Before(began) {
		return fmt.Sprintf("rows were deleted from %s at %s, after the file was read", j.Name, text.Time(deleted))
	}
	if host, started := j.restartAfter(began); host != "" {
		return fmt.Sprintf("%s has restarted since the file was read, at %s; "+
			"at a power loss, rows that are not yet on disk are lost although Keeper has the file as read", host,
			text.Time(started))
	}
	return "the queue has read it, but the rows are not there: the usual causes are that a view was detached " +
		"during the batch, a server lost power, or the rows were deleted"
}

// wasStillAway reports whether a view that was detached or dropped at the time went may still have been missing for the
// batch that read a file at the time read.
func (j *judgement) wasStillAway(went, read time.Time) bool {
	return read.Sub(went) < longestBatch || !slices.ContainsFunc(j.check.memory.ofViews[j.route],
		func(e clickhouse.Event) bool {
			cameBack := e.Deed == clickhouse.Attached || e.Deed == clickhouse.Created
			return e.IsOwn && cameBack && !e.Time.Before(went) && e.Time.Before(read)
		})
}

// restartAfter names a server that has started at or after t. The start is known only to the second.
func (j *judgement) restartAfter(t time.Time) (host string, started time.Time) {
	for _, host := range slices.Sorted(maps.Keys(j.check.memory.started)) {
		started := j.check.memory.started[host]
		if !started.Before(t) && started.After(j.check.Subject.Tree.Created) {
			return host, started
		}
	}
	return "", time.Time{}
}

func (j *judgement) causeOfRepeat() string {
	f := j.file
	host, started := j.restartAfter(time.Unix(f.read.from, 0).Add(-longestBatch))
	switch reads, failures := len(f.past.reads), len(f.past.failures); {
	case reads > 1:
		return fmt.Sprintf("the queue has read it %d times", reads)
	case failures > 0:
		return "one attempt to read it failed after some rows had been inserted, and the next inserted them again"
	case host != "":
		return fmt.Sprintf("%s has restarted at %s; a replica that is killed while it reads a file leaves the "+
			"rows inserted so far, and the file is then read again", host, text.Time(started))
	}
	return "it was read again after some rows had been inserted, as when a replica is killed or the queue is " +
		"detached in the middle of a file; or its rows were also inserted by hand"
}

// obstacleToRepair says what to do instead, if plan repair must not insert a file's missing rows. It is empty if plan
// repair may insert them.
func (j *judgement) obstacleToRepair() text.Hint {
	f, c := j.file, j.check
	m := c.Subject.Tree.Metadata
	willBeForgotten := m.Mode == s3queue.Unordered && !f.IsMoved &&
		(m.TTLSeconds > 0 || (m.Limit > 0 && c.ledger.Tracked() >= m.Limit))
	switch {
	case f.isGone:
		return text.Hintf("put the object back under its key and delete its rows, if it has any; then: %s",
			c.toLoadOverwritten(f.Key))
	case f.standing == tree.GivenUp && !j.isPassed():
		return text.Hintf("mend the cause, then: %s", c.Subject.Tree.ToReadAgain(c.planCommand("retry", f.Key).Hint()))
	case willBeForgotten:
		return text.Hintf("the queue's limit or TTL for tracked files will make it forget this file and "+
			"read it again, so a repair would repeat its rows; see reingest-risk in %s",
			text.Keepermig("inspect "+c.Flag()))
	case j.SharesMissing && j.lackingTwin() != "":
		return text.Hintf("repair it together with %s, which lacks equal rows; if only one of the two files is "+
			"repaired, keepermig can no longer tell which file the rows belong to", j.lackingTwin())
	case j.route.Unwritable() != "":
		return text.Plain("insert its rows by hand, since " + j.route.Unwritable())
	}
	return text.Hint{}
}

func (c *check) planCommand(operation, key string) text.Command {
	return text.Keepermig(fmt.Sprintf("plan %s %s --match %s -o %[1]s.json", operation, c.Flag(),
		text.Shell(tree.MatchOnly(key))))
}

func (c *check) repairCommand(key string) text.Command { return c.planCommand("repair", key) }

func (c *check) backfillCommand(route *rows.Route) text.Command {
	return text.Keepermig("plan repair " + c.Flag() + " --view " + text.Shell(route.Name()) + " --match '**' -o " +
		"backfill.json")
}

// toLoadOverwritten says how to have the queue read a key's present content.
func (c *check) toLoadOverwritten(key string) text.Hint {
	if c.Subject.Tree.Mode == s3queue.Ordered {
		return text.Plain("copy the object to a key that sorts after the queue's newest")
	}
	return c.Subject.Tree.ToReadAgain(c.planCommand("replay", key).Hint())
}
