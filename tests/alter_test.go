package tests

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/tests/lab"
)

// ddlFile lies outside the operator's directory, in which no file may hold a secret.
func (q *queue) ddlFile() string { return filepath.Join(filepath.Dir(q.o.dir), q.Database+".sql") }

// ofJSON is a queue of JSON objects, so that files fit with and without a column.
func ofJSON(spec lab.QueueSpec, store lab.Store) lab.QueueSpec {
	spec.Store, spec.JSON = store, true
	spec.Engine = func(bucket string) string {
		return strings.Replace(store.Engine(bucket, "in/**.csv"), "'CSV'", "'JSONEachRow'", 1)
	}
	return spec
}

// widened is the queue's statement with another column and a wider glob.
func (q *queue) widened() string {
	return strings.NewReplacer("row UInt32", "row UInt32, note String DEFAULT 'none'", "in/**.csv",
		"in/**.{csv,late}").Replace(q.DDL(q.SQLName("")))
}

func (q *queue) planAlter(statement string) []string {
	noError(q.o.T, os.WriteFile(q.ddlFile(), []byte(statement), 0o600))
	return q.planOf("alter", "--ddl", q.ddlFile())
}

// narrowsGlob leaves the tenth file and later ones outside the glob, and returns the statement as it was.
func (q *queue) narrowsGlob() (wide string) {
	q.o.Helper()
	wide = q.DDL(q.SQLName(""))
	q.o.ok(q.planAlter(strings.Replace(wide, "in/**.csv", "in/00000*.csv", 1))...)
	q.o.ok(applyAll...)
	return wide
}

// isAltered demands the new definition on the queue's own path, and no trace of the plan.
func (q *queue) isAltered() {
	q.o.Helper()
	for _, r := range q.Replicas {
		q.o.contains(q.ddl(r), "`note` String", "{csv,late}", "keeper_path = '"+q.Path+"'")
	}
	if !q.Sharded {
		q.livesOn("default", "aux")
		q.leavesNoTemporaryTree()
	}
}

func (q *queue) leavesNoTemporaryTree() {
	q.o.Helper()
	if left := q.o.dump("default", q.Path+"_altering"); len(left) > 0 {
		q.o.Errorf("the temporary tree is left: %v", left)
	}
}

// putLate writes objects that only the wider glob matches. An ordered queue must get them above its watermarks.
func (q *queue) putLate(count int) {
	for range count {
		noError(q.o.T, q.Put(strings.TrimSuffix(q.NextKey(), "csv")+"late", 3))
	}
}

func (q *queue) altersAndGoesBack() {
	o := q.o
	unordered := q.Settings["mode"] == ""
	if unordered {
		q.putLate(4)
	}
	planned := o.ok(q.planAlter(q.widened())...)
	o.contains(planned, "+ column note String DEFAULT 'none'", "second cutover",
		"MODIFY QUERY SELECT file, row, note FROM")
	if unordered {
		o.contains(planned, "brings in 4 more objects")
	}
	o.contains(o.ok("apply", planFile, "--dry-run", "--through", "prune"), "the second cutover", "note String")
	o.ok(applyPlan...)
	q.runs()
	o.ok(rollback...)
	q.runs()
	if strings.Contains(q.ddl(q.Replicas[0]), "note") {
		o.Error("the rollback has left the new column")
	}
	o.ok(applyPlan...)
	q.runs()
	closed := time.Now().UTC().Add(3*time.Hour).Format("15:04") + "-" +
		time.Now().UTC().Add(4*time.Hour).Format("15:04") + " UTC"
	o.fails(5, "window", append(applyAll, "--window", closed)...)
	o.contains(o.ok(applyAll...), "is finished", "Ingestion was stopped for")
	o.contains(o.ok(applyAll...), "nothing to do")
	o.contains(o.ok("status", planFile), "finished")
	o.ok("audit", planFile)
	o.fails(3, "prune has removed", rollback...)
	noError(o.T, q.stopWriter())
	q.putLate(2)
	q.isAltered()
	q.exact()
	o.contains(o.ok(q.planAlter(q.widened())...), "There is nothing to do")
}

func TestAlterAddsAColumnAndWidensTheGlob(t *testing.T) {
	t.Parallel()
	layouts := map[string]lab.QueueSpec{
		"unordered": {}, "ordered": lagLayouts["ordered"], "hive": lagLayouts["hive"],
		"Replicated": {Replicated: true}, "Replicated shards": {Replicated: true, Sharded: true},
	}
	for name, spec := range layouts {
		t.Run(name, func(t *testing.T) {
			o := onShared(t)
			o.busy(ofJSON(spec, o.cluster.S3)).altersAndGoesBack()
		})
	}
	t.Run("26.5", func(t *testing.T) {
		t.Parallel()
		o := newOperator(t, sharedCluster(t, lab.Engine265))
		o.busy(ofJSON(lab.QueueSpec{Settings: settings{"enable_hash_ring_filtering": "1"}},
			o.cluster.S3)).altersAndGoesBack()
	})
	t.Run("Azure", func(t *testing.T) {
		o := onOwn(t, lab.Options{})
		o.secrets = append(o.secrets, lab.AzureKey)
		o.busy(ofJSON(lab.QueueSpec{}, must(o.cluster.StartAzure(t.Context()))(t))).altersAndGoesBack()
	})
}

// Each run is killed a little further on than the one before, and starts with no journal.
func TestAlterKilledAtEachStep(t *testing.T) {
	t.Parallel()
	cutover := []string{"after:drain", "after:detach", "after:fence", "do:commit", "after:catch-up", "after:swap"}
	prune := []string{"after:drop", "after:delete"}
	points := slices.Concat(
		[]string{"after:pin", "after:backup", "do:adopt-seeded", "after:successor", "after:copy"}, cutover, prune,
		[]string{"after:pin", "after:copy", "after:successor"}, cutover, prune,
	)
	for name, spec := range map[string]lab.QueueSpec{"Atomic": {}, "Replicated": {Replicated: true}} {
		t.Run(name, func(t *testing.T) {
			o := onShared(t)
			q := o.busy(ofJSON(spec, o.cluster.S3))
			q.putLate(3)
			o.ok(q.planAlter(q.widened())...)
			for _, point := range points {
				o.stopAt(point, applyAll...).kill()
				o.forgetJournal()
			}
			o.ok(applyAll...)
			q.isAltered()
			q.exact()
		})
	}
}

func TestAlterKilledAndRolledBack(t *testing.T) {
	o := onShared(t)
	q := o.busy(ofJSON(lab.QueueSpec{}, o.cluster.S3))
	o.ok(q.planAlter(q.widened())...)
	for _, point := range []string{"do:adopt-seeded", "after:copy", "after:fence", "after:catch-up"} {
		o.stopAt(point, applyAll...).kill()
		o.ok(rollback...)
		q.livesOn("default", "aux")
		q.leavesNoTemporaryTree()
	}
	q.exact()
}

func TestAlterOntoAnotherPathNeedsOneCutover(t *testing.T) {
	o := onShared(t)
	q := o.busy(ofJSON(lab.QueueSpec{}, o.cluster.S3))
	hidden := strings.NewReplacer(q.Path, o.auxiliaryPath(q.Path), lab.SecretKey, "[HIDDEN]").Replace(q.widened())
	o.ok(q.planAlter(hidden)...)
	o.ok(applyPlan...)
	o.contains(o.ok(applyAll...), "did not stop ingestion")
	q.livesOn("aux", "default")
	q.exact()
}

func TestAlterMindsTheViews(t *testing.T) {
	o := onShared(t)
	q := o.idle(ofJSON(lab.QueueSpec{Columns: "file String, row UInt32, extra String"}, o.cluster.S3))
	edited := func(from, to string) []string { return q.planAlter(strings.Replace(q.DDL(q.Table), from, to, 1)) }
	before := q.snapshot()
	o.fails(3, "the view "+q.Name()+"_view0", edited("row UInt32, ", "")...)
	o.fails(3, "the column row", edited("row UInt32", "row Array(String)")...)
	o.same(before, q.snapshot())

	o.everywhere("CREATE MATERIALIZED VIEW " + q.SQLName("_all") + " ENGINE = Memory AS SELECT *, _path AS path FROM " +
		q.SQLName(""))
	o.fails(3, "no longer fill the column extra", edited("extra String", "other String")...)
	planned := o.ok(edited("extra String", "extra String, note String")...)
	o.ok(applyPlan...)
	q.feed(3)
	for line := range strings.Lines(planned) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "ALTER TABLE") && strings.HasSuffix(line, ";") {
			o.everywhere(line)
		}
	}
	o.fails(3, "the column note", rollback...)
	q.feed(3)
	o.ok(applyAll...)
	q.exact()
}

func TestAltersThatAreRefused(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{Settings: settings{"tracked_files_limit": "15"}})
	for i := range 6 {
		noError(t, q.Store.Put(q.Bucket, fmt.Sprintf("more/%d.csv", i), []byte("x,1\n")))
	}
	edited := q.edited
	o.cluster.S3.InterceptBucket(q.Bucket, func(w http.ResponseWriter, r *http.Request) bool {
		denied := strings.Contains(r.Header.Get("Authorization"), "someone")
		if denied {
			w.WriteHeader(http.StatusForbidden)
		}
		return denied
	})
	before := q.snapshot()
	o.fails(3, "another bucket", edited(q.Bucket, "other")...)
	o.fails(3, "--mode ordered", edited("'unordered'", "'ordered'")...)
	o.fails(3, "tracked_files_limit of 14", edited("= 15", "= 14")...)
	o.fails(3, "tracked_file_ttl_sec", edited("= 15", "= 15, tracked_file_ttl_sec = 60")...)
	o.fails(3, "above its tracked_files_limit", edited("in/**", "*/**")...)
	if !o.lacksAuxiliary() { // the setting came in the same release
		o.fails(3, "MODIFY SETTING deduplication_v2 = 0", edited("= 15", "= 15, deduplication_v2 = 0")...)
	}
	o.fails(3, "cannot list its bucket", edited(lab.AccessKey, "someone")...)
	o.fails(2, "not a statement that the server takes", edited("UInt32", "Whole32")...)
	o.fails(2, "and not "+q.Name(), edited(q.Table, "other")...)

	o.fails(2, "no_such_setting", edited("= 15", "= 15, no_such_setting = 1")...)
	o.fails(2, "not a statement that the server takes",
		edited("row UInt32", "row UInt32, twice UInt64 MATERIALIZED 2 * row")...)
	o.secrets = append(o.secrets, "HorseBattery")
	o.fails(2, "names no format", edited(lab.SecretKey, "TemplateHorseBattery", ", 'CSV'", "")...)
	o.fails(2, "names no format", edited("'CSV'", "'TabSeperated'")...)
	o.fails(2, "matches no object", edited("in/**", "inn/**")...)

	o.ok(edited("= 15", "= 50")...)
	moved := q.ddlFile() + ".moved"
	noError(t, os.Rename(q.ddlFile(), moved))
	o.fails(3, "--secrets-from", applyPlan...)
	noError(t, os.WriteFile(q.ddlFile(), []byte(q.DDL(q.SQLName(""))), 0o600))
	o.fails(3, "changed in more than its secrets", applyPlan...)
	o.same(before, q.snapshot())
	q.leavesNoTemporaryTree()

	o.ok(append(applyPlan, "--secrets-from", moved)...)
	q.feed(8)
	o.fails(3, "would forget the rest", rollback...)
	o.ok(applyAll...)
	q.exact()

	ordered := o.idle(lagLayouts["ordered"])
	noError(t, ordered.Store.Put(ordered.Bucket, "early/1.csv", []byte("x,1\n")))
	statement := ordered.DDL(ordered.SQLName(""))
	o.fails(3, "has 4 buckets and would have 8",
		ordered.planAlter(strings.Replace(statement, "buckets = 4", "buckets = 8", 1))...)
	if !o.lacksAuxiliary() {
		o.fails(3, "use_hive_partitioning", ordered.planAlter(statement+", use_hive_partitioning = 1")...)
	}
	o.fails(3, "will never be read: early/1.csv", ordered.edited("in/**", "*/**")...)
}
