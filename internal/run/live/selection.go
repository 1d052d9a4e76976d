package live

import (
	"context"
	"time"

	"github.com/keepermig/keepermig/internal/base/keyset"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/planning/vet"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// selectFiles finds the files of a replay or a skip anew, and keeps what MoveWatermarks will need.
func (b *bulk) selectFiles(ctx context.Context, q tree.Queue, visit tree.Visit) (err error) {
	rule := b.job.Rule
	b.selected = (tree.Matches{})
	if rule.Selection.Files == 0 {
		return nil
	}
	var source bucket.Source
	if b.job.Lists() {
		sources, err := b.sources(ctx, q.Format)
		if err != nil {
			return err
		}
		source = sources[0]
	}
	filter := tree.FileFilter{
		Code: rule.Code, PlanID: b.job.PlanID, Glob: rule.Match, Before: rule.Selection.Before,
		Adjustments: rule.Selection.Adjustments, Newest: rule.Selection.Newest, UpToZxid: rule.UpToZxid,
	}
	if len(rule.Selection.Objects) > 0 {
		filter.Objects = keyset.Read(rule.Selection.Objects)
	}
	selected, err := q.Select(ctx, filter, source, visit)
	if err == nil {
		err = b.job.NoMoreThanPlanned(selected.Keys.Count)
	}
	if err == nil && rule.Code == s3queue.Replay && !b.observed.Memory.Began() {
		_, err = vet.Replay(ctx, b.cluster.servers, b.observed.Source, selected.Inserted, b.job.Vouched)
	}
	if err != nil {
		return err
	}
	b.selected = selected
	b.notef(nil, "the %s means %s of the %s that were planned", rule.Code, text.Count(selected.Keys.Count, "file"),
		text.Number(rule.Selection.Files))
	if rule.Code == s3queue.Skip {
		return plan.RoomToSkip(b.observed.Source, selected.Keys.Count)
	}
	return nil
}

func (b *bulk) rehearseSelection(ctx context.Context) error {
	q, err := b.queue(protocol.Source)
	if err == nil {
		err = q.Client().Sync(ctx)
	}
	if err != nil {
		return err
	}
	return b.selectFiles(ctx, q, func(keeper.Node) error { return nil })
}

// markFiles leaves a file that has been read since the backup as it is.
func (b *bulk) markFiles(ctx context.Context, e protocol.MarkSkipped) error {
	if err := plan.RoomToSkip(b.observed.Source, b.backup.Digest.Nodes); err != nil {
		return err
	}
	source, err := b.writable(ctx, protocol.Source, e.SameRegistry)
	if err != nil {
		return err
	}
	progress, end := b.bar("mark", b.backup.Digest.Nodes)
	defer end()
	written, err := source.LoadMissing(ctx, b.backup, keeper.Rules{Progress: progress})
	b.report.Nodes = written.Nodes
	if err == nil {
		b.notef(&written, "marked as skipped in %s", b.job.Source)
	}
	return err
}

func (b *bulk) moveWatermarks(ctx context.Context, e protocol.MoveWatermarks) error {
	if b.selected.Keys.Count == 0 {
		return nil
	}
	q, err := b.queue(protocol.Source)
	if err != nil {
		return err
	}
	if q.Tree, err = b.writable(ctx, protocol.Source, e.SameRegistry); err != nil {
		return err
	}
	adjustment := s3queue.Adjustment{
		Plan: b.job.PlanID, Code: b.job.Rule.Code, Time: time.Now().UTC(), Moves: b.selected.Moves,
	}
	if err := q.Adjust(ctx, adjustment, b.selected.Releases); err != nil {
		return err
	}
	b.report.Nodes = b.selected.Keys.Count
	for _, m := range adjustment.Moves {
		b.notef(nil, "moved the watermark %s from %q to %q", m.Node, m.From, m.To)
	}
	return nil
}
