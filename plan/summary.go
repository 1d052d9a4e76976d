package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// Summary says in a sentence what the job does.
func (j Job) Summary() string {
	var hosts []string
	for _, t := range j.Tables {
		hosts = append(hosts, t.Host)
	}
	on := strings.Join(hosts, ", ")
	where := func(l s3queue.Location) string { return l.Keeper + ":" + l.Path }
	size := fmt.Sprintf("%s, %s", text.Count(j.Size.Nodes, "znode"), text.Bytes(j.Size.Bytes))
	if j.Selects() {
		return j.selectionSummary(on)
	}
	if j.IsSecondCutover() {
		return fmt.Sprintf(
			"Take the altered %s on %s from %s back to its own path, %s. This stops ingestion for seconds.",
			j.Name(), on, where(j.Source), where(j.Target))
	}
	switch j.Kind {
	case KindAlter:
		summary := fmt.Sprintf("Alter %s (%s; %s) on %s as %s defines it, keeping its progress.",
			j.Name(), j.Mode, size, on, j.Alteration.File)
		if j.Returns() {
			return summary + fmt.Sprintf(" It runs on %s until prune, which takes it back to %s in a second cutover: "+
				"prune also stops ingestion for seconds, and obeys --window and --max-pause.",
				where(j.Target), where(j.Source))
		}
		return summary + fmt.Sprintf(" It moves from %s to %s.", where(j.Source), where(j.Target))
	case KindMove:
		return fmt.Sprintf("Move %s (%s; %s) on %s from %s to %s.", j.Name(), j.Mode, size, on, where(j.Source),
			where(j.Target))
	case KindConvert:
		return fmt.Sprintf("Convert %s on %s from unordered at %s (%s) to ordered with %d buckets at %s.",
			j.Name(), on, where(j.Source), size, j.Conversion.Buckets, where(j.Target))
	case KindJoin:
		return fmt.Sprintf("Let %s on %s join the queue that has moved from %s to %s. Nothing is copied.",
			j.Name(), on, where(j.Source), where(j.Target))
	case KindRestore:
		return fmt.Sprintf("Restore %s to %s from %s.", size, where(j.Source), j.Backup.File)
	case KindReopen:
		summary := fmt.Sprintf("Restore %s to %s from %s, and lift the fence", size, where(j.Source), j.Backup.File)
		if on != "" {
			summary += fmt.Sprintf(", with %s detached for seconds on %s", j.Name(), on)
		}
		return summary + "."
	case KindRelease:
		return fmt.Sprintf("Release %s (%s) of %s at %s, with the queue stopped for seconds on %s.",
			j.Rule.Code, size, j.Name(), where(j.Source), on)
	}
	if j.Rule.Code == s3queue.GhostRegistration {
		return fmt.Sprintf("Remove %s entries from the registry of %s.", j.Rule.Code, where(j.Source))
	}
	if j.Rule.Code == s3queue.Fenced {
		return fmt.Sprintf("Remove the fenced skeleton at %s, which frees %s.", where(j.Source), size)
	}
	if j.Rule.Code == s3queue.MovedAway {
		return fmt.Sprintf("Remove the tombstone at %s.", where(j.Source))
	}
	return fmt.Sprintf("Remove %s from %s, which frees %s.", j.Rule.Code, where(j.Source), size)
}

// Stops reports whether the job stops ingestion at some step.
func (j Job) Stops() bool { return slices.ContainsFunc(j.Steps, func(s Step) bool { return s.Stops }) }

// ExpectedPause is roughly how long the job stops ingestion on idle servers, beside
// the batch that each replica is reading. docs/performance.md has the figures.
func (j Job) ExpectedPause() time.Duration {
	const perListedFile, perReleasedFile = 20 * time.Microsecond, 30 * time.Microsecond
	statements := time.Second
	if j.Replication != nil { // the other replicas begin each once the first has ended it
		statements *= 2
	}
	switch {
	case !j.Stops():
		return 0
	case j.Kind == KindConvert:
		return statements + time.Duration(j.Size.Nodes)*perListedFile
	case j.Kind == KindRelease:
		return statements + time.Duration(j.Size.Nodes)*perReleasedFile
	}
	return statements
}

// LastPhase is how far apply goes unless told: a migration stops before prune,
// while rollback still works, and any other plan runs whole.
func (p Plan) LastPhase() Phase {
	if len(p.Jobs) > 0 && p.Jobs[0].Migrates() {
		return Cutover
	}
	return Prune
}

const (
	bytesPerName = 24
	// stallingListing is a little under the 50 MiB of unsent replies at which a
	// ClickHouse Keeper starts no other request.
	stallingListing = 2_500_000
	stallWarning    = "One listing of this tree can stall a ClickHouse Keeper for all its clients, replication included"
)

// WarningsAt returns the job's warnings, with the one on the size of a listing as it is now.
func (j Job) WarningsAt(st State) []string {
	warnings := slices.DeleteFunc(slices.Clone(j.Warnings), func(w string) bool {
		return strings.HasPrefix(w, stallWarning)
	})
	if names := j.largestListing(st); names > stallingListing {
		warnings = append(warnings,
			fmt.Sprintf("%s, until it has been sent: a directory has %s, which is one reply of about %s. "+
				"Choose a quiet time, and run keepermig close to Keeper.",
				stallWarning, text.Count(names, "znode"), text.Bytes(names*bytesPerName)))
	}
	return warnings
}

// largestListing is the most names that the job asks Keeper for at once.
func (j Job) largestListing(st State) int64 {
	largest := int64(max(st.Source.LargestDir, st.Target.LargestDir))
	switch {
	case j.Backup != nil:
		return max(largest, j.Size.Nodes)
	case j.Kind == KindJoin:
		return 0
	case j.Rule == nil:
		return largest
	case j.Rule.Code == s3queue.FailedFiles || j.Rule.Code == s3queue.StaleRetryMarker ||
		j.Rule.Code == s3queue.PassedUnread:
		return st.Source.Failed + st.Source.Retriable
	case j.Rule.Code == s3queue.AbandonedClaim || j.Rule.Code == s3queue.GhostRegistration:
		return 0
	}
	return largest
}

// WithinListing returns a *Refusal if the tree has a directory above the limit
// on listings. Zero means no limit.
func WithinListing(q s3queue.Queue, limit int) error {
	if limit == 0 || q.LargestDir <= limit {
		return nil
	}
	return Refuse("If Keeper has the memory for that, raise --max-listing",
		"%s has a directory of %s, above the limit of %s. Listing it is one reply of about %s",
		q.Location, text.Count(q.LargestDir, "znode"), text.Number(limit), text.Bytes(int64(q.LargestDir)*bytesPerName))
}
