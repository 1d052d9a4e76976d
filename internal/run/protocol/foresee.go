package protocol

import (
	"fmt"
	"slices"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// Foreseen is an action that a run would take.
type Foreseen struct {
	Action
	// Phase is that of the run in which it would come; it is empty for a rollback.
	Phase plan.Phase
	// Second says that it is part of an altered queue's second cutover.
	Second bool
}

// Stop is the error that a run would meet in a phase.
type Stop struct {
	Phase plan.Phase
	Err   error
}

func (s *Stop) Error() string { return s.Err.Error() }

func (s *Stop) Unwrap() error { return s.Err }

// UnknownWatermark stands for a watermark that only the cutover will find.
const UnknownWatermark = "<greatest key read>"

// Foresee returns what a run would do for a group of jobs if every effect worked, through all
// phases. It asks Next as a run does, and applies each effect to the survey in memory.
// With an error come the actions that would be taken before it.
func Foresee(jobs []plan.Job, decode Decoder, s s3queue.Survey, finished, undo bool) ([]Foreseen, error) {
	f := foresight{decode: decode}
	if err := f.start(jobs, s, finished); err != nil {
		return nil, err
	}
	goals := []Goal{{RunningOnly: true}, {Undo: true}}
	if !undo {
		goals = goals[:1]
		for _, step := range jobs[0].Steps {
			if goal := (Goal{Through: step.Phase}); !slices.Contains(goals, goal) {
				goals = append(goals, goal)
			}
		}
	}
	for _, goal := range goals {
		if err := f.pursue(goal); err != nil {
			return f.actions, &Stop{Phase: goal.Through, Err: err}
		}
		for _, memory := range f.memories {
			memory.Unlocked()
		}
	}
	return f.actions, nil
}

type foresight struct {
	decode  Decoder
	machine Machine
	// Each shard has a future and a memory.
	futures  []*future
	memories []*Memory
	actions  []Foreseen
}

func (f *foresight) start(jobs []plan.Job, s s3queue.Survey, finished bool) (err error) {
	jobs = plan.Onward(jobs, s)
	f.futures, f.memories = nil, nil
	for i := range jobs {
		f.futures, f.memories = append(f.futures, newFuture(&jobs[i], s)),
			append(f.memories, &Memory{Finished: finished})
	}
	f.machine, err = For(jobs, f.decode)
	return err
}

// followSecondCutover lets a second cutover take its alter job's place, as a run does.
func (f *foresight) followSecondCutover() error {
	if first := f.futures[0].job; !first.HasSecondCutover() && !first.IsSecondCutover() {
		return nil
	}
	var jobs []plan.Job
	for _, future := range f.futures {
		jobs = append(jobs, *future.job)
	}
	s := f.survey()
	onward := plan.Onward(jobs, s)
	if onward[0].PlanID != jobs[0].PlanID {
		return f.start(onward, s, false)
	}
	for i, future := range f.futures {
		future.job = &onward[i]
	}
	return nil
}

// survey joins the futures. Each has its own shard's trees and replicas right.
func (f *foresight) survey() s3queue.Survey {
	s := f.futures[0].survey()
	s.Replicas = slices.Clone(s.Replicas)
	for _, future := range f.futures[1:] {
		own := future.survey()
		s.Queues = append(s.Queues, own.Queues...)
		for i, r := range own.Replicas {
			if slices.ContainsFunc(future.job.Tables, func(t plan.Table) bool {
				return t.Replica(own) == &own.Replicas[i]
			}) {
				s.Replicas[i] = r
			}
		}
	}
	return s
}

func (f *foresight) pursue(goal Goal) error {
	const mostActions = 10_000
	for range mostActions {
		if err := f.followSecondCutover(); err != nil {
			return err
		}
		shards := make(Shards, len(f.futures))
		for i, future := range f.futures {
			shards[i] = Observe(future.job, Snapshot{Survey: future.survey()}, f.memories[i])
		}
		action, err := f.machine.Next(shards, goal)
		if err != nil {
			return err
		}
		if done, is := action.Effect.(Done); is {
			for _, memory := range f.memories {
				memory.Finished = memory.Finished || done.Finished
			}
			return nil
		}
		for _, future := range f.futures {
			future.followLog(action.Effect)
		}
		_ = shards.Record(action, f.futures[action.Shard].apply(action.Effect))
		action.view = nil // or every action of a fleet would keep its survey in memory
		f.actions = append(f.actions, Foreseen{action, goal.Through, shards[0].Job.IsSecondCutover()})
	}
	return fmt.Errorf("the steps of %s do not come to an end", f.futures[0].job.Name())
}
