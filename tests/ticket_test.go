package tests

import (
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/tests/lab"
)

// These scenarios are about what status and audit say, which people put into tickets.

type auditedJob struct {
	Queue, Stage, Result, Refusal string
	PauseSeconds                  float64 `json:"pause_seconds"`
}

func (o *operator) audited() []auditedJob {
	o.Helper()
	return decoded[struct{ Jobs []auditedJob }](o, "audit", planFile).Jobs
}

func TestAuditCountsAnOutageThatSeveralRunsShare(t *testing.T) {
	o := onShared(t)
	before := time.Now()
	q := o.killedBehindTheFence()
	stopped := time.Now()
	o.fails(6, "INGESTION IS STOPPED", "status", planFile)
	time.Sleep(3 * time.Second)
	atLeast := time.Since(stopped)
	o.withoutAux().fails(1, "is running again", applyPlan...)
	o.ok(applyPlan...)
	o.ok("status", planFile)

	for command, seconds := range map[string]float64{
		"audit": o.audited()[0].PauseSeconds, "status": o.status().Jobs[0].PauseSeconds,
	} {
		if seconds < atLeast.Seconds() || seconds > time.Since(before).Seconds() {
			t.Errorf("%s gives %.1f s for an outage of over %s", command, seconds, atLeast)
		}
	}
	o.ok("audit", planFile, "--verify")
	q.exact()
}

func TestFleetsQueueStaysRolledBack(t *testing.T) {
	o := onShared(t)
	f := o.fleet(2, lab.QueueSpec{})
	kept, returned := f[0], f[1]
	for _, q := range f {
		q.feed(3)
	}
	o.ok(f.plan()...)
	o.ok(applyPlan...)
	o.ok(append(rollback, "--table", returned.Name())...)
	o.contains(o.rowOf(o.ok("status", planFile), returned), string(plan.RolledBack))
	o.ok("diagnose", "--plan", planFile)

	o.ok(append(applyAll, "--table", f.glob())...)
	if status := o.status(); status.Jobs[1].Stage != plan.RolledBack || status.Next != "" {
		t.Fatalf("%+v", status)
	}
	returned.livesOn("default", "aux")

	o.fails(3, "prune has removed", append(rollback, "--table", kept.Name())...)
	if job := o.audited()[0]; job.Result != "ok" || job.Refusal == "" || strings.Contains(o.ok("audit", planFile),
		"not ok") {
		t.Errorf("after a refused rollback: %+v", job)
	}
	o.ok(append(applyAll, "--table", returned.Name())...)
	returned.livesOn("aux", "default")
	f.exact()
}

func TestFlagThatWouldDoNothingIsBadUsage(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	ordered := o.idle(lab.QueueSpec{Settings: settings{"mode": "'ordered'", "buckets": "2"}})
	for word, args := range map[string][]string{
		"--mode":                q.planArgs("--mode", "unordered"),
		"--buckets":             ordered.planArgs("--mode", "ordered", "--buckets", "8"),
		"--tracked-files-limit": q.planArgs("--mode", "unordered", "--tracked-files-limit", "7"),
		"--forget-host":         q.planOf("clean", "--forget-host", "ch-9"),
		"/no/such/tree":         {"inspect", "--path", "/no/such/tree"},
		"/no/such/orphan":       {"plan", "clean", "--path", "/no/such/orphan"},
	} {
		o.fails(2, word, args...)
	}
	q.plan()
	o.fails(2, "--window", append(applyPlan, "--wait")...)
}

func TestFleetGivesACommonErrorOnce(t *testing.T) {
	o := onShared(t)
	f := o.fleet(3, lab.QueueSpec{})
	o.ok(f.plan()...)
	spoilt := o.spied(func(sql string) string {
		if strings.HasPrefix(sql, "SYSTEM PAUSE") || strings.HasPrefix(sql, "ALTER TABLE") {
			return "SELECT throwIf(1, 'made to fail')"
		}
		return sql
	})
	r := spoilt.start("", append(applyPlan, "--keep-going")...).ends(1, "for the same reason")
	if strings.Count(r.stdout, ", step ") != 1 {
		t.Error(r)
	}
	o.ok(rollback...)
}
