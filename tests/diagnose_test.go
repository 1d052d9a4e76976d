package tests

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/pressure"
	"github.com/keepermig/keepermig/tests/lab"
)

// record logs both replicas' real counters, one in each schema, and one column short.
func (o *operator) record(stretch time.Duration) (stop func()) {
	o.Helper()
	var columns []string
	for _, m := range pressure.Metrics() {
		if !strings.HasSuffix(string(m), "KeeperCommitsFailed") {
			columns = append(columns, string(m))
		}
	}
	var stops []func() error
	for i, r := range o.cluster.Replicas {
		stops = append(stops, must(r.RecordMetrics(o.Context(), columns, i == 1, stretch))(o.T))
	}
	return func() {
		o.Helper()
		for _, stop := range stops {
			noError(o.T, stop())
		}
	}
}

// verdicts samples live, and then reads the log of the same time, stretched to minutes.
func (o *operator) verdicts(want pressure.Verdict, during func()) {
	o.Helper()
	stop := o.record(5 * time.Second)
	live := o.start("", "diagnose", "--live", "15s")
	during()
	live.ends(0, "Verdict: "+string(want), "affected: ")
	stop()
	if d := decoded[pressure.Diagnosis](o, "diagnose", "--since", "1h"); d.Verdict != want || !strings.Contains(fmt.Sprint(d.Missing), "KeeperCommitsFailed") {
		o.Fatalf("the log gives %s, want %s:\n%s", d.Verdict, want, o.ok("diagnose"))
	}
}

// It is not parallel: other tests' load on the machine would be real lag.
func TestDiagnose(t *testing.T) {
	c := ownCluster(t, lab.Options{Ensembles: []lab.EnsembleOptions{{Name: "default", Proxied: true}, {Name: "aux"}}})
	front := c.Ensemble("default").Front
	o := newOperator(t, c).with("KEEPERMIG_KEEPER=" + front.Addr() + " " + c.Ensemble("aux").Flag())
	o.contains(o.ok("diagnose"), "not-enough-data", "has no system.metric_log")

	// Objects are deleted once read, so that each poll stays small however long the test runs.
	q := o.idle(lab.QueueSpec{Database: "logs", Settings: settings{"max_processed_files_before_commit": "20", "after_processing": "'delete'"}})
	o.verdicts(pressure.Healthy, func() {}) // idle

	q.resumeWriter()
	o.verdicts(pressure.Healthy, func() { // steady, with one brief spike
		time.Sleep(4 * time.Second)
		front.SetDelay(200 * time.Millisecond)
		time.Sleep(2 * time.Second)
		front.SetDelay(0)
	})

	c.S3.SetDelay(1500 * time.Millisecond)
	o.verdicts(pressure.NotKeeper, func() {})
	c.S3.SetDelay(0)
	q.quiesce()

	slowView := o.queue(lab.QueueSpec{Where: "sleepEachRow(0.3) = 0", Settings: settings{"processing_threads_num": "1", "max_processed_files_before_commit": "1"}})
	slowView.resumeWriter()
	o.verdicts(pressure.NotKeeper, func() {})
	noError(t, slowView.stopWriter())
	noError(t, slowView.Drop(t.Context()))

	q.resumeWriter()
	front.SetDelay(100 * time.Millisecond)
	o.verdicts(pressure.KeeperPressure, func() {})
	t.Log(o.ok("diagnose"))
	o.contains(o.ok("diagnose"), "keeper-wait PRESENT", "2 replicas compete", "keepermig plan migrate --table logs.events --to aux", "lower concurrency")

	direct := o.with(c.Env()...)
	stop := o.record(time.Second)
	direct.ok(q.planArgs()...)
	o.fails(2, "has not been cut over", "diagnose", "--plan", planFile)
	time.Sleep(15 * time.Second)
	direct.ok(applyMove...)
	time.Sleep(22 * time.Second)
	stop()
	if d := decoded[pressure.Diagnosis](o, "diagnose", "--plan", planFile); !d.Comparison.Recovered || len(d.Queues) != 1 || d.Comparison.After.WaitMillis*3 > d.Comparison.Before.WaitMillis {
		t.Fatalf("no recovery:\n%s", o.ok("diagnose", "--plan", planFile))
	}
	t.Log(o.ok("diagnose", "--plan", planFile))
	page := o.browse(o.ok("diagnose", "--plan", planFile, "--format", "html"), "diagnose")
	if page.Bands == 0 || page.Lines != 2 || !strings.Contains(page.Text, "The move ended the pressure") {
		t.Fatalf("%+v", page)
	}
	front.SetDelay(0)
	q.exact()
}

func TestDiagnoseAnswersWhileKeeperStalls(t *testing.T) {
	o := onOwn(t, lab.Options{Replicas: 1, Ensembles: []lab.EnsembleOptions{{Name: "default", Proxied: true}}})
	front := o.cluster.Ensemble("default").Front
	q := o.idle(lab.QueueSpec{})
	q.resumeWriter()
	front.SetDelay(time.Minute)
	d := decoded[pressure.Diagnosis](o.with("KEEPERMIG_KEEPER="+front.Addr()), "diagnose", "--live", "13s")
	if d.Verdict != pressure.KeeperPressure || d.Ensembles[0].Affected != "whole ensemble" || len(d.Queues) != 1 {
		t.Fatalf("%+v", d)
	}
	o.cluster.Replicas[0].Kill()
}
