package live

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/audit"
	"github.com/keepermig/keepermig/keeper"
)

// journalLimit is how long a line may take. A disk that hangs must not hold up a cutover.
const journalLimit = 10 * time.Second

var errJournalHangs = fmt.Errorf("write the journal: no answer within %s, so its disk hangs or this run was suspended",
	journalLimit)

// Files is the directory that holds a plan's journal and backups. It is an apply.Journal.
type Files struct {
	dir, planHash string
	journal       *audit.Journal
	hangs         atomic.Bool
}

// NewFiles returns the files of a plan. The first line of the journal creates dir.
func NewFiles(dir string, p plan.Plan) *Files {
	return &Files{dir: dir, planHash: p.Hash, journal: audit.New(dir, p.Hash)}
}

// Append implements apply.Journal.
func (f *Files) Append(e audit.Entry) error {
	if f.hangs.Load() {
		return errJournalHangs
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), journalLimit, errJournalHangs)
	defer cancel()
	_, err := runCancellably(ctx, func() (struct{}, error) { return struct{}{}, f.journal.Append(e) })
	if errors.Is(err, errJournalHangs) {
		f.hangs.Store(true)
	}
	return err
}

// Summary is what the journal says of each job. It is empty if that cannot be read.
func (f *Files) Summary() audit.Summary {
	ctx, cancel := context.WithTimeout(context.Background(), journalLimit)
	defer cancel()
	summary, err := runCancellably(ctx, func() (audit.Summary, error) {
		summary := audit.Summary{}
		_, _ = audit.Read(f.dir, f.planHash, func(e audit.Entry) {
			if e.Plan == f.planHash {
				summary.Add(e)
			}
		})
		return summary, nil
	})
	if err != nil {
		f.hangs.Store(true)
	}
	return summary
}

// Finished implements apply.Journal.
func (f *Files) Finished() map[int]bool { return f.Summary().Finished() }

func (f *Files) owner() owner {
	user, host := f.journal.Operator()
	return owner{User: user, Host: host, PID: os.Getpid(), PIDSpace: pidSpace()}
}

// nextBackup names a job's next backup for a purpose. No backup is ever replaced.
func (f *Files) nextBackup(job int, purpose string) string {
	for n := 1; ; n++ {
		next := filepath.Join(f.dir, fmt.Sprintf("%03d-%s-%d.backup", job, purpose, n))
		if _, err := os.Lstat(next); err != nil {
			return next
		}
	}
}

// openBackup also looks beside the plan, where the file would be on another machine.
func (f *Files) openBackup(planned plan.Backup) (*keeper.Backup, error) {
	file := planned.File
	if _, err := os.Stat(file); errors.Is(err, os.ErrNotExist) {
		beside := filepath.Join(filepath.Dir(f.dir), filepath.Base(file))
		if _, err := os.Stat(beside); err == nil {
			file = beside
		}
	}
	backup, err := keeper.OpenBackup(file)
	if err != nil {
		return nil, fault.BadInput("%w", err)
	}
	if backup.SHA256 != planned.SHA256 {
		return nil, fault.Refuse("Make a new plan", "the plan is stale: %s is not the backup that it was made from",
			file)
	}
	return backup, nil
}
