package plan_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/keepermig/keepermig/plan"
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

func Example() {
	s := survey(func(*s3queue.Replica, *s3queue.Table) {})
	p, err := plan.Migrate(s, plan.Migration{Tables: []string{"logs.events"}, To: "aux"})
	if err != nil {
		log.Fatal(err)
	}
	job := p.Jobs[0]
	fmt.Println(job.Summary())
	fmt.Println(len(job.Steps), "steps,", job.Locate(s).Stage)
	// Output:
	// Move logs.events (unordered; 1,007 znodes, 150 kB) on ch-1 from default:/queues/events to aux:/queues/events.
	// 14 steps, not-started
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
		p, err := plan.Migrate(survey(edit), plan.Migration{To: "aux"})
		if got := fmt.Sprint(err, p.Jobs); !strings.Contains(got, want) {
			t.Errorf("want %q in %s", want, got)
		}
	}
}

func TestListingThatCanStallAKeeperIsWarnedOf(t *testing.T) {
	for names, warned := range map[int]bool{2_500_000: false, 2_500_001: true} {
		s := survey(func(*s3queue.Replica, *s3queue.Table) {})
		small, err := plan.Migrate(s, plan.Migration{To: "aux"})
		s.Queues[0].LargestDir = names
		large, errLarge := plan.Migrate(s, plan.Migration{To: "aux"})
		if err := errors.Join(err, errLarge); err != nil {
			t.Fatal(err)
		}
		// A dry run warns of a tree that has grown since its plan, and does not repeat the plan's warning.
		for _, warnings := range [][]string{
			large.Jobs[0].Warnings, large.Jobs[0].WarningsAt(large.Jobs[0].Locate(s)),
			small.Jobs[0].WarningsAt(small.Jobs[0].Locate(s)),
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

func sample(t testing.TB) []byte {
	data, err := os.ReadFile("testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestPlanOfVersion1OpensHoweverItWasSaved(t *testing.T) {
	clean := sample(t)
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(clean)
	for name, data := range map[string][]byte{
		"clean":      clean,
		"BOM, CRLF":  append([]byte("\uFEFF \r\n"), bytes.ReplaceAll(clean, []byte("\n"), []byte(" \t\r\n"))...),
		"UTF-16":     wide,
		"other case": bytes.ReplaceAll(clean, []byte(`"jobs":`), []byte(`"JOBS" :`)),
	} {
		p, err := plan.Read(bytes.NewReader(data))
		var again bytes.Buffer
		if err != nil || p.Write(&again) != nil || !bytes.Equal(again.Bytes(), clean) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestPlanOfVersion2Opens(t *testing.T) {
	sample, err := os.ReadFile("testdata/v2.json")
	if err != nil {
		t.Fatal(err)
	}
	p, err := plan.Read(bytes.NewReader(sample))
	var again bytes.Buffer
	if err != nil || p.Write(&again) != nil || !bytes.Equal(again.Bytes(), sample) {
		t.Fatal(err)
	}
	if _, err := plan.Read(bytes.NewReader(bytes.Replace(sample, []byte(`"keep_fence": true`),
		[]byte(`"keep_fence": false`), 1))); err == nil {
		t.Error("an edit of a field that format 1 lacks goes unnoticed")
	}
}

func TestPlanIsWrittenInTheOldestFormatThatHoldsIt(t *testing.T) {
	for keepFence, version := range map[bool]int{false: 1, true: 2} {
		p, err := plan.Migrate(survey(func(*s3queue.Replica, *s3queue.Table) {}),
			plan.Migration{To: "aux", KeepFence: keepFence})
		if err != nil || p.Version != version {
			t.Errorf("with KeepFence %t: version %d, %v", keepFence, p.Version, err)
		}
	}
}

func TestOversizedPlansAreRefused(t *testing.T) {
	for _, data := range []string{
		strings.Repeat("[", 1_000_000), strings.Repeat(" ", 17_000_000),
		`{"jobs":[` + strings.Repeat("null,", 1_000_000) + "null]}",
	} {
		if _, err := plan.Read(strings.NewReader(data)); !errors.Is(err, plan.ErrBadInput) ||
			!strings.Contains(err.Error(), "at most") && !strings.Contains(err.Error(), "limit") {
			t.Errorf("%.20s: %v", data, err)
		}
	}
}

func FuzzPlanReader(f *testing.F) {
	original, err := plan.Read(bytes.NewReader(sample(f)))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(sample(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := plan.Read(bytes.NewReader(data))
		if (err == nil && p.Hash != original.Hash) || (err != nil && !errors.Is(err, plan.ErrBadInput)) {
			t.Fatalf("%v for %q", err, data)
		}
	})
}

func retry(t *testing.T) (plan.Plan, s3queue.Survey) {
	t.Helper()
	s := survey(func(*s3queue.Replica, *s3queue.Table) {})
	failures := plan.Failures{Tree: s.Queues[0].Location, Usage: s3queue.Usage{Nodes: 1}}
	p, err := plan.Retry(s, "", []plan.Failures{failures})
	if err != nil {
		t.Fatal(err)
	}
	return p, s
}

func TestRuleOfALaterReleaseIsNeverTakenForDone(t *testing.T) {
	p, s := retry(t)
	job := p.Jobs[0]
	job.Rule.Code = "reset-failures"
	if err := p.Sealed().Write(io.Discard); !strings.Contains(fmt.Sprint(err), "its rule reset-failures is not known") {
		t.Errorf("the plan is read: %v", err)
	}
	if st := job.Locate(s); !job.Applies(st) || job.Grounds(st).Presence != s3queue.Unknown {
		t.Errorf("applies: %v; grounds: %+v", job.Applies(st), job.Grounds(st))
	}
}

func TestEveryRuleHasGrounds(t *testing.T) {
	p, s := retry(t)
	job := p.Jobs[0]
	for _, code := range plan.RuleCodes() {
		job.Rule.Code = code
		if grounds := job.Grounds(job.Locate(s)); strings.Contains(grounds.Why, "this keepermig cannot") {
			t.Errorf("Grounds has no case for %s", code)
		}
	}
}
