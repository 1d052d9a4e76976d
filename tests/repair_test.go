package tests

import (
	"errors"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/diagnosis/verify"
	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

// withHoles is a queue that has lost the whole of one file and parts of two, and goes on reading.
func (o *operator) withHoles(spec lab.QueueSpec, statements ...string) *queue {
	o.Helper()
	q := o.queue(spec)
	q.builds(statements...)
	q.feed(6)
	q.loses(1, "1")
	q.loses(3, "row > 0")
	q.loses(5, "row = 1")
	return q
}

var rollUp = []string{
	"CREATE TABLE $db.counts (file String, rows UInt64) ENGINE = SummingMergeTree ORDER BY file",
	"CREATE MATERIALIZED VIEW $db.counter TO $db.counts AS SELECT file, count() AS rows FROM $rows GROUP BY file",
}

// Each run is killed a little further on than the one before, and starts with no journal.
func TestRepairKilledAtEachStep(t *testing.T) {
	t.Parallel()
	inserts := []string{"do:find-rows", "before:insert", "sql:INSERT", "sending:INSERT"}
	for downstream, points := range map[string][]string{
		"feed": slices.Concat(inserts, []string{"second INSERT", "after:insert", "before:confirm", "after:confirm"}),
		"skip": {"sql:CREATE", "sql:INSERT", "second INSERT", "sql:ALTER", "after ALTER", "before:confirm"},
	} {
		t.Run(downstream, func(t *testing.T) {
			o := onShared(t)
			q := o.withHoles(lab.QueueSpec{}, rollUp...)
			o.fails(3, "--downstream skip", q.planOf("repair")...)
			o.contains(o.ok(q.planOf("repair", "--downstream", downstream)...), "6 missing rows of 3 files")
			o.contains(o.ok("apply", planFile, "--dry-run"), "INSERT INTO")
			stopWriter := q.StartWriter(300 * time.Millisecond)
			for _, point := range points {
				switch run := o.elsewhere(); point {
				case "second INSERT":
					run.stopAt("sql:INSERT", applyPlan...).next().kill()
				case "after ALTER":
					run.stopAt("sql:ALTER,after:insert", applyPlan...).next().kill()
				default:
					run.stopAt(point, applyPlan...).kill()
				}
			}
			o.ok(applyPlan...)
			o.contains(o.elsewhere().ok(applyPlan...), "0 rows inserted")
			o.fails(3, "never deletes rows", rollback...)
			noError(t, stopWriter())
			q.exact()
			// These rows were deleted, so the roll-up had them already.
			q.hasTotal("SELECT sum(rows) FROM $db.counts",
				q.total("SELECT count() FROM $rows")+map[string]int{"feed": 6}[downstream])
			q.hasTotal("SELECT count() FROM system.tables WHERE database = '$db' AND name LIKE 'keepermig%'", 0)
		})
	}
}

func TestRepairWaitsForAnInsertThatOutlivesItsRun(t *testing.T) {
	o := onShared(t)
	q := o.withHoles(lab.QueueSpec{})
	q.run("CREATE MATERIALIZED VIEW $db.slow ENGINE = Memory AS SELECT row FROM $rows WHERE sleep(2) = 0")
	o.ok(q.planOf("repair", "--downstream", "feed", "--match", path.Base(q.Key(1)))...)
	o.ok("plan", "repair", "--table", q.Name(), "--downstream", "feed", "-o", "second.json")

	first := o.stopAt("sending:INSERT", applyPlan...)
	o.fails(3, "is running keepermig on", "apply", "second.json", "--yes")
	first.kill()

	first = o.start("", applyPlan...)
	o.eventually(func() error {
		return wantSome(q.total("SELECT count() FROM system.processes WHERE query_kind = 'Insert' AND query LIKE " +
			"'%$db%'"))
	})
	first.kill()
	o.ok("apply", "second.json", "--yes")
	o.ok(applyPlan...)
	q.hasTotal("SELECT count() FROM $db.slow", 6)
	q.verifies(states{})
	q.hasTotal("SELECT count() FROM $rows", 18)
}

func TestNoOtherPlanRunsBesideARepair(t *testing.T) {
	o := onShared(t)
	q := o.withHoles(lab.QueueSpec{})
	o.ok("plan", "replay", "--table", q.Name(), "--match", path.Base(q.Key(1)), "-o", "replay.json")
	o.ok(q.planOf("repair")...)
	p := o.stopAt("before:insert", applyPlan...)
	o.fails(3, "is running keepermig on", "apply", "replay.json", "--yes")
	p.kill()

	// The replay takes the file from the tree, so the queue may read it, and the repair must leave it.
	o.ok("apply", "replay.json", "--yes")
	q.awaitRead()
	o.ok(applyPlan...)
	q.exact()
}

func TestRepairRefusesWhatHasChangedSinceItsPlan(t *testing.T) {
	o := onShared(t)
	q := o.withHoles(lab.QueueSpec{})
	o.ok(q.planOf("repair")...)
	nextSecond()
	noError(t, q.Put(q.Key(1), 9))
	o.fails(5, "overwritten or removed", applyPlan...)
	q.hasTotal("SELECT count() FROM $rows", 15)
	q.run("ALTER TABLE $view MODIFY QUERY SELECT file, row + 1 AS row FROM $queue")
	o.fails(3, "the plan is stale", applyPlan...)
	q.hasTotal("SELECT count() FROM $rows", 15)
}

func TestRepairLeavesAFileThatTheTreeWillForget(t *testing.T) {
	o := onShared(t)
	q := o.withHoles(lab.QueueSpec{Settings: settings{"tracked_file_ttl_sec": "3600"}})
	o.fails(3, "read it again", q.planOf("repair")...)
}

// system.replicas shows a replication log of one entry as it shows an empty one.
func TestRealServerRowsThatAReplicaHasNotHeardOfAreNotMissing(t *testing.T) {
	o := onOwn(t, lab.Options{Engine: lab.Engine258})
	q := o.queue(lab.QueueSpec{})
	behind := q.Replicas[0]
	q.builds("CREATE TABLE $db.shared (file String, row UInt32) "+
		"ENGINE = ReplicatedMergeTree('/tables/$db/shared', '{replica}') ORDER BY file",
		"CREATE MATERIALIZED VIEW $db.to_shared TO $db.shared AS SELECT file, row FROM $queue")
	o.sql(behind, q.expand("SYSTEM STOP PULLING REPLICATION LOG $db.shared"), q.expand("DETACH TABLE $queue SYNC"))
	noError(t, q.Write(1, 3))
	o.eventually(func() error {
		if !o.exists("default", q.Path+"/processed/"+s3queue.NodeName(q.Key(1))) {
			return errors.New("the file has not been read")
		}
		return nil
	})
	o.sql(behind, q.expand("ATTACH TABLE $queue"))
	q.blames(q.Key(1), verify.Unknown, "not yet fetched", "--view", q.Database+".to_shared")
	o.sql(behind, q.expand("SYSTEM START PULLING REPLICATION LOG $db.shared"))
	q.verifies(states{})
}

// The servers before 26.3 can share a ReplicatedMergeTree, and have a cluster.
func TestRealServerRepairsReplicatedAndDistributedTargets(t *testing.T) {
	o := onOwn(t, lab.Options{Engine: lab.Engine258})
	q := o.queue(lab.QueueSpec{})
	const columns = " (file String, row UInt32) ENGINE = "
	q.builds(
		"CREATE TABLE $db.shared"+columns+"ReplicatedMergeTree('/tables/$db/shared', '{replica}') ORDER BY file",
		"CREATE TABLE $db.shard"+columns+"MergeTree PARTITION BY row % 2 ORDER BY file",
		"CREATE TABLE $db.spread"+columns+"Distributed('"+lab.ShardedClusterName+"', '$db', 'shard', row)",
		"CREATE TABLE $db.kept"+columns+"MergeTree ORDER BY file",
		"CREATE TABLE $db.buffer"+columns+"Buffer('$db', 'kept', 1, 1000, 1000, 1000, 1000, 1000000, 1000000)",
		"CREATE MATERIALIZED VIEW $db.of_shared ENGINE = Memory AS SELECT row FROM $db.shared",
		"CREATE MATERIALIZED VIEW $db.of_shard ENGINE = Memory AS SELECT row FROM $db.shard",
		"CREATE MATERIALIZED VIEW $db.to_shared TO $db.shared AS SELECT file, row FROM $queue",
		"CREATE MATERIALIZED VIEW $db.to_spread TO $db.spread AS SELECT file, row FROM $queue",
		"CREATE MATERIALIZED VIEW $db.to_buffer TO $db.buffer AS SELECT file, row FROM $queue",
		"SYSTEM STOP DISTRIBUTED SENDS $db.spread")
	o.sql(q.Replicas[0], q.expand("SYSTEM STOP FETCHES $db.shared"))
	for q.feed(2); o.value(q.Replicas[1], q.expand("SELECT count() FROM $rows")) == "0"; {
		q.feed(2)
	}
	for view, reason := range map[string]string{"to_shared": "not yet fetched", "to_spread": "Distributed table",
		"to_buffer": "Buffer table"} {
		f := q.verified("--view", q.Database+"."+view).Files[0]
		o.contains(string(f.State)+": "+f.Cause, "unknown", reason)
	}
	q.run("SYSTEM START DISTRIBUTED SENDS $db.spread", "SYSTEM FLUSH DISTRIBUTED $db.spread",
		"OPTIMIZE TABLE $db.buffer",
		"SYSTEM START FETCHES $db.shared")
	q.verifies(states{})
	(&queue{Queue: q.Queue, o: o.only(q.Replicas[0])}).verifies(states{}, "--view", q.Database+".to_shared")

	rows := q.total("SELECT count() FROM $rows")
	for round, downstream := range []string{"skip", "skip", "feed"} {
		for _, table := range []string{"shared", "shard", "kept"} {
			q.deletes("$db."+table, "file = "+ddl.String(q.Key(1)))
		}
		q.repairs("--downstream", downstream)
		q.run("SYSTEM SYNC REPLICA $db.shared")
		q.hasTotal("SELECT count() FROM $db.shared", 2*rows)
		q.hasTotal("SELECT count() FROM $db.shard", rows)
		q.hasTotal("SELECT uniqExact(row % 2) FROM $db.shard", 2)
		q.hasTotal("SELECT count() FROM $db.kept", rows)
		q.hasTotal("SELECT count() FROM $db.of_shared", rows+round/2*3)
		q.hasTotal("SELECT count() FROM $db.of_shard", rows+round/2*3)
	}

	q.deletes("$db.shared", "file = "+ddl.String(q.Key(1)))
	q.run("CREATE ROW POLICY hides ON $db.shared USING row > 0 TO " + lab.Operator)
	o.contains(fileIn(q.verified("--view", q.Database+".to_shared"), q.Key(2)).Cause, "row policy")
	q.Replicas[1].Kill()
	o.contains(fileIn(q.verified("--view", q.Database+".to_spread"), q.Key(2)).Cause, "did not answer")
}

// The missing rows take several statements, and more than one look.
func TestRepairOfALargeFileThatLacksEveryOtherRow(t *testing.T) {
	o := onShared(t)
	q := o.queue(lab.QueueSpec{})
	noError(t, q.Write(1, 2_200_000))
	q.awaitRead()
	q.loses(1, "row % 2 = 0")
	o.contains(q.repairs(), "1,100,000 rows inserted")
	q.exact()
}
