package survey

import (
	"cmp"
	"context"
	"math"
	"strconv"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/s3queue"
)

// History is what the servers of a queue's tables remember up to now.
func (c *Cluster) History(ctx context.Context, tables []s3queue.Table) (h *bucket.History, err error) {
	now := make([]time.Time, len(tables))
	h = &bucket.History{Log: func(ctx context.Context, visit func(bucket.Read)) error {
		for i, t := range tables {
			if err := c.Replica(t.Address).LoggedReads(ctx, t, now[i], visit); err != nil {
				return err
			}
		}
		return nil
	}}
	for i, t := range tables {
		if now[i], err = c.Replica(t.Address).Clock(ctx); err != nil {
			return nil, err
		}
		if full := fullBatch(t); i == 0 || full < h.FullBatch {
			h.FullBatch = full
		}
	}
	return h, nil
}

// fullBatch returns the number of files at which a table commits. It returns zero for a table that also commits by
// rows, bytes or time.
func fullBatch(t s3queue.Table) int {
	create, err := ddl.Parse(t.DDL)
	if err != nil {
		return 0
	}
	for _, other := range []string{
		"max_processed_rows_before_commit", "max_processed_bytes_before_commit",
		"max_processing_time_sec_before_commit",
	} {
		if cmp.Or(create.Setting(other), "0") != "0" {
			return 0
		}
	}
	files, _ := strconv.Atoi(cmp.Or(create.Setting("max_processed_files_before_commit"), "100"))
	return cmp.Or(files, math.MaxInt)
}

// LastReads returns a function that asks the tables' servers when they last read some keys.
func (c *Cluster) LastReads(tables []s3queue.Table) tree.LastReads {
	return func(ctx context.Context, keys []string) (map[string]time.Time, error) {
		readAt := map[string]time.Time{}
		for _, t := range tables {
			if err := c.Replica(t.Address).LastReads(ctx, t, keys, func(key string, at time.Time) {
				if at.After(readAt[key]) {
					readAt[key] = at
				}
			}); err != nil {
				return nil, err
			}
		}
		return readAt, nil
	}
}
