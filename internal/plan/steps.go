package plan

import (
	"slices"
	"time"
)

// Phase is a part of a migration that can be run on its own.
type Phase string

// The phases, in order.
const (
	// Prepare leaves ingestion running.
	Prepare Phase = "prepare"
	// Cutover stops ingestion for seconds.
	Cutover Phase = "cutover"
	// Prune removes the way back.
	Prune Phase = "prune"
)

// Phases lists the phases in order.
func Phases() []Phase { return []Phase{Prepare, Cutover, Prune} }

// IsValid reports whether p is one of the Phases.
func (p Phase) IsValid() bool { return slices.Contains(Phases(), p) }

// Within reports whether a run through last includes p.
func (p Phase) Within(last Phase) bool {
	return slices.Index(Phases(), p) <= slices.Index(Phases(), last)
}

// StepName names a kind of step.
type StepName string

// The steps. A migration, a clean-up and a rollback are different lists of them.
const (
	StepCheck     StepName = "check"
	StepPin       StepName = "pin"
	StepBackUp    StepName = "backup"
	StepCopy      StepName = "copy"
	StepSuccessor StepName = "successor"
	StepDrain     StepName = "drain"
	StepDetach    StepName = "detach"
	StepFence     StepName = "fence"
	StepCatchUp   StepName = "catch-up"
	StepSwap      StepName = "swap"
	StepConfirm   StepName = "confirm"
	StepDrop      StepName = "drop"
	StepDelete    StepName = "delete"
	StepUnpin     StepName = "unpin"

	StepRehearse StepName = "rehearse"
	StepProve    StepName = "prove"
	StepSeed     StepName = "seed"
	StepRemove   StepName = "remove"
	StepWrite    StepName = "mark"
	StepResume   StepName = "resume"
	StepRestore  StepName = "restore"
	StepDiscard  StepName = "discard"
	StepCompare  StepName = "compare"
	StepInsert   StepName = "insert"
	// StepPause writes a pause's record, and StepOpen removes one.
	// StepAttach is StepResume for a queue that stays paused.
	StepPause  StepName = "pause"
	StepOpen   StepName = "open"
	StepAttach StepName = "attach"
	// StepReturn is the whole second cutover of an altered queue.
	StepReturn StepName = "return"
	// StepReady opens every cutover, while ingestion still runs. No plan lists it.
	StepReady StepName = "ready"
)

// Step is one step of a job.
type Step struct {
	Name  StepName `json:"name"`
	Phase Phase    `json:"phase"`
	// Stops says that ingestion is stopped during the step.
	Stops bool `json:"stops_ingestion,omitempty"`
}

// Running returns steps of a phase during which the queue goes on reading.
func (p Phase) Running(names ...StepName) []Step { return p.steps(false, names) }

// Stopped returns steps of a phase during which ingestion is stopped.
func (p Phase) Stopped(names ...StepName) []Step { return p.steps(true, names) }

func (p Phase) steps(stop bool, names []StepName) (steps []Step) {
	for _, name := range names {
		steps = append(steps, Step{name, p, stop})
	}
	return steps
}

// HasStep reports whether the job has a step of that name.
func (j Job) HasStep(name StepName) bool {
	return slices.ContainsFunc(j.Steps, func(s Step) bool { return s.Name == name })
}

// NameOf returns the job's own name for a step of the protocol.
func (j Job) NameOf(step StepName) StepName {
	switch {
	case step == StepResume && j.HasStep(StepAttach):
		return StepAttach
	case step == StepPause && j.HasStep(StepOpen):
		return StepOpen
	}
	return step
}

// Stops reports whether the job stops ingestion at some step.
func (j Job) Stops() bool { return slices.ContainsFunc(j.Steps, func(s Step) bool { return s.Stops }) }

// StopSteps are the steps that stop the job's queue, and with fence also those that fence its tree.
// Where FencesFirst holds, no queue can be stopped without the fence.
func (j Job) StopSteps(fence bool) []Step {
	switch {
	case j.FencesFirst():
		return Cutover.Stopped(StepDrain, StepFence, StepDetach)
	case fence:
		return Cutover.Stopped(StepDrain, StepDetach, StepFence)
	}
	return Cutover.Stopped(StepDrain, StepDetach)
}

// MigrationSteps returns the steps of a job that takes its queue to a new tree. prepare builds that tree, and seed
// is what can be done to it only once the queue has stopped.
func (j Job) MigrationSteps(prepare []StepName, seed ...StepName) []Step {
	return slices.Concat(
		Prepare.Running(StepCheck, StepPin, StepBackUp), Prepare.Running(prepare...),
		j.StopSteps(true), Cutover.Stopped(seed...), Cutover.Stopped(StepCatchUp, StepSwap),
		Cutover.Running(StepConfirm),
		Prune.Running(StepDrop, StepDelete, StepUnpin),
	)
}

// MoveSteps are the MigrationSteps of a job that copies its tree as it is.
func (j Job) MoveSteps() []Step { return j.MigrationSteps([]StepName{StepCopy, StepSuccessor}) }

// RoundTripsInPause is about how many requests the job makes one after another while its queue is stopped.
func (j Job) RoundTripsInPause() int {
	const ofMove, ofReplicatedDatabase = 75, 90
	switch {
	case !j.Stops():
		return 0
	case j.Replication != nil:
		return ofReplicatedDatabase
	}
	return ofMove
}

// ExpectedPause is roughly how long the job stops ingestion on idle servers, beside
// the batch that each replica is reading. docs/performance.md has the figures.
func (j Job) ExpectedPause() time.Duration {
	const perListedFile, perEditedFile = 20 * time.Microsecond, 30 * time.Microsecond
	statements := time.Second
	if j.Replication != nil { // the other replicas begin each statement once the first has ended it
		statements *= 2
	}
	statements += time.Duration(j.RoundTripsInPause()) * j.RoundTrip
	switch {
	case !j.Stops():
		return 0
	case j.HasStep(StepProve):
		return statements + time.Duration(j.Size.Nodes)*perListedFile
	case j.HasStep(StepRemove), j.HasStep(StepWrite):
		return statements + time.Duration(j.Size.Nodes)*perEditedFile
	}
	return statements
}
