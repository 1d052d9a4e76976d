package protocol

import (
	"errors"
	"fmt"
	"slices"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// Away is a server that could not be asked.
type Away struct {
	// Keeper names an ensemble, or else Address a replica.
	Keeper, Address string
	Err             error
}

// Snapshot is one look at a cluster. The trees of a Keeper that is away are Unread.
type Snapshot struct {
	Survey s3queue.Survey
	Away   []Away
}

// Observed is all that a decision may rest on. Any part of it may be unknown: a
// tree that is Unread, or a table that is On no replica. Stage means nothing
// unless Whole returns nil.
type Observed struct {
	plan.State
	Job    *plan.Job
	Away   []Away
	Memory *Memory
}

// Observe finds a job in a snapshot.
func Observe(job *plan.Job, snapshot Snapshot, memory *Memory) *Observed {
	o := &Observed{Job: job, Away: slices.Clip(snapshot.Away), Memory: memory}
	if len(job.Tables) > 0 && snapshot.Survey.Sighted() != nil {
		snapshot.Survey.Replicas = slices.DeleteFunc(slices.Clone(snapshot.Survey.Replicas),
			func(r s3queue.Replica) bool {
				err := r.Sighted()
				if err != nil {
					o.Away = append(o.Away, Away{Address: r.Address, Err: err})
				}
				return err != nil
			})
	}
	o.State = job.Locate(snapshot.Survey)
	o.distrustMisdirected(Source)
	o.distrustMisdirected(Target)
	for i := range o.Tables {
		o.distrustDetachedDatabase(&o.Tables[i])
	}
	return o
}

// distrustDetachedDatabase takes a table that is out of sight with its database,
// and still registered, for one whose replica is away. A DROP would have unregistered it.
func (o *Observed) distrustDetachedDatabase(t *plan.TableState) {
	if t.On == nil || t.On.DatabaseEngines == nil || t.On.DatabaseEngines[t.Database] != "" {
		return
	}
	registered := t.On.Traits.HidesOwners || slices.ContainsFunc(o.Target.Entries(), t.On.Wrote) ||
		slices.ContainsFunc(o.Source.Entries(), func(e s3queue.Registration) bool {
			return e.Table == t.UUID && t.On.Wrote(e)
		})
	// A parked table is registered only in the source, which a wrong --keeper would not show.
	missesSource := o.Source.Mode == "" && o.hold(Target).Binding() && o.hold(Target).Stage != s3queue.HoldPruning
	if !registered && !missesSource && o.known(Source) && o.known(Target) {
		return
	}
	o.Away = append(o.Away, Away{Address: t.On.Address, Err: fault.Refuse(
		"Run ATTACH DATABASE there; if it was dropped, create an empty database of that name",
		"the database %s is not attached on %s, so %s cannot be seen", t.Database, t.Host, t.FullName())})
	t.On = nil
}

// distrustMisdirected notices that a Keeper's name has led to the job's other tree.
func (o *Observed) distrustMisdirected(s Side) {
	q := o.tree(s)
	if peer := o.hold(s).Peer; peer != nil && *peer == q.Location {
		err := fault.Refuse("Check that each --keeper names the ensemble and root that the servers mean by that name",
			"what --keeper %s shows at %s is this plan's other tree", q.Keeper, q.Path)
		*q = s3queue.Queue{Location: q.Location, Unread: err.Error()}
		o.Away = append(o.Away, Away{Keeper: q.Keeper, Err: err})
	}
}

func (o *Observed) tree(s Side) *s3queue.Queue {
	if s == Source {
		return &o.Source
	}
	return &o.Target
}

// hold is the job's own hold on a tree, or the zero Hold.
func (o *Observed) hold(s Side) s3queue.Hold {
	if q := o.tree(s); q.Hold != nil {
		return q.Hold.Of(o.Job.PlanID)
	}
	return s3queue.Hold{}
}

func (o *Observed) known(s Side) bool { return o.tree(s).Unread == "" }

// whyUnknown explains a tree that is not known.
func (o *Observed) whyUnknown(s Side) error {
	q := o.tree(s)
	for _, away := range o.Away {
		if away.Keeper == q.Keeper {
			return away.Err
		}
	}
	return fault.Refuse("Give that Keeper with --keeper NAME=HOST:PORT", "%s cannot be read: %s", q.Location, q.Unread)
}

func checkFlag(q *s3queue.Queue) string {
	return "Check that --keeper " + q.Keeper + "=... names the ensemble and root that the plan was applied with"
}

// noSignOfPlan refuses a tree that should bear the plan's hold, and does not.
func noSignOfPlan(q *s3queue.Queue, otherwise string) error {
	return fault.Refuse(checkFlag(q)+otherwise, "%s shows no sign of this plan", q.Location)
}

// whyAbsent explains a table whose replica is not known.
func (o *Observed) whyAbsent(t *plan.TableState) error {
	var cause error
	for _, away := range o.Away {
		if away.Address == t.Address || (away.Address != "" && cause == nil) {
			cause = away.Err
		}
	}
	if cause == nil {
		return fault.Refuse("Add it with --clickhouse, or wait until it answers",
			"the plan has %s on %s (%s), which is not among the replicas that answer", t.FullName(), t.Host, t.Address)
	}
	if refusal, is := errors.AsType[*fault.Refusal](cause); is {
		return refusal
	}
	return fmt.Errorf("%s does not answer: %w", t.Host, cause)
}

// Whole returns nil if every part that the job needs is known.
func (o *Observed) Whole() error {
	for i := range o.Tables {
		if o.Tables[i].On == nil {
			return o.whyAbsent(&o.Tables[i])
		}
	}
	for _, away := range o.Away {
		// A job with no table of its own rests on what every replica has.
		if away.Address != "" && len(o.Tables) == 0 {
			return away.Err
		}
	}
	for _, s := range []Side{Source, Target} {
		if !o.known(s) {
			return o.whyUnknown(s)
		}
	}
	return nil
}

// placement is a side's table on one replica.
func placement(t *plan.TableState, s Side) *plan.Placement {
	if s == Source {
		return &t.Old
	}
	return &t.New
}

func attached(p *plan.Placement) bool { return p.Table != nil }

func detached(p *plan.Placement) bool { return p.Name != "" && p.Table == nil }

func (o *Observed) someTable(holds func(*plan.TableState) bool) bool {
	for i := range o.Tables {
		if holds(&o.Tables[i]) {
			return true
		}
	}
	return false
}

// NeedsDetail reports whether the next look at a job must read its tree's files. An Edit that runs beside
// the queue judges them again and again, until it has backed up what it will delete.
func NeedsDetail(job *plan.Job, memory *Memory) bool {
	return job.HasStep(plan.StepRemove) && !job.Stops() && !memory.did(backUpPicked, wholeJob)
}
