package protocol

import (
	"slices"

	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// A clean-up deletes nodes that no running table can miss.

const (
	backUpPicked Transition = "back-up-picked"
	removePicked Transition = "remove-picked"
)

var (
	backUpPickedRule = rule{
		name: backUpPicked, step: plan.StepBackUp, next: backUpWhatRulePicks,
		why: "Find the nodes anew, write them to a checksummed file beside the plan, and verify it.",
	}
	removePickedRule = rule{
		name: removePicked, step: plan.StepRemove, next: removeBackedUp,
		why: "Delete the nodes that are in the backup, each only if it has not changed since.",
	}
	cleanRules = []rule{backUpPickedRule, removePickedRule}
)

func nextOfClean(v *view) (Action, error) {
	if action, err := v.conclude(); action.Effect != nil || err != nil {
		return action, err
	}
	switch {
	case v.goal.Undo:
		return v.follow(abandonRules)
	case v.goal.Through != plan.Prune:
		return v.follow([]rule{checkRule})
	case v.Job.Rule.RemovesTree():
		return v.follow(orphanRules)
	}
	return v.follow(cleanRules)
}

// conclude makes the checks of a job that leaves no mark on the cluster once it is
// done. It returns no effect if there is more to do.
func (v *view) conclude() (Action, error) {
	done, finished := Action{Effect: Done{}}, Action{Effect: Done{Finished: true}}
	// A run from another machine may have taken the job up again.
	journalled := v.Memory.Finished && v.hold(Source).Stage != s3queue.HoldDeleting
	switch {
	case v.did(removePicked) || v.did(finishRestore) || v.did(keepFence):
		return finished, nil
	case v.goal.RunningOnly, v.did("abandon"), journalled && !v.goal.Undo:
		return done, nil
	}
	if err := v.Whole(); err != nil {
		return Action{}, err
	}
	if err := v.marksAgree(); err != nil && !v.Memory.began {
		return Action{}, err
	}
	if v.goal.Undo {
		return Action{}, v.hasNotRun()
	}
	if err := planHolds(v); err != nil {
		return Action{}, err
	}
	if v.Job.Rule != nil && !v.did(backUpPicked) && !v.Job.Applies(v.State) {
		return Action{Effect: Done{Finished: true, NotFound: !v.Source.Exists}}, nil
	}
	return Action{}, nil
}

// hasNotRun refuses a rollback if there is a sign that the job has done its work.
func (v *view) hasNotRun() error {
	const remedy = "What it removed is backed up in the .run directory beside the plan that was applied; " +
		"see keepermig plan restore --help"
	job, q := v.Job, &v.Source
	removeTree := "If no table needs the tree, remove it: " + s3queue.CleanByName(job.Source) + " --older-than 1s"
	switch {
	case v.Memory.Finished && v.hold(Source).Stage == s3queue.HoldDeleting: // a run elsewhere has begun it anew
		return nil
	case v.Memory.Finished && job.Selects():
		return plan.Refuse("A skip and a replay undo each other, but take back no row that has arrived",
			"the %s of %s is finished, and only a migration or an alter can be rolled back", job.Rule.Code, job.Name())
	case v.Memory.Finished && job.Backup != nil:
		return plan.Refuse(removeTree,
			"the restore of %s is finished, and only a migration or an alter can be rolled back", job.Name())
	case v.Memory.Finished:
		return plan.Refuse(remedy, "the work on %s is finished, and only a migration or an alter can be rolled back",
			job.Name())
	case v.hold(Source).Binding() && !q.IsSkeleton():
		return nil
	case job.Rule != nil && (!job.Applies(v.State) ||
		(job.Rule.Code == s3queue.FailedFiles && q.Failed < job.Size.Nodes)):
		return plan.Refuse(remedy,
			"what this plan removes from %s is no longer there, and only a migration or an alter can be rolled back",
			job.Name())
	case job.Backup != nil && job.Backup.Whole() && q.Mode != "" && !q.IsSkeleton() && !job.Backup.Reopens(*q):
		return plan.Refuse(removeTree, "there is a tree at %s, and only a migration or an alter can be rolled back",
			job.Source)
	}
	return nil
}

func (v *view) ghosts() []s3queue.Registration {
	return v.Survey.Owners(v.Source, v.Job.Rule.Criteria).Ghosts
}

func backUpWhatRulePicks(v *view) (Effect, error) {
	if v.did(backUpPicked) {
		return nil, nil
	}
	if err := v.restOn(v.Job.Grounds(v.State)); err != nil {
		return nil, err
	}
	switch rule := v.Job.Rule; {
	case rule.RemovesTree():
		return BackUp{Side: Source, Purpose: v.purposeOfOrphan()}, nil
	case rule.Code == s3queue.GhostRegistration:
		return BackUp{Side: Source, Purpose: string(rule.Code), Picked: rule, Ghosts: v.ghosts()}, nil
	default:
		return BackUp{Side: Source, Purpose: string(rule.Code), Picked: rule}, nil
	}
}

// removeGhosts leaves a pin for each table that may yet come back, so that being wrong is harmless.
func removeGhosts(v *view) Change {
	// A table that was only being created has had time to show up since the backup.
	still := slices.DeleteFunc(v.ghosts(), func(g s3queue.Registration) bool {
		return !slices.Contains(v.Memory.ghosts, g)
	})
	change := Change{Side: Source, Unregister: still}
	for _, ghost := range still {
		if v.Survey.HiddenTable(ghost).Presence != s3queue.Absent {
			change.Register = append(change.Register, ghost.Forgotten())
		}
	}
	return change
}

func removeBackedUp(v *view) (Effect, error) {
	if v.Job.Rule.Code == s3queue.GhostRegistration {
		return v.once(removeGhosts(v))
	}
	var erase Erase
	// These rules rest on who owns the tree.
	if len(v.Job.Tables) > 0 {
		erase.SameRegistry = sameRegistry(&v.Source)
	}
	return v.once(erase)
}
