// Package lag tells how far behind each queue is, and why. It compares the bucket's listing with the queue's progress
// in Keeper. If a queue seems to stand still, it looks a second time a moment later. It only reads.
//
// It may import s3queue, keeper and the base, cluster and diagnosis packages.
package lag

import (
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// State is whether a queue keeps up.
type State string

// The states.
const (
	// Current has no unread files, except for those that have just arrived.
	Current State = "current"
	// Behind has files waiting, and is at work or about to be.
	Behind State = "behind"
	// Stalled will not catch up by itself.
	Stalled State = "stalled"
	// Paused reads nothing on purpose, after plan pause.
	Paused State = "paused"
	// Unknown shows no fault, but its files could not be counted.
	Unknown State = "unknown"
)

// States lists the states, worst first.
func States() []State { return []State{Stalled, Unknown, Behind, Paused, Current} }

// Reason is the code for a kind of cause. Scripts can rely on it, since the codes never change.
type Reason string

// The reasons.
const (
	Cutover         Reason = "cutover"
	OnPause         Reason = "paused"
	Detached        Reason = "detached"
	Fenced          Reason = "fenced"
	MissingTree     Reason = "missing-tree"
	NoView          Reason = "no-view"
	MissingTarget   Reason = "missing-target"
	Renamed         Reason = "renamed-under-view"
	Storage         Reason = "storage"
	ViewThrows      Reason = "view-throws"
	FilesFail       Reason = "files-fail"
	InsertFails     Reason = "insert-fails"
	StreamingOff    Reason = "streaming-off"
	NotPolling      Reason = "not-polling"
	NotLoaded       Reason = "not-loaded"
	AbandonedClaims Reason = "abandoned-claims"
	StaleCache      Reason = "stale-cache"
	SlowKeeper      Reason = "slow-keeper"
	KeeperAway      Reason = "keeper-away"
	Overrun         Reason = "overrun"
	Backlog         Reason = "backlog"
	Resting         Reason = "resting"
	NotCounted      Reason = "not-counted"
	// Unexplained is for a queue that polls and takes no file, where no cause is seen.
	Unexplained Reason = "unexplained"
	// Accident is for a queue that has no other problem than a finding, which is then given as the cause.
	Accident Reason = "finding"
)

// Report is every chosen queue, worst first.
type Report struct {
	Taken  time.Time `json:"taken"`
	Queues []Queue   `json:"queues"`
	// Notes say what could not be seen.
	Notes []text.Hint `json:"notes,omitempty"`
}

// Count returns the number of findings of a severity or above.
func (r Report) Count(severity s3queue.Severity) (count int) {
	for _, q := range r.Queues {
		for _, f := range q.Findings {
			if f.Severity.AtLeast(severity) {
				count++
			}
		}
	}
	return count
}

// Queue is one table's lag, on one tree. A figure that is not known is nil.
type Queue struct {
	Table string `json:"table"`
	State State  `json:"state"`
	// Unread counts the objects that are neither read nor failed for good. It includes those that are being read.
	Unread              *int64   `json:"unread"`
	UnreadBytes         *int64   `json:"unread_bytes"`
	OldestUnreadSeconds *int64   `json:"oldest_unread_seconds"`
	FilesPerSecond      *float64 `json:"files_per_second"`
	// CatchUpSeconds is also nil if the queue is not catching up, or is waiting for its next poll.
	CatchUpSeconds *int64    `json:"catch_up_seconds"`
	Cause          string    `json:"cause"`
	Reason         Reason    `json:"cause_code"`
	Remedy         text.Hint `json:"remedy"`

	Pause        *s3queue.Pause `json:"pause,omitempty"`
	OldestUnread string         `json:"oldest_unread,omitempty"`
	// Failed counts the listed objects that the queue has given up on.
	Failed    *int64     `json:"failed"`
	LastRead  *time.Time `json:"last_read"`
	LastError string     `json:"last_error,omitempty"`
	// LateKeysSearched is when an ordered queue's whole bucket was last listed, if it has been.
	LateKeysSearched time.Time `json:"late_keys_searched,omitzero"`
	// ServerErrors are the servers' latest errors, from any table. They are given only if the cause is not certain.
	ServerErrors []string `json:"server_errors,omitempty"`
	s3queue.Location
	Hosts    []string          `json:"hosts"`
	Findings []s3queue.Finding `json:"findings"`
	Notes    []text.Hint       `json:"notes,omitempty"`

	// Label is Table, with a host where the queue has several trees.
	Label string `json:"-"`
	// Objects counts all that a poll lists.
	Objects *int64 `json:"-"`
	// RateNow equals FilesPerSecond, but is zero once the queue has read nothing for far longer than a file takes.
	RateNow float64 `json:"-"`
	// Reads counts the files read, by their Unix time.
	Reads map[int64]int64 `json:"-"`
	// CutOver is when a migration moved the queue to this tree. It is zero once that plan has let go of the tree.
	CutOver time.Time `json:"-"`
	// SeenPolling says that the queue is seen to look for files without an error.
	SeenPolling bool `json:"-"`
}

// IsOverdue reports whether a file has waited for at least age, or may have. It is also true, whatever the age, if the
// queue's files fail or their rows are discarded.
func (q Queue) IsOverdue(age time.Duration) bool {
	switch {
	case q.State == Paused:
		return false
	case q.Reason == Renamed, q.Reason == ViewThrows, q.Reason == FilesFail, q.Reason == Storage,
		q.Reason == InsertFails && q.Failed != nil && *q.Failed > 0:
		return true
	case q.OldestUnreadSeconds == nil:
		return q.State == Stalled || q.State == Unknown
	}
	return *q.Unread > 0 && time.Duration(*q.OldestUnreadSeconds)*time.Second >= age
}
