package op

import (
	"errors"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

var origin = s3queue.Location{Keeper: "aux", Path: "/queues/events"}

func writeBackup(t *testing.T, file, purpose, node string) *keeper.Backup {
	t.Helper()
	backup, err := keeper.WriteBackup(file, keeper.BackupHeader{
		Keeper: origin.Keeper, Path: origin.Path, Purpose: purpose, Note: []byte("metadata"),
		Taken: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
	}, func(add func(keeper.Node) error) (keeper.Stamps, error) { return nil, add(keeper.Node{Path: node}) })
	if err != nil {
		t.Fatal(err)
	}
	return backup
}

func TestBackupSaysWhereItGoesAndIsPlannedByItsFullPath(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	backup := writeBackup(t, "a.backup", plan.PurposePrune, "processed")
	want := Restoration{
		Backup: plan.Backup{
			File: filepath.Join(dir, "a.backup"), SHA256: backup.SHA256, Taken: backup.Taken, Purpose: "prune",
		},
		Tree: origin, Metadata: []byte("metadata"), Size: s3queue.Usage{Nodes: 1, Bytes: backup.Digest.Bytes},
	}
	if got, err := readBackup("a.backup", false); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%v\n got %+v\nwant %+v", err, got, want)
	}
	if _, err := readBackup("absent.backup", false); !errors.Is(err, fault.ErrBadInput) {
		t.Errorf("a missing backup: %v", err)
	}
}

func TestBackupComesBackOpenOnlyIfItsQueueLivesNowhereElseOrItIsAsked(t *testing.T) {
	for _, c := range []struct {
		purpose, node string
		asked, open   bool
	}{
		{plan.PurposeManual, s3queue.ProcessingNode, false, true},
		{string(s3queue.OrphanTree), s3queue.ProcessingNode, false, true},
		{plan.PurposeManual, "processed", false, false},
		{plan.PurposePrepare, s3queue.ProcessingNode, false, false},
		{plan.PurposePrepare, "processed", true, true},
		// Part of a tree must never be read from.
		{plan.PurposeRemainder, s3queue.ProcessingNode, true, false},
	} {
		backup := writeBackup(t, filepath.Join(t.TempDir(), "a.backup"), c.purpose, c.node)
		if got, err := readBackup(backup.File, c.asked); err != nil || got.Open != c.open {
			t.Errorf("%+v: open %t, %v", c, got.Open, err)
		}
	}
}

func TestRestorationElsewhereKeepsWhatIsNotGivenAndIsFencedUnlessAsked(t *testing.T) {
	for _, c := range []struct {
		to   s3queue.Location
		open bool
		want string
		from *s3queue.Location
	}{
		{s3queue.Location{Keeper: "default"}, false, "/queues/events", &origin},
		{s3queue.Location{Path: "/copy//events/"}, true, "aux:/copy/events", &origin},
		{origin, false, "aux:/queues/events", nil},
	} {
		r := Restoration{Backup: plan.Backup{Purpose: plan.PurposeManual, Open: true}, Tree: origin}
		got, err := elsewhere(r, c.to, c.open)
		if err != nil || got.Tree.String() != c.want || got.Open != c.open || !reflect.DeepEqual(got.From, c.from) {
			t.Errorf("to %v: %+v, %v", c.to, got, err)
		}
	}
}

func TestRestorationElsewhereNeedsAPlainPathToANode(t *testing.T) {
	for _, path := range []string{"relative", "/", "/a/..", "/a/{shard}", "/a\nb"} {
		_, err := elsewhere(Restoration{Tree: origin}, s3queue.Location{Path: path}, false)
		if !errors.Is(err, fault.ErrBadInput) {
			t.Errorf("%q: %v", path, err)
		}
	}
}
