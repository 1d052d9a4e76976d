package protocol

import (
	"slices"

	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// A restore only ever adds nodes. A tree that it creates gets its metadata last,
// so that no table can start on half of it.

const finishRestore Transition = "finish-restore"

var restoreRules = in(plan.StepRestore,
	rule{name: "found-tree", next: foundTree, why: "Create {from}, without metadata."},
	loadBackupRule,
	rule{name: finishRestore, next: finishTree, why: "Leave the tree to its tables."},
)

var loadBackupRule = rule{
	name: "load-backup", next: loadBackup,
	why: "Create the nodes of the backup that do not exist. None is overwritten.",
}

func nextOfRestore(v *view) (Action, error) {
	action, err := v.conclude()
	switch {
	case action.Effect != nil || err != nil:
		return action, err
	case v.goal.Undo && v.hold(Source).Binding():
		return Action{}, plan.Refuse("Finish it with keepermig apply PLAN",
			"%s is half restored, and no table can be created on it until it is whole", v.Job.Source)
	case v.goal.Undo:
		return Action{}, nil
	case !v.phaseOf(plan.StepRestore).Within(v.goal.Through):
		return v.follow([]rule{checkRule})
	}
	return v.follow(restoreRules)
}

func (v *view) phaseOf(name plan.StepName) plan.Phase {
	return v.Job.Steps[slices.IndexFunc(v.Job.Steps, func(s plan.Step) bool { return s.Name == name })].Phase
}

// refills reports whether the tree is there, and the backup brings back only its progress.
func (v *view) refills() bool { return v.Source.IsSkeleton() || v.Job.Backup.Refills(v.Source) }

func (v *view) createsTree() bool { return v.Job.Backup.Whole() && !v.refills() }

func foundTree(v *view) (Effect, error) {
	switch {
	case !v.createsTree():
		return nil, nil
	case !v.Source.Exists:
		return Lock{Side: Source, Hold: s3queue.Hold{Stage: s3queue.HoldRestoring}, Founds: true}, nil
	}
	return v.setStage(Source, s3queue.HoldRestoring)
}

func loadBackup(v *view) (Effect, error) { return v.once(Restore{Fresh: v.createsTree()}) }

func finishTree(v *view) (Effect, error) {
	change := Change{Side: Source}
	if v.refills() {
		return change, nil
	}
	change.Ends, change.WritesMetadata, change.HasRegistry = ReleaseHold, v.createsTree(), v.Memory.registry != nil
	// Entries come back only where a clean-up took them. Those of dropped tables
	// would make the tree outlive its next DROP.
	if code := s3queue.Code(v.Job.Backup.Purpose); change.HasRegistry && v.Job.Backup.From == nil &&
		(code == s3queue.OrphanTree || code == s3queue.GhostRegistration) {
		change.Register = s3queue.Queue{Registry: *v.Memory.registry}.Entries()
		for _, entry := range change.Register {
			if v.Source.Registry.Has(entry.Forgotten()) {
				change.Unregister = append(change.Unregister, entry.Forgotten())
			}
		}
	}
	if v.Job.Backup.Open {
		change.Fencing = Lift
	}
	return change, nil
}
