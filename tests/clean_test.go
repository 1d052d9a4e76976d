package tests

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

func (o *operator) clean(args ...string) string {
	o.Helper()
	return o.ok(append([]string{"plan", "clean", "-o", planFile}, args...)...)
}

func (q *queue) addStale(count int) {
	for i := range count {
		q.track("processed", fmt.Sprintf("in/old%d.csv", i), "")
	}
}

func TestCleanStaleUnorderedUnderALiveQueue(t *testing.T) {
	o := onShared(t)
	q := o.busy(lab.QueueSpec{Settings: ordered})
	q.addStale(30)
	malformed, misnamed := q.Path+"/processed/123", q.Path+"/processed/456"
	o.put("default", malformed, "{")
	o.put("default", misnamed, filePayload("in/other.csv"))
	before := o.dump("default", q.Path+"/processed")
	o.contains(o.clean("--table", q.Name()), "stale-unordered", "30 znodes")
	o.contains(o.ok("apply", planFile, "--dry-run"), "deletes 30 znodes")
	o.stopAt("after:backup", applyPlan...).kill()
	changed := q.Path + "/processed/" + s3queue.NodeName("in/old0.csv")
	p := o.stopAt("after:backup", applyPlan...)
	o.put("default", changed, before[changed])
	p.ends(0, "1 znode changed since the backup", "29 stale znode")
	if left := o.dump("default", q.Path+"/processed"); len(left) != 4 || left[malformed] != "{" ||
		left[misnamed] == "" || left[changed] == "" {
		t.Fatalf("left: %v", left)
	}
	o.contains(o.ok(applyPlan...), "nothing to do")
	o.fails(3, "plan restore", rollback...)
	q.exact()
	o.restore(planFile + ".run/*-2.backup")
	o.same(before, o.dump("default", q.Path+"/processed"))
}

func TestMigrationLeavesStaleNodesOutAndCleanLeavesItAlone(t *testing.T) {
	o := onShared(t)
	q := o.busy(lab.QueueSpec{Settings: ordered})
	q.addStale(12)
	o.ok("plan", "clean", "--table", q.Name(), "-o", "clean.json")
	o.contains(q.plan(), "12 znodes", "stay out of the copy")
	o.ok(prepare...)
	o.contains(o.ok("plan", "clean", "--table", q.Name()), "left alone", "nothing to do")
	o.fails(3, "is held by", "apply", "clean.json", "--yes")
	o.ok(applyAll...)
	if copied := o.dump("aux", q.Path+"/processed"); len(copied) > 1 {
		t.Fatalf("stale nodes were copied: %v", copied)
	}
	q.exact()
	q.livesOn("aux", "default")
}

func TestCleanRetryMarkersAndGhosts(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	q.track("failed", "in/000001.csv", ".retriable")
	q.track("failed", "in/pending.csv", ".retriable")
	q.register(q.ownEntry(ghostUUID))
	before := q.snapshot()
	o.fails(3, "ghost-registration", q.planArgs()...)
	o.contains(o.clean("--table", q.Name()), "stale-retry-marker", "ghost-registration")
	o.ok(applyPlan...)
	if codes, failed := o.codes("--table", q.Name()), o.dump("default", q.Path+"/failed"); len(codes) > 0 ||
		len(failed) != 2 {
		t.Fatalf("%v, %v", codes, failed)
	}
	o.restore(planFile + ".run/*retry*")
	o.restore(planFile + ".run/*ghost*")
	o.same(before, q.snapshot())
	q.exact()
}

func TestCleanOrphan(t *testing.T) {
	// The fence goes too only if the query log is whole, which that of a crowded server seldom is.
	o := onOwn(t, lab.Options{Replicas: 1})
	q := o.idle(lab.QueueSpec{})
	q.orphan()
	before := o.dump("default", q.Path)
	o.contains(o.clean("--path", q.Path, "--older-than", "0s"), "orphan-tree", fmt.Sprint(len(before), " znodes"))

	// The plan is checked again when it is applied.
	o.sql(q.Replicas[0], q.DDL(q.SQLName("_adopter")))
	o.fails(3, "no longer provably an orphan", applyPlan...)
	o.sql(q.Replicas[0], "DROP TABLE "+q.SQLName("_adopter")+" SYNC")

	if out := o.ok(applyPlan...); o.exists("default", q.Path) {
		t.Fatal("the orphan is left:", out)
	}
	o.contains(o.elsewhere().ok(applyPlan...), "nothing to do")
	o.restore(planFile + ".run/*.backup")
	before[q.Path+"/persistent_processing"] = "" // lifting a fence creates it, also for 25.5, which has no use for it
	o.same(before, o.dump("default", q.Path))
	o.everywhere(q.DDL(q.SQLName("")))
	q.exact()
}

func TestAbandonedClaimIsReleased(t *testing.T) {
	o := onShared(t)
	q := o.busy(lab.QueueSpec{})
	const key = "in/stuck.csv"
	o.put("default", q.Path+"/processing/"+s3queue.NodeName(key), `{"hostname":"ch-3","processor_id":"x"}`)
	noError(t, q.Put(key, 4))
	q.register(strangerEntry)
	q.runs()
	args := []string{"--table", q.Name(), "--only", "abandoned-claim", "--older-than", "0s"}
	o.fails(3, "--forget-host ch-3", append([]string{"plan", "clean"}, args...)...)
	o.clean(append(args, "--forget-host", "ch-3")...)
	o.stopAt("after:detach", applyPlan...).kill()
	o.ok(rollback...)
	q.runs()
	o.stopAt("after:remove", applyPlan...).kill()
	o.ok(applyPlan...)
	q.exact()
	o.fails(3, "wait for hours", "plan", "restore", "--from", planFile+".run/001-abandoned-claim-1.backup")
}

func TestCleanDepartedFiles(t *testing.T) {
	o := onOwn(t, lab.Options{})
	q := o.idle(lab.QueueSpec{})
	noError(t, q.Put("in/empty.csv", 0))
	q.feed(1)
	q.track("processed", "in/empty.csv", "")
	q.track("processed", "outside/glob.csv", "")
	for n := 1; n <= 4; n++ {
		noError(t, q.Store.Delete(q.Bucket, q.Key(n)))
	}
	before := o.files(q, "processed")
	o.contains(o.ok("plan", "clean", "--table", q.Name()), "nothing to do")
	o.contains(o.clean("--table", q.Name(), "--only", "departed-files"), "4 znodes", "uploaded again")

	var denying atomic.Bool
	deny := func(w http.ResponseWriter, _ *http.Request) bool {
		if denying.Load() {
			http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
		}
		return denying.Load()
	}
	o.cluster.S3.Intercept.Store(&deny)
	denying.Store(true)
	o.fails(1, "list the bucket", applyPlan...)
	if !slices.Equal(before, o.files(q, "processed")) {
		t.Fatal("a failed listing removed something")
	}
	denying.Store(false)
	cut := o.spy(q.Replicas[0], func(sql string) string {
		return strings.Replace(sql, " ORDER BY p", " ORDER BY p LIMIT 3", 1)
	})
	o.only(cut, q.Replicas[1]).fails(1, "sent 3 of 8 objects", applyPlan...)

	q.load()
	o.contains(o.ok(applyPlan...), "4 stale znode")
	q.exact()
	if left := o.files(q, "processed"); slices.Contains(left, q.Key(4)) || !slices.Contains(left, "outside/glob.csv") ||
		!slices.Contains(left, "in/empty.csv") {
		t.Fatal(left)
	}
	o.restore(planFile + ".run/*.backup")
	if !slices.Contains(o.files(q, "processed"), q.Key(4)) {
		t.Fatal("restore brought nothing back")
	}

	o.sql(q.Replicas[0], strings.Replace(q.DDL(q.SQLName("_elsewhere")), "/in/", "/out/", 1))
	o.fails(3, "differ in URL", "plan", "clean", "--table", q.Name(), "--only", "departed-files")
}
