package tests

import (
	"strings"
	"testing"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

var replicated = lab.QueueSpec{Replicated: true}

func TestReplicatedIsMovedAndRolledBack(t *testing.T) {
	t.Parallel()
	for name, own := range map[string]settings{
		"unordered": nil, "ordered": ordered, "hash ring": {"enable_hash_ring_filtering": "1"},
	} {
		t.Run(name, func(t *testing.T) {
			o := onShared(t).as(lab.Mover, lab.Native)
			q := o.busy(lab.QueueSpec{Replicated: true, Settings: own})
			q.plan()
			preview := o.ok("apply", planFile, "--dry-run")
			o.contains(preview, "on every other replica")
			if strings.Count(preview, "EXCHANGE TABLES "+q.SQLName("")) != 1 {
				t.Errorf("the tables are to be exchanged once:\n%s", preview)
			}
			o.ok(applyPlan...)
			q.runs()
			o.as(lab.Mover, lab.HTTP).ok(rollback...)
			q.runs()
			q.livesOn("default", "aux")
			o.ok(applyAll...)
			q.exact()
			q.livesOn("aux", "default")
		})
	}
}

// One queue lives through all the kills. Each run is killed one step later than the last, whose mess it must first
// clear.
func TestReplicatedUnderRepeatedKills(t *testing.T) {
	o := onShared(t)
	q := o.busy(replicated)
	q.plan()
	untilCommit := []string{"check", "pin", "backup", "copy", "successor", "ready", "drain", "fence", "detach"}
	for _, point := range points(untilCommit, nil, "after:successor", "after:drain", "after:fence", "after:detach") {
		o.stopAt(point, applyPlan...).kill()
		if stage := o.status().Jobs[0].Stage; stage.Committed() {
			t.Fatalf("killed at %s, the stage is %s", point, stage)
		}
		if allFaults {
			o.ok(rollback...)
			q.runs()
		}
	}
	for _, point := range []string{"committing", "after:catch-up", "sql:EXCHANGE"} {
		o.stopAt(point, applyPlan...).kill()
	}
	o.elsewhere().ok(applyPlan...)
	q.runs()
	for _, point := range []string{"after:fence", "after:detach", "after:catch-up", "sql:DROP"} {
		o.stopAt(point, rollback...).kill()
	}
	o.elsewhere().ok(rollback...)
	q.runs()
	q.livesOn("default", "aux")
	for _, point := range []string{"before:confirm", "after:drop", "deleting", "before:unpin"} {
		o.stopAt(point, applyAll...).kill()
	}
	o.elsewhere().ok(applyAll...)
	q.exact()
	q.livesOn("aux", "default")
}

func TestReplicatedShardsMoveTogether(t *testing.T) {
	o := onShared(t)
	q := o.busy(lab.QueueSpec{Replicated: true, Sharded: true})
	o.only(q.Replicas[0]).fails(3, "which is not in the plan", q.planArgs()...)
	if got := o.fails(3, "/{shard}/", q.planArgs("--to-path", "/one")...); strings.Contains(got.stderr,
		"not in the plan") {
		t.Errorf("the other shard is refused too: %s", got)
	}
	q.plan()
	livesOn := func(ensemble, other string) {
		t.Helper()
		for i, r := range q.Replicas {
			path := strings.Replace(q.Path, "{replica}", []string{"ch-1", "ch-2"}[i], 1)
			if got := q.resolved(r); got != strings.TrimPrefix(ensemble+":"+path, "default:") ||
				o.exists(other, path+"/registry") {
				t.Errorf("shard %d is at %s, or has left a tree on %s", i+1, got, other)
			}
		}
	}
	// Each of these comes for the second shard, once the first has been through it.
	for _, point := range []string{"do:fence-paused", "committing"} {
		o.stopAt(point, applyPlan...).next().kill()
	}
	if jobs := o.status().Jobs; jobs[0].Stage != plan.Swapping || jobs[1].Stage != plan.CuttingOver {
		t.Fatalf("just the first shard should have committed: %+v", jobs)
	}
	o.ok(rollback...)
	q.runs()
	livesOn("default", "aux")
	o.ok(applyAll...)
	q.exact()
	livesOn("aux", "default")
}

func TestReplicatedIsRetriedCleanedAndConverted(t *testing.T) {
	o := onShared(t)
	q := o.idle(replicated)
	failed, claimed := q.NextKey(), q.NextKey()
	q.fail(failed)
	noError(t, q.Put(failed, 3))
	o.ok("plan", "retry", "--table", q.Name(), "-o", "retry.json")
	o.ok("apply", "retry.json", "--yes")
	q.feed(1)

	o.put("default", q.Path+"/processing/"+s3queue.NodeName(claimed), `{"hostname":"ch-1","processor_id":"x"}`)
	noError(t, q.Put(claimed, 3))
	o.ok("plan", "clean", "--table", q.Name(), "--only", "abandoned-claim", "--older-than", "0s", "-o", "clean.json")
	o.contains(o.ok("apply", "clean.json", "--yes"), "1 stale znode")
	q.feed(1)

	q.plan("--mode", "ordered", "--vouch-for-order")
	o.ok(applyAll...)
	o.contains(q.ddl(q.Replicas[1]), "mode = 'ordered'")
	q.exact()
}

func TestReplicatedThatForbidsDetachIsRefused(t *testing.T) {
	const setting = "database_replicated_allow_detach_permanently"
	o := onOwn(t, lab.Options{Replicas: 1, Config: "<" + setting + ">0</" + setting + ">"})
	q := o.idle(replicated)
	before := q.snapshot()
	o.fails(3, setting+" = 0", q.planArgs()...)
	o.same(before, q.snapshot())
	q.runs()
}
