package live

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/audit"
	"github.com/keepermig/keepermig/keeper"
)

func writeBackup(t *testing.T, file, node string) plan.Backup {
	t.Helper()
	backup, err := keeper.WriteBackup(file, keeper.BackupHeader{Keeper: "default", Path: "/q"},
		func(add func(keeper.Node) error) (keeper.Stamps, error) { return nil, add(keeper.Node{Path: node}) })
	if err != nil {
		t.Fatal(err)
	}
	return plan.Backup{File: file, SHA256: backup.SHA256}
}

func TestBackupNeverTakesTheNameOfAnEarlierOne(t *testing.T) {
	dir := t.TempDir()
	files := NewFiles(dir, plan.Plan{})
	for _, c := range []struct {
		job           int
		purpose, want string
	}{
		{1, "prepare", "001-prepare-1.backup"},
		{1, "prepare", "001-prepare-2.backup"},
		{1, "prune", "001-prune-1.backup"},
		{12, "prepare", "012-prepare-1.backup"},
	} {
		got := files.nextBackup(c.job, c.purpose)
		if got != filepath.Join(dir, c.want) {
			t.Fatalf("got %s, want %s", got, c.want)
		}
		writeBackup(t, got, "processed")
	}
}

func TestBackupThatHasMovedIsFoundBesideThePlan(t *testing.T) {
	dir := t.TempDir()
	files, beside := NewFiles(filepath.Join(dir, "plan.json.run"), plan.Plan{}), filepath.Join(dir, "a.backup")
	planned := writeBackup(t, filepath.Join(t.TempDir(), "a.backup"), "processed")
	at := planned.File
	for _, next := range []string{beside, filepath.Join(dir, "renamed.backup")} {
		if got, err := files.openBackup(planned); err != nil || got.File != at {
			t.Fatalf("at %s: %+v, %v", at, got, err)
		}
		if err := os.Rename(at, next); err != nil {
			t.Fatal(err)
		}
		at = next
	}
	if _, err := files.openBackup(planned); !errors.Is(err, fault.ErrBadInput) {
		t.Errorf("under another name: %v", err)
	}
}

func TestBackupThatHasChangedIsRefused(t *testing.T) {
	planned := writeBackup(t, filepath.Join(t.TempDir(), "a.backup"), "processed")
	if err := os.Remove(planned.File); err != nil {
		t.Fatal(err)
	}
	writeBackup(t, planned.File, "failed")
	_, err := NewFiles(t.TempDir(), plan.Plan{}).openBackup(planned)
	want := "the plan is stale: " + planned.File + " is not the backup that it was made from"
	if refusal, is := errors.AsType[*fault.Refusal](err); !is || refusal.Cause != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestJobIsFinishedOnlyByTheJournalOfItsOwnPlan(t *testing.T) {
	dir := t.TempDir()
	own, other := NewFiles(dir, plan.Plan{Hash: "own"}), NewFiles(dir, plan.Plan{Hash: "other"})
	if err := errors.Join(own.Append(audit.Entry{Event: audit.JobFinished, Job: 1}),
		other.Append(audit.Entry{Event: audit.JobFinished, Job: 2})); err != nil {
		t.Fatal(err)
	}
	if got := own.Finished(); !maps.Equal(got, map[int]bool{1: true}) {
		t.Errorf("finished: %v", got)
	}
}

func TestOnlyAPlanForTablesNeedsTheReplicas(t *testing.T) {
	for name, c := range map[string]struct {
		jobs []plan.Job
		want survey.Need
	}{
		"no job":       {nil, survey.NeedKeeper},
		"a tree alone": {[]plan.Job{{UsedBy: []string{"logs.a"}}}, survey.NeedKeeper},
		"a table":      {[]plan.Job{{Tables: []plan.Table{{Name: "a"}}}}, survey.NeedBoth},
	} {
		if got := Needs(plan.Plan{Jobs: c.jobs}); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
