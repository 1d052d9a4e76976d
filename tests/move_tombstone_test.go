package tests

import (
	"strings"
	"testing"

	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

// oldStatementFails demands that a CREATE with the old path fails, and gives the new one.
func (q *queue) oldStatementFails(newPath string) {
	q.o.Helper()
	before := q.o.dump("default", q.Path)
	_, err := q.Replicas[0].Query(q.o.Context(), q.DDL(q.SQLName("_rebuilt")))
	if err == nil || !strings.Contains(strings.ReplaceAll(err.Error(), `\`, ""), "use keeper_path = '"+newPath+"'") {
		q.o.Fatalf("the old statement gives %v", err)
	}
	q.o.same(before, q.o.dump("default", q.Path))
}

func (q *queue) removeTombstone() {
	q.o.Helper()
	q.o.clean("--path", q.Path, "-o", "free.json")
	q.o.ok("apply", "free.json", "--yes")
}

func TestOldStatementFailsAfterADefaultPrune(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		engine lab.Engine
		spec   lab.QueueSpec
	}{
		"unordered": {lab.DefaultEngine(), lab.QueueSpec{}}, "ordered": {lab.DefaultEngine(), lagLayouts["ordered"]},
		"26.5": {lab.Engine265, lab.QueueSpec{}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOperator(t, sharedCluster(t, c.engine))
			q := o.idle(c.spec)
			q.plan()
			o.ok(applyAll...)
			q.oldStatementFails("aux:" + q.Path)
			o.contains(o.ok(applyAll...), "nothing to do")
			q.exact()
		})
	}
}

func TestTombstoneGivesWayToAMoveBackAndToACleanUpThatNamesIt(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	q.plan()
	o.ok(applyAll...)
	o.write("first.json", o.read(planFile))
	findings := o.inspect("--path", q.Path).Queue(s3queue.ParseLocation(q.Path)).Findings
	if len(findings) != 1 || findings[0].Code != s3queue.MovedAway || findings[0].Severity != s3queue.Info {
		t.Errorf("%+v", findings)
	}
	other := o.idle(lab.QueueSpec{})
	other.refuses("has moved to", other.planArgs("--to", "default", "--to-path", q.Path)...)

	o.ok(q.planArgs("--to", "default")...)
	o.ok(applyPlan...)
	o.ok(rollback...)
	q.oldStatementFails("aux:" + q.Path)
	o.ok(applyAll...)
	q.livesOn("default", "aux")
	q.refuses("The plan has been pruned", "rollback", "first.json", "--yes")

	o.contains(o.clean("--path", "aux:"+q.Path, "--only", "tombstone"), "tombstone")
	o.ok(applyPlan...)
	if left := o.dump("aux", q.Path); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
	q.exact()
}

// The remedy must not lead to taking the queue back to where it has moved from.
func TestOutdatedFileIsToldTheQueuesPath(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	q.plan()
	o.ok(applyAll...)
	r := o.fails(3, "keeper_path = '"+o.auxiliaryPath(q.Path)+"'", q.edited("in/**.csv", "in/**")...)
	if strings.Contains(r.stderr, "plan clean") {
		t.Error(r)
	}
}
