package protocol

import (
	"errors"
	"time"

	"github.com/keepermig/keepermig/s3queue"
)

// Errors of an effect that call only for another look.
var (
	// ErrRestarted means that a server has restarted since a Script's SameStart.
	ErrRestarted = errors.New("the server has restarted")
	// ErrCleanupLockLost means that a server may have evicted since we took the lock.
	ErrCleanupLockLost = errors.New("the cleanup lock was lost")
	// ErrChanged means that a registry is no longer as it was observed.
	ErrChanged = errors.New("the registry has changed")
	// ErrUnanswered means that a statement may or may not have had its effect.
	ErrUnanswered = errors.New("the outcome is not known")
)

// ErrRejected is matched by the error of a statement to which the server said no, and would again.
var ErrRejected = errors.New("rejected")

// Result is what an effect found.
type Result struct {
	// Err is the failure of an effect on a tree; Tables has one element for each table of any other.
	Err    error
	Tables []TableResult
	// KeeperFull says that Err is Keeper's memory limit.
	KeeperFull bool

	// Nodes counts what was deleted or restored, or the rows that were inserted.
	Nodes          int64
	MissingParents int
	Frontier       Frontier
	Watermarks     int
	// Script is what FindRows has found to send. It is nil once every row is seen.
	Script *Script
	// Registry is the one in a restored backup, if that has one.
	Registry *s3queue.Registry
	// Metadata is that of a scratch table's tree.
	Metadata string
}

// TableResult is how an effect went for one table.
type TableResult struct {
	Index int
	Err   error
	// Started is when the table's server started.
	Started time.Time
}

// Frontier is the greatest key that a queue has read, and the unread ones under it.
type Frontier struct {
	Watermark string
	Gaps      int
	Examples  []string
	// Omission is a tracked object that the listing lacks, and Disorder a key that came too late.
	Omission, Disorder s3queue.Observation
}
