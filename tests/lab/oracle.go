package lab

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Tally is the oracle's count, summed over replicas and views. The targets
// are plain MergeTree tables, which never deduplicate.
type Tally struct {
	Expected, Duplicate, Lost int
	// Stalled counts the replicas that took none of the files offered to them.
	Stalled int
}

// Exact reports whether every row arrived exactly once, and no replica has stalled.
func (t Tally) Exact() bool { return t.Duplicate == 0 && t.Lost == 0 && t.Stalled == 0 }

func (t Tally) String() string {
	counts := fmt.Sprintf("%d rows written, %d duplicate, %d lost", t.Expected, t.Duplicate, t.Lost)
	if t.Stalled > 0 {
		counts += fmt.Sprintf(", and %d of the replicas read nothing", t.Stalled)
	}
	return counts
}

// span is a run of consecutive rows of one file that each arrived the same number of times.
type span struct{ first, last, times int }

// Count compares what has arrived so far with what was written.
func (q *Queue) Count(ctx context.Context) (Tally, error) {
	var tally Tally
	for _, shard := range q.shards() {
		for v := range q.Views {
			arrived, err := q.arrived(ctx, shard, v)
			if err != nil {
				return tally, err
			}
			q.compare(&tally, arrived)
		}
	}
	return tally, nil
}

func (q *Queue) compare(tally *Tally, arrived map[string][]span) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for key, rows := range q.written {
		tally.add(rows, arrived[key])
		delete(arrived, key)
	}
	for _, spans := range arrived {
		tally.add(0, spans)
	}
}

func (t *Tally) add(rows int, spans []span) {
	t.Expected += rows
	size := rows
	for _, s := range spans {
		size = max(size, s.last+1)
	}
	times := make([]int32, size)
	for _, s := range spans {
		for row := s.first; row <= s.last; row++ {
			times[row] += int32(s.times)
		}
	}
	for row, n := range times {
		switch {
		case row >= rows:
			t.Duplicate += int(n)
		case n == 0:
			t.Lost++
		default:
			t.Duplicate += int(n) - 1
		}
	}
}

// arrived asks for spans, so that a file of millions of rows is a short reply.
func (q *Queue) arrived(ctx context.Context, shard []*Replica, view int) (map[string][]span, error) {
	arrived := map[string][]span{}
	for _, r := range shard {
		rows, err := r.Query(ctx, `SELECT file, min(r), max(r), n FROM (
			SELECT file, n, arraySort(groupArray(row)) AS rs FROM (SELECT file, row, count() AS n FROM `+q.target(view)+
			` GROUP BY file, row) GROUP BY file, n
		) ARRAY JOIN rs AS r, arrayEnumerate(rs) AS i GROUP BY file, n, toInt64(r) - i`)
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			var s span
			if _, err := fmt.Sscan(strings.Join(row[1:], " "), &s.first, &s.last, &s.times); err != nil {
				return nil, err
			}
			arrived[row[0]] = append(arrived[row[0]], s)
		}
	}
	return arrived, nil
}

// Rows is the number of rows in the first view's targets.
func (q *Queue) Rows(ctx context.Context) (int, error) {
	counts, err := q.rowsByReplica(ctx)
	total := 0
	for _, n := range counts {
		total += n
	}
	return total, err
}

func (q *Queue) rowsByReplica(ctx context.Context) ([]int, error) {
	counts := make([]int, len(q.Replicas))
	for i, r := range q.Replicas {
		text, err := r.Value(ctx, "SELECT count() FROM "+q.target(0))
		if err != nil {
			return nil, err
		}
		counts[i], _ = strconv.Atoi(text)
	}
	return counts, nil
}

// Stalled offers files until every replica has read one, and counts the replicas
// that have not within patience. A sum would hide one behind another.
func (q *Queue) Stalled(ctx context.Context, patience time.Duration) (stalled int, err error) {
	before, err := q.rowsByReplica(ctx)
	if err != nil {
		return 0, err
	}
	for start := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		now, err := q.rowsByReplica(ctx)
		if err != nil {
			return 0, err
		}
		stalled = 0
		for i := range now {
			if now[i] == before[i] {
				stalled++
			}
		}
		if stalled == 0 || time.Since(start) > patience {
			return stalled, nil
		}
		if err := q.Write(1, 1); err != nil {
			return 0, err
		}
	}
}

// Settle waits until nothing is missing, or until no row has arrived for patience.
func (q *Queue) Settle(ctx context.Context, patience time.Duration) (Tally, error) {
	last, moved := -1, time.Now()
	for {
		rows, err := q.Rows(ctx)
		if err != nil {
			return Tally{}, err
		}
		if rows != last {
			last, moved = rows, time.Now()
		}
		if stalled := time.Since(moved) > patience; stalled || rows >= q.expected() {
			if tally, err := q.Count(ctx); err != nil || stalled || tally.Lost == 0 {
				return tally, err
			}
		}
		time.Sleep(200 * time.Millisecond)
	}
}

func (q *Queue) expected() (rows int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, n := range q.written {
		rows += n
	}
	return rows * len(q.shards())
}

// Reload detaches and attaches the queue, which empties the servers' caches.
func (q *Queue) Reload(ctx context.Context) error {
	if q.Replicated {
		return q.Replicas[0].Exec(ctx, "DETACH TABLE "+q.SQLName("")+" PERMANENTLY SYNC", "ATTACH TABLE "+q.SQLName(""))
	}
	for _, r := range q.Replicas {
		if err := r.Exec(ctx, "DETACH TABLE "+q.SQLName("")+" SYNC", "ATTACH TABLE "+q.SQLName("")); err != nil {
			return err
		}
	}
	return nil
}

// Judge is the oracle. It counts, reloads and counts again, because caches
// hide missing znodes. New files after the reload prove that the queue has
// listed the bucket again, so a repeat has had its chance to show.
func (q *Queue) Judge(ctx context.Context) (Tally, error) {
	patience := cmp.Or(q.Patience, 45*time.Second)
	if tally, err := q.Settle(ctx, patience); err != nil || !tally.Exact() {
		return tally, err
	}
	// This comes before the reload, which would start a replica that was left paused.
	stalled, err := q.Stalled(ctx, patience)
	if err != nil {
		return Tally{}, err
	}
	tally, err := q.Settle(ctx, patience)
	tally.Stalled = stalled
	if err != nil || !tally.Exact() {
		return tally, err
	}
	// Rows show before their file is committed, and a DETACH in between repeats them.
	if err := q.AwaitIdle(ctx); err != nil {
		return Tally{}, err
	}
	if err := q.Reload(ctx); err != nil {
		return Tally{}, err
	}
	if err := q.Write(2, 1); err != nil {
		return Tally{}, err
	}
	if tally, err := q.Settle(ctx, patience); err != nil || !tally.Exact() {
		return tally, err
	}
	if err := q.AwaitIdle(ctx); err != nil {
		return Tally{}, err
	}
	return q.Count(ctx)
}

// AwaitIdle waits until every poll that is running has ended, also that of a plan's spare table. On a busy machine
// the tasks of a queue with parallel inserts are seldom at rest all at once.
func (q *Queue) AwaitIdle(ctx context.Context) error {
	start := time.Now()
	for _, r := range q.Replicas {
		if err := Until(ctx, time.Minute, func() error {
			busy, err := r.Value(ctx, q.countOfBusy(r.Engine(), time.Since(start)))
			if err == nil && busy != "0" {
				err = fmt.Errorf("%s is still reading on %s", q.Name(), r.Addr())
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// countOfBusy asks for the polls that have run for at least so long. An older server shows only the files that it
// has open, so there a poll that is still listing is given half a second.
func (q *Queue) countOfBusy(engine Engine, waited time.Duration) string {
	if engine.Before(Engine263) {
		const open = "status = 'Processing' AND rows_processed > 0 AND exception = ''"
		tree := strings.TrimSuffix(q.Path, "/{replica}")
		return fmt.Sprintf("SELECT count() + %t FROM system.s3queue WHERE %s AND match(zookeeper_path, '%s(/|$)')",
			waited < 500*time.Millisecond, open, tree)
	}
	return fmt.Sprintf(`SELECT countIf(executing AND elapsed_ms >= %d) FROM system.background_schedule_pool
		WHERE log_name = 'ObjectStorageQueueStreamingTask'
		AND table_uuid IN (SELECT uuid FROM system.tables
			WHERE database = unhex('%x') AND (name = unhex('%x') OR startsWith(name, unhex('%x'))))`,
		waited.Milliseconds(), q.Database, q.Table, q.Table+"_keepermig_")
}
