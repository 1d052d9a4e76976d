package protocol

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/plan"
)

// In a Replicated database a statement is sent once. It enters a log, and every
// replica runs it when it gets there, which may be days later. A DETACH that finds
// a replica in the middle of a file can make it repeat rows. Hence these rules:
//
//   - With SYSTEM PAUSE, the queue is detached only while all its trees are fenced.
//   - Without, every replica is first brought to finish its file at a DETACH, and a tree is fenced only once
//     every replica has run that DETACH. Nothing could keep an attached table from claiming files.
//   - A fence is lifted only once every replica has run the last DETACH.
//
// So a cutover that has lost a replica can often only go forward.
// This file says how statements go; members.go, who is behind.

const awaitLog Transition = "await-log"

var logRules = []rule{{
	name: awaitLog, next: awaitTheLog, lasts: untilLogMoves, why: "Wait until each replica has run the database's log.",
}}

var (
	afterLoggingRules = slices.Concat([]rule{settleRule}, logRules)
	beforeGivingUp    = slices.Concat(guardRules, logRules)
)

// logged reports whether the jobs are in a Replicated database.
func (d *decision) logged() bool { return d.observed[0].Job.Replication != nil }

func isLogged(v *view) bool { return v.logged() }

// fencesFirst goes by the servers as they are now, which may have been upgraded since the plan was made.
func fencesFirst(v *view) bool {
	return v.logged() && v.someShard(func(shard *view) bool {
		return shard.someTable(func(t *plan.TableState) bool { return t.On != nil && t.On.CanPause })
	})
}

// allHaveDetached is for an undo that would fence a tree. On the way forward, afterTheLog and the plan's check
// of the database's members see to the same.
func allHaveDetached(v *view) error {
	if !v.logged() || fencesFirst(v) || v.isFenced() {
		return nil
	}
	return cmp.Or(v.allInReach(), v.detachMayBePending())
}

// afterTheLog makes the run wait for the database's log first, if a decision may rest on a replica that has not yet run
// all of it.
func (d *decision) afterTheLog(action Action, err error) (Action, error) {
	var guards []rule
	switch {
	case err != nil && d.resumes:
		guards = beforeGivingUp
	case d.observed[0].Memory.logMoved:
		guards = afterLoggingRules
	case err != nil && d.someShard((*view).seesLag):
		guards = logRules
	}
	if guard := d.guardOr(Action{}, guards); guard.Effect != nil {
		return guard, nil
	}
	if d.resumes || d.excuses || d.goal.RunningOnly {
		return action, err
	}
	for _, v := range d.shards {
		for i := range v.Tables {
			if lag := v.table(i).lag(); lag != nil {
				return Action{}, lag
			}
		}
	}
	return action, err
}

// lag is why this run has given up waiting for the table's server to run the log.
func (t table) lag() error { return t.memory.failed[attempt{awaitLog, t.index}] }

func awaitTheLog(v *view) (Effect, error) {
	var wait AwaitLog
	for i := range v.Tables {
		if t := v.table(i); v.reaches(t) && !t.did(awaitLog) {
			wait.Tables = append(wait.Tables, t.ref())
		}
	}
	if len(wait.Tables) == 0 {
		return nil, nil
	}
	for _, shard := range v.shards {
		for i := range shard.Tables {
			if t := shard.table(i); shard.outOfReach(t) == nil {
				wait.Witnesses = append(wait.Witnesses, t.ref())
			}
		}
	}
	return wait, nil
}

func (d *decision) isForTheLog(action Action) bool {
	send, sends := action.Effect.(Send)
	return sends && d.logged() && !send.Scripts[0].Statements[0].Verb.isLocal()
}

// throughTheLog turns one shard's statements for its replicas into a single script for all.
// That goes to a replica of the plan file, since every later run must be able to ask whether it still runs.
func (d *decision) throughTheLog(first Action) (Action, error) {
	want := first.Scripts()[0]
	if err := d.mayLog(first); err != nil {
		return Action{}, err
	}
	for _, v := range d.acting {
		action, err := v.consult(first.rule)
		if err != nil {
			return Action{}, err
		}
		for i := range v.Tables {
			t := v.table(i)
			if !v.reaches(t) || t.Joined {
				continue
			}
			at := slices.IndexFunc(action.Scripts(), func(s Script) bool { return s.Table.Index == i })
			if at < 0 || !slices.EqualFunc(action.Scripts()[at].Statements, want.Statements, sameStatement) {
				return Action{}, v.differs(t, want)
			}
		}
	}
	send, _ := first.Effect.(Send)
	first.Effect = Send{Under: send.Under, Scripts: send.Scripts[:1], Logged: true}
	return first, nil
}

func sameStatement(a, b Statement) bool { return a.Verb == b.Verb && a.Name == b.Name }

// differs explains a replica on which a statement that another needs must not run.
func (v *view) differs(t table, want Script) error {
	reasons := []error{v.cannotAttach(t, t.outgoing), v.cannotAttach(t, t.incoming)}
	if want.Statements[0].Verb == Exchange {
		reasons = append(reasons, v.cannotTakeOver(t))
	}
	for _, err := range reasons {
		if err != nil {
			return err
		}
	}
	return fmt.Errorf("%s and %s differ, although their database is Replicated: only the first needs %s. "+
		"See system.database_replicas on both",
		want.Table.Host, t.Host, want.Statements[0].SQL)
}

func (d *decision) mayLog(first Action) error {
	if !d.resumes && !d.excuses {
		if err := d.everyShard((*view).allInReach); err != nil {
			return err
		}
	}
	if err := d.everyShard((*view).nothingCanStillArrive); err != nil {
		return err
	}
	job := d.observed[0].Job
	if s := first.Scripts()[0].Statements[0]; s.Verb != Detach || s.Name != job.Tables[0].Name {
		return nil
	}
	if fencesFirst(d.shards[0]) && d.someShard((*view).isOpen) {
		return fmt.Errorf("%s cannot be detached while one of its trees is not fenced", job.Name())
	}
	members, _ := d.members()
	for _, m := range members {
		if !job.Replication.HasShard(m.Name) {
			return fault.Refuse("Stop that server, remove it with SYSTEM DROP DATABASE REPLICA, and run this again",
				"the replica %s has come to the database %s in a shard that the plan does not have, "+
					"and a DETACH could catch it in the middle of a file",
				m.Name, job.Tables[0].Database)
		}
	}
	return nil
}
