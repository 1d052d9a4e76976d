package op

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/keyset"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/diagnosis/verify"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/planning/repair"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// repairRows inserts the rows that a queue's targets lack, through the views' own queries.
type repairRows struct{ plan.Job }

const repairCode s3queue.Code = "repair"

func init() {
	register(plan.KindRepair, repairCode, func(j plan.Job) Operation { return repairRows{j} })
}

func (r repairRows) hasItsParts() bool {
	return partsOf(r.Job) == parts{repair: true} && len(r.Tables) > 0
}

func (repairRows) Steps() []plan.Step {
	return slices.Concat(plan.Prepare.Running(plan.StepCheck),
		plan.Prune.Running(plan.StepCompare, plan.StepInsert, plan.StepConfirm))
}

func (r repairRows) Describe() Description {
	planned := r.Repair
	d := Description{
		Label: string(repairCode),
		Summary: fmt.Sprintf("Insert %s of %s (%s) into %s, while %s goes on reading.",
			text.Count(planned.Rows, "missing row"),
			text.Count(planned.Files, "file"), s3queue.Keys{Count: planned.Files, Examples: planned.Examples},
			strings.Join(planned.Tables, ", "), r.Name()),
		Result: func(inserted int64, stage plan.Stage) string {
			if stage != plan.Finished {
				return ""
			}
			return text.Count(inserted, "row") + " inserted, and every row of the plan's files is seen in its target"
		},
	}
	if planned.Files == 0 {
		d.Summary = fmt.Sprintf("Note that %s of %s under a watermark have all their rows, and so are not lost.",
			text.Count(planned.Loaded, "file"), r.Name())
	}
	return d
}

func (repairRows) LargestListing(st plan.State) int64 { return int64(st.Source.LargestDir) }

// Check demands every replica, since any of them may hold rows of a target.
func (r repairRows) Check(st plan.State) error {
	c := r.At(st)
	return c.MayGoOn(c.IsUnchanged, c.SourceIsOpen, c.OwnersAreKnown)
}

func (r repairRows) CheckRollback(plan.State) error {
	return fault.Refuse(text.Hintf("To see what the targets hold: %s",
		text.Keepermig("verify --table "+text.Shell(r.Name()))),
		"a repair cannot be rolled back, since keepermig never deletes rows")
}

func (repairRows) Recipe() protocol.Recipe {
	return protocol.Edit{Write: protocol.InsertRows, IsNeeded: func(plan.State) bool { return true }}
}

// LookForRepair compares a job's files with their targets again. unmended is set if some of the job's holes can neither
// be filled nor be seen to be full.
func LookForRepair(ctx context.Context, c *survey.Cluster, job plan.Job) (found verify.Repairs, unmended, err error) {
	planned, holes := job.Repair, keyset.Read(job.Repair.Holes)
	report, err := verify.Run(ctx, c, verify.Request{
		Queues: choice.Choice{Tables: []string{job.Name()}}, Tree: job.Source, View: planned.View,
		Files: verify.Files{Versions: keyset.Read(planned.Objects)}, Unlimited: true, Backfills: planned.ViewIsNew,
		Limits:    clickhouse.Limits{Threads: planned.Threads, Memory: planned.Memory},
		Repairing: &verify.Repairing{Holes: holes, ViewIsNew: planned.ViewIsNew},
	})
	const anew = "Make a new plan"
	switch {
	case err != nil:
		return found, nil, err
	case len(report.Queues) != 1:
		return found, nil, fault.Refuse(anew, "the plan is stale: %s is no longer on %s", job.Name(), job.Source)
	}
	found = report.Queues[0].Repairs
	if repair.Definition(found.Targets) != planned.Definition {
		return found, nil, fault.Refuse(anew, "the plan is stale: a view of %s or its target has changed", job.Name())
	}
	if left := planned.HoleCount - found.Seen; left > 0 {
		why := "an object has been overwritten or removed since the plan was made"
		if len(report.Files) > 0 {
			why = fmt.Sprintf("%s is %s now: %s", report.Files[0].Key, report.Files[0].State, report.Files[0].Cause)
		}
		unmended = fault.Refuse("If that will pass, run this again. Otherwise make a new plan",
			"the rows of %s can be neither seen nor inserted; %s", text.Count(left, "file"), why)
	}
	return found, unmended, repair.Vet(found, planned.Downstream)
}

// Repair asks for the missing rows of some files to be inserted. With a View it also backfills that view.
type Repair struct {
	verify.Request
	Downstream plan.Downstream
}

func (r Repair) validate() (survey.Need, error) {
	return survey.NeedBoth, checkFileChoice(r.Queues, r.Files.Match)
}

func (r Repair) plan(ctx context.Context, c *survey.Cluster) (plan.Plan, error) {
	// This refuses a replica that is down before any object is read.
	s, err := surveyQueues(ctx, c, survey.Scope{Choice: r.Queues})
	if err != nil {
		return plan.Plan{}, err
	}
	r.Backfills = r.View != ""
	report, err := verify.Run(ctx, c, r.Request)
	if err != nil {
		return plan.Plan{}, err
	}
	p := plan.New(s.Taken)
	var refusals plan.Refusals
	for _, checked := range report.Queues {
		leftOut := leftOutOf(report, checked)
		job, err := r.job(ctx, p.ID, s, checked)
		if err == nil && job.Repair.Files+job.Repair.Loaded == 0 {
			err = nothingToRepair(checked, leftOut)
		} else if err == nil {
			p.Jobs = append(p.Jobs, job)
		}
		if err := refusals.Keep([]string{checked.Table}, err); err != nil {
			return plan.Plan{}, err
		}
		p.Notes = append(append(p.Notes, text.Plain(checked.Summary()+".")), leftOut...)
	}
	return r.From(s, p, refusals.Refused...)
}

// From checks and seals a plan of jobs from NewRepairJob.
func (Repair) From(s s3queue.Survey, p plan.Plan, refused ...plan.Refused) (plan.Plan, error) {
	return checkAndSeal(p, s, refused...)
}

// NewRepairJob returns the job that inserts some rows of the queue on a tree.
func NewRepairJob(planID string, s s3queue.Survey, at s3queue.Location, rows *plan.Repair) plan.Job {
	job := newJob(planID, plan.KindRepair, s.Queue(at))
	job.Tables, job.Rule, job.Repair = tablesOf(s, s.Queue(at)), &plan.Rule{Code: repairCode}, rows
	return job
}

// nothingToRepair refuses if rows are or may be missing, so that an empty plan always means that none is.
func nothingToRepair(q verify.Queue, leftOut []text.Hint) error {
	switch {
	case q.Checked == 0 && q.HasReadFiles:
		return fault.BadInput("no file of %s was chosen; without --since, --match or --keys-from only the last "+
			"%s count",
			q.Table, text.Duration(verify.DefaultWindow))
	case q.States[verify.Missing]+q.States[verify.Partial]+q.States[verify.Unknown] == 0:
		return nil
	}
	return fault.Refuse(text.Hintf("For every file, see %s", text.Keepermig("verify --table "+text.Shell(q.Table))),
		"no row of %s may be inserted. %s", q.Table,
		leftOut[0].Edited(func(s string) string { return strings.TrimSuffix(s, ".") }))
}

// leftOutOf has a note for each state of the files that need something other than a repair.
func leftOutOf(report verify.Report, q verify.Queue) (notes []text.Hint) {
	for _, state := range slices.Backward(verify.States()) {
		files := slices.DeleteFunc(slices.Clone(report.Files), func(f verify.File) bool {
			return f.Table != q.Table || f.State != state || state.Passes() || f.CanBeRepaired
		})
		if len(files) == 0 {
			continue
		}
		note := text.Hintf("Left out: %s in the state %s, such as %s: %s.", text.Count(len(files), "file"), state,
			files[0].Key, files[0].Cause)
		if !files[0].Remedy.IsZero() {
			note = text.Hintf("%s Next: %s", note, files[0].Remedy)
		}
		notes = append(notes, note)
	}
	return notes
}

func (r Repair) job(ctx context.Context, planID string, s s3queue.Survey, checked verify.Queue) (plan.Job, error) {
	found := checked.Repairs
	job := NewRepairJob(planID, s, checked.Location, r.recordOf(found))
	if len(job.Tables) == 0 {
		return job, fault.Refuse("Attach it, then run this again", "%s is detached", checked.Table)
	}
	if err := repair.Vet(found, r.Downstream); err != nil {
		return job, err
	}
	job.Evidence = "each view's query was run over the objects, its target lacks these rows, and nothing else " +
		"explains that"
	for _, holes := range found.Holes {
		if t := holes.Method.Target; len(t.LeftOut) > 0 {
			job.Warnings = append(job.Warnings, fmt.Sprintf(
				"In %s, %s will get the values that the view gives now, which may not be those of the first read.",
				t.Name, text.Some(t.LeftOut, 5)))
		}
	}
	job.Warnings = slices.Compact(job.Warnings)
	round, err := repair.NewRound(ctx, found, planID, r.Downstream)
	if err == nil {
		job.Repair.Statements, err = firstStatements(ctx, round)
	}
	return job, err
}

func (r Repair) recordOf(found verify.Repairs) *plan.Repair {
	record := &plan.Repair{
		View: r.View, ViewIsNew: found.ViewIsNew, Downstream: r.Downstream,
		Definition: repair.Definition(found.Targets),
		Loaded:     int64(len(found.Loaded)), Threads: r.Limits.Threads, Memory: r.Limits.Memory,
	}
	var objects, holeIDs keyset.Set
	var keys []string
	for _, holes := range found.Holes {
		for _, gap := range holes.Gaps {
			objects.Add(verify.Version(gap.Object))
			holeIDs.Add(verify.HoleID(holes.Route, gap.Key))
			keys = append(keys, gap.Key)
			record.HoleCount, record.Rows = record.HoleCount+1, record.Rows+gap.Rows
		}
		record.Tables = slices.Compact(append(record.Tables, holes.Method.Name))
	}
	for _, twin := range found.Twins {
		objects.Add(verify.Version(twin))
	}
	for _, file := range found.Loaded {
		objects.Add(verify.Version(file.Object))
	}
	var files s3queue.Keys
	for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		files.Add(key)
	}
	record.Objects, record.Holes, record.Files, record.Examples = objects.Bytes(), holeIDs.Bytes(), files.Count,
		files.Examples
	return record
}

// firstStatements gives a dry run something to show.
func firstStatements(ctx context.Context, round repair.Round) (shown []string, err error) {
	const most = 8
	for _, stage := range round.Stages {
		script, err := stage(ctx)
		if err != nil {
			return nil, err
		}
		for _, statement := range script.Statements[:min(len(script.Statements), most-len(shown))] {
			shown = append(shown, statement.Shown)
		}
	}
	return shown, nil
}
