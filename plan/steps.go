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
	StepResume   StepName = "resume"
	StepRestore  StepName = "restore"
	StepDiscard  StepName = "discard"
)

// Step is one step of a job.
type Step struct {
	Name  StepName `json:"name"`
	Phase Phase    `json:"phase"`
	// Stops says that ingestion is stopped during the step.
	Stops bool `json:"stops_ingestion,omitempty"`
}

const stops, runs = true, false

// moveSteps is the migration. A table claims files only where the processing
// node exists, and at most one of the two trees ever has it.
var moveSteps = []Step{
	{StepCheck, Prepare, runs},     // the plan still holds
	{StepPin, Prepare, runs},       // no DROP can delete the source now
	{StepBackUp, Prepare, runs},    // the one pass over the source
	{StepCopy, Prepare, runs},      // from the backup, without processing
	{StepSuccessor, Prepare, runs}, // the same table on the copy, with no view
	{StepDrain, Cutover, stops},    // no file is left half read
	{StepDetach, Cutover, stops},   // no claim has a living owner
	{StepFence, Cutover, stops},    // no table anywhere can claim from the source
	{StepCatchUp, Cutover, stops},  // ends in the commit point: processing on the target
	{StepSwap, Cutover, stops},     // the views stay with the name
	{StepConfirm, Cutover, runs},
	{StepDrop, Prune, runs},
	{StepDelete, Prune, runs},
	{StepUnpin, Prune, runs},
}

// convertSteps creates the successor late: its watermark is known only once the
// queue has stopped, and cannot be altered afterwards.
var convertSteps = slices.Concat(
	moveSteps[:3], []Step{{StepRehearse, Prepare, runs}},
	moveSteps[5:8], []Step{{StepProve, Cutover, stops}, {StepSeed, Cutover, stops}},
	moveSteps[8:],
)

var joinSteps = []Step{
	{StepCheck, Prepare, runs}, {StepSuccessor, Prepare, runs},
	{StepSwap, Cutover, runs}, {StepConfirm, Cutover, runs},
	{StepDrop, Prune, runs},
}

var cleanSteps = []Step{{StepCheck, Prepare, runs}, {StepBackUp, Prune, runs}, {StepRemove, Prune, runs}}

// releaseSteps ends by attaching the tables, which empties their caches.
var releaseSteps = []Step{
	{StepCheck, Prepare, runs},
	{StepDrain, Cutover, stops}, {StepDetach, Cutover, stops}, {StepBackUp, Cutover, stops}, {StepRemove, Cutover, stops}, {StepResume, Cutover, stops},
}

var restoreSteps = []Step{{StepCheck, Prepare, runs}, {StepRestore, Prune, runs}}

func stepsOf(kind Kind) []Step {
	return slices.Clone(map[Kind][]Step{
		KindMove: moveSteps, KindConvert: convertSteps, KindJoin: joinSteps, KindClean: cleanSteps, KindRelease: releaseSteps, KindRestore: restoreSteps,
	}[kind])
}

// RollbackSteps lists what undoes the job from a stage. After the commit point
// that is the cutover again with the sides swapped, which carries back the files
// read meanwhile.
func (j Job) RollbackSteps(stage Stage) []Step {
	discard := Step{StepDiscard, Prune, runs}
	switch stage {
	case Preparing, Prepared:
		return []Step{discard}
	case CuttingOver:
		if !j.Migrates() {
			return []Step{{StepResume, Cutover, stops}}
		}
		return []Step{{StepResume, Cutover, stops}, discard}
	case Swapping, Moved, Returning:
		return append(slices.Clone(moveSteps[5:11]), discard)
	case Returned:
		return append(slices.Clone(moveSteps[9:11]), discard)
	}
	return nil
}
