package apply

import (
	"context"
	"time"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/audit"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// These interfaces are all that a run touches. Package live has the real ones,
// and the simulator a model.

// Cluster is the servers that the operator named.
type Cluster interface {
	// Look surveys the jobs' trees and the replicas. It reports what it could not ask, and never fails.
	Look(ctx context.Context, jobs []plan.Job, look Look) protocol.Snapshot
	// Vet notes on the survey's tables what would make one of the jobs' statements fail.
	Vet(ctx context.Context, s *s3queue.Survey, jobs []plan.Job, undo bool) error
	// Open returns the means to act for a job. Its number counts from one.
	Open(job *plan.Job, number int) (Trees, Replicas)
}

// Look says how to survey.
type Look struct {
	// Detail reads the trees' files too.
	Detail bool
	// Narrow is for one group of jobs. It lets the replicas leave out the tables that do not bear on that.
	Narrow bool
	// OthersPauses also looks for a SYSTEM PAUSE or STOP that is not keepermig's.
	OthersPauses bool
	// Skip are servers that are not waited for again.
	Skip []protocol.Away
	// Replicas, if set, stand in for asking the replicas again.
	Replicas []s3queue.Replica
}

// Trees are a job's trees in Keeper.
type Trees interface {
	// Perform has a Lock, a Change or a Bulk effect. With hurry, finishing comes before being gentle.
	Perform(ctx context.Context, effect protocol.Effect, o *protocol.Observed, hurry bool) Report
	// Touch writes to the run's lock, and so proves that it is still held. Until Idle,
	// whoever would take the lock over must first wait for a lease of that length to lapse.
	Touch(ctx context.Context, side protocol.Side, lease time.Duration) error
	Idle()
	// Unlock gives up every lock, as far as it can. The next run replaces one that is left.
	Unlock()
}

// Report is a Result, with what the journal and the operator should have of it.
type Report struct {
	protocol.Result
	Notes []Note
	// Backup is the file that was written, if one was.
	Backup string
}

// EvidencePrefix opens the note of what a deletion or a conversion rests on.
const EvidencePrefix = "evidence: "

// Note is a line for the journal.
type Note struct {
	Text  string
	Nodes *keeper.Digest
}

// Replicas are the servers of a job's tables.
type Replicas interface {
	Lease(ctx context.Context, t protocol.Table, s protocol.Statement, length time.Duration) (Lease, error)
	// Settle returns once none of the job's statements runs on the table's server.
	Settle(ctx context.Context, t protocol.Table) error
	LogPosition(ctx context.Context, t protocol.Table) (LogPosition, error)
	Drain(ctx context.Context, side protocol.Side, batches protocol.Batches) error
	Vet(ctx context.Context, vet protocol.Vet, o *protocol.Observed) error
}

// LogPosition is how far a server has come in the log of a Replicated database, whose first entry is 1.
type LogPosition struct{ Reached, End int64 }

// Lease is the right to send one statement, which the server itself ends after a
// time. Keeper cannot guard SQL, so this is what keeps a run that was frozen, or a
// slow network, from delivering a statement after another run has taken over.
type Lease interface {
	// Started is when the server started.
	Started() time.Time
	// Send returns an error that matches protocol.ErrUnanswered or ErrRejected where that holds.
	Send(ctx context.Context) error
	Close()
}

// LeaseSlack is how much longer than its length a server may honour a lease.
const LeaseSlack = 2 * time.Second

// Journal is the run's record.
type Journal interface {
	Append(audit.Entry) error
	// Finished holds the numbers of the jobs that the journal knows to be finished.
	Finished() map[int]bool
}

// Host is the machine that the run is on.
type Host interface {
	Now() time.Time
	Sleep(ctx context.Context, d time.Duration) error
	// Limit ends a context after a time, with a cause.
	Limit(ctx context.Context, d time.Duration, cause error) (context.Context, context.CancelFunc)
	// Together calls work for each of 0 to n-1, side by side.
	Together(n int, work func(i int))
}

// Log tells the operator what is going on. It must never block.
type Log interface {
	Infof(format string, args ...any)
	Warnf(format string, args ...any)
}
