package protocol

import (
	"errors"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/planning/statement"
	"github.com/keepermig/keepermig/s3queue"
)

// Ingestion is whether one table reads.
type Ingestion string

// The states of ingestion.
const (
	Running Ingestion = "running"
	Stopped Ingestion = "stopped"
	Unknown Ingestion = "unknown"
	// Paused is attached on a tree whose pause is recorded. No plan counts that as a stop of its own.
	Paused Ingestion = "paused"
)

// live returns the side whose table has the queue's name on a replica.
func live(t *plan.TableState) Side {
	if t.New.Name == t.Name {
		return Target
	}
	return Source
}

func (o *Observed) marked(t *plan.TableState, s Side) bool {
	return len(t.On.Placeholders) > 0 &&
		slices.Contains(t.On.Placeholders, statement.Placeholder(o.Job.PlanID, t.UUID, marks[s]))
}

// Ingestion says whether the job's i-th table reads, and why or where. Running
// means attached, on an open tree, with no PAUSE of ours.
func (o *Observed) Ingestion(i int) (state Ingestion, detail string) {
	t := &o.Tables[i]
	side := live(t)
	p, q, hold := placement(t, side), o.tree(side), o.hold(side)
	// Another run may have begun a cutover of its own since.
	sameStop := !hold.Stopping() || hold.Stopped.Equal(o.Memory.resumedFrom)
	restarted := sameStop && (o.Memory.did(reattach, i) || o.Memory.did(unpause, i))
	switch {
	case t.On == nil:
		return Unknown, "the replica does not answer, or does not show this database"
	case p.Name != t.Name:
		return Unknown, "the planned table no longer has this name"
	case !attached(p):
		return Stopped, "detached"
	case p.Table.Location != q.Location:
		return Unknown, "on " + p.Table.Location.String() + ", which is not this plan's tree"
	case !o.known(side) || !q.Exists:
		return Unknown, "on " + q.String() + ", which cannot be seen"
	case !q.Open:
		return Stopped, "behind the fence of " + q.String()
	case t.On.CanPause && !restarted && (o.marked(t, side) || (hold.Stopping() && !hold.Marks)):
		return Stopped, "drained or draining on " + q.String()
	case o.marked(t, side) && hold.Plan == "": // a wrong --keeper can show a conversion's target, which is open
		return Unknown, "on " + q.String() + ", which shows no sign of this plan's cutover"
	case q.Paused:
		return Paused, "on " + q.String() + ", " + q.Pause.String()
	case len(p.Table.Views) == 0:
		return Running, "on " + q.String() + ", but with no view"
	}
	return Running, "on " + q.String()
}

// Halt says what keeps the job's i-th table from reading, beside anything that a plan does.
func (o *Observed) Halt(i int) s3queue.Obstacle {
	if p := placement(&o.Tables[i], live(&o.Tables[i])); attached(p) {
		return p.Table.Halt()
	}
	return s3queue.Obstacle{}
}

// InCutover reports whether a cutover is seen to have begun and not to have ended.
func (o *Observed) InCutover() bool {
	c, _ := o.underWay()
	return c != nil
}

// StoppedSince is when the cutover that is under way began, or the zero time.
func (o *Observed) StoppedSince() (since time.Time) {
	if c, _ := o.underWay(); c != nil {
		since = o.hold(c.from).Stopped
	}
	return since
}

// MayBeStopped reports whether this job may have stopped a table that is not seen to run.
func (o *Observed) MayBeStopped() bool {
	if !o.Job.Stops() {
		return false
	}
	inCutover := o.InCutover()
	for i := range o.Tables {
		t := &o.Tables[i]
		if t.On == nil && (inCutover || !o.Job.AtRest(&o.State)) {
			return true
		}
		if t.On == nil || (!inCutover && !o.showsCutover(t) && !o.movedOntoSilentKeeper(t)) {
			continue
		}
		if state, _ := o.Ingestion(i); state != Running && state != Paused {
			return true
		}
	}
	return o.leftBehindAway() != nil || o.joinedAway() != nil
}

// movedOntoSilentKeeper reports whether this job has put a replica's queue on a Keeper that was given and does not
// answer. A queue reads nothing without its Keeper.
func (o *Observed) movedOntoSilentKeeper(t *plan.TableState) bool {
	if live(t) != Target || o.known(Target) {
		return false
	}
	why := o.whyUnknown(Target)
	return !fault.IsRefusal(why) && !errors.Is(why, fault.ErrBadInput)
}

// showsCutover reports whether a replica by itself shows that this job may have
// stopped it. The first release left no mark, but its traces are plain.
func (o *Observed) showsCutover(t *plan.TableState) bool {
	side := live(t)
	p := placement(t, side)
	if o.marked(t, Source) || o.marked(t, Target) {
		return true
	}
	if o.Job.AtRest(&o.State) {
		return false
	}
	altered := attached(p) && t.Deduplicates && !p.Table.Deduplicates
	fenced := side == Source && o.hold(Source).Binding()
	return detached(p) || altered || fenced || (side == Source && t.Spare != "" && p.Name == t.Spare)
}
