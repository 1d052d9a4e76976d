package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// This file has the effects that give a tree progress which no server has written there.

// backupToLoad is the job's own, or for a rebuild that of an empty tree.
func (b *bulk) backupToLoad() (*keeper.Backup, error) {
	if b.job.Backup != nil {
		return b.cluster.files.openBackup(*b.job.Backup)
	}
	return b.emptyTree, nil
}

func (b *bulk) buildEmptyTree(ctx context.Context) error {
	backup, err := b.backUpScratchTree(ctx)
	if b.job.Backup == nil {
		b.emptyTree = backup
	}
	b.report.Metadata = b.emptyMetadata()
	return err
}

func (b *bulk) emptyMetadata() string {
	if b.emptyTree == nil {
		return ""
	}
	return string(b.emptyTree.Note)
}

// backUpScratchTree has a server build an empty tree for a table like the queue's, since only a server can write the
// metadata. The table has no view, so it reads nothing. It is dropped at once, or else by the next run.
func (b *bulk) backUpScratchTree(ctx context.Context) (*keeper.Backup, error) {
	t, err := op.Witness(ctx, b.cluster.servers, *b.job)
	if err != nil {
		return nil, err
	}
	revealed, err := b.cluster.servers.Reveal(ctx, t.Address, t.UUID, t.DDL)
	if err != nil {
		return nil, err
	}
	id := b.job.PlanID[:8]
	name := ddl.Name(t.Database, fmt.Sprintf("%s_%d%s%s", t.Name, b.number, ddl.SpareInfix, id))
	at := s3queue.Location{Keeper: b.job.Source.Keeper, Path: b.job.Source.Path + "_rebuilding_" + id}
	scratch := b.sides[protocol.Source].Client().Tree(at.Path)
	run := func(sql string) error {
		return b.cluster.servers.Replica(t.Address).Exec(ctx, b.replicas.tag,
			clickhouse.Statement{SQL: sql, Secrets: revealed.Secrets()}, revealed.IsHivePartitioned())
	}
	drop := func() error {
		if err := run(ddl.Drop("IF EXISTS " + name)); err != nil {
			return err
		}
		return removeWhatIsLeft(ctx, scratch)
	}
	if err := drop(); err != nil {
		return nil, err
	}
	create := revealed.Rewrite(name, []ddl.Setting{{Name: ddl.PathSetting, Value: ddl.String(at.String())}})
	if err := run(create); err != nil {
		return nil, err
	}
	backup, err := b.backUpEmptyTree(ctx, scratch, at)
	return backup, cmp.Or(drop(), err)
}

// removeWhatIsLeft is for a server whose DROP leaves the tree.
func removeWhatIsLeft(ctx context.Context, t keeper.Tree) error {
	if exists, err := t.Exists(ctx, ""); !exists || err != nil {
		return err
	}
	if _, err := t.Clear(ctx, keeper.Rules{}); err != nil {
		return err
	}
	return t.Update(ctx, func() ([]keeper.Op, error) {
		if exists, err := t.Exists(ctx, ""); !exists || err != nil {
			return nil, err
		}
		return []keeper.Op{keeper.Delete("", keeper.AnyVersion)}, nil
	})
}

func (b *bulk) backUpEmptyTree(ctx context.Context, scratch keeper.Tree, at s3queue.Location) (*keeper.Backup, error) {
	if err := scratch.Client().Sync(ctx); err != nil {
		return nil, err
	}
	metadata, err := scratch.Get(ctx, s3queue.MetadataNode)
	if errors.Is(err, keeper.ErrNoNode) {
		return nil, fault.Refuse(
			"Check that --keeper "+at.Keeper+"=... names the ensemble and root that the servers mean",
			"a server has created a test table at %s, but the given Keeper shows no tree there. So that may be the "+
				"wrong Keeper, and the queue's own tree may not be lost", at)
	}
	q, errOpen := tree.Open(scratch, metadata.Data)
	if err := cmp.Or(err, errOpen); err != nil {
		return nil, err
	}
	return q.BackUp(ctx, tree.BackupRequest{
		File: b.cluster.files.nextBackup(b.number, "empty"), At: at, Purpose: string(b.job.Rule.Code),
		Metadata: metadata.Data,
	})
}

func (b *bulk) writeReads(ctx context.Context, e protocol.WriteReads) error {
	q, err := b.queue(e.Side)
	if err != nil {
		return err
	}
	if q.Tree, err = b.writable(ctx, e.Side, e.SameRegistry); err != nil {
		return err
	}
	progress, end := b.bar("mark", b.backup.Digest.Nodes)
	defer end()
	written, err := q.LoadMissing(ctx, b.backup, keeper.Rules{Progress: progress})
	if b.report.Nodes = written.Nodes; err != nil {
		return err
	}
	b.notef(&written, "marked as read or failed in %s", e.Side.Of(b.job))
	if e.Side == protocol.Target {
		return nil
	}
	now := time.Now().UTC()
	if err := q.RaiseWatermarks(ctx, b.selected.Moves, now); err != nil {
		return err
	}
	for _, m := range b.selected.Moves {
		b.notef(nil, "raised the watermark %s from %q to %q", m.Node, m.From, m.To)
	}
	// This note is how any machine sees that the job is done.
	note := s3queue.Adjustment{Plan: b.job.PlanID, Code: b.job.Rule.Code, Time: now}
	if b.job.Backup == nil && b.job.Builds() && q.Mode == s3queue.Unordered {
		note.Forgotten = &s3queue.AllKeys // the lost tree may have had keys that lie outside today's glob
	}
	return q.Adjust(ctx, note, b.selected.Failures)
}

// noteForgotten leaves a note for each backup, since a later run of the plan may find more keys.
func (b *bulk) noteForgotten(ctx context.Context) error {
	var keys s3queue.KeyRange
	if err := b.backup.Each(func(n keeper.Node) error {
		file, err := s3queue.ParseFile(n.Data)
		keys = s3queue.KeyRange{First: min(cmp.Or(keys.First, file.Key), file.Key), Last: max(keys.Last, file.Key)}
		return err
	}); err != nil || keys.Last == "" {
		return err
	}
	q, err := b.queue(protocol.Source)
	if err != nil {
		return err
	}
	if q.Tree, err = b.writable(ctx, protocol.Source, nil); err != nil {
		return err
	}
	return q.Adjust(ctx, s3queue.Adjustment{
		Plan: b.job.PlanID + "-" + b.backup.SHA256[:8], Code: b.job.Rule.Code, Time: time.Now().UTC(), Forgotten: &keys,
	}, nil)
}
