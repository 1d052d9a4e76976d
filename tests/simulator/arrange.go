package simulator

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/s3queue"
)

var (
	sourceTree = s3queue.ParseLocation(queuePath)
	targetTree = s3queue.ParseLocation("aux:" + queuePath)
)

var errNothingToDo = errors.New("nothing to do")

// makePlan brings about what the job is for, and plans it with the real planner.
func (w *world) makePlan() error {
	switch w.setup.Job {
	case Move, Join:
		return w.adopt(w.planMigration(w.arrangeMove()))
	case Alter:
		return w.adopt(w.planAlteration())
	case Convert:
		return w.adopt(w.planConversion())
	case Retry:
		failures := w.arrangeFailures()
		return w.adopt(op.Retry{}.From(w.survey(), failures))
	case Replay, Skip:
		return w.adopt(w.planSelection())
	case Repair:
		return w.adopt(w.planRepair())
	case Pause:
		return w.adopt(op.Pause{}.From(w.surveyOfQueue()))
	case Resume:
		return w.adopt(w.planResume())
	case Rebuild:
		w.source().remove()
		return w.adopt(op.Rebuild{}.From(w.surveyOfQueue()))
	case Unorder:
		return w.adopt(w.planMigration(op.Migration{Unordered: &op.Unordering{}}))
	case Restore:
		w.saved = *w.source()
		w.dropAll()
		w.source().remove()
		return w.adopt(w.planRestore(plan.PurposeManual))
	case Reopen:
		w.arrangeWrongCleanup()
		return w.adopt(w.planRestore(s3queue.OrphanTree))
	}
	cleanup := w.arrangeCleanup()
	return w.adopt(cleanup.From(w.survey()))
}

func (w *world) survey() s3queue.Survey {
	var trees []plan.Job
	for _, each := range w.worlds {
		target := s3queue.Location{Keeper: each.target().ensemble, Path: each.target().path}
		trees = append(trees, plan.Job{Source: s3queue.ParseLocation(each.path), Target: target})
	}
	// The model takes no context.
	return w.launch(&Command{}, nil).Look(nil, trees, apply.Look{}).Survey //nolint:staticcheck // no context
}

// troubledWorlds are those with something to release. A Replicated database's other shard must stop all the same.
func (w *world) troubledWorlds() []*world {
	if w.setup.Replicated {
		return w.worlds[:1]
	}
	return w.worlds
}

func (w *world) arrangeFailures() (failures []op.Failures) {
	for _, each := range w.troubledWorlds() {
		bad := each.upload()
		bad.bad = true
		each.catchUp()
		bad.bad = false
		failures = append(failures,
			op.Failures{Tree: s3queue.ParseLocation(each.path), Usage: s3queue.Usage{Nodes: 1}})
	}
	return failures
}

// adopt makes a plan the one that commands run.
func (w *world) adopt(p plan.Plan, err error) error {
	switch {
	case err != nil:
		return err
	case len(p.Jobs) == 0:
		return fmt.Errorf("%w: %s", errNothingToDo, strings.Trim(fmt.Sprint(p.Notes), "[]"))
	case len(p.Jobs) != len(w.worlds):
		return fmt.Errorf("the plan has %d jobs", len(p.Jobs))
	}
	w.plan, w.finished = p, map[int]bool{}
	return nil
}

// runWhole runs a plan that comes before or after the history's own, with no fault.
func (w *world) runWhole(p plan.Plan, err error) error {
	if err := w.adopt(p, err); err != nil {
		return err
	}
	w.story.tellf("another plan: %s", w.job().Kind)
	return w.run(&Command{Through: plan.Prune}, nil)
}

func (w *world) planMigration(m op.Migration) (plan.Plan, error) {
	m.To, m.KeepFence = "aux", w.setup.KeepFence
	return m.From(w.survey())
}

func (w *world) planRestore(purpose s3queue.Code) (plan.Plan, error) {
	backup := plan.Backup{Purpose: string(purpose), Open: true, Taken: w.now}
	return op.Restoration{Backup: backup, Tree: sourceTree, Metadata: []byte(w.saved.metadata)}.FromSurvey(w.survey())
}

// planConversion first gives the queue a history that is longer than --max-disorder.
func (w *world) planConversion() (plan.Plan, error) {
	w.now = w.now.Add(3 * maxDisorder)
	for range 5 {
		w.upload()
	}
	w.catchUp()
	conversion := &plan.Conversion{Buckets: 2, Attempts: 3, MaxDisorder: maxDisorder, Vouched: w.setup.Vouched}
	f := listing{world: w}.frontier(w.source(), true)
	if _, err := conversion.Hazard(f.Omission, f.Disorder).Evidence(); err != nil {
		return plan.Plan{}, err
	}
	return w.planMigration(op.Migration{Ordered: conversion})
}

func (w *world) arrangeMove() (m op.Migration) {
	switch last := w.replicas[len(w.replicas)-1]; {
	case w.setup.Job == Join:
		w.moveAllBut(last)
	case w.setup.LeaveBehind:
		w.kill(last, forever)
		last.sessionEnds = w.now
		m.LeaveBehind = []string{last.host}
	case w.setup.hidesOwner():
		// The move is refused, and the operator follows its advice.
		w.hide(last)
		_ = w.runWhole(op.Cleanup{}.From(w.survey()))
	}
	return m
}

// moveAllBut leaves things as a pruned move does that has left a replica behind.
func (w *world) moveAllBut(left *replica) {
	source, target := w.source(), w.target()
	target.exists, target.open, target.metadata, target.progress = true, true, source.metadata, source.progress
	source.open, source.progress, w.current = false, progress{}, target
	source.registry = source.registry.With(s3queue.Pin("earlier"))
	source.hold = &s3queue.Hold{Plan: "earlier", Peer: &targetTree, Stage: s3queue.HoldSkeleton}
	for _, r := range w.replicas {
		r.inPlan = r == left
		if !r.inPlan {
			w.drop(r.tables[0], "")
			w.attach(w.create(r, queueName, w.setup.keeperPath(target)))
		}
	}
}

// dropAll drops the queue on the plan's replicas, as servers do that fail to change the tree.
func (w *world) dropAll() {
	for _, r := range w.replicas {
		if r.inPlan {
			r.tables, r.stoppedBy = nil, operatorStopped
		}
	}
}

// arrangeWrongCleanup has an orphan cleaned whose owners were only hidden. They are back unless they stay hidden.
func (w *world) arrangeWrongCleanup() {
	for _, r := range w.replicas {
		w.hide(r)
	}
	if err := w.runWhole(op.Cleanup{}.From(w.survey())); err != nil {
		w.failf("the clean-up fails: %v", err)
	}
	for _, r := range w.replicas {
		r.inPlan = !w.setup.DetachedDatabase && w.attachDatabase(r)
	}
	w.pass(time.Second)
}

func (w *world) arrangeCleanup() op.Cleanup {
	source, first := w.source(), w.replicas[0]
	c := op.Cleanup{Only: []s3queue.Code{s3queue.Code(w.setup.Job)}, Criteria: s3queue.Criteria{OlderThan: time.Hour}}
	if w.setup.hidesOwner() {
		w.hide(w.replicas[len(w.replicas)-1])
	}
	switch w.setup.Job {
	case Claims:
		for _, each := range w.troubledWorlds() {
			each.source().claims = append(each.source().claims,
				claim{each.upload().key, &table{on: each.replicas[0]}, epoch.Add(-time.Hour)})
		}
	case Stale:
		source.stale = 50
	case Markers:
		w.passOne()
		source.retrying, c.Only = source.retrying|1, nil
	case Passed:
		w.passOne()
	case Ghost:
		source.registry = source.registry.With((&table{on: first, uuid: "ghost"}).entry())
	case Departed:
		w.bucket.objects[0], w.bucket.objects[1] = nil, nil
		c.Departed = map[s3queue.Location]s3queue.Usage{sourceTree: {Nodes: 2}}
	case Outside:
		w.bucket.objects[0], w.bucket.objects[1] = nil, nil
		c.Unmatched = map[s3queue.Location]s3queue.Usage{sourceTree: {Nodes: 2}}
	case Orphan, Remnant:
		w.abandon()
	case Skeleton:
		if err := w.runWhole(w.planMigration(op.Migration{})); err != nil {
			w.failf("the move fails: %v", err)
		}
		c.Named = []string{sourceTree.String()}
	}
	if w.setup.KeeperFull {
		w.keepers[s3queue.DefaultKeeper].fullUntil = w.now.Add(forever)
	}
	return c
}

// passOne has a file fail once, and the watermark pass it.
func (w *world) passOne() {
	u, source := w.upload(), w.source()
	u.lostBy, source.retrying, source.watermark = underWatermark, source.retrying|1<<u.key, u.key+1
}

// abandon leaves a tree with no table in sight.
func (w *world) abandon() {
	if w.setup.Ordered {
		w.passOne()
	}
	w.dropAll()
	if w.setup.Job == Remnant {
		w.source().metadata = ""
	}
	if !w.setup.hidesOwner() {
		// Its objects are gone too, so a queue that is made there later starts afresh.
		w.bucket.objects, w.current = [keyCount]*upload{}, w.target()
	}
}
