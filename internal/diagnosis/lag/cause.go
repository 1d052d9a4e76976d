package lag

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/survey"
)

// The thresholds, which docs/lag.md explains.
const (
	// pollSlack is how long a poll may be late, beyond the table's wait between polls, before it counts as overdue. A
	// file that is no older than pollSlack also counts as having just arrived.
	pollSlack = 5 * time.Second
	// longestBatch is how long a poll may run without a commit.
	longestBatch = 30 * time.Minute
	// slowKeeperMillis is the mean wait for one Keeper request from which lag blames Keeper. It is higher than the
	// threshold of diagnose, because lag measures for only a moment.
	slowKeeperMillis = 50
	// failuresInARow is how many files must fail in a row, with any error, before lag calls the queue stalled. Fewer
	// failures may be only a few bad objects.
	failuresInARow = 3
)

type verdict struct {
	State State
	Obstacle
	// standsStill says that no file is being read, whatever the rate was a moment ago.
	standsStill bool
}

func stalled[W text.Words](reason Reason, remedy W, format string, args ...any) *verdict {
	return &verdict{Stalled, Obstacle{reason, fmt.Sprintf(format, args...), text.HintOf(remedy)}, true}
}

func behind[W text.Words](reason Reason, remedy W, format string, args ...any) *verdict {
	return &verdict{State: Behind, Obstacle: Obstacle{reason, fmt.Sprintf(format, args...), text.HintOf(remedy)}}
}

// judge tries the rules in order, and returns the verdict of the first rule that applies. The rules that work without a
// count of the unread files come first.
func (e *evidence) judge() verdict {
	for _, rule := range []func() *verdict{
		e.inCutover, e.obstructed, e.keeperDown, e.storageAway, e.failing, e.insertFails, e.keeperUnseen, e.paused,
		e.abandoned, e.notCounted, e.passedOver, e.keepsUp, e.waitsForKeeper, e.atWork, e.resting,
	} {
		if v := rule(); v != nil {
			return *v
		}
	}
	return *e.overdue()
}

// attended reports whether a run of keepermig was at work on the tree between the looks.
func (e *evidence) attended() bool { return !e.before.Tree.Heartbeat.Equal(e.Tree.Heartbeat) }

func (e *evidence) inCutover() *verdict {
	stopped := func(s Subject) bool {
		reason := s.Obstacle().Reason
		return reason == Detached || reason == Fenced || s.SeemsPaused() || !s.Tree.Hold.IsAtRest()
	}
	// A queue that was stopped at only one of the two looks has just been stopped or started, and counts too.
	if (!stopped(e.before) && !stopped(e.Subject)) || !e.attended() {
		return nil
	}
	return behind(Cutover, text.Hintf("wait, then: %s", text.Keepermig("lag "+e.Flag())),
		"a run of keepermig has stopped it for a moment, and that run is still working")
}

func (e *evidence) obstructed() *verdict {
	now, before := e.Obstacle(), e.before.Obstacle()
	switch {
	case now.Reason == OnPause:
		return &verdict{Paused, now, true}
	case now.Reason == "" && (before.Reason == "" || e.count != nil):
		return nil
	case now.Reason == "" || before.Reason == "":
		return &verdict{
			State: Unknown,
			Obstacle: Obstacle{NotCounted, "it was stopped or started just now, while lag was measuring it",
				text.Keepermig("lag " + e.Flag()).Hint()},
		}
	}
	return &verdict{Stalled, now, true}
}

var diagnoseLive = text.Keepermig("diagnose --live 30s")

func (e *evidence) treeUnread() string { return cmp.Or(e.before.Tree.Unread, e.Tree.Unread) }

func (e *evidence) keeperDown() *verdict {
	if e.treeUnread() == "" || !keeperSilent(e.first, e.second, e.Subject) {
		return nil
	}
	return stalled(KeeperAway, diagnoseLive, "Keeper answers neither %s nor keepermig: %s", hostsOf(e.readers()),
		e.treeUnread())
}

func (e *evidence) keeperUnseen() *verdict {
	if e.treeUnread() == "" {
		return nil
	}
	cause := fmt.Sprintf("its tree on Keeper %s cannot be read: %s. %s", e.Tree.Keeper, e.treeUnread(), e.logsShow())
	return &verdict{State: Unknown,
		Obstacle: Obstacle{KeeperAway, cause, text.Hintf("check --keeper, then: %s", diagnoseLive)}}
}

func (e *evidence) startAgain() string {
	return "if no plan of keepermig is working on the queue, run this on each replica: " + e.Members[0].ToStart()
}

func (e *evidence) paused() *verdict {
	_, running := e.running()
	if !e.before.SeemsPaused() || !e.SeemsPaused() || e.Tree.Polls != e.before.Tree.Polls || running >= betweenLooks {
		return nil
	}
	if !e.Tree.Hold.IsAtRest() {
		return stalled(NotPolling, e.Tree.Hold.Acting().SeeStatus(),
			"it has stopped polling on %s: plan %s paused it, and no run is at work to start it again",
			hostsOf(e.readers()), e.Tree.Hold.Acting().Plan)
	}
	return stalled(NotPolling, e.startAgain(), "it has stopped polling on %s, as after SYSTEM PAUSE or STOP",
		hostsOf(e.readers()))
}

func (e *evidence) whyUncounted() text.Hint {
	why, remedy := survey.Unlistable(e.uncounted)
	if errors.Is(e.uncounted, errNoListing) {
		return text.Plain("its files are not counted: " + why)
	}
	return text.Hintf("its files are not counted: %s; %s", why, remedy)
}

func (e *evidence) notCounted() *verdict {
	if e.count != nil {
		return nil
	}
	why, remedy := survey.Unlistable(e.uncounted)
	if errors.Is(e.uncounted, errNoListing) {
		remedy = text.Keepermig("lag " + e.Flag()).Hint()
	}
	return &verdict{
		State:    Unknown,
		Obstacle: Obstacle{NotCounted, "its files cannot be counted: " + why + ". " + e.logsShow(), remedy},
	}
}

// logsShow says what the servers' logs show of the queue's last read. Messages use it when the files cannot be counted.
func (e *evidence) logsShow() string {
	shown := "The servers' logs show no read in the last day"
	if last := e.lastRead(); !last.IsZero() {
		shown = "The servers' logs show its last read " + text.Duration(max(0, e.idle()).Round(time.Second)) + " ago"
	} else if !e.work.Shown {
		shown = "The servers' logs cannot be read"
	}
	if host, running := e.running(); running >= betweenLooks && running > e.idle()-pollSlack {
		shown += fmt.Sprintf(", and a poll has been running on %s for %s", host, text.Duration(running))
	}
	return shown
}
