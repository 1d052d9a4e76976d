package why

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/s3queue"
)

// facts are all that is known of one key. Turning them into the file's story does no I/O.
type facts struct {
	lag.Subject
	// Record is blank if the tree could not be read, and unread then says why.
	tree.Record
	unread error
	now    time.Time

	address
	covered bool
	// named is the bucket in the URL that was given, if any.
	named string
	// object is nil if the bucket does not have it. It is also nil if the bucket could not be asked, and unlisted then
	// says why.
	object   *bucket.Object
	unlisted error

	tries []clickhouse.Try
	// remembered is the time from which the servers remember every read.
	remembered time.Time
	cachedOn   []string

	file File
}

func (f *facts) isElsewhere() bool { return f.named != "" && f.bucket != "" && f.named != f.bucket }

// isGlob holds for a key with a wildcard in it that neither the bucket nor the tree has.
func (f *facts) isGlob() bool {
	return strings.ContainsAny(f.Key, "*?{") && f.object == nil && f.Claim == nil &&
		(f.Standing == tree.Waiting || f.Standing == tree.Passed)
}

func (f *facts) say(format string, args ...any) {
	f.file.Story = append(f.file.Story, fmt.Sprintf(format, args...))
}

func (f *facts) tell() File {
	f.file = File{Key: f.Key, Table: f.Name, Location: f.Tree.Location, State: f.state()}
	slices.SortStableFunc(f.tries, func(a, b clickhouse.Try) int { return a.Ended.Compare(b.Ended) })
	map[State]func(){
		Processed: f.processed, UnderWatermark: f.underWatermark, Failed: f.failed, Processing: f.processing,
		Unread: f.waiting, OutsideGlob: f.outside, NotInBucket: f.absent, Unknown: f.unknown,
	}[f.file.State]()
	if f.isGlob() && f.file.State != Processed {
		f.file.Story = nil
		f.say("This looks like a glob, and why takes only whole keys. No file has this very key.")
		f.file.Remedy = text.Hintf("to list the files that it matches: %s",
			text.Keepermig("files "+f.Flag()+" --match "+text.Shell(f.Key)))
	}
	if f.named != "" && f.bucket == "" {
		f.say("keepermig cannot tell whether the queue's bucket is %s.", f.named)
	}
	f.file.Detail = strings.Join(f.file.Story, " ")
	return f.file
}

func (f *facts) reads() []clickhouse.Try {
	return slices.DeleteFunc(slices.Clone(f.tries), func(t clickhouse.Try) bool { return t.Failed })
}

func (f *facts) state() State {
	// A file that the tree has forgotten is read again if its object is there.
	dueAgain := f.unread == nil && f.Over == s3queue.Absent &&
		(f.object != nil || f.Claim != nil || f.Failure != nil || f.Retry != nil)
	switch {
	case f.isElsewhere():
		return OutsideGlob
	case f.Standing == tree.Done, f.wasSkipped(), len(f.reads()) > 0 && !dueAgain && f.Standing != tree.GivenUp:
		return Processed
	case !f.covered:
		return OutsideGlob
	case f.isGlob():
		return NotInBucket
	case f.Over == s3queue.Present:
		return UnderWatermark
	case f.Standing == tree.GivenUp, f.Standing == tree.Retrying:
		return Failed
	case f.Claim != nil:
		return Processing
	case f.unread != nil, f.unlisted != nil, f.Over == s3queue.Unknown:
		return Unknown
	case f.object != nil:
		return Unread
	}
	return NotInBucket
}

func (f *facts) ago(t time.Time) string {
	return text.Time(t) + " (" + text.Duration(max(0, f.now.Sub(t)).Round(time.Second)) + " ago)"
}

func (f *facts) sayReads() {
	const mostTold = 3
	reads := f.reads()
	if len(reads) > 1 {
		f.say("It was read %d times. A target that deduplicates has its rows once at most; "+
			"any other target may have them more than once.", len(reads))
	}
	for _, read := range reads[max(0, len(reads)-mostTold):] {
		f.file.Time, f.file.Host, f.file.Rows = read.Ended, read.Host, &read.Rows
		if read.Rows == 0 && f.Tree.KeepsCache() { // such a server's cache does not keep the count
			f.file.Rows = nil
			f.say("%s read it at %s.", read.Host, f.ago(read.Ended))
		} else {
			f.say("%s read it at %s: %s.", read.Host, f.ago(read.Ended), text.Count(read.Rows, "row"))
		}
	}
}

// wasSkipped reports whether plan skip marked the file as read. It is false for a key that a skip moved the watermark
// past, if the object arrived only afterwards.
func (f *facts) wasSkipped() bool {
	came := f.unlisted != nil || (f.object != nil && f.Skipped != nil && !f.object.Modified.After(f.Skipped.Time))
	return f.Skipped != nil && (f.Read != nil || came)
}

func (f *facts) skipped() {
	f.sayReads()
	f.file.Time, f.file.SkippedBy = f.Skipped.Time, f.Skipped.SkippedBy
	f.say("It was skipped: plan %s marked it as done at %s, without reading it.",
		f.Skipped.SkippedBy, f.ago(f.Skipped.Time))
	f.file.Remedy = f.replay()
}

func (f *facts) replay() text.Hint {
	return f.Tree.ToReadAgain(text.Keepermig("plan replay " + f.Flag() +
		" --match " + text.Shell(tree.MatchOnly(f.Key)) + " -o replay.json").Hint())
}

func (f *facts) processed() {
	if f.wasSkipped() {
		f.skipped()
		return
	}
	f.sayReads()
	if len(f.reads()) == 0 && f.Read == nil {
		f.say("Its rows were inserted by a repair, or by a read that the servers no longer describe.")
	} else if len(f.reads()) == 0 {
		f.file.Time = f.Read.Time
		f.say("Keeper has it as read at %s. "+
			"No log or cache of the given replicas says which replica read it, or how many rows it had.",
			f.ago(f.Read.Time))
	}
	if failures := len(f.tries) - len(f.reads()); failures > 0 {
		f.say("It had failed %s; rows that were inserted then arrived again, unless the target deduplicates.",
			text.Count(failures, "time"))
	}
	if o := f.Obstacle(); o.Reason == lag.Renamed {
		f.say("Its rows may have been discarded: %s.", o.Cause)
		f.file.Remedy = o.Remedy
	}
	f.file.Remedy = f.file.Remedy.Or(text.Hintf("to see that its rows have arrived: %s",
		text.Keepermig("verify "+f.Flag()+" --match "+text.Shell(tree.MatchOnly(f.Key)))))
	if f.object != nil && f.object.IsWrittenAfter(f.file.Time) {
		f.say("The object was written again at %s. The queue goes by the key, and does not read the new content.",
			f.ago(f.object.Modified))
		f.file.Remedy = text.Hintf("delete its old rows, then: %s", f.replay())
		if f.Tree.Mode == s3queue.Ordered {
			f.file.Remedy = text.Plain("delete its old rows, then copy it to a key that sorts after the queue's newest")
		}
	}
}

func (f *facts) underWatermark() {
	f.say("It sorts under the watermark %s, so the queue will not read it. "+
		"An ordered queue reads only keys after the greatest key that it has read.", f.Watermark.Key)
	failure := cmp.Or(f.Failure, f.Retry)
	switch {
	case failure != nil:
		f.sayFailure(*failure)
		f.say("Nothing shows a later read.")
	case f.unlisted != nil:
		f.say("No log or cache shows a read of it; they reach back to %s.", f.ago(f.remembered))
		f.sayUnlisted()
	case f.object == nil:
		f.say("It is not in the bucket, and no log or cache shows a read of it since %s.", f.ago(f.remembered))
		return
	case f.object.Size == 0:
		f.say("The object is empty.")
		return
	case f.object.Modified.After(f.Watermark.Time), !f.object.Modified.Before(f.remembered) && len(f.Unasked) == 0:
		f.say("It arrived at %s, and as far as the logs show was never read.", f.ago(f.object.Modified))
	default:
		f.say("It arrived at %s. No log or cache shows a read of it, but they do not reach back so far, "+
			"or not every replica was asked: it may well have been read.",
			f.ago(f.object.Modified))
	}
	f.file.Remedy = text.Hintf("to insert those of its rows that are missing: %s",
		s3queue.ToRepair(f.Name, tree.MatchOnly(f.Key)))
}

func (f *facts) sayFailure(failure s3queue.File) {
	f.file.Time = failure.Time
	on := ""
	if last := len(f.tries) - 1; last >= 0 && f.tries[last].Failed {
		f.file.Host, f.file.Time, on = f.tries[last].Host, f.tries[last].Ended, " on "+f.tries[last].Host
		failure.Exception = cmp.Or(f.tries[last].Exception, failure.Exception)
	}
	f.say("It failed%s at %s: %s.", on, f.ago(f.file.Time),
		strings.TrimSuffix(cmp.Or(ddl.MaskText(failure.Reason()), "no error was recorded"), "."))
}

func (f *facts) failed() {
	f.sayFailure(*cmp.Or(f.Failure, f.Retry))
	if f.Failure == nil {
		f.say("The queue will try it again; it has done so %s.", text.Count(f.Retry.Retries, "time"))
		f.sayObstacle()
		return
	}
	f.say("The queue has given up on it.")
	if f.object == nil && f.unlisted == nil {
		f.say("The object is not in the bucket now.")
	}
	f.file.Remedy = text.Hintf("mend the cause, then: %s", f.Tree.ToReadAgain(
		text.Keepermig("plan retry "+f.Flag()+" --match "+text.Shell(tree.MatchOnly(f.Key))+" -o retry.json").Hint()))
}

func (f *facts) processing() {
	f.file.Time, f.file.Host = f.Claim.Since, f.Claim.Host
	f.say("%s has held it since %s.", f.Claim.Owner(), f.ago(f.Claim.Since))
	f.sayIfAbandoned(*f.Claim)
	f.sayObstacle()
}

func (f *facts) sayIfAbandoned(claim s3queue.Claim) {
	known := slices.ContainsFunc(f.Tree.Entries(), func(entry s3queue.Registration) bool {
		return claim.IsOf(entry.Host)
	})
	if !claim.MayBeAbandoned() || (known && f.now.Sub(claim.Since) < s3queue.ClaimAge) {
		return
	}
	f.say("The claim may have no living owner, as after a replica has crashed. " +
		"The file then waits until the server expires the claim.")
	f.file.Remedy = f.Tree.ToReleaseClaims(
		text.Keepermig("plan clean " + f.Flag() + " --only abandoned-claim --older-than 0s -o clean.json").Hint())
}

// arrived is zero if the object was not found.
func (f *facts) arrived() time.Time {
	if f.object == nil {
		return time.Time{}
	}
	return f.object.Modified
}

func (f *facts) sayObstacle() {
	if o := f.Obstacle(); o.Reason != "" {
		f.say("The queue is not reading: %s.", o.Cause)
		f.file.Remedy = f.file.Remedy.Or(o.Remedy)
	} else if o := f.InsertFailure(f.arrived(), f.now); o.Reason != "" {
		f.say("The queue cannot bring its rows in: %s.", o.Cause)
		f.file.Remedy = f.file.Remedy.Or(o.Remedy)
	} else if f.SeemsPaused() {
		f.say("The queue does not seem to poll, as after SYSTEM PAUSE or STOP.")
	} else if rest := f.Members[0].Polling.Max; f.object != nil && f.now.Sub(f.object.Modified) > 2*rest+5*time.Second {
		f.say("A poll is due at least every %s, so the queue is behind or has stopped.", text.Duration(rest))
	}
}

func (f *facts) waiting() {
	if f.object.Size == 0 {
		f.say("The object is empty. A queue passes over such objects, and never tracks them.")
		return
	}
	f.say("It has been in the bucket since %s, with %s, and waits to be read.",
		f.ago(f.object.Modified), text.Bytes(f.object.Size))
	if len(f.reads()) > 0 {
		f.sayReads()
		f.say("The tree has forgotten it since, so it would be read again.")
	}
	if len(f.cachedOn) > 0 {
		f.say("The cache on %s has it as taken or read although Keeper does not, "+
			"and passes over it until that cache is emptied.", strings.Join(f.cachedOn, ", "))
		f.file.Remedy = text.Plain("check first that its rows are not in the targets already; then, on each " +
			"of those replicas: " + f.Tree.ToEmptyCache())
	}
	if f.Lock != nil {
		f.say("%s has held the lock on its bucket (its share of the queue's keys, not the storage bucket) since %s.",
			f.Lock.Owner(), f.ago(f.Lock.Since))
		f.sayIfAbandoned(*f.Lock)
	}
	f.sayObstacle()
	f.file.Remedy = f.file.Remedy.Or(text.Keepermig("lag " + f.Flag()).Hint())
}

func (f *facts) outside() {
	if f.isElsewhere() {
		f.say("That URL is in the bucket %s, and the queue reads %s.", f.named, f.bucket)
		f.file.Remedy = text.Plain("copy the object to the queue's bucket, or ask about another queue")
		return
	}
	f.say("The queue lists only %s, which does not match it. Letter case counts, and * does not cross a slash.", f.glob)
	f.file.Remedy = text.Plain("give the whole key; or copy the object to a key that matches")
}

func (f *facts) absent() {
	switch narrow, _ := ddl.CompileGlob(f.glob); {
	case f.glob == "":
		f.say("The queue's listing does not show it. " +
			"It is not in the bucket, or lies outside the glob, which the table's DDL does not show.")
	case narrow != nil && !narrow.MatchString(f.Key):
		f.say("The queue's listing does not show it. " +
			"It is not in the bucket, or on this server **/ in the glob matches only keys that have a directory there.")
	default:
		f.say("The bucket has no such object.")
	}
	f.say("Neither the tree nor the logs know of it; the logs reach back to %s.", f.ago(f.remembered))
	if !f.Tree.Metadata.KeepsObjects() {
		f.say("The queue removes what it has read, so it may have been read before that.")
	}
	f.file.Remedy = text.Plain("check the key, and whatever should have written it")
}

func (f *facts) sayUnlisted() {
	why, remedy := survey.Unlistable(f.unlisted)
	f.say("The bucket could not be asked: %s.", strings.TrimSuffix(why, "."))
	f.file.Remedy = remedy
}

func (f *facts) unknown() {
	switch {
	case f.unread != nil:
		f.say("The queue's tree could not be asked: %v. No log or cache shows a read of it.", f.unread)
		f.file.Remedy = text.Keepermig("lag " + f.Flag()).Hint()
	case f.Over == s3queue.Unknown:
		f.say("keepermig cannot tell whether the queue has already passed this key, " +
			"since this version of keepermig does not know the queue's kind of partitioning.")
	default:
		f.say("The queue has no record of it.")
		f.sayUnlisted()
	}
	f.sayObstacle()
}
