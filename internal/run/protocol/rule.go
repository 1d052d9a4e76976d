package protocol

import (
	"slices"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
)

// rule is one transition. Rules come in lists, and a list is read from the top
// at every decision: the first rule whose result is not observed acts. So a rule
// may assume that all the rules above it are done.
type rule struct {
	name Transition
	step plan.StepName
	// next returns no effect once the rule's result is observed. A rule that only
	// checks never returns one.
	next func(*view) (Effect, error)
	// why tells the operator what the effect is for. A rule that only checks has none.
	why string
	// undoneBy names the rule that takes this one back, if any must.
	undoneBy Transition
	// optional lets the later rules go on if this one fails.
	optional bool
	// despiteLag lets it act on a replica that is behind in its database's log.
	despiteLag bool
	// repeats lets it act any number of times. Its effect must then see for itself that the job moves on.
	repeats bool
	// rejected explains a server's no.
	rejected func(*view, error) error
	// lasts says how long this run may take the rule's effect for done.
	lasts lifetime
	// learn notes in the Memory what the effect has shown, or that it was tried. It is called however the effect went.
	learn func(*view, outcome)
}

// outcome is how a rule's effect went.
type outcome struct {
	Effect Effect
	Result
	// worked says that nothing failed for good.
	worked bool
}

// workedEverywhere reports whether the effect is known to have worked on every table.
func (o outcome) workedEverywhere() bool {
	return o.Err == nil && !slices.ContainsFunc(o.Tables, func(t TableResult) bool { return t.Err != nil })
}

// Blocked is the error of a rule. It reads as Err does.
type Blocked struct {
	By  Transition
	Err error
}

func (b *Blocked) Error() string { return b.Err.Error() }

func (b *Blocked) Unwrap() error { return b.Err }

// follow returns the action of the first rule that has one, or an action with no effect.
// A rule is done for every shard before the next is consulted for any.
func (d *decision) follow(lists ...[]rule) (Action, error) {
	for _, rules := range lists {
		for i := range rules {
			for _, v := range d.acting {
				action, err := v.consult(&rules[i])
				if d.isForTheLog(action) {
					return d.throughTheLog(action)
				}
				if action.Effect != nil || err != nil {
					return action, err
				}
			}
		}
	}
	return Action{}, nil
}

func (v *view) consult(r *rule) (Action, error) {
	if v.omits(r.name) {
		return Action{}, nil
	}
	v.rule, v.warning = r, text.Hint{}
	effect, err := r.next(v)
	if err != nil {
		return Action{}, &Blocked{By: r.name, Err: err}
	}
	if effect == nil {
		return Action{}, nil
	}
	if err := v.Memory.failed[attempt{r.name, wholeJob}]; err != nil {
		if r.optional {
			err = nil
		}
		return Action{}, err
	}
	return Action{
		Transition: r.name, Shard: v.shard, Step: v.Job.NameOf(r.step), Effect: effect, Resumes: v.resumes,
		Warning: v.warning, Evidence: v.evidence, From: v.from().Location, To: v.to().Location,
		rule: r, view: v,
	}, nil
}

// in returns the rule as part of another step.
func (r rule) in(step plan.StepName) rule {
	r.step = step
	return r
}

// in returns the rules as part of another step.
func in(step plan.StepName, rules ...rule) []rule {
	rules = slices.Clone(rules)
	for i := range rules {
		rules[i] = rules[i].in(step)
	}
	return rules
}

// onlyIf returns rules that are passed over unless the condition holds.
func onlyIf(holds func(*view) bool, rules ...rule) []rule {
	rules = slices.Clone(rules)
	for i, r := range rules {
		rules[i].next = func(v *view) (Effect, error) {
			if !holds(v) {
				return nil, nil
			}
			return r.next(v)
		}
	}
	return rules
}

// require makes a rule's function of a check.
func require(check func(*view) error) func(*view) (Effect, error) {
	return func(v *view) (Effect, error) { return nil, check(v) }
}

// Rule describes a transition, for the docs and the simulator.
type Rule struct {
	Name, UndoneBy Transition
	// Checks says that it has no effect, and can only refuse.
	Checks bool
}

// Rules lists every transition once.
func Rules() []Rule {
	rules := slices.Concat(guardRules, logRules, windowRules, returnRules,
		stopRules, fenceRules, commitRules, swapRules, undoRules, discardRules, lastCheckRules, pruneRules,
		joinPrepareRules, joinSwapRules, joinPruneRules, joinUndoRules,
		abandonRules, discardHalfTreeRules, writeBackRules, refillRules, openRules)
	for _, r := range []*Replace{OnCopy, OnWatermark, OnListedFiles, OnNewMetadata} {
		rules = slices.Concat(rules, r.prepare, r.ready, r.seed)
	}
	writes := []*Write{DeleteNodes, DeleteClaims, RemoveGhosts, DeleteTree, ForgetFiles, SkipFiles, ShiftWatermarks,
		InsertRows, SetPause, RecordReads, ForgetAndNote}
	for _, w := range writes {
		rules = slices.Concat(rules, w.beforeStop, w.rules)
	}
	var all []Rule
	for _, r := range rules {
		if !slices.ContainsFunc(all, func(listed Rule) bool { return listed.Name == r.name }) {
			all = append(all, Rule{Name: r.name, UndoneBy: r.undoneBy, Checks: r.why == ""})
		}
	}
	return all
}
