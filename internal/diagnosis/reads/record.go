package reads

import (
	"maps"
	"slices"

	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/diagnosis/verify"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// This file turns what was found of each object into nodes and watermarks.

func (f *finding) isRead(o bucket.Object) error {
	f.Read.Add(o.Key)
	if !f.Converts && f.Ledger.HasFailed(o.Key) {
		f.Mended = append(f.Mended, f.Ledger.Failures(o.Key)...)
	}
	if f.Planned == nil {
		f.Sets.Read.Add(verify.Version(o))
	}
	return f.mark(o)
}

func (f *finding) isUnknown(o bucket.Object) error {
	f.Unknown.Add(o.Key)
	f.Sets.Unknown.Add(verify.Version(o))
	if f.MarksUnknown {
		return f.mark(o)
	}
	f.left = append(f.left, o.Key)
	return nil
}

// hasFailed records an object as failed, so that plan retry can have it read once the object is fixed.
func (f *finding) hasFailed(o bucket.Object) error {
	const why = "it failed before keepermig worked out this tree's progress, and it still cannot be read"
	f.Failed.Add(o.Key)
	return f.visit(keeper.Node{
		Path: s3queue.FailedNode + "/" + s3queue.NodeName(o.Key), Data: s3queue.FailedPayload(o.Key, why, f.now),
	})
}

func (f *finding) hasWatermarks() bool { return f.Tree.Mode == s3queue.Ordered && !f.Converts }

// mark records an object as read. It dates the node with the object's time, so that a server evicts the nodes of the
// oldest objects first. If the tree has a TTL, it uses the present time instead, since a node with the object's time
// would expire sooner than the lost node would have.
func (f *finding) mark(o bucket.Object) error {
	if f.hasWatermarks() {
		node := f.Ledger.WatermarkNode(o.Key)
		f.greatest[node] = max(f.greatest[node], o.Key)
		return nil
	}
	at := o.Modified
	switch {
	case f.Tree.TTL() > 0, at.IsZero():
		at = f.now
	case at.Before(f.NotBefore):
		at = f.NotBefore
	}
	return f.visit(keeper.Node{
		Path: s3queue.ProcessedNode + "/" + s3queue.NodeName(o.Key), Data: s3queue.ReadPayload(o.Key, at),
	})
}

func (f *finding) raiseWatermarks() {
	if !f.hasWatermarks() {
		return
	}
	for _, node := range slices.Sorted(maps.Keys(f.greatest)) {
		watermark, _ := f.Ledger.Watermark(f.greatest[node])
		f.Moves = append(f.Moves, s3queue.Move{Node: node, From: watermark.Key, To: f.greatest[node]})
	}
	for _, key := range f.left {
		if key < f.greatest[f.Ledger.WatermarkNode(key)] {
			f.Gaps.Add(key)
		}
	}
}
