package tests

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/keepermig/keepermig/tests/lab"
)

// These scenarios hold the examples in deploy to what the program does.

var metricName = regexp.MustCompile(`keepermig_\w+`)

func TestDashboardAndAlertsNameMetricsThatAreServed(t *testing.T) {
	o := onShared(t)
	// Some metrics have a series only for a queue that is not current, or has a finding.
	q := o.idle(lab.QueueSpec{Settings: settings{"loading_retries": "0"}})
	q.fail("in/bad.csv")
	served := o.run("verify", "--table", q.Name(), "--format", "prometheus").stdout
	noError(t, o.cluster.S3.PutAt(q.Bucket, q.Key(1), []byte("new,1\n"), time.Now().Add(time.Minute)))
	addr := must(lab.FreeAddr())(t)
	p := o.start("", "watch", "--table", q.Name(), "--listen", addr, "--interval", "1s", "--lag-interval", "1s")
	served += o.scrape(addr, `keepermig_queue_lag_findings{code="overwritten-objects"`)
	q.pause()
	served += o.scrape(addr, "keepermig_queue_paused_since_seconds", `cause="paused"`)
	noError(t, p.cmd.Process.Signal(syscall.SIGTERM))
	p.ends(0)

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	data := must(os.ReadFile("../deploy/dashboard.json"))(t)
	noError(t, json.Unmarshal(data, &dashboard))
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for _, panel := range dashboard.Panels {
		for _, query := range panel.Targets {
			if !metricName.MatchString(query.Expr) {
				t.Errorf("the query %s names no metric", query.Expr)
			}
			rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", len(rules), query.Expr)
		}
	}
	o.write("queries.yml", rules)
	o.promtool("", "check", "rules", o.path("queries.yml"))
	alerts := must(os.ReadFile("../deploy/alerts.yml"))(t)
	for _, name := range metricName.FindAllString(string(data)+string(alerts), -1) {
		if !strings.Contains(served, "# TYPE "+name+" ") {
			t.Errorf("%s is not served", name)
		}
	}
}

func TestCronJobsRun(t *testing.T) {
	o := onOwn(t, lab.Options{Replicas: 1})
	o.idle(lab.QueueSpec{})
	manifest := string(must(os.ReadFile("../deploy/cronjobs.yaml"))(t))
	for _, args := range regexp.MustCompile(`args: \[(.*)\]`).FindAllStringSubmatch(manifest, -1) {
		o.ok(strings.Split(strings.ReplaceAll(args[1], `"`, ""), ", ")...)
	}
	if backups := must(filepath.Glob(o.path("backups/*")))(t); len(backups) != 1 {
		t.Errorf("the backups are %v", backups)
	}
}
