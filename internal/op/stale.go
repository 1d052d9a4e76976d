package op

import (
	"context"
	"slices"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// These clean-ups delete records of files that the running queue no longer reads.

func init() {
	registerLive(s3queue.StaleUnordered, func(e liveEdit) editor { return staleUnordered{e} })
	registerLive(s3queue.StaleRetryMarker, func(e liveEdit) editor { return staleRetries{e} })
	registerLive(s3queue.PassedUnread, func(e liveEdit) editor { return passedUnread{staleRetries{e}} })
}

// staleUnordered deletes the nodes that a queue has kept from before it became ordered.
type staleUnordered struct{ liveEdit }

func (staleUnordered) Hazard(st plan.State) s3queue.Observation {
	q := st.Source
	if i := slices.IndexFunc(q.Tables, func(t s3queue.Table) bool {
		return t.Declared.Mode == s3queue.Unordered
	}); i >= 0 {
		return s3queue.Seen(text.Hintf("see metadata-mismatch in %s", text.Keepermig("inspect")),
			"%s on %s is unordered, and may still rely on those nodes", q.Tables[i].FullName(), q.Tables[i].Host)
	}
	return s3queue.RuledOut(
		"the tree is ordered, no table on it is unordered, and each node's name is the hash of the key in it")
}

func (staleUnordered) Pick(ctx context.Context, p *Picking) error {
	return p.Tree.StaleFiles(ctx, p.Visit)
}

// staleRetries deletes the retry counters of files that have since been read or given up.
type staleRetries struct{ liveEdit }

func (staleRetries) Hazard(plan.State) s3queue.Observation {
	return s3queue.RuledOut("each counter's file is tracked as read, is its own watermark, " +
		"is shown as read by a server's log or cache, or has a record of its last failure")
}

func (staleRetries) Pick(ctx context.Context, p *Picking) error {
	return p.Tree.StaleRetries(ctx, p.Visit)
}

func (staleRetries) LargestListing(st plan.State) int64 {
	return st.Source.Failed + st.Source.Retriable
}

// passedUnread deletes the retry counters of files that a watermark has passed, which are those files' last record.
type passedUnread struct{ staleRetries }

func (passedUnread) Hazard(plan.State) s3queue.Observation {
	return s3queue.RuledOut("each file is named in the plan, and lies under its own watermark")
}

func (u passedUnread) Pick(ctx context.Context, p *Picking) error {
	return p.Tree.RetryCounters(ctx, func(counter tree.RetryCounter) error {
		if _, named := slices.BinarySearch(u.Rule.Keys, counter.File.Key); !named || counter.Fate != tree.PassedUnread {
			return nil
		}
		return p.Visit(counter.Node)
	})
}
