package plan

import "slices"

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
	StepMark     StepName = "mark"
	StepResume   StepName = "resume"
	StepRestore  StepName = "restore"
	StepDiscard  StepName = "discard"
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

const stops, runs = true, false

// stepsOf has a case for each kind that came after format 1. The steps of the others are frozen with that format.
func stepsOf(kind Kind) []Step {
	switch kind {
	case KindReopen:
		return []Step{{StepCheck, Prepare, runs}, {StepRestore, Cutover, runs}, {StepResume, Cutover, stops}}
	case KindAlter:
		// The server writes the new tree's metadata, so the successor comes before the copy.
		steps := slices.DeleteFunc(stepsOf(KindMove), func(s Step) bool { return s.Name == StepSuccessor })
		at := slices.IndexFunc(steps, func(s Step) bool { return s.Name == StepCopy })
		return slices.Insert(steps, at, Step{StepSuccessor, Prepare, runs})
	}
	return slices.Clone(format1Steps[kind])
}

func (j Job) ownSteps() []Step {
	if j.Selects() {
		return j.inOrder(j.selectionSteps())
	}
	if j.Returns() {
		return append(j.inOrder(stepsOf(j.Kind)), Step{StepReturn, Prune, stops})
	}
	return j.inOrder(stepsOf(j.Kind))
}

// inOrder puts the fence before the DETACH where it must be.
func (j Job) inOrder(steps []Step) []Step {
	at := slices.IndexFunc(steps, func(s Step) bool { return s.Name == StepDetach })
	if !j.FencesFirst() || at < 0 {
		return steps
	}
	steps = slices.DeleteFunc(steps, func(s Step) bool { return s.Name == StepFence })
	return slices.Insert(steps, at, Step{StepFence, Cutover, stops})
}

// RollbackSteps lists what undoes the job from a stage. After the commit point
// that is the cutover again with the sides swapped, which carries back the files
// read meanwhile.
func (j Job) RollbackSteps(stage Stage) []Step {
	swap, confirm, discard := Step{StepSwap, Cutover, stops}, Step{StepConfirm, Cutover, runs},
		Step{StepDiscard, Prune, runs}
	switch stage {
	case Preparing, Prepared:
		return []Step{discard}
	case CuttingOver:
		if !j.Migrates() {
			return []Step{{StepResume, Cutover, stops}}
		}
		return []Step{{StepResume, Cutover, stops}, discard}
	case Swapping, Moved, Returning:
		return j.inOrder([]Step{
			{StepDrain, Cutover, stops}, {StepDetach, Cutover, stops}, {StepFence, Cutover, stops},
			{StepCatchUp, Cutover, stops},
			swap, confirm, discard,
		})
	case Returned:
		return []Step{swap, confirm, discard}
	}
	return nil
}
