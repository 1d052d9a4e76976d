package live

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

func (b *bulk) backUp(ctx context.Context, e protocol.BackUp) error {
	q, err := b.queue(e.Side)
	if err != nil {
		return err
	}
	total := b.znodes(e.Side)
	if e.Picked != nil {
		total = b.job.Size.Nodes
	}
	request := tree.BackupRequest{At: e.Side.Of(b.job), Purpose: e.Purpose, Metadata: []byte(b.job.Metadata)}
	var end func()
	request.Progress, end = b.bar("backup", total)
	defer end()
	type written struct {
		backup *keeper.Backup
		file   string
	}
	write := func() (w written, err error) {
		request.File = b.cluster.files.nextBackup(b.number, e.Purpose)
		w.file = request.File
		if e.Picked == nil {
			w.backup, err = q.BackUp(ctx, request)
		} else {
			w.backup, err = tree.BackUpPicked(request, func(visit tree.Visit) error {
				return b.pick(ctx, q, e.Ghosts, visit)
			})
		}
		return w, err
	}
	var w written
	if b.observed.Memory.Began() {
		w, err = runCancellably(ctx, write) // a disk that hangs must not keep ingestion stopped
	} else {
		w, err = write()
	}
	if err != nil {
		return err
	}
	b.backup, b.report.Backup = w.backup, w.file
	b.notef(&w.backup.Digest, "backed up %s to %s, verified, sha256 %s", request.At, filepath.Base(w.file),
		w.backup.SHA256)
	if rule := b.job.Rule; rule != nil && len(rule.Keys) > 0 {
		b.notef(nil, "it holds the last record of files that a watermark has passed: %s", strings.Join(rule.Keys, ", "))
	}
	return nil
}

// pick has the job's operation find its nodes in the tree as it is now.
func (b *bulk) pick(ctx context.Context, q tree.Queue, ghosts []s3queue.Registration, visit tree.Visit) error {
	picker, is := op.Decode(*b.job).(op.Picker)
	if !is {
		return fmt.Errorf("the operation of %s has no Pick method", b.job.Name())
	}
	if err := q.Client().Sync(ctx); err != nil {
		return err
	}
	q.LastReads = b.cluster.servers.LastReads(b.observed.Source.Tables)
	picking := &op.Picking{
		Servers: b.cluster.servers, Tree: q, Queue: b.observed.Source, Visit: visit,
		Stopping: b.observed.Memory.Began(), Ghosts: ghosts,
		Sources:  func() ([]bucket.Source, error) { return b.sources(ctx, q.Format) },
		Objects:  func() (survey.Objects, error) { return b.objects(ctx, 0, q.Format) },
		Note:     func(note string) { b.notef(nil, "%s", note) },
		Evidence: func(evidence string) { b.notef(nil, "%s%s", apply.EvidencePrefix, evidence) },
	}
	err := picker.Pick(ctx, picking)
	b.selected = picking.Selected
	return err
}

func (b *bulk) restore(ctx context.Context, e protocol.LoadBackup) error {
	backup, err := b.backupToLoad()
	if err != nil {
		return err
	}
	q, err := b.queue(protocol.Source)
	if err != nil {
		return err
	}
	source, err := b.writable(ctx, protocol.Source, nil)
	if err != nil {
		return err
	}
	rules, local := q.Rules(), q.Rules().Skip
	rules.Skip = func(rel string) bool { return rel == s3queue.MetadataNode || local(rel) }
	var end func()
	rules.Progress, end = b.bar("restore", backup.Digest.Nodes)
	defer end()
	load := source.LoadMissing
	if e.Fresh {
		load = source.Load
	}
	written, err := load(ctx, backup, rules)
	b.report.Nodes = written.Nodes
	if err != nil {
		return err
	}
	b.notef(&written, "restored to %s from backup %s", b.job.Source, backup.SHA256)
	saved, err := tree.Local(backup)
	if n, found := saved[s3queue.RegistryNode]; found {
		b.report.Registry = new(s3queue.Registry(n.Data))
	}
	return err
}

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
