package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	pretty "github.com/jedib0t/go-pretty/v6/text"
	"github.com/prometheus/client_golang/prometheus"
	"gotest.tools/v3/golden"

	"github.com/keepermig/keepermig"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/diagnosis/why"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/internal/run/audit"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// reports has each report for people, by the name of its file in testdata.
func reports(t *testing.T) map[string]func(Screen) error {
	move, fleet := samplePlan(t), sampleFleet(t)
	target := Target{File: "my plans/move.json", Limits: " --window '02:00-04:00 Europe/Berlin'"}
	return map[string]func(Screen) error{
		"inspect":  func(out Screen) error { return Inspect(out, sampleSurvey()) },
		"lag":      func(out Screen) error { return Lag(out, sampleLag()) },
		"diagnose": func(out Screen) error { return Diagnosis(out, sampleDiagnosis()) },
		"plan":     func(out Screen) error { return Plan(out, move, target.File, false) },
		"fleet":    func(out Screen) error { return Plan(out, fleet, "", true) },
		"why": func(out Screen) error {
			return Why(out, why.Report{Files: []why.File{{
				Key: hostileKey, State: why.Failed, Story: []string{"It failed on ch-2: Expected end of line."},
				Remedy: text.Hintf("mend the cause, then: %s",
					text.Keepermig("plan retry --table logs.events --match in/a.csv -o retry.json")),
			}}})
		},
		"files": func(out Screen) error {
			return Files(out, func(visit func(survey.File) error) ([]string, error) {
				file := s3queue.File{Key: hostileKey, Time: noon, Exception: "Code: 117. Expected end of line"}
				return nil, visit(survey.File{File: file, State: survey.Failed})
			})
		},
		"status": func(out Screen) error {
			job := apply.JobStatus{
				Job: move.Jobs[0], Queue: "logs.events", Kind: plan.KindMove, Stage: plan.CuttingOver,
				Step: plan.StepFence, PauseSeconds: 75,
				Replicas: []apply.ReplicaStatus{{Host: "ch-1", Ingestion: protocol.Stopped, Detail: "detached"}},
			}
			next := target.Next([]plan.Stage{job.Stage})
			return Status(out, apply.Status{Plan: move.ID, Jobs: []apply.JobStatus{job}, Next: next}, false)
		},
		"moved": func(out Screen) error {
			return Outcome(out, Run{Target: target, Outcome: keepermig.Outcome{moved(move.Jobs[0])}})
		},
		"fleet-refused": func(out Screen) error {
			refusal := fault.Refuse(
				text.Hintf("Undo this plan with %s, then make a new one", text.Keepermig("rollback PLAN")),
				"it is stale")
			refused := keepermig.JobOutcome{Job: fleet.Jobs[1], Stage: plan.Prepared, Err: refusal}
			outcome := keepermig.Outcome{moved(fleet.Jobs[0]), refused}
			return Outcome(out, Run{Target: target, Outcome: outcome, Err: refusal})
		},
		"audit": func(out Screen) error {
			return AuditTable(out, Audit{
				Plan: move, Jobs: audit.Summary{1: {Stage: "moved", Result: audit.OK, Paused: time.Second}},
				Verdict: audit.Verdict{Entries: 2, Head: move.Hash},
				Entries: []audit.Entry{
					{Event: audit.RunStarted, Time: noon, User: "dba", Host: "bastion", Text: "apply"},
					{Event: audit.Statement, Replica: "ch-1", Text: move.Jobs[0].Tables[0].DDL},
				},
			})
		},
	}
}

func TestReportsAreAsInTestdata(t *testing.T) {
	for name, write := range reports(t) {
		var out strings.Builder
		for _, width := range []int{0, 80, 50} {
			fmt.Fprintf(&out, "==== width %d\n", width)
			if err := write(Screen{Writer: &out, Width: width}); err != nil {
				t.Fatal(err)
			}
		}
		t.Run(name, func(t *testing.T) { golden.Assert(t, out.String(), name+".golden") })
	}
}

func TestReportsFitEveryWidth(t *testing.T) {
	all := reports(t)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		for width := 44; width <= 132; width++ {
			var out strings.Builder
			if err := all[name](Screen{Writer: &out, Width: width, Colour: true}); err != nil {
				t.Fatal(err)
			}
			for line := range strings.SplitSeq(out.String(), "\n") {
				if pretty.StringWidthWithoutEscSequences(line) > width {
					t.Fatalf("%s is wider than %d columns: %s", name, width, line)
				}
			}
		}
	}
}

func TestMetricsAreAsInTestdata(t *testing.T) {
	for file, gauges := range map[string]prometheus.Gatherer{
		"metrics.golden": Metrics(sampleSurvey()), "lag-metrics.golden": LagMetrics(sampleLag()),
	} {
		var out strings.Builder
		if err := Prometheus(&out, gauges); err != nil {
			t.Fatal(err)
		}
		golden.Assert(t, out.String(), file)
	}
}

func TestCommandInAFleetsErrorIsForTheOneQueue(t *testing.T) {
	fleet, refusal := sampleFleet(t), fault.Refuse(text.Hintf("Run %s", text.Keepermig("rollback PLAN")), "it is stale")
	run := Run{
		Target: Target{File: "fleet.json"}, Err: &apply.JobError{Job: fleet.Jobs[1], Err: refusal},
		Outcome: keepermig.Outcome{moved(fleet.Jobs[0]), {Job: fleet.Jobs[1], Err: refusal}},
	}
	want := "it is stale. Run keepermig rollback fleet.json --table logs." + longName + "."
	if got := run.Culprit().Fill(text.Joined(refusal)); got.Text != want {
		t.Error(got)
	}
}
