package plan

import (
	"slices"

	"github.com/keepermig/keepermig/s3queue"
)

// This file alone answers how far a job has come. Everything here follows from a State: from what the job has
// noted in its holds on the two trees, and from which table has the queue's name on each replica.

// Stage is how far a job has come, as the cluster shows it.
type Stage string

// The stages of a job.
const (
	NotStarted Stage = "not-started"
	Preparing  Stage = "preparing"
	Prepared   Stage = "prepared"
	// CuttingOver: ingestion may be stopped, and the commit point is not reached.
	CuttingOver Stage = "cutting-over"
	// Swapping: past the commit point, but not yet confirmed on every replica.
	Swapping Stage = "swapping"
	// Moved: the queue runs on the target, and rollback still works.
	Moved    Stage = "moved"
	Pruning  Stage = "pruning"
	Finished Stage = "finished"
	// Returning is a rollback before its own commit point; Returned, after it.
	Returning Stage = "returning"
	Returned  Stage = "returned"
	// RolledBack is what the reports call NotStarted after a rollback. That leaves nothing on the cluster, so only the
	// journal can tell the two apart.
	RolledBack Stage = "rolled-back"
)

// Committed reports whether the target has the queue's progress.
func (s Stage) Committed() bool {
	return s == Swapping || s == Moved || s == Pruning || s == Finished || s == Returning
}

// Interrupted reports whether ingestion may be stopped until someone acts.
func (s Stage) Interrupted() bool {
	return s == CuttingOver || s == Swapping || s == Returning || s == Returned
}

// Transit is the cutover that a job has begun and not ended. Its zero value means that none is seen.
type Transit struct {
	UnderWay bool
	// Back says that the cutover is a rollback's, which takes the queue from the target to the source.
	Back bool
	// Committed says that the tree to which the queue is going has received it.
	Committed bool
}

// Transit goes by the trees that could be read. If one could not, a cutover may be under way unseen; see AtRest.
func (j *Job) Transit(st *State) Transit {
	source, target := j.HoldOn(st.Source), j.HoldOn(st.Target)
	switch {
	// After a commit, a table of the other tree that has the queue's name shows an EXCHANGE too few or too many.
	case source.Received && (source.Stage != s3queue.HoldConfirmed || target.Stopping() || st.SomeSuccessorIsNamed()):
		return Transit{UnderWay: true, Back: true, Committed: true}
	case j.IsRolledBack(st):
		return Transit{}
	case target.Received && target.Stopping():
		return Transit{UnderWay: true, Back: true}
	case target.Received && (target.Stage == "" || source.Stopping() || st.SomeOldTableIsNamed()):
		return Transit{UnderWay: true, Committed: true}
	}
	return Transit{UnderWay: source.Stopping()}
}

// AtRest reports whether the trees prove that no cutover is under way. One tree can be enough for that.
func (j *Job) AtRest(st *State) bool {
	source, target := j.HoldOn(st.Source), j.HoldOn(st.Target)
	switch {
	// This tree was fenced, or gone, before the plan.
	case j.HasStep(StepRestore) && st.Source.Mode == j.Mode, j.Builds() && source.Stage == s3queue.HoldRestoring:
		return !source.Stopping()
	case st.Source.Open && st.Source.Mode == j.Mode:
		return !source.Stopping() && (!source.Received || source.Stage == s3queue.HoldConfirmed)
	case target.Received:
		return target.Stage == s3queue.HoldConfirmed || target.Stage == s3queue.HoldPruning
	}
	// A target that a server has built is open from the start, and a conversion builds it in the middle of the cutover.
	return st.Target.Open && (!j.Seeds() || (st.Source.Unread == "" && st.SomeSuccessorIsNamed()))
}

// IsRolledBack reports whether a rollback has taken the queue off the target. The source notes that. But a run with
// a wrong --keeper may have found no target to discard and removed that note, so the target is asked too.
func (j *Job) IsRolledBack(st *State) bool {
	source, target := j.HoldOn(st.Source), j.HoldOn(st.Target)
	return source.Received || (target.Received && !st.Target.Open && !target.Stopping() &&
		st.Source.Open && !source.Stopping() && !st.SomeSuccessorIsNamed())
}

// SomeOldTableIsNamed reports whether the planned table has the queue's name on some replica.
func (st *State) SomeOldTableIsNamed() bool {
	return !st.every(func(t *TableState) bool { return t.Old.Name != t.Name })
}

// SomeSuccessorIsNamed reports whether the successor has the queue's name on some replica.
func (st *State) SomeSuccessorIsNamed() bool {
	return !st.every(func(t *TableState) bool { return t.New.Name != t.Name })
}

func (st *State) every(holds func(*TableState) bool) bool {
	for i := range st.Tables {
		if !holds(&st.Tables[i]) {
			return false
		}
	}
	return true
}

func (j *Job) stage(st *State) Stage {
	source, target, transit := j.HoldOn(st.Source), j.HoldOn(st.Target), j.Transit(st)
	replaced := st.every(func(t *TableState) bool { return t.New.Name == t.Name })
	waiting := st.every(func(t *TableState) bool { return t.New.Name != "" })
	noSuccessor := st.every(func(t *TableState) bool { return t.New.Name == "" })
	// A skeleton is what a rollback has left, perhaps under a wrong root, and says nothing of the queue.
	targetInUse := target.Binding() && target.Stage != s3queue.HoldSkeleton
	deletesSource := j.Migrates() || (j.HasStep(StepRemove) && !j.Stops())
	switch {
	case j.Migrates() && replaced && !targetInUse && st.every(func(t *TableState) bool { return t.Old.Name == "" }):
		if source.Binding() && source.Stage != s3queue.HoldSkeleton {
			return Pruning // a run that did not find the source took it for deleted
		}
		return Finished
	case deletesSource && source.Stage == s3queue.HoldSkeleton && !targetInUse:
		return Finished
	case j.JoinsLiveTree():
		return joinStage(st, replaced, waiting, noSuccessor)
	case transit.UnderWay:
		return transit.stage()
	case j.IsRolledBack(st):
		return Preparing // the rollback has only its leftovers to discard
	case target.Received && target.Stage == s3queue.HoldPruning:
		return Pruning
	case target.Received:
		return Moved
	case j.HasStep(StepSeed) && source.Stage == s3queue.HoldCopied && noSuccessor,
		j.Copies() && source.Binding() && target.Stage == s3queue.HoldCopied && waiting:
		return Prepared
	case source.Binding() || targetInUse || !noSuccessor:
		return Preparing
	}
	return NotStarted
}

func (t Transit) stage() Stage {
	switch {
	case t.Back && t.Committed:
		return Returned
	case t.Back:
		return Returning
	case t.Committed:
		return Swapping
	}
	return CuttingOver
}

// IsSeenDone reports whether the tree shows the result of a job that pauses or resumes its queue, or recovers its
// progress. Most other edits leave no trace, so that only the journal knows them to be done.
func (j Job) IsSeenDone(st State) bool {
	q := st.Source
	switch {
	case !q.Open || j.HoldOn(q).Binding():
		return false
	case j.Pause != nil && j.HasStep(StepOpen):
		return q.Pause == nil
	case j.Pause != nil:
		return q.Paused
	case j.Recovery != nil:
		return slices.Contains(q.AdjustedBy, j.PlanID) &&
			(q.Pause == nil || q.Pause.Plan != j.PlanID || !q.Pause.MayLackReads)
	}
	return false
}

// joinStage goes by the tables alone, since a join leaves no hold on either tree.
func joinStage(st *State, replaced, waiting, noSuccessor bool) Stage {
	switch {
	case replaced:
		return Moved
	case st.SomeSuccessorIsNamed():
		return Swapping
	case waiting:
		return Prepared
	case noSuccessor:
		return NotStarted
	}
	return Preparing
}

// Done reports whether apply has no need to run a step again.
func (j Job) Done(st State, step Step) bool {
	switch st.Stage {
	case Finished:
		return true
	case Moved, Pruning:
		return step.Phase != Prune
	case Swapping:
		return step.Phase != Prune && step.Name != StepSwap && step.Name != StepConfirm
	case Prepared, CuttingOver:
		return step.Phase == Prepare
	case Preparing:
		copied := j.HoldOn(st.Target).Stage == s3queue.HoldCopied && j.HoldOn(st.Source).Binding() &&
			!j.HoldOn(st.Source).Received
		return copied && (step.Name == StepPin || step.Name == StepBackUp || step.Name == StepCopy)
	}
	return false
}

// Reached returns the last step that the cluster shows to be done, or "".
func (j Job) Reached(st State) StepName {
	switch {
	case j.IsSecondCutover() && st.Stage == Finished:
		return StepReturn
	case j.IsSecondCutover(), j.HasSecondCutover() && st.Stage == Finished:
		return StepUnpin
	}
	var reached StepName
	for _, step := range j.Steps {
		if j.Done(st, step) {
			reached = step.Name
		}
	}
	old := func(holds func(Placement) bool) bool {
		return st.every(func(t *TableState) bool { return holds(t.Old) })
	}
	detached := old(func(p Placement) bool { return p.Table == nil })
	switch {
	case st.Stage == Preparing && reached == "" && j.HasStep(StepPin):
		return StepPin
	case st.Stage == CuttingOver && !st.Source.Open && (!j.FencesFirst() || !detached):
		return StepFence
	case st.Stage == CuttingOver && detached:
		return StepDetach
	case st.Stage == Pruning && !j.HoldOn(st.Source).Binding():
		return StepDelete
	case st.Stage == Pruning && old(func(p Placement) bool { return p.Name == "" }):
		return StepDrop
	}
	return reached
}
