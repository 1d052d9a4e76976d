package op_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// survey is one healthy queue on one replica.
func survey(edit func(*s3queue.Replica, *s3queue.Table)) s3queue.Survey {
	metadata := s3queue.Metadata{Mode: s3queue.Unordered, Format: "CSV"}
	at := s3queue.Location{Keeper: "default", Path: "/queues/events"}
	replica := s3queue.Replica{Host: "ch-1", Address: "ch-1:9000", Version: "26.7.1", CanPause: true}
	table := s3queue.Table{
		Host: "ch-1", Address: replica.Address, Database: "logs", DatabaseEngine: "Atomic", Name: "events", UUID: "u1",
		Location: at, Declared: metadata,
		DDL: "CREATE TABLE logs.events (line String) ENGINE = S3Queue('s3://bucket/*', " +
			"'CSV') SETTINGS mode = 'unordered', keeper_path = '/queues/events'",
	}
	edit(&replica, &table)
	replica.Tables = []s3queue.Table{table}
	return s3queue.Survey{Replicas: []s3queue.Replica{replica}, Queues: []s3queue.Queue{{
		Location: at, Exists: true, Open: true, Mode: metadata.Mode, Metadata: metadata,
		RawMetadata: []byte(`{"mode":"unordered","format_name":"CSV"}`),
		HasRegistry: true, Registry: "0\nch-1\nu1\n", Tables: replica.Tables, Znodes: 1007, Bytes: 150_000,
	}}}
}

func TestRefusalsAndWarningsFromASurvey(t *testing.T) {
	for want, edit := range map[string]func(*s3queue.Replica, *s3queue.Table){
		"Shared engine":              func(_ *s3queue.Replica, t *s3queue.Table) { t.DatabaseEngine = "Shared" },
		"does not show the replicas": func(_ *s3queue.Replica, t *s3queue.Table) { t.DatabaseEngine = "Replicated" },
		"run: GRANT a; GRANT b": func(_ *s3queue.Replica, t *s3queue.Table) {
			t.MissingGrants = []string{"GRANT a", "GRANT b"}
		},
		"tested on 24.8 to 26.11 only": func(r *s3queue.Replica, _ *s3queue.Table) { r.Version = "27.3.1" },
	} {
		p, err := op.Migration{To: "aux"}.From(survey(edit))
		if got := fmt.Sprint(err, p.Jobs); !strings.Contains(got, want) {
			t.Errorf("want %q in %s", want, got)
		}
	}
}

func TestListingThatCanStallAKeeperIsWarnedOf(t *testing.T) {
	for names, warned := range map[int]bool{2_500_000: false, 2_500_001: true} {
		s := survey(func(*s3queue.Replica, *s3queue.Table) {})
		small, err := op.Migration{To: "aux"}.From(s)
		s.Queues[0].LargestDir = names
		large, errLarge := op.Migration{To: "aux"}.From(s)
		if err := errors.Join(err, errLarge); err != nil {
			t.Fatal(err)
		}
		// A dry run warns of a tree that has grown since its plan, and does not repeat the plan's warning.
		for _, warnings := range [][]string{
			large.Jobs[0].Warnings, op.WarningsAt(large.Jobs[0], large.Jobs[0].Locate(s)),
			op.WarningsAt(small.Jobs[0], small.Jobs[0].Locate(s)),
		} {
			if got := strings.Count(fmt.Sprint(warnings), "can stall a ClickHouse Keeper"); got > 1 ||
				(got == 1) != warned {
				t.Errorf("%d names: %q", names, warnings)
			}
		}
	}
}

func TestReplicaIsFoundFromAnotherMachine(t *testing.T) {
	table := plan.Table{Host: "pod-a", Address: "10.0.0.1:9000", ServerUUID: "s1", DatabaseUUID: "d"}
	s := s3queue.Survey{Replicas: []s3queue.Replica{
		{Host: "pod-a", Address: "10.0.0.1:9000", ServerUUID: "another", Databases: []string{"d"}},
		{Host: "pod-b", Address: "localhost:19000", ServerUUID: "s1", Databases: []string{"d"}},
	}}
	if r := table.Replica(s); r == nil || r.Host != "pod-b" {
		t.Fatal(r)
	}
	s.Replicas = s.Replicas[:1]
	if table.Replica(s) != nil {
		t.Fatal("another server at the same address passes for the planned one")
	}
}

func TestZeroCleanupWaitsADayForAnOrphan(t *testing.T) {
	s := survey(func(r *s3queue.Replica, _ *s3queue.Table) { r.DetachedDatabase = s3queue.RuledOut("none is") })
	s.Taken = time.Now()
	s.Replicas[0].Tables, s.Queues[0].Tables = nil, nil
	s.Queues[0].Created, s.Queues[0].Changed = s.Taken.Add(-time.Hour), s.Taken.Add(-time.Hour)
	for olderThan, want := range map[time.Duration]int{0: 0, op.NoWait: 1, time.Minute: 1} {
		p, err := op.Cleanup{Criteria: s3queue.Criteria{OlderThan: olderThan}}.From(s)
		if err != nil || len(p.Jobs) != want {
			t.Errorf("with %s: %d jobs, %v, %v", olderThan, len(p.Jobs), p.Notes, err)
		}
	}
}

func TestJobThatKeepermigDoesNotMakeHasAFlaw(t *testing.T) {
	s := survey(func(*s3queue.Replica, *s3queue.Table) {})
	for want, edit := range map[string]func(*plan.Job){
		"":                                     func(*plan.Job) {},
		"its rule reset-failures is not known": func(j *plan.Job) { j.Rule.Code = "reset-failures" },
		"its parts are not those of its kind":  func(j *plan.Job) { j.Rule.Code = s3queue.Skip },
		"its steps are not those of its kind":  func(j *plan.Job) { j.Kind, j.Rule = plan.KindMove, nil },
		"it has no usable path":                func(j *plan.Job) { j.Source.Path = "/" },
	} {
		p, err := op.Retry{}.From(s, []op.Failures{{Tree: s.Queues[0].Location, Usage: s3queue.Usage{Nodes: 1}}})
		if err != nil {
			t.Fatal(err)
		}
		edit(&p.Jobs[0])
		if err := op.Validate(p); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestQueueOnADirectoryBucketDoesNotBecomeOrdered(t *testing.T) {
	s := survey(func(_ *s3queue.Replica, t *s3queue.Table) {
		t.ListsUnsorted = s3queue.ListsUnsorted("logs--usw2-az1--x-s3")
	})
	_, err := op.Migration{To: "aux", Ordered: &plan.Conversion{Buckets: 2}}.From(s)
	if err == nil || !strings.Contains(err.Error(), "directory bucket") {
		t.Error(err)
	}
}
