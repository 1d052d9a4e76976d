package simulator

import (
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// surveyOfQueue has only the trees that the queue is on, as --table gives them.
func (w *world) surveyOfQueue() s3queue.Survey {
	s := w.survey()
	s.Queues = slices.DeleteFunc(s.Queues, func(q s3queue.Queue) bool {
		return !slices.ContainsFunc(q.Tables, func(t s3queue.Table) bool { return t.Name == queueName }) ||
			!slices.ContainsFunc(w.worlds, func(each *world) bool {
				return each.current.path == q.Path && each.current.ensemble == q.Keeper
			})
	})
	return s
}

func (w *world) planResume() (plan.Plan, error) {
	if err := w.runWhole(op.Pause{}.From(w.surveyOfQueue())); err != nil {
		return plan.Plan{}, err
	}
	// The tables meet these files behind the fence, and take them for read until they are detached.
	w.upload()
	w.pass(time.Second)
	return op.Resume{}.From(w.surveyOfQueue())
}

// runAside runs another plan with no fault, and goes back to the history's own.
func (w *world) runAside(planner func(s3queue.Survey) (plan.Plan, error)) error {
	own, finished, seconds := w.plan, w.finished, map[*world]*plan.Job{}
	for _, each := range w.worlds {
		seconds[each], each.second = each.second, nil
	}
	err := w.runWhole(planner(w.surveyOfQueue()))
	w.plan, w.finished = own, finished
	for each, second := range seconds {
		each.second = second
	}
	return err
}

// pausesBetweenRuns reports whether the pause was allowed.
func (w *world) pausesBetweenRuns() bool {
	if w.runAside(op.Pause{}.From) != nil {
		return false
	}
	for _, each := range w.worlds {
		each.mustStayPaused = true
	}
	return true
}

// pausesAsGuest pauses a queue that has been moved, and whose plan may not be pruned yet.
func (w *world) pausesAsGuest() bool {
	isAtEase := len(w.onTheWay) == 0 && !w.isMeddledWith && !w.misled && !w.isFleet() && !w.someLags() &&
		!slices.ContainsFunc(w.replicas, func(r *replica) bool {
			return !r.up || r.away(w.now) || w.whyNotReading(r) != ""
		})
	for _, ensemble := range w.keepers {
		isAtEase = isAtEase && *ensemble == outage{}
	}
	return isAtEase && w.setup.Job == Move && w.current == w.target() && w.pausesBetweenRuns()
}

// judgePause holds whenever a fence is set or lifted.
func (w *world) judgePause(t *tree) {
	if t.open && t.pause != nil {
		w.failf("the fence of a paused tree was lifted")
	}
}

// judgePauseOrItsEnd holds once an apply has said that it is done.
func (w *world) judgePauseOrItsEnd() {
	switch kind := w.job().Kind; {
	case kind == plan.KindPause && !w.current.hasStandIn:
		w.failf("the pause exits 0, and the queue is not paused")
	case (kind == plan.KindResume || kind == plan.KindRebuild) && (!w.current.open || w.current.pause != nil):
		w.failf("the %s exits 0, and the queue does not read", kind)
	}
}

// endPause resumes the queue once the history's own plan is done with.
func (w *world) endPause() {
	isPaused := false
	for _, each := range w.worlds {
		if each.mustStayPaused && !each.current.hasStandIn {
			w.failf("the pause has been lifted by another plan")
		}
		isPaused = isPaused || each.current.pause != nil
	}
	if !isPaused {
		return
	}
	// As the refusals of a resume ask, every replica is given, and a table that is in no registry is attached again.
	for _, r := range w.allReplicas() {
		if t := r.named(queueName); t != nil && t.tree == r.world.current {
			if r.inPlan = true; w.setup.Job == Rebuild && !t.tree.registry.Has(t.entry()) {
				w.attach(t)
			}
		}
	}
	if err := w.runAside(op.Resume{}.From); err != nil {
		w.failf("the queue cannot be resumed: %v", err)
	}
}
