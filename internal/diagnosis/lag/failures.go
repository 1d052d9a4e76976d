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

// storageRemedy says what to do about an error of the storage. If the storage has denied access, it also says how to
// give the queue new credentials.
func storageRemedy(message string) string {
	if !clickhouse.DeniesAccess(message) {
		return checkStorage
	}
	return checkStorage + ". To give the queue new credentials without losing its place, write them into its " +
		"CREATE statement in a file, and use plan alter with --ddl FILE and --rotate-secrets"
}

func (e *evidence) storageAway() *verdict {
	// If the queue has read a file since our listing failed, it can reach the storage even though our query could not.
	if failure, is := errors.AsType[*clickhouse.Error](e.uncounted); is && clickhouse.FromStorage(failure) &&
		clickhouse.RejectedSecretsFile(failure) == "" && !e.lastRead().After(e.countEnded) {
		return stalled(Storage, storageRemedy(failure.Message), "%s, so the bucket cannot be listed: %s. %s",
			storageFault(failure.Message), failure.Message, e.logsShow())
	}
	if message, _ := e.storageError(); message != "" && (e.count == nil || e.count.unread > 0) {
		return stalled(Storage, storageRemedy(message), "%s. %s. %s", storageFault(message),
			strings.TrimSuffix(message, "."), e.logsShow())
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
			remedy), "%s, so its files fail, most recently %s: %s", fault.cause, last.Key, reasonOf(last))
	case view != "":
		return stalled(ViewThrows, text.Hintf("mend the view, then: %s", remedy),
			"its view %s throws an error, most recently on %s: %s", view, last.Key, reasonOf(last))
	case strings.Contains(last.Exception, "S3_ERROR") || strings.Contains(last.Exception, "Azure::"):
		return stalled(Storage, text.Hintf("%s; then: %s", storageRemedy(last.Exception), remedy),
			"the storage lists objects but does not give them to the queue, most recently %s: %s",
			last.Key, reasonOf(last))
	case len(run) >= failuresInARow:
		return stalled(FilesFail, text.Hintf("mend the objects or the table, then: %s", remedy),
			"every file since the last good one has failed, most recently %s: %s", last.Key, reasonOf(last))
	}
	return nil
}

// toReadFailedFiles says how to have the failed files read, once the cause is fixed. A server that never empties its
// file cache may ignore a failed file until the server restarts, and then read it. So the restart comes first: a copy
// of such a file under a new key would repeat its rows.
func (e *evidence) toReadFailedFiles() text.Hint {
	if !e.Tree.KeepsCache() {
		return text.Keepermig("plan retry " + e.Flag() + " -o retry.json").Hint()
	}
	return text.Plain("restart each server, which then reads the files that it has not given up. " +
		"Only for the files that are still failed after the restart: " + s3queue.ReadAgainByHand)
}

// stillFails is false for a file that has been read, released or removed since it failed.
func (e *evidence) stillFails(key string) bool {
	if e.count == nil {
		return len(e.recorded) > 0 || e.treeUnread() != ""
	}
	failing, counted := e.count.stillFailing[key]
	return failing || !counted
}
