package live

import (
	"context"

	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

func (b *bulk) findWatermark(ctx context.Context, e protocol.FindWatermark) error {
	q, err := b.queue(protocol.Source)
	if err != nil {
		return err
	}
	var history *bucket.History
	if e.WithHistory {
		if history, err = b.cluster.servers.History(ctx, b.observed.Source.Tables); err != nil {
			return err
		}
	}
	if err := q.Client().Sync(ctx); err != nil {
		return err
	}
	sources, err := b.sources(ctx, q.Format)
	if err != nil {
		return err
	}
	f, err := q.Frontier(ctx, sources[0], history, b.job.Conversion.MaxDisorder)
	// While the queue runs, no two listings agree.
	for i := 1; err == nil && i < len(sources) && b.observed.Memory.Began(); i++ {
		var other tree.Frontier
		other, err = q.Frontier(ctx, sources[i], nil, b.job.Conversion.MaxDisorder)
		if other.Watermark != f.Watermark || other.Gaps > f.Gaps {
			f.Omission = s3queue.Seen("Give the named collection the same address on every replica",
				"%s and %s do not list the same objects", b.job.Tables[0].Host, b.job.Tables[i].Host)
		}
	}
	if err != nil {
		return err
	}
	b.report.Frontier = protocol.Frontier(f)
	b.notef(nil, "the greatest key read is %q, and %d listed keys under it are neither read nor failed",
		f.Watermark, f.Gaps)
	return nil
}

// sources is survey.Cluster.Sources for tables that may be detached.
func (b *bulk) sources(ctx context.Context, format string) (sources []bucket.Source, err error) {
	for i := range b.observed.Tables {
		objects, err := b.objects(ctx, i, format)
		if err != nil {
			return nil, err
		}
		sources = append(sources, objects)
		if objects.Statement().Collection() == "" {
			break
		}
	}
	return sources, nil
}

// objects lists those of one of the job's tables.
func (b *bulk) objects(ctx context.Context, table int, format string) (survey.Objects, error) {
	address := b.observed.Tables[table].On.Address
	revealed, err := b.replicas.reveal(ctx, table, address)
	if err != nil {
		return survey.Objects{}, err
	}
	return b.cluster.servers.Source(address, revealed, format), nil
}

func (b *bulk) countWatermarks(ctx context.Context, watermark string) error {
	q, err := tree.Open(b.sides[protocol.Target].Tree, b.observed.Target.RawMetadata)
	if err != nil {
		return err
	}
	watermarks, err := q.Watermarks(ctx)
	for _, n := range watermarks {
		if file, _ := s3queue.ParseFile(n.Data); file.Key == watermark {
			b.report.Watermarks++
		}
	}
	return err
}
