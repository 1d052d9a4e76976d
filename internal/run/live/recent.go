package live

import (
	"context"
	"sync"
	"time"

	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/s3queue"
)

// recent gathers the files that the servers have read since a copy was last compared
// whole. Their caches say which, but only until the tables are detached. It is a
// hint: one that is short costs a listing, and no row.
type recent struct {
	mu sync.Mutex
	// since is when that comparison began, or zero if there was none.
	since time.Time
	names []string
}

func (r *recent) reset(since time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.since, r.names = since, nil
}

func (r *recent) gather(ctx context.Context, server *clickhouse.Replica, engine string, at s3queue.Location) {
	r.mu.Lock()
	since := r.since
	r.mu.Unlock()
	if since.IsZero() {
		return
	}
	_ = server.ReadWithin(ctx, engine, at, time.Since(since), func(key string) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.names = append(r.names, s3queue.NodeName(key))
	})
}
