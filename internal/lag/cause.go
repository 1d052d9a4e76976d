package lag

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/clickhouse"
	"github.com/keepermig/keepermig/internal/survey"
	"github.com/keepermig/keepermig/internal/text"
	"github.com/keepermig/keepermig/s3queue"
)

// The thresholds, which docs/lag.md explains.
const (
	// pollSlack is added to a table's rest before its next poll is overdue, and is how old a file may be that has just come.
	pollSlack = 5 * time.Second
	// longestBatch is how long a poll may run without a commit.
	longestBatch = 30 * time.Minute
	// failuresInARow of any kind are not the fault of one object.
	failuresInARow = 3
)

type verdict struct {
	State State
	Obstacle
	// standsStill says that no file is being read, whatever the rate was a moment ago.
	standsStill bool
}

func stalled(reason Reason, remedy, format string, args ...any) *verdict {
	return &verdict{Stalled, Obstacle{reason, fmt.Sprintf(format, args...), remedy}, true}
}

func behind(reason Reason, remedy, format string, args ...any) *verdict {
	return &verdict{State: Behind, Obstacle: Obstacle{reason, fmt.Sprintf(format, args...), remedy}}
}

// judge gives the first cause that is seen. Those that need no count come first.
func (e *evidence) judge() verdict {
	for _, rule := range []func() *verdict{
		e.inCutover, e.obstructed, e.keeperDown, e.storageAway, e.failing, e.keeperUnseen, e.paused, e.abandoned, e.notCounted,
		e.passedOver, e.keepsUp, e.waitsForKeeper, e.atWork, e.resting,
	} {
		if v := rule(); v != nil {
			return *v
		}
	}
	return *e.overdue()
}

// attended reports whether a run of keepermig was at work on the tree between the looks.
func (e *evidence) attended() bool { return !e.before.Tree.Beat.Equal(e.Tree.Beat) }

func (e *evidence) inCutover() *verdict {
	stopped := func(s Subject) bool {
		reason := s.Obstacle().Reason
		return reason == Detached || reason == Fenced || s.SeemsPaused() || (s.Tree.Hold != nil && s.Tree.Hold.Stopping())
	}
	// One that was stopped at only one of the looks has just been stopped or started.
	if (!stopped(e.before) && !stopped(e.Subject)) || !e.attended() {
		return nil
	}
	return behind(Cutover, "keepermig status PLAN", "a run of keepermig has stopped it for a moment, and is at work")
}

func (e *evidence) obstructed() *verdict {
	now, before := e.Obstacle(), e.before.Obstacle()
	switch {
	case now.Reason == "" && (before.Reason == "" || e.count != nil):
		return nil
	case now.Reason == "" || before.Reason == "":
		return &verdict{State: Unknown, Obstacle: Obstacle{NotCounted, "it was stopped or started just now", "keepermig lag " + e.Flag()}}
	}
	return &verdict{Stalled, now, true}
}

const diagnoseLive = "keepermig diagnose --live 30s"

func (e *evidence) treeUnread() string { return cmp.Or(e.before.Tree.Unread, e.Tree.Unread) }

func (e *evidence) keeperDown() *verdict {
	if e.treeUnread() == "" || !keeperSilent(e.first, e.second, e.Subject) {
		return nil
	}
	return stalled(KeeperAway, diagnoseLive, "Keeper answers neither %s nor us: %s", hostsOf(e.readers()), e.treeUnread())
}

func (e *evidence) keeperUnseen() *verdict {
	if e.treeUnread() == "" {
		return nil
	}
	cause := fmt.Sprintf("its tree on Keeper %s cannot be read: %s. %s", e.Tree.Keeper, e.treeUnread(), e.logsShow())
	return &verdict{State: Unknown, Obstacle: Obstacle{KeeperAway, cause, "check --keeper, then: " + diagnoseLive}}
}

const checkStorage = "check the table's credentials, the bucket's policy and the way from the server to the storage"

func (e *evidence) storageAway() *verdict {
	// A queue that has read since then has a way to the storage that we lack.
	if failure, is := errors.AsType[*clickhouse.Error](e.uncounted); is && clickhouse.FromStorage(failure) && !e.lastRead().After(e.countEnded) {
		return stalled(Storage, checkStorage, "%s, so the bucket cannot be listed: %s. %s", storageFault(failure.Message), failure.Message, e.logsShow())
	}
	if message, _ := e.storageError(); message != "" && (e.count == nil || e.count.unread > 0) {
		return stalled(Storage, checkStorage, "%s. %s. %s", storageFault(message), strings.TrimSuffix(message, "."), e.logsShow())
	}
	return nil
}

func storageFault(message string) string {
	mentions := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(strings.ToLower(message), word) })
	}
	switch {
	case mentions("poco::", "timeout", "connection", "not found address", "dns"):
		return "the storage is unreachable"
	case mentions("denied", "expired", "signature", "accesskey", "access key", "forbidden", "authenticat", "authoriz", "token", "403"):
		return "the storage has denied access"
	}
	return "the storage answers with an error"
}

// failing looks at the files that have failed since the last one was read.
func (e *evidence) failing() *verdict {
	since := e.lastRead()
	if e.count != nil && e.count.newestRead.After(since) {
		since = e.count.newestRead
	}
	run := slices.DeleteFunc(e.failures(), func(f s3queue.File) bool { return f.Time.Before(since) || !e.stillFails(f.Key) })
	if len(run) == 0 {
		return nil
	}
	last := run[0]
	remedy := "keepermig plan retry " + e.Flag() + " -o retry.json"
	_, view, inView := strings.Cut(last.Exception, "while pushing to view ")
	switch view, _, _ = strings.Cut(view, " "); {
	case inView:
		return stalled(ViewThrows, "mend the view, then: "+remedy, "its view %s throws, last on %s: %s", strings.TrimRight(view, ".:"), last.Key, reasonOf(last))
	case strings.Contains(last.Exception, "S3_ERROR") || strings.Contains(last.Exception, "Azure::"):
		return stalled(Storage, checkStorage+"; then: "+remedy, "the storage lists objects but does not give them, last %s: %s", last.Key, reasonOf(last))
	case len(run) >= failuresInARow:
		return stalled(FilesFail, "mend the objects or the table, then: "+remedy, "every file since the last good one has failed, last %s: %s", last.Key, reasonOf(last))
	}
	return nil
}

// stillFails is false for a file that has been read, released or removed since it failed.
func (e *evidence) stillFails(key string) bool {
	if e.count == nil {
		return len(e.recorded) > 0 || e.treeUnread() != ""
	}
	failing, counted := e.count.stillFailing[key]
	return failing || !counted
}

func (e *evidence) startAgain() string {
	return "if no plan holds it, on each replica: SYSTEM START " + e.Name + "; or DETACH and ATTACH it"
}

func (e *evidence) paused() *verdict {
	_, running := e.running()
	if !e.before.SeemsPaused() || !e.SeemsPaused() || e.Tree.Polls != e.before.Tree.Polls || running >= between {
		return nil
	}
	if e.Tree.InMaintenance() && e.Tree.Hold.Stopping() {
		return stalled(NotPolling, "keepermig status PLAN", "it has stopped polling on %s: plan %s paused it, and no run is at work", hostsOf(e.readers()), e.Tree.Hold.Plan)
	}
	return stalled(NotPolling, e.startAgain(), "it has stopped polling on %s, as after SYSTEM PAUSE or STOP", hostsOf(e.readers()))
}

func (e *evidence) abandoned() *verdict {
	var claims, files int64
	var oldest s3queue.Claim
	for _, claim := range e.Tree.Claims {
		if !e.isAbandoned(claim) || (e.count != nil && e.count.held[claim.Node] == 0) {
			continue
		}
		if claims++; claims == 1 || claim.Since.Before(oldest.Since) {
			oldest = claim
		}
		if e.count != nil {
			files += e.count.held[claim.Node]
		}
	}
	if claims == 0 {
		return nil
	}
	holds := "files"
	if e.count != nil {
		holds = text.Count(files, "file")
	}
	v := stalled(AbandonedClaims, "keepermig plan clean "+e.Flag()+" --only abandoned-claim --older-than 0s -o clean.json",
		"%s keep %s from being read; %s took the oldest %s ago, and is not at work on it",
		text.Count(claims, "abandoned claim"), holds, oldest.Owner(), text.Duration(max(0, e.now.Sub(oldest.Since))))
	if v.standsStill = false; claims == 1 {
		v.Cause = strings.Replace(v.Cause, " keep ", " keeps ", 1)
	}
	return v
}

// isAbandoned goes by the owner's poll, which lasts for as long as its claims do.
func (e *evidence) isAbandoned(claim s3queue.Claim) bool {
	if !claim.MayBeAbandoned() || !slices.Contains(e.before.Tree.Claims, claim) {
		return false
	}
	old := e.now.Sub(claim.Since) >= s3queue.ClaimAge
	owners := slices.DeleteFunc(slices.Clone(e.Members), func(m Member) bool { return !claim.IsOf(m.Host) })
	if len(owners) == 0 {
		return old || !slices.ContainsFunc(e.Unasked, func(entry s3queue.Registration) bool { return claim.IsOf(entry.Host) && e.mayPoll(entry) })
	}
	return !slices.ContainsFunc(owners, func(m Member) bool {
		before, now := e.first.servers[m.Address], e.second.servers[m.Address]
		// A poll that has ended since the tree was read has left a commit.
		return (now.mayHold(m, claim) && now.running[m.UUID] >= between/2) || (before.mayHold(m, claim) && e.idle() <= pollSlack) || (!now.showsTasks && !old)
	})
}

// mayPoll is false for a table whose marker would be there if it were at work.
func (e *evidence) mayPoll(entry s3queue.Registration) bool {
	return e.Tree.Polls == 0 || slices.Contains(e.Tree.Polling, entry)
}

func (e *evidence) whyUncounted() string {
	why, remedy := survey.Unlistable(e.uncounted)
	if errors.Is(e.uncounted, errNoListing) {
		return "its files are not counted: " + why
	}
	return "its files are not counted: " + why + "; " + remedy
}

func (e *evidence) notCounted() *verdict {
	if e.count != nil {
		return nil
	}
	why, remedy := survey.Unlistable(e.uncounted)
	if errors.Is(e.uncounted, errNoListing) {
		remedy = "keepermig lag " + e.Flag()
	}
	return &verdict{State: Unknown, Obstacle: Obstacle{NotCounted, "its files cannot be counted: " + why + ". " + e.logsShow(), remedy}}
}

// logsShow is what is left to say without a count.
func (e *evidence) logsShow() string {
	shown := "The servers' logs show no read in the last day"
	if last := e.lastRead(); !last.IsZero() {
		shown = "The servers' logs show its last read " + text.Duration(max(0, e.idle()).Round(time.Second)) + " ago"
	} else if !e.work.Shown {
		shown = "The servers' logs cannot be read"
	}
	if host, running := e.running(); running >= between && running > e.idle()-pollSlack {
		shown += fmt.Sprintf(", and a poll has been running on %s for %s", host, text.Duration(running))
	}
	return shown
}

// passedOver finds files that no reader will ask Keeper about. With the hash ring, each file has only one reader.
func (e *evidence) passedOver() *verdict {
	readers := e.readers()
	if len(e.stale) == 0 || len(readers) == 0 {
		return nil
	}
	for _, key := range e.stale[0].Keys {
		passes := func(m Member) bool {
			return slices.ContainsFunc(e.stale, func(c s3queue.CachedKeys) bool { return c.Host == m.Host && slices.Contains(c.Keys, key) })
		}
		blind := slices.DeleteFunc(slices.Clone(readers), func(m Member) bool { return !passes(m) })
		age, _ := e.count.age()
		if len(blind) == len(readers) || (len(blind) > 0 && readers[0].HashRing && age > e.rest()+pollSlack) {
			v := stalled(StaleCache, "look for its rows first, since it will be read; then DETACH and ATTACH the table while it is idle",
				"the cache on %s disagrees with Keeper, and passes over %s as if it were taken or read", hostsOf(blind), key)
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
	if e.count.unread == 0 || (known && age <= pollSlack && e.idle() <= pollSlack && float64(e.count.unread) <= rate*secondsOfWork) {
		return &verdict{State: Current}
	}
	return nil
}

func (e *evidence) waitsForKeeper() *verdict {
	if keeperSilent(e.first, e.second, e.Subject) {
		return stalled(SlowKeeper, diagnoseLive, "Keeper is too slow to answer the requests of %s", hostsOf(e.readers()))
	}
	if wait := keeperWait(e.first, e.second, e.Subject); wait.Slow() {
		return behind(SlowKeeper, diagnoseLive, "Keeper is slow: a request takes %.0f ms on %s", wait.Millis(), hostsOf(e.readers()))
	}
	return nil
}

func (e *evidence) atWork() *verdict {
	const look = "look at the views' speed and processing_threads_num"
	rate, window := e.work.rate(e.now)
	arriving := e.count.arrivals.steady(window)
	age, _ := e.count.age()
	host, running := e.running()
	// A read that came before the oldest file is no sign of work on it.
	reads := e.idle() <= pollSlack && (e.idle() <= age+time.Second || e.count.undated)
	// The tree also shows the work of replicas whose logs we lack.
	grows := e.Tree.Processed > e.before.Tree.Processed || (e.Tree.Newest != nil && e.before.Tree.Newest != nil && *e.Tree.Newest != *e.before.Tree.Newest)
	claimed := len(e.Tree.Claims) > 0
	switch {
	case reads && arriving >= rate:
		return behind(Overrun, look, "files arrive as fast as it reads them, or faster: %.1f a second against %.1f", arriving, rate)
	case running > longestBatch && e.idle() > longestBatch:
		return stalled(NotPolling, "see the server's log, and system.s3queue_metadata_cache", "a poll has been running on %s for %s, with no commit", host, text.Duration(running))
	case reads, grows:
		return behind(Backlog, "", "it is working through a backlog")
	case running >= between || (running > 0 && claimed):
		return behind(Backlog, look, "a poll has been running on %s for %s", host, text.Duration(running))
	case claimed && len(e.Unasked) > 0:
		return behind(Backlog, "add that replica with --clickhouse", "%s has claimed files", e.Tree.Claims[0].Owner())
	}
	return nil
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

// overdue is for files that a poll should have taken by now.
func (e *evidence) overdue() *verdict {
	age, _ := e.count.age()
	if len(e.Tree.Polling) > 0 {
		return stalled(NotPolling, "see the server's log, and keepermig why "+e.Flag()+" "+text.Shell(e.count.oldest[0].Key),
			"it polls on %s, but has taken none of the files that have waited for %s", text.Some(s3queue.Hosts(e.Tree.Polling), 4), text.Duration(age))
	}
	return stalled(NotPolling, e.startAgain(), "it has stopped polling on %s: a file has waited for %s, and a poll is due every %s",
		hostsOf(e.readers()), text.Duration(age), text.Duration(e.rest()))
}
