package protocol

import (
	"slices"

	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// A replay or a skip is a release that picks other nodes. The ATTACH that ends it empties
// every cache, and while the tables are detached none can hold a file that is being marked.

func isOrdered(v *view) bool { return v.Job.Mode == s3queue.Ordered }

func isUnordered(v *view) bool { return !isOrdered(v) }

func replaysByNodes(v *view) bool { return isUnordered(v) && v.Job.Rule.Code == s3queue.Replay }

func skipsByNodes(v *view) bool { return isUnordered(v) && v.Job.Rule.Code == s3queue.Skip }

var selectRule = rule{
	name: backUpPicked, step: plan.StepBackUp, next: backUpWhatRulePicks,
	why: "Find the files anew, write them to a checksummed file beside the plan, and verify it.",
}

var selectionRules = slices.Concat(
	windowRules,
	// What a tree says of one file does not change, but a watermark does.
	onlyIf(isUnordered, selectRule),
	onlyIf(isOrdered, rule{
		name: "rehearse-selection", step: plan.StepRehearse, next: rehearseSelection,
		why: "List the bucket, to see that moving the watermarks would take no other file along.",
	}),
	stopRules,
	[]rule{selectRule},
	onlyIf(replaysByNodes, rule{
		name: removePicked, step: plan.StepRemove, next: forgetPicked, why: removePickedRule.why,
	}),
	onlyIf(skipsByNodes, rule{
		name: removePicked, step: plan.StepMark, next: markPicked,
		why: "Mark each file in the backup as done, unless it has been read since.",
	}),
	onlyIf(isOrdered, rule{
		name: removePicked, step: plan.StepMark, next: moveWatermarks,
		why: "Move the watermarks, and note on {from} that this plan has, in one transaction.",
	}),
)

func rehearseSelection(v *view) (Effect, error) { return v.once(RehearseSelection{}) }

// forgetPicked knows that only an eviction replaces a file's node, and that one leaves the tree at its limit.
func forgetPicked(v *view) (Effect, error) {
	q := &v.Source
	underLimit := q.Metadata.Limit == 0 || max(q.Processed, q.Failed+q.Retriable) < q.Metadata.Limit
	return v.once(Erase{NoneReplaced: underLimit && q.Metadata.TTLSeconds == 0, SameRegistry: sameRegistry(q)})
}

func markPicked(v *view) (Effect, error) {
	return v.once(MarkSkipped{SameRegistry: sameRegistry(&v.Source)})
}

func moveWatermarks(v *view) (Effect, error) {
	return v.once(MoveWatermarks{SameRegistry: sameRegistry(&v.Source)})
}
