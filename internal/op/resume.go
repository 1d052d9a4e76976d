package op

import (
	"cmp"
	"context"
	"fmt"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/planning/vet"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// resume ends a pause, once the tables that are on the tree now have been judged.
type resume struct {
	plan.Job
	recordOfReads
}

const resumeCode s3queue.Code = "resume"

func init() {
	register(plan.KindResume, resumeCode, func(j plan.Job) Operation { return resume{Job: j} })
}

func (r resume) hasItsParts() bool {
	return partsOf(r.Job) == parts{pause: true, recovery: r.Recovery != nil} && len(r.Tables) > 0
}

func (r resume) Steps() []plan.Step { return recoverySteps(r.Job) }

func (r resume) Describe() Description {
	d := Description{
		Label: string(r.Kind),
		Summary: fmt.Sprintf("Resume %s at %s on %s, which is %s.", r.Name(), where(r.Source), hostsOf(r.Job),
			r.Pause),
		Stages:        map[plan.Stage]string{plan.Finished: "has been resumed"},
		AfterRollback: "is not resumed by this plan.",
	}
	if r.Recovery != nil {
		d.Summary += " First bring its progress up to date: " + r.Recovery.Summary + "."
	}
	return d
}

func (resume) LargestListing(st plan.State) int64 { return int64(st.Source.LargestDir) }

func (r resume) Check(st plan.State) error {
	c := r.At(st)
	return c.MayGoOn(func() error {
		if now := st.Source.Pause; now != nil && (now.Plan != r.Pause.Plan || !now.Since.Equal(r.Pause.Since)) {
			return c.StalePlan("%s has been paused anew, and is %s", r.Name(), now)
		}
		return nil
	}, c.IsUnchanged, c.CanAttachAgain, func() error {
		return c.DetachEmptiesCache("Upgrade the server first; or drop the table, restart the server, and restore "+
			"the tree with --open", "The table would never read the files that arrived during the pause")
	}, c.SurvivesStop, c.SourceIsOpen, c.OwnersAreKnown, c.StaysOnItsTrees, c.IsPermitted)
}

func (r resume) CheckRollback(st plan.State) error {
	if st.Source.Pause != nil {
		return nil
	}
	return fault.Refuse(text.Keepermig("plan pause --table "+text.Shell(r.Name())+" -o pause.json"),
		"%s has been resumed, and only a new pause stops it again", r.Name())
}

func (r resume) Recipe() protocol.Recipe {
	recipe := protocol.Edit{
		Stop: true, Write: protocol.SetPause, IsNeeded: func(st plan.State) bool { return st.Source.Pause != nil },
		LeavesPause: func(plan.State) *s3queue.Pause { return nil },
	}
	if r.Recovery != nil {
		recipe.Write, recipe.ListsBucket = protocol.RecordReads, true
	}
	return recipe
}

func (r resume) Pick(ctx context.Context, p *Picking) error { return pickReads(ctx, r.Job, p) }

// Resume asks for paused queues to read again.
type Resume struct {
	Queues choice.Choice
	Recovering
}

func (r Resume) validate() (survey.Need, error) {
	if len(r.Queues.Tables) == 0 {
		return 0, fault.BadInput("give the queues to resume with --table DB.TABLE, which also takes a glob")
	}
	return survey.NeedBoth, nil
}

func (r Resume) plan(ctx context.Context, c *survey.Cluster) (plan.Plan, error) {
	s, err := surveyQueues(ctx, c, survey.Scope{Choice: r.Queues})
	if err != nil {
		return plan.Plan{}, err
	}
	type judged struct {
		at       s3queue.Location
		evidence string
		recovery *plan.Recovery
	}
	all, refusals, err := readEach(s.Queues, func(q s3queue.Queue) (j judged, err error) {
		if j.at, err = q.Location, refuseUnreadTree(q); err != nil || q.Pause == nil {
			return j, err
		}
		job := r.job("", s, q)
		if j.evidence, err = vet.Resumption(ctx, c, job); err == nil && job.Recovery != nil {
			j.recovery, _, err = planRecovery(ctx, c, job, nil)
		}
		return j, err
	})
	if err != nil {
		return plan.Plan{}, err
	}
	return planWithVetting(ctx, c, &s, func() (plan.Plan, error) {
		p := plan.New(s.Taken)
		for _, j := range all {
			r.add(&p, s, s.Queue(j.at), j.evidence, j.recovery)
		}
		return checkAndSeal(p, s, refusals.Refused...)
	})
}

// From makes the plan for every tree of a survey, without judging the tables.
func (r Resume) From(s s3queue.Survey) (plan.Plan, error) {
	p := plan.New(s.Taken)
	for _, q := range s.Queues {
		r.add(&p, s, q, "", nil)
	}
	return checkAndSeal(p, s)
}

func (r Resume) add(p *plan.Plan, s s3queue.Survey, q s3queue.Queue, evidence string, recovery *plan.Recovery) {
	if !someShard(s, q, func(shard s3queue.Queue) bool { return shard.Pause != nil }) {
		p.Notes = append(p.Notes, text.Hintf("%s is not paused at %s.", q.Tables[0].FullName(), q.Location))
		return
	}
	job := r.job(p.ID, s, q)
	job.Evidence, job.Recovery = evidence, cmp.Or(recovery, job.Recovery)
	p.Jobs = append(p.Jobs, job)
}

func (r Resume) job(planID string, s s3queue.Survey, q s3queue.Queue) plan.Job {
	job := newJob(planID, plan.KindResume, q)
	job.Tables, job.Rule, job.Vouched, job.Pause = tablesOf(s, q), &plan.Rule{Code: resumeCode}, r.Vouched, q.Pause
	if job.Pause == nil {
		job.Pause = &s3queue.Pause{}
	}
	if job.Pause.MayLackReads {
		job.Recovery = &plan.Recovery{Queue: job.Name(), Unknown: r.Unknown}
	}
	return job
}
