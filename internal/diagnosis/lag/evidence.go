package lag

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/s3queue"
)

// evidence is all that is known of one queue. Judging it does no I/O.
type evidence struct {
	// Subject is the queue as seen at the second look, and before is the queue at the first look. The two are equal
	// until a second look is taken.
	Subject
	before        Subject
	first, second look
	now           time.Time
	request       Request

	work work
	// recorded are some of the failures in the tree.
	recorded []s3queue.File
	// count is nil if the files could not be counted, and uncounted then says why.
	count      *count
	uncounted  error
	countEnded time.Time
	stale      []s3queue.CachedKeys
	notes      []string
}

// failures returns the latest failure of each key that the servers or the tree remember, newest first.
func (e *evidence) failures() []s3queue.File {
	all := slices.Concat(e.work.Failures, e.recorded)
	slices.SortStableFunc(all, func(a, b s3queue.File) int { return b.Time.Compare(a.Time) })
	seen := map[string]bool{}
	return slices.DeleteFunc(all, func(f s3queue.File) bool {
		repeated := seen[f.Key]
		seen[f.Key] = true
		return repeated
	})
}

// lastRead is the latest time by which some file is known to have been read.
func (e *evidence) lastRead() time.Time {
	last := e.work.lastRead()
	if newest := e.Tree.Newest; newest != nil && newest.Time.After(last) {
		last = newest.Time
	}
	return last
}

// idle is the time since the last read. It is very long if none is known.
func (e *evidence) idle() time.Duration { return e.now.Sub(e.lastRead()) }

// running returns the replica whose current poll has lasted longest, and how long that is.
func (e *evidence) running() (host string, longest time.Duration) {
	for _, m := range e.readers() {
		if elapsed := e.second.servers[m.Address].running[m.UUID]; elapsed > longest {
			host, longest = m.Host, elapsed
		}
	}
	return host, longest
}

// rest returns how long the queue may now wait between two polls, on the replica that waits least.
func (e *evidence) rest() time.Duration {
	shortest := time.Duration(math.MaxInt64)
	for _, m := range e.readers() {
		shortest = min(shortest, m.Polling.Rest(e.idle()))
	}
	if len(e.readers()) == 0 {
		return 0
	}
	return shortest
}

// storageError returns an error about the queue's bucket that a server has had since the queue's second-to-last poll.
// ofAnyQueue is also true if a server has had such an error about another queue's bucket.
func (e *evidence) storageError() (message string, ofAnyQueue bool) {
	for _, m := range e.readers() {
		create, err := ddl.Parse(m.DDL)
		if err != nil {
			continue
		}
		for _, failure := range e.errorsSinceLastPoll(m) {
			// Times are in whole seconds. If the bucket can be listed now, an error from around the last read is over.
			isOver := e.count != nil && !failure.Time.After(e.lastRead().Add(time.Second))
			if !failure.IsOfQueueStorage() || isOver {
				continue
			}
			ofAnyQueue = true
			if create.IsNamedIn(failure.Message) {
				return m.Host + " reports: " + strings.TrimSuffix(failure.Message, ": While executing "+m.Engine), true
			}
		}
	}
	return "", ofAnyQueue
}

// result turns the evidence into the queue's part of the report. If the bucket could not be listed, the figures that
// need a listing stay nil.
func (e *evidence) result() Queue {
	v := e.judge()
	q := Queue{
		Table: e.Name, State: v.State, Cause: v.Cause, Reason: v.Reason, Remedy: v.Remedy, Location: e.Tree.Location,
		Hosts: hostList(e.Members), Findings: e.findings(), Notes: e.allNotes(v), Reads: map[int64]int64{},
		SeenPolling: e.seenPolling(),
	}
	if q.Reason == Unexplained || q.Reason == NotPolling {
		q.ServerErrors = e.serverErrors()
	}
	e.addSearchForLateKeys(&q)
	if q.State == Paused {
		q.Pause = e.Tree.Pause
	}
	if len(q.Findings) > 0 && q.Cause == "" {
		q.Cause, q.Reason, q.Remedy = q.Findings[0].Message, Accident, q.Findings[0].Remedy
	}
	if last := e.lastRead(); !last.IsZero() {
		q.LastRead = &last
	}
	if failures := e.failures(); len(failures) > 0 {
		q.LastError = fmt.Sprintf("%s at %s: %s", failures[0].Key, text.Time(failures[0].Time), reasonOf(failures[0]))
	}
	for at, tick := range e.work.Ticks {
		q.Reads[at] = tick.Files
	}
	if e.Tree.InMaintenance() && e.Tree.Hold.Received && e.Tree.Open {
		q.CutOver = e.Tree.Opened
	}
	rate, window := e.work.rate(e.now)
	if v.standsStill {
		rate = 0
	}
	if (e.work.Shown || v.standsStill) && (e.count != nil || v.Reason != Storage) {
		q.FilesPerSecond = new(math.Round(rate*1000) / 1000)
	}
	if still := e.idle(); still <= pollSlack/2 || still.Seconds()*rate < fewestFiles {
		q.RateNow = rate
	}
	if e.count != nil {
		// Files that only wait for the next poll will all be taken by that poll, however many more arrive. Otherwise
		// the queue catches up only as much faster as it reads than files arrive.
		if !e.awaitsPoll() {
			rate -= e.count.arrivals.steady(window)
		}
		e.addCount(&q, rate)
	}
	return q
}

func (e *evidence) addCount(q *Queue, gain float64) {
	c := e.count
	q.Unread, q.UnreadBytes = &c.unread, &c.bytes
	if q.Failed = &c.failed; c.gap == (survey.Gap{}) {
		q.Objects = &c.objects
	}
	if age, known := c.age(); known {
		q.OldestUnreadSeconds = new(int64(age.Seconds()))
	}
	if c.unread > 0 {
		q.OldestUnread = c.oldest[0].Key
	}
	switch {
	case q.State == Current:
		q.CatchUpSeconds = new(int64)
	case q.State == Behind && q.Reason != Resting && gain > 0:
		q.CatchUpSeconds = new(int64(math.Ceil(float64(c.unread) / gain)))
	}
}

func (e *evidence) findings() []s3queue.Finding {
	return append([]s3queue.Finding{},
		slices.DeleteFunc(slices.Clone(e.before.Tree.Findings), func(f s3queue.Finding) bool {
			return !f.IsAccident() && (!e.request.AllFindings || !f.Severity.AtLeast(s3queue.Warning))
		})...)
}

func (e *evidence) allNotes(v verdict) (notes []text.Hint) {
	for _, note := range e.notes {
		notes = append(notes, text.Plain(note))
	}
	if e.Obstacle().Reason == "" && v.Reason != Cutover {
		for _, o := range e.obstacles() {
			isSame := func(earlier Obstacle) bool { return earlier.Cause == o.Cause }
			if slices.ContainsFunc(e.before.obstacles(), isSame) && !e.attended() {
				notes = append(notes, text.Plain(o.Cause))
			}
		}
	}
	if failures := e.insertFailures(); v.State != Stalled && len(failures) > 0 {
		notes = append(notes, text.Hintf("%s; %s", failures[0].Cause, failures[0].Remedy))
	}
	if len(e.Unasked) > 0 {
		notes = append(notes, text.Plain("the rate leaves out "+text.Some(s3queue.Hosts(e.Unasked), 3)+
			", which was not given with --clickhouse or does not answer"))
	}
	if e.count == nil && v.State == Stalled && v.Reason != Storage && v.Reason != KeeperAway &&
		v.Reason != MissingTree {
		notes = append(notes, e.whyUncounted())
	}
	return notes
}

// seenPolling reports whether the queue is seen to poll without an error. It is the only sign of health for a queue
// whose files cannot be counted.
func (e *evidence) seenPolling() bool {
	_, running := e.running()
	_, erring := e.storageError()
	// A server's counters cover all of its queues, so they say something of this queue only if it is the only queue.
	counted := slices.ContainsFunc(e.readers(), func(m Member) bool {
		const polls = clickhouse.EventPrefix + "ObjectStorageQueueInsertIterations"
		return e.second.servers[m.Address].hasOneQueue &&
			e.second.servers[m.Address].counters[polls] > e.first.servers[m.Address].counters[polls]
	})
	return !erring && (e.idle() < time.Minute || len(e.Tree.Polling) > 0 || counted) &&
		(running < betweenLooks || e.idle() < running)
}

func reasonOf(f s3queue.File) string {
	reason, _, _ := strings.Cut(f.Reason(), ": while executing")
	return cmp.Or(ddl.MaskText(reason), "no error was recorded")
}
