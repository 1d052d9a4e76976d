package tests

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

// withoutQueryLog returns the operator whose servers keep no query log.
func (o *operator) withoutQueryLog() *operator {
	return o.spied(strings.NewReplacer("system.query_log", "system.not_kept").Replace)
}

func (q *queue) detachDatabase(replicas ...*lab.Replica) {
	q.o.Helper()
	for _, r := range replicas {
		q.o.sql(r, "/* by hand */ detach database `"+q.Database+"` SYNC")
	}
}

func (q *queue) attachDatabase(replicas ...*lab.Replica) {
	q.o.Helper()
	for _, r := range replicas {
		q.o.sql(r, "ATTACH DATABASE `"+q.Database+"`")
	}
}

func (q *queue) cleanOrphan() []string {
	return []string{"plan", "clean", "--path", q.Path, "--older-than", "0s", "-o", planFile}
}

// isFencedSkeleton demands that no progress is left, and that the fence is.
func (q *queue) isFencedSkeleton() {
	q.o.Helper()
	nodes := q.o.dump("default", q.Path)
	for path := range nodes {
		if strings.Contains(path, "/processed/") || strings.HasSuffix(path, "processing") {
			q.o.Errorf("%s is left", path)
		}
	}
	if nodes[q.Path+"/metadata"] == "" {
		q.o.Fatalf("the skeleton is gone: %v", nodes)
	}
}

func TestDetachedDatabaseIsFoundInTheQueryLog(t *testing.T) {
	o := onOwn(t, lab.Options{})
	q, hidden := o.idle(lab.QueueSpec{Database: "d-hidden"}), o.cluster.Replicas[1]
	q.detachDatabase(hidden)
	o.contains(o.ok("plan", "clean", "--table", q.Name()), "nothing to do")
	o.fails(3, "ATTACH DATABASE `d-hidden` on ch-2", q.planArgs()...)
	q.detachDatabase(q.Replicas[0])
	o.contains(o.ok(q.cleanOrphan()...), "is detached on ch-", "nothing to do")
	q.attachDatabase(q.Replicas...)
	q.exact()

	// With every query on record, a ghost is proved gone and leaves nothing behind.
	q.register(q.ownEntry(ghostUUID))
	o.contains(o.clean("--table", q.Name()), "no database is left detached")
	o.ok(applyPlan...)
	q.livesOn("default", "aux")
}

func TestDatabaseAttachedAfterTheListingIsNotRuledOut(t *testing.T) {
	o := onOwn(t, lab.Options{})
	q, hidden := o.idle(lab.QueueSpec{}), o.cluster.Replicas[1]
	server := must(clickhouse.Open(clickhouse.Options{DSN: hidden.DSN}))(t)
	defer server.Close()
	q.detachDatabase(hidden)
	listing := must(server.Describe(t.Context()))(t)
	q.attachDatabase(hidden)
	if seen := must(server.DetachedDatabase(t.Context(), listing, true))(t); seen.Presence != s3queue.Present {
		t.Fatalf("the listing lacks the database's tables, yet %s", seen.Why)
	}
}

func TestGhostThatWasOnlyHiddenComesBackToAFence(t *testing.T) {
	o := onOwn(t, lab.Options{})
	q, hidden := o.idle(lab.QueueSpec{}), o.cluster.Replicas[1]
	unlogged := o.withoutQueryLog()
	q.detachDatabase(hidden)
	unlogged.fails(3, "ghost-registration", q.planArgs()...)
	o.contains(unlogged.ok("plan", "clean", "--table", q.Name(), "-o", "clean.json"), "an entry of its own")
	unlogged.ok("apply", "clean.json", "--yes")
	o.contains(unlogged.ok(q.planArgs()...), "Prune leaves a fenced skeleton")
	unlogged.ok(applyAll...)
	q.isFencedSkeleton()
	q.attachDatabase(hidden)
	q.staysAt(30)
	o.ok(q.planArgs("-o", "join.json")...)
	o.ok("apply", "join.json", "--yes", "--through", "prune")
	q.exact()
}

func TestDetachedTableOfAnOrdinaryDatabaseOwnsItsTree(t *testing.T) {
	o := onShared(t)
	replica := o.cluster.Replicas[0]
	o.sql(replica, "CREATE DATABASE dordinary ENGINE = Ordinary")
	q := o.idle(lab.QueueSpec{Database: "dordinary", Table: "odd events", Replicas: []*lab.Replica{replica}})
	for _, how := range []string{"", " PERMANENTLY"} {
		o.sql(replica, "DETACH TABLE "+q.SQLName("")+how)
		if codes := o.codes("--path", q.Path, "--older-than", "0s"); len(codes) > 0 {
			t.Errorf("got %v", codes)
		}
		o.contains(o.ok(q.cleanOrphan()...), "is left alone", "odd events", "nothing to do")
		q.attach()
	}
	q.exact()
}

func TestOrphanIsFencedBeforeAnyOfItIsDeleted(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	q.orphan()
	o.ok(q.cleanOrphan()...)
	p := o.stopAt("do:erase-orphan", applyPlan...)
	if tracked := len(o.dump("default", q.Path+"/processed")) - 1; tracked != 10 ||
		o.exists("default", q.Path+"/processing") {
		t.Fatalf("%d files are tracked, or there is no fence", tracked)
	}
	o.everywhere(q.DDL(q.SQLName("")))
	p.ends(3, "no longer provably an orphan", "plan restore")
	o.ok(rollback...)
	o.restore(planFile + ".run/*orphan*")
	q.exact()
}

func TestKeptFenceStopsATableFromOldDDL(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	o.contains(q.plan("--keep-fence"), "Prune leaves a fenced skeleton")
	o.ok(applyAll...)
	q.isFencedSkeleton()
	rebuild := []string{"DROP TABLE " + q.SQLName("") + " SYNC", q.DDL(q.SQLName(""))}
	o.sql(q.Replicas[1], rebuild...)
	q.staysAt(30)
	o.contains(o.ok("plan", "clean", "--path", q.Path), "left alone", "nothing to do")
	o.ok(q.planArgs("-o", "join.json")...)
	o.ok("apply", "join.json", "--yes", "--through", "prune")
	q.isFencedSkeleton()
	if codes := o.codes("--path", q.Path); !slices.Equal(codes, []s3queue.Code{s3queue.Fenced}) {
		t.Errorf("got %v", codes)
	}
	if all := o.ok("plan", "clean", "--older-than", "0s", "--path", "/clickhouse/s3queue", "--only",
		"fenced"); strings.Contains(all, "Remove fenced") {
		t.Errorf("a skeleton that is not named is cleaned:\n%s", all)
	}
	clean := []string{"plan", "clean", "--path", "default:" + q.Path, "-o", "clean.json"}
	if o.lacksAuxiliary() || !o.hasUsers() { // no registry, or no query log, rules out a hidden owner
		o.contains(o.ok(clean...), "is left alone", noOwner)
		clean = append(clean, noOwner)
	}
	o.contains(o.ok(clean...), "reads the whole bucket")
	o.ok("apply", "clean.json", "--yes")
	q.exact()
	if o.exists("default", q.Path) {
		t.Error("the skeleton is left")
	}
	if !o.lacksAuxiliary() { // there livesOn would demand the skeleton that has just been removed
		q.livesOn("aux", "default")
	}
}

func TestOwnedTreeWithoutMetadataKeepsItsProgress(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	q.remove("/metadata")
	o.contains(o.ok("inspect", "--table", q.Name()), "next ATTACH would fail")
	o.contains(o.ok(q.cleanOrphan()...), "nothing to do")
	o.everywhere("DETACH TABLE " + q.SQLName("") + " PERMANENTLY SYNC")
	owner := "which cannot attach"
	if o.cluster.Engine().Before(lab.Engine258) { // no registry shows a detached table there
		owner = "may own it"
	}
	o.contains(o.ok("inspect", "--path", q.Path), owner)
	o.contains(o.ok(append(q.cleanOrphan(), "--only", "missing-metadata", noOwner)...), "nothing to do")

	// The remedy that both findings give.
	o.sql(q.Replicas[0], strings.Replace(q.DDL(q.SQLName("_twin")), q.Path+"'", q.Path+"_twin'", 1))
	o.put("default", q.Path+"/metadata", o.dump("default", q.Path+"_twin")[q.Path+"_twin/metadata"])
	o.sql(q.Replicas[0], "DROP TABLE "+q.SQLName("_twin")+" SYNC")
	o.everywhere("ATTACH TABLE " + q.SQLName(""))
	q.exact()
}

func TestRootWithoutMetadataIsMended(t *testing.T) {
	t.Parallel()
	for name, gone := range map[string][]string{
		"with its progress": {"/metadata", "/registry"},
		"a bare root": {
			"/metadata", "/registry", "/processed", "/failed", "/processing", "/persistent_processing",
		},
	} {
		t.Run(name, func(t *testing.T) {
			// An older server may hide an owner, so any detached table would keep the progress from being deleted.
			hidesOwners, clean := lab.DefaultEngine().Before(lab.Engine263), []string(nil)
			var o *operator
			if hidesOwners {
				o, clean = onOwn(t, lab.Options{Replicas: 1}), []string{noOwner}
			} else {
				o = onShared(t)
			}
			q := o.idle(lab.QueueSpec{})
			q.orphan()
			q.remove(gone...)
			create := q.DDL(q.SQLName("_again"))
			if err := q.Replicas[0].Exec(t.Context(), create); err == nil {
				t.Fatal("the root keeps no table from being created")
			}
			o.contains(fmt.Sprint(o.codes("--path", q.Path)), string(s3queue.MissingMetadata))
			o.contains(o.clean(append(clean, "--path", q.Path)...), "missing-metadata", "it has no metadata")
			o.ok(applyPlan...)
			o.sql(q.Replicas[0], create)
		})
	}
}

func TestCleanupsAtKeepersMemoryLimit(t *testing.T) {
	o := onShared(t)
	live, dropped := o.busy(lab.QueueSpec{Settings: ordered}), o.idle(lab.QueueSpec{})
	live.addStale(30)
	live.track("failed", "in/failed.csv", "")
	live.track("failed", "in/failed.csv", ".retriable")
	dropped.orphan()
	full, keeper, _ := o.proxied()
	keeper.SetRule(func(r lab.Request) (v lab.Verdict) {
		if r.Grows() {
			v.Code = -10
		}
		return v
	})
	full.ok("plan", "clean", "--table", live.Name(), "--path", dropped.Path, "--older-than", "0s", "-o", planFile)
	full.stopAt("do:erase-orphan", applyPlan...).kill()
	full.start("", applyPlan...).ends(0, "memory limit")
	if left := o.dump("default", live.Path+"/processed"); len(left) > 1 ||
		len(o.dump("default", live.Path+"/failed")) != 2 {
		t.Errorf("left: %v", left)
	}
	if left := o.dump("default", dropped.Path+"/processed"); len(left) > 1 ||
		o.exists("default", dropped.Path+"/processing") {
		t.Errorf("left of the orphan: %v", left)
	}

	// With no lock of its own, it still stops once another run has come.
	live.addStale(5)
	full.ok("plan", "clean", "--table", live.Name(), "-o", "clean.json")
	p := full.stopAt("do:remove-picked", "apply", "clean.json", "--yes")
	live.plan("-o", "other.json")
	o.ok("apply", "other.json", "--yes", "--through", "prepare")
	if r := p.wait(); r.code == 0 || len(o.dump("default", live.Path+"/processed")) != 6 {
		t.Errorf("it has deleted under another plan: %s", r)
	}
	live.exact()
}
