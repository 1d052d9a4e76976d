package tests

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/tests/lab"
)

// In these tests a cutover must be put right while something stands in the way.

// killedBehindTheFence is a busy queue whose cutover was killed once it had fenced the source.
func (o *operator) killedBehindTheFence() *queue {
	o.Helper()
	q := o.busy(lab.QueueSpec{})
	q.plan()
	o.stopAt("after:fence", applyPlan...).kill()
	return q
}

// withoutAux returns the operator who cannot reach the auxiliary Keeper.
func (o *operator) withoutAux() *operator {
	o.Helper()
	through, _, aux := o.proxied()
	aux.SetCut(true)
	return through
}

func TestKilledRunIsUndoneWhileTheTargetIsDown(t *testing.T) {
	o := onShared(t)
	q := o.killedBehindTheFence()
	through := o.withoutAux()
	through.fails(1, "is running again", rollback...)
	q.runs()
	o.finish(q)
}

func TestResumeLeavesAloneWhatAnotherRunHasFinished(t *testing.T) {
	o := onShared(t)
	q := o.killedBehindTheFence()
	through := o.withoutAux()
	late := through.stopAt("resuming", applyPlan...)
	o.elsewhere().ok(applyPlan...)
	// The queue has moved onto the Keeper that this run cannot reach, so it is not seen to run.
	if r := late.ends(6, "Keeper aux"); strings.Contains(r.stderr, "is running again") ||
		o.exists("default", q.Path+"/processing") {
		t.Fatalf("both trees are open: %s", r)
	}
	o.finish(q)
}

func TestResumeLiftsNoFenceOnAReplicaLeftBehind(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{Where: lab.Backlog})
	up, down := o.only(q.Replicas[0]), q.Replicas[1]
	o.sql(down, "DETACH TABLE "+q.SQLName("")+" SYNC")
	q.load()
	up.ok(q.planArgs("--leave-behind", o.value(down, "SELECT hostName()"))...)
	up.stopAt("after:fence", applyPlan...).kill()
	o.sql(down, "ATTACH TABLE "+q.SQLName(""))
	up.withoutAux().fails(6, "may be attached behind the fence", append(rollback, "--timeout", "3s")...)
	if o.exists("default", q.Path+"/processing") {
		t.Fatal("the fence was lifted under a table that has cached files as read")
	}
	up.ok(applyPlan...)
	o.ok(rollback...)
	q.exact()
	q.livesOn("default", "aux")
}

// Without SYSTEM PAUSE a file can begin after the drain, and DETACH then waits for it.
func TestSignalWhileADetachIsFinishingAFile(t *testing.T) {
	t.Parallel()
	cluster := sharedCluster(t, lab.Engine265)
	o, replica := newOperator(t, cluster).only(cluster.Replicas[0]), cluster.Replicas[0]
	q := o.queue(lab.QueueSpec{
		Replicas: []*lab.Replica{replica}, Settings: settings{"processing_threads_num": "1"}, Where: "sleep(3) = 0",
	})
	q.plan()
	p := o.stopAt("sql:DETACH", applyPlan...)
	noError(t, q.Write(1, 4_000_000))
	await := func(what, sql string) {
		o.eventually(func() error {
			if o.value(replica, sql) == "0" {
				return fmt.Errorf("%s has not begun", what)
			}
			return nil
		})
	}
	await("the file", "SELECT count() FROM "+q.SQLName("_rows0"))
	must(p.stdin.Write([]byte{0}))(t)
	await("the DETACH", "SELECT count() FROM system.processes WHERE startsWith(query, 'DETACH TABLE "+q.SQLName("")+
		"')")
	noError(t, p.cmd.Process.Signal(os.Interrupt))
	p.ends(5, "ingestion running")
	// An undo that did not wait would find the table attached, and the DETACH would stop it afterwards.
	if job := o.status().Jobs[0]; job.Stage != plan.Prepared || job.Replicas[0].Ingestion != protocol.Running {
		t.Fatalf("%+v", job)
	}
	q.runs()
	q.exact()
}
