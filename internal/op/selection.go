package op

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/keyset"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/planning/vet"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// This file has what replay and skip share. Both choose files by a glob, and then change what the tree says of them:
// in an unordered queue by a node for each file, and in an ordered queue by moving its watermarks.

// selection is embedded by replay and skip.
type selection struct{ stoppedEdit }

func (s selection) hasItsParts() bool { return partsOf(s.Job) == parts{selection: true} }

// steps has the files found while the queue runs. Those of an ordered queue must be found again once it has stopped.
// write is the step that changes an unordered queue's nodes.
func (s selection) steps(write plan.StepName) []plan.Step {
	running, stopped := plan.StepBackUp, []plan.StepName{write, plan.StepResume}
	if s.Mode == s3queue.Ordered {
		running, stopped = plan.StepRehearse, []plan.StepName{plan.StepBackUp, plan.StepWrite, plan.StepResume}
	}
	return slices.Concat(plan.Prepare.Running(plan.StepCheck), plan.Cutover.Running(running), s.StopSteps(false),
		plan.Cutover.Stopped(stopped...))
}

// recipeWith takes the Write for an unordered queue.
func (s selection) recipeWith(write *protocol.Write, wanted tree.FileFilter) protocol.Edit {
	if s.Mode == s3queue.Ordered {
		write = protocol.ShiftWatermarks
	}
	recipe := s.recipe(write)
	recipe.ListsBucket = wanted.NeedsListing(s.Mode)
	return recipe
}

func (selection) Hazard(plan.State) s3queue.Observation {
	return s3queue.RuledOut("the plan leaves out any file that has arrived or been read again since it was made; " +
		"every table on the tree is stopped first, and attached again afterwards")
}

func (s selection) CheckRollback(st plan.State) error {
	if st.KnownFinished {
		return fault.Refuse("A skip and a replay undo each other, but take back no row that has arrived",
			"the %s of %s is finished, and %s", s.Rule.Code, s.Name(), onlyMigrationsRollBack)
	}
	return s.stoppedEdit.CheckRollback(st)
}

func (s selection) refuseRestore(file string) error {
	return fault.Refuse(keepAsRecord+"; plan skip and plan replay undo each other",
		"%s names the files of a %s", file, s.Rule.Code)
}

// describe takes the start of the summary, with a verb for the files and one for the queue, and the last words.
func (s selection) describe(action, done string) Description {
	chosen := s.Rule.Selection
	d := Description{
		Label: string(s.Rule.Code),
		Summary: fmt.Sprintf(action+", with the queue stopped for seconds on %s",
			text.Count(chosen.Files, "file"), s.Name(), hostsOf(s.Job)),
		AfterRollback: "is running. An earlier run may have applied some or all of this plan. The command why shows " +
			"the state of each file.",
	}
	if !chosen.Before.IsZero() {
		d.Summary += ". They are from before " + text.Time(chosen.Before)
	}
	if chosen.Files > 0 {
		d.Summary += ": " + s3queue.Keys{Count: chosen.Files, Examples: chosen.Examples}.String()
	}
	d.Summary += "."
	d.Result = func(files int64, stage plan.Stage) string {
		switch {
		case stage != plan.Finished:
			return ""
		case files < chosen.Files:
			return fmt.Sprintf("%s of %s were left to %s; the others have been dealt with or are gone",
				text.Number(files), text.Count(chosen.Files, "file"), s.Rule.Code)
		}
		return text.Count(files, "file") + " " + done
	}
	return d
}

// pick finds the files anew, and takes none that the plan has not counted. check may refuse what was found.
func (s selection) pick(ctx context.Context, p *Picking, wanted tree.FileFilter, check func(tree.Matches) error) error {
	planned := s.Rule.Selection
	if planned.Files == 0 {
		return nil
	}
	var source bucket.Source
	if wanted.NeedsListing(s.Mode) {
		sources, err := p.Sources()
		if err != nil {
			return err
		}
		source = sources[0]
	}
	wanted.PlanID, wanted.Glob, wanted.UpToZxid = s.PlanID, s.Rule.Match, s.Rule.UpToZxid
	wanted.Before, wanted.Adjustments, wanted.Newest = planned.Before, planned.Adjustments, planned.Newest
	if len(planned.Objects) > 0 {
		wanted.Objects = keyset.Read(planned.Objects)
	}
	found, err := p.Tree.Select(ctx, wanted, source, p.Visit)
	if err == nil {
		err = NoMoreThanPlanned(s.Job, found.Keys.Count)
	}
	if err != nil {
		return err
	}
	p.Selected = found
	p.Note(fmt.Sprintf("the %s means %s of the %s that were planned", s.Rule.Code,
		text.Count(found.Keys.Count, "file"), text.Number(planned.Files)))
	return check(found)
}

// NoMoreThanPlanned returns a refusal if the job's rule now means more files than its plan has counted.
func NoMoreThanPlanned(j plan.Job, files int64) error {
	if planned := j.Rule.Selection.Files; files > planned {
		return fault.Refuse("Make a new plan", "the plan is stale: it counts %s of %s, and would now take %s",
			text.Count(planned, "file"), j.Name(), text.Number(files))
	}
	return nil
}

// Chosen is the files of one tree that a replay or a skip means.
type Chosen struct {
	Tree s3queue.Location
	plan.Selection
	s3queue.Usage
	// UpToZxid is the newest of the files' nodes, if they have any.
	UpToZxid int64
	// Watermarks counts those that would move.
	Watermarks int
	// Gone names some of the files whose objects were looked for and are not there.
	Gone []string
	// Receivers are the tables that the files' rows go to, down every chain of views.
	Receivers []string
}

// selector is the Request of a replay or a skip.
type selector interface {
	// examine may add to what was chosen on a tree, or refuse it.
	examine(context.Context, *survey.Cluster, s3queue.Queue, tree.Matches, *Chosen) error
	From(s3queue.Survey, []Chosen) (plan.Plan, error)
}

func planSelection(
	ctx context.Context, c *survey.Cluster, queues choice.Choice, wanted tree.FileFilter, request selector,
) (plan.Plan, error) {
	s, err := surveyQueues(ctx, c, survey.Scope{Choice: queues})
	if err == nil {
		err = vet.Listings(ctx, c, &s, func(q s3queue.Queue) bool { return wanted.NeedsListing(q.Mode) })
	}
	if err != nil {
		return plan.Plan{}, err
	}
	// The nodes that planning makes up are only measured, so any id of the right length will do.
	wanted.PlanID = uuid.NewString()
	all, refusals, err := readEach(s.Queues, func(q s3queue.Queue) (Chosen, error) {
		found, err := findFiles(ctx, c, q, wanted)
		chosen := Chosen{
			Tree: q.Location, Usage: found.Usage, UpToZxid: found.UpToZxid, Watermarks: len(found.Moves),
			Selection: plan.Selection{
				Before: wanted.Before, Objects: found.Objects.Bytes(), Adjustments: found.Adjustments,
				Files: found.Keys.Count, Examples: found.Keys.Examples,
			},
		}
		if err == nil && chosen.Files > 0 {
			err = request.examine(ctx, c, q, found, &chosen)
		}
		return chosen, err
	})
	if err != nil {
		return plan.Plan{}, err
	}
	if len(refusals.Refused) > 0 && !slices.ContainsFunc(all, func(c Chosen) bool { return c.Files > 0 }) {
		return plan.Plan{}, refusals.Err()
	}
	p, err := planWithVetting(ctx, c, &s, func() (plan.Plan, error) { return request.From(s, all) })
	return p, withEarlierRefusals(p, err, refusals.Refused)
}

func findFiles(ctx context.Context, c *survey.Cluster, q s3queue.Queue, wanted tree.FileFilter) (tree.Matches, error) {
	lists := wanted.NeedsListing(q.Mode)
	if err := selectable(q, lists); err != nil {
		return tree.Matches{}, err
	}
	t, err := c.Tree(ctx, q)
	var source bucket.Source
	if err == nil && lists {
		source, err = c.Objects(ctx, q.Tables[0], q.Metadata.Format)
	}
	if err != nil {
		return tree.Matches{}, err
	}
	return t.Select(ctx, wanted, source, func(keeper.Node) error { return nil })
}

// selectable returns a refusal unless a tree's files can be chosen for a replay or a skip, by a listing if that is
// needed.
func selectable(q s3queue.Queue, lists bool) error {
	if err := (plan.Job{}).At(plan.State{Source: q}).TreesAreReadable(); err != nil {
		return err
	}
	if q.Mode == s3queue.Exclusive {
		return fault.Refuse("Leave this queue out", "%s is in exclusive mode, which keeps its progress in memory",
			q.Location)
	}
	if q.Mode == s3queue.Ordered && len(q.Tables) > 0 && q.Tables[0].ListsUnsorted {
		return fault.Refuse("Load the rows with INSERT ... SELECT instead", "%s", s3queue.UnsortedListing)
	}
	if !lists {
		return nil
	}
	return cmp.Or(plan.Permitted(q.Tables[:1]), sameObjects(q))
}

// selectionPlan has a job for each tree on which files were chosen. complete fills in the operation's own parts of
// each, or refuses it. noFile is the error if no tree has any, for a queue's name as the shell must get it.
func selectionPlan(
	s s3queue.Survey, rule plan.Rule, chosen []Chosen, complete func(*plan.Job, Chosen) error,
	noFile func(string) error,
) (plan.Plan, error) {
	const mostNamed = 2_000_000 // so many fit into a plan file
	p, table, named := plan.New(s.Taken), "*", int64(0)
	for _, c := range chosen {
		q := s.Queue(c.Tree)
		if len(q.Tables) > 0 {
			table = q.Tables[0].FullName()
		}
		if c.Files == 0 {
			p.Notes = append(p.Notes, text.Hintf("No file of %s matches.", q.Location))
			continue
		}
		rule.UpToZxid, rule.Selection = c.UpToZxid, &c.Selection
		job := newStoppedEdit(p.ID, s, q, rule, c.Usage)
		if err := complete(&job, c); err != nil {
			return plan.Plan{}, err
		}
		if q.Mode == s3queue.Ordered {
			job.Warnings = append(job.Warnings,
				"It moves "+text.Count(c.Watermarks, "watermark")+". The bucket is listed "+
					"again while the queue is stopped, and if other files would then go along, nothing is changed.")
		}
		p.Jobs = append(p.Jobs, job)
		if len(c.Objects) > 0 {
			named += c.Files
		}
	}
	switch {
	case named > mostNamed:
		return plan.Plan{}, fault.BadInput("that means %s, and one plan can name %s; choose fewer at a time",
			text.Count(named, "object"), text.Number(mostNamed))
	case len(p.Jobs) == 0:
		return plan.Plan{}, noFile(text.Shell(table))
	}
	return checkAndSeal(p, s)
}

const howGlobsMatch = "a glob is matched against the whole key, without the bucket's name, " +
	"and =KEY means one key as it is"
