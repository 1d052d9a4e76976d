package simulator

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// This file is a queue that gets another column. Unless the file names another path, the
// world turns round for the second cutover: its source is then the temporary tree.

const temporarySuffix = "_altering"

// metadataFor is what a table writes into a tree that it builds, and demands of any other.
func metadataFor(ordered, widened bool, d definition) string {
	metadata := unorderedMetadata
	if ordered {
		metadata = orderedMetadata
	}
	if widened {
		metadata = strings.Replace(metadata, `"columns":"a"`, `"columns":"a b"`, 1)
	}
	if d.after != keeps || d.limit != 0 {
		metadata = strings.Replace(metadata, `"keep"`, fmt.Sprintf(`%q,"tracked_files_limit":%d`, d.after, d.limit), 1)
	}
	return metadata
}

func (t *table) wants() string { return metadataFor(t.ordered, t.widened, t.definition()) }

func (t *tree) isWidened() bool { return strings.Contains(t.metadata, `"a b"`) }

func (s Setup) returns() bool { return s.Job == Alter && !s.OtherPath }

func (w *world) planAlteration() (plan.Plan, error) {
	next := table{on: w.replicas[0], keeperPath: w.setup.keeperPath(w.source()), widened: true,
		ordered: w.setup.Ordered}
	next.deduplicates, next.hashRing = !w.setup.DeduplicationOff, w.setup.HashRing
	if w.setup.OtherPath {
		next.keeperPath = "aux:" + next.keeperPath
	}
	return op.Redefinition{Table: database + "." + queueName, File: "q.sql", DDL: w.ddlOf(&next)}.From(w.survey())
}

// noteSecondCutover turns the world round, once the first part of prune has really ended.
func (w *world) noteSecondCutover(job *plan.Job, locked *tree) {
	if job.IsSecondCutover() && w.second == nil && locked == w.current {
		second := *job
		w.second = &second
	}
}

// plannedFor is the plan's table on a replica, in the job that has that spare name.
func (w *world) plannedFor(r *replica, spare string) plan.Table {
	job := w.planned()
	if w.second != nil && w.second.Tables[0].Spare == spare {
		job = w.second
	}
	return job.Tables[max(0, slices.IndexFunc(job.Tables, func(t plan.Table) bool { return t.Address == r.address }))]
}

// spareIn is the other table of an EXCHANGE.
func (w *world) spareIn(sql string) string {
	if w.second != nil && strings.Contains(sql, w.second.Tables[0].Spare) {
		return w.second.Tables[0].Spare
	}
	return w.planned().Tables[0].Spare
}

// judgeAltered is judgeGoal for a run that leaves the queue with its new definition.
func (p *process) judgeAltered() {
	switch {
	case !p.current.isWidened():
		p.failf("apply exits 0, and the queue has its old definition")
	case p.command.Through != plan.Prune || p.command.Flags != RightFlags:
	case p.setup.returns() && p.current != p.tree(s3queue.DefaultKeeper, p.path):
		p.failf("prune exits 0, and the queue is not on its own path")
	case p.leftOver() != "":
		p.failf("prune exits 0, and leaves %s", p.leftOver())
	}
}

// leavesTheReturn holds for the refusal of a second cutover that the operator's doings have made stale.
func (w *world) leavesTheReturn(err error) bool {
	return w.setup.returns() && w.isMeddledWith && fault.IsRefusal(err) &&
		strings.Contains(err.Error(), "Take it back to its own path")
}
