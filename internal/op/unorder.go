package op

import (
	"context"
	"fmt"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// unorder replaces an ordered queue by an unordered one. That gets a record of each file that has been read, and so
// reads those that came late.
type unorder struct {
	replacement
	recordOfReads
}

const unorderCode s3queue.Code = "unordered"

func init() {
	register(plan.KindConvert, unorderCode, func(j plan.Job) Operation { return unorder{replacement: replacement{j}} })
}

func (u unorder) hasItsParts() bool {
	return partsOf(u.Job) == parts{conversion: true, recovery: true} && u.Mode == s3queue.Ordered
}

func (u unorder) Steps() []plan.Step { return convert{u.replacement}.Steps() }

func (unorder) Recipe() protocol.Recipe { return protocol.OnListedFiles }

func (u unorder) Describe() Description {
	limit := "no tracked_files_limit"
	if u.Conversion.Limit > 0 {
		limit = "a tracked_files_limit of " + text.Number(u.Conversion.Limit)
	}
	return Description{
		Label: u.label(), Stages: noWayBack,
		Summary: fmt.Sprintf(
			"Convert %s on %s from ordered at %s to unordered with %s at %s. Under its watermarks: %s.",
			u.Name(), hostsOf(u.Job), where(u.Source), limit, where(u.Target), u.Recovery.Summary),
	}
}

func (u unorder) CheckRollback(st plan.State) error {
	return u.refuseRollbackAfterCommit(st,
		"is unordered now, and the old watermarks do not cover what it has read since")
}

func (u unorder) Pick(ctx context.Context, p *Picking) error { return pickReads(ctx, u.Job, p) }

// Unordering holds the choices for a queue that becomes unordered.
type Unordering struct {
	// Limit is the new tracked_files_limit. If it is nil, the queue keeps one that its statement gives.
	Limit *int64
	// Unknown says what becomes of a file under a watermark that may or may not have been read.
	Unknown plan.Fate
}

func (m Migration) unorders(q s3queue.Queue) bool {
	return m.Unordered != nil && q.Mode == s3queue.Ordered
}

// planUnordering turns the job of a move into that of a conversion. planRecovery completes it.
func planUnordering(job plan.Job, q s3queue.Queue, choices Unordering) (plan.Job, error) {
	create, err := ddl.Parse(q.Tables[0].DDL)
	if err != nil {
		return job, err
	}
	limit := q.Limit
	switch {
	case choices.Limit != nil:
		limit = *choices.Limit
	// An ordered queue has no use for the server's default, under which this one would soon read its objects again.
	case create.Setting("tracked_files_limit") == "" && q.Metadata.KeepsObjects():
		limit = 0
	}
	job.Kind, job.Rule, job.Conversion = plan.KindConvert, &plan.Rule{Code: unorderCode}, &plan.Conversion{Limit: limit}
	job.Recovery = &plan.Recovery{Queue: job.Name(), Unknown: choices.Unknown}
	job.Warnings = append(job.Warnings, "Rollback is refused once the cutover has committed. "+
		"The cutover lists the bucket while the queue is stopped; for a large one, raise --max-pause.")
	if q.Metadata.KeepsObjects() {
		job.Warnings = append(job.Warnings, "From then on the tree has a znode for each object in the bucket. "+
			"If that passes the limit, the server forgets the oldest, and reads them again.")
	}
	if len(job.LeftBehind) > 0 {
		return job, fault.Refuse("Wait until every replica is back",
			"a replica that is left behind could not join a queue that has changed its mode")
	}
	return job, sameObjects(q)
}
