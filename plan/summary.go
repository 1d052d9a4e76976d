package plan

import (
	"fmt"
	"strings"

	"github.com/keepermig/keepermig/internal/text"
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
	switch j.Kind {
	case KindMove:
		return fmt.Sprintf("Move %s (%s; %s) on %s from %s to %s.", j.Name(), j.Mode, size, on, where(j.Source), where(j.Target))
	case KindConvert:
		return fmt.Sprintf("Convert %s on %s from unordered at %s (%s) to ordered with %d buckets at %s.", j.Name(), on, where(j.Source), size, j.Conversion.Buckets, where(j.Target))
	case KindJoin:
		return fmt.Sprintf("Let %s on %s join the queue that has moved from %s to %s. Nothing is copied.", j.Name(), on, where(j.Source), where(j.Target))
	case KindRestore:
		return fmt.Sprintf("Restore %s to %s from %s.", size, where(j.Source), j.Backup.File)
	case KindRelease:
		return fmt.Sprintf("Release %s (%s) of %s at %s, with the queue stopped for seconds on %s.", j.Rule.Code, size, j.Name(), where(j.Source), on)
	}
	if j.Rule.Code == s3queue.GhostRegistration {
		return fmt.Sprintf("Remove %s entries from the registry of %s.", j.Rule.Code, where(j.Source))
	}
	return fmt.Sprintf("Remove %s from %s, which frees %s.", j.Rule.Code, where(j.Source), size)
}

// LastPhase is how far apply goes unless told: a migration stops before prune,
// while rollback still works, and any other plan runs whole.
func (p Plan) LastPhase() Phase {
	if len(p.Jobs) > 0 && p.Jobs[0].Migrates() {
		return Cutover
	}
	return Prune
}

// WithinListing returns a *Refusal if the tree has a directory above the limit
// on listings. Zero means no limit.
func WithinListing(q s3queue.Queue, limit int) error {
	if limit == 0 || q.LargestDir <= limit {
		return nil
	}
	const bytesPerName = 24
	return Refuse("If Keeper has the memory for that, raise --max-listing", "%s has a directory of %s, above the limit of %s. Listing it is one reply of about %s",
		q.Location, text.Count(q.LargestDir, "znode"), text.Number(limit), text.Bytes(int64(q.LargestDir)*bytesPerName))
}
