package op

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// rebuild gives a queue whose tree is gone a new one, with every file that it has read. With a backup it is a restore
// that is brought up to date. It stops the tables that are attached, and leaves detached ones as they are.
type rebuild struct {
	plan.Job
	recordOfReads
}

const rebuildCode s3queue.Code = "rebuild"

func init() {
	for _, kind := range []plan.Kind{plan.KindRebuild, plan.KindRestore} {
		register(kind, rebuildCode, func(j plan.Job) Operation { return rebuild{Job: j} })
	}
}

func (r rebuild) hasItsParts() bool {
	return partsOf(r.Job) == parts{recovery: true, backup: r.Kind == plan.KindRestore} &&
		(len(r.Tables) > 0 || r.Builds())
}

func (r rebuild) Steps() []plan.Step {
	if len(r.Tables) == 0 {
		return restore{}.Steps()
	}
	return recoverySteps(r.Job)
}

func (r rebuild) Describe() Description {
	d := Description{
		Label:   string(r.Kind),
		Summary: fmt.Sprintf("Work out the progress of %s at %s anew", r.Recovery.Queue, where(r.Source)),
		Stages: map[plan.Stage]string{
			plan.Preparing: "has an unfinished tree, and reads nothing until the plan is " +
				"finished", plan.Finished: "has its progress back",
		},
	}
	if r.Backup != nil {
		d.Summary = fmt.Sprintf("Restore %s from %s, and add what %s has read since", where(r.Source), r.Backup.File,
			r.Recovery.Queue)
	}
	d.Summary += ": " + r.Recovery.Summary + "."
	switch {
	case r.Backup != nil && r.Backup.From != nil:
		d.TableSettings = tableSettings(r.Job)
	case len(r.Tables) == 0:
		d.Afterwards = text.Hintf("Now attach %s on each replica.", r.Recovery.Queue)
	case r.Recovery.StaysPaused:
		d.Afterwards = toResume(r.Job)
	}
	return d
}

func (r rebuild) LargestListing(st plan.State) int64 {
	return max(int64(st.Source.LargestDir), r.Size.Nodes)
}

func (r rebuild) Check(st plan.State) error {
	if st.Source.Mode == "" { // the tables must fit the tree that is to come
		st.Source.Metadata, _ = s3queue.ParseMetadata([]byte(r.Metadata))
	}
	c := r.At(st)
	if len(r.Tables) == 0 {
		return c.MayGoOn(func() error { return r.isItsToWrite(c) }, c.OwnersAreKnown)
	}
	const detachFirst = "DETACH it PERMANENTLY on every replica, %sand make a new plan; attach it once that has run"
	return c.MayGoOn(func() error { return r.isItsToWrite(c) }, c.IsUnchanged, c.CanAttachAgain, func() error {
		return c.MayStayFenced(fmt.Sprintf(detachFirst, "restart each server, "), fmt.Sprintf(detachFirst, ""))
	}, c.SurvivesStop, c.OwnersAreKnown, c.StaysOnItsTrees, c.IsPermitted)
}

// isItsToWrite refuses a tree on which a table may be reading.
func (r rebuild) isItsToWrite(c plan.Checker) error {
	q := c.State.Source
	isOwn := r.HoldOn(q).Binding() || (q.Pause != nil && q.Pause.Plan == r.PlanID)
	switch {
	case isOwn, !r.Builds() && q.Paused:
		return nil
	case !r.Builds():
		return c.StalePlan("%s is no longer paused", r.Name())
	case len(q.Around) > 0:
		return fault.Refuse("Move that queue first", "%s lies inside another queue's tree, %s", r.Source, q.Around[0])
	case q.Mode != "":
		return treeIsThere(r.Recovery.Queue, q)
	case q.Children > 1, q.Children == 1 && q.Hold == nil:
		return fault.Refuse(text.Hintf("See %s", text.Keepermig("inspect --path "+text.Shell(r.Source.String()))),
			"%s has no metadata and is not empty, and keepermig never overwrites a tree", r.Source)
	}
	return nil
}

func treeIsThere(queue string, q s3queue.Queue) error {
	return fault.Refuse(text.Hintf("If that is the queue's own tree, nothing is lost, and there is nothing to do. "+
		"But if a restart has made the tree anew, the queue is reading its bucket again. Then pause it at once, "+
		"and then run plan rebuild and plan resume: %s",
		text.Keepermig("plan pause --table "+text.Shell(queue)+" -o pause.json")),
		"%s has a tree at %s, and keepermig never overwrites a live tree", queue, q.Location)
}

func (r rebuild) CheckRollback(st plan.State) error {
	q := st.Source
	hasWritten := slices.Contains(q.AdjustedBy, r.PlanID) || (q.Pause != nil && q.Pause.Plan == r.PlanID)
	if !hasWritten || r.HoldOn(q).Stage == s3queue.HoldRestoring {
		return nil
	}
	return fault.Refuse(text.Hintf("If the queue is still paused, finish the plan with %s, or see %s",
		text.Keepermig("apply PLAN"), text.Keepermig("plan resume --help")),
		"this plan has written to %s, and without that the queue would read its bucket again", r.Source)
}

func (r rebuild) Recipe() protocol.Recipe {
	if len(r.Tables) == 0 {
		return protocol.WriteBack{WholeTree: true, Opens: true}
	}
	return protocol.Edit{
		Stop: true, Write: protocol.RecordReads, ListsBucket: true, IsNeeded: func(plan.State) bool { return true },
		LeavesPause: func(st plan.State) *s3queue.Pause {
			if !r.Recovery.StaysPaused || st.Source.Pause == nil {
				return nil
			}
			pause := *st.Source.Pause
			pause.MayLackReads = false
			return &pause
		},
	}
}

func (r rebuild) Pick(ctx context.Context, p *Picking) error { return pickReads(ctx, r.Job, p) }

// Rebuild asks for the progress of queues to be worked out without a backup. A queue's tree must be gone or paused.
type Rebuild struct {
	Queues choice.Choice
	Recovering
}

// Recovering holds the operator's choices for a rebuild, a restore or the resume of a restored tree.
type Recovering struct {
	Unknown plan.Fate
	Vouched []plan.Vouch
}

func (r Rebuild) validate() (survey.Need, error) {
	if len(r.Queues.Tables) == 0 {
		return 0, fault.BadInput("give the queue to rebuild with --table DB.TABLE")
	}
	return survey.NeedBoth, nil
}

func (r Rebuild) plan(ctx context.Context, c *survey.Cluster) (plan.Plan, error) {
	s, err := ask(ctx, c, nil, "")
	if err != nil {
		return plan.Plan{}, err
	}
	_, queues, err := findQueues(ctx, c, r.Queues)
	if err != nil {
		return plan.Plan{}, err
	}
	var trees []s3queue.Location
	for _, queue := range queues {
		trees = append(trees, queue.Tree.Location)
	}
	if err := cmp.Or(s.Sighted(), c.ReadTrees(ctx, &s, trees, survey.Scope{})); err != nil {
		return plan.Plan{}, err
	}
	p := plan.New(s.Taken)
	var refusals plan.Refusals
	for _, queue := range queues {
		if slices.ContainsFunc(p.Jobs, func(job plan.Job) bool { return job.Source == queue.Tree.Location }) {
			continue
		}
		job, err := r.job(p.ID, s, queue)
		if err == nil {
			job.Recovery, job.Size, err = planRecovery(ctx, c, job, nil)
		}
		if err == nil {
			p.Jobs = append(p.Jobs, job)
		}
		if err := refusals.Keep([]string{queue.Name}, err); err != nil {
			return plan.Plan{}, err
		}
	}
	return sealVetted(ctx, c, s, p, refusals.Refused)
}

// From makes the plan for every tree of a survey, without looking for the files that were read.
func (r Rebuild) From(s s3queue.Survey) (plan.Plan, error) {
	p := plan.New(s.Taken)
	for _, q := range s.Queues {
		job, err := r.job(p.ID, s, lag.Subject{
			Name: q.Tables[0].FullName(), Tree: q, Members: []lag.Member{{Table: q.Tables[0]}},
		})
		if err != nil {
			return plan.Plan{}, err
		}
		p.Jobs = append(p.Jobs, job)
	}
	return checkAndSeal(p, s)
}

func (r Rebuild) job(planID string, s s3queue.Survey, queue lag.Subject) (job plan.Job, err error) {
	q := s.Queue(queue.Tree.Location)
	switch {
	case len(queue.Listers()) == 0:
		return job, fault.Refuse("Let our user run SHOW CREATE TABLE on it",
			"%s is detached, and its statement cannot be had", queue.Name)
	case q.Unread != "":
		return job, refuseUnreadTree(q)
	case q.Mode != "" && (!q.Paused || len(q.Tables) == 0):
		return job, treeIsThere(queue.Name, q)
	}
	job = newJob(planID, plan.KindRebuild, q)
	if q.Mode == "" {
		draft, err := queue.Listers()[0].DraftMetadata()
		if err != nil {
			return job, err
		}
		job.Metadata, job.Mode = string(draft), queue.Listers()[0].Declared.Mode
		job.Warnings = []string{"The lost tree was the only record of which servers have this queue. Make sure that " +
			"every one of them was given: a server that was left out may have read files that will now be read " +
			"again, and may pass over others.",
			"The lost tree was also the only record of skips and replays. Skipped files will now be read, and a " +
				"replay that had not run yet will not run."}
	}
	if job.Mode == s3queue.Exclusive {
		return job, fault.Refuse("Leave this queue out", "%s is in exclusive mode, which keeps its progress in memory",
			queue.Name)
	}
	return r.recovering(job, s, queue.Name, q.Paused), nil
}

// recovering turns a job into one that works out the progress of a queue.
func (r Recovering) recovering(job plan.Job, s s3queue.Survey, queue string, staysPaused bool) plan.Job {
	q := s.Queue(job.Source)
	job.Tables, job.Rule, job.Vouched = tablesOf(s, q), &plan.Rule{Code: rebuildCode}, r.Vouched
	job.Recovery = &plan.Recovery{Queue: queue, TreeIsGone: q.Mode == "", Unknown: r.Unknown, StaysPaused: staysPaused}
	return job
}
