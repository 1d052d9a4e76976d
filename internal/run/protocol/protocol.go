// Package protocol decides what a plan does next. It has no I/O, no clock and no
// goroutine: an Action is a function of what has been observed, so a run, a dry
// run and the simulator all take the same decisions. It knows recipes, and no kind of job.
// Read rule.go and view.go, and then cutover.go.
//
// Three rules hold throughout. What is not seen is not gone. A step is done when
// its result is observed, never because a stage implies it. And whether ingestion
// is stopped is told from the last observation alone.
//
// It may import plan, s3queue, statement and the base packages that do no I/O.
package protocol

import (
	"errors"
	"strings"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/planning/statement"
	"github.com/keepermig/keepermig/s3queue"
)

// Machine decides for one job, or for the jobs that share their statements.
type Machine interface {
	// Next returns what to do now. Its error says why the goal cannot be pursued
	// from here; the caller then asks again with RunningOnly.
	Next(Shards, Goal) (Action, error)
}

// Operation is what the protocol asks of a job's operation. Package op has one for each thing that a plan can do.
type Operation interface {
	// Check returns a refusal unless the job can go forward safely from that state.
	Check(plan.State) error
	// CheckRollback returns a refusal unless the job can be undone from that state.
	CheckRollback(plan.State) error
	Recipe() Recipe
}

// Decoder returns a job's operation.
type Decoder func(plan.Job) Operation

// Recipe is a way to get a job done. Most operations replace the queue's tables or edit its tree: see Replace and Edit.
// The others are SecondCutover, Join, WriteBack and Reopen.
type Recipe interface {
	// next returns the first action that is left to do, or one with no effect.
	next(*view) (Action, error)
}

// Goal is where a run wants a job to be.
type Goal struct {
	// Through is the last phase to do, unless Undo is set.
	Through plan.Phase
	Undo    bool
	// RunningOnly asks for ingestion to run, by the shortest way, and for nothing else.
	// Ctrl-C, --max-pause and every failure only set this.
	RunningOnly bool
	// OutsideWindow forbids a cutover to begin.
	OutsideWindow bool
}

// Transition names a rule of the protocol.
type Transition string

// Action is one thing to do.
type Action struct {
	Transition Transition
	// Shard is the job that it is for, by its place in the Shards.
	Shard int
	// Step is empty for an action that only Guards.
	Step   plan.StepName
	Effect Effect
	// Resumes says that the action is part of getting ingestion running. Nothing may hold it up.
	Resumes bool
	// Guards says that it only makes the next action safe, so that another such needs no new observation.
	Guards bool
	// Warning is something that the operator should know, and that stops nothing.
	Warning text.Hint
	// Evidence is what a deletion or a conversion rests on.
	Evidence string
	// From and To are the trees that the queue is leaving and going to.
	From, To s3queue.Location

	rule *rule
	// view is the observation on which the rule chose the action.
	view *view
}

// Why explains the action to a reader who has never seen the tool.
func (a Action) Why() string {
	if a.rule == nil {
		return ""
	}
	return strings.NewReplacer("{from}", a.From.String(), "{to}", a.To.String()).Replace(a.rule.why)
}

// Repeats reports whether the action may come any number of times in a run that is going well.
func (a Action) Repeats() bool { return a.rule != nil && a.rule.repeats }

// Scripts returns the SQL that the action sends, if any.
func (a Action) Scripts() []Script {
	switch e := a.Effect.(type) {
	case Send:
		return e.Scripts
	case Vet:
		return e.Trials
	}
	return nil
}

// MovesLog reports whether a Replicated database may have more in its log afterwards.
func (a Action) MovesLog() bool {
	switch e := a.Effect.(type) {
	case Send:
		return e.Logged
	case Settle:
		return e.Logged
	}
	return false
}

// Errors of Next that are neither refusals nor failures.
var (
	// ErrOutsideWindow means that a cutover is next, and the Goal forbids it.
	ErrOutsideWindow = errors.New("the window is not open")
	// ErrTurnedBack means that another run has undone what this one had reached.
	ErrTurnedBack = errors.New("someone else has changed it meanwhile")
	// ErrTryAgain comes with a refusal that may pass once the queue has run for a while.
	ErrTryAgain = errors.New("the queue cannot become ordered yet")
)

// machine is the Machine of some jobs.
type machine struct {
	decode Decoder
	// sql has a builder for each table of each job.
	sql [][]statement.Table
	omission
}

// For returns the machine of one of a plan's groups of jobs.
func For(jobs []plan.Job, decode Decoder) (Machine, error) {
	m := &machine{decode: decode, sql: make([][]statement.Table, len(jobs))}
	for i, job := range jobs {
		for _, t := range job.Tables {
			sql, err := statement.For(job, t)
			if err != nil {
				return nil, err
			}
			m.sql[i] = append(m.sql[i], sql)
		}
	}
	return m, nil
}

func (m *machine) Next(shards Shards, goal Goal) (Action, error) {
	d := newDecision(m, shards, goal)
	action, err := d.shards[0].recipe.next(d.shards[0])
	if d.logged() {
		action, err = d.afterTheLog(action, err)
	}
	if err != nil {
		return Action{}, err
	}
	if action.Effect == nil {
		action.Effect = Done{}
	}
	return d.guarded(action), nil
}
