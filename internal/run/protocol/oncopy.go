package protocol

import (
	"slices"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// OnCopy puts the same table on a copy of its tree.
var OnCopy = &Replace{
	prepare: slices.Concat(
		holdRules,
		onlyIf(isUnprepared, copyInSightRule, checkRule),
		onlyIf(needsCopy, slices.Concat(pinAndBackUpRules, copyRules)...),
		onlyIf(isUnprepared, in(plan.StepSuccessor, rehearseExchangeRule, proveKeeperRule, createRule)...),
	),
	ready: slices.Concat(in(plan.StepReady, canCommitRule, rehearseExchangeRule), proofRules, refreshRules,
		[]rule{judgeChangeRule}),
	forcedCommit: slices.Concat(
		onlyIf(goesForward, in(plan.StepReady, createRule)...),
		holdRules,
		proofRules,
	),
}

type targetFacts struct {
	// missingParents counts the nodes above the target's root that did not exist at the check.
	missingParents int
}

var checkRule = rule{
	name: "check", step: plan.StepCheck, next: func(v *view) (Effect, error) { return v.once(Check{}) },
	learn: func(v *view, o outcome) { v.Memory.missingParents = o.MissingParents },
	why: "Check that the plan still holds: " +
		"the tables, their DDL, the tree's metadata, and that every registered replica is accounted for.",
}

// proveKeeperRule follows the rehearsal of EXCHANGE, which shows that no replica lags in the log.
// One that did would hold up the trial.
var proveKeeperRule = rule{
	name: "prove-keeper", next: proveKeeper,
	why: "Prove that each replica has the Keeper of {to}, with a CREATE that fails there. " +
		"A replica that lacks it would stick at the real CREATE in the database's log, with all later DDL.",
}

func proveKeeper(v *view) (Effect, error) {
	if !v.logged() || v.Job.Source.Keeper == v.Job.Target.Keeper {
		return nil, nil
	}
	return v.once(ProveKeeper{})
}

var pinAndBackUpRules = []rule{
	{
		name: "pin", step: plan.StepPin, next: pinSource, undoneBy: unpinSource,
		why: "Add an entry to the registry of {from}, so that no DROP can delete the tree.",
	},
	{
		name: "back-up", step: plan.StepBackUp, next: backUpSource,
		why: "Write the tree to a checksummed file beside the plan, and verify it.",
	},
}

var copyRules = slices.Concat(
	in(plan.StepCopy, rule{name: "found-target", next: foundTarget, undoneBy: "remove-copy", why: "Create {to}."}),
	fillRules,
	in(plan.StepCopy, rule{
		name: "seal", next: seal,
		why: "Write its metadata last, so that no table can be created on half a tree. " +
			"It has no processing node, so no table can read files through it yet.",
	}),
)

var fillRules = in(plan.StepCopy,
	rule{
		name: lockEvictionTo, next: stopEvictionTo, lasts: untilCleanupLockIsLost,
		why: "Keep the servers from evicting tracked files from {to}.",
	},
	rule{
		name: "copy", next: func(v *view) (Effect, error) { return v.once(Copy{}) },
		why: "Fill it from that backup, read it back and compare.",
	},
)

var createRule = rule{
	name: "create-successor", next: createSuccessor, undoneBy: "drop-successor", rejected: cannotCreate,
	why: "Create the table on {to}, under a spare name. It has no view, so it reads nothing. " +
		"This proves that each server knows the Keeper and means the same ensemble, which no dry run can; " +
		"if not, all is undone.",
}

func isUnprepared(v *view) bool { return v.Stage == plan.NotStarted || v.Stage == plan.Preparing }

func needsCopy(v *view) bool {
	return isUnprepared(v) && (v.hold(Target).Stage != s3queue.HoldCopied || !v.hold(Source).Binding())
}

func goesForward(v *view) bool { return v.cutover.from == Source }

// pinSource adds our entry to the source's registry. It also notes how much of the target's path exists already, so
// that an undo deletes no more than the plan has created.
func pinSource(v *view) (Effect, error) {
	if v.hold(Source).Peer != nil && v.Source.Registry.Has(v.pin()[0]) {
		return nil, nil
	}
	change := v.edit(Source, func(h *s3queue.Hold) {
		if h.Peer == nil {
			h.Peer, h.Parents, h.RootExisted = &v.Job.Target, v.Memory.missingParents,
				v.Target.Exists && v.hold(Target).Plan == ""
			h.RootWasTombstone = v.Target.Tombstone != nil
		}
	})
	change.Register = v.pin()
	return change, nil
}

func backUpSource(v *view) (Effect, error) {
	return v.once(BackUp{Side: Source, Purpose: plan.PurposePrepare})
}

func reviveTarget(v *view) (Effect, error) {
	if v.hold(Target).Stage != s3queue.HoldSkeleton {
		return nil, nil
	}
	return v.setStage(Target, "")
}

func foundTarget(v *view) (Effect, error) {
	if v.hold(Target).Plan != "" {
		return reviveTarget(v)
	}
	return Lock{
		Side: Target, Hold: s3queue.Hold{Peer: &v.Job.Source, Founded: v.Survey.Taken}, Founds: true, Pins: true,
	}, nil
}

func seal(v *view) (Effect, error) {
	change := v.edit(Target, func(h *s3queue.Hold) { h.Stage = s3queue.HoldCopied })
	change.WritesMetadata = true
	return change, nil
}

// createSuccessor takes one replica at a time where it can, so that each is seen to register before the next.
func createSuccessor(v *view) (Effect, error) {
	scripts := v.scripts(func(t table) []Statement {
		if !t.gone(&t.New) || t.Old.Name != t.Name || v.Job.NewBinds(*t.TableState, t.Spare) != nil {
			return nil
		}
		create := Statement{Verb: Create, Name: t.Spare, Watermark: v.Memory.frontier.Watermark}
		create.SQL = t.sql.Rewrite(t.sql.Successor, create.Watermark)
		// Cloning came in the same release as PAUSE, and no query tells whether a server has it.
		if fromText := create; t.On.CanPause && !v.Job.Seeds() {
			create = Statement{Verb: Clone, Name: t.Spare, SQL: t.sql.Clone(), Instead: &fromText}
		}
		// Only an attached table can be cloned, or shows its secrets.
		// A conversion has kept those, and an alteration has its file.
		if attached(&t.Old) || v.Job.Seeds() {
			return []Statement{create}
		}
		if attach := v.attach(t, &t.Old); attach != nil && !v.Source.Open {
			return append(attach, create)
		}
		return nil
	})
	if v.logged() {
		return v.sendScripts(scripts)
	}
	return v.sendScripts(scripts[:min(1, len(scripts))])
}

func cannotCreate(v *view, err error) error {
	if v.Job.Redefines() {
		return fault.Refuse(
			"Correct the file, and make a new plan; if that names a setting, add it to our user's profile or the DSN",
			"a replica would not create the table as the file defines it: %v", err)
	}
	return fault.Refuse("If that names a setting, add it to our user's profile or the DSN; "+
		"otherwise check that its <auxiliary_zookeepers> has "+v.Job.Target.Keeper,
		"a replica would not create the successor at %s: %v", v.Job.Target, err)
}
