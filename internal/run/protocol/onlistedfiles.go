package protocol

import (
	"slices"

	"github.com/keepermig/keepermig/internal/plan"
)

// OnListedFiles replaces an ordered table by an unordered one, which gets a node for each file that has been read, and
// the failures. It is OnWatermark the other way: prepare creates a successor and drops it again, and the cutover lists
// the bucket once the queue has stopped.
var OnListedFiles = &Replace{
	prepare: slices.Concat(
		holdRules,
		onlyIf(isUnprepared, slices.Concat(
			[]rule{checkRule},
			onlyIf(hasNotSeeded, in(plan.StepRehearse, discardTargetRules...)...),
			pinAndBackUpRules,
			in(plan.StepRehearse, rehearseExchangeRule, proveKeeperRule),
			onlyIf(func(v *view) bool { return !v.did(seeSeeded) },
				in(plan.StepRehearse, clearWayRule, createRule, seeSeededRule)...),
			in(plan.StepRehearse, discardTargetRules...),
			in(plan.StepRehearse, endRehearsalRule),
		)...),
	),
	ready: onlyIf(hasNotSeeded,
		in(plan.StepReady, slices.Concat(discardTargetRules, []rule{rehearseExchangeRule})...)...),
	seed: slices.Concat(
		in(plan.StepProve, recordReadsRules(Target)[0]),
		in(plan.StepSeed, clearWayRule, createRule, adoptTargetRule, closeIncomingRule, writeReadsRule(Target)),
	),
}

const seeSeeded Transition = "see-seeded"

var seeSeededRule = rule{
	name: seeSeeded, next: func(v *view) (Effect, error) { return v.once(Check{}) },
	why: "See that every replica has created it.",
}
