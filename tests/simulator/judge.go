package simulator

import (
	"errors"
	"fmt"
	"slices"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// judgeGates holds at every moment. A tree that a server builds is open until it is adopted, and is judged at the end.
func (w *world) judgeGates() {
	isCopy := w.job().Kind == plan.KindMove ||
		(w.job().Kind == plan.KindAlter && w.target().hold != nil && !w.target().hold.Founded.IsZero())
	if isCopy && w.source().hasQueue() && w.target().hasQueue() && !w.openedByHand {
		w.failf("both trees are open")
	}
}

// judgePoll holds unless we would crash a server before 26.7.
// No statement can reach a table outside the plan, nor one that the operator sets going.
func (w *world) judgePoll(t *table) {
	outOfReach := !t.on.inPlan || t.name == t.on.strayView || t.byHand || t.namedByHand
	if w.setup.NoPause && t.hashRing && !t.ordered && !t.tree.open && !outOfReach {
		w.failf("a table with the hash ring polls behind a fence, which crashes %s", t.on.host)
	}
}

func (w *world) judgeCommit(to *tree) {
	from := w.current
	if from.hasQueue() {
		w.failf("the commit came while the other tree was open")
	}
	if w.job().Conversion == nil && from.progress != to.progress {
		w.failf("the copy is not equal to the source at the commit")
	}
	if from.pause != to.pause {
		w.failf("the record of the pause has not gone along with the queue")
	}
	w.excuseUnlisted(from, to)
	w.current = to
}

func (w *world) judgeErasing(t *tree, counters keySet) {
	for key := 0; w.job().Rule != nil && key < keyCount; key++ {
		if (counters & w.passedUnread(t)).has(key) && !slices.Contains(w.job().Rule.Keys, keyName(key)) {
			w.failf("the only record of %s is being deleted, and the plan does not name it", keyName(key))
		}
	}
	for _, r := range w.replicas {
		if w.job().Migrates() && r.inPlan && r.stoppedBy != "" && w.whyNotReading(r) != "" {
			w.failf("the way back is being deleted, although on %s %s", r.host, w.whyNotReading(r))
		}
	}
}

// whyNotReading is the truth about a replica, or about what it will do once it is up again.
func (w *world) whyNotReading(r *replica) string {
	switch t := r.named(queueName); {
	case t == nil:
		return "the queue is gone"
	case !t.runs():
		return "the queue is detached"
	case !t.hasView():
		return "the queue has no view"
	case !t.tree.hasQueue():
		return "the queue is behind a fence"
	case t.tree != w.current:
		return "the queue is on another tree than its progress"
	case t.paused && r.up:
		return "the queue is paused"
	}
	return ""
}

// exitCode is the program's exit code for a run's error.
func exitCode(err error) int {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, apply.ErrIngestionStopped):
		return 6
	case errors.Is(err, apply.ErrStoppedEarly):
		return 5
	case fault.IsRefusal(err):
		return 3
	case errors.Is(err, fault.ErrBadInput):
		return 2
	}
	return 1
}

// foresight is what was so, and what a dry run said, before a run.
type foresight struct {
	// current and atEase have an element for each world.
	current []*tree
	atEase  []bool
	// made says that a dry run was made.
	made, hadDetached bool
	statements        []sentStatement
	err               error
}

func (p *process) foresee() foresight {
	var f foresight
	for _, each := range p.processes {
		f.current, f.atEase = append(f.current, each.current), append(f.atEase, p.isFleet() && each.isAtEase())
	}
	// The dry run of a repair shows the statements that its plan had.
	if !p.command.DryRun || p.setup.Job == Repair || p.isFleet() || p.someLags() || p.guards.NoDryRuns ||
		p.command.OutsideWindow ||
		len(p.onTheWay) > 0 || p.command.Flags != RightFlags {
		return f
	}
	snapshot := p.Look(nil, p.plan.Jobs, apply.Look{}) //nolint:staticcheck // the model takes no context
	if len(snapshot.Away) > 0 {
		return f
	}
	actions, err := protocol.Foresee(p.plan.WithMembers(snapshot.Survey).Jobs, op.ForProtocol, snapshot.Survey,
		p.Finished()[1], p.command.Rollback)
	within := func(phase plan.Phase) bool { return phase == "" || phase.Within(p.command.Through) }
	if stop, is := errors.AsType[*protocol.Stop](err); is && within(stop.Phase) {
		f.err = err
	}
	for _, a := range actions {
		if send, is := a.Effect.(protocol.Send); is && within(a.Phase) {
			for _, script := range send.Scripts {
				for _, s := range script.Statements {
					f.statements = append(f.statements, sentStatement{script.Table.Address, s.Verb})
				}
			}
		}
	}
	f.made = true
	f.hadDetached = slices.ContainsFunc(snapshot.Survey.Replicas, func(r s3queue.Replica) bool {
		return len(r.Dormant) > 0
	})
	return f
}

func (c *cluster) someLags() bool {
	return slices.ContainsFunc(c.allReplicas(), func(r *replica) bool {
		return (c.setup.Replicated && r.world.logIsDown()) || c.now.Before(r.stuckUntil) ||
			(r.up && r.reached < len(c.log.entries))
	})
}

func (p *process) judgeExit(err error, before foresight) {
	code := exitCode(err)
	p.tally.count(p.tally.Exits, fmt.Sprint(code))
	for i, each := range p.processes {
		each.judgeWorld(err, before.current[i], before.atEase[i])
	}
	if before.made && len(p.command.Faults) == 0 {
		p.judgeDryRun(err, before)
	}
}

func (p *process) judgeWorld(err error, currentBefore *tree, wasAtEase bool) {
	code, stopped := exitCode(err), p.stoppedByUs()
	inDoubt := func(each *process) bool { return each.overtaken || each.lagged || !each.seenToRun() }
	switch {
	case p.overtaken: // no run can answer for what another does after its last look
	// A living run answers for a job that it has.
	case p.isFleet() && p.isHeldByAnother():
	case !p.isFleet() && errors.Is(err, apply.ErrBusy) && slices.ContainsFunc(p.processes, (*process).isHeldByAnother):
	case stopped != "" && code != 6:
		p.failf("exit %d, although %s", code, stopped)
	case code != 6 && code != 2 && p.lostSightOfMoved && !p.shared && !p.isSkipped():
		p.failf("exit %d, although the queue has moved and its Keeper is down", code)
	case stopped != "" && wasAtEase && !p.troubled:
		p.failf("a failure of the other job has left this one stopped: %s", stopped)
	case code == 6 && !slices.ContainsFunc(p.processes, inDoubt):
		p.failf("exit 6, although every replica was seen to run")
	case code == 3 && !p.shared && p.current != currentBefore:
		p.failf("exit 3, although the queue has moved")
	case errors.Is(err, keeper.ErrOutOfMemory) && onlyDeletes(*p.job()) && !p.command.Rollback &&
		len(p.command.Faults) == 0:
		p.failf("the clean-up gives up at Keeper's memory limit")
	case code == 0 && !p.shared && !p.isSkipped():
		p.judgeGoal()
	}
}

func (p *process) isHeldByAnother() bool {
	return slices.ContainsFunc(slices.Concat(p.source().locks, p.target().locks), func(l *lock) bool {
		return l.holder.beats && !l.holder.replaced
	})
}

func (p *process) stoppedByUs() string {
	if !p.job().Stops() {
		return ""
	}
	for _, r := range p.replicas {
		if p.job().Kind == plan.KindReopen && p.isAsReopeningFoundIt(r) {
			continue
		}
		if p.job().Builds() && p.source().metadata == "" && p.isAsReopeningFoundIt(r) {
			continue
		}
		if why := p.whyNotReading(r); r.inPlan && r.stoppedBy == "" && why != "" {
			return "on " + r.host + " " + why
		}
	}
	return ""
}

// isAsReopeningFoundIt holds for a replica behind a fence that was there before. A mark
// stops nothing, so one that a run without Keeper may have missed does not count.
func (p *process) isAsReopeningFoundIt(r *replica) bool {
	t := r.named(queueName)
	return !p.source().open && (len(r.placeholders) == 0 || (!p.sawAll && t != nil && t.runs()))
}

// seenToRun holds if the run's last look had every reason to find all well.
func (p *process) seenToRun() bool {
	return p.sawAll && p.command.Flags == RightFlags && !slices.ContainsFunc(p.replicas, func(r *replica) bool {
		return (r.inPlan || p.setup.Replicated) && (p.whyNotReading(r) != "" || len(r.placeholders) > 0)
	})
}

// judgeGoal holds if a run that says that it is done has reached its goal.
func (p *process) judgeGoal() {
	job, c := p.job(), p.command
	if job.Kind == plan.KindReopen && !c.Rollback && c.Through != plan.Prepare && c.Flags == RightFlags &&
		!p.source().open {
		p.failf("the restore exits 0, and the tree is still fenced")
	}
	if job.Rule != nil && job.Rule.Selection != nil && !c.Rollback && c.Through != plan.Prepare &&
		c.Flags == RightFlags {
		p.judgeSelected()
	}
	if !c.Rollback && c.Through != plan.Prepare && c.Flags == RightFlags {
		p.judgePauseOrItsEnd()
	}
	if job.Repair != nil && !c.Rollback && c.Through == plan.Prune {
		p.judgeRepaired()
	}
	if !job.Copies() && job.Kind != plan.KindConvert {
		return
	}
	switch {
	case p.setup.Job == Alter && c.Rollback && p.current.isWidened():
		p.failf("rollback exits 0, and the queue has its new definition")
	case p.setup.Job == Alter && !c.Rollback && c.Through != plan.Prepare:
		p.judgeAltered()
	case c.Rollback && p.current != p.source():
		p.failf("rollback exits 0, and the queue is still on the target")
	case c.Rollback && c.Flags == RightFlags && p.leftOver() != "":
		p.failf("rollback exits 0, and leaves %s", p.leftOver())
	case !c.Rollback && c.Through != plan.Prepare && p.current != p.target():
		p.failf("apply exits 0, and the queue is still on the source")
	case !c.Rollback && c.Through == plan.Prune && p.source().progress != progress{} && !p.misled:
		p.failf("prune exits 0, and the old tree is still there")
	case !c.Rollback && c.Through == plan.Prune && c.Flags == RightFlags && p.leftOver() != "":
		p.failf("prune exits 0, and leaves %s", p.leftOver())
	}
}

// leftOver names something of the plan's that is still there.
func (w *world) leftOver() string {
	for _, r := range w.replicas {
		// With its queue dropped, a detached database cannot be told from a dropped one.
		if !r.databaseDetached && r.reached == len(w.log.entries) &&
			(r.named(w.job().Tables[0].Spare) != nil || len(r.placeholders) > 0) {
			return "a table on " + r.host
		}
	}
	for _, t := range []*tree{w.source(), w.target()} {
		skeleton := t.hold != nil && t.hold.Stage == s3queue.HoldSkeleton
		if !skeleton && ((t.hold != nil && t.hold.Binding()) || t.registry.Has(s3queue.Pin(w.job().PlanID)) ||
			(t != w.current && t.exists && t.tombstone == nil && !w.misled)) {
			return "something on " + t.ensemble
		}
	}
	return ""
}

// judgeDryRun holds if the run refused what the dry run did, and sent just what that showed.
func (p *process) judgeDryRun(err error, f foresight) {
	byAddress := func(a, b sentStatement) int { return slices.Compare([]byte(a.address), []byte(b.address)) }
	// No survey shows whether a detached table's setting is off, so the dry run must suppose so.
	if f.hadDetached {
		restores := func(s sentStatement) bool {
			return s.verb == protocol.DeduplicationOn || s.verb == protocol.HashRingOn || s.verb == protocol.CarryBack
		}
		f.statements, p.sent = slices.DeleteFunc(f.statements, restores), slices.DeleteFunc(p.sent, restores)
	}
	// Nor whether a PAUSE will leave claims, for which it is sent again.
	if p.setup.Replicated {
		pauses := func(s sentStatement) bool { return s.verb == protocol.Pause }
		f.statements, p.sent = slices.DeleteFunc(f.statements, pauses), slices.DeleteFunc(p.sent, pauses)
	}
	slices.SortStableFunc(f.statements, byAddress)
	slices.SortStableFunc(p.sent, byAddress)
	switch retried := p.passed[Point{Before, "end-stop"}] > 0 && p.job().Conversion != nil; {
	case f.err != nil && err == nil:
		p.failf("the dry run refused what the run did: %v", f.err)
	case err == nil && !retried && !slices.Equal(f.statements, p.sent):
		p.failf("the dry run showed %v, and the run sent %v", f.statements, p.sent)
	}
}

// judgeEnd comes once the faults have ended, and a run has had its way.
func (w *world) judgeEnd() {
	w.expireClaims()
	w.upload()
	for quiet := 0; quiet < 3; quiet++ {
		if w.step(false) {
			quiet = 0
		}
	}
	if w.source().open && w.target().open && !w.misled {
		w.failf("both trees are open")
	}
	for _, r := range w.replicas {
		t := r.named(queueName)
		switch why := w.whyNotReading(r); {
		case !r.inPlan && t != nil && t.tree != w.current && !t.tree.open && !w.setup.Replicated:
		case why != "":
			w.failf("in the end, on %s %s", r.host, why)
		case t.deduplicates == w.setup.DeduplicationOff || (t.hashRing != w.setup.HashRing && !t.ordered):
			w.failf("in the end, on %s the setting is not put back", r.host)
		}
	}
	for _, u := range w.bucket.uploads {
		w.judgeRows(u)
	}
}

func (w *world) judgeRows(u *upload) {
	least, most := w.arrivals(u)
	twice, lost := max(u.rows[0], u.rows[1]) > most, min(u.rows[0], u.rows[1]) < least
	lost = lost && w.setup.definition(w.current.isWidened()).glob.matches(u.key)
	switch {
	case twice && u.twiceBy == "":
		w.failf("rows of %s arrived twice", keyName(u.key))
	case lost && u.lostBy == "" && !w.current.failed.has(u.key):
		w.failf("rows of %s were lost", keyName(u.key))
	case twice:
		w.tally.count(w.tally.Excuses, string(u.twiceBy))
	case lost && u.lostBy != "":
		w.tally.count(w.tally.Excuses, string(u.lostBy))
	}
}

func onlyDeletes(job plan.Job) bool {
	edit, is := op.Decode(job).Recipe().(protocol.Edit)
	return is && edit.OnlyDeletes()
}
