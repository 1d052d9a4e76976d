package tests

import (
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

// In these tests someone else acts on the cluster while a plan is under way.

func TestQueueCreatedInsideTheCopyIsNotDeleted(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	q.plan()
	o.ok(prepare...)
	q.twin("_inner", "aux:"+q.Path+"/inner")
	before := q.snapshot()
	o.fails(3, "lies inside", applyPlan...)
	o.fails(3, "lies inside", rollback...)
	o.same(before, q.snapshot())
}

func TestSuccessorDroppedOrTableAttachedBehindTheFence(t *testing.T) {
	o := onShared(t)
	q := o.killedBehindTheFence()
	spare := o.value(q.Replicas[0],
		"SELECT table FROM system.detached_tables"+q.where()+" AND table LIKE '%keepermig%'")
	o.sql(q.Replicas[0], "ATTACH TABLE "+q.Database+"."+spare, "DROP TABLE "+q.Database+"."+spare+" SYNC")
	o.everywhere("ATTACH TABLE " + q.SQLName(""))
	time.Sleep(2 * time.Second) // for the tables to cache the files that they cannot claim
	o.finish(q)
}

func TestRollbackAfterTheMoveChecksWhatItRestsOn(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	q.plan()
	o.ok(applyPlan...)
	before := q.snapshot()
	o.put("aux", "/another-root", "")
	o.with("KEEPERMIG_KEEPER="+o.cluster.Ensemble("default").Flag()+" "+o.cluster.Ensemble("aux").Flag()+
		"/another-root").fails(3, "no sign of this plan", rollback...)
	o.same(before, q.snapshot())
	o.everywhere("ALTER TABLE " + q.SQLName("") + " MODIFY SETTING deduplication_v2 = 0")
	o.fails(3, "deduplication_v2", rollback...)
}

func TestExitSixWhileTheSourceKeeperIsAway(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	q.plan()
	o.stopAt("after:detach", applyPlan...).kill()
	through, main, _ := o.proxied()
	main.SetCut(true)
	through.fails(6, "INGESTION IS STOPPED", applyPlan...)
	o.finish(q)
}

func TestPruneDoesNotFollowSomeoneElsesRollback(t *testing.T) {
	o := onShared(t)
	q := o.busy(lab.QueueSpec{})
	q.plan()
	first := o.stopAt("phase:prune", applyAll...)
	o.elsewhere().stopAt("after:catch-up", rollback...).kill()
	first.ends(5, "someone else has changed it")
	q.runs()
	o.finish(q)
}

func TestOrphanAdoptedHalfDeleted(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	q.orphan()
	o.clean("--path", q.Path, "--older-than", "0s")
	o.stopAt("deleting", applyPlan...).kill()
	noError(t, o.cluster.Ensemble("default").Remove(q.Path+"/processed/"+s3queue.NodeName(q.Key(1))))
	q.twin("_adopter", q.Path)
	o.fails(3, "no longer provably an orphan", applyPlan...)
	o.start("", rollback...).ends(0, "plan restore")
	if stage := o.status().Jobs[0].Stage; stage != plan.RolledBack {
		t.Fatal(stage)
	}
	o.restore(planFile + ".run/*-1.backup")
	o.everywhere(q.DDL(q.SQLName("")))
	q.exact()
}
