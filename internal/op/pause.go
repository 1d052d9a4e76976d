package op

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// pause keeps a queue from reading on every replica, through restarts and whatever is done to its tables.
type pause struct{ plan.Job }

func init() { register(plan.KindPause, "", func(j plan.Job) Operation { return pause{j} }) }

func (p pause) hasItsParts() bool { return partsOf(p.Job) == parts{pause: true} && len(p.Tables) > 0 }

func (p pause) Steps() []plan.Step {
	return slices.Concat(plan.Prepare.Running(plan.StepCheck), p.StopSteps(true),
		plan.Cutover.Stopped(plan.StepPause, plan.StepAttach))
}

func (p pause) Describe() Description {
	return Description{
		Label: string(p.Kind),
		Summary: fmt.Sprintf("Pause %s at %s on %s, until it is resumed.",
			p.Name(), where(p.Source), hostsOf(p.Job)),
		Stages:        map[plan.Stage]string{plan.Finished: "has been paused"},
		Afterwards:    toResume(p.Job),
		AfterRollback: "is not paused by this plan.",
	}
}

func toResume(job plan.Job) text.Hint {
	return text.Hintf("Once it may read again: %s",
		text.Keepermig("plan resume --table "+text.Shell(job.Name())+" -o resume.json"))
}

func (pause) LargestListing(plan.State) int64 { return 0 }

func (p pause) Check(st plan.State) error {
	c := p.At(st)
	return c.MayGoOn(c.IsUnchanged, c.CanAttachAgain, func() error {
		return c.MayStayFenced("Upgrade the server first, or stop its writers in place of the queue",
			"On every replica, ALTER TABLE ... MODIFY SETTING "+ddl.HashRingSetting+
				" = 0; then make a new plan, and turn the ring on again once the queue is resumed")
	}, c.SurvivesStop, c.SourceIsOpen, c.OwnersAreKnown, c.StaysOnItsTrees, c.IsPermitted)
}

func (p pause) CheckRollback(st plan.State) error {
	if !st.Source.Paused {
		return nil
	}
	return fault.Refuse(text.Hintf("Resume it %s", st.Source.ToResume()),
		"%s is paused, and only a resume checks what has been changed since", p.Name())
}

func (p pause) Recipe() protocol.Recipe {
	return protocol.Edit{
		Stop: true, Write: protocol.SetPause, IsNeeded: func(st plan.State) bool { return !st.Source.Paused },
		LeavesPause: func(st plan.State) *s3queue.Pause {
			if earlier := st.Source.Pause; earlier != nil { // on another shard than the one that needs this job
				return earlier
			}
			return p.Pause
		},
	}
}

// Pause asks for queues to be paused.
type Pause struct {
	Queues choice.Choice
	Reason string
}

// longestReason bounds a text that goes into every report and into a metric's label.
const longestReason = 500

func (r Pause) validate() (survey.Need, error) {
	switch {
	case len(r.Queues.Tables) == 0:
		return 0, fault.BadInput("give the queues to pause with --table DB.TABLE, which also takes a glob")
	case len(r.Reason) > longestReason:
		return 0, fault.BadInput("--reason may have %d bytes, and has %d", longestReason, len(r.Reason))
	}
	return survey.NeedBoth, nil
}

func (r Pause) plan(ctx context.Context, c *survey.Cluster) (plan.Plan, error) {
	s, err := surveyQueues(ctx, c, survey.Scope{Choice: r.Queues})
	if err != nil {
		return plan.Plan{}, err
	}
	if err := c.Check(ctx, &s, survey.CheckViews, s3queue.Criteria{}); err != nil {
		return plan.Plan{}, err
	}
	if err := c.FindPassedClaims(ctx, &s); err != nil {
		return plan.Plan{}, err
	}
	return planWithVetting(ctx, c, &s, func() (plan.Plan, error) { return r.From(s) })
}

// From makes the plan for every tree of a survey.
func (r Pause) From(s s3queue.Survey) (plan.Plan, error) {
	p := plan.New(s.Taken)
	var refusals plan.Refusals
	for _, q := range s.Queues {
		unread := refuseUnreadTree(q)
		if err := refusals.Keep(q.Names(), unread); err != nil {
			return plan.Plan{}, err
		}
		switch {
		case unread != nil:
		case !someShard(s, q, func(shard s3queue.Queue) bool { return !shard.Paused }):
			p.Notes = append(p.Notes, text.Hintf("%s is already %s.", q.Tables[0].FullName(), q.Pause))
		default:
			p.Jobs = append(p.Jobs, r.job(p.ID, s, q))
		}
	}
	return checkAndSeal(p, s, refusals.Refused...)
}

// someShard looks at a tree, and at the other trees of its table if one statement stops them all.
func someShard(s s3queue.Survey, q s3queue.Queue, holds func(s3queue.Queue) bool) bool {
	return holds(q) || slices.ContainsFunc(s.Queues, func(other s3queue.Queue) bool {
		return holds(other) && slices.ContainsFunc(other.Tables, func(t s3queue.Table) bool {
			return plan.InReplicated(t) && t.UUID == q.Tables[0].UUID
		})
	})
}

func (r Pause) job(planID string, s s3queue.Survey, q s3queue.Queue) plan.Job {
	job := newJob(planID, plan.KindPause, q)
	job.Tables = tablesOf(s, q)
	job.Pause = &s3queue.Pause{Plan: planID, Reason: strings.Join(strings.Fields(r.Reason), " ")}
	for _, t := range q.Tables {
		job.Pause.Add(t)
	}
	for _, twin := range s.Twins(q) {
		job.Pause.Beside = append(job.Pause.Beside, s3queue.NameOfTwin(twin))
	}
	if q.Tables[0].HasUnnamedPath() {
		job.Warnings = []string{fmt.Sprintf("The queue's path is made of UUIDs. If you create its table again, give "+
			"it keeper_path = '%s', or it starts on a new tree, unpaused, and reads the whole bucket.", q.Location)}
	}
	job.Warnings = append(job.Warnings, warningsOfClaims(q)...)
	return job
}
