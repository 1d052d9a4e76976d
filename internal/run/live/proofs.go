package live

import (
	"context"
	"errors"
	"path"

	"github.com/google/uuid"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

func (b *bulk) judgeChange(ctx context.Context, e protocol.JudgeChange) error {
	evidence, err := op.Judge(ctx, b.cluster.servers, *b.job, b.observed.State, e.Undo)
	if err == nil && evidence != "" {
		b.notef(nil, "%s%s", apply.EvidencePrefix, evidence)
	}
	return err
}

// proveKeeper puts an ephemeral node where the target will be, and has each replica try to build a tree under it.
func (b *bulk) proveKeeper(ctx context.Context) error {
	target := b.sides[protocol.Target]
	missing, err := target.MissingParents(ctx)
	if err != nil {
		return err
	}
	parent := path.Dir(target.Path)
	for range missing {
		parent = path.Dir(parent)
	}
	under, name := target.Client().Tree(parent), "keepermig-trial-"+uuid.NewString()
	ensure := func(wanted bool, op keeper.Op) error {
		return under.Update(ctx, func() ([]keeper.Op, error) {
			if exists, err := under.Exists(ctx, name); exists == wanted || err != nil {
				return nil, err
			}
			return []keeper.Op{op}, nil
		})
	}
	if err := ensure(true, keeper.CreateEphemeral(name, nil)); err != nil {
		return err
	}
	// If this fails, the node goes with our session.
	defer func() { _ = ensure(false, keeper.Delete(name, keeper.AnyVersion)) }()
	at := s3queue.Location{Keeper: b.job.Target.Keeper, Path: path.Join(parent, name, "queue")}
	for i, t := range b.observed.Tables {
		if t.Old.Table == nil {
			continue
		}
		if err := b.tryKeeper(ctx, i, *t.Old.Table, at); err != nil {
			return err
		}
	}
	return nil
}

func (b *bulk) tryKeeper(ctx context.Context, index int, t s3queue.Table, at s3queue.Location) error {
	create, err := ddl.Parse(t.DDL)
	if err != nil {
		return err
	}
	replica := b.cluster.servers.Replica(t.Address)
	err = replica.TryKeeper(ctx, b.replicas.tag, t, create, at)
	// Some addresses are not taken with a stand-in for their secret.
	if clickhouse.Rejected(err) && create.HasHidden() {
		if revealed, hidden := b.replicas.reveal(ctx, index, t.Address); hidden == nil {
			err = replica.TryKeeper(ctx, b.replicas.tag, t, revealed, at)
		}
	}
	if !clickhouse.Rejected(err) && !errors.Is(err, clickhouse.ErrNoTree) {
		return err
	}
	return fault.Refuse("Check that its <auxiliary_zookeepers> has "+at.Keeper+
		", and that its release has auxiliary Keepers for queues, which came in ClickHouse 26.2",
		"%s could not create a table on the Keeper %s (%v). That replica would get stuck at this CREATE in the log "+
			"of its Replicated database, and would run no later DDL", t.Host, at.Keeper, err)
}
