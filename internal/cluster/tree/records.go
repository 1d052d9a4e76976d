package tree

import (
	"cmp"
	"context"
	"maps"
	"math"
	"path"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// Record is all that a tree says of one key. A nil field means that the node does not exist.
type Record struct {
	Key      string
	Standing Standing
	// Read is the file's own node, or the watermark if it is this very key.
	Read *s3queue.File
	// Failure is the record of a final failure. Retry is the counter of failed tries that the queue may repeat.
	Failure, Retry *s3queue.File
	// Claim is on the file, and Lock on its bucket.
	Claim, Lock *s3queue.Claim
	// Watermark is the watermark that applies to the key, and Over says whether it is at or above the key.
	Watermark *s3queue.File
	Over      s3queue.Presence
	// Skipped is set if a plan has marked the file as read, or has moved the watermark over it.
	Skipped *s3queue.File
}

// IsBlank reports whether a table that lists the key would be free to take it.
func (r Record) IsBlank() bool {
	return r.Read == nil && r.Failure == nil && r.Retry == nil && r.Claim == nil && r.Over == s3queue.Absent
}

// IsDone reports whether the queue has read the key or passed it.
func (r Record) IsDone() bool { return r.Read != nil || r.Over == s3queue.Present }

// Records reads the nodes of some keys by name, so its cost does not depend on the tree's size.
func (q Queue) Records(ctx context.Context, keys []string) ([]Record, error) {
	scheme, err := q.scheme(ctx)
	if err != nil {
		return nil, err
	}
	var claims, outcomes []string
	for _, key := range keys {
		at := q.nodesOf(scheme, key)
		claims, outcomes = append(claims, at.claim, at.oldClaim, at.claim+s3queue.OwnerSuffix,
			at.oldClaim+s3queue.OwnerSuffix, at.lock),
			append(outcomes, at.retry, at.failure, at.progress)
	}
	// The claims are read first, since a commit deletes a claim as it writes the file's outcome.
	found := nodeSet{}
	for _, paths := range [][]string{claims, outcomes} {
		if err := q.gather(ctx, paths, found); err != nil {
			return nil, err
		}
	}
	var adjustments Adjustments
	if q.Mode == s3queue.Ordered {
		if adjustments, err = q.Adjustments(ctx); err != nil {
			return nil, err
		}
	}
	records := make([]Record, len(keys))
	for i, key := range keys {
		at := q.nodesOf(scheme, key)
		r := q.record(key, at, found)
		if skip := adjustments.skipOf(at.progress, key); skip != nil && r.Over == s3queue.Present {
			r.Skipped = &s3queue.File{Key: key, Time: skip.Time, SkippedBy: skip.Plan}
		} else if r.Read != nil && r.Read.SkippedBy != "" {
			r.Skipped = r.Read
		}
		records[i] = r
	}
	return records, q.place(ctx, records, adjustments)
}

// place gives each record its Standing.
func (q Queue) place(ctx context.Context, records []Record, adjustments Adjustments) (err error) {
	var passedRetries []string
	for _, r := range records {
		if r.Over == s3queue.Present && r.Retry != nil {
			passedRetries = append(passedRetries, r.Key)
		}
	}
	readAt, err := q.lastReads(ctx, passedRetries)
	loaded := adjustments.loaded()
	for i, r := range records {
		over := r.Over == s3queue.Present
		records[i].Standing = traces{
			isRead: r.Read != nil || (over && loaded.Has(r.Key)), underWatermark: over,
			hasFailed: r.Failure != nil, hasRetryCounter: r.Retry != nil,
			isReadSinceRetry: r.Retry != nil && readAt.isSince(*r.Retry),
		}.standing()
	}
	return err
}

// ReadTimes returns when the queue read some listed objects, by key. It leaves out the files that were skipped. An
// ordered queue's tree has no time for a file under a watermark. So ReadTimes asks the servers, but only about the
// objects that were written after the watermark was set.
func (q Queue) ReadTimes(ctx context.Context, objects []bucket.Object) (map[string]time.Time, error) {
	readAt, found := map[string]time.Time{}, nodeSet{}
	if q.Mode != s3queue.Ordered {
		paths := make([]string, len(objects))
		for i, o := range objects {
			paths[i] = s3queue.ProcessedNode + "/" + s3queue.NodeName(o.Key)
		}
		err := q.gather(ctx, paths, found)
		for i, o := range objects {
			if file := found.file(paths[i], o.Key); file != nil && file.SkippedBy == "" {
				readAt[o.Key] = file.Time
			}
		}
		return readAt, err
	}
	watermarks, err := q.WatermarkIndex(ctx)
	if err != nil {
		return nil, err
	}
	var younger []string
	for _, o := range objects {
		if mark, over := watermarks.Watermark(o.Key); watermarks.At(o.Key) {
			readAt[o.Key] = mark.Time
		} else if over && o.IsWrittenAfter(mark.Time) {
			younger = append(younger, o.Key)
		}
	}
	remembered, err := q.lastReads(ctx, younger)
	maps.Copy(readAt, remembered)
	return readAt, err
}

// keyNodes are the paths of all the nodes that a tree can have for one key. lock is empty for a queue without buckets.
type keyNodes struct{ claim, oldClaim, lock, retry, failure, progress string }

func (q Queue) nodesOf(scheme s3queue.Scheme, key string) keyNodes {
	name := "/" + s3queue.NodeName(key)
	at := keyNodes{
		claim: s3queue.ProcessingNode + name, oldClaim: s3queue.PersistentProcessingNode + name,
		progress: s3queue.ProcessedNode + name,
		failure:  s3queue.FailedNode + name, retry: s3queue.FailedNode + name + s3queue.RetriableSuffix,
	}
	if q.Mode == s3queue.Ordered {
		at.progress, at.lock = scheme.WatermarkOf(key), scheme.LockOf(key)
	}
	return at
}

type nodeSet map[string]keeper.Node

func (q Queue) gather(ctx context.Context, paths []string, into nodeSet) error {
	atOnce := 400
	if q.Client().IsRelayed() { // each batch would read the same directories
		atOnce = math.MaxInt
	}
	paths = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(paths))), func(p string) bool {
		return p == ""
	})
	for batch := range slices.Chunk(paths, atOnce) {
		nodes, err := q.GetMany(ctx, batch)
		if err != nil {
			return err
		}
		for _, n := range nodes {
			into[n.Path] = n
		}
	}
	return nil
}

// file returns the file that a node records, or nil. If the payload cannot be parsed, the file still counts and gets
// the node's own time, because the server needs only the node's name.
func (s nodeSet) file(at, key string) *s3queue.File {
	n, found := s[at]
	if !found {
		return nil
	}
	file, err := s3queue.ParseFile(n.Data)
	if err != nil {
		file = s3queue.File{Key: key, Time: n.Stat.Modified.UTC()}
	}
	return &file
}

func (s nodeSet) claim(paths ...string) *s3queue.Claim {
	for _, at := range paths {
		if n, found := s[at]; found {
			claim := s3queue.ParseClaim(n.Path, n.Data, n.Stat.Modified)
			claim.Ephemeral = n.Stat.Ephemeral
			return &claim
		}
	}
	return nil
}

func (q Queue) record(key string, at keyNodes, found nodeSet) Record {
	r := Record{
		Key: key, Over: s3queue.Absent, Claim: found.claim(at.claim, at.oldClaim), Lock: found.claim(at.lock),
		Failure: found.file(at.failure, key), Retry: found.file(at.retry, key),
	}
	if owner := found.claim(at.claim+s3queue.OwnerSuffix, at.oldClaim+s3queue.OwnerSuffix); owner != nil &&
		r.Claim != nil {
		r.Claim.Host = cmp.Or(r.Claim.Host, owner.Host)
	}
	n, marked := found[at.progress]
	switch {
	case q.Mode != s3queue.Ordered:
		r.Read = found.file(at.progress, key)
		return r
	case q.schemeErr != nil:
		r.Over = s3queue.Unknown
		return r
	case marked && q.Partitioned && path.Base(at.progress) != s3queue.ProcessedNode:
		r.Watermark = &s3queue.File{Key: string(n.Data), Time: n.Stat.Modified.UTC()}
	case marked:
		r.Watermark = found.file(at.progress, "")
	}
	if r.Watermark != nil && key <= r.Watermark.Key {
		r.Over = s3queue.Present
	}
	if r.Watermark != nil && key == r.Watermark.Key {
		r.Read = r.Watermark
	}
	return r
}

// Heartbeat returns when a run of keepermig last rewrote its lock on the tree, or zero if there is no lock. A run that
// has finished its cutover since the caller read the hold has left no lock. Such a run counts as active now.
func (q Queue) Heartbeat(ctx context.Context, seen s3queue.Hold) (last time.Time, err error) {
	err = q.Children(ctx, s3queue.HoldNode, func(n keeper.Node) error {
		if n.Stat.Modified.After(last) {
			last = n.Stat.Modified
		}
		return nil
	})
	if err != nil || !last.IsZero() || !seen.Acting().Stopping() {
		return last, err
	}
	n, err := q.Get(ctx, s3queue.HoldNode)
	if err := ignoreMissing(err); err != nil {
		return last, err
	}
	if hold, err := s3queue.ParseHold(n.Data); err == nil && hold.Acting().Stopping() {
		return last, nil
	}
	return time.Now(), nil
}
