package apply

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/keepermig/keepermig/internal/tree"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// backupFiles returns the job's latest backup for a purpose, if any, and the
// name of the next. No backup is ever replaced.
func (r *run) backupFiles(purpose string) (latest, next string) {
	for n := 1; ; n++ {
		next = filepath.Join(r.Dir, fmt.Sprintf("%03d-%s-%d.backup", r.number, purpose, n))
		if _, err := os.Lstat(next); err != nil {
			return latest, next
		}
		latest = next
	}
}

// writeBackup leaves a verified backup of a side in r.backup.
func (r *run) writeBackup(s *side, purpose string, total int64, write func(tree.BackupRequest) (*keeper.Backup, error)) (err error) {
	request := tree.BackupRequest{At: s.Location, Purpose: purpose, Metadata: []byte(r.job.Metadata)}
	_, request.File = r.backupFiles(purpose)
	var end func()
	request.Progress, end = r.bar(total)
	defer end()
	if r.backup, err = write(request); err != nil {
		return err
	}
	r.backups = append(r.backups, request.File)
	return r.recordf(&r.backup.Digest, "backed up %s to %s, verified, sha256 %s", s.Location, filepath.Base(request.File), r.backup.SHA256)
}

// backUpWhole reads from the server only what an earlier backup of this job cannot supply.
func (r *run) backUpWhole(ctx context.Context, s *side, purpose string) error {
	q, err := r.queue(s.Tree)
	if err != nil {
		return err
	}
	return r.writeBackup(s, purpose, r.st.Survey.Queue(s.Location).Znodes, func(request tree.BackupRequest) (*keeper.Backup, error) {
		if latest, _ := r.backupFiles(plan.PurposePrepare); latest != "" && s == r.source {
			if earlier, err := keeper.OpenBackup(latest); err == nil && earlier.Keeper == s.Keeper && earlier.Path == s.Path {
				request.Earlier = earlier
			}
		}
		return q.BackUp(ctx, request)
	})
}

// backUp is the step: the whole tree before a migration, or what a rule picks.
func (r *run) backUp(ctx context.Context) error {
	switch {
	case r.job.Migrates():
		return r.backUpWhole(ctx, r.source, plan.PurposePrepare)
	case r.job.Rule.Code == s3queue.OrphanTree:
		return r.backUpWhole(ctx, r.source, r.wholeOrRemainder(string(s3queue.OrphanTree)))
	}
	return r.writeBackup(r.source, string(r.job.Rule.Code), r.job.Size.Nodes, func(request tree.BackupRequest) (*keeper.Backup, error) {
		return tree.BackUpPicked(request, func(visit tree.Visit) error { return r.pick(ctx, visit) })
	})
}

// wholeOrRemainder keeps what an interrupted deletion left from passing for a whole tree.
func (r *run) wholeOrRemainder(purpose string) string {
	if r.job.HoldOn(r.st.Source).Stage == s3queue.HoldDeleting {
		return plan.PurposeRemainder
	}
	return purpose
}
