package simulator

import "github.com/keepermig/keepermig/s3queue"

// This file is about tables that no system table shows, and what happens when they come back.

func (w *world) detachDatabase(r *replica) {
	for _, t := range r.tables {
		if t.attached {
			w.detach(t, stoppedMidFile)
			t.attached = true // as it will be again with its database
		}
	}
	r.databaseDetached = true
}

// attachDatabase does nothing where that would bind a table to another tree than it had, with or without us.
func (w *world) attachDatabase(r *replica) (done bool) {
	if !r.databaseDetached || !r.up || r.macros["place"] == movedPlace {
		return false
	}
	r.databaseDetached = false
	for _, t := range r.tables {
		if t.attached {
			w.excuseStartOnLostTree()
			w.attach(t)
		}
	}
	return true
}

var (
	noQueryLog = s3queue.Observation{Why: "a database may be detached"}
	inQueryLog = s3queue.Seen("attach it", "a database is detached")
	noneLogged = s3queue.RuledOut("no database is detached")
)

func (w *world) queryLog(r *replica) s3queue.Observation {
	switch {
	case w.setup.NoLog:
		return noQueryLog
	case r.databaseDetached:
		return inQueryLog
	}
	return noneLogged
}

func (s Setup) hidesOwner() bool { return s.DetachedDatabase || s.DetachedTable }

// hide takes a replica's table out of sight, and out of the plan.
func (w *world) hide(r *replica) {
	r.inPlan = false
	if w.setup.DetachedTable {
		w.detach(r.tables[0], "")
	} else {
		w.detachDatabase(r)
	}
}

// aftermath is the worst that can follow a finished plan: the last DROP, and every old table back.
func (w *world) aftermath() {
	if w.setup.Job == Ghost && w.setup.hidesOwner() {
		for _, r := range w.replicas {
			if t := r.named(queueName); r.inPlan && t != nil {
				w.drop(t, stoppedMidFile)
				r.stoppedBy = operatorStopped
			}
		}
	}
	if w.planned().Migrates() && !w.setup.returns() && w.current == w.target() && !w.setup.Replicated {
		w.rebuildFromOldStatement()
	}
	for _, r := range w.replicas {
		w.attachDatabase(r)
		if t := r.named(queueName); w.setup.hidesOwner() && !r.inPlan && t != nil && !t.attached {
			w.attach(t)
		}
	}
	if w.setup.Job == Orphan && w.source().exists && !w.source().open {
		w.pass(tick)
		w.reopen()
	}
}

// rebuildFromOldStatement is a replica that is made from version control, which still has the old path.
func (w *world) rebuildFromOldStatement() {
	rebuilt := w.addReplica(false)
	if w.attachIfKeeperAnswers(w.create(rebuilt, queueName, w.setup.keeperPath(w.source()))) != nil {
		w.replicas = w.replicas[:len(w.replicas)-1]
	}
}

// reopen takes back an orphan's clean-up, as inspect advises.
func (w *world) reopen() {
	w.current = w.source()
	if w.setup.Ordinary { // keepermig detaches no such table, and says so
		defer w.detachUnplanned()()
	}
	if err := w.runWhole(w.planRestore(s3queue.OrphanTree)); err != nil {
		w.failf("the orphan cannot be opened again: %v", err)
	}
}

// detachUnplanned detaches the tables that a reopening asks to have detached, and returns what attaches them.
func (w *world) detachUnplanned() (attach func()) {
	var detached []*table
	for _, r := range w.replicas {
		if t := r.named(queueName); !r.inPlan && t != nil && t.runs() && !t.tree.open {
			w.detach(t, stoppedMidFile)
			detached = append(detached, t)
		}
	}
	return func() {
		for _, t := range detached {
			w.attach(t)
		}
	}
}
