package plan

import (
	"slices"

	"github.com/keepermig/keepermig/s3queue"
)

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
)

// Committed reports whether the target has the queue's progress.
func (s Stage) Committed() bool {
	return s == Swapping || s == Moved || s == Pruning || s == Finished || s == Returning
}

// Interrupted reports whether ingestion may be stopped until someone acts.
func (s Stage) Interrupted() bool {
	return s == CuttingOver || s == Swapping || s == Returning || s == Returned
}

// Placement is where a table is now. Its Name is empty if it does not exist.
type Placement struct {
	Name, UUID string
	// Table is nil while it is detached.
	Table *s3queue.Table
}

// TableState is a planned table and its successor on one replica.
type TableState struct {
	Table
	// On is nil if the table's replica was not surveyed.
	On       *s3queue.Replica
	Old, New Placement
}

// ViewOn names a view that reads from one of the two tables, or would once that is attached.
func (t TableState) ViewOn(p Placement) string {
	if p.Table != nil && len(p.Table.Views) > 0 {
		return p.Table.Views[0]
	}
	if p.Table != nil || t.On == nil {
		return ""
	}
	for _, dormant := range t.On.Dormant {
		if dormant.UUID == p.UUID && dormant.View != "" {
			return dormant.View
		}
	}
	return ""
}

// State is a job's position, worked out from a survey alone.
type State struct {
	Stage          Stage
	Survey         s3queue.Survey
	Source, Target s3queue.Queue
	Tables         []TableState
}

// Replica finds the table's server in a survey, or returns nil. Addresses differ
// between machines and host names change with pods, so each is only evidence.
func (t Table) Replica(s s3queue.Survey) *s3queue.Replica {
	var best *s3queue.Replica
	bestScore := 0
	for i, r := range s.Replicas {
		sameServer, sameDatabase := t.ServerUUID != "" && r.ServerUUID == t.ServerUUID,
			slices.Contains(r.Databases, t.DatabaseUUID)
		sameHost := (r.Host == t.Host || r.FQDN == t.Host) && r.ServerUUID == t.ServerUUID
		sameAddress := r.Address == t.Address
		if !sameServer && (!sameHost || (!sameDatabase && !sameAddress)) {
			continue
		}
		score := 1
		for _, evidence := range []bool{sameDatabase, sameHost, sameAddress} {
			score *= 2
			if evidence {
				score++
			}
		}
		if score > bestScore {
			best, bestScore = &s.Replicas[i], score
		}
	}
	return best
}

// Locate works out where the job is. The survey must cover its trees.
func (j Job) Locate(s s3queue.Survey) State {
	st := State{Survey: s, Source: s.Queue(j.Source), Target: s.Queue(j.Target)}
	for _, t := range j.Tables {
		st.Tables = append(st.Tables, j.locateTable(t, st))
	}
	judged := st
	// Any replica that has run the log shows what the others will.
	if j.Replication != nil {
		if answering := st.Answering(); len(answering.Tables) > 0 {
			judged = answering
		}
	}
	st.Stage = j.stage(judged)
	return st
}

func (j Job) locateTable(t Table, st State) TableState {
	ts := TableState{Table: t, On: t.Replica(st.Survey)}
	if ts.On == nil {
		return ts
	}
	ts.Table = t.afterUpgrade(ts.On)
	// A table that has been made anew on the tree that has the queue is as good as the one that was there.
	returned := j.HoldOn(st.Source).Received
	place := func(p Placement, on func(*s3queue.Queue) bool) {
		switch {
		case p.UUID == t.UUID:
			ts.Old = p
		case t.Spare == "":
		case p.Name == t.Spare, p.Name == t.Name && ts.New.Name == "" && on(&st.Target):
			ts.New = p
		case p.Name == t.Name && returned && ts.Old.Name == "" && on(&st.Source):
			ts.Old = p
		}
	}
	for i := range ts.On.Tables {
		if other := &ts.On.Tables[i]; other.Database == t.Database {
			place(Placement{other.Name, other.UUID, other}, func(q *s3queue.Queue) bool {
				return other.Location == q.Location
			})
		}
	}
	for _, other := range ts.On.Dormant {
		if other.Database == t.Database && !other.Dropped {
			place(Placement{Name: other.Name, UUID: other.UUID}, func(q *s3queue.Queue) bool {
				// Where a DETACH takes a table out of the registry, only our own note shows whose it is.
				return (ts.On.Traits.HidesOwners && j.HoldOn(*q).Received) ||
					slices.ContainsFunc(q.Entries(), func(e s3queue.Registration) bool { return e.Table == other.UUID })
			})
		}
	}
	return ts
}

// HoldOn returns the job's own hold on a tree, or the zero Hold.
func (j Job) HoldOn(q s3queue.Queue) s3queue.Hold {
	if q.Hold == nil || q.Hold.Plan != j.PlanID {
		return s3queue.Hold{}
	}
	return *q.Hold
}

func (st State) every(holds func(TableState) bool) bool {
	return !slices.ContainsFunc(st.Tables, func(t TableState) bool { return !holds(t) })
}

// someNamed reports whether on some replica that table has the queue's name.
func (st State) someNamed(table func(TableState) Placement) bool {
	return !st.every(func(t TableState) bool { return table(t).Name != t.Name })
}

func (j Job) stage(st State) Stage {
	source, target := j.HoldOn(st.Source), j.HoldOn(st.Target)
	replaced := st.every(func(t TableState) bool { return t.New.Name == t.Name })
	waiting := st.every(func(t TableState) bool { return t.New.Name != "" })
	noSuccessor := st.every(func(t TableState) bool { return t.New.Name == "" })
	// A skeleton is what a rollback has left, perhaps under a wrong root, and says nothing of the queue.
	targetInUse := target.Binding() && target.Stage != s3queue.HoldSkeleton
	switch {
	case j.Migrates() && replaced && !targetInUse && st.every(func(t TableState) bool { return t.Old.Name == "" }):
		if source.Binding() && source.Stage != s3queue.HoldSkeleton {
			return Pruning // a run that did not find the source took it for deleted
		}
		return Finished
	case source.Stage == s3queue.HoldSkeleton && !targetInUse && (j.Kind == KindClean || j.Migrates()):
		return Finished
	case j.Kind == KindJoin:
		return joinStage(st, replaced, waiting, noSuccessor)
	case source.Received && (source.Stage != s3queue.HoldConfirmed || target.Stopping() ||
		st.someNamed(func(t TableState) Placement { return t.New })):
		return Returned
	case source.Received, j.TargetIsLeftOver(st):
		return Preparing // a rollback that has only its leftovers to discard
	case target.Received && !target.Stopping() && (source.Stopping() || st.someNamed(func(t TableState) Placement {
		return t.Old
	})):
		return Swapping // also after an EXCHANGE too many
	case target.Received:
		return committedStage(target)
	case source.Stopping():
		return CuttingOver
	case j.Kind == KindConvert && source.Stage == s3queue.HoldCopied && noSuccessor,
		j.Copies() && source.Binding() && target.Stage == s3queue.HoldCopied && waiting:
		return Prepared
	case source.Binding() || targetInUse || !noSuccessor:
		return Preparing
	}
	return NotStarted
}

// TargetIsLeftOver reports whether a rollback has taken the queue off the target. The source notes that too,
// but a run with a wrong --keeper may have found no target to discard, and removed the source's note.
func (j Job) TargetIsLeftOver(st State) bool {
	source, target := j.HoldOn(st.Source), j.HoldOn(st.Target)
	return target.Received && !st.Target.Open && !target.Stopping() && st.Source.Open && !source.Stopping() &&
		!st.someNamed(func(t TableState) Placement { return t.New })
}

func committedStage(target s3queue.Hold) Stage {
	switch {
	case target.Stopping():
		return Returning
	case target.Stage == s3queue.HoldPruning:
		return Pruning
	case target.Stage == s3queue.HoldConfirmed:
		return Moved
	}
	return Swapping
}

func joinStage(st State, replaced, waiting, noSuccessor bool) Stage {
	switch {
	case replaced:
		return Moved
	case !st.every(func(t TableState) bool { return t.New.Name != t.Name }):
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
	case j.IsSecondCutover(), j.Returns() && st.Stage == Finished:
		return StepUnpin
	}
	var reached StepName
	for _, step := range j.Steps {
		if j.Done(st, step) {
			reached = step.Name
		}
	}
	old := func(holds func(Placement) bool) bool {
		return st.every(func(t TableState) bool { return holds(t.Old) })
	}
	detached := old(func(p Placement) bool { return p.Table == nil })
	switch {
	case st.Stage == Preparing && reached == "" && j.Kind != KindJoin && j.Migrates():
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
