package protocol

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

const (
	clearWay        Transition = "clear-way"
	countWatermarks Transition = "count-watermarks"
	endRehearsal    Transition = "rehearsed"
)

// OnWatermark replaces an unordered table by an ordered one, which inherits a watermark and the failures.
// The watermark is known only once the queue has stopped, and cannot be altered,
// so the successor is created then. Prepare creates one and drops it again.
var OnWatermark = &Replace{
	prepare: slices.Concat(
		holdRules,
		onlyIf(isUnprepared, slices.Concat(
			[]rule{checkRule},
			onlyIf(hasNotSeeded, in(plan.StepRehearse, discardTargetRules...)...),
			pinAndBackUpRules,
			in(plan.StepRehearse, rehearseExchangeRule, proveKeeperRule, findWatermarkRule),
			onlyIf(func(v *view) bool { return !v.did(countWatermarks) }, in(plan.StepRehearse, seedRules...)...),
			in(plan.StepRehearse, rule{name: "watermarks-are-set", next: require(watermarksAreSet)}),
			in(plan.StepRehearse, discardTargetRules...),
			in(plan.StepRehearse, endRehearsalRule),
		)...),
	),
	ready: onlyIf(hasNotSeeded, in(plan.StepReady, slices.Concat(
		discardTargetRules,
		[]rule{rehearseExchangeRule},
		onlyIf(func(v *view) bool { return !v.Memory.began }, orderRules...),
	)...)...),
	seed: slices.Concat(
		in(plan.StepProve, findWatermarkRule,
			rule{name: "listing-is-whole", next: require(listingIsWhole)},
			rule{name: "no-gaps", next: require(noGaps)},
		),
		in(plan.StepSeed, seedRules...),
		in(plan.StepSeed,
			rule{name: "watermarks-are-set", next: require(watermarksAreSet)},
			adoptTargetRule,
		),
	),
}

var (
	endRehearsalRule = rule{
		name: endRehearsal, next: noteRehearsed, learn: cutoverEnded, why: "Note that the CREATE works.",
	}
	adoptTargetRule = rule{
		name: "adopt-target", next: adoptTarget,
		why: "Fence and pin the tree that the server has built, until the failures are carried over.",
	}
)

type watermarkFacts struct {
	// frontier is what the last listing showed, and watermarks how many of the target's buckets have its key.
	frontier   Frontier
	watermarks int
}

func noteFrontier(v *view, o outcome) {
	if o.worked {
		v.Memory.frontier = o.Frontier
	}
}

var findWatermarkRule = rule{
	name: "find-watermark", next: func(v *view) (Effect, error) { return v.once(FindWatermark{}) },
	learn: noteFrontier,
	why: "List the bucket, and find the greatest key read. In the cutover no unread file may lie under it; " +
		"if one does, the queue goes on and the cutover is tried again.",
}

// orderRules come before the stop, since the history can be long.
var orderRules = []rule{
	{
		name: "judge-order", next: func(v *view) (Effect, error) { return v.once(FindWatermark{WithHistory: true}) },
		learn: noteFrontier,
		why:   "Judge the order in which the keys have arrived, by the bucket, the tree and the servers' logs.",
	},
	{name: "order-is-known", next: require(orderIsKnown)},
}

func orderIsKnown(v *view) error {
	return v.restOn(v.Job.Conversion.Hazard(v.Memory.frontier.Omission, v.Memory.frontier.Disorder))
}

// listingIsWhole also refuses a disorder that has come since the history was judged.
func listingIsWhole(v *view) error {
	f := v.Memory.frontier
	if f.Disorder.Presence == s3queue.Present {
		return v.restOn(f.Disorder)
	}
	return v.restOn(f.Omission)
}

// seedRules let the server create the target, since only then does it give every bucket the watermark.
var seedRules = []rule{
	clearWayRule,
	createRule,
	{
		name: countWatermarks, next: countSeeded, why: "Check that every bucket has that key as its watermark.",
		learn: func(v *view, o outcome) { v.Memory.watermarks = o.Watermarks },
	},
}

var clearWayRule = rule{name: clearWay, next: noteSeeding, why: "Note that a server may now create {to}."}

func hasNotSeeded(v *view) bool { return !v.did(clearWay) }

func noteSeeding(v *view) (Effect, error) {
	if v.did(clearWay) {
		return nil, nil
	}
	if v.Target.Exists {
		return nil, fault.Refuse("Make a new plan with another path", "the target %s is not empty any more",
			v.Job.Target)
	}
	return v.edit(Source, func(h *s3queue.Hold) { h.Seeding = true }), nil
}

func countSeeded(v *view) (Effect, error) {
	return v.once(CountWatermarks{v.Memory.frontier.Watermark})
}

func watermarksAreSet(v *view) error {
	if want := v.Job.Conversion.Buckets; v.Memory.frontier.Watermark != "" && v.Memory.watermarks != want {
		return fault.Refuse("Keep the queue unordered", "the server gave the watermark to %d of %d buckets",
			v.Memory.watermarks, want)
	}
	return nil
}

func noteRehearsed(v *view) (Effect, error) { return v.setStage(Source, s3queue.HoldCopied) }

// noGaps completes the proof: nothing read lies above the greatest key read, and nothing unread under it.
func noGaps(v *view) error {
	f := v.Memory.frontier
	if f.Gaps == 0 {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrTryAgain,
		fault.Refuse("Let the queue catch up and run this again, or plan with more --attempts",
			"%s under the watermark %s would never be read, such as %s", text.Count(f.Gaps, "unread file"), f.Watermark,
			strings.Join(f.Examples, ", ")))
}

func adoptTarget(v *view) (Effect, error) {
	if v.hold(Target).Plan != "" {
		return nil, nil
	}
	hold := s3queue.Hold{Peer: &v.Job.Source}
	return Lock{Side: Target, Hold: hold, Pins: true, Fences: true, SameRegistry: &v.Target.Registry}, nil
}
