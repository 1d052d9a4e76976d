package protocol

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// This file is about the replicas of a Replicated database that a run cannot wait for.

var awaitMembersRule = rule{
	name: "await-members", next: awaitMembers,
	why: "Give the replicas that are not in the plan a moment to run the database's log.",
}

// members lists the database's replicas, and reports whether that is all of them.
func (d *decision) members() (members []s3queue.Member, all bool) {
	whole := plan.Job{Tables: d.observed[0].Job.Tables}
	for _, o := range d.observed[1:] {
		whole.Tables = slices.Concat(whole.Tables, o.Job.Tables)
	}
	return whole.Members(d.observed[0].Survey)
}

// outOfSight lists the members that are not among the tables within reach.
func (d *decision) outOfSight() (others []s3queue.Member, all bool) {
	members, all := d.members()
	return slices.DeleteFunc(members, func(m s3queue.Member) bool {
		return d.someShard(func(v *view) bool {
			i := slices.IndexFunc(v.Tables, func(t plan.TableState) bool { return t.Member == m.Name })
			return i >= 0 && v.outOfReach(v.table(i)) == nil
		})
	}), all
}

func (v *view) member(t table) (s3queue.Member, bool) {
	members, _ := v.members()
	if i := slices.IndexFunc(members, func(m s3queue.Member) bool { return m.Name == t.Member }); i >= 0 {
		return members[i], true
	}
	return s3queue.Member{}, false
}

// seesLag reports whether a replica that answers has yet to run some of the log.
func (v *view) seesLag() bool {
	for i := range v.Tables {
		if m, _ := v.member(v.table(i)); v.Tables[i].On != nil && m.Behind > 0 {
			return true
		}
	}
	return false
}

// nothingCanStillArrive returns an error if a replica that we cannot ask may yet put an earlier statement into the log.
func (v *view) nothingCanStillArrive() error {
	_, all := v.members()
	for i := range v.Tables {
		t := v.table(i)
		guardWillSettle := t.On != nil && v.Memory.failedTables[i] == nil
		if t.did(settle) || t.Joined || guardWillSettle {
			continue
		}
		if m, listed := v.member(t); m.Active || (!listed && !all) {
			return fmt.Errorf("%s may still be running an earlier statement, which would reach every replica, "+
				"and cannot be asked: %w", t.Host, v.outOfReach(t))
		}
	}
	return nil
}

// detachMayBePending says why some replica may not have run the queue's DETACH, or returns nil.
func (d *decision) detachMayBePending() error {
	database := d.observed[0].Job.Tables[0].Database
	others, all := d.outOfSight()
	if !all {
		return cmp.Or(d.everyShard((*view).allInReach),
			fmt.Errorf("no replica that answers lists all the replicas of the database %s", database))
	}
	for _, m := range others {
		if m.Behind > 0 {
			return fmt.Errorf("the replica %s of the database %s has yet to run its log, "+
				"whose DETACH is safe only behind the fence", m.Name, database)
		}
	}
	return nil
}

// mayYetReplay names a replica that could still attach a table at a path that the log names, or returns "".
func (d *decision) mayYetReplay() string {
	if !d.logged() {
		return ""
	}
	others, all := d.outOfSight()
	for _, m := range others {
		if m.Behind > 0 || !m.Active {
			return "the replica " + string(m.Name)
		}
	}
	if !all {
		return "a replica that is not listed"
	}
	return ""
}

func awaitMembers(v *view) (Effect, error) {
	if !v.logged() || v.Memory.waits >= mostWaits {
		return nil, nil
	}
	others, _ := v.outOfSight()
	if slices.ContainsFunc(others, func(m s3queue.Member) bool {
		return m.Active && m.Behind > 0 && !slices.Contains(v.Job.Replication.Members, m.Name)
	}) {
		return Wait{betweenWaits}, nil
	}
	return nil, nil
}

func (v *view) isExcused(t table) bool { return v.excuses && (t.Joined || v.outOfReach(t) != nil) }

// inReach is the state without the tables that are excused.
func (v *view) inReach() plan.State {
	st := v.State
	if !v.excuses {
		return st
	}
	st.Tables = nil
	for i := range v.Tables {
		if !v.isExcused(v.table(i)) {
			st.Tables = append(st.Tables, v.Tables[i])
		}
	}
	return st
}

// someInReach returns an error unless a replica of the plan file can speak for the shard.
func (v *view) someInReach() (err error) {
	for i := range v.Tables {
		if t := v.table(i); !t.Joined {
			if err = v.outOfReach(t); err == nil {
				break
			}
		}
	}
	return err
}

// A run knows of a replica that has joined a Replicated database only while that answers.
// So one that is paused is noted on the tree, where a later run finds it.

var noteJoinedRule = rule{
	name: "note-joined", step: plan.StepDrain, next: noteJoined,
	why: "Note on {from} which replicas are paused that the plan does not name.",
}

func notedAsJoined(hold s3queue.Hold) []s3queue.MemberName {
	if hold.Joined == nil {
		return nil
	}
	return slices.Clip(*hold.Joined)
}

func noteJoined(v *view) (Effect, error) {
	noted := notedAsJoined(v.hold(v.cutover.from))
	all := noted
	for i := range v.Tables {
		if t := v.table(i); t.Joined && v.reads(t) && !slices.Contains(all, t.Member) {
			all = append(all, t.Member)
		}
	}
	if len(all) == len(noted) {
		return nil, nil
	}
	return v.edit(v.cutover.from, func(h *s3queue.Hold) { h.Joined = &all }), nil
}

// joinedAway says that such a replica may still be paused, and is out of sight.
// After the commit the log's DETACH ends its pause.
func (o *Observed) joinedAway() error {
	c, committed := o.underWay()
	if c == nil || committed {
		return nil
	}
	for _, name := range notedAsJoined(o.hold(c.from)) {
		members, all := o.Job.Members(o.Survey)
		removed := all && !slices.ContainsFunc(members, func(m s3queue.Member) bool { return m.Name == name })
		if !removed && !o.someTable(func(t *plan.TableState) bool { return t.Member == name }) {
			return fmt.Errorf("the replica %s may still be paused; give it with --clickhouse once it answers, "+
				"or remove it with SYSTEM DROP DATABASE REPLICA if it is gone for good", name)
		}
	}
	return nil
}
