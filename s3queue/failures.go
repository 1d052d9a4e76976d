package s3queue

import (
	"fmt"
	"strings"

	"github.com/keepermig/keepermig/internal/base/text"
)

// ToRepair returns the command that loads the rows of files which a queue will not read. match is a value of --match.
func ToRepair(queue, match string) text.Command {
	return text.Keepermig("plan repair --table " + text.Shell(queue) + " --match " + text.Shell(match) +
		" -o repair.json")
}

// lateRows is ToRepair for files that lie under a watermark. For several files the command matches every key, since the
// repair works out for itself which files lack rows.
func (e *examination) lateRows(keys Keys) text.Hint {
	if len(e.q.Tables) == 0 {
		return text.Plain("INSERT the rows with the s3 or azureBlobStorage function")
	}
	match := "**"
	if keys.Count == 1 && !strings.ContainsAny(keys.Examples[0], "*?{}") {
		match = keys.Examples[0]
	}
	return ToRepair(e.q.Tables[0].FullName(), match).Hint()
}

func keysOf(all []string) Keys { return Keys{Count: int64(len(all)), Examples: all} }

func (e *examination) failures() {
	q := e.q
	if q.StaleRetries.Nodes > 0 {
		e.add(StaleRetryMarker, Info, q.StaleRetries, e.clean(StaleRetryMarker).Hint(),
			"%s for files that have since been read, or whose last failure is on record",
			text.Count(q.StaleRetries.Nodes, "retry counter"))
	}
	if len(q.Passed) > 0 {
		const mostNamed = 20
		e.add(PassedUnread, Error, Usage{int64(len(q.Passed)), q.PassedBytes},
			text.Hintf("to accept the loss of these rows: %s; or mend the objects, then load their rows: %s",
				e.clean(PassedUnread),
				e.lateRows(keysOf(q.Passed))),
			"a watermark (the greatest key read so far) has passed %s that failed, "+
				"and nothing shows that a later try succeeded, so the queue will never read: %s",
			text.Count(len(q.Passed), "file"), text.Some(q.Passed, mostNamed))
	}
	if q.Failed == 0 {
		return
	}
	var groups []string
	for _, f := range q.Failures[:min(3, len(q.Failures))] {
		groups = append(groups, fmt.Sprintf("%d like %s: %s", f.Files, f.Example, f.Reason))
	}
	e.add(FailedFiles, Warning, Usage{q.Failed, q.FailedBytes}, e.failureRemedy(),
		"%s %s. %s", text.Count(q.Failed, "file"), e.fateOfFailures(), strings.Join(groups, "; "))
}

func (e *examination) failureRemedy() text.Hint {
	switch {
	case len(e.q.Tables) == 0:
		return text.Plain("none needed while no table uses the tree")
	case int64(len(e.q.PassedFailures)) >= e.q.Failed:
		return text.Hintf("the queue has already read greater keys (a watermark has passed them), "+
			"so no retry can help; mend the objects, then: %s",
			e.lateRows(keysOf(e.q.PassedFailures)))
	case len(e.q.PassedFailures) > 0:
		return text.Hintf("the queue will not go back to files under a watermark (the greatest key read so far), "+
			"such as %s; for those, see %s; mend the other objects, and %s",
			e.q.PassedFailures[0], text.Keepermig("plan repair --help"),
			e.q.ToReadAgain(text.Hintf("retry them with a --match; see %s", text.Keepermig("plan retry --help"))))
	}
	return text.Hintf("mend the objects, then: %s",
		e.q.ToReadAgain(text.Keepermig("plan retry "+e.selector()+" -o retry.json").Hint()))
}

// fateOfFailures says what will happen to the failed files. The server evicts failures by the same TTL and limit as
// tracked files, and then tries those files again.
func (e *examination) fateOfFailures() string {
	q, m := e.q, e.q.Metadata
	again := "tries it again"
	if q.Mode == Ordered {
		again += " unless a watermark has passed it"
	}
	switch {
	case len(q.Tables) == 0:
		return "failed"
	case m.TTL() > 0:
		ttl, when := m.TTL(), ""
		if !q.OldestFailure.IsZero() {
			when = ", the first at " + text.Time(q.OldestFailure.Add(ttl))
		}
		return fmt.Sprintf("failed. The server forgets each after %s%s, and then %s", text.Duration(ttl), when, again)
	case m.Limit > 0 && q.Failed+q.Retriable >= m.Limit:
		return "failed. The failures have reached tracked_files_limit, so the server forgets the oldest one at each " +
			"new failure, and then " +
			again
	}
	return "failed for good and will not be read again"
}
