package protocol

import (
	"cmp"
	"slices"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/planning/statement"
	"github.com/keepermig/keepermig/s3queue"
)

// view is one shard's observation as the rules see it: from one side of a cutover to the other.
type view struct {
	*Observed
	*decision
	op     Operation
	recipe Recipe
	shard  int
	// sql has a builder for each table.
	sql []statement.Table
	// rule is the one being consulted, and warning what it has to say.
	rule    *rule
	warning text.Hint
	// evidence is that of the last rule to give some. The next action rests on it.
	evidence string
}

func (v *view) from() *s3queue.Queue { return v.tree(v.cutover.from) }

func (v *view) to() *s3queue.Queue { return v.tree(v.cutover.from.Other()) }

// unusable says why nothing can be done on a tree now, or returns nil.
func (v *view) unusable(s Side) error {
	if !v.known(s) {
		return v.whyUnknown(s)
	}
	return v.Memory.failedTrees[s]
}

// restOn lets the present rule act only if what would make it unsafe is absent.
func (v *view) restOn(hazard s3queue.Observation) (err error) {
	v.evidence, err = hazard.Evidence()
	return err
}

// once returns the effect unless this run has already had it. It is for an effect whose result the cluster does not
// show.
func (v *view) once(effect Effect) (Effect, error) {
	if v.did(v.rule.name) {
		return nil, nil
	}
	return effect, nil
}

func (v *view) did(t Transition) bool { return v.Memory.did(t, wholeJob) }

// edit returns a change of a side's hold.
func (v *view) edit(s Side, change func(*s3queue.Hold)) Change {
	hold := v.hold(s)
	hold.Plan = v.Job.PlanID
	change(&hold)
	return Change{Side: s, Hold: &hold}
}

// setStage returns the change, if any, that gives a side's hold that stage.
func (v *view) setStage(s Side, stage s3queue.HoldStage) (Effect, error) {
	if v.hold(s).Stage == stage {
		return nil, nil
	}
	return v.edit(s, func(h *s3queue.Hold) { h.Stage = stage }), nil
}

func (v *view) pin() []s3queue.Registration { return []s3queue.Registration{s3queue.Pin(v.Job.PlanID)} }

// usesHashRing reports whether each file is left to one replica alone.
func (v *view) usesHashRing() bool {
	return slices.ContainsFunc(v.sql, func(sql statement.Table) bool { return sql.Create.UsesHashRing() })
}

// table is one replica's pair of tables: the one that gives the queue up, and the one that takes it.
type table struct {
	*plan.TableState
	index              int
	sql                *statement.Table
	outgoing, incoming *plan.Placement
	memory             *Memory
}

func (v *view) table(i int) table {
	t := &v.Tables[i]
	return table{
		TableState: t, index: i, sql: &v.sql[i], memory: v.Memory,
		outgoing: placement(t, v.cutover.from), incoming: placement(t, v.cutover.from.Other()),
	}
}

func (t table) did(transition Transition) bool { return t.memory.did(transition, t.index) }

func (t table) ref() Table {
	return Table{Index: t.index, Host: t.Host, Address: t.On.Address, Database: t.Database}
}

// outOfReach says why nothing can be done on a table now, or returns nil.
func (v *view) outOfReach(t table) error {
	if t.On == nil {
		return v.whyAbsent(t.TableState)
	}
	return cmp.Or(v.Memory.failedTables[t.index], t.lag())
}

// allInReach says why something cannot be done on some table, or returns nil.
func (v *view) allInReach() error { return v.everyTable(func(table) error { return nil }) }

// reaches reports whether the present rule may act on a table.
func (v *view) reaches(t table) bool {
	if t.On == nil || v.Memory.failedTables[t.index] != nil {
		return false
	}
	return v.Memory.failed[attempt{v.rule.name, t.index}] == nil && (v.rule.despiteLag || t.lag() == nil)
}

// everyTable returns the first error of a check on each table. A table that is out of reach gives an error too, unless
// it may follow from its database's log.
func (v *view) everyTable(check func(table) error) error {
	for i := range v.Tables {
		t := v.table(i)
		if v.isExcused(t) {
			continue
		}
		if err := v.outOfReach(t); err != nil {
			return err
		}
		if err := check(t); err != nil {
			return err
		}
	}
	return nil
}

// send returns the statements that the tables within reach need, if any does.
func (v *view) send(needs func(table) []Statement) (Effect, error) {
	return v.sendScripts(v.scripts(needs))
}

func (v *view) scripts(needs func(table) []Statement) []Script {
	var scripts []Script
	for i := range v.Tables {
		if t := v.table(i); v.reaches(t) {
			// A replica that has joined by itself also follows by itself.
			if statements := needs(t); len(statements) > 0 && (!t.Joined || statements[0].Verb.isLocal()) {
				scripts = append(scripts, Script{Table: t.ref(), Statements: statements})
			}
		}
	}
	return scripts
}

// sendScripts puts them under the lock that any run must have to send statements:
// that of the tree that the queue is leaving, for as long as that exists.
func (v *view) sendScripts(scripts []Script) (Effect, error) {
	if len(scripts) == 0 {
		return nil, nil
	}
	under := v.cutover.from
	if !v.needsLock(under) {
		under = under.Other()
	}
	return Send{Under: under, Scripts: scripts}, nil
}

// when returns a statement on a table's name if the condition holds.
func (t table) when(holds bool, verb Verb, name string) []Statement {
	if !holds {
		return nil
	}
	return []Statement{t.statement(verb, name)}
}

func (t table) statement(verb Verb, name string) Statement {
	s := Statement{Verb: verb, Name: name}
	switch quoted := ddl.Name(t.Database, name); verb {
	case Pause:
		s.SQL = ddl.Pause(quoted)
	case Start:
		s.SQL = ddl.Unpause(quoted)
	case DeduplicationOff, DeduplicationOn:
		return t.turnDeduplication(verb, name, t.sql.Create.UsesHashRing())
	case HashRingOn:
		s.SQL = t.createOf(name).Turn(quoted, true, ddl.HashRingSetting)
	case Detach:
		s.SQL = ddl.Detach(quoted)
	case Attach:
		s.SQL = ddl.Attach(quoted)
	case Exchange:
		s.SQL = ddl.Exchange(quoted, t.sql.Spare)
	case Drop, DropView:
		s.SQL = ddl.Drop(quoted)
	case CreateView:
		s.SQL = ddl.Placeholder(quoted)
	}
	return s
}

// createOf is the statement of the table that has a name now. The two may spell a setting differently.
func (t table) createOf(name string) *ddl.Create {
	if name == t.New.Name {
		return t.sql.Successor
	}
	return t.sql.Create
}

// turnDeduplication is for a server without PAUSE. While deduplication_v2 is off, a DETACH finishes the file
// that is being read. Such a server also crashes if a table with the ring polls behind a fence (ClickHouse #108977).
func (t table) turnDeduplication(verb Verb, name string, withHashRing bool) Statement {
	settings := []string{ddl.DeduplicationSetting}
	if withHashRing {
		settings = append(settings, ddl.HashRingSetting)
	}
	sql := t.createOf(name).Turn(ddl.Name(t.Database, name), verb == DeduplicationOn, settings...)
	return Statement{Verb: verb, Name: name, SQL: sql, WithHashRing: withHashRing}
}

// misbinds says why a side's table, attached under that name, would not use its own tree.
func (v *view) misbinds(t table, s Side, name string) error {
	if s == Source {
		return v.Job.OldBinds(*t.TableState, name)
	}
	return v.Job.NewBinds(*t.TableState, name)
}

// cannotAttach says why a table that is detached must stay so.
func (v *view) cannotAttach(t table, p *plan.Placement) error {
	switch {
	case !detached(p):
		return nil
	case p == &t.Old:
		return v.misbinds(t, Source, p.Name)
	}
	return v.misbinds(t, Target, p.Name)
}

// attach returns the ATTACH of a table that is detached, if it is known to bind to its own tree.
func (v *view) attach(t table, p *plan.Placement) []Statement {
	return t.when(detached(p) && v.cannotAttach(t, p) == nil, Attach, p.Name)
}
