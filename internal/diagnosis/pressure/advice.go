package pressure

import (
	"slices"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// options returns the advice. It advises on polling whatever the verdict is, since needless load also slows Keeper's
// other clients.
func options(d Diagnosis, keepers []string) []Option {
	const mostAdvised = 3
	all := []Option{}
	for _, q := range d.Queues {
		if q.polling != nil && len(all) < mostAdvised {
			all = append(all, *q.polling)
		}
	}
	if d.Verdict != KeeperPressure || len(d.Queues) == 0 {
		return all
	}
	return append(all, waysOut(d, keepers)...)
}

// waysOut lays out the three ways out of Keeper pressure, for the heaviest queue.
func waysOut(d Diagnosis, keepers []string) []Option {
	top, move := d.Queues[0], "keepermig plan migrate --help"
	table := "--table " + text.Shell(top.Queue)
	tree := d.Survey.Queue(top.Location)
	if i := slices.IndexFunc(keepers, func(name string) bool {
		return name != top.Keeper && name != s3queue.DefaultKeeper
	}); i >= 0 {
		move = "keepermig plan migrate " + table + " --to " + text.Shell(keepers[i]) + " -o move.json"
	}
	tune := Option{
		Name:     "tune",
		Action:   "Remove stale state, and commit more files at a time (max_processed_files_before_commit).",
		Price:    "It is cheap, but helps only if there is stale state or the commits are small.",
		Commands: []string{"keepermig plan clean " + table + " -o clean.json"},
	}
	if tree.Tables[0].Declared.Mode == s3queue.Unordered && !tree.KeepsCache() {
		tune.Action += " Forget objects that have left the bucket, or convert to ordered mode, " +
			"which keeps no znode for each file."
		tune.Price += " Ordered mode never reads a key that arrives out of order. " +
			"Do not lower tracked_files_limit: objects that are still in the bucket would be read again."
		tune.Commands = append(tune.Commands, "keepermig plan clean "+table+" --only departed-files -o shrink.json",
			"keepermig plan migrate "+table+" --to "+text.Shell(top.Keeper)+" --mode ordered -o convert.json")
	}
	own := Option{
		"move", "Give the queue a Keeper of its own, so that it no longer competes with replication.",
		"One more ensemble to run, and ingestion stops for seconds.", []string{move},
	}
	if tree.NoAuxiliary() {
		own.Price, own.Commands = own.Price+" It needs ClickHouse 26.2, or a vendor's build that has this.", []string{}
	}
	return []Option{
		tune,
		{
			"lower concurrency",
			"Lower processing_threads_num, raise polling_min_timeout_ms, or read on fewer replicas.",
			"Peak throughput falls with it, and files wait longer.", []string{},
		},
		own,
	}
}
