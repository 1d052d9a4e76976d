// Package simulator runs the real protocol and the real loop on a seeded model of
// the replicas, both Keepers, the bucket and its writer. docs/testing.md lists the
// model's rules, and where each was tried on the real engine.
package simulator

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

const (
	database, queueName = "d", "q"
	queuePath           = "/q/d/q"
	// These are roots that only a mistake leads to: in a server's config, and in our flags.
	elsewhere, otherRoot = "elsewhere", "other"
	tick                 = 5 * time.Millisecond
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// cluster is everything outside keepermig.
type cluster struct {
	setup  Setup
	guards Guards
	// random drives the servers and the writer, and never the faults.
	random *rand.Rand
	now    time.Time

	// worlds has one element, or one for each shard.
	worlds  []*world
	keepers map[string]*outage
	trees   []*tree
	// onTheWay holds requests and statements that have yet to have their effect.
	onTheWay      []delivery
	tables, hosts int
	log           ddlLog

	// misled says that keepermig and the servers have meant different roots by aux.
	// Those may keep a tree of their own making.
	misled bool

	// isMeddledWith says that the operator has changed a table, or added a replica.
	isMeddledWith bool

	// frozen is the run beside which another is at work.
	frozen *program

	plan     plan.Plan
	finished map[int]bool

	story   *story
	tally   *Tally
	failure error
}

// world is one queue: its replicas, its trees and its bucket.
type world struct {
	*cluster
	// place is the end of its trees' path.
	place, path string

	replicas []*replica
	// current is the tree that has the queue's progress.
	current   *tree
	bucket    bucket
	selection selection
	// openedByHand says that the operator has given the copy a processing node, and openedInCutover that a rollback had
	// fenced it.
	openedByHand, openedInCutover bool
	// mustStayPaused says that a plan other than the history's own has paused the queue.
	mustStayPaused bool
	// startedAnew says that a table was attached while its tree was lost, and not by keepermig.
	startedAnew bool
	// saved is the backup that a restore writes.
	saved tree
	// second is the second cutover of an altered queue, once that has begun.
	second *plan.Job
}

func (c *cluster) allReplicas() []*replica {
	if len(c.worlds) == 1 {
		return c.worlds[0].replicas
	}
	return slices.Concat(c.worlds[0].replicas, c.worlds[1].replicas)
}

// outage is a time during which a server is down for all, only cut off from keepermig, or at its memory limit.
type outage struct {
	downUntil, cutUntil, fullUntil time.Time
}

func (o *outage) down(now time.Time) bool { return now.Before(o.downUntil) }

func (o *outage) away(now time.Time) bool { return o.down(now) || now.Before(o.cutUntil) }

type delivery struct {
	at      time.Time
	deliver func()
	// runningOn is set for a statement that system.processes shows.
	runningOn *replica
}

// forever is the length of an outage that only the end of the faults ends.
const forever = 1000 * time.Hour

// job is the one that the queue's trees and tables now belong to.
func (w *world) job() *plan.Job {
	if w.second != nil {
		return w.second
	}
	return w.planned()
}

func (w *world) planned() *plan.Job {
	if len(w.plan.Jobs) > 1 && w.plan.Jobs[1].Source.Path == w.path {
		return &w.plan.Jobs[1]
	}
	return &w.plan.Jobs[0]
}

func (w *world) failf(format string, args ...any) {
	if w.failure == nil {
		w.failure = fmt.Errorf(format, args...)
		w.story.tellf("BROKEN: %v", w.failure)
	}
}

// pass lets time go by, in which the servers and the writer do a little.
func (w *world) pass(d time.Duration) {
	steps := 1
	if d > tick {
		steps = 4
	}
	for range steps {
		w.now = w.now.Add(d / time.Duration(steps))
		w.deliver()
		for _, each := range w.worlds {
			if d > tick || w.random.IntN(3) == 0 {
				each.step(true)
			}
		}
	}
}

func (w *world) deliver() {
	for i := 0; i < len(w.onTheWay); i++ {
		if d := w.onTheWay[i]; !d.at.After(w.now) {
			w.onTheWay = append(w.onTheWay[:i:i], w.onTheWay[i+1:]...)
			d.deliver()
			i = -1
		}
	}
}

// step lets each table take one step, and reports whether any had something to do.
func (w *world) step(writing bool) (busy bool) {
	if writing && w.random.IntN(8) == 0 {
		w.upload()
	}
	for _, r := range w.replicas {
		if r.down(w.now) {
			continue
		}
		if !r.up {
			w.start(r)
		}
		if w.setup.Replicated {
			busy = w.replay(r) || busy
		}
		if r.stoppedBy != "" && w.whyNotReading(r) == "" {
			r.stoppedBy = ""
		}
		for _, t := range r.tables {
			if t.runs() && !w.keepers[t.tree.ensemble].down(w.now) {
				busy = w.work(t) || busy
			}
		}
	}
	return busy
}

// expireClaims is the six hours after which a dead owner's claim goes.
func (w *world) expireClaims() {
	for _, t := range w.trees {
		t.release(func(c claim) bool { return c.owner.uuid == "" })
	}
}

// tree returns the tree at a path of an ensemble, whether or not it exists.
func (w *world) tree(ensemble, path string) *tree {
	for _, t := range w.trees {
		if t.ensemble == ensemble && t.path == path {
			return t
		}
	}
	t := &tree{ensemble: ensemble, path: path}
	w.trees = append(w.trees, t)
	return t
}

// sides returns the tree that the queue is to leave, and the one that it is to go to.
func (w *world) sides() (source, target *tree) {
	own := w.tree(s3queue.DefaultKeeper, w.path)
	switch {
	case w.second != nil:
		return w.tree(s3queue.DefaultKeeper, w.path+temporarySuffix), own
	case w.setup.returns():
		return own, w.tree(s3queue.DefaultKeeper, w.path+temporarySuffix)
	}
	return own, w.tree("aux", w.path)
}

func (w *world) source() *tree {
	source, _ := w.sides()
	return source
}

func (w *world) target() *tree {
	_, target := w.sides()
	return target
}
