package live

import (
	"context"
	"time"

	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

func (b *bulk) rehearseSelection(ctx context.Context) error {
	q, err := b.queue(protocol.Source)
	if err != nil {
		return err
	}
	return b.pick(ctx, q, nil, func(keeper.Node) error { return nil })
}

// writeSkipped leaves a file that has been read since the backup as it is.
func (b *bulk) writeSkipped(ctx context.Context, e protocol.WriteSkipped) error {
	if err := op.RoomToSkip(b.observed.Source, b.backup.Digest.Nodes); err != nil {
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
	if err := q.Adjust(ctx, adjustment, b.selected.Failures); err != nil {
		return err
	}
	b.report.Nodes = b.selected.Keys.Count
	for _, m := range adjustment.Moves {
		b.notef(nil, "moved the watermark %s from %q to %q", m.Node, m.From, m.To)
	}
	return nil
}
