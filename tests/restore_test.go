package tests

import (
	"strings"
	"testing"

	"github.com/keepermig/keepermig/tests/lab"
)

func TestRestoreADroppedQueue(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	o.contains(o.ok("backup", "--table", q.Name(), "-o", "q.backup"), "verified")
	o.fails(2, "never replaced", "backup", "--path", q.Path, "-o", "q.backup")
	o.fails(3, "never overwrites", "plan", "restore", "--from", "q.backup")
	o.everywhere("DROP TABLE " + q.SQLName("") + " SYNC")
	o.ok("plan", "restore", "--from", "q.backup", "-o", planFile)
	o.put("default", q.Path, "") // an empty root is as good as none
	o.stopAt("before:restore", applyPlan...).kill()
	o.ok(applyPlan...)
	o.everywhere(q.DDL(q.SQLName("")))
	q.exact()
	o.everywhere("DROP TABLE " + q.SQLName("") + " SYNC")
	if o.exists("default", q.Path) {
		t.Fatal("the restored tree outlives its queue")
	}
}

func TestRestoreAPrunedTreeFenced(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	q.plan()
	o.ok(prepare...)
	q.feed(5)
	o.ok(applyPlan...)
	before := o.dump("default", q.Path+"/processed")
	o.ok(applyAll...)
	o.restore(planFile + ".run/*prune*")
	o.same(before, o.dump("default", q.Path+"/processed"))
	if len(before) != 16 || o.exists("default", q.Path+"/processing") {
		t.Fatalf("%d nodes; the tree must come back whole and fenced", len(before))
	}
	o.fails(3, "not empty", "plan", "restore", "--open", "--from", planFile+".run/001-prune-1.backup")
	noError(t, o.cluster.Ensemble("default").Remove(q.Path))
	o.restore(planFile+".run/*prune*", "--open")
	if !o.exists("default", q.Path+"/processing") {
		t.Fatal("--open left the tree fenced")
	}
	q.exact()
}

func TestRestoreOntoAnotherKeeper(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"unordered", "ordered"} {
		t.Run(name, func(t *testing.T) {
			o := onShared(t)
			q := o.idle(selectionLayouts[name])
			o.ok("backup", "--table", q.Name(), "-o", "events.backup")
			q.dropView()
			o.everywhere("DROP TABLE " + q.SQLName("") + " SYNC")
			restore := []string{"plan", "restore", "--from", "events.backup", "--to", "aux", "-o", planFile}

			o.contains(o.ok(restore...), "comes back paused")
			o.ok(applyPlan...)
			if !o.exists("aux", q.Path+"/metadata") || o.exists("aux", q.Path+"/processing") {
				t.Error("without --open the tree is not there and fenced")
			}
			o.fails(3, "is not empty", restore...)
			o.fails(2, "must start with /", append(restore, "--to-path", "new")...)

			o.contains(o.ok(append(restore, "--to-path", q.Path+"_new", "--open")...), "read every file twice")
			_, clause, _ := strings.Cut(strings.Join(strings.Fields(o.ok(applyPlan...)), " "),
				"Create its table with: ")
			ddl, _, _ := strings.Cut(q.DDL(q.SQLName("")), "SETTINGS")
			o.everywhere(ddl + clause + ", polling_min_timeout_ms = 100, polling_max_timeout_ms = 400")
			q.createView()
			if got := q.resolved(q.Replicas[0]); got != "aux:"+q.Path+"_new" {
				t.Errorf("the table is on %s", got)
			}
			q.exact()
		})
	}
}

func TestWrongCleanupOfAnOrphanIsUndone(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		settings settings
		kill     string
	}{
		"unordered":                   {},
		"ordered, killed as it opens": {ordered, "do:lift"},
	} {
		t.Run(name, func(t *testing.T) {
			o := onOwn(t, lab.Options{})
			q, unlogged := o.idle(lab.QueueSpec{Settings: c.settings}), o.withoutQueryLog()
			q.detachDatabase(q.Replicas...)
			o.contains(unlogged.ok(q.cleanOrphan()...), "A fenced skeleton stays")
			unlogged.ok(applyPlan...)
			q.isFencedSkeleton()
			q.attachDatabase(q.Replicas...)
			noError(t, q.Write(3, 3))
			q.staysAt(30)
			o.fails(4, "orphan-tree backup", "inspect", "--table", q.Name(), "--fail-on", "error")

			restore := []string{"apply", "restore.json", "--yes"}
			o.ok("plan", "restore", "--from", planFile+".run/001-orphan-tree-1.backup", "-o", "restore.json")
			o.contains(o.ok("apply", "restore.json", "--dry-run"), "DETACH TABLE")
			if c.kill != "" {
				o.stopAt(c.kill, restore...).kill()
				o.fails(6, "ingestion stopped", "status", "restore.json")
			}
			o.ok(restore...)
			q.exact()
			if codes := o.codes("--table", q.Name()); len(codes) > 0 {
				t.Errorf("got %v", codes)
			}
		})
	}
}
