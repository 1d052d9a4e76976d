package tests

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"slices"
	"testing"

	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

// These tests are about queues whose tree is lost. Among them are the recipes of docs/recovering.md.

func TestRebuildKilledAtEachStep(t *testing.T) {
	t.Parallel()
	for name, spec := range map[string]lab.QueueSpec{
		"Atomic": {}, "Replicated ordered": {Replicated: true, Settings: ordered},
	} {
		t.Run(name, func(t *testing.T) {
			o := onShared(t)
			q := o.idle(spec)
			q.losesTree()
			noError(t, q.Write(5, 3))
			o.fails(4, "do not restart", "inspect", "--table", q.Name(), "--fail-on", "error")
			o.contains(o.ok(q.planOf("rebuild")...), "10 files already read, 5 not yet read")
			o.ok("apply", planFile, "--dry-run")
			o.killsAt([]string{
				"do:load-backup", "do:pause-built", "after:restore", "after:drain", "after:detach", "after:backup",
				"after:mark", "after:fence", "after:open", "sql:ATTACH",
			}, applyPlan...)
			o.ok(applyPlan...)
			q.exact()
			q.livesOn("default", "aux")
			o.contains(o.ok(applyPlan...), "nothing to do")
			o.fails(3, "never overwrites a live tree", q.planOf("rebuild", "-o", "again.json")...)
		})
	}
}

// forgetsReads leaves the servers with no log and no cache of what the queue has read.
func (q *queue) forgetsReads() {
	q.o.Helper()
	noError(q.o.T, q.Reload(q.o.Context()))
	if q.flushLogs(); q.o.hasUsers() {
		nextSecond()
		q.run("TRUNCATE TABLE system.s3queue_log")
	}
}

func TestRebuildGoesByRowsAndElseAsks(t *testing.T) {
	o := onOwn(t, lab.Options{})
	plain := o.idle(lab.QueueSpec{Settings: settings{"tracked_files_limit": "12"}})
	summed := o.queue(lab.QueueSpec{})
	summed.builds("DROP TABLE $view SYNC",
		"CREATE TABLE $db.total (n UInt64) ENGINE = SummingMergeTree ORDER BY tuple()",
		"CREATE MATERIALIZED VIEW $db.sum TO $db.total AS SELECT count() AS n FROM $queue")
	noError(t, summed.Write(4, 3))
	summed.awaitRead()
	gapped := o.idle(lab.QueueSpec{Settings: ordered})
	gapped.loses(1, "1")
	for _, q := range []*queue{plain, summed, gapped} {
		q.forgetsReads()
	}
	for _, q := range []*queue{plain, summed, gapped} {
		q.losesTree()
	}

	noError(t, plain.Write(1, 3))
	o.contains(plain.applies("rebuild"), "10 files already read (10 by their rows alone), 1 not yet read")
	plain.feed(0)

	summed.refuses("whether "+summed.Name()+" has read 4 files", summed.planOf("rebuild")...)
	o.contains(summed.applies("rebuild", "--unknown", "skip"), "4 unknown and marked as read")
	noError(t, summed.Write(1, 3))
	summed.awaitRead()
	summed.hasTotal("SELECT sum(n) FROM $db.total", 15)

	gapped.refuses(gapped.Key(1), gapped.planOf("rebuild")...)
}

func TestRebuildDoesNotTakeTheRowsOfAnObjectThatIsGoneForAnothers(t *testing.T) {
	o := onShared(t)
	q, _ := o.lone(lab.QueueSpec{Settings: settings{"after_processing": "'delete'"}})
	q.losesTree()
	twin := fmt.Sprintf("%[1]s,0\n%[1]s,1\n%[1]s,2\n", q.Key(1))
	noError(t, q.Store.Put(q.Bucket, "in/twin.csv", []byte(twin)))
	q.refuses("has read 1 file: in/twin.csv", q.planOf("rebuild")...)
	q.applies("rebuild", "--unknown", "read")
	q.awaitRows(33)

	q.losesTree()
	o.fails(3, "has been removed since", "apply", "rebuild-1.json", "--yes")
}

func TestRebuildTellsAnAlterThatItKnowsNoKeyOutsideTheGlob(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	wide := q.narrowsGlob()
	q.losesTree()
	q.applies("rebuild")
	o.fails(3, q.Key(10), append(q.planAlter(wide), "-o", "widen.json")...)
}

func TestRestoreAddsAFileThatWasRetriedAfterTheBackup(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{Settings: stoppableInARetry(settings{"loading_retries": "0"})})
	q.fail("in/bad.csv")
	q.fail("in/worse.csv")
	o.ok("backup", "--table", q.Name(), "-o", "q.backup")
	noError(t, q.Put("in/bad.csv", 2))
	q.applies("retry", "--match", "in/bad.csv")
	q.feed(0)
	q.losesTree()
	o.restore("q.backup")
	if failed := o.files(q, "failed"); !slices.Equal(failed, []string{"in/worse.csv"}) {
		t.Errorf("the tree has %v as failed", failed)
	}
	q.exact()
}

func TestRebuildOverTheLimitIsRefused(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{Settings: settings{
		"tracked_files_limit": "8", "cleanup_interval_min_ms": "600000", "cleanup_interval_max_ms": "600000",
	}})
	q.losesTree()
	q.refuses("over its tracked_files_limit of 8", q.planOf("rebuild")...)
}

func TestRestoreAddsWhatWasReadSinceTheBackup(t *testing.T) {
	o := onOwn(t, lab.Options{})
	attached, detached := o.idle(lab.QueueSpec{}), o.idle(lab.QueueSpec{Settings: ordered})
	kept := o.idle(lab.QueueSpec{})
	for range 2 {
		o.contains(o.ok("backup", "--all", "-o", "nightly"), "verified")
		attached.feed(3)
		detached.feed(3)
	}
	if files := must(os.ReadDir(o.path("nightly")))(t); len(files) != 6 {
		t.Fatalf("two backups of three queues have left %v", files)
	}
	attached.losesTree()
	detached.losesTree()
	detached.run("DETACH TABLE $queue PERMANENTLY SYNC")
	noError(t, attached.Write(2, 3))
	noError(t, detached.Write(2, 3))

	o.contains(o.ok("plan", "restore", "--from", "nightly", "-o", planFile, "--full"),
		"3 files already read, 2 not yet read", kept.Path+" is left alone")
	o.ok("apply", planFile, "--dry-run")
	o.stopAt("after:mark", applyPlan...).kill()
	o.contains(o.ok(applyPlan...), "Now attach "+detached.Name())
	detached.run("ATTACH TABLE $queue")
	attached.exact()
	detached.exact()
}

func TestQueueThatARestartHasStartedAnewIsRebuiltInAPause(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	q.losesTree()
	q.dropView()
	noError(t, q.Reload(t.Context()))
	o.fails(3, "plan pause", q.planOf("rebuild")...)
	q.pause()
	q.createView()
	q.applies("rebuild")
	q.isPaused()
	q.resume()
	q.exact()
}

func TestQueueIsHandedToANewClusterWithANewKeeper(t *testing.T) {
	old := onOwn(t, lab.Options{})
	q := old.idle(lab.QueueSpec{})
	q.pause()
	noError(t, q.Write(3, 3))
	old.ok("backup", "--table", q.Name(), "-o", "events.backup")
	rows := q.rowsAsValues()

	o := newOperator(t, sharedCluster(t, lab.DefaultEngine()))
	o.contains(o.ok("plan", "restore", "--from", old.path("events.backup"), "-o", planFile), "comes back paused")
	o.ok(applyPlan...)
	q.o, q.Replicas = o, o.cluster.Replicas
	q.createView()
	o.sql(q.Replicas[0], q.expand("INSERT INTO $rows VALUES ")+rows)
	q.isPaused()
	q.resume()
	q.exact()
	old.contains(old.ok("inspect"), "paused by")
}

func TestQueueWithNoPathIsRestoredOntoItsOldTree(t *testing.T) {
	// On the shared cluster another scenario's hidden table could be the old tree's owner.
	o := onOwn(t, lab.Options{})
	q, r := o.lone(lab.QueueSpec{Settings: settings{"keeper_path": ""}})
	own := q.resolved(r)
	o.contains(o.start("", "backup", "--table", q.Name(), "-o", "q.backup").ends(0).String(), "keeper_path")
	q.run("DROP TABLE $view SYNC", "DROP TABLE $queue SYNC")
	o.contains(o.ok("plan", "restore", "--from", "q.backup", "-o", planFile), "keeper_path = '"+own+"'")
	o.ok(applyPlan...)

	// RESTORE DATABASE does this: the table gets a new UUID, and with it a new tree.
	o.sql(r, q.DDL(q.SQLName("")))
	if codes := o.codes("--path", path.Dir(own)); !slices.Contains(codes, s3queue.LeftProgress) {
		t.Errorf("got %v", codes)
	}
	q.recreate(func() { q.Settings["keeper_path"] = "'" + own + "'" })
	q.exact()
}

func TestRealServerIsRebuiltOnceItHasRestartedWithoutTheTable(t *testing.T) {
	o := onOwn(t, lab.Options{Engine: lab.Engine248, Replicas: 1})
	q := o.idle(lab.QueueSpec{})
	o.fails(3, "cache", q.planOf("pause")...)
	q.losesTree()
	noError(t, q.Write(2, 3))
	o.fails(3, "DETACH it PERMANENTLY", q.planOf("rebuild")...)
	q.run("DETACH TABLE $queue PERMANENTLY SYNC")
	noError(t, q.Replicas[0].Restart(t.Context()))
	o.contains(q.applies("rebuild"), "10 files already read")
	q.run("ATTACH TABLE $queue")
	q.exact()
}

func TestBackupFromBeforeAMoveDoesNotPassForACure(t *testing.T) {
	o := onOwn(t, lab.Options{Replicas: 1})
	q := o.idle(lab.QueueSpec{})
	o.ok("backup", "--all", "-o", "backups")
	q.plan()
	o.ok(applyAll...)
	noError(t, q.AwaitIdle(t.Context()))
	for _, name := range []string{"default", "aux"} {
		e, folder := o.place(name)
		o.eventually(func() error { return cmp.Or(e.Remove(folder+q.Path+"/processing"), e.Remove(folder+q.Path)) })
	}
	o.fails(3, "plan rebuild --table "+q.Name(), "plan", "restore", "--from", "backups", "-o", planFile)
}
