package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/plan"
)

var stageWords = map[plan.Stage]string{
	plan.NotStarted:  "is as it was before this plan",
	plan.Preparing:   "is partly prepared",
	plan.Prepared:    "is prepared, and still runs on the old tree",
	plan.CuttingOver: "is in a cutover that has not committed, so its progress is still in the old tree",
	plan.Swapping:    "is in a cutover that has committed, so its progress is in the new tree",
	plan.Moved:       "runs on the new tree; the old one is kept for rollback",
	plan.Pruning:     "runs on the new tree; the old one is partly pruned",
	plan.Finished:    "is finished",
	plan.RolledBack:  "was rolled back, and is as it was before this plan",
	plan.Returning:   "is in a rollback, and its progress is still in the new tree",
	plan.Returned:    "is in a rollback, and its progress is back in the old tree",
}

func describeStage(job plan.Job, stage plan.Stage) string {
	return cmp.Or(op.Decode(job).Describe().Stages[stage], stageWords[stage])
}

// Target is what a command was run on: a plan file, and the queues that were chosen of it.
type Target struct {
	File string
	choice.Choice
	// Limits are the run's own flags, such as its window, which a command to paste must keep.
	Limits string
}

// verb is a command and its flags, to be put around a Target.
type verb struct{ name, flags string }

var (
	goOn   = verb{"apply", ""}
	prune  = verb{"apply", " --through prune"}
	goBack = verb{"rollback", ""}
)

func (v verb) String() string { return v.name + v.flags }

func (t Target) command(v verb) text.Command {
	if v.name == "" {
		return ""
	}
	return text.Keepermig(v.name + " " + text.Shell(t.File) + t.Flags() + v.flags + t.Limits)
}

// Fill puts the file and the chosen queues into those of a message's commands that have the word PLAN for the file.
func (t Target) Fill(message text.Hint) text.Hint {
	filled := text.Plain(message.Text)
	for _, command := range message.Commands {
		if words := strings.SplitN(string(command), " ", 4); len(words) > 2 && words[2] == "PLAN" && t.File != "" {
			blank := strings.Join(words[:3], " ")
			whole := strings.TrimSuffix(blank, "PLAN") + text.Shell(t.File) + t.Flags()
			filled.Text = strings.ReplaceAll(filled.Text, blank, whole)
			command = text.Command(strings.Replace(string(command), blank, whole, 1))
		}
		filled.Commands = append(filled.Commands, command)
	}
	return filled
}

// only is the same file with just those queues chosen, if there are any.
func (t Target) only(names ...string) Target {
	if len(names) > 0 {
		t.Choice = choice.Choice{Tables: names}
	}
	return t
}

// without is the same with more jobs left out.
func (t Target) without(names []string) Target {
	t.Tables = slices.DeleteFunc(slices.Clone(t.Tables), func(name string) bool { return slices.Contains(names, name) })
	t.Exclude = slices.Concat(t.Exclude, names)
	return t
}

// nextOf is what carries jobs on from their stages, or the zero verb.
func nextOf(stages ...plan.Stage) verb {
	at := func(some ...plan.Stage) bool {
		return slices.ContainsFunc(stages, func(s plan.Stage) bool { return slices.Contains(some, s) })
	}
	switch {
	case at(plan.Returning, plan.Returned):
		return goBack
	case at(plan.NotStarted, plan.Preparing, plan.Prepared, plan.CuttingOver, plan.Swapping):
		return goOn
	case at(plan.Moved, plan.Pruning):
		return prune
	}
	return verb{}
}

// Next is the command that carries a plan on from its jobs' stages, or "".
func (t Target) Next(stages []plan.Stage) text.Command { return t.command(nextOf(stages...)) }
