package lag

import (
	"errors"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/s3queue"
)

// The rules in this file find a cause in the errors of the storage and of files.

const checkStorage = "check the table's credentials, the bucket's policy and the way from the server to the storage"

func (e *evidence) storageAway() *verdict {
	// A queue that has read since then has a way to the storage that we lack.
	if failure, is := errors.AsType[*clickhouse.Error](e.uncounted); is && clickhouse.FromStorage(failure) &&
		clickhouse.RejectedSecretsFile(failure) == "" && !e.lastRead().After(e.countEnded) {
		return stalled(Storage, checkStorage, "%s, so the bucket cannot be listed: %s. %s",
			storageFault(failure.Message), failure.Message, e.logsShow())
	}
	if message, _ := e.storageError(); message != "" && (e.count == nil || e.count.unread > 0) {
		return stalled(Storage, checkStorage, "%s. %s. %s", storageFault(message), strings.TrimSuffix(message, "."),
			e.logsShow())
	}
	return nil
}

func storageFault(message string) string {
	mentions := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool {
			return strings.Contains(strings.ToLower(message), word)
		})
	}
	switch {
	case mentions("poco::", "timeout", "connection", "not found address", "dns"):
		return "the storage is unreachable"
	case clickhouse.DeniesAccess(message):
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
	run := slices.DeleteFunc(e.failures(), func(f s3queue.File) bool {
		return f.Time.Before(since) || !e.stillFails(f.Key)
	})
	if len(run) == 0 {
		return nil
	}
	last := run[0]
	remedy := e.toReadFailedFiles()
	view, fault := clickhouse.ViewIn(last.Exception), targetFaultOf(last.Exception)
	switch {
	case fault.remedy != "":
		return stalled(InsertFails, text.Hintf("%s. Then, for the files that it has given up on: %s", fault.remedy,
			remedy), "%s, so its files fail, last %s: %s", fault.cause, last.Key, reasonOf(last))
	case view != "":
		return stalled(ViewThrows, text.Hintf("mend the view, then: %s", remedy), "its view %s throws, last on %s: %s",
			view, last.Key, reasonOf(last))
	case strings.Contains(last.Exception, "S3_ERROR") || strings.Contains(last.Exception, "Azure::"):
		return stalled(Storage, text.Hintf("%s; then: %s", checkStorage, remedy),
			"the storage lists objects but does not give them, last %s: %s", last.Key, reasonOf(last))
	case len(run) >= failuresInARow:
		return stalled(FilesFail, text.Hintf("mend the objects or the table, then: %s", remedy),
			"every file since the last good one has failed, last %s: %s", last.Key, reasonOf(last))
	}
	return nil
}

// toReadFailedFiles is the step after the cause is mended. A server that keeps its cache can hold a failed file
// until it restarts, and reads it then. A copy of that file under a new key would repeat its rows.
func (e *evidence) toReadFailedFiles() text.Hint {
	if !e.Tree.KeepsCache() {
		return text.Keepermig("plan retry " + e.Flag() + " -o retry.json").Hint()
	}
	return text.Plain("restart each server, which then reads the files that it has not given up. " +
		"Only for those that are then still in the state failed: " + s3queue.ReadAgainByHand)
}

// stillFails is false for a file that has been read, released or removed since it failed.
func (e *evidence) stillFails(key string) bool {
	if e.count == nil {
		return len(e.recorded) > 0 || e.treeUnread() != ""
	}
	failing, counted := e.count.stillFailing[key]
	return failing || !counted
}
