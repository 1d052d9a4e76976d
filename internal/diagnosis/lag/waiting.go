package lag

import (
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// The rules in this file are for a queue whose files have been counted, and that shows no fault.

// passedOver finds unread files that the replicas skip, because their caches wrongly have them as taken or read. With
// the hash ring each file has only one reader, so one replica's stale cache is enough.
func (e *evidence) passedOver() *verdict {
	readers := e.readers()
	if len(e.stale) == 0 || len(readers) == 0 {
		return nil
	}
	for _, key := range e.stale[0].Keys {
		passes := func(m Member) bool {
			return slices.ContainsFunc(e.stale, func(c s3queue.CachedKeys) bool {
				return c.Host == m.Host && slices.Contains(c.Keys, key)
			})
		}
		blind := slices.DeleteFunc(slices.Clone(readers), func(m Member) bool { return !passes(m) })
		age, _ := e.count.age()
		if len(blind) == len(readers) || (len(blind) > 0 && readers[0].HashRing && age > e.rest()+pollSlack) {
			v := stalled(StaleCache,
				"first check that the file's rows are not in the targets already, since emptying the cache "+
					"has the file read; then "+e.Tree.ToEmptyCache(),
				"the cache on %s disagrees with Keeper, and passes over %s as if it had already been taken or read",
				hostsOf(blind), key)
			v.standsStill = false
			return v
		}
	}
	return nil
}

func (e *evidence) keepsUp() *verdict {
	const secondsOfWork = 2
	age, known := e.count.age()
	rate, _ := e.work.rate(e.now)
	if e.count.unread == 0 ||
		(known && age <= pollSlack && e.idle() <= pollSlack && float64(e.count.unread) <= rate*secondsOfWork) {
		return &verdict{State: Current}
	}
	return nil
}

func (e *evidence) waitsForKeeper() *verdict {
	if keeperSilent(e.first, e.second, e.Subject) {
		return stalled(SlowKeeper, diagnoseLive, "Keeper is too slow to answer the requests of %s",
			hostsOf(e.readers()))
	}
	// The wait for Keeper is measured for the whole server, so it says nothing of a queue that is between two polls.
	_, running := e.running()
	atRest := running == 0 && len(e.Tree.Claims) == 0 && (e.idle() > pollSlack || e.awaitsPoll()) &&
		e.resting() != nil && e.rest() > betweenLooks
	if wait := keeperWait(e.first, e.second, e.Subject); wait.Slow() && wait.Millis() >= slowKeeperMillis && !atRest {
		return behind(SlowKeeper, diagnoseLive, "Keeper is slow: a request takes %.0f ms on %s", wait.Millis(),
			hostsOf(e.readers()))
	}
	return nil
}

func (e *evidence) atWork() *verdict {
	const look = "look at the views' speed and processing_threads_num"
	rate, window := e.work.rate(e.now)
	arriving := e.count.arrivals.steady(window)
	age, _ := e.count.age()
	host, running := e.running()
	// A read from before the oldest unread file arrived does not show that the queue is working on the backlog.
	reads := e.idle() <= pollSlack && (e.idle() <= age+time.Second || e.count.undated)
	// The tree also shows the work of replicas whose logs we lack.
	grows := e.Tree.Processed > e.before.Tree.Processed ||
		(e.Tree.Newest != nil && e.before.Tree.Newest != nil && *e.Tree.Newest != *e.before.Tree.Newest)
	claimed := len(e.Tree.Claims) > 0
	switch {
	case reads && arriving >= rate && !e.awaitsPoll() && len(e.Unasked) == 0:
		return behind(Overrun, look, "files arrive as fast as it reads them, or faster: %.1f a second against %.1f",
			arriving, rate)
	case running > longestBatch && e.idle() > longestBatch:
		return stalled(NotPolling, "see the server's log, and system.s3queue_metadata_cache",
			"a poll has been running on %s for %s, with no commit", host, text.Duration(running))
	case reads, grows:
		return behind(Backlog, "", "it is working through a backlog")
	case running >= betweenLooks || (running > 0 && claimed):
		return behind(Backlog, look, "a poll has been running on %s for %s", host, text.Duration(running))
	case claimed && len(e.Unasked) > 0:
		return behind(Backlog, "add that replica with --clickhouse", "%s has claimed files", e.Tree.Claims[0].Owner())
	}
	return nil
}

// awaitsPoll reports whether the files merely wait for the next poll: none is older than the time between two polls.
func (e *evidence) awaitsPoll() bool {
	age, known := e.count.age()
	return known && age <= e.rest()+pollSlack
}

func (e *evidence) resting() *verdict {
	age, known := e.count.age()
	if known && min(age, e.idle()) > e.rest()+pollSlack {
		return nil
	}
	if e.rest() <= pollSlack {
		return behind(Resting, "", "the files wait for its next poll")
	}
	return behind(Resting, "to have files found sooner, lower polling_backoff_ms or polling_max_timeout_ms",
		"the files wait for its next poll, which may be %s after the last", text.Duration(e.rest()))
}

// overdue gives the verdict when no other rule applies: a poll should have taken the files by now, and has not.
func (e *evidence) overdue() *verdict {
	age, _ := e.count.age()
	const seeErrors = "look in the server's log, and at its recent errors in system.errors"
	if len(e.Tree.Polling) > 0 {
		return stalled(Unexplained, seeErrors,
			"the cause is not known. It polls on %s, but has taken none of the files that have waited for %s",
			text.Some(s3queue.Hosts(e.Tree.Polling), 4), text.Duration(age))
	}
	return stalled(NotPolling, seeErrors+". If the log shows no poll of this table, and "+e.startAgain(),
		"a file has waited for %s, although a poll is due every %s. The cause is not known: on %s it has "+
			"stopped polling, or each poll fails", text.Duration(age), text.Duration(e.rest()), hostsOf(e.readers()))
}
