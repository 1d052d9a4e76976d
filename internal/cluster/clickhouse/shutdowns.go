package clickhouse

import (
	"strings"
	"sync"
	"sync/atomic"
)

// shutdowns keeps our own DETACH and DROP statements apart from our queries on a server's table of queue settings.
// Such a query fails while a queue shuts down, and at the wrong instant it crashes the server; see
// s3queue.Traits.SettingsTableCrashes.
type shutdowns struct {
	// running counts the statements that have been announced and have not ended.
	running atomic.Int64
	// reads is held for reading by each query on the table of settings.
	reads sync.RWMutex
}

func shutsATableDown(sql string) bool {
	return strings.HasPrefix(sql, "DETACH ") || strings.HasPrefix(sql, "DROP ")
}

// begin announces a statement, and waits for the queries that began before it.
func (s *shutdowns) begin() {
	s.running.Add(1)
	s.reads.Lock()
	s.reads.Unlock() //nolint:staticcheck // taking the lock is the wait
}

func (s *shutdowns) end() { s.running.Add(-1) }

// beginRead reports whether the table of settings may be read now. If so, endRead must follow.
func (s *shutdowns) beginRead() bool {
	if !s.reads.TryRLock() {
		return false
	}
	if s.running.Load() > 0 {
		s.endRead()
		return false
	}
	return true
}

func (s *shutdowns) endRead() { s.reads.RUnlock() }
