package protocol

import (
	"fmt"
	"slices"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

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
