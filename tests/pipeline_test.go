package tests

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/tests/lab"
)

// reported is the JSON of plan, apply and rollback.
type reported struct {
	Next, Error string
	Jobs        []struct {
		Queue, Result string
		Stage         plan.Stage
		Differences   []string
	}
}

func (o *operator) reported(code int, args ...string) (r reported) {
	o.Helper()
	noError(o.T, json.Unmarshal([]byte(o.start("", append(args, "--format", "json")...).ends(code).stdout), &r))
	return r
}

func TestScriptOfTheManualDeploysADirectory(t *testing.T) {
	o := onOwn(t, lab.Options{HideSecrets: true})
	noError(t, lab.NeedProgram(t.Context(), "jq", "jq"))
	guide := must(os.ReadFile("../docs/guides/ci.md"))(t)
	script := regexp.MustCompile("(?s)```sh\n(#!/bin/sh.*?)```").FindSubmatch(guide)[1]
	f := o.fleet(3, lab.QueueSpec{})
	for _, q := range f {
		q.feed(3)
		q.resumeWriter()
	}
	// The repository holds secrets, so it lies outside the operator's directory.
	repository := t.TempDir()
	deploy := func(commit string, files map[string]string) string {
		t.Helper()
		noError(t, lab.WriteFiles(repository, files))
		output, err := o.shell(repository, "set -- "+commit+"\n"+string(script), o.env)
		if o.search("the output", []byte(output)); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return output
	}
	statement := func(q *queue) string { return q.DDL(q.SQLName("")) + ";\n" }
	o.contains(deploy("first", map[string]string{
		"queues/001_a.sql":      "-- +goose Up\n" + statement(f[0]) + "-- +goose Down\nDROP TABLE " + f[0].Name() + ";",
		"queues/002_b.sql":      "\uFEFF-- migrate:up\r\n" + statement(f[1]) + "-- migrate:down\r\n" + statement(f[1]),
		"queues/003_c.up.sql":   statement(f[2]),
		"queues/003_c.down.sql": "DROP TABLE " + f[2].Name(),
	}), "No queue differs")

	output := deploy("second", map[string]string{
		"queues/004_wider.up.sql": strings.Replace(statement(f[0]), "in/**.csv", "in/**.{csv,late}", 1),
		"queues/005_limit.up.sql": "ALTER TABLE " + f[2].Name() + " MODIFY SETTING tracked_files_limit = 200000",
	})
	if o.contains(output, f[0].Name()+": ", f[2].Name()+": "); strings.Contains(output, f[1].Name()) {
		t.Errorf("a queue that does not differ was planned:\n%s", output)
	}
	o.contains(f[0].ddl(f[0].Replicas[1]), "{csv,late}")
	o.contains(f[2].ddl(f[2].Replicas[1]), "tracked_files_limit = 200000")
	for range 2 {
		o.contains(deploy("third", nil), "No queue differs")
	}
	f.exact()
}

func TestDriftCheckDoesNotPassAQueueThatIsStopped(t *testing.T) {
	o := onShared(t)
	f := o.fleet(2, lab.QueueSpec{})
	queues := t.TempDir()
	for _, q := range f {
		statement := strings.Replace(q.DDL(q.SQLName("")), "100000", "100_000", 1)
		noError(t, lab.WriteFiles(queues, map[string]string{q.Table + ".sql": statement}))
	}
	check := []string{"plan", "alter", "--table", f.glob(), "--ddl", queues, "--fail-on-change"}
	o.ok(check...)
	f[0].plan()
	o.stopAt("after:fence", applyPlan...).kill()
	o.fails(3, f[0].Name()+" is not attached", check...)
	o.ok(rollback...)
	o.ok(check...)
}

func TestSecretIsRotatedOnAServerThatHidesIt(t *testing.T) {
	o := onOwn(t, lab.Options{Replicas: 1, HideSecrets: true})
	q := o.queue(lab.QueueSpec{Engine: func(bucket string) string {
		return strings.Replace(o.cluster.S3.Engine(bucket, "in/**.csv"), lab.SecretKey, "last-year", 1)
	}})
	q.feed(3)
	remote := o.spied(withoutServersFiles)
	args := q.planAlter(strings.Replace(q.DDL(q.SQLName("")), "last-year", lab.SecretKey, 1))
	remote.contains(remote.ok(append(args, "--fail-on-change")...), "--rotate-secrets", "nothing to do")
	remote.ok(append(args, "--rotate-secrets")...)
	remote.ok(applyAll...)
	q.intercept(deny("SignatureDoesNotMatch", lab.HasWrongSignature))
	q.feed(3)
}

func TestPlanApplyAndRollbackAsJSON(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	if r := o.reported(4, q.planArgs("--fail-on-change")...); len(r.Jobs) != 1 || r.Jobs[0].Queue != q.Name() ||
		!strings.HasPrefix(r.Next, "keepermig apply "+planFile) {
		t.Fatalf("%+v", r)
	}
	for _, step := range []struct {
		args   []string
		code   int
		stage  plan.Stage
		result string
	}{
		{[]string{"apply", planFile, "--dry-run"}, 0, plan.NotStarted, ""},
		{applyPlan, 0, plan.Moved, "done"},
		{applyPlan, 0, plan.Moved, "nothing-to-do"},
		{rollback, 0, plan.RolledBack, "done"},
		{applyAll, 0, plan.Finished, "done"},
		{rollback, 3, plan.Finished, "refused"},
	} {
		if r := o.reported(step.code, step.args...); r.Jobs[0].Stage != step.stage || r.Jobs[0].Result != step.result {
			t.Fatalf("%v gives %+v", step.args, r)
		}
	}
	if r := o.reported(0, q.planArgs("--fail-on-change")...); len(r.Jobs) > 0 {
		t.Errorf("a queue that has moved has drifted: %+v", r)
	}
	q.exact()
}
