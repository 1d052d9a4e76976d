package protocol

import (
	"slices"

	"github.com/keepermig/keepermig/internal/plan"
)

// This file is the whole cutover, and log.go what a Replicated database adds.
// A table claims files only where the processing node exists, and at most one of the two trees ever has it.
//
//	ready -> stop -> fence -> commit -> swap      the queue runs on {to}
//	          |        |        |
//	          +--------+--------+-----> undo      the queue runs on {from}
//
// Up to the last rule of commit, any trouble leads to undo. After it there is
// only swap. A rollback is this same cutover, with the sides the other way round.

// cutover is one way for a queue to go.
type cutover struct {
	from Side
	// holds is what must be true until the fence, and mayCommit what must be after it.
	holds, mayCommit func(*view, plan.State) error
}

var (
	forward = cutover{from: Source, holds: mayGoOn, mayCommit: mayCommitForward}
	back    = cutover{from: Target, holds: mayGoBack, mayCommit: mayGoBack}
)

func mayGoOn(v *view, st plan.State) error          { return v.op.Check(st) }
func mayCommitForward(v *view, st plan.State) error { return v.Job.At(st).MayCommit() }
func mayGoBack(v *view, st plan.State) error        { return v.op.CheckRollback(st) }

// The transitions that other rules ask about.
const (
	rehearseExchange    Transition = "rehearse-exchange"
	unloadIncomingTable Transition = "unload-incoming"
	unregister          Transition = "unregister-incoming"
	loadIncoming        Transition = "load-incoming"
	restoreIncoming     Transition = "restore-incoming-setting"
	lockEvictionFrom    Transition = "stop-eviction-from"
	lockEvictionTo      Transition = "stop-eviction-to"
	refresh             Transition = "refresh"
	beginStop           Transition = "begin-stop"
	pause               Transition = "pause"
	drain               Transition = "drain"
	detachOutgoing      Transition = "detach"
	closeIncoming       Transition = "close-incoming"
	catchUp             Transition = "catch-up"
	announceCommit      Transition = "announce"
	confirm             Transition = "confirm"
	withdraw            Transition = "withdraw"
	attachForSetting    Transition = "attach-for-setting"
	lift                Transition = "lift"
	reattach            Transition = "reattach"
	unpause             Transition = "unpause"
	restoreSetting      Transition = "restore-setting"
	restoreRing         Transition = "restore-hash-ring"
	unmark              Transition = "unmark"
	endStop             Transition = "end-stop"
)

// holdRules are checked again at every decision up to the commit.
var holdRules = []rule{planHoldsRule, noViewRule, registeredRule}

var (
	planHoldsRule  = rule{name: "plan-holds", next: require(planHolds)}
	noViewRule     = rule{name: "incoming-has-no-view", next: require(incomingHasNoView)}
	registeredRule = rule{name: "incoming-is-registered", next: require(incomingIsRegistered)}
	canCommitRule  = rule{name: "ready-to-commit", next: require(readyToCommit)}
	windowRules    = []rule{{name: "window-is-open", next: require(windowIsOpen)}}
)

// proofRules show that the incoming table works on our tree now, whatever has
// happened since it was created. They also rehearse the ATTACH that follows the commit.
var proofRules = in(plan.StepReady,
	carryBackRule,
	rule{name: unloadIncomingTable, next: unloadIncoming, why: "Detach the successor."},
	rule{name: unregister, next: unregisterIncoming, why: "Take it out of the registry of {to}."},
	rule{
		name: loadIncoming, next: reloadIncoming,
		why: "Attach it. It must enter that registry again, which shows that its server uses the same Keeper as " +
			"keepermig.",
	},
	rule{name: restoreIncoming, next: restoreIncomingSetting, why: "Put its setting back."},
	carryBackRule,
	closeIncomingRule,
)

// The incoming table must be detached. A SELECT from it would make it cache the backlog as read, and a view on it
// would take files from the queue.
var closeIncomingRule = rule{
	name: closeIncoming, next: detachIncoming, learn: noteClosing,
	why: "Keep it detached until the commit. That empties its cache, and no view can be put on it.",
}

var (
	rehearseExchangeRule = rule{
		name: rehearseExchange, next: rehearse, rejected: cannotExchange, learn: noteRehearsedExchange,
		why: "Rehearse EXCHANGE on two empty views, since some file systems cannot do it.",
	}
	evictionRules = []rule{
		{name: lockEvictionFrom, next: stopEvictionFrom, lasts: untilCleanupLockIsLost, why: noEviction},
		{name: lockEvictionTo, next: stopEvictionTo, lasts: untilCleanupLockIsLost, why: noEviction},
	}
	refreshRules = onlyIf(isLarge, in(plan.StepReady, append(slices.Clone(evictionRules),
		rule{
			name: refresh, next: refreshCopy, lasts: untilCleanupLockIsLost,
			why: "Compare every node of {to} with {from}, so that the pause need read only the new ones.",
		})...)...)
)

const noEviction = "Keep the servers from evicting tracked files."

var vetRule = rule{
	name: "vet", step: plan.StepReady, next: vetServers,
	why: "Prove that our user could attach the queue again, with a CREATE that the server rejects at its last check.",
}

// stopRules leave no batch half inserted, and no table attached.
var stopRules = slices.Concat(drainRules, deadClaimRules, fencePausedRules, []rule{detachRule})

var drainRules = []rule{
	vetRule,
	{
		name: beginStop, step: plan.StepDrain, next: begin, undoneBy: endStop, learn: noteBegun,
		why: "Note on {from} that a cutover has begun.",
	},
	{
		name: "mark", step: plan.StepDrain, next: mark, undoneBy: unmark,
		why: "Note it on each replica too, with an empty view, since no system table shows a pause.",
	},
	noteJoinedRule,
	pauseRule,
	{
		name: "stop-deduplicating", step: plan.StepDrain, next: stopDeduplicating, undoneBy: restoreSetting,
		why: "Where there is no PAUSE, make later batches finish their file at a DETACH. " +
			"Any hash ring goes off too, since it can crash such a server behind a fence.",
	},
	drainRule,
}

var (
	pauseRule = rule{
		name: pause, step: plan.StepDrain, next: pauseOutgoing, undoneBy: unpause,
		lasts: untilPauseEnds, learn: notePaused, why: "Let no new batch begin.",
	}
	drainRule = rule{
		name: drain, step: plan.StepDrain, next: drainOutgoing, lasts: untilPauseEnds,
		why: "Let each replica finish the batch that it is reading.",
	}
	detachRule = rule{
		name: detachOutgoing, step: plan.StepDetach, next: detachDrained, undoneBy: reattach, learn: noteDetached,
		why: "Detach the queue on every replica. Views are not touched.",
	}
	awaitClaimsRule = rule{
		name: "await-claims", step: plan.StepDetach, next: awaitClaims,
		why: "Wait for claims that may be those of a replica left behind.",
	}
)

var fenceRules = []rule{
	awaitClaimsRule,
	{
		name: "delete-claims", step: plan.StepDetach, next: deleteClaims,
		why: "Record and delete the claims that remain. No replica is reading those files any more.",
	},
	fenceRule,
}

var fenceRule = rule{
	name: "fence", step: plan.StepFence, next: fence, undoneBy: lift,
	why: "Delete the empty processing node of {from}. No table anywhere can claim a file from that tree any more.",
}

var commitRules = slices.Concat(
	in(plan.StepCatchUp,
		closeIncomingRule,
		rule{
			name: "close-left-behind", next: detachLeftBehind,
			why: "Detach the tables that were left behind and are back.",
		},
		rule{
			name: "delete-locks", next: deleteIncomingClaims,
			why: "Delete the bucket locks that were taken behind the fence of {to}.",
		},
	),
	in(plan.StepCatchUp, evictionRules...),
	in(plan.StepCatchUp,
		rule{
			name: catchUp, next: catchUpCopy, lasts: untilCleanupLockIsLost,
			why: "Carry what has changed over to {to}, deletions included, and compare.",
		},
		canCommitRule,
		rule{
			name: announceCommit, next: announce, undoneBy: withdraw, lasts: untilCleanupLockIsLost,
			why: "Note on {from} that a commit is being tried.",
		},
		rule{
			name: "commit", next: commit,
			why: "Create the processing node of {to}. " +
				"THIS IS THE COMMIT POINT: an interruption before it is undone, and one after it is finished.",
		},
	),
)

// swapRules finish a cutover that has committed, on whichever replicas answer.
var swapRules = []rule{
	{name: "old-tree-is-in-sight", next: require(oldTreeIsInSight)},
	{
		name: "replace-successor", step: plan.StepSwap, next: replaceSuccessor,
		why: "Create the successor again, since someone has dropped it.",
	},
	{
		name: "attach-both", step: plan.StepSwap, next: attachBoth,
		why: "Attach both tables. Neither reads: one has no view, and the other is fenced.",
	},
	{
		name: restoreIncoming, step: plan.StepSwap, next: restoreIncomingSetting, optional: true,
		why: "Put its setting back.",
	},
	{
		name: "exchange", step: plan.StepSwap, next: exchange,
		why: "Exchange them. The views stay with the name, so ingestion resumes on {to}. " +
			"The other table stays parked under the spare name.",
	},
	{
		name: restoreSetting, step: plan.StepSwap, next: restoreParkedSetting, optional: true,
		why: "Put the setting back.",
	},
	{
		name: "reattach-left-behind", step: plan.StepSwap, next: attachLeftBehind,
		why: "Attach the tables that were left behind and are back.",
	},
	{
		name: unmark, step: plan.StepConfirm, next: unmarkSwapped,
		why: "Drop the note on each replica where the queue is seen to run on {to}.",
	},
	{name: "all-swapped", next: require(allSwapped)},
	{name: "leave", step: plan.StepConfirm, next: leave, why: "Note on both trees that the cutover is over."},
	{
		name: confirm, step: plan.StepConfirm, next: confirmSwap, learn: cutoverEnded,
		why: "Note on both trees that the cutover is over.",
	},
}

// undoRules take back a cutover that has not committed. They need neither {to}
// nor every replica.
var undoRules = in(plan.StepResume, slices.Concat(
	[]rule{{name: withdraw, next: withdrawCommit, why: "Note that the commit did not happen."}},
	settingRules,
	fenceAllRules,
	[]rule{
		{
			name: "note-left-behind", next: noteLeftBehind,
			why: "Note that the tables which were left behind are being detached too.",
		},
		unloadFencedRule,
		{name: lift, next: liftFence, why: "Lift the fence of {from}."},
		reattachRule,
		{name: restoreRing, next: restoreHashRing, optional: true, why: "Turn the hash ring on again."},
		unpauseRule,
		{
			name: "reattach-left-behind", next: attachLeftBehind,
			why: "Attach the tables that were left behind and are back.",
		},
	},
	resumedRules,
	[]rule{{name: endStop, next: endCutover, learn: cutoverEnded, why: "Note on {from} that the cutover is over."}},
)...)

// A table starts a batch as it attaches. If deduplication may be off, that must be behind a fence.
var settingRules = []rule{
	{
		name: "delete-claims-for-setting", next: deleteClaimsForSetting, optional: true,
		why: "Delete the claims on files that no replica is reading any more.",
	},
	{
		name: "fence-for-setting", next: fenceForSetting, optional: true,
		why: "Fence {from}, so that no file is read while deduplication is off.",
	},
	{name: "note-fenced-attach", next: noteFencedAttach, why: "Note that the queue may be attached behind the fence."},
	{name: attachForSetting, next: attachBehindFence, why: "Attach the queue behind the fence."},
	{name: restoreSetting, next: restoreOutgoingSetting, optional: true, why: "Put the setting back."},
}

// A Replicated database drops the note on every replica at once, so all must run first.
var resumedRules = slices.Concat(onlyIf(isLogged, allResumedRule), []rule{unmarkResumedRule, allResumedRule})

var (
	unloadFencedRule = rule{
		name: "unload-outgoing", next: unloadFenced,
		why: "Detach each table that has run on the fenced tree. It could not claim files there, and has wrongly " +
			"cached them as read.",
	}
	reattachRule = rule{
		name: reattach, next: attachOutgoing, learn: noteResumed, why: "Attach the queue, which empties its caches.",
	}
	unpauseRule = rule{
		name: unpause, next: unpauseOutgoing, despiteLag: true, learn: noteResumed, why: "Let batches begin again.",
	}
	unmarkResumedRule = rule{
		name: unmark, next: unmarkResumed, why: "Drop the note on each replica where the queue is seen to run.",
	}
	allResumedRule = rule{name: "all-resumed", next: require(allResumed)}
)

// cutOver takes the queue up to the commit. The migration's own rules come before the stop and after the fence.
func (v *view) cutOver(m *Replace) (Action, error) {
	return v.follow(holdRules, windowRules, m.ready, stopRules, fenceRules, m.seed, commitRules)
}

// resume gets ingestion running by the shortest way.
func (v *view) resume(m *Replace, p progress) (Action, error) {
	v.resumes = true
	if err := v.everyShard(func(shard *view) error { return shard.unusable(v.cutover.from) }); err != nil {
		return Action{}, err
	}
	v.actOnlyFor((*view).InCutover)
	switch {
	case p == committed:
		return v.follow(swapRules)
	case v.logged():
		return v.resumeLogged(m, p)
	}
	// Under a table that we cannot detach the fence must not be lifted, so the way to run is forward.
	if unseen := v.unseenBehindFence(); unseen != nil {
		action, err := v.forceCommit(m, unseen)
		if err == nil || !v.mayLiftUnseen() {
			return action, err
		}
	}
	return v.follow(undoRules)
}

// underWay returns the cutover that has begun and not ended, if the trees that are known show one.
func (o *Observed) underWay() (c *cutover, committed bool) {
	switch transit := o.Job.Transit(&o.State); {
	case transit.Back:
		return &back, transit.Committed
	case transit.UnderWay:
		return &forward, transit.Committed
	}
	return nil, false
}
