package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// bulk is one effect on many nodes.
type bulk struct {
	*trees
	observed *protocol.Observed
	report   apply.Report
}

func (b *bulk) do(ctx context.Context, effect protocol.Bulk) (err error) {
	source, target := b.sides[protocol.Source], b.sides[protocol.Target]
	switch e := effect.(type) {
	case protocol.Check:
		if target != nil {
			b.report.MissingParents, err = target.MissingParents(ctx)
		}
		return err
	case protocol.BackUp:
		return b.backUp(ctx, e)
	case protocol.TakeCleanupLock:
		t := b.sides[e.Side]
		return t.explainGuard(ctx, t.stopEviction(ctx, func(time.Duration) {
			b.cluster.servers.Log.Infof("%s: waiting for a server to finish its clean-up of %s",
				b.job.Name(), t.Location)
		}), apply.ErrLockLost)
	case protocol.Copy:
		return target.explainGuard(ctx, b.copy(ctx), protocol.ErrCleanupLockLost)
	case protocol.CatchUp:
		return b.sides[e.From.Other()].explainGuard(ctx, b.catchUp(ctx, e), protocol.ErrCleanupLockLost)
	case protocol.FindWatermark:
		return b.findWatermark(ctx, e)
	case protocol.CountWatermarks:
		return b.countWatermarks(ctx, e.Watermark)
	case protocol.Erase:
		return source.explainGuard(ctx, b.erase(ctx, e), protocol.ErrChanged)
	case protocol.RehearseSelection:
		return b.rehearseSelection(ctx)
	case protocol.JudgeChange:
		return b.judgeChange(ctx, e)
	case protocol.ProveKeeper:
		return b.proveKeeper(ctx)
	case protocol.WriteSkipped:
		return source.explainGuard(ctx, b.writeSkipped(ctx, e), protocol.ErrChanged)
	case protocol.MoveWatermarks:
		return source.explainGuard(ctx, b.moveWatermarks(ctx, e), protocol.ErrChanged)
	case protocol.WriteReads:
		return b.sides[e.Side].explainGuard(ctx, b.writeReads(ctx, e), protocol.ErrChanged)
	case protocol.NoteForgotten:
		return source.explainGuard(ctx, b.noteForgotten(ctx), protocol.ErrChanged)
	case protocol.FindRows:
		return b.findRows(ctx, e)
	case protocol.NoteLoaded:
		return source.explainGuard(ctx, b.noteLoaded(ctx), protocol.ErrChanged)
	case protocol.Clear:
		return b.sides[e.Side].explainGuard(ctx, b.clear(ctx, e), protocol.ErrChanged)
	case protocol.RemoveParents:
		return target.RemoveParents(ctx, e.Count)
	case protocol.BuildEmptyTree:
		return b.buildEmptyTree(ctx)
	case protocol.LoadBackup:
		return source.explainGuard(ctx, b.restore(ctx, e), apply.ErrLockLost)
	}
	return errors.ErrUnsupported
}

func (b *bulk) notef(nodes *keeper.Digest, format string, args ...any) {
	b.report.Notes = append(b.report.Notes, apply.Note{Text: fmt.Sprintf(format, args...), Nodes: nodes})
}

func (b *bulk) bar(label string, total int64) (func(int), func()) {
	return b.cluster.servers.Log.Bar(label, total)
}

// queue is a side's tree in the mode that the plan found.
func (b *bulk) queue(side protocol.Side) (tree.Queue, error) {
	metadata := b.job.Metadata
	if b.job.Builds() && b.job.Backup == nil { // a rebuild's plan has only a draft
		metadata = cmp.Or(string(b.observed.Source.RawMetadata), b.emptyMetadata(), metadata)
	}
	return tree.Open(b.sides[side].Tree, []byte(metadata))
}

func (b *bulk) znodes(side protocol.Side) int64 {
	return b.observed.Survey.Queue(side.Of(b.job)).Znodes
}

// writable returns a tree for many writes, each valid only until the hold next changes.
func (b *bulk) writable(
	ctx context.Context, side protocol.Side, registry *s3queue.Registry, guards ...keeper.Op,
) (keeper.Tree, error) {
	t := b.sides[side]
	w := &writes{ctx: ctx, tree: t, ops: guards}
	w.registry(protocol.Change{SameRegistry: registry})
	if t.rootAtLock != nil {
		return t.Guarded(w.ops...), errors.Join(w.err, t.touch(ctx))
	}
	_, version, err := t.hold(ctx)
	if errors.Is(err, keeper.ErrNoNode) {
		err = apply.ErrLockLost
	}
	return t.Guarded(append(w.ops, keeper.Check(s3queue.HoldNode, version))...), errors.Join(w.err, err)
}

func (b *bulk) copyRules(ctx context.Context, from protocol.Side) (keeper.Rules, error) {
	q, err := b.queue(from)
	if err != nil {
		return keeper.Rules{}, err
	}
	return q.CopyRules(ctx)
}

// copy fills the target from the backup, which proves the backup too.
func (b *bulk) copy(ctx context.Context) error {
	rules, err := b.copyRules(ctx, protocol.Source)
	if err != nil {
		return err
	}
	target, err := b.writable(ctx, protocol.Target, nil, cleanupGuard)
	if err != nil {
		return err
	}
	var end func()
	rules.Progress, end = b.bar("copy", b.backup.Digest.Nodes)
	defer end()
	copied, err := target.Load(ctx, b.backup, rules)
	if err == nil {
		b.notef(&copied, "copied to %s, read back and compared", b.job.Target)
	}
	return err
}

func (b *bulk) catchUp(ctx context.Context, e protocol.CatchUp) error {
	rules, err := b.copyRules(ctx, e.From)
	if err != nil {
		return err
	}
	if local := rules.Skip; e.OnlyFailures {
		rules.Skip = func(rel string) bool {
			return local(rel) || (!strings.HasPrefix(rel+"/", s3queue.FailedNode+"/") && rel != s3queue.PauseNode)
		}
	}
	to, err := b.writable(ctx, e.From.Other(), nil, cleanupGuard)
	if err != nil {
		return err
	}
	why := "catch-up"
	if b.observed.StoppedSince().IsZero() {
		why = "refresh"
	}
	since := b.caughtUp.Stamps
	if e.SinceLast {
		// Only an eviction deletes from that directory, and we have held both cleanup locks since.
		rules.Growth = &keeper.Growth{
			Dir: s3queue.ProcessedNode, Names: b.replicas.recent.names,
			Copy: b.caughtUp.CopyStamps[s3queue.ProcessedNode],
		}
	} else {
		b.replicas.recent.reset(time.Now())
		var end func()
		rules.Progress, end = b.bar(why, b.znodes(e.From))
		defer end()
		since = nil
	}
	changes, err := to.CatchUp(ctx, b.sides[e.From].Tree, rules, since)
	if err != nil {
		return err
	}
	b.caughtUp = changes
	if changes.Unlisted > 0 {
		b.notef(nil,
			"the servers named the files read since the refresh, and both trees then had %s, so neither was listed",
			text.Count(changes.Unlisted, "file"))
	}
	b.notef(&changes.Written, "%s: read %d znodes of %s, deleted %d from %s, and wrote and compared",
		why, changes.Read, e.From.Of(b.job), changes.Deleted, e.From.Other().Of(b.job))
	return nil
}

func (b *bulk) erase(ctx context.Context, e protocol.Erase) error {
	source, err := b.writable(ctx, protocol.Source, e.SameRegistry)
	if err != nil {
		return err
	}
	var rules keeper.Rules
	if e.AllProgress {
		rules.Keep = func(n keeper.Node) bool { return s3queue.RoleOf(b.job.Mode, n.Path) == s3queue.RoleProgress }
	}
	var end func()
	rules.Progress, end = b.bar("delete", b.backup.Digest.Nodes)
	defer end()
	// Servers still write to a tree that keeps some of its progress.
	mayBeReplaced := !e.AllProgress && !e.NoneReplaced
	erased, err := source.Erase(ctx, b.backup, rules, mayBeReplaced || b.sides[protocol.Source].rootAtLock != nil)
	b.report.Nodes = erased.Deleted.Nodes
	if err != nil {
		return err
	}
	b.notef(&erased.Deleted, "deleted from %s, leaving %d that had changed", b.job.Source, erased.Changed)
	if e.AllProgress {
		return b.onlySkeletonIsLeft(ctx)
	}
	if erased.Changed > 0 {
		b.cluster.servers.Log.Warnf("%s: %s changed since the backup, and stayed", b.job.Name(),
			text.Count(erased.Changed, "znode"))
	}
	return nil
}

func (b *bulk) onlySkeletonIsLeft(ctx context.Context) error {
	q, err := b.queue(protocol.Source)
	if err != nil {
		return err
	}
	_, err = q.Walk(ctx, q.Rules(), func(n keeper.Node) error {
		if s3queue.RoleOf(b.job.Mode, n.Path) != s3queue.RoleSkeleton {
			return fmt.Errorf("%s/%s is not as in the backup, so it stays; run this again", b.job.Source, n.Path)
		}
		return nil
	})
	return err
}

func (b *bulk) clear(ctx context.Context, e protocol.Clear) error {
	t, err := b.writable(ctx, e.Side, e.SameRegistry)
	if err != nil {
		return err
	}
	progress, end := b.bar("delete", b.znodes(e.Side))
	defer end()
	b.report.Nodes, err = t.Clear(ctx, keeper.Rules{Progress: progress, Skip: func(rel string) bool {
		return rel == s3queue.HoldNode || rel == s3queue.MetadataNode || rel == s3queue.RegistryNode
	}})
	if err == nil {
		b.notef(nil, "removing %s, of which %d znodes have just been deleted", e.Side.Of(b.job), b.report.Nodes)
	}
	return err
}
