package lag

import (
	"context"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/diagnosis/latency"
	"github.com/keepermig/keepermig/s3queue"
)

// look is a snapshot of everything that is cheap to ask of the servers and of Keeper. It lists no bucket.
type look struct {
	survey   s3queue.Survey
	subjects []Subject
	// servers holds what each replica shows, by its address.
	servers map[string]server
}

// server is what one replica shows of its queues' work.
type server struct {
	at          time.Time
	hasOneQueue bool
	activities  map[tableID]clickhouse.Activity
	// running holds, by a table's UUID, how long its oldest task has been executing.
	running    map[string]time.Duration
	showsTasks bool
	counters   map[clickhouse.Metric]float64
}

// mayHold reports whether the table's current poll has been running for long enough to have made the claim.
func (s server) mayHold(m Member, claim s3queue.Claim) bool {
	const skew = 30 * time.Second // between Keeper's clock and ours
	return s.running[m.UUID] > 0 && s.running[m.UUID] >= s.at.Sub(claim.Since)-skew
}

type tableID struct{ uuid, name string }

func idOf(t s3queue.Table) tableID { return tableID{t.UUID, t.FullName()} }

func (f *Finder) look(ctx context.Context) (l look, err error) {
	if l.survey, l.subjects, err = f.Find(ctx); err != nil {
		return l, err
	}
	l.servers = map[string]server{}
	for _, r := range l.survey.Replicas {
		var tables []s3queue.Table
		for _, s := range l.subjects {
			tables = append(tables, slices.DeleteFunc(s.Listers(), func(t s3queue.Table) bool {
				return t.Address != r.Address
			})...)
		}
		if len(tables) == 0 {
			continue
		}
		s, err := askServer(ctx, f.Cluster.Replica(r.Address), tables)
		if err != nil {
			return l, err
		}
		s.hasOneQueue = len(r.Tables) == 1
		l.servers[r.Address] = s
	}
	return l, nil
}

// askServer asks one replica what its queues are doing. It skips a system table that the server lacks or may not show.
func askServer(ctx context.Context, r *clickhouse.Replica, tables []s3queue.Table) (server, error) {
	s := server{activities: map[tableID]clickhouse.Activity{}, running: map[string]time.Duration{}}
	var uuids []string
	for _, t := range tables {
		uuids = append(uuids, t.UUID)
	}
	tasks, err := r.Tasks(ctx, uuids...)
	s.at, s.showsTasks = time.Now(), err == nil
	if err != nil && !clickhouse.Rejected(err) {
		return s, err
	}
	for _, task := range tasks {
		if task.Executing {
			s.running[task.TableUUID] = max(s.running[task.TableUUID], task.Elapsed, time.Millisecond)
		}
	}
	if !s.showsTasks {
		if s.running, err = runningByOpenFiles(ctx, r, tables); err != nil && !clickhouse.Rejected(err) {
			return s, err
		}
		s.showsTasks = err == nil
	}
	if s.counters, err = r.Counters(ctx); err != nil && !clickhouse.Rejected(err) {
		return s, err
	}
	activities, err := r.Activities(ctx, tables)
	if err != nil {
		return s, err
	}
	for i, t := range tables {
		s.activities[idOf(t)] = activities[i]
	}
	return s, nil
}

// runningByOpenFiles estimates how long each table's poll has been running, from the files that it has open. It misses
// a poll that is still listing the bucket, since that poll has claimed no file yet.
func runningByOpenFiles(
	ctx context.Context, r *clickhouse.Replica, tables []s3queue.Table,
) (running map[string]time.Duration, err error) {
	running = map[string]time.Duration{}
	byEngine := map[string]map[s3queue.Location]time.Duration{}
	for _, t := range tables {
		if byEngine[t.Engine] == nil {
			if byEngine[t.Engine], err = r.OpenFor(ctx, t.Engine); err != nil {
				return running, err
			}
		}
		running[t.UUID] = byEngine[t.Engine][t.Location]
	}
	return running, nil
}

// find returns a subject as it is at this look. A cutover may have given it another tree.
func (l look) find(earlier Subject) (Subject, bool) {
	for _, s := range l.subjects {
		if s.Name == earlier.Name && slices.ContainsFunc(s.Members, func(m Member) bool {
			return m.Address == earlier.Members[0].Address
		}) {
			return s, true
		}
	}
	return earlier, false
}

func (l look) workOf(s Subject) (w work) {
	for _, m := range s.Members {
		w.add(l.servers[m.Address].activities[idOf(m.Table)])
	}
	return w
}

// keeperWait returns how long a queue's servers waited for Keeper between two looks. It covers all the requests of
// those servers, from any table and to any Keeper.
func keeperWait(first, second look, s Subject) (span latency.Span) {
	for _, m := range s.readers() {
		before, after := first.servers[m.Address], second.servers[m.Address]
		if before.counters == nil || after.counters == nil {
			continue
		}
		rise := func(event clickhouse.Metric) float64 {
			return max(0, after.counters[clickhouse.EventPrefix+event]-before.counters[clickhouse.EventPrefix+event])
		}
		span.Seconds += after.at.Sub(before.at).Seconds()
		span.Requests += rise("ZooKeeperTransactions")
		span.WaitMicros += rise("ZooKeeperWaitMicroseconds")
		span.Listed += rise("ObjectStorageQueueListedFiles")
		span.Polls += max(1, rise("ObjectStorageQueueInsertIterations"))
	}
	return span
}

// keeperSilent reports whether each of a queue's servers had requests in flight at both looks, and got no answer
// between them.
func keeperSilent(first, second look, s Subject) bool {
	const inFlight, waited = clickhouse.GaugePrefix + "ZooKeeperRequest",
		clickhouse.EventPrefix + "ZooKeeperWaitMicroseconds"
	readers := s.readers()
	return len(readers) > 0 && !slices.ContainsFunc(readers, func(m Member) bool {
		before, after := first.servers[m.Address], second.servers[m.Address]
		return !after.at.After(before.at) || before.counters[inFlight] == 0 || after.counters[inFlight] == 0 ||
			after.counters[waited] != before.counters[waited]
	})
}
