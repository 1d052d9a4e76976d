package vet

import (
	"context"
	"fmt"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// unrecordedReads notes files whose rows an ordered table has inserted although no watermark covers them. A server up
// to 25.8 leaves such files when their batch ends in one that fails. Only its cache then keeps it from reading them
// again, and a stop empties that cache.
func (v *vetting) unrecordedReads(ctx context.Context, t *s3queue.Table) (err error) {
	q := v.survey.Queue(t.Location)
	if q.Mode != s3queue.Ordered || !q.Open || !q.Metadata.KeepsObjects() || t.Traits.KeepsCache {
		return nil
	}
	if v.lastInserted[t.Engine] == nil {
		if v.lastInserted[t.Engine], err = v.replica.LastInserted(ctx, t.Engine); err != nil {
			return err
		}
	}
	unrecorded, err := v.cluster.StaleCaches(ctx, q,
		map[string][]string{t.Address: v.lastInserted[t.Engine][t.Location]})
	for _, files := range unrecorded {
		t.Obstacles = append(t.Obstacles, s3queue.Obstacle{
			Cause: fmt.Sprintf("%s on %s has inserted the rows of %s of which Keeper has no record: %s. "+
				"Only its cache keeps it from reading them again, and stopping the queue would empty that cache",
				t.FullName(), t.Host, text.Count(len(files.Keys), "file"), text.Some(files.Keys, 5)),
			Remedy: "Wait until the queue has read later files, which moves its watermarks past these. " +
				"Or, if the objects are still in the bucket, delete their rows, " +
				"then DETACH and ATTACH the table, which reads them again",
		})
	}
	return err
}
