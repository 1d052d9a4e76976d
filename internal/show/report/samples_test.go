package report

import (
	"slices"
	"testing"
	"time"

	"github.com/keepermig/keepermig"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/internal/diagnosis/pressure"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

const (
	longName   = "page_views_of_the_customer_portal"
	hostileKey = "in/year=2026/month=12/day=01/日本語 \x1b[2J and a long name.csv"
)

var noon = time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)

func samplePlan(t *testing.T) plan.Plan {
	saved, err := keepermig.Load("../../../plan/testdata/v2.json")
	if err != nil {
		t.Fatal(err)
	}
	return saved.Plan
}

func sampleFleet(t *testing.T) plan.Plan {
	p := samplePlan(t)
	other := p.Jobs[0]
	other.Tables = slices.Clone(other.Tables)
	other.Tables[0].Name, other.Warnings = longName, []string{"It keeps its objects, and is near its limit."}
	p.Jobs = append(p.Jobs, other)
	return p
}

func moved(job plan.Job) keepermig.JobOutcome {
	return keepermig.JobOutcome{
		Job: job, Stage: plan.Moved, Worked: true, Arrived: true, Paused: 1200 * time.Millisecond,
		Backups: []string{"move.json.run/001-prepare-1.backup"},
	}
}

func sampleSurvey() s3queue.Survey {
	s := s3queue.Survey{Taken: noon}
	for name, files := range map[string]int64{"events": 950_000, longName: 12} {
		metadata := s3queue.Metadata{Mode: s3queue.Unordered, Limit: 1_000_000}
		s.Queues = append(s.Queues, s3queue.Queue{
			Location: s3queue.ParseLocation("/clickhouse/s3queue/" + name), Exists: true, Open: true,
			Mode: metadata.Mode, Metadata: metadata, RawMetadata: []byte("{}"), Limit: metadata.Limit,
			Tables:    []s3queue.Table{{Host: "ch-1", Database: "logs", Name: name, Declared: metadata}},
			Processed: files, Znodes: files + 7, Bytes: 130 * files, Estimated: files > 2000,
			Oldest: &s3queue.File{Key: "in/a.csv", Time: noon.Add(-950 * time.Hour)},
			Newest: &s3queue.File{Key: hostileKey, Time: noon},
		})
	}
	slices.SortFunc(s.Queues, func(a, b s3queue.Queue) int { return int(b.Znodes - a.Znodes) })
	for i, q := range s.Queues {
		s.Queues[i].Findings = s.Examine(q, s3queue.Criteria{})
	}
	return s
}

func sampleLag() lag.Report {
	return lag.Report{Queues: []lag.Queue{
		{
			Table: "logs.events", Label: "logs.events", State: lag.Stalled, Reason: lag.NoView,
			Unread: new(int64(1200)), UnreadBytes: new(int64(5_000_000)), OldestUnreadSeconds: new(int64(912)),
			FilesPerSecond: new(0.0), Failed: new(int64(2)), OldestUnread: hostileKey,
			Cause:  "no view reads from it on ch-1 and ch-2",
			Remedy: text.Plain("create its materialized view, or attach it"),
		},
		{Table: "logs." + longName, Label: "logs." + longName, State: lag.Unknown, FilesPerSecond: new(9.7)},
	}}
}

func sampleDiagnosis() pressure.Diagnosis {
	d := pressure.Diagnosis{
		Verdict: pressure.KeeperPressure, Summary: text.Plain("The queues lagged for 40m, and were waiting on Keeper."),
		StepSeconds: 60,
		Signals:     []pressure.Signal{{Name: "keeper-wait", Present: true, Detail: "101.6 ms a request"}},
		Suspects:    []pressure.Suspect{{Name: "replication", Ruling: pressure.RuledOut, Detail: "no entry waits"}},
		Options: []pressure.Option{{
			Name: "move", Action: "Give the queue a Keeper of its own.", Price: "One more ensemble to run.",
			Commands: []string{"keepermig plan migrate --table logs." + longName + " --to aux -o move.json"},
		}},
	}
	for minute := range 60 {
		d.Series = append(d.Series, pressure.Point{
			Time: noon.Add(time.Duration(minute) * time.Minute), FilesPerSecond: float64(60 - minute),
			WaitMillis: float64(2 * minute), InFlight: float64(minute) / 59,
		})
	}
	return d
}
