package pressure

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/keepermig/keepermig/internal/text"
	"github.com/keepermig/keepermig/s3queue"
)

// rank orders the queues by an estimate of their requests. A file costs a claim,
// a commit and a look by each replica; a replica's clean-up reads every tracked
// node about once a minute if there is a TTL, or once the limit is reached.
func rank(s s3queue.Survey, replicated map[string]int64) []Load {
	const perFile, cleanupsPerHour = 3, 60
	loads := []Load{}
	for _, q := range s.Queues {
		// A table that is parked behind a fence asks nothing.
		if len(q.Tables) == 0 || (q.Exists && !q.Open) {
			continue
		}
		replicas := int64(max(len(q.Tables), len(q.Entries())))
		requests := int64(q.FilesPerHour()) * (perFile + replicas)
		if q.Mode == s3queue.Unordered && (q.Metadata.TTLSeconds > 0 || (q.Limit > 0 && q.Processed >= q.Limit)) {
			requests += q.Processed * cleanupsPerHour * replicas
		}
		loads = append(loads, Load{q.Tables[0].FullName(), q.Location, q.Znodes, requests, amplifiers(q, replicas, replicated[q.Keeper])})
	}
	slices.SortStableFunc(loads, func(a, b Load) int { return cmp.Compare(b.RequestsPerHour+b.Znodes, a.RequestsPerHour+a.Znodes) })
	return loads
}

func amplifiers(q s3queue.Queue, replicas, replicatedTables int64) []string {
	const largeLimit, manyThreads = 100_000, 8
	t, out := q.Tables[0], []string{}
	add := func(applies bool, format string, args ...any) {
		if applies {
			out = append(out, fmt.Sprintf(format, args...))
		}
	}
	unordered := t.Declared.Mode == s3queue.Unordered
	add(unordered, "unordered mode keeps a znode for each file")
	add(unordered && t.Declared.Limit >= largeLimit, "tracked_files_limit is %s", text.Number(t.Declared.Limit))
	add(unordered && t.Declared.Limit == 0, "tracked files have no limit")
	add(replicas > 1, "%d replicas compete for each file", replicas)
	add(t.Threads >= manyThreads, "%d threads on each replica", t.Threads)
	add(q.AllStale().Nodes > 0, "%s are stale", text.Count(q.AllStale().Nodes, "znode"))
	add(replicatedTables > 0, "it shares Keeper %s with %s", q.Keeper, text.Count(replicatedTables, "replicated table"))
	return out
}

// options lays out the three ways out, for the heaviest queue.
func options(d Diagnosis, keepers []string) []Option {
	if d.Verdict != KeeperPressure || len(d.Queues) == 0 {
		return []Option{}
	}
	top, target := d.Queues[0], "AUX"
	if i := slices.IndexFunc(keepers, func(name string) bool { return name != top.Keeper && name != s3queue.DefaultKeeper }); i >= 0 {
		target = text.Shell(keepers[i])
	}
	table := "--table " + text.Shell(top.Queue)
	tune := Option{
		Name: "tune", Action: "Remove stale state, and commit more files at a time (max_processed_files_before_commit).",
		Price: "It is cheap, but gains only as much as there is waste.", Commands: []string{"keepermig plan clean " + table + " -o clean.json"},
	}
	if d.Survey.Queue(top.Location).Tables[0].Declared.Mode == s3queue.Unordered {
		tune.Action += " Forget objects that have left the bucket, or convert to ordered mode, which keeps no znode for each file."
		tune.Price += " Ordered mode never reads a key that arrives out of order. Do not lower tracked_files_limit: kept objects would be read again."
		tune.Commands = append(tune.Commands, "keepermig plan clean "+table+" --only departed-files -o shrink.json",
			"keepermig plan migrate "+table+" --to "+text.Shell(top.Keeper)+" --mode ordered -o convert.json")
	}
	return []Option{
		tune,
		{
			"lower concurrency", "Lower processing_threads_num, raise polling_min_timeout_ms, or read on fewer replicas.",
			"Peak throughput falls with it, and files wait longer.", []string{},
		},
		{
			"move", "Give the queue a Keeper of its own, so that it no longer competes with replication.",
			"One more ensemble to run, and ingestion stops for seconds.", []string{"keepermig plan migrate " + table + " --to " + target + " -o move.json"},
		},
	}
}
