package protocol

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// A table on a fenced tree cannot claim files, and wrongly caches them as read
// until it is attached again. This file is about such tables that are not the job's own.

// leftBehindTable is a table that was left behind on the source, and whose replica answers.
type leftBehindTable struct {
	Table
	name     string
	attached bool
}

func (v *view) leftBehind() []leftBehindTable {
	if !v.Job.Migrates() || v.logged() { // the log reaches them
		return nil
	}
	var leftBehind []leftBehindTable
	for i, entry := range v.Job.LeftBehind {
		for r := range v.Survey.Replicas {
			replica := &v.Survey.Replicas[r]
			database, name, found := replica.Find(entry.Table)
			index := len(v.Tables) + i
			if found && replica.Wrote(entry) && v.Memory.failedTables[index] == nil {
				leftBehind = append(leftBehind, leftBehindTable{
					Table: Table{Index: index, Host: replica.Host, Address: replica.Address, Database: database},
					name:  name,
					attached: slices.ContainsFunc(replica.Tables, func(t s3queue.Table) bool {
						return t.UUID == entry.Table
					}),
				})
			}
		}
	}
	return leftBehind
}

func (v *view) leftBehindFailure() error {
	for i := range v.Job.LeftBehind {
		if err := v.Memory.failedTables[len(v.Tables)+i]; err != nil {
			return err
		}
	}
	return nil
}

// noteLeftBehind notes on the source that an undo is about to detach a table that was left behind. Without the note, a
// later run would take that replica for one that was down throughout, and leave its table detached.
func noteLeftBehind(v *view) (Effect, error) {
	if v.cutover.from != Source || v.Source.Open || v.hold(Source).LeftBehindDetached ||
		len(v.leftBehindScripts(Detach)) == 0 {
		return nil, nil
	}
	return v.edit(Source, func(h *s3queue.Hold) { h.LeftBehindDetached = true }), nil
}

// leftBehindAway says that such a table, which we have detached and must attach again, is out of sight.
// A rollback's commit finds them all detached.
func (o *Observed) leftBehindAway() error {
	c, committed := o.underWay()
	detached := (c == &back && committed) || (c == &forward && !committed && o.hold(Source).LeftBehindDetached)
	if !detached || o.Job.LeftBehindAnswers(o.State) == nil {
		return nil
	}
	return fmt.Errorf("the table that was left behind on %s has been detached, "+
		"and can be attached again only once that replica answers",
		strings.Join(s3queue.Hosts(o.Job.LeftBehind), ", "))
}

// leftBehindScripts attaches or detaches those that are not so.
func (v *view) leftBehindScripts(verb Verb) []Script {
	var scripts []Script
	for _, g := range v.leftBehind() {
		s := Statement{Verb: verb, Name: g.name, SQL: ddl.Attach(ddl.Name(g.Database, g.name))}
		if verb == Detach {
			s.SQL = ddl.Detach(ddl.Name(g.Database, g.name))
		}
		if g.attached == (verb == Detach) {
			scripts = append(scripts, Script{Table: g.Table, Statements: []Statement{s}})
		}
	}
	return scripts
}

func attachLeftBehind(v *view) (Effect, error) {
	if !v.Source.Open {
		return nil, nil
	}
	return v.sendScripts(v.leftBehindScripts(Attach))
}

// foreignEntries lists the entries of {from} whose tables may be attached, and that we would not detach.
func (v *view) foreignEntries() []s3queue.Registration {
	return slices.DeleteFunc(v.from().Entries(), func(entry s3queue.Registration) bool {
		if v.isOwn(entry) || (!v.Job.Migrates() && slices.Contains(v.Job.LeftBehind, entry)) {
			return true
		}
		return slices.ContainsFunc(v.Survey.Replicas, func(r s3queue.Replica) bool {
			isAttached := slices.ContainsFunc(r.Tables, func(t s3queue.Table) bool { return t.UUID == entry.Table })
			return r.Wrote(entry) && r.Blind == "" && (!isAttached || slices.Contains(v.Job.LeftBehind, entry))
		})
	})
}

func (v *view) isOwn(entry s3queue.Registration) bool {
	return v.someTable(func(t *plan.TableState) bool {
		if v.logged() {
			return t.UUID == entry.Table || t.New.UUID == entry.Table
		}
		if t.On != nil {
			return t.On.Wrote(entry) && placement(t, v.cutover.from).UUID == entry.Table
		}
		planned := s3queue.Replica{Host: t.Host, ServerUUID: t.ServerUUID}
		return planned.Wrote(entry) && (v.cutover.from == Target || t.UUID == entry.Table)
	})
}

// unseenBehindFence says why the fence of {from} must not be lifted, or returns nil.
func (v *view) unseenBehindFence() error {
	if v.from().Open {
		return nil
	}
	if foreignEntries := v.foreignEntries(); len(foreignEntries) > 0 {
		return fmt.Errorf("a table on %s may be attached behind the fence of %s",
			foreignEntries[0].Host, v.from().Location)
	}
	return nil
}

// forceCommit finishes a cutover that cannot be undone, with only the checks that the commit itself needs.
func (v *view) forceCommit(m *Replace, unseen error) (Action, error) {
	if m == nil || m.forcedCommit == nil {
		return Action{},
			fmt.Errorf("%s has a table that this plan does not know; detach it, or add its replica with --clickhouse",
				v.from().Location)
	}
	err := v.unusable(v.cutover.from.Other())
	var action Action
	if err == nil {
		action, err = v.follow(m.forcedCommit, commitRules)
	}
	if err != nil {
		return action, fmt.Errorf("%w; and the cutover cannot be finished instead: %w", unseen, err)
	}
	action.Warning = text.Hintf("%v%s", unseen, finishedInstead)
	return action, nil
}

const finishedInstead = ", so the cutover is finished rather than undone"

// mayLiftUnseen reports whether the fence may be lifted although a table that we cannot see may be attached behind it.
// That is the last resort, when the cutover cannot be finished either. It needs that no table has polled since the
// fence. If one polls just before the lift, it wrongly caches files as read, but the other replicas of an unordered
// queue still read them.
func (v *view) mayLiftUnseen() bool {
	counted := v.hold(v.cutover.from).PollsAtFence != s3queue.NotCounted
	return counted && !v.polledBehindFence() && v.Job.Mode == s3queue.Unordered && !v.usesHashRing()
}
