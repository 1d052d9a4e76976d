package survey

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/s3queue"
)

// Overwritten returns those of some listed objects that were written after the queue had read them.
func (c *Cluster) Overwritten(
	ctx context.Context, q s3queue.Queue, objects []bucket.Object,
) (found s3queue.Keys, err error) {
	t, err := c.Tree(ctx, q)
	if err != nil {
		return found, err
	}
	readAt, err := t.ReadTimes(ctx, objects)
	for _, o := range objects {
		if o.IsWrittenAfter(readAt[o.Key]) {
			found.Add(o.Key)
		}
	}
	return found, err
}

// moveCollisions finds pairs of keys that the queue would move to the same name. It compares the listed keys, some keys
// that the tree tracks, and the keys that the servers have read in the last day.
func (c *Cluster) moveCollisions(ctx context.Context, q s3queue.Queue, listed []string) (pairs s3queue.Keys, _ error) {
	const mostCompared = 200_000
	create, err := ddl.Parse(q.Tables[0].DDL)
	if err != nil || q.Metadata.AfterProcessing != "move" || !create.DropsFolders() {
		return pairs, nil //nolint:nilerr // a statement that cannot be read has a finding of its own
	}
	first, second := map[string]string{}, map[string]string{}
	add := func(key string) {
		switch moved := create.MovedKey(key); {
		case moved == key: // the finding move-into-glob is about those
		case first[moved] == "" && len(first) < mostCompared:
			first[moved] = key
		case first[moved] != "" && first[moved] != key:
			second[moved] = key
		}
	}
	t, err := c.Tree(ctx, q)
	if err != nil {
		return pairs, err
	}
	tracked, err := t.SomeTracked(ctx, peekSize)
	for _, key := range listed {
		add(key)
	}
	for _, file := range tracked {
		add(file.Key)
	}
	for i := 0; err == nil && i < len(q.Tables); i++ {
		err = c.Replica(q.Tables[i].Address).ReadsSince(ctx, q.Tables[i], time.Now().Add(-clickhouse.Remembered),
			func(key string, _ time.Time) { add(key) })
	}
	for _, moved := range slices.Sorted(maps.Keys(second)) {
		pairs.Add(min(first[moved], second[moved]) + " and " + max(first[moved], second[moved]))
	}
	return pairs, err
}
