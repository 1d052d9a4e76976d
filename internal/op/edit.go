package op

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// This file has what the operations share whose recipe is a protocol.Edit.

// Picker is an operation whose recipe is a protocol.Edit of some nodes.
type Picker interface {
	// Pick finds the nodes in the tree as it is now, and visits each. They go into the backup that the Edit writes
	// from.
	Pick(context.Context, *Picking) error
}

// Picking is what a run gives to a Picker.
type Picking struct {
	Servers *survey.Cluster
	// Tree reads the job's tree, and Queue is the run's last observation of it.
	Tree  tree.Queue
	Queue s3queue.Queue
	Visit tree.Visit
	// Stopping says that the run has set out to stop the queue.
	Stopping bool
	// Ghosts are the registry's entries that protocol.RemoveGhosts means.
	Ghosts []s3queue.Registration
	// Sources lists the queue's objects, also while its tables are detached.
	Sources func() ([]bucket.Source, error)
	// Objects is the first of the Sources.
	Objects func() (survey.Objects, error)
	// Note and Evidence each write a line of the journal.
	Note, Evidence func(string)
	// Selected is set by a Picker whose Write moves watermarks, to those moves.
	Selected tree.Matches
}

// editor is an operation that embeds liveEdit or stoppedEdit, and adds what those cannot know.
type editor interface {
	Operation
	Picker
	// Hazard looks for whatever would make the edit unsafe. The edit goes on only if that is Absent, so the safe
	// answer is s3queue.RuledOut with the evidence. What must be judged of each node is judged in Pick.
	Hazard(plan.State) s3queue.Observation
}

// edit is what every such operation embeds, through liveEdit or stoppedEdit.
type edit struct{ plan.Job }

// hasItsParts demands that the job has none of the optional parts, since an edit needs only its Rule.
func (e edit) hasItsParts() bool { return partsOf(e.Job) == parts{} }

func (edit) LargestListing(st plan.State) int64 { return int64(st.Source.LargestDir) }

// Describe has the words for an operation that deletes nodes. liveEdit and stoppedEdit add a Summary.
func (e edit) Describe() Description {
	return Description{Label: string(e.Rule.Code), Result: func(nodes int64, _ plan.Stage) string {
		if nodes == 0 {
			return ""
		}
		return fmt.Sprintf("%s removed from Keeper (%s)", text.Count(nodes, "stale znode"), e.Rule.Code)
	}}
}

// hasFinding is the IsNeeded of an operation that removes the cause of the finding with its own code.
func (e edit) hasFinding(st plan.State) bool {
	q := st.Source
	return !q.IsSkeleton() && (e.HoldOn(q).Binding() ||
		(!q.InMaintenance() && finding(st.Survey.Examine(q, e.Rule.Criteria), e.Rule.Code) != nil))
}

// isMoreThanSkeleton reports whether the tree is more than a skeleton. It is the IsNeeded of an operation whose work no
// finding shows, so that only the journal can say that the job is done.
func isMoreThanSkeleton(st plan.State) bool { return !st.Source.IsSkeleton() }

const onlyMigrationsRollBack = "only a migration or an alter can be rolled back"

// refuseRollbackOnceRun lets a rollback start a stopped queue or let go of a tree, but it cannot put nodes back.
// So it refuses if there is a sign that the job has done its work.
func (e edit) refuseRollbackOnceRun(st plan.State, isNeeded bool) error {
	remedy := text.Hintf("What it removed is backed up in the .run directory beside the plan that was applied; see %s",
		text.Keepermig("plan restore --help"))
	switch {
	case st.KnownFinished:
		return fault.Refuse(remedy, "the work on %s is finished, and %s", e.Name(), onlyMigrationsRollBack)
	case isNeeded || (e.HoldOn(st.Source).Binding() && !st.Source.IsSkeleton()):
		return nil
	}
	return fault.Refuse(remedy, "what this plan removes from %s is no longer there, and %s", e.Name(),
		onlyMigrationsRollBack)
}

// liveEdit is embedded by an operation that deletes nodes while the queue runs.
type liveEdit struct{ edit }

// registerLive tells Decode of such an operation, whose jobs have that code in their Rule.
func registerLive(code s3queue.Code, decode func(liveEdit) editor) {
	register(plan.KindClean, code, func(j plan.Job) Operation { return decode(liveEdit{edit{j}}) })
}

func (liveEdit) Steps() []plan.Step {
	return slices.Concat(plan.Prepare.Running(plan.StepCheck), plan.Prune.Running(plan.StepBackUp, plan.StepRemove))
}

func (e liveEdit) Describe() Description {
	d := e.edit.Describe()
	d.Summary = fmt.Sprintf("Remove %s from %s, which frees %s.", e.Rule.Code, where(e.Source), sizeOf(e.Job))
	return d
}

// Check holds while the tree's metadata is unchanged, and the operation sees no hazard.
func (e liveEdit) Check(st plan.State) error {
	c := e.At(st)
	return c.MayGoOn(func() error { return c.HasPlannedMetadata(st.Source) }, func() error { return hasNoHazard(c) })
}

func hasNoHazard(c plan.Checker) error {
	if hazard := hazardOf(c.Job, c.State); hazard.Presence != s3queue.Absent {
		return c.StalePlan("on %s, %s", c.Source, hazard.Why)
	}
	return nil
}

func (e liveEdit) CheckRollback(st plan.State) error {
	return e.refuseRollbackOnceRun(st, e.hasFinding(st))
}

func (e liveEdit) Recipe() protocol.Recipe { return e.recipe(protocol.DeleteNodes) }

func (e liveEdit) recipe(write *protocol.Write) protocol.Edit {
	return protocol.Edit{
		Write: write, IsNeeded: e.hasFinding,
		Hazard: func(st plan.State) s3queue.Observation { return hazardOf(e.Job, st) },
	}
}

// stoppedEdit is embedded by an operation that deletes or writes nodes while the queue is detached.
type stoppedEdit struct{ edit }

// registerStopped tells Decode of such an operation, whose jobs have that code in their Rule.
func registerStopped(code s3queue.Code, decode func(stoppedEdit) editor) {
	register(plan.KindStoppedEdit, code, func(j plan.Job) Operation { return decode(stoppedEdit{edit{j}}) })
}

func (e stoppedEdit) Steps() []plan.Step {
	return slices.Concat(plan.Prepare.Running(plan.StepCheck), e.StopSteps(false),
		plan.Cutover.Stopped(plan.StepBackUp, plan.StepRemove, plan.StepResume))
}

func (e stoppedEdit) Describe() Description {
	d := e.edit.Describe()
	d.Summary = fmt.Sprintf("Remove %s (%s) of %s from Keeper at %s, with the queue stopped for seconds on %s.",
		e.Rule.Code, sizeOf(e.Job), e.Name(), where(e.Source), hostsOf(e.Job))
	return d
}

// Check also demands that a DETACH empties the server's cache of files, without which no file is read again.
// An operation that has no file read again overrides it, and calls checkStop alone.
func (e stoppedEdit) Check(st plan.State) error {
	return e.checkStop(st, func() error {
		return e.At(st).DetachEmptiesCache("Instead, "+s3queue.ReadAgainByHand, "The table would remember the "+
			"files, and never read them again")
	})
}

// checkStop refuses unless every table on the tree can be stopped and started again, and an operation's own checks
// hold.
func (e stoppedEdit) checkStop(st plan.State, own ...func() error) error {
	c := e.At(st)
	return c.MayGoOn(c.IsUnchanged, c.CanAttachAgain, func() error { return plan.First(own...) }, c.SurvivesStop,
		c.SourceIsOpen, c.OwnersAreKnown, c.StaysOnItsTrees, c.IsPermitted, func() error { return hasNoHazard(c) })
}

func (e stoppedEdit) CheckRollback(st plan.State) error {
	return e.refuseRollbackOnceRun(st, isMoreThanSkeleton(st))
}

func (e stoppedEdit) Recipe() protocol.Recipe { return e.recipe(protocol.DeleteNodes) }

func (e stoppedEdit) recipe(write *protocol.Write) protocol.Edit {
	return protocol.Edit{
		Stop: true, Write: write, IsNeeded: isMoreThanSkeleton,
		Hazard: func(st plan.State) s3queue.Observation { return hazardOf(e.Job, st) },
	}
}

func hazardOf(job plan.Job, st plan.State) s3queue.Observation {
	return Decode(job).(editor).Hazard(st)
}

// newStoppedEdit returns a job that stops every table of a tree, with the evidence that its Hazard gives.
func newStoppedEdit(planID string, s s3queue.Survey, q s3queue.Queue, rule plan.Rule, size s3queue.Usage) plan.Job {
	job := newJob(planID, plan.KindStoppedEdit, q)
	job.Tables, job.Rule, job.Size = tablesOf(s, q), &rule, size
	job.Evidence = hazardOf(job, job.Locate(s)).Why
	return job
}

// otherShards returns a job for each tree that a plan's stopped edits do not name, but whose queue they stop.
// In a Replicated database one DETACH stops the table on every shard.
func otherShards(p plan.Plan, s s3queue.Survey) (jobs []plan.Job) {
	for _, q := range s.Queues {
		stopsIt := func(j plan.Job) bool {
			return j.Kind == plan.KindStoppedEdit && slices.ContainsFunc(q.Tables, j.HasTable)
		}
		first := slices.IndexFunc(p.Jobs, stopsIt)
		if first < 0 ||
			slices.ContainsFunc(p.Jobs, func(j plan.Job) bool { return stopsIt(j) && j.Source == q.Location }) {
			continue
		}
		job, rule := newJob(p.ID, plan.KindStoppedEdit, q), *p.Jobs[first].Rule
		rule.Keys = q.PassedClaims
		if rule.Selection != nil {
			rule.Selection = &plan.Selection{}
		}
		job.Tables, job.Rule = tablesOf(s, q), &rule
		job.Warnings = append([]string{
			"Nothing changes in this tree. Its replicas stop too, because one DETACH reaches every shard.",
		}, warningOfKeys(rule.Keys)...)
		jobs = append(jobs, job)
	}
	return jobs
}

// warningOfKeys is for a job that removes the last record of some files.
func warningOfKeys(keys []string) []string {
	if len(keys) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("This removes the last record of %s that a watermark has passed, "+
		"and that may never have been read: %s", text.Count(len(keys), "file"), strings.Join(keys, ", "))}
}

// checkFileChoice validates the --table and --match of an operation on single files.
func checkFileChoice(queues choice.Choice, match string) error {
	if len(queues.Tables) == 0 {
		return fault.BadInput("a plan for files needs a --table DATABASE.TABLE")
	}
	_, err := tree.Matcher(match)
	return err
}
