package protocol

import (
	"slices"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// The rules in this file come before a cutover stops anything.

func planHolds(v *view) error {
	if v.hold(v.cutover.from).Stopping() && !v.from().Open {
		return v.cutover.mayCommit(v, v.inReach())
	}
	return v.cutover.holds(v, v.State)
}

// incomingHasNoView returns an error if a view would take files between the commit and the EXCHANGE.
func incomingHasNoView(v *view) error {
	return v.everyTable(func(t table) error {
		if view := t.ViewOn(*t.incoming); view != "" && t.incoming.Name == t.Spare {
			return fault.Refuse("Drop that view, then run this again",
				"the view %s reads from %s.%s on %s, which is not the queue. "+
					"It would take files from the queue's own views",
				view, t.Database, t.Spare, t.Host)
		}
		return nil
	})
}

// incomingIsRegistered returns an error unless each attached table has entered itself in the tree as we see it.
func incomingIsRegistered(v *view) error {
	return v.everyTable(func(t table) error { return v.registered(t, t.incoming, v.to()) })
}

func (v *view) registered(t table, p *plan.Placement, q *s3queue.Queue) error {
	if !attached(p) || (p.Table.Location == q.Location && slices.ContainsFunc(q.Entries(), p.Table.Registered)) {
		return nil
	}
	return fault.Refuse("Make --keeper "+q.Keeper+
		"=... and that server's config name the same ensemble and root; a rollback undoes what was prepared",
		"%s.%s on %s did not register at %s, so that server means another ensemble by %s, "+
			"or has no auxiliary Keepers for queues",
		t.Database, p.Name, t.Host, q.Location, q.Keeper)
}

func windowIsOpen(v *view) error {
	if v.goal.OutsideWindow && !v.Memory.began {
		return ErrOutsideWindow
	}
	return nil
}

// The purposes of the views with which EXCHANGE is rehearsed.
var rehearsalViews = [2]string{"a", "b"}

type exchangeFacts struct {
	// rehearsed says that EXCHANGE has worked on every replica. No other run can change that.
	rehearsed bool
}

// noteRehearsedExchange tells every shard, since the statement has run on all of them.
func noteRehearsedExchange(v *view, o outcome) {
	for _, shard := range v.shards {
		shard.Memory.rehearsed = shard.Memory.rehearsed || o.workedEverywhere()
	}
}

func rehearse(v *view) (Effect, error) {
	if v.Memory.rehearsed {
		return nil, nil
	}
	return v.send(func(t table) []Statement {
		a, b := t.sql.Placeholder(rehearsalViews[0]), t.sql.Placeholder(rehearsalViews[1])
		swap := Statement{
			Verb: ExchangeViews, Name: a, SQL: ddl.Exchange(ddl.Name(t.Database, a), ddl.Name(t.Database, b)),
		}
		return []Statement{
			t.statement(CreateView, a), t.statement(CreateView, b), swap, t.statement(DropView, a),
			t.statement(DropView, b),
		}
	})
}

func cannotExchange(_ *view, err error) error {
	return fault.Refuse("Keep the database's metadata on a file system that can swap two files, which NFS, EFS, "+
		"CephFS and ZFS before 2.2 cannot",
		"EXCHANGE TABLES, which ends the cutover, failed in a rehearsal (%v)", err)
}

// successorFacts are what this run has set out to do to the incoming tables. They hold for every shard.
type successorFacts struct {
	// closing says that it has set out to detach them for the commit.
	closing bool
	// discards says that it has set out to drop them, or what a rehearsal has left.
	discards bool
}

func noteClosing(v *view, _ outcome) {
	for _, shard := range v.shards {
		shard.Memory.closing = true
	}
}

func noteDiscarding(v *view, _ outcome) {
	for _, shard := range v.shards {
		shard.Memory.discards = true
	}
}

func unloadIncoming(v *view) (Effect, error) {
	return v.send(func(t table) []Statement {
		return t.when(attached(t.incoming) && !v.did(unregister), Detach, t.incoming.Name)
	})
}

func unregisterIncoming(v *view) (Effect, error) {
	if v.did(unregister) {
		return nil, nil
	}
	if err := v.allInReach(); err != nil {
		return nil, err
	}
	change := Change{Side: v.cutover.from.Other()}
	for _, entry := range v.to().Entries() {
		if slices.ContainsFunc(v.inReach().Tables, func(t plan.TableState) bool {
			return placement(&t, change.Side).UUID == entry.Table && t.On.Wrote(entry)
		}) {
			change.Unregister = append(change.Unregister, entry)
		}
	}
	return change, nil
}

func reloadIncoming(v *view) (Effect, error) {
	if v.Memory.closing {
		return nil, nil
	}
	return v.send(func(t table) []Statement { return v.attach(t, t.incoming) })
}

func (t table) settingIsOff(p *plan.Placement) bool {
	return t.Deduplicates && attached(p) && !p.Table.Deduplicates
}

func restoreIncomingSetting(v *view) (Effect, error) {
	return v.send(func(t table) []Statement {
		return t.when(t.settingIsOff(t.incoming), DeduplicationOn, t.incoming.Name)
	})
}

// isLarge is true for a tree that would lengthen the pause if all of it were compared then.
func isLarge(v *view) bool {
	const small = 10_000
	return !v.Memory.began && v.from().Znodes >= small
}

func stopEvictionFrom(v *view) (Effect, error) { return v.once(TakeCleanupLock{v.cutover.from}) }

func stopEvictionTo(v *view) (Effect, error) { return v.once(TakeCleanupLock{v.cutover.from.Other()}) }

func refreshCopy(v *view) (Effect, error) { return v.once(CatchUp{From: v.cutover.from}) }

// listsBucketWhileStopped reports whether the job will need the tables' secrets once they are detached.
func (v *view) listsBucketWhileStopped() bool {
	edit, _ := v.recipe.(Edit)
	return v.Job.HasStep(plan.StepProve) || edit.ListsBucket
}

func vetServers(v *view) (Effect, error) {
	if v.did(v.rule.name) {
		return nil, nil
	}
	return Vet{Undo: v.cutover.from == Target, KeepsSecrets: v.listsBucketWhileStopped(),
		Trials: v.scripts(func(t table) []Statement {
			trial := t.sql.Create.Trial(ddl.TrialName(t.Database, t.outgoing.UUID), v.from().String())
			return []Statement{{SQL: trial}}
		})}, nil
}

// The rules in this file are for a cutover whose incoming table may be unlike the live one: an alter's, or a
// rollback's. They come only before the stop, so that none can hold up finishing or undoing a cutover.

func isAboutToStop(v *view) bool { return !v.Memory.began && !v.resumes }

var judgeChangeRule = rule{
	name: "judge-change", step: plan.StepReady, next: judgeChange,
	why: "Where the two tables differ, list the bucket again, " +
		"and compare the rows that they give for the same objects.",
}

func judgeChange(v *view) (Effect, error) {
	if !isAboutToStop(v) || (goesForward(v) && !v.Job.Redefines()) {
		return nil, nil
	}
	return v.once(JudgeChange{Undo: !goesForward(v)})
}

var carryBackRule = rule{
	name: "carry-back", step: plan.StepReady, next: carryBack,
	why: "Give the parked table the tuning settings that have been changed since the cutover.",
}

// carryBack waits until every parked table is attached. One ALTER of a limit rewrites the tree's metadata,
// and no table that lacks that limit can be attached afterwards.
func carryBack(v *view) (Effect, error) {
	if !isAboutToStop(v) || goesForward(v) || v.someShard(func(shard *view) bool {
		return shard.someTable(func(t *plan.TableState) bool { return !attached(&t.Old) })
	}) {
		return nil, nil
	}
	return v.send(func(t table) []Statement {
		settings := v.Job.CarriedBack(*t.TableState)
		if len(settings) == 0 {
			return nil
		}
		sql := t.sql.Create.Modify(t.sql.Spare, settings)
		return []Statement{{Verb: CarryBack, Name: t.Spare, SQL: sql, Settings: settings}}
	})
}
