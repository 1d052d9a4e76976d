package dryrun

import (
	"fmt"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// Rough prices, from the benchmark in docs/performance.md.
const (
	perRead      = 4 * time.Microsecond
	perPlainRead = 65 * time.Microsecond
	perWrite     = 13 * time.Microsecond
	perDelete    = 9 * time.Microsecond
	perListed    = 700 * time.Nanosecond
	// probeEvery is how often the gentle pace times a sync.
	probeEvery = 20 * time.Millisecond
	// A name takes 24 bytes in a listing, and a batch's reply at most about half a megabyte.
	listingBytes = 24
	batchBytes   = 512 << 10
	// actionRequests is the number of requests with which a run checks the cluster's state before each action.
	actionRequests = 20
	// znodeOverhead is what a server spends on a node beside its payload.
	znodeOverhead = 400
)

// cost is the work on Keeper.
type cost struct {
	read, written, deleted s3queue.Usage
	// listed counts the names in listings of the largest directory.
	listed, largestListing int64
	actions                int64
}

func plus(a, b s3queue.Usage) s3queue.Usage {
	return s3queue.Usage{Nodes: a.Nodes + b.Nodes, Bytes: a.Bytes + b.Bytes}
}

func (c *cost) add(other cost) {
	c.read, c.written, c.deleted = plus(c.read, other.read), plus(c.written, other.written),
		plus(c.deleted, other.deleted)
	c.listed, c.largestListing, c.actions = c.listed+other.listed, max(c.largestListing, other.largestListing),
		c.actions+other.actions
}

func (c cost) String() string {
	var parts []string
	if c.listed > 0 {
		parts = append(parts, "lists "+text.Count(c.listed, "name"))
	}
	for i, usage := range []s3queue.Usage{c.read, c.written, c.deleted} {
		if usage.Nodes > 0 {
			parts = append(parts, fmt.Sprintf("%s %s (%s)", []string{"reads", "writes", "deletes"}[i],
				text.Count(usage.Nodes, "znode"), text.Bytes(usage.Bytes)))
		}
	}
	return strings.Join(parts, ", ")
}

// copied returns the size of the part of the tree that is copied. Stale nodes are not copied.
func (v *preview) copied() s3queue.Usage {
	q := v.leaving()
	stale := q.AllStale()
	return s3queue.Usage{Nodes: q.Znodes - stale.Nodes, Bytes: q.Bytes - stale.Bytes}
}

func (v *preview) costOfRun() (total cost) {
	for _, s := range v.steps {
		if !v.isLater(s.phase) {
			total.add(v.cost(s))
		}
	}
	return total
}

func (v *preview) cost(s step) cost {
	total := cost{actions: int64(len(s.actions))}
	for _, a := range s.actions {
		if bulk, is := a.Effect.(protocol.Bulk); is {
			total.add(v.costOf(bulk))
		}
	}
	return total
}

func (v *preview) costOf(effect protocol.Bulk) cost {
	from := v.leaving()
	whole, largest := s3queue.Usage{Nodes: from.Znodes, Bytes: from.Bytes}, int64(from.LargestDir)
	if !v.job.Migrates() {
		whole = v.job.Size
	}
	switch e := effect.(type) {
	case protocol.BackUp:
		return cost{read: whole, listed: largest, largestListing: largest}
	case protocol.Copy:
		return cost{written: v.copied(), read: v.copied()}
	case protocol.CatchUp:
		failed := s3queue.Usage{Nodes: from.Failed, Bytes: from.FailedBytes}
		c := cost{listed: 2 * largest, largestListing: largest}
		if e.OnlyFailures {
			c = cost{read: plus(failed, failed), written: failed}
		} else if !e.SinceLast {
			c.read = plus(v.copied(), v.copied())
		} else if v.job.Mode == s3queue.Unordered { // the servers name the new files
			c = cost{}
		}
		return c
	case protocol.FindWatermark:
		return cost{listed: largest, largestListing: largest}
	case protocol.Erase:
		if e.AllProgress {
			return cost{deleted: whole}
		}
		return cost{read: whole, deleted: whole}
	case protocol.Clear:
		if e.Side == protocol.Target {
			return cost{deleted: s3queue.Usage{Nodes: v.st.Target.Znodes, Bytes: v.st.Target.Bytes}}
		}
	case protocol.LoadBackup, protocol.WriteSkipped, protocol.WriteReads:
		return cost{written: whole, read: whole}
	}
	return cost{}
}

// forecast predicts the requests, the largest reply and the time on Keeper.
func (v *preview) forecast(c cost) string {
	source, target := v.ensembles[v.job.Source.Keeper], v.ensembles[v.job.Target.Keeper]
	batch, inFlight, pace := int64(1000), time.Duration(4), "full"
	if v.Gentle {
		batch, inFlight, pace = 400, 2, "gentle"
	}
	batches := func(u s3queue.Usage) int64 { return max((u.Nodes+batch-1)/batch, u.Bytes/batchBytes) }
	reads, readPrice := batches(c.read), perRead
	if !source.BatchedReads || (v.job.Migrates() && !target.BatchedReads) {
		reads, readPrice = c.read.Nodes, perPlainRead
	}
	bulk, trip := reads+batches(c.written)+batches(s3queue.Usage{Nodes: c.deleted.Nodes}),
		max(source.RoundTrip, target.RoundTrip)
	work := time.Duration(c.read.Nodes)*readPrice + time.Duration(c.written.Nodes)*perWrite +
		time.Duration(c.deleted.Nodes)*perDelete + time.Duration(c.listed)*perListed
	work += time.Duration(min(bulk, batches(c.read)*32+batches(c.written)))*trip/inFlight +
		time.Duration(c.actions*actionRequests)*trip
	if v.Gentle {
		work *= 2
	}
	if v.MaxRate > 0 {
		work = max(work, time.Duration(max(c.read.Nodes, c.written.Nodes, c.deleted.Nodes))*
			time.Second/time.Duration(v.MaxRate))
	}
	if v.Gentle {
		bulk += int64(work / probeEvery)
	}
	return fmt.Sprintf("about %s Keeper requests, the largest reply about %s, "+
		"and roughly %s of Keeper work at %s pace if the servers are idle.",
		text.Number(bulk+c.actions*actionRequests),
		text.Bytes(max(c.largestListing*listingBytes, min(c.read.Bytes, batchBytes), 1000)),
		text.Duration(max(work.Round(time.Second), time.Second)), pace)
}

// shortOfRoom says why the ensemble may not have room for more znodes. It returns "" if the ensemble has room.
func (e Ensemble) shortOfRoom(more s3queue.Usage, maxZnodes int64) string {
	const safeShare = 0.8
	need := e.DataBytes + more.Bytes + (e.Znodes+more.Nodes)*znodeOverhead
	switch {
	case e.MemoryLimit > 0 && float64(need) > safeShare*float64(e.MemoryLimit):
		return fmt.Sprintf("it would need about %s, and refuses every client's writes at %s",
			text.Bytes(need), text.Bytes(e.MemoryLimit))
	case maxZnodes > 0 && e.Znodes+more.Nodes > maxZnodes:
		return fmt.Sprintf("it would hold %s, about %s in memory, and --max-znodes is %s", text.Count(
			e.Znodes+more.Nodes, "znode"), text.Bytes(need), text.Number(maxZnodes))
	}
	return ""
}
