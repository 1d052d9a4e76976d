package simulator

import (
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// This file is a queue that gets another column. Unless the file names another path, the
// world turns round for the second cutover: its source is then the temporary tree.

const temporarySuffix = "_altering"

func widened(metadata string) string {
	return strings.Replace(metadata, `"columns":"a"`, `"columns":"a b"`, 1)
}

// wants is the metadata that a table writes into a tree that it builds, and demands of any other.
func (t *table) wants() string {
	metadata := unorderedMetadata
	if t.ordered {
		metadata = orderedMetadata
	}
	if t.widened {
		return widened(metadata)
	}
	return metadata
}

func (t *tree) isWidened() bool { return strings.Contains(t.metadata, `"a b"`) }

func (s Setup) returns() bool { return s.Job == Alter && !s.OtherPath }

func (w *world) planAlteration() (plan.Plan, error) {
	next := table{keeperPath: w.setup.keeperPath(w.source()), widened: true, ordered: w.setup.Ordered}
	next.deduplicates, next.hashRing = !w.setup.DeduplicationOff, w.setup.HashRing
	if w.setup.OtherPath {
		next.keeperPath = "aux:" + next.keeperPath
	}
	return plan.Alter(w.survey(),
		plan.Redefinition{Table: database + "." + queueName, File: "q.sql", DDL: w.ddlOf(&next)})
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
