package tests

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/diagnosis/verify"
	"github.com/keepermig/keepermig/tests/lab"
)

// ClickHouse #112341.
func TestVerifyNamesAViewThatWasDetachedDuringABatch(t *testing.T) {
	o := onShared(t)
	q := o.queue(lab.QueueSpec{
		Where: "sleepEachRow(0.05) = 0", Replicas: o.cluster.Replicas[:1],
		Settings: settings{"processing_threads_num": "1", "max_processed_files_before_commit": "2"},
	})
	q.run("DETACH TABLE $view SYNC")
	noError(t, q.AwaitIdle(t.Context()))
	noError(t, q.Write(40, 4))
	q.run("ATTACH TABLE $view")
	o.eventually(func() error { return wantSome(q.total("SELECT count() FROM $rows")) })
	q.run("DETACH TABLE $view SYNC")
	noError(t, q.AwaitIdle(t.Context()))
	o.fails(4, "no attached view", "verify", "--table", q.Name())
	q.run("ATTACH TABLE $view")
	q.awaitRead()
	q.flushLogs()

	lost, report := 40-q.total("SELECT uniqExact(file) FROM $rows"), q.verified()
	if lost == 0 || len(report.Files) != lost || report.Queues[0].States[verify.Missing] != int64(lost) {
		t.Fatalf("%d files are lost, and verify says: %+v", lost, report)
	}
	t.Logf("%d of 40 files are lost: %s", lost, report.Files[0].Cause)
	o.contains(report.Files[0].Cause,
		map[bool]string{true: "_view0 was detached at", false: "was detached"}[o.hasUsers()])
	q.repairs()
	q.verifies(states{})
	q.exact()
}

func wantSome(count int) error {
	if count == 0 {
		return errors.New("there is none yet")
	}
	return nil
}

// ClickHouse #111537. A kill leaves the page cache, so the test takes away the parts that were never synced.
func TestVerifyNamesAPowerLoss(t *testing.T) {
	o := onOwn(t, lab.Options{Replicas: 1})
	q := o.queue(lab.QueueSpec{})
	q.run("SYSTEM STOP MERGES $rows")
	q.feed(3)
	nextSecond()
	q.feed(1)
	r := q.Replicas[0]
	part := o.value(r,
		q.expand("SELECT path FROM system.parts WHERE database = '$db' ORDER BY max_block_number DESC LIMIT 1"))
	r.Kill()
	noError(t, os.RemoveAll(part))
	noError(t, r.Restart(t.Context()))
	q.blames(q.Key(4), verify.Missing, "power loss")
	q.repairs()
	q.exact()
}

// ClickHouse #66742.
func TestRepairBringsInFilesUnderAWatermarkAndClearsTheirFindings(t *testing.T) {
	o := onShared(t)
	q := o.queue(lab.QueueSpec{Replicas: o.cluster.Replicas[:1], Settings: settings{
		"mode": "'ordered'", "buckets": "1", "processing_threads_num": "1", "loading_retries": "100",
		"max_processed_files_before_commit": "1",
	}})
	const late, failed = "in/000000.csv", "in/000003.csv"
	q.feed(2)
	noError(t, q.Store.Put(q.Bucket, q.NextKey(), []byte("no comma\n")))
	q.feed(2)
	nextSecond()
	noError(t, q.Put(late, 4))
	o.contains(o.ok("why", "--table", q.Name(), late), "plan repair")
	o.contains(o.ok("lag", "--table", q.Name()), "late-keys", "plan repair")
	report := q.verifies(states{late: verify.Missing, failed: verify.Missing})
	o.contains(fileIn(report, late).Cause, "arrived late")
	o.contains(fileIn(report, failed).Cause+fileIn(report, failed).Remedy.Text, "a watermark has passed it",
		"mend the object")

	noError(t, q.Put(failed, 2))
	q.repairs()
	q.verifies(states{})
	for _, command := range []string{"lag", "inspect"} {
		if said := o.ok(command, "--table", q.Name()); strings.Contains(said, "late-keys") ||
			strings.Contains(said, "passed-unread") {
			t.Errorf("after the repair %s says:\n%s", command, said)
		}
	}
	o.contains(o.ok(q.planOf("repair")...), "nothing to do")
	q.exact()
}

func TestVerifyNamesAnOverwrittenObjectAndRepairLeavesIt(t *testing.T) {
	t.Parallel()
	for name, columns := range map[string]string{"by fingerprints": "file, row", "by path": "_path AS file, row"} {
		t.Run(name, func(t *testing.T) {
			o := onShared(t)
			q := o.queue(lab.QueueSpec{Select: columns})
			noError(t, q.Write(3, 3))
			q.awaitRead()
			nextSecond()
			noError(t, q.Put(q.Key(1), 3))
			noError(t, q.Put(q.Key(2), 5))
			o.contains(q.blames(q.Key(2), verify.Partial, "overwritten").Remedy.Text, "delete the old rows")
			o.fails(3, "overwritten", q.planOf("repair")...)
			q.hasTotal("SELECT count() FROM $rows", 9)
		})
	}
}

// doubted is a view and a target in which rows can go missing without any fault.
type doubted struct {
	// target is what follows the columns (file, row), and query the view's.
	target, query string
	// then is run after a file's rows were deleted.
	then   []string
	reason string
}

func TestADifferenceThatSomethingElseExplainsIsUnknownAndNotRepaired(t *testing.T) {
	const plain, all = "ENGINE = MergeTree ORDER BY file", "SELECT file, row FROM $queue"
	cases := map[string]doubted{
		"merges": {"ENGINE = ReplacingMergeTree ORDER BY (file, row)", all, nil, "merges rows"},
		"ttl":    {plain + " TTL toDateTime('2100-01-01 00:00:00') - toIntervalYear(row * 40)", all, nil, "a TTL"},
		"update": {plain, all, []string{"ALTER TABLE $db.update UPDATE row = 9 WHERE 0 SETTINGS mutations_sync = 1"},
			"an UPDATE"},
		"changed": {plain, all, []string{"ALTER TABLE $db.changed_view MODIFY QUERY SELECT file, row + 1 AS row " +
			"FROM $queue"}, "created or changed at"},
		"parted": {plain, all, []string{"ALTER TABLE $db.parted DETACH PARTITION tuple()"}, "detached parts"},
		"joins":  {plain, "SELECT file, row FROM $queue AS q LEFT JOIN $db.names AS n ON n.id = q.row", nil, "a JOIN"},
		"among":  {plain, all + " WHERE row NOT IN (SELECT id FROM $db.names)", nil, "the table"},
		"groups": {plain, "SELECT file, max(row) AS row FROM $queue GROUP BY file", nil, "the aggregate function"},
		"unique": {plain, "SELECT DISTINCT file, row FROM $queue", nil, "DISTINCT"},
		"limits": {plain, all + " LIMIT 1000", nil, "LIMIT"},
		"ranks":  {plain, "SELECT file, row_number() OVER (PARTITION BY file) AS row FROM $queue", nil, "a window"},
		"recent": {plain, all + " WHERE row < toUnixTimestamp(now())", nil, "now()"},
	}
	o := onShared(t)
	q := o.queue(lab.QueueSpec{Replicas: o.cluster.Replicas[:1]})
	q.run("CREATE TABLE $db.names (id UInt32) ENGINE = Memory")
	for name, c := range cases {
		q.run("CREATE TABLE $db."+name+" (file String, row UInt32) "+c.target,
			"CREATE MATERIALIZED VIEW $db."+name+"_view TO $db."+name+" AS "+c.query)
	}
	// No row of this one is due, so its TTL explains nothing.
	q.builds("CREATE TABLE $db.keeps (file String, row UInt32) "+plain+" TTL toDateTime('2100-01-01 00:00:00') + row",
		"CREATE MATERIALIZED VIEW $db.keeps_view TO $db.keeps AS "+all)
	nextSecond()
	q.feed(3)
	nextSecond()
	for name, c := range cases {
		q.deletes("$db."+name, "file = "+ddl.String(q.Key(2)))
		q.run(c.then...)
	}
	for _, rows := range fileIn(q.verified(), q.Key(2)).Targets {
		if _, isDoubted := cases[strings.TrimPrefix(rows.Table,
			q.Database+".")]; isDoubted != (rows.State == verify.Unknown) {
			t.Errorf("%+v", rows)
		}
	}
	for name, c := range cases {
		o.contains(fileIn(q.verified("--view", q.Database+"."+name+"_view"), q.Key(2)).Cause, c.reason)
	}
	o.fails(3, "unknown", q.planOf("repair")...)
	o.fails(3, "unknown", q.planOf("repair", "--view", q.Database+".changed_view")...)

	q.run("DELETE FROM $db.keeps WHERE file = " + ddl.String(q.Key(2)))
	q.blames(q.Key(2), verify.Missing, "rows were deleted", "--view", q.Database+".keeps_view")
	o.contains(q.repairs(), "3 rows inserted")
	q.hasTotal("SELECT count() FROM $db.keeps", 9)
	q.hasTotal("SELECT count() FROM $db.merges", 6)
}

func TestEqualRowsInSeveralFiles(t *testing.T) {
	o := onShared(t)
	q := o.queue(lab.QueueSpec{})
	for key, rows := range map[string]string{
		"in/a.csv": "twin,1\ntwin,2\n", "in/b.csv": "twin,1\ntwin,2\n",
		"in/c.csv": "c,1\nshared,1\nshared,1\n", "in/d.csv": "d,1\nd,22\nshared,1\n",
	} {
		noError(t, q.Store.Put(q.Bucket, key, []byte(rows)))
	}
	q.awaitRead()
	q.verifies(states{})
	q.verifies(states{}, "--match", "a.csv")
	q.verifies(states{}, "--match", "c.csv")

	// The rows of c are lost, and those of one of the twins.
	q.run("TRUNCATE TABLE $rows")
	o.sql(q.Replicas[1],
		q.expand("INSERT INTO $rows VALUES ('twin', 1), ('twin', 2), ('d', 1), ('d', 22), ('shared', 1)"))
	q.verifies(states{"in/a.csv": verify.Unknown, "in/b.csv": verify.Unknown, "in/c.csv": verify.Missing})
	q.blames("in/a.csv", verify.Unknown, "equal to those of other objects", "--match", "a.csv")
	q.blames("in/c.csv", verify.Missing, "", "--match", "c.csv")
	q.repairs("--match", "{a,c}.csv")
	q.hasTotal("SELECT countIf(file = 'shared') FROM $rows", 3)
	q.hasTotal("SELECT count() FROM $rows", 8)

	// One of two equal rows of a file.
	q.deletes("$rows", "file = 'shared'")
	q.deletes("$rows", "file = 'c'")
	o.sql(q.Replicas[0], q.expand("INSERT INTO $rows VALUES ('shared', 1), ('shared', 1)"))
	q.blames("in/c.csv", verify.Partial, "", "--match", "{c,d}.csv")
	q.repairs()
	q.hasTotal("SELECT countIf(file = 'shared') FROM $rows", 3)
}

func TestFileReadBeforeAViewIsNoFaultAndCanBeBackfilled(t *testing.T) {
	t.Parallel()
	for name, mark := range map[string]string{"by fingerprints": "", "by path": ", _path AS path"} {
		t.Run(name, func(t *testing.T) {
			o := onShared(t)
			q := o.queue(lab.QueueSpec{})
			nextSecond()
			q.feed(10)
			nextSecond()
			q.builds("CREATE TABLE $db.later (file String, row UInt32, path String) ENGINE = MergeTree ORDER BY row",
				"CREATE MATERIALIZED VIEW $db.later_view TO $db.later AS SELECT file, row"+mark+" FROM $queue")
			nextSecond()
			q.feed(2)
			o.contains(o.ok("verify", "--table", q.Name()), "10 files before", "--view")
			o.contains(o.ok(q.planOf("repair")...), "nothing to do")
			o.fails(2, "did you mean", q.planOf("repair", "--view", q.Database+".later_vie")...)
			o.ok(q.planOf("repair", "--view", q.Database+".later_view")...)
			o.stopAt("after:insert", applyPlan...).kill()
			o.ok(applyPlan...)
			q.hasTotal("SELECT count() FROM $db.later", 36)
			q.verifies(states{})
			q.exact()
		})
	}
}

func TestAColumnThatTheTargetGainedLaterIsNotMistakenForALoss(t *testing.T) {
	o := onShared(t)
	q := o.queue(lab.QueueSpec{})
	q.builds("ALTER TABLE $rows ADD COLUMN next UInt64",
		"ALTER TABLE $view MODIFY QUERY SELECT file, row, row + 1 AS next FROM $queue",
		"DETACH TABLE $view SYNC", "ALTER TABLE $rows DROP COLUMN next", "ATTACH TABLE $view")
	nextSecond()
	q.feed(10)
	nextSecond()
	q.run("ALTER TABLE $rows ADD COLUMN next UInt64")
	if report := q.verified(); report.Queues[0].States[verify.Unknown] != 10 {
		t.Fatalf("%+v", report)
	}
	o.fails(3, "altered since", q.planOf("repair")...)
}

func TestRowsThatAPolicyHidesAreNotMissing(t *testing.T) {
	user := lab.User{
		Name: "auditor", Grants: slices.Concat(lab.ReadGrants, lab.ListGrants, lab.VerifyGrants),
		RowFilters: map[string]string{"events_rows0": "row > 0", "events_rows1": "0", "events_rows2": "1"},
	}
	o := onOwn(t, lab.Options{Replicas: 1, Users: []lab.User{user}})
	q := o.idle(lab.QueueSpec{Database: "logs", Views: 3})
	q.deletes("logs.events_rows2", "row = 1")
	q.o = o.as(user.Name, lab.Native)
	f := q.verified().Files[0]
	if got := fmt.Sprint(f.Targets[0].State, " ", f.Targets[1].State, " ",
		f.Targets[2].State); got != "unknown unknown partial" {
		t.Errorf("%+v", f)
	}
}

func TestADifferenceThatAChangedNullTableExplainsIsNotRepaired(t *testing.T) {
	o := onShared(t)
	q := o.queue(lab.QueueSpec{Replicas: o.cluster.Replicas[:1]})
	q.builds("CREATE TABLE $db.feed (file String, row UInt32, version UInt8 DEFAULT 3) ENGINE = Null",
		"CREATE TABLE $db.kept (file String, row UInt32, version UInt8) ENGINE = MergeTree ORDER BY row",
		"CREATE MATERIALIZED VIEW $db.second TO $db.kept AS SELECT * FROM $db.feed",
		"CREATE MATERIALIZED VIEW $db.first TO $db.feed AS SELECT file, row FROM $queue")
	nextSecond()
	q.feed(1)
	nextSecond()
	q.run("ALTER TABLE $db.feed MODIFY COLUMN version UInt8 DEFAULT 4")
	q.blames(q.Key(1), verify.Unknown, ".feed was created or altered since")
	o.fails(3, "unknown", q.planOf("repair")...)
}

func TestEqualRowsThatTwoFilesLackOrThatAnotherViewBrings(t *testing.T) {
	o := onShared(t)
	q := o.queue(lab.QueueSpec{Replicas: o.cluster.Replicas[:1]})
	noError(t, q.Store.Put(q.Bucket, "in/a.csv", []byte("shared,1\na,1\n")))
	noError(t, q.Store.Put(q.Bucket, "in/b.csv", []byte("shared,1\nb,22\n")))
	q.awaitRead()
	q.deletes("$rows", "file = 'shared'")
	o.fails(3, "together with in/b.csv", q.planOf("repair", "--match", "a.csv")...)
	q.repairs()
	q.hasTotal("SELECT countIf(file = 'shared') FROM $rows", 2)

	q.run("CREATE TABLE $db.other (file String, row UInt32) ENGINE = Null",
		"CREATE MATERIALIZED VIEW $db.other_view TO $rows AS SELECT * FROM $db.other",
		"INSERT INTO $db.other VALUES ('a', 1)")
	q.blames("in/a.csv", verify.Unknown, "another view also writes")
}

func TestRepairOfAFileThatLacksOneRowAndRepeatsAnother(t *testing.T) {
	o := onShared(t)
	q := o.queue(lab.QueueSpec{Select: "_path AS file, row", Replicas: o.cluster.Replicas[:1]})
	q.feed(2)
	q.loses(1, "row = 1")
	q.run("INSERT INTO $rows SELECT * FROM $rows WHERE row = 2 AND file = " + ddl.String(q.Key(1)))
	o.contains(q.repairs(), "1 row inserted")
	q.blames(q.Key(1), verify.Repeated, "")
}
