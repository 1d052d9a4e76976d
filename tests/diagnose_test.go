package tests

import (
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/diagnosis/pressure"
	"github.com/keepermig/keepermig/tests/lab"
)

// verdicts samples live, and then reads the servers' own logs of the same time.
func (o *operator) verdicts(want pressure.Verdict, during func()) {
	o.Helper()
	o.everywhere("SYSTEM FLUSH LOGS", "TRUNCATE TABLE system.metric_log")
	live := o.start("", "diagnose", "--live", "18s")
	during()
	live.ends(0, "Verdict: "+string(want), "affected: ")
	o.everywhere("SYSTEM FLUSH LOGS")
	if d := decoded[pressure.Diagnosis](o, "diagnose", "--since", "1h"); d.Verdict != want {
		o.Fatalf("the log gives %s, want %s:\n%s", d.Verdict, want, o.ok("diagnose"))
	}
}

// lagsWithoutKeepersFault slows the storage of a busy queue, and then the view of another.
func (q *queue) lagsWithoutKeepersFault() {
	o := q.o
	o.Helper()
	o.cluster.S3.SetDelay(1500 * time.Millisecond)
	o.verdicts(pressure.NotKeeper, func() {})
	o.cluster.S3.SetDelay(0)
	q.quiesce()

	slowView := o.queue(lab.QueueSpec{
		Where:    "sleepEachRow(0.3) = 0",
		Settings: settings{"processing_threads_num": "1", "max_processed_files_before_commit": "1"},
	})
	o.verdicts(pressure.NotKeeper, func() { noError(o.T, slowView.Write(60, 3)) })
	noError(o.T, slowView.Drop(o.Context()))
	q.resumeWriter()
}

// It is not parallel: other tests' load on the machine would be real lag.
func TestDiagnose(t *testing.T) {
	c := ownCluster(t, lab.Options{
		Replicas: 1, Ensembles: []lab.EnsembleOptions{{Name: "default", Proxied: true}, {Name: "aux"}},
	})
	transposed := c.ServerConfig("ch-2",
		c.KeeperSections()+"<metric_log><schema_type>transposed</schema_type></metric_log>")
	c.Replicas = append(c.Replicas,
		must(c.StartReplica(t.Context(), "ch-2", map[string]string{"config.xml": transposed}))(t))
	front := c.Ensemble("default").Front
	o := newOperator(t, c).with("KEEPERMIG_KEEPER=" + front.Addr() + " " + c.Ensemble("aux").Flag())
	o.contains(o.spied(strings.NewReplacer("'metric_log'", "'turned_off'").Replace).ok("diagnose"), "not-enough-data",
		"has no system.metric_log")

	// Objects are deleted once read, so that each poll stays small however long the test runs.
	q := o.idle(lab.QueueSpec{
		Database: "logs", Settings: settings{"max_processed_files_before_commit": "20", "after_processing": "'delete'"},
	})
	o.verdicts(pressure.Healthy, func() {}) // idle

	q.resumeWriter()
	o.verdicts(pressure.Healthy, func() { // steady, with one brief spike
		time.Sleep(4 * time.Second)
		front.SetDelay(200 * time.Millisecond)
		time.Sleep(2 * time.Second)
		front.SetDelay(0)
	})

	if c.Engine() == lab.Engine248 {
		o.contains(o.ok("diagnose"), "a backlog that has since gone would not show")
	} else {
		q.lagsWithoutKeepersFault()
	}

	front.SetDelay(100 * time.Millisecond)
	o.verdicts(pressure.KeeperPressure, func() {})
	t.Log(o.ok("diagnose"))
	shortOfAColumn := strings.NewReplacer("FROM system.columns WHERE",
		"FROM system.columns WHERE name NOT LIKE '%KeeperCommitsFailed' AND")
	o.contains(o.spied(shortOfAColumn.Replace).ok("diagnose"), "keeper-pressure", "KeeperCommitsFailed")
	advice := o.ok("diagnose")
	o.contains(advice, "keeper-wait PRESENT", "2 replicas compete")
	if o.lacksAuxiliary() {
		if strings.Contains(advice, "--to aux") {
			t.Errorf("a move is advised that this release refuses:\n%s", advice)
		}
		return
	}
	o.contains(advice, "keepermig plan migrate --table logs.events --to aux", "lower concurrency")

	direct := o.with(c.Env()...)
	o.everywhere("SYSTEM FLUSH LOGS", "TRUNCATE TABLE system.metric_log")
	direct.ok(q.planArgs()...)
	o.fails(2, "has not been cut over", "diagnose", "--plan", planFile)
	time.Sleep(15 * time.Second)
	direct.ok(applyPlan...)
	time.Sleep(22 * time.Second)
	o.everywhere("SYSTEM FLUSH LOGS")
	if d := decoded[pressure.Diagnosis](o, "diagnose", "--plan", planFile); !d.Comparison.Recovered ||
		len(d.Queues) != 1 || d.Comparison.After.WaitMillis*3 > d.Comparison.Before.WaitMillis {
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
