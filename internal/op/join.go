package op

import (
	"fmt"
	"slices"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// join lets a replica that a move has left behind follow its queue to the new tree.
type join struct{ replacement }

func init() { register(plan.KindJoin, "", func(j plan.Job) Operation { return join{replacement{j}} }) }

func (join) Steps() []plan.Step {
	return slices.Concat(plan.Prepare.Running(plan.StepCheck, plan.StepSuccessor),
		plan.Cutover.Running(plan.StepSwap, plan.StepConfirm), plan.Prune.Running(plan.StepDrop))
}

func (join) Recipe() protocol.Recipe { return protocol.Join{} }

func (j join) Describe() Description {
	return Description{
		Label: j.label(), Stages: noWayBack,
		Summary: fmt.Sprintf("Let %s on %s join the queue that has moved from %s to %s. Nothing is copied.",
			j.Name(), hostsOf(j.Job), where(j.Source), where(j.Target)),
	}
}

func (join) LargestListing(plan.State) int64 { return 0 }

func (j join) Check(st plan.State) error {
	c := j.At(st)
	if st.Stage.Committed() {
		return c.MayGoOn(c.MayDropParkedTables, c.IsPermitted)
	}
	return c.MayGoOn(c.IsUnchanged, c.CanAttachAgain, c.CacheAllowsMigration, c.SurvivesStop,
		func() error { return joinable(c) }, c.SuccessorsAreSound, c.StaysOnItsTrees, c.IsPermitted)
}

func (j join) CheckRollback(st plan.State) error {
	return j.refuseRollbackAfterCommit(st,
		"has joined the moved queue, and the old tree holds no progress to go back to")
}

func joinable(c plan.Checker) error {
	target := c.State.Target
	switch {
	case !c.State.Source.IsSkeleton() || c.State.Source.Open:
		return c.StalePlan("%s is no longer the fenced skeleton of a moved queue", c.Source)
	case !target.Open || len(target.Entries()) == 0:
		return fault.Refuse(text.Hintf("See %s", text.Keepermig("inspect")),
			"the queue is no longer running at %s, so there is nothing to join",
			c.Target)
	}
	return c.HasPlannedMetadata(target)
}

// movedTo is where the queue has gone whose skeleton this is, or nil.
func movedTo(q s3queue.Queue) *s3queue.Location {
	if q.IsSkeleton() {
		return q.Hold.Peer
	}
	return nil
}
