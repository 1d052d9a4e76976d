package audit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"github.com/keepermig/keepermig/internal/base/wait"
)

// Journal appends to the journal of one plan. It is safe for concurrent use,
// also by several processes.
type Journal struct {
	dir, plan, user, host string

	mu sync.Mutex
	// tail is the end of the chain when the file had that size.
	tail Verdict
	size int64
}

// New returns the journal in dir. The first Append creates it.
func New(dir, planHash string) *Journal {
	j := &Journal{dir: dir, plan: planHash, user: fmt.Sprintf("uid %d", os.Getuid())}
	if u, err := user.Current(); err == nil {
		j.user = u.Username
	}
	if sudoer := os.Getenv("SUDO_USER"); sudoer != "" {
		j.user = sudoer + " as " + j.user
	}
	j.host, _ = os.Hostname()
	return j
}

// Operator says who is running keepermig, and where.
func (j *Journal) Operator() (user, host string) { return j.user, j.host }

// Append writes one line and syncs it.
func (j *Journal) Append(e Entry) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := j.append(e); err != nil {
		j.size = -1
		return fmt.Errorf("write the journal: %w", err)
	}
	return nil
}

func (j *Journal) append(e Entry) error {
	if err := os.MkdirAll(j.dir, 0o750); err != nil {
		return err
	}
	f, err := os.OpenFile(filepath.Join(j.dir, journalFile), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o640)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := lock(f); err != nil {
		return err
	}
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if info.Size() != j.size {
		if j.tail, err = scan(io.NewSectionReader(f, 0, info.Size()), func(Entry) {}); err != nil {
			return err
		}
		// If the end was removed, the chain goes on from the true end, so the gap stays to be seen.
		if seq, hash := readHead(j.dir); seq > j.tail.seq && (j.tail.torn == nil || seq > j.tail.seq+1) {
			j.tail.seq, j.tail.Head = seq, hash
		}
	}
	e.Version, e.Time = version, time.Now().UTC()
	e.User, e.Host, e.Plan = j.user, j.host, j.plan
	e.Seq, e.Prev = j.tail.seq+1, j.tail.Head
	var line []byte
	if j.tail.unterminated {
		line, e.Torn = []byte("\n"), string(j.tail.torn)
	}
	encoded, hash := e.encode()
	line = append(append(line, encoded...), '\n')
	if _, err := f.Write(line); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	j.tail, j.size = Verdict{seq: e.Seq, Head: hash}, info.Size()+int64(len(line))
	return renameio.WriteFile(filepath.Join(j.dir, headFile), fmt.Appendf(nil, "%d %s\n", e.Seq, hash), 0o640,
		renameio.WithTempDir(j.dir))
}

// lock lasts until the file is closed. It does not wait long, because ingestion may be stopped.
func lock(f *os.File) error {
	poll := wait.Poll{Every: 10 * time.Millisecond, Limit: 2 * time.Second}
	err := poll.Until(context.Background(), func() (bool, error) {
		// A file system without locks still takes the line.
		return !errors.Is(syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK), nil
	})
	if err != nil {
		return errors.New("another process keeps it locked; if that is a suspended keepermig, " +
			"kill it, or run a copy of the plan from another directory")
	}
	return nil
}
