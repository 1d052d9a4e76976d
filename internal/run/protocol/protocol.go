// Package protocol decides what a plan does next. It has no I/O, no clock and no
// goroutine: an Action is a function of what has been observed, so a run, a dry
// run and the simulator all take the same decisions. Read rule.go and view.go, and
// then cutover.go.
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
	"time"

	"github.com/keepermig/keepermig/internal/planning/statement"
	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// Operation is the protocol of one job, or of the jobs that share their statements.
type Operation interface {
	// Next returns what to do now. Its error says why the goal cannot be pursued
	// from here; the caller then asks again with RunningOnly.
	Next(Shards, Goal) (Action, error)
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
	Warning string
	// Evidence is what a deletion or a conversion rests on.
	Evidence string
	// From and To are the trees that the queue is leaving and going to.
	From, To s3queue.Location

	rule *rule
	// stopped is when the cutover that is under way began.
	stopped time.Time
	// mayOnlyDelete says that the job can go on if Keeper is too full for this.
	mayOnlyDelete bool
	// alters says that the job gives the queue another definition.
	alters bool
	// claims are those of the tree that the queue is leaving, as they were observed.
	claims []s3queue.Claim
}

// Why explains the action to a reader who has never seen the tool.
func (a Action) Why() string {
	if a.rule == nil {
		return ""
	}
	return strings.NewReplacer("{from}", a.From.String(), "{to}", a.To.String()).Replace(a.rule.why)
}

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

// operation is some jobs, and the function that knows their kind.
type operation struct {
	// sql has a builder for each table of each job.
	sql  [][]statement.Table
	next func(*view) (Action, error)
	// omitted is a rule that is passed over.
	omitted Transition
}

// For returns the operation of one of a plan's groups of jobs.
func For(jobs []plan.Job) (Operation, error) { return Without(jobs, "") }

// Without returns such an operation with one rule taken out. It is how the
// simulator shows that it would miss that rule.
func Without(jobs []plan.Job, omitted Transition) (Operation, error) {
	op := &operation{sql: make([][]statement.Table, len(jobs)), omitted: omitted}
	for i, job := range jobs {
		for _, t := range job.Tables {
			sql, err := statement.For(job, t)
			if err != nil {
				return nil, err
			}
			op.sql[i] = append(op.sql[i], sql)
		}
	}
	switch kind := jobs[0].Kind; kind {
	case plan.KindMove:
		op.next = move.next
		if jobs[0].IsSecondCutover() {
			op.next = nextOfSecondCutover
		}
	case plan.KindAlter:
		op.next = alteration.next
	case plan.KindConvert:
		op.next = conversion.next
	case plan.KindJoin:
		op.next = nextOfJoin
	case plan.KindClean:
		op.next = nextOfClean
	case plan.KindRelease:
		op.next = nextOfRelease
	case plan.KindRestore:
		op.next = nextOfRestore
	case plan.KindReopen:
		op.next = nextOfReopen
	default:
		return nil, plan.BadInput("this keepermig cannot run a job of the kind %s", kind)
	}
	return op, nil
}

func (op *operation) Next(shards Shards, goal Goal) (Action, error) {
	d := newDecision(op, shards, goal)
	action, err := op.next(d.shards[0])
	if d.logged() {
		action, err = d.afterTheLog(action, err)
	}
	if err != nil {
		return Action{}, err
	}
	if action.Effect == nil {
		action.Effect = Done{}
	}
	action = d.guarded(action)
	action.mayOnlyDelete = shards[0].Job.OnlyDeletes() && !goal.Undo
	action.alters = shards[0].Job.Kind == plan.KindAlter
	return action, nil
}
