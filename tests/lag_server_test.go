package tests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/internal/diagnosis/pressure"
	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

// These scenarios are about causes that lie in a server or a target, and leave no trace in Keeper.

// A server keeps only the last error of each kind, so the scenario has a cluster of its own.
func TestLagOfATargetThatTakesNoRows(t *testing.T) {
	faults := []struct{ name, setting, mended, cause, remedy string }{
		{"too many parts", "parts_to_throw_insert = 1", "parts_to_throw_insert", "TOO_MANY_PARTS", "merges"},
		{"full", "min_free_disk_ratio_to_perform_insert = 0.9999", "min_free_disk_ratio_to_perform_insert",
			"free ", "system.disks"},
		{"read-only", "table_readonly = 1", "table_readonly", "read-only", "table_readonly"},
	}
	own := onOwn(t, lab.Options{Replicas: 1})
	for _, fault := range faults {
		t.Run(fault.name, func(t *testing.T) {
			q := newOperator(t, own.cluster).idle(lab.QueueSpec{Settings: settings{"loading_retries": "10000"}})
			o := q.o.lister()
			q.run("ALTER TABLE $rows MODIFY SETTING " + fault.setting)
			noError(t, q.Write(3, 3))
			o.contains(o.lags(q, lag.Stalled, lag.InsertFails, fault.cause).Remedy.Text, fault.remedy)
			o.eventually(func() error {
				if f := o.why(q, q.Key(11))[0]; !strings.Contains(f.Detail, fault.cause) {
					return fmt.Errorf("why says: %s", f.Detail)
				}
				return nil
			})
			if d := o.ok("diagnose", "--live", "3s"); strings.Contains(d, "polling_m") {
				t.Errorf("diagnose advises on the polling of a queue that cannot insert:\n%s", d)
			}
			q.run("ALTER TABLE $rows RESET SETTING " + fault.mended)
			q.feed(0)
			o.lags(q, lag.Current, "")
		})
	}
}

func TestServerWithStreamingOff(t *testing.T) {
	const setting = "s3queue_disable_streaming"
	o := onOwn(t, lab.Options{Replicas: 1, Config: "<" + setting + ">1</" + setting + ">"})
	q := o.queue(lab.QueueSpec{})
	noError(t, q.Write(3, 3))
	if remedy := o.lister().lags(q, lag.Stalled, lag.StreamingOff, setting).Remedy.Text; strings.Contains(remedy,
		"SYSTEM START") {
		t.Errorf("that cannot work: %s", remedy)
	}
	o.contains(o.why(q, q.Key(1))[0].Detail, setting)
	o.contains(o.fails(4, string(s3queue.NotReading), "inspect", "--fail-on", "warning").stdout, setting)
	if d := decoded[pressure.Diagnosis](o, "diagnose", "--live", "3s"); d.Verdict != pressure.NotKeeper {
		t.Errorf("%s: %s", d.Verdict, d.Summary)
	}
	q.plan()
	o.fails(6, setting, "status", planFile)
}

func TestQueueInALazyDatabase(t *testing.T) {
	o := onOwn(t, lab.Options{})
	o.everywhere("CREATE DATABASE d_lazy ENGINE = Atomic SETTINGS lazy_load_tables = 1")
	q := o.idle(lab.QueueSpec{Database: "d_lazy", Where: lab.Backlog})
	for _, r := range q.Replicas {
		noError(t, r.Restart(t.Context()))
	}
	noError(t, q.Write(2, 3))
	remedy := o.lags(q, lag.Stalled, lag.NotLoaded, "lazy_load_tables").Remedy.Text
	_, statements, _ := strings.Cut(remedy, "restart: ")
	o.sql(q.Replicas[0], strings.Split(statements, "; ")...)
	// Any use of the table loads it too. It then stays behind a proxy, which hides its engine.
	_ = q.Replicas[1].Exec(t.Context(), "SELECT * FROM "+q.SQLName("")+" LIMIT 0")
	q.feed(2)
	o.lags(q, lag.Current, "")
	q.verifies(states{})

	q.load()
	q.plan()
	o.ok(applyAll...)
	q.exact()
	q.livesOn("aux", "default")
}

func TestStaleSecretsFileIsNotBlamedOnTheTable(t *testing.T) {
	o := onOwn(t, lab.Options{Replicas: 1, HideSecrets: true})
	q := o.idle(lab.QueueSpec{})
	q.intercept(deny("SignatureDoesNotMatch", lab.HasWrongSignature))
	files, remote := t.TempDir(), o.spied(withoutServersFiles)
	present := q.DDL(q.SQLName(""))
	noError(t, lab.WriteFiles(files, map[string]string{
		"present.sql": present, "stale.sql": strings.Replace(present, lab.SecretKey, "last-year", 1),
	}))
	remote.with("KEEPERMIG_SECRETS_FROM="+files+"/present.sql").lags(q, lag.Current, "")

	stale := remote.with("KEEPERMIG_SECRETS_FROM=" + files + "/stale.sql")
	q.feed(2)
	if l := stale.lagOf(q); l.State == lag.Stalled {
		t.Errorf("a healthy queue is called stalled: %s", l.Cause)
	}
	stale.contains(stale.ok("lag"), "stale.sql")
	for _, command := range []string{"lag", "inspect", "diagnose"} {
		remote.fails(2, "absent.sql", command, "--secrets-from", files+"/absent.sql")
	}
}
