package tests

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

var moveSteps = []string{
	"check", "pin", "backup", "copy", "successor", "drain", "detach", "fence", "catch-up", "swap", "confirm", "drop",
	"delete", "unpin",
}

// points returns every failpoint around the steps, with some inside them; or,
// unless all faults are asked for, only the representative ones.
func points(steps []string, inside []string, representative ...string) []string {
	if !allFaults {
		return representative
	}
	all := slices.Clone(inside)
	for _, step := range steps {
		all = append(all, "before:"+step, "after:"+step)
	}
	return all
}

// status demands exit 6 if some queue is shown as stopped.
func (o *operator) status() (status apply.Status) {
	o.Helper()
	r := o.run("status", planFile, "--format", "json")
	err := json.Unmarshal([]byte(r.stdout), &status)
	isStopped := slices.ContainsFunc(status.Jobs, apply.JobStatus.IsStopped)
	if err != nil || (r.code != 6 && (r.code != 0 || isStopped)) {
		o.Fatalf("status gives %s", r)
	}
	return status
}

// elsewhere is another machine, which has only the plan file.
func (o *operator) elsewhere() *operator {
	other := newOperator(o.T, o.cluster)
	other.env = o.env
	other.write(planFile, o.read(planFile))
	return other
}

func TestKilledThenRolledBackThenKilledThenResumed(t *testing.T) {
	t.Parallel()
	for _, point := range points(moveSteps,
		[]string{"committing", "sql:SYSTEM PAUSE", "sql:ATTACH", "sql:EXCHANGE", "sql:DROP", "deleting"},
		"after:copy", "after:drain", "after:fence", "committing", "after:catch-up", "sql:EXCHANGE", "after:drop",
		"after:delete") {
		t.Run(point, func(t *testing.T) {
			o := onShared(t)
			q := o.busy(lab.QueueSpec{})
			q.plan()
			o.stopAt(point, applyAll...).kill()
			if stage := o.status().Jobs[0].Stage; stage == plan.Pruning || stage == plan.Finished {
				o.fails(3, "the other way", rollback...)
			} else {
				o.ok(rollback...)
				q.runs()
				q.livesOn("default", "aux")
				o.stopAt(point, applyAll...).kill()
			}
			o.elsewhere().ok(applyAll...)
			q.exact()
			q.livesOn("aux", "default")
			o.contains(o.ok(applyAll...), "nothing to do")
			o.ok("audit", planFile, "--verify")
		})
	}
}

func TestRollbackKilled(t *testing.T) {
	t.Parallel()
	steps := []string{"drain", "detach", "fence", "catch-up", "swap", "confirm", "discard"}
	for _, point := range points(steps, []string{"committing", "sql:EXCHANGE", "sql:DROP"}, "after:fence",
		"after:catch-up", "sql:DROP") {
		t.Run(point, func(t *testing.T) {
			o := onShared(t)
			var spec lab.QueueSpec
			if strings.HasPrefix(point, "after:") {
				spec.Settings = ordered
			}
			q := o.busy(spec)
			q.plan()
			o.ok(applyPlan...)
			q.runs()
			o.stopAt(point, rollback...).kill()
			o.ok(applyPlan...) // a change of mind
			q.runs()
			o.stopAt(point, rollback...).kill()
			o.elsewhere().ok(rollback...)
			q.exact()
			q.livesOn("default", "aux")
		})
	}
}

func TestApplyRollbackApplyPrune(t *testing.T) {
	t.Parallel()
	for _, engine := range []lab.Engine{lab.DefaultEngine(), lab.Engine265} {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			o := newOperator(t, sharedCluster(t, engine))
			q := o.busy(lab.QueueSpec{})
			q.plan()
			o.ok(applyPlan...)
			q.runs()
			o.contains(o.ok("rollback", planFile, "--dry-run"), "EXCHANGE TABLES", "discard")
			o.contains(o.ok(rollback...), "as it was", "Ingestion was stopped for")
			q.runs()
			q.livesOn("default", "aux")
			o.contains(o.ok(rollback...), "nothing to do")
			o.ok(applyPlan...)
			o.ok(applyAll...)
			q.exact()
			q.livesOn("aux", "default")
		})
	}
}

func TestStatusFollowsTheCluster(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	q.plan()
	expect := func(stage plan.Stage, step plan.StepName, ingestion protocol.Ingestion, next string) {
		t.Helper()
		status := o.elsewhere().status()
		job := status.Jobs[0]
		if job.Stage != stage || job.Step != step || job.Replicas[0].Ingestion != ingestion ||
			job.Replicas[1].Ingestion != ingestion || string(status.Next) != next {
			t.Fatalf("want %s, %s, %s and %q, got %+v", stage, step, ingestion, next, status)
		}
	}
	const again = "keepermig apply " + planFile
	expect(plan.NotStarted, "", protocol.Running, again)
	o.ok(prepare...)
	expect(plan.Prepared, plan.StepSuccessor, protocol.Running, again)
	o.stopAt("after:drain", applyPlan...).kill()
	expect(plan.CuttingOver, plan.StepSuccessor, protocol.Stopped, again)
	o.stopAt("after:fence", applyPlan...).kill()
	expect(plan.CuttingOver, plan.StepFence, protocol.Stopped, again)
	o.fails(2, "is detached on", "inspect", "--table", q.Name())
	o.eventually(func() error {
		if o.inspect("--path", q.Path).Count(s3queue.Error) == 0 {
			return errors.New("inspect does not see that no run is at work")
		}
		return nil
	})
	o.stopAt("after:catch-up", applyPlan...).kill()
	expect(plan.Swapping, plan.StepCatchUp, protocol.Stopped, again)
	o.ok(applyPlan...)
	expect(plan.Moved, plan.StepConfirm, protocol.Running, again+" --through prune")
	o.ok(applyAll...)
	expect(plan.Finished, plan.StepUnpin, protocol.Running, "")
	q.exact()
}

func TestTwoRunsNeverWorkAtOnce(t *testing.T) {
	o := onShared(t)
	q := o.busy(lab.QueueSpec{})
	q.plan()
	o.ok(q.planArgs("-o", "second.json")...)
	first := o.stopAt("sql:EXCHANGE", applyPlan...)
	o.elsewhere().fails(3, "is running keepermig on", applyPlan...)
	o.fails(3, "is held by plan", "apply", "second.json", "--yes")

	// Frozen, the first run looks dead and is replaced. Its EXCHANGE would now swap back.
	noError(t, first.cmd.Process.Signal(syscall.SIGSTOP))
	o.elsewhere().ok(applyPlan...)
	noError(t, first.cmd.Process.Signal(syscall.SIGCONT))
	first.ends(1, "taken over")
	o.ok(applyAll...)
	q.exact()
	q.livesOn("aux", "default")
}

func TestRunThatLostItsLockCannotCommit(t *testing.T) {
	o := onShared(t)
	q := o.busy(lab.QueueSpec{})
	q.plan()
	first := o.stopAt("committing", applyPlan...)
	noError(t, first.cmd.Process.Signal(syscall.SIGSTOP))
	o.elsewhere().ok(rollback...)
	noError(t, first.cmd.Process.Signal(syscall.SIGCONT))
	first.ends(1, "taken over")
	q.exact()
	q.livesOn("default", "aux")
}

func TestSignalsAndMaxPause(t *testing.T) {
	o := onShared(t)
	q := o.busy(lab.QueueSpec{})
	q.plan()
	interrupt := func(point string, signal os.Signal) *process {
		p := o.stopAt(point, applyAll...)
		noError(t, p.cmd.Process.Signal(signal))
		time.Sleep(500 * time.Millisecond) // for the signal to arrive
		return p
	}
	expect := func(stage plan.Stage) {
		t.Helper()
		q.runs()
		if got := o.status().Jobs[0]; got.Stage != stage || got.Replicas[0].Ingestion != protocol.Running ||
			got.Replicas[1].Ingestion != protocol.Running {
			t.Fatalf("want %s and running, got %+v", stage, got)
		}
	}
	interrupt("after:backup", os.Interrupt).ends(5, "interrupted")
	expect(plan.Preparing)
	interrupt("after:drain", os.Interrupt).ends(5, "ingestion running")
	expect(plan.Prepared)
	interrupt("after:fence", syscall.SIGTERM).ends(5, "Ingestion was stopped for")
	expect(plan.Prepared)
	slow := o.stopAt("sql:SYSTEM PAUSE", append(applyAll, "--max-pause", "1s")...)
	time.Sleep(1100 * time.Millisecond)
	slow.ends(5, "--max-pause")
	expect(plan.Prepared)
	interrupt("after:catch-up", syscall.SIGTERM).ends(5, "runs on the new tree")
	expect(plan.Moved)
	o.ok(applyAll...)
	q.exact()
}

func TestWindow(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	q.plan()
	zone := must(time.LoadLocation("Asia/Kathmandu"))(t)
	window := func(from, to time.Duration) []string {
		clock := func(d time.Duration) string { return time.Now().In(zone).Add(d).Format("15:04") }
		return append(applyPlan, "--window", clock(from)+"-"+clock(to)+" Asia/Kathmandu")
	}
	o.fails(5, "the window is closed", window(2*time.Hour, 3*time.Hour)...)
	o.fails(5, "the window is closed", window(-time.Hour, 4*time.Minute)...)
	if stage := o.status().Jobs[0].Stage; stage != plan.Prepared {
		t.Fatalf("outside the window prepare runs and no more, but the stage is %s", stage)
	}
	o.ok(window(-12*time.Hour, 11*time.Hour)...)
	q.exact()
}

func TestJournalThatCannotBeWritten(t *testing.T) {
	o := onShared(t)
	q := o.busy(lab.QueueSpec{})
	q.plan()
	journal := o.path(planFile + ".run/journal.jsonl")
	p := o.stopAt("after:fence", applyPlan...)
	noError(t, os.Rename(journal, journal+".kept"))
	noError(t, os.Mkdir(journal, 0o700))
	p.ends(1, "write the journal")
	q.runs()
	if log := o.fails(1, "write the journal", applyPlan...).stderr; strings.Contains(log, ": drain") {
		t.Fatalf("a step started without a journal:\n%s", log)
	}
	noError(t, os.Remove(journal))
	noError(t, os.Rename(journal+".kept", journal))
	o.ok(applyAll...)
	q.exact()
	o.contains(o.ok("audit", planFile), "ran keepermig apply --through prune", "EXCHANGE TABLES", "checksum",
		"The journal verifies")
	o.write(planFile+".run/journal.jsonl",
		strings.Replace(o.read(planFile+".run/journal.jsonl"), "EXCHANGE", "EXCHANGF", 1))
	o.fails(1, "was edited", "audit", planFile, "--verify")
}
