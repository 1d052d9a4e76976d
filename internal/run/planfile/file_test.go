package planfile_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/audit"
	"github.com/keepermig/keepermig/internal/run/planfile"
	"github.com/keepermig/keepermig/s3queue"
)

const file = "plan.json"

func newPlan(t *testing.T) plan.Plan {
	t.Helper()
	at, metadata := s3queue.ParseLocation("/queues/events"), s3queue.Metadata{Mode: s3queue.Unordered}
	tables := []s3queue.Table{{
		Host: "ch-1", Database: "logs", DatabaseEngine: "Atomic", Name: "events", UUID: "u1", Location: at,
		Declared: metadata,
		DDL: "CREATE TABLE logs.events (line String) ENGINE = S3Queue('s3://bucket/*', 'CSV') " +
			"SETTINGS mode = 'unordered'",
	}}
	p, err := op.Migration{To: "aux"}.From(s3queue.Survey{
		Replicas: []s3queue.Replica{{Host: "ch-1", Version: "26.7.1", CanPause: true, Tables: tables}},
		Queues: []s3queue.Queue{{
			Location: at, Exists: true, Open: true, Mode: metadata.Mode, Metadata: metadata, HasRegistry: true,
			Registry: "0\nch-1\nu1\n", Tables: tables,
		}},
	})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// saved enters a new directory with a plan, and with those events in its journal.
func saved(t *testing.T, events ...audit.Event) plan.Plan {
	t.Helper()
	t.Chdir(t.TempDir())
	p := newPlan(t)
	_, err := planfile.Save(p, file)
	for _, event := range events {
		err = errors.Join(err, audit.New(planfile.RunDir(file), p.Hash).Append(audit.Entry{Event: event}))
	}
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// wantPlan compares plans as printed, since JSON does not keep an empty list apart from none.
func wantPlan(t *testing.T, file string, want plan.Plan) {
	t.Helper()
	if got, err := planfile.Load(file); err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s: %v\n got %+v\nwant %+v", file, err, got, want)
	}
}

func wantFiles(t *testing.T, want ...string) {
	t.Helper()
	slices.Sort(want)
	if got, err := filepath.Glob("*"); err != nil || !slices.Equal(got, want) {
		t.Errorf("got the files %q, want %q: %v", got, want, err)
	}
}

func TestPlanThatWasNeverAppliedIsReplaced(t *testing.T) {
	wantPlan(t, file, saved(t))
	next := newPlan(t)
	if kept, err := planfile.Save(next, file); kept != "" || err != nil {
		t.Fatalf("kept %q: %v", kept, err)
	}
	wantPlan(t, file, next)
	wantFiles(t, file)
}

func TestAppliedPlanIsSetAsideWithItsJournal(t *testing.T) {
	old, next := saved(t, audit.RunStarted, audit.RunEnded), newPlan(t)
	kept, err := planfile.Save(next, file)
	if want := "plan." + old.ID[:8] + ".json"; kept != want || err != nil {
		t.Fatalf("kept %q, want %q: %v", kept, want, err)
	}
	wantPlan(t, kept, old)
	wantPlan(t, file, next)
	wantFiles(t, file, kept, kept+".run")
}

func TestPlanWhoseDirectoryIsInUseIsLeftAlone(t *testing.T) {
	for name, c := range map[string]struct {
		last   audit.Event
		backup string
	}{
		"a run has not ended":           {audit.RunStarted, "elsewhere.backup"},
		"the new plan restores from it": {audit.RunEnded, "plan.json.run/001-prune-1.backup"},
	} {
		t.Run(name, func(t *testing.T) {
			old, next := saved(t, audit.RunStarted, audit.RunEnded, c.last), newPlan(t)
			backup, err := filepath.Abs(c.backup)
			if err != nil {
				t.Fatal(err)
			}
			next.Jobs[0] = plan.Job{
				PlanID: next.ID, Kind: plan.KindRestore, Source: next.Jobs[0].Source,
				Backup: &plan.Backup{File: backup},
			}
			next.Jobs[0].Steps = op.Decode(next.Jobs[0]).Steps()
			if _, err := planfile.Save(op.Seal(next), file); !errors.Is(err, fault.ErrBadInput) {
				t.Errorf("got %v, want bad input", err)
			}
			wantPlan(t, file, old)
			wantFiles(t, file, file+".run")
		})
	}
}

func TestUnusableFileIsBadInput(t *testing.T) {
	p := saved(t)
	if err := errors.Join(os.Symlink(file, "link"), os.WriteFile("cut.json", []byte("{"), 0o600)); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"link", ".", "absent/plan.json"} {
		if _, err := planfile.Save(p, name); !errors.Is(err, fault.ErrBadInput) {
			t.Errorf("save %s: %v", name, err)
		}
	}
	for _, name := range []string{"absent.json", "cut.json"} {
		if _, err := planfile.Load(name); !errors.Is(err, fault.ErrBadInput) {
			t.Errorf("load %s: %v", name, err)
		}
	}
}

func TestOnlyAPlanOrAnEmptyFileIsReplaced(t *testing.T) {
	t.Chdir(t.TempDir())
	for content, replaced := range map[string]bool{
		"": true, `{"format": "keepermig-plan", "vers`: true, "CREATE TABLE t": false, `{"plan": "x"}`: false,
	} {
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := planfile.Save(newPlan(t), file)
		now, _ := os.ReadFile(file)
		if (string(now) != content) != replaced || errors.Is(err, fault.ErrBadInput) == replaced {
			t.Errorf("%q: %v, and it now holds %d bytes", content, err, len(now))
		}
	}
}
