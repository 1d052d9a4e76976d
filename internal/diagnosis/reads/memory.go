package reads

import (
	"cmp"
	"context"
	"hash/maphash"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/keyset"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/diagnosis/lag"
)

// memory is what all of a queue's servers remember, in their logs and their caches. A cache also lists the files that
// its table could not claim. Those entries have no rows, and do not count as reads.
type memory struct {
	seed maphash.Seed
	// reads are sorted by their keys, and then the latest first.
	reads []read
	// troubled holds the files on which a try did not succeed. begun holds those of them of which some rows were read.
	troubled, begun *keyset.Set
	// since is the time from which on every server remembers every read. It is zero if there is none.
	since time.Time
}

// read is the hash of a key, and the Unix time at which the read ended.
type read struct {
	key uint64
	at  int64
}

// recall asks each server which files it has read. If forCoverage is set, it also finds out how far back the servers
// remember.
func recall(ctx context.Context, cluster *survey.Cluster, queue lag.Subject, forCoverage bool) (memory, error) {
	m := memory{seed: maphash.MakeSeed(), troubled: &keyset.Set{}, begun: &keyset.Set{}}
	forCoverage = forCoverage && len(queue.Unasked) == 0 && len(queue.Listers()) == len(queue.Members)
	for _, member := range queue.Members {
		if member.DDL == "" {
			continue
		}
		if err := m.ask(ctx, cluster, member, forCoverage); err != nil {
			return m, err
		}
	}
	slices.SortFunc(m.reads, func(a, b read) int { return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(b.at, a.at)) })
	return m, nil
}

func (m *memory) ask(ctx context.Context, cluster *survey.Cluster, t lag.Member, forCoverage bool) error {
	server := cluster.Replica(t.Address)
	// A DETACH empties the cache, so the latest reads may exist only in the log's buffer. The log must be written
	// first.
	if !forCoverage {
		server.FlushLogs(ctx)
	} else if err := server.AwaitLogs(ctx); err != nil {
		return err
	}
	if err := server.ReadsSince(ctx, t.Table, time.Time{}, func(key string, at time.Time) {
		m.reads = append(m.reads, read{maphash.String(m.seed, key), at.Unix()})
	}); err != nil {
		return err
	}
	if err := server.Troubles(ctx, t.Table, func(key string, hasRows bool) {
		if m.troubled.Add(key); hasRows {
			m.begun.Add(key)
		}
	}); err != nil || !forCoverage {
		return err
	}
	since, err := server.RemembersSince(ctx, t.Table)
	// An earlier table's reads may be logged under another name, so the log counts as complete only from the time at
	// which this table was last created or altered.
	table, errTable := server.Relation(ctx, t.FullName())
	m.since = slices.MaxFunc([]time.Time{m.since, since, table.Changed}, time.Time.Compare)
	return cmp.Or(err, errTable)
}

func (m *memory) lastRead(key string) (at time.Time, found bool) {
	i, found := slices.BinarySearchFunc(m.reads, maphash.String(m.seed, key), func(r read, key uint64) int {
		return cmp.Compare(r.key, key)
	})
	if !found {
		return at, false
	}
	return time.Unix(m.reads[i].at, 0), true
}

// covers reports whether every server remembers all the time since the object arrived.
func (m *memory) covers(o bucket.Object) bool {
	return !m.since.IsZero() && !o.Modified.Before(m.since)
}
