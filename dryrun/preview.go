package dryrun

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/layout"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/planning/overview"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// preview is the dry run of one job.
type preview struct {
	Options
	job       plan.Job
	st        plan.State
	ensembles map[string]Ensemble
	steps     []step
	// later is the refusal that a phase beyond this run would meet.
	later error
}

// step holds the consecutive actions that belong to one step of the plan.
type step struct {
	name    plan.StepName
	phase   plan.Phase
	actions []protocol.Action
	// second says that it is part of an altered queue's second cutover.
	second bool
}

// foresee asks the protocol what a run would do for the shards of one queue, which go through their steps together. It
// returns the refusal that the run would meet, if any.
func foresee(shards []*preview, finished bool) error {
	var jobs []plan.Job
	for _, v := range shards {
		jobs = append(jobs, v.job)
	}
	actions, stop := protocol.Foresee(jobs, op.ForProtocol, shards[0].st.Survey, finished, shards[0].Rollback)
	for i, v := range shards {
		if err := v.take(i, actions, stop, finished); err != nil {
			return err
		}
	}
	return nil
}

// take keeps one shard's part of what was foreseen.
func (v *preview) take(shard int, actions []protocol.Foreseen, err error, finished bool) error {
	for _, a := range actions {
		last := len(v.steps) - 1
		switch {
		case a.Step == "" || a.Shard != shard:
		case last >= 0 && v.steps[last].name == a.Step && v.steps[last].phase == a.Phase &&
			v.steps[last].second == a.Second:
			v.steps[last].actions = append(v.steps[last].actions, a.Action)
		default:
			v.steps = append(v.steps, step{a.Step, a.Phase, []protocol.Action{a.Action}, a.Second})
		}
	}
	if stop, is := errors.AsType[*protocol.Stop](err); is && v.isLater(stop.Phase) {
		v.later, err = stop.Err, nil
	}
	if finished {
		v.st.Stage = plan.Finished
	}
	if err != nil && len(actions) > 0 && actions[0].Resumes {
		err = fmt.Errorf("%w (a run would first end the cutover that is under way, so that ingestion runs)", err)
	}
	if err != nil || v.Rollback || len(v.steps) == 0 {
		return err
	}
	return plan.WithinListing(v.st.Source, v.ensembles[v.job.Source.Keeper].MaxListing)
}

func (v *preview) isLater(phase plan.Phase) bool {
	return !v.Rollback && phase != "" && v.Through != "" && !phase.Within(v.Through)
}

// leaving is the tree that the queue is on, or was on before the cutover that is under way.
func (v *preview) leaving() s3queue.Queue {
	if v.Rollback && (v.st.Stage.Committed() || v.st.Stage == plan.Returned) {
		return v.st.Target
	}
	return v.st.Source
}

var phaseTitles = map[plan.Phase]string{
	plan.Prepare: "ingestion keeps running, and rollback undoes all of it",
	plan.Cutover: "ingestion stops, as a rule for seconds; after a failure the cutover is undone or finished",
	plan.Prune:   "ingestion keeps running, but rollback is no longer possible",
}

func (v *preview) write(page *layout.Page, number, count int) {
	page.Blank()
	page.Paragraph(fmt.Sprintf("[%d/%d] ", number, count), op.Decode(v.job).Describe().Summary)
	page.Paragraph("  Now: ", fmt.Sprintf("%s. The tree has %s and %s of payload.",
		v.job.Overall(v.st.Stage), text.Count(v.st.Source.Znodes, "znode"), text.Bytes(v.st.Source.Bytes)))
	if len(v.steps) == 0 && v.later == nil {
		page.Paragraph("  ", v.nothingToDo())
		return
	}
	if !v.Rollback {
		overview.Alteration(page, v.job)
	}
	if evidence := v.evidence(); evidence != "" {
		page.Paragraph("  Evidence: ", evidence)
	}
	for _, warning := range op.WarningsAt(v.job, v.st) {
		page.Paragraph("  Warning: ", warning)
	}
	v.writeDone(page)
	var phase plan.Phase
	second := false
	for _, s := range v.steps {
		if (s.phase != phase || s.second != second) && v.job.Migrates() {
			phase, second = s.phase, s.second
			title := phaseTitles[phase]
			if second {
				title = "the second cutover, back to the queue's own path; " +
					"ingestion stops again, within --window and --max-pause"
			}
			page.Blank()
			page.Paragraph("  "+strings.ToUpper(string(phase))+": ", title)
			if v.isLater(phase) {
				page.Paragraph("  ", "(not part of this run; it needs --through "+string(phase)+")")
			}
		}
		v.writeStep(page, s)
	}
	if v.later != nil {
		page.Blank()
		page.Hint("  Warning: ", v.laterRefusal())
	}
	page.Blank()
	page.Paragraph("  This run: ", v.forecast(v.costOfRun()))
}

func (v *preview) laterRefusal() text.Hint {
	if v.later == nil {
		return text.Hint{}
	}
	return text.Hintf("A later phase would be refused: %v", v.later)
}

// evidence returns the reason why the job is safe. If only a listing of the bucket could check that reason again, it
// returns the evidence that was recorded in the plan.
func (v *preview) evidence() string {
	for _, s := range v.steps {
		for _, a := range s.actions {
			if a.Evidence != "" {
				return a.Evidence + "."
			}
		}
	}
	if v.job.Evidence == "" || v.Rollback {
		return ""
	}
	return v.job.Evidence + ". That was when the plan was made; apply looks again."
}

func (v *preview) nothingToDo() string {
	if v.Rollback {
		return "There is nothing to roll back."
	}
	return "There is nothing to do."
}

// writeDone lists the plan's first steps, as far as the cluster shows them to be done.
func (v *preview) writeDone(page *layout.Page) {
	for i, planned := range v.job.Steps {
		if v.Rollback || v.job.IsSecondCutover() || !v.job.Done(v.st, planned) {
			return
		}
		if !slices.ContainsFunc(v.steps, func(s step) bool { return s.name == planned.Name }) {
			fmt.Fprintf(page, "  %2d. %s (done)\n", i+1, planned.Name)
		}
	}
}

func (v *preview) writeStep(page *layout.Page, s step) {
	const indent = "      "
	number, mark := "  -", ""
	at := slices.IndexFunc(v.job.Steps, func(planned plan.Step) bool { return planned.Name == s.name })
	if at >= 0 && !s.second {
		number = fmt.Sprintf("%2d.", at+1)
	}
	if s.name == plan.StepResume || (at >= 0 && v.job.Steps[at].Stops) {
		mark = "  ** ingestion is stopped **"
	}
	page.Paragraph("  "+number+" ", string(s.name)+mark)
	var whys []string
	for _, a := range s.actions {
		if why := a.Why(); !slices.Contains(whys, why) {
			whys = append(whys, why)
		}
	}
	page.Paragraph(indent, strings.Join(whys, " "))
	if c := v.cost(s).String(); c != "" {
		page.Paragraph(indent+"Keeper: ", c)
	}
	for _, script := range s.scripts() {
		page.Paragraph(indent, fmt.Sprintf("On %s (%s)%s:", script.Table.Host, script.Table.Address, script.reach()))
		for _, statement := range script.Statements {
			sql := statement.SQL
			if page.Width > 0 { // a line break no longer shows where it ends
				sql += ";"
			}
			page.Statement(indent+"  ", sql)
		}
	}
}

// script holds the statements of one step that are sent to one table. logged says that a Replicated database's log also
// carries them to the other replicas.
type script struct {
	protocol.Script
	logged bool
}

func (s script) reach() string {
	if s.logged {
		return ", and from the database's log on every other replica"
	}
	return ""
}

// scripts gathers the step's statements by table.
func (s step) scripts() []script {
	var byTable []script
	for _, a := range s.actions {
		for _, sent := range a.Scripts() {
			at := slices.IndexFunc(byTable, func(known script) bool {
				return known.Table == sent.Table && known.logged == a.MovesLog()
			})
			if at < 0 {
				at, byTable = len(byTable), append(byTable, script{protocol.Script{Table: sent.Table}, a.MovesLog()})
			}
			byTable[at].Statements = append(byTable[at].Statements, sent.Statements...)
		}
	}
	return byTable
}
