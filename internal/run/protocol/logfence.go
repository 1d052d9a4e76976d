package protocol

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// In a Replicated database with SYSTEM PAUSE the fence is put up under tables that are only paused.
// Those keep the claims on files that they had lined up, so the fence must delete them.

const confirmPause Transition = "confirm-pause"

var (
	deadClaimRules = onlyIf(fencesFirst, in(plan.StepFence,
		awaitClaimsRule,
		rule{
			name: confirmPause, next: confirmPauses, learn: noteDeadClaims,
			why: "Pause again, in case a server has restarted. After that, no replica is reading the files of the " +
				"claims that remain.",
		},
	)...)
	fencePausedRules = onlyIf(fencesFirst, rule{
		name: "fence-paused", step: plan.StepFence, next: fencePaused, undoneBy: lift,
		why: "Delete the processing node of {from}, with the claims in it. " +
			"No table anywhere can claim a file from that tree any more, " +
			"so the DETACH is safe whenever a replica runs it.",
	})
	// fenceAllRules are for an undo that finds only some shards fenced, since its DETACH is for all.
	fenceAllRules = onlyIf(mustFenceAll,
		slices.Concat([]rule{noteJoinedRule, pauseRule, drainRule}, deadClaimRules, fencePausedRules)...)
)

func mustFenceAll(v *view) bool {
	return fencesFirst(v) && v.someShard(func(other *view) bool {
		for i := range other.Tables {
			if t := other.table(i); attached(t.outgoing) && other.outOfReach(t) == nil &&
				v.someShard((*view).isFenced) {
				return true
			}
		}
		return false
	})
}

func (v *view) isFenced() bool { return !v.from().Open }

func (v *view) isOpen() bool { return v.from().Open }

// inTheWay lists the claims that keep {from} from being fenced.
func (v *view) inTheWay() []s3queue.Claim {
	if v.isFenced() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(v.from().Claims), func(c s3queue.Claim) bool {
		return c.Blocks() && !c.IsOnFile()
	})
}

type claimFacts struct {
	// deadClaims were there before every table was last seen to be paused, so no table is reading their files.
	deadClaims []s3queue.Claim
}

func noteDeadClaims(v *view, o outcome) {
	if o.workedEverywhere() {
		v.Memory.deadClaims = v.from().Claims
	}
}

func (m *Memory) isDead(claim s3queue.Claim) bool {
	return slices.ContainsFunc(m.deadClaims, func(dead s3queue.Claim) bool {
		return dead.Node == claim.Node && dead.Since.Equal(claim.Since)
	})
}

func confirmPauses(v *view) (Effect, error) {
	if !slices.ContainsFunc(v.inTheWay(), func(c s3queue.Claim) bool { return !v.Memory.isDead(c) }) {
		return nil, nil
	}
	if err := v.onlyOursMayClaim(); err != nil {
		return nil, err
	}
	scripts := v.scripts(func(t table) []Statement { return t.when(v.reads(t), Pause, t.outgoing.Name) })
	for i, script := range scripts {
		scripts[i].SameStart = v.Memory.pausedIn[script.Table.Index]
	}
	return v.sendScripts(scripts)
}

// onlyOursMayClaim returns an error unless every table that could be reading from {from} is one that this run has
// paused.
func (v *view) onlyOursMayClaim() error {
	if err := v.allInReach(); err != nil {
		return err
	}
	for _, entry := range v.from().Entries() {
		ours := v.someTable(func(t *plan.TableState) bool {
			return t.On.Wrote(entry) && placement(t, v.cutover.from).UUID == entry.Table
		})
		if !ours && (!slices.Contains(v.Job.LeftBehind, entry) || slices.Contains(v.from().Polling, entry)) {
			return fmt.Errorf(
				"%s cannot be fenced, because a table on %s that this run has not paused may be reading from it; "+
					"give its replica with --clickhouse", v.from().Location, entry.Host)
		}
	}
	return nil
}

// fencePaused deletes the processing node together with the dead claims in it. The transaction fails if a table has
// taken any other claim.
func fencePaused(v *view) (Effect, error) {
	if v.isFenced() {
		return nil, nil
	}
	change := v.fencing()
	change.Claims = v.inTheWay()
	if len(change.Claims) > 0 {
		return change, v.onlyOursMayClaim()
	}
	return change, nil
}

// resumeLogged is restore for a Replicated database, before every shard has committed.
func (v *view) resumeLogged(m *Replace, p progress) (Action, error) {
	var barred error
	if p == uncommitted {
		barred = v.everyShard((*view).unseenBehindFence)
		if barred == nil && !v.someShard((*view).isOpen) {
			if action, _ := v.follow([]rule{awaitMembersRule}); action.Effect != nil {
				return action, nil
			}
			barred = v.detachMayBePending()
		}
		if barred == nil || mustFenceAll(v) && v.someShard((*view).isOpen) {
			return v.follow(undoRules)
		}
	}
	action, err := v.forceCommitLogged(m)
	switch {
	case barred == nil:
	case err != nil:
		err = fmt.Errorf("%w; and the cutover cannot be finished instead: %w", barred, err)
	default:
		action.Warning = text.Hintf("%v%s", barred, finishedInstead)
	}
	return action, err
}

// forceCommitLogged takes the shards that have yet to commit there. A replica that is away follows from the log.
func (v *view) forceCommitLogged(m *Replace) (Action, error) {
	if m == nil || m.forcedCommit == nil {
		return Action{}, errOnlyMovesPressOn
	}
	if err := v.everyShard(func(shard *view) error {
		return cmp.Or(shard.unusable(v.cutover.from.Other()), shard.someInReach())
	}); err != nil {
		return Action{}, err
	}
	if v.someShard((*view).isOpen) {
		return Action{}, fmt.Errorf("%s has a tree that is not fenced", v.Job.Name())
	}
	v.excuses = true
	v.actOnlyFor(func(shard *view) bool {
		c, past := shard.underWay()
		return c != nil && !past
	})
	return v.follow([]rule{detachRule}, m.forcedCommit, commitRules)
}

var errOnlyMovesPressOn = errors.New("only a move can be finished without every replica; bring that replica back, " +
	"or remove it with SYSTEM DROP DATABASE REPLICA if it is gone for good")

// mayLiftLogged returns an error unless every replica has run the last DETACH. If a shard is open already, that was
// shown before its fence was lifted.
func (v *view) mayLiftLogged() error {
	if err := v.everyShard((*view).nothingCanStillArrive); err != nil || v.someShard((*view).isOpen) {
		return err
	}
	return v.detachMayBePending()
}
