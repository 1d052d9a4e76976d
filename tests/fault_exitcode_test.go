package tests

import (
	"strings"
	"testing"

	"github.com/keepermig/keepermig/tests/lab"
)

// In these tests a run must say what it has seen, and no more.

func TestWrongFlagsAfterAKillNeverHideAStop(t *testing.T) {
	o := onShared(t)
	q := o.killedBehindTheFence()
	main, aux := o.cluster.Ensemble("default").Addrs()[0], o.cluster.Ensemble("aux").Addrs()[0]
	for _, keepers := range []string{"", "aux=" + aux, aux + " aux=" + main} {
		for _, command := range [][]string{applyPlan, rollback} {
			r := o.with("KEEPERMIG_KEEPER="+keepers).fails(6, "INGESTION IS STOPPED", command...)
			if strings.Contains(r.stderr, "Attach it") {
				t.Errorf("with --keeper %q: %s", keepers, r)
			}
		}
	}
	o.with("KEEPERMIG_CLICKHOUSE=").fails(6, "INGESTION IS STOPPED", applyPlan...)
	// An undo does not need the target.
	o.with("KEEPERMIG_KEEPER="+main).fails(2, "is running again", applyPlan...)
	q.runs()
	o.finish(q)
}

func TestWrongRootIsNamedAndNeverTakenForSuccess(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	main, aux := o.cluster.Ensemble("default").Addrs()[0], o.cluster.Ensemble("aux").Addrs()[0]
	o.put("default", "/elsewhere", "")
	o.put("aux", "/elsewhere", "")
	wrongMain, wrongAux := o.with("KEEPERMIG_KEEPER="+main+"/elsewhere aux="+aux),
		o.with("KEEPERMIG_KEEPER="+main+" aux="+aux+"/elsewhere")
	q.plan()
	o.ok("apply", planFile, "--yes", "--through", "prepare")
	wrongMain.fails(3, "--keeper default=", rollback...)
	wrongMain.fails(3, "--keeper default=", applyPlan...)

	o.stopAt("after:fence", applyPlan...).kill()
	wrongAux.fails(3, "is running again", rollback...)

	o.ok(applyPlan...)
	wrongMain.fails(3, "--keeper default=", rollback...)
	wrongAux.fails(3, "--keeper aux=", applyAll...)
	o.contains(wrongAux.ok("status", planFile), "the stage may be wrong")
	o.stopAt("before:delete", applyAll...).kill()
	wrongMain.fails(3, "shows no sign of this plan", applyAll...)
	o.finish(q)
}

func TestPausedQueueIsExitSixWhileKeeperIsAway(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	q.plan()
	o.stopAt("after:drain", applyPlan...).kill()
	through, main, aux := o.proxied()
	main.SetCut(true)
	aux.SetCut(true)
	through.fails(6, "INGESTION IS STOPPED", append(applyPlan, "--timeout", "2s")...)
	o.finish(q)
}

func TestDryRunAndRunAgreeAfterACleanUp(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{Settings: ordered})
	q.addStale(50)
	o.clean("--table", q.Name())
	o.contains(o.ok(applyPlan...), "50 stale znode")
	for _, at := range []*operator{o, o.elsewhere()} {
		for _, command := range [][]string{append(rollback, "--dry-run"), rollback} {
			if r := at.fails(3, "plan restore", command...); strings.Contains(r.stdout, "as it was") {
				t.Errorf("%v: %s", command, r)
			}
		}
		for _, command := range [][]string{append(applyPlan, "--dry-run"), applyPlan} {
			said := at.ok(command...)
			o.contains(said, "nothing to do")
			if strings.Contains(said, ". remove") {
				t.Errorf("%v lists a step:\n%s", command, said)
			}
		}
	}
}
