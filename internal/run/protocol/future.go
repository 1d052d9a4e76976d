package protocol

import (
	"fmt"
	"slices"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/planning/statement"
	"github.com/keepermig/keepermig/s3queue"
)

// future is a survey to which effects are applied as if each had worked. It keeps
// only the tables that bear on the job.
type future struct {
	job   *plan.Job
	now   s3queue.Survey
	trees [2]s3queue.Queue
	// hidden holds what a detached table will show again once it is attached, by address and UUID.
	hidden map[[2]string]s3queue.Table
}

func newFuture(job *plan.Job, s s3queue.Survey) *future {
	f := &future{
		job: job, now: s, trees: [2]s3queue.Queue{s.Queue(job.Source), s.Queue(job.Target)},
		hidden: map[[2]string]s3queue.Table{},
	}
	f.now.Replicas = slices.Clone(s.Replicas)
	for i := range f.now.Replicas {
		r := &f.now.Replicas[i]
		r.Dormant, r.Placeholders = slices.Clone(r.Dormant), slices.Clone(r.Placeholders)
		// A job with no table of its own changes none, and so shares the survey's.
		if len(job.Tables) > 0 {
			r.Tables = f.bearing(r.Tables)
		}
	}
	return f
}

// bearing builds a new slice, since every job of a fleet would otherwise keep room for all the tables.
func (f *future) bearing(tables []s3queue.Table) (kept []s3queue.Table) {
	for _, t := range tables {
		if f.bearsOn(t) {
			kept = append(kept, t)
		}
	}
	return kept
}

func (f *future) bearsOn(t s3queue.Table) bool {
	return t.Location == f.job.Source || t.Location == f.job.Target ||
		slices.ContainsFunc(f.job.Tables, func(planned plan.Table) bool {
			return planned.UUID == t.UUID ||
				(planned.Database == t.Database && (planned.Name == t.Name || planned.Spare == t.Name))
		})
}

func (f *future) survey() s3queue.Survey {
	s := f.now
	s.Queues = nil
	for _, q := range f.trees {
		q.Tables = nil
		for _, r := range s.Replicas {
			for _, t := range r.Tables {
				if t.Location == q.Location {
					q.Tables = append(q.Tables, t)
				}
			}
		}
		s.Queues = append(s.Queues, q)
	}
	return s
}

func (f *future) apply(effect Effect) (result Result) {
	succeed := func(t Table) { result.Tables = append(result.Tables, TableResult{Index: t.Index}) }
	switch e := effect.(type) {
	case Lock:
		f.lock(e)
	case Change:
		f.change(e)
	case Wait: // claims that are waited for go
		f.trees[Source].Claims = nil
	case Send:
		for _, script := range e.Scripts {
			for i := 0; !e.Logged && i < len(script.Statements); i++ {
				f.execute(script.Table, script.Statements[i])
			}
			succeed(script.Table)
		}
	case AwaitLog:
		for _, t := range e.Tables {
			succeed(t)
		}
	case Settle:
		for _, t := range e.Tables {
			succeed(t)
		}
	case Drain:
		// The batches end, and their claims with them.
		f.trees[e.Side].Claims = nil
		for _, batches := range e.Replicas {
			for _, t := range batches.Tables {
				succeed(t)
			}
		}
	case CatchUp:
		f.trees[e.From.Other()].Pause = f.trees[e.From].Pause
	case WriteReads:
		f.trees[e.Side].AdjustedBy = append(slices.Clip(f.trees[e.Side].AdjustedBy), f.job.PlanID)
	case FindWatermark:
		fine := s3queue.Observation{Presence: s3queue.Absent}
		result.Frontier = Frontier{Watermark: UnknownWatermark, Omission: fine, Disorder: fine}
	case FindRows:
		if e.Afresh {
			result.Script = f.plannedInserts()
		}
	case CountWatermarks:
		result.Watermarks = f.job.Conversion.Buckets
	}
	return result
}

// plannedInserts are those that a repair would have sent when it was planned.
func (f *future) plannedInserts() *Script {
	server := f.job.Tables[0].Replica(f.now)
	if len(f.job.Repair.Statements) == 0 || server == nil {
		return nil
	}
	script := &Script{Table: Table{Host: server.Host, Address: server.Address}}
	for _, sql := range f.job.Repair.Statements {
		script.Statements = append(script.Statements, Statement{Verb: Insert, SQL: sql})
	}
	return script
}

func (f *future) lock(e Lock) {
	q := &f.trees[e.Side]
	if q.Hold != nil && q.Hold.Binding() {
		q.Hold = new(q.Hold.LockedBy(f.job.PlanID))
		return
	}
	e.Hold.Plan = f.job.PlanID
	q.Exists, q.Hold = true, &e.Hold
	change := Change{Side: e.Side}
	if e.Pins {
		change.Register = []s3queue.Registration{s3queue.Pin(f.job.PlanID)}
	}
	if e.Fences {
		change.Fencing = Fence
	}
	f.change(change)
}

func (f *future) change(c Change) {
	q := &f.trees[c.Side]
	c = c.KeepingPause(q.Pause != nil)
	if c.Hold != nil && q.Hold != nil {
		q.Hold = new(q.Hold.With(f.job.PlanID, *c.Hold))
	} else if c.Hold != nil {
		q.Hold = c.Hold
	}
	if c.Pause != nil || c.EndsPause {
		q.Pause = c.Pause
	}
	if c.Fencing != LeaveFence {
		q.Open, q.Paused = c.Fencing != Fence, c.Fencing == LiftToPause
	}
	for _, entry := range c.Register {
		q.HasRegistry, q.Registry = true, q.Registry.With(entry)
	}
	for _, entry := range c.Unregister {
		q.Registry = q.Registry.Without(entry)
	}
	if len(c.Claims) > 0 {
		q.Claims = nil
	}
	if c.WritesMetadata {
		q.RawMetadata, q.Mode, q.Tombstone = []byte(f.job.Metadata), f.job.Mode, nil
		q.Metadata, _ = s3queue.ParseMetadata(q.RawMetadata)
	}
	switch c.Ends {
	case DropHold:
		if q.Hold != nil {
			q.Hold = q.Hold.Without(f.job.PlanID)
		}
	case EmptyRoot, RemoveRoot:
		*q = s3queue.Queue{Location: q.Location, Exists: c.Ends == EmptyRoot, Tombstone: c.Tombstone}
	}
}

func (f *future) execute(at Table, s Statement) {
	r := &f.now.Replicas[slices.IndexFunc(f.now.Replicas, func(r s3queue.Replica) bool {
		return r.Address == at.Address
	})]
	find := func(name string) int {
		return slices.IndexFunc(r.Tables, func(t s3queue.Table) bool {
			return t.Database == at.Database && t.Name == name
		})
	}
	switch i := find(s.Name); s.Verb {
	case CreateView:
		r.Placeholders = append(r.Placeholders, s.Name)
	case DropView:
		r.Placeholders = slices.DeleteFunc(r.Placeholders, func(name string) bool { return name == s.Name })
	case DeduplicationOff, DeduplicationOn:
		r.Tables[i].Deduplicates = s.Verb == DeduplicationOn
		if s.WithHashRing {
			turnHashRing(&r.Tables[i], s.Verb == DeduplicationOn)
		}
	case HashRingOn:
		turnHashRing(&r.Tables[i], true)
	case CarryBack:
		modify(&r.Tables[i], s.Settings...)
	case Exchange:
		a, b := &r.Tables[i], &r.Tables[find(f.job.Tables[at.Index].Spare)]
		a.Name, b.Name = b.Name, a.Name
		a.Views, b.Views = b.Views, a.Views
	case Detach, Drop:
		f.takeAway(r, i, s.Verb)
	case Attach:
		f.attach(r, at, s.Name)
	case Clone, Create:
		successor := f.planned(r, at, s.Name, f.successorUUID(at), Target)
		if original := find(f.job.Tables[at.Index].Name); s.Verb == Clone && original >= 0 {
			successor.Deduplicates = r.Tables[original].Deduplicates
		}
		f.add(r, successor)
	}
}

func modify(t *s3queue.Table, settings ...ddl.Setting) {
	if create, err := ddl.Parse(t.DDL); err == nil {
		t.DDL = create.Rewrite(ddl.Name(t.Database, t.Name), settings)
	}
}

// turnHashRing changes the table's DDL only when the ring is turned on again. No check reads that setting while the
// queue is stopped.
func turnHashRing(t *s3queue.Table, on bool) {
	if t.HashRing = on; on {
		modify(t, ddl.Setting{Name: ddl.HashRingSetting, Value: "1"})
	}
}

func (f *future) successorUUID(at Table) string {
	if fixed := f.job.Tables[at.Index].SuccessorUUID; fixed != "" {
		return fixed
	}
	if f.job.Replication != nil {
		return "successor"
	}
	return fmt.Sprint("successor-", at.Index)
}

func (f *future) takeAway(r *s3queue.Replica, i int, verb Verb) {
	t := r.Tables[i]
	r.Tables = slices.Delete(r.Tables, i, i+1)
	if verb == Detach {
		f.hidden[[2]string{r.Address, t.UUID}] = t
		r.Dormant = append(r.Dormant, s3queue.DormantTable{Database: t.Database, Name: t.Name, UUID: t.UUID})
	}
	for side := range f.trees {
		q := &f.trees[side]
		q.Polling = slices.DeleteFunc(slices.Clone(q.Polling), t.Registered)
		if verb != Drop || q.Location != t.Location {
			continue
		}
		for _, entry := range q.Entries() {
			if t.Registered(entry) {
				q.Registry = q.Registry.Without(entry)
			}
		}
		if left, _ := q.Registry.Entries(); len(left) == 0 {
			*q = s3queue.Queue{Location: q.Location}
		}
	}
}

func (f *future) attach(r *s3queue.Replica, at Table, name string) {
	i := slices.IndexFunc(r.Dormant, func(t s3queue.DormantTable) bool {
		return t.Database == at.Database && t.Name == name && !t.Dropped
	})
	uuid := r.Dormant[i].UUID
	r.Dormant = slices.Delete(r.Dormant, i, i+1)
	t, known := f.hidden[[2]string{r.Address, uuid}]
	if !known {
		side := Source
		if at.Index < len(f.job.Tables) && uuid != f.job.Tables[at.Index].UUID {
			side = Target
		}
		t = f.planned(r, at, name, uuid, side)
		// A drain without PAUSE has turned the setting off on the table that it detached.
		if hold := f.job.HoldOn(f.trees[side]); hold.Stopping() && (!r.CanPauseIn(t.Database) || !hold.Marks) {
			t.Deduplicates, t.HashRing = false, false
		}
	}
	f.add(r, t)
}

// planned is a table that the survey does not show, as the plan has it.
func (f *future) planned(r *s3queue.Replica, at Table, name, uuid string, side Side) s3queue.Table {
	planned := f.job.Tables[min(at.Index, len(f.job.Tables)-1)]
	t := s3queue.Table{
		Host: r.Host, Address: r.Address, ServerUUID: r.ServerUUID, Database: at.Database,
		DatabaseUUID:   planned.DatabaseUUID,
		DatabaseEngine: "Atomic", Name: name, UUID: uuid, Location: side.Of(f.job), DDL: planned.DDL,
		Deduplicates: planned.Deduplicates, Declared: f.trees[Source].Metadata,
	}
	if side == Target && f.job.Redefines() && f.trees[Target].Mode != "" {
		t.Declared = f.trees[Target].Metadata
	}
	t.Declared.Buckets = 0
	if f.job.Replication != nil {
		t.DatabaseEngine = s3queue.ReplicatedEngine
	}
	if name == planned.Name {
		t.Views = planned.Views
	}
	sql, err := statement.For(*f.job, planned)
	if err != nil {
		return t
	}
	t.HashRing = sql.Create.UsesHashRing()
	if side == Target {
		t.DDL = sql.Successor.Rewrite(ddl.Name(at.Database, name),
			[]ddl.Setting{{Name: ddl.PathSetting, Value: ddl.String(planned.KeeperPath)}})
	}
	return t
}

// add attaches a table, which registers, and builds its tree if there is none.
func (f *future) add(r *s3queue.Replica, t s3queue.Table) {
	r.Tables = append(r.Tables, t)
	for side := range f.trees {
		q := &f.trees[side]
		if q.Location != t.Location {
			continue
		}
		if !q.Exists {
			q.Exists, q.Open, q.Mode = true, true, s3queue.Ordered
			if f.job.Mode == s3queue.Ordered {
				q.Mode = s3queue.Unordered
			}
			if f.job.Redefines() {
				f.change(Change{Side: Side(side), WritesMetadata: true})
			}
		}
		if !slices.ContainsFunc(q.Entries(), t.Registered) {
			q.HasRegistry, q.Registry = true,
				q.Registry.With(s3queue.Registration{Host: r.Host, Table: t.UUID, Server: r.ServerUUID})
		}
	}
}
