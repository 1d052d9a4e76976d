package tests

import (
	"testing"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/tests/lab"
)

// In these tests an earlier release makes the plan and is killed, and this program takes over.

// release returns the operator who runs the first release, in the same directory.
func (o *operator) release() *operator { return o.running(lab.Releases[0]) }

func (o *operator) running(release string) *operator {
	o.Helper()
	old := *o
	old.program = must(released[release]())(o.T)
	return &old
}

func TestWhatTheReleaseLeftIsRolledBackOrFinished(t *testing.T) {
	t.Parallel()
	inside := []string{
		"before:check", "sql:ALTER", "sql:SYSTEM PAUSE", "committing", "sql:ATTACH", "sql:EXCHANGE", "sql:DROP",
		"deleting",
	}
	for _, point := range points(nil, append(inside, after(moveSteps)...), "after:successor", "after:drain",
		"committing", "sql:EXCHANGE", "deleting") {
		t.Run(point, func(t *testing.T) {
			o := onShared(t)
			old, q := o.release(), o.busy(lab.QueueSpec{})
			old.ok(q.planArgs()...)
			old.stopAt(point, applyAll...).kill()
			if stage := o.status().Jobs[0].Stage; stage != plan.Pruning && stage != plan.Finished {
				o.ok(rollback...)
				q.runs()
				q.livesOn("default", "aux")
				old.stopAt(point, applyAll...).kill()
			}
			o.ok(applyAll...)
			q.exact()
			q.livesOn("aux", "default")
			o.ok("audit", planFile, "--verify")
		})
	}
}

func TestRollbackThatTheReleaseLeftIsFinished(t *testing.T) {
	t.Parallel()
	all := append(after([]string{"drain", "detach", "fence", "catch-up", "swap", "confirm"}), "committing",
		"sql:EXCHANGE", "sql:DROP")
	for _, point := range points(nil, all, "after:fence", "after:catch-up") {
		t.Run(point, func(t *testing.T) {
			o := onShared(t)
			old, q := o.release(), o.busy(lab.QueueSpec{Settings: ordered})
			old.ok(q.planArgs()...)
			old.ok(applyPlan...)
			old.stopAt(point, rollback...).kill()
			o.ok(rollback...)
			q.exact()
			q.livesOn("default", "aux")
		})
	}
}

func TestConversionThatTheReleaseLeftIsFinished(t *testing.T) {
	t.Parallel()
	for _, point := range points(nil,
		after([]string{"backup", "rehearse", "drain", "fence", "prove", "seed", "catch-up", "swap"}), "after:seed") {
		t.Run(point, func(t *testing.T) {
			o := onShared(t)
			old, q := o.release(), o.idle(lab.QueueSpec{})
			old.ok(q.planArgs("--mode", "ordered", "--buckets", "4")...)
			old.stopAt(point, applyAll...).kill()
			noError(t, q.Write(5, 3))
			o.finish(q)
		})
	}
}

func TestRetryThatTheReleaseLeftIsFinished(t *testing.T) {
	t.Parallel()
	for _, point := range points(nil, after([]string{"drain", "detach", "backup", "remove"}), "after:detach") {
		t.Run(point, func(t *testing.T) {
			o := onShared(t)
			old, q := o.release(), o.idle(lab.QueueSpec{Settings: settings{"loading_retries": "0"}})
			q.fail("in/bad.csv")
			noError(t, q.Put("in/bad.csv", 5))
			old.ok("plan", "retry", "--table", q.Name(), "-o", planFile)
			old.stopAt(point, applyPlan...).kill()
			o.ok(applyPlan...)
			q.exact()
			q.livesOn("default", "aux")
		})
	}
}

// The second release brought alters, replays and skips.
func TestWhatTheSecondReleaseLeftIsFinished(t *testing.T) {
	t.Parallel()
	for _, point := range points(nil, after([]string{"copy", "fence", "swap", "drop", "delete"}), "after:fence") {
		t.Run("alter "+point, func(t *testing.T) {
			o := onShared(t)
			old, q := o.running(lab.Releases[1]), o.busy(ofJSON(lab.QueueSpec{}, o.cluster.S3))
			old.ok(q.planAlter(q.widened())...)
			old.stopAt(point, applyAll...).kill()
			if stage := o.status().Jobs[0].Stage; stage != plan.Pruning && stage != plan.Finished {
				o.ok(rollback...)
				q.livesOn("default", "aux")
				old.stopAt(point, applyAll...).kill()
			}
			o.ok(applyAll...)
			q.isAltered()
			q.exact()
		})
	}
	for _, name := range []string{"unordered", "ordered"} {
		t.Run("skip and replay, "+name, func(t *testing.T) {
			o := onShared(t)
			old, q := o.running(lab.Releases[1]), o.queue(selectionLayouts[name])
			q.stopWith(q.dropView, 8)
			old.ok(q.planOf("skip", "--match", "in/00000{1..5}.csv")...)
			old.stopAt("before:mark", applyPlan...).kill()
			o.ok(applyPlan...)
			old.ok(q.planOf("replay", "--match", "in/00000{4..5}.csv")...)
			old.stopAt("after:detach", applyPlan...).kill()
			o.ok(applyPlan...)
			q.createView()
			q.arrivals(8, func(n int) int { return min(1, n/4) })
		})
	}
}

func after(steps []string) (points []string) {
	for _, step := range steps {
		points = append(points, "after:"+step)
	}
	return points
}
