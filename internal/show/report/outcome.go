package report

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/keepermig/keepermig"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/planning/overview"
	"github.com/keepermig/keepermig/internal/run/apply"
)

// Run is a run of apply or rollback that has ended.
type Run struct {
	Target
	Outcome keepermig.Outcome
	// Err is how it ended.
	Err      error
	Rollback bool
	// Through is the phase that it was told to stop after, if it was.
	Through plan.Phase
}

// Culprit is the Target of a command that answers the run's error.
// In a fleet that is the one queue which has caused it.
func (r Run) Culprit() Target {
	if failed, is := errors.AsType[*apply.JobError](r.Err); is && overview.IsFleet(r.jobs()) {
		return r.only(overview.Name(failed.Job))
	}
	return r.Target
}

// knowsStages reports whether the run has learned where every job stands.
func (r Run) knowsStages() bool {
	return !slices.ContainsFunc(r.Outcome, func(o keepermig.JobOutcome) bool { return o.Stage == "" })
}

func (r Run) jobs() (jobs []plan.Job) {
	for _, o := range r.Outcome {
		jobs = append(jobs, o.Job)
	}
	return jobs
}

// Outcome writes what a run did, how long it stopped ingestion, and what to run next.
// For one queue, an error says all that there is to say.
func Outcome(out Screen, r Run) error {
	p := out.page()
	switch ending := apply.EndingOf(r.Err); {
	case overview.IsFleet(r.jobs()):
		p.fleetOutcome(r)
	case ending == apply.Succeeded || (ending == apply.Interrupted && r.knowsStages()):
		p.queueOutcome(r)
	}
	return p.flush()
}

func (p *page) queueOutcome(r Run) {
	labels := overview.Labels(r.jobs())
	for i, o := range r.Outcome {
		name := o.Job.Name()
		if len(o.Job.Tables) > 0 {
			name = labels[i]
		}
		line, about := name+" "+describeStage(o.Job, stageOf(o)), op.Decode(o.Job).Describe()
		switch {
		case r.Rollback && about.AfterRollback != "":
			line = name + " " + about.AfterRollback
		case r.Rollback && !o.Job.Migrates() && o.Paused > 0:
			line = name + " is running again. " + leavesNoTrace
		case r.Rollback && !o.Job.Migrates():
			line = name + " shows no unfinished work of this plan. " + leavesNoTrace
		case !o.Worked && !o.Arrived:
			line += ". Nothing was changed."
		case !o.Worked:
			line += ". There was nothing to do."
		case written(o) != "":
			line += ": " + written(o) + "."
		default:
			line += "."
		}
		line += stopOf(o)
		p.Paragraph("", line)
		for _, backup := range o.Backups {
			p.Paragraph("  Backup: ", backup)
		}
		if o.Stage == plan.Moved && !r.Rollback && i == len(r.Outcome)-1 {
			overview.Afterwards(&p.Page, o.Job)
			if o.Job.HasSecondCutover() {
				p.Paragraph("  ", "Prune takes it back to "+o.Job.Source.String()+
					", and so stops ingestion for seconds once more. Give it your --window.")
			}
		}
		if o.Stage == plan.Finished && !r.Rollback && !about.Afterwards.IsZero() {
			p.Hint("  ", about.Afterwards)
		}
		if o.Arrived && o.Worked && !r.Rollback && about.TableSettings != "" {
			p.Statement("  Create its table with: ", about.TableSettings)
		}
	}
	if len(r.Outcome) == 0 {
		p.Paragraph("", "The plan has nothing to do.")
	}
	p.next(r)
}

// stageOf is the job's stage as status would name it.
func stageOf(o keepermig.JobOutcome) plan.Stage { return cmp.Or(o.Status.Stage, o.Stage) }

// stopOf says for how long a run has stopped a queue, and whether that reads now.
func stopOf(o keepermig.JobOutcome) string {
	switch {
	case o.IsPaused:
		return " The queue is paused, and reads nothing."
	case o.Job.Pause != nil || o.Job.Builds(): // it read nothing before either
		return ""
	case o.Paused > 0:
		return " Ingestion was stopped for " + text.Duration(o.Paused) + "."
	case o.Worked:
		return " This run did not stop ingestion."
	}
	return ""
}

const leavesNoTrace = "The cluster does not show whether this plan has been applied. " +
	"If it has, only plan restore brings back what it removed from Keeper."

// written says what a job has deleted or written, or "".
func written(o keepermig.JobOutcome) string {
	if result := op.Decode(o.Job).Describe().Result; result != nil {
		return result(o.Nodes, o.Stage)
	}
	return ""
}

func (p *page) next(r Run) {
	if r.Rollback {
		return
	}
	var stages []plan.Stage
	for _, o := range r.Outcome {
		stages = append(stages, stageOf(o))
	}
	if next := r.Next(stages); next != "" {
		p.Hint("Next: ", next.Hint())
	}
	if i := slices.Index(stages, plan.Moved); i >= 0 && r.Outcome[i].Job.Copies() {
		// Going back is urgent as a rule, so it is not held to this run's window.
		r.Limits = ""
		p.Hint("Or, to go back: ", r.command(goBack).Hint())
	}
}

func (p *page) fleetOutcome(r Run) {
	rows, backups := [][]string{{"QUEUE", "STAGE", "PAUSE", "RESULT", "NEXT"}}, ""
	labels := overview.Labels(r.jobs())
	for i, o := range r.Outcome {
		pause := "-"
		if o.Paused > 0 {
			pause = text.Duration(o.Paused)
		}
		rows = append(rows, []string{
			labels[i], cmp.Or(string(stageOf(o)), "unknown"), pause, r.resultOf(o), cmp.Or(r.nextOf(o).String(), "-"),
		})
		if len(o.Backups) > 0 {
			backups = filepath.Dir(o.Backups[0])
		}
	}
	p.Table(rows)
	p.causes(r)
	p.Blank()
	p.leftToDo(r)
	if backups != "" {
		p.Paragraph("Backups: ", backups)
	}
	if r.Rollback && !r.Outcome[0].Job.Migrates() {
		p.Paragraph("", leavesNoTrace)
	}
	switch refused, others := r.refused(); {
	case r.Err == nil:
		p.next(r)
	case len(refused) == 0:
		p.Hint("To go on with all of them: ", r.command(r.again()).Hint())
	case others:
		p.Hint("To go on without what is refused: ", r.without(refused).command(r.again()).Hint())
	}
}

// leftToDo says what the operator must do for each queue of a fleet that has been restored or rebuilt.
func (p *page) leftToDo(r Run) {
	for _, o := range r.Outcome {
		if r.Rollback || !o.Arrived || (o.Job.Recovery == nil && o.Job.Backup == nil) {
			continue
		}
		about := op.Decode(o.Job).Describe()
		if o.Stage == plan.Finished && !about.Afterwards.IsZero() {
			p.Hint("", about.Afterwards)
		}
		if about.TableSettings != "" {
			p.Statement("Create a table with: ", about.TableSettings)
		}
	}
}

// refused names the queues that were, and reports whether any other has something left to do.
func (r Run) refused() (names []string, others bool) {
	for _, o := range r.Outcome {
		if apply.EndingOf(o.Err) != apply.Refused {
			others = others || (!o.Arrived && !o.Skipped)
		} else if name := overview.Name(o.Job); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names, others
}

var endingWords = map[apply.Ending]string{
	apply.Refused: "refused", apply.Interrupted: "stopped early", apply.Failed: "failed",
	apply.LeftStopped: "INGESTION IS STOPPED",
}

func (r Run) resultOf(o keepermig.JobOutcome) string {
	switch {
	case o.Err != nil:
		return endingWords[apply.EndingOf(o.Err)]
	case o.Skipped && !o.Worked:
		return "left alone"
	case o.Skipped:
		return "running again"
	case !o.Arrived:
		return "not reached"
	case !o.Worked:
		return "nothing to do"
	}
	return cmp.Or(written(o), "done")
}

// again is the run's own command.
func (r Run) again() verb {
	switch {
	case r.Rollback:
		return goBack
	case r.Through != "":
		return verb{goOn.name, " --through " + string(r.Through)}
	}
	return goOn
}

func (r Run) nextOf(o keepermig.JobOutcome) verb {
	switch {
	case apply.EndingOf(o.Err) == apply.Refused:
		return verb{name: "see below"}
	case o.Skipped:
	case o.Err != nil || !o.Arrived:
		return r.again()
	case r.Rollback:
		return verb{}
	}
	return nextOf(stageOf(o))
}

// causes says why jobs got no further, the worst first.
func (p *page) causes(r Run) {
	const most = 20
	failed := slices.DeleteFunc(slices.Clone(r.Outcome), func(o keepermig.JobOutcome) bool { return o.Err == nil })
	// The shards of a Replicated database have one cause between them.
	failed = slices.CompactFunc(failed, func(a, b keepermig.JobOutcome) bool { return a.Job.SharesStatements(b.Job) })
	slices.SortStableFunc(failed, func(a, b keepermig.JobOutcome) int {
		return cmp.Compare(apply.EndingOf(b.Err), apply.EndingOf(a.Err))
	})
	groups := byCause(failed)
	for _, group := range groups[:min(most, len(groups))] {
		var names []string
		for _, o := range group {
			names = append(names, overview.Name(o.Job))
		}
		o, only := group[0], r.only(names...)
		p.Blank()
		if len(names) == 1 {
			p.Paragraph("", names[0]+":")
		} else {
			p.Paragraph("", names[0]+", and for the same reason "+text.Some(names[1:], 5)+":")
		}
		if len(names) == len(r.Outcome) {
			only = r.Target
		}
		p.Hint("  ", only.Fill(text.Joined(o.Err)))
		switch {
		case apply.EndingOf(o.Err) != apply.Refused:
			p.Hint("  Then: ", only.command(r.again()).Hint())
		case !r.Rollback && (o.Stage == plan.Preparing || o.Stage == plan.Prepared):
			p.Hint("  To undo what was prepared: ", only.command(goBack).Hint())
		}
	}
	if len(groups) > most {
		p.Blank()
		p.Hint(fmt.Sprintf("For the other %d causes: ", len(groups)-most),
			text.Keepermig("audit "+text.Shell(r.File)).Hint())
	}
}

// byCause groups the jobs that have failed for the same reason, and keeps their order.
func byCause(failed keepermig.Outcome) (groups []keepermig.Outcome) {
	groupOf := map[string]int{}
	for _, o := range failed {
		cause := o.Job.WithoutOwnNames(o.Err.Error())
		if _, isKnown := groupOf[cause]; !isKnown {
			groupOf[cause], groups = len(groups), append(groups, nil)
		}
		groups[groupOf[cause]] = append(groups[groupOf[cause]], o)
	}
	return groups
}
