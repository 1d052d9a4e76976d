package protocol

import (
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/plan"
)

// Shards are the observations of jobs that go in step: as a rule just one, and in
// a Replicated database one for each tree of a table.
type Shards []*Observed

// Whole returns nil if every part that the jobs need is known.
func (s Shards) Whole() error {
	for _, o := range s {
		if err := o.Whole(); err != nil {
			return err
		}
	}
	return nil
}

// Stage is that of the shard with the most still to do.
func (s Shards) Stage() plan.Stage {
	order := []plan.Stage{
		plan.CuttingOver, plan.Swapping, plan.Returning, plan.Returned,
		plan.Preparing, plan.Pruning, plan.NotStarted, plan.Prepared, plan.Moved, plan.Finished,
	}
	stage := s[0].Stage
	for _, o := range s[1:] {
		switch {
		case o.Stage == stage:
		case o.Stage.Interrupted() || stage.Interrupted() || o.Stage.Committed() || stage.Committed():
			stage = order[min(slices.Index(order, stage), slices.Index(order, o.Stage))]
		default:
			stage = plan.Preparing
		}
	}
	return stage
}

// InCutover reports whether some shard is.
func (s Shards) InCutover() bool { return slices.ContainsFunc(s, (*Observed).InCutover) }

// MayBeStopped reports whether some shard may be.
func (s Shards) MayBeStopped() bool { return slices.ContainsFunc(s, (*Observed).MayBeStopped) }

// StoppedSince is when the cutover that is under way began, or the zero time.
func (s Shards) StoppedSince() (since time.Time) {
	for _, o := range s {
		if own := o.StoppedSince(); since.IsZero() || (!own.IsZero() && own.Before(since)) {
			since = own
		}
	}
	return since
}

// Reached notes in the memories how far the jobs have come, as the run lets go of them.
func (s Shards) Reached() {
	for _, o := range s {
		o.Memory.committed = o.Memory.committed || (s.Whole() == nil && !s.InCutover() && o.Stage.Committed())
	}
}

// Record notes in the shards' memories how an action went. It returns the failure,
// if there is one that another look will not cure.
func (s Shards) Record(a Action, r Result) error {
	for _, o := range s {
		o.Memory.prepare()
		if a.MovesLog() {
			o.Memory.logMoved = true
			o.Memory.forget(allTables, untilLogMoves)
		}
	}
	worked, failure := s[a.Shard].Memory.record(a, r)
	if a.rule.learn != nil {
		a.rule.learn(a.view, outcome{Effect: a.Effect, Result: r, worked: worked})
	}
	return failure
}

// decision is what the views of all shards have in common while one action is being chosen.
type decision struct {
	goal    Goal
	cutover *cutover
	omission
	// resumes is set while the rules are getting ingestion running.
	resumes bool
	// excuses is set while the rules may leave a replica to follow by itself, from the database's log.
	excuses bool

	observed Shards
	// acting are the shards for which rules are consulted.
	shards, acting []*view
}

func newDecision(m *machine, shards Shards, goal Goal) *decision {
	d := &decision{
		goal: goal, cutover: &forward, omission: m.omission, observed: shards, shards: make([]*view, len(shards)),
	}
	for i, o := range shards {
		op := m.decode(*o.Job)
		d.shards[i] = &view{Observed: o, decision: d, op: op, recipe: op.Recipe(), shard: i, sql: m.sql[i]}
	}
	d.acting = d.shards
	return d
}

func (d *decision) someShard(holds func(*view) bool) bool {
	return slices.ContainsFunc(d.shards, holds)
}

// everyShard returns the first error of a check.
func (d *decision) everyShard(check func(*view) error) error {
	for _, v := range d.shards {
		if err := check(v); err != nil {
			return err
		}
	}
	return nil
}

func (d *decision) actOnlyFor(holds func(*view) bool) {
	d.acting = slices.DeleteFunc(slices.Clone(d.shards), func(v *view) bool { return !holds(v) })
}

// progress is how far a cutover that is under way has come.
type progress int

const (
	uncommitted progress = iota
	// partlyCommitted is so for some shards, which leaves the others no way back.
	partlyCommitted
	committed
)

// anyUnderWay returns the cutover that some shard has begun and not ended, if there is one.
func (d *decision) anyUnderWay() (under *cutover, p progress) {
	var before, after bool
	for _, v := range d.shards {
		if c, past := v.underWay(); c != nil && (under == nil || c == under) {
			under, before, after = c, before || !past, after || past
		}
	}
	switch {
	case before && after:
		return under, partlyCommitted
	case after:
		return under, committed
	}
	return under, uncommitted
}
