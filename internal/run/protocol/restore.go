package protocol

import (
	"slices"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// WriteBack is the Recipe that writes a backup into a tree. It only ever adds nodes. A tree that it creates gets its
// metadata last, so that no table can start on half of it.
type WriteBack struct {
	// WholeTree says that the backup holds a whole tree, and not only what an Edit has removed.
	WholeTree bool
	// Refills, if set, reports whether a tree is what is left of the one in the backup, and lacks only its progress.
	Refills func(s3queue.Queue) bool
	// WithRegistry puts the backup's entries back into the registry.
	WithRegistry bool
	// ComesBackPaused is for a whole tree that is not to be opened at once.
	ComesBackPaused bool
	// Opens lets tables read from a whole tree.
	Opens bool
}

type backupFacts struct {
	// registry is the one in the backup that this run has loaded, if the backup has one.
	registry *s3queue.Registry
	// metadata is what a server has written for a job that has no backup.
	metadata string
}

const finishRestore Transition = "finish-restore"

var writeBackRules = in(plan.StepRestore, slices.Concat(
	onlyIf(func(v *view) bool { return v.Job.Backup == nil }, buildEmptyTreeRule),
	[]rule{foundTreeRule, loadBackupRule},
	onlyIf(func(v *view) bool { return v.Job.Recovery != nil }, recordReadsRules(Source)...),
	[]rule{{name: finishRestore, next: finishTree, why: "Leave the tree to its tables."}},
)...)

var buildEmptyTreeRule = rule{
	name: "build-empty-tree", next: func(v *view) (Effect, error) { return v.once(BuildEmptyTree{}) },
	learn: func(v *view, o outcome) { v.Memory.metadata = o.Metadata },
	why: "Create a table like the queue, with no view and a path beside {from}, and drop it again. Its tree shows " +
		"that the servers mean this Keeper, and what a new tree looks like.",
}

var foundTreeRule = rule{name: "found-tree", next: foundTree, why: "Create {from}, without metadata."}

var loadBackupRule = rule{
	name: "load-backup", next: loadBackup,
	learn: func(v *view, o outcome) { v.Memory.registry = o.Registry },
	why:   "Create the nodes of the backup that do not exist. None is overwritten.",
}

func (WriteBack) next(v *view) (Action, error) {
	action, err := v.conclude()
	switch {
	case action.Effect != nil || err != nil:
		return action, err
	case v.goal.Undo && v.hasHalfTree():
		return v.follow(discardHalfTreeRules)
	case v.goal.Undo && v.hold(Source).Binding():
		return Action{}, fault.Refuse(text.Hintf("Finish it with %s", text.Keepermig("apply PLAN")),
			"%s is half restored, and no table can be created on it until it is whole", v.Job.Source)
	case v.goal.Undo:
		return Action{}, nil
	case !v.phaseOf(plan.StepRestore).Within(v.goal.Through):
		return v.follow([]rule{checkRule})
	}
	return v.follow(writeBackRules)
}

func (v *view) phaseOf(name plan.StepName) plan.Phase {
	return v.Job.Steps[slices.IndexFunc(v.Job.Steps, func(s plan.Step) bool { return s.Name == name })].Phase
}

// writeBackRecipe is for the rules that load a backup. An Edit has those only if it builds its tree.
func (v *view) writeBackRecipe() WriteBack {
	switch recipe := v.recipe.(type) {
	case Reopen:
		return recipe.WriteBack
	case WriteBack:
		return recipe
	}
	return WriteBack{WholeTree: true}
}

// refills reports whether the tree is there, and the backup brings back only its progress.
func (v *view) refills() bool {
	refills := v.writeBackRecipe().Refills
	return v.Source.IsSkeleton() || (refills != nil && refills(v.Source))
}

func (v *view) createsTree() bool { return v.writeBackRecipe().WholeTree && !v.refills() }

func foundTree(v *view) (Effect, error) {
	switch {
	case !v.createsTree():
		return nil, nil
	case !v.Source.Exists:
		return Lock{Side: Source, Hold: s3queue.Hold{Stage: s3queue.HoldRestoring}, Founds: true}, nil
	}
	return v.setStage(Source, s3queue.HoldRestoring)
}

func loadBackup(v *view) (Effect, error) { return v.once(LoadBackup{Fresh: v.createsTree()}) }

func finishTree(v *view) (Effect, error) {
	change := Change{Side: Source}
	if v.refills() {
		return change, nil
	}
	change.Ends, change.WritesMetadata, change.HasRegistry = DropHold, v.createsTree(), v.Memory.registry != nil
	if change.HasRegistry && v.writeBackRecipe().WithRegistry {
		change.Register = s3queue.Queue{Registry: *v.Memory.registry}.Entries()
		for _, entry := range change.Register {
			if v.Source.Registry.Has(entry.Forgotten()) {
				change.Unregister = append(change.Unregister, entry.Forgotten())
			}
		}
	}
	change.Metadata = v.Memory.metadata
	switch recipe := v.writeBackRecipe(); {
	case recipe.Opens:
		change.Fencing, change.EndsPause = Lift, true
	case recipe.ComesBackPaused:
		change.Fencing, change.Pause = Lift, v.pauseOfRestored()
	}
	return change, nil
}
