package simulator

import (
	"iter"
	"slices"

	"github.com/keepermig/keepermig/internal/run/apply"
)

// This file is about plans of two jobs that have nothing to do with each other.

func (c *cluster) isFleet() bool { return c.setup.TwoShards && !c.setup.Replicated }

func (p *process) chooseJobs(options *apply.Options) {
	if !p.isFleet() {
		return
	}
	options.KeepGoing = p.command.KeepGoing
	if p.command.Parallel {
		options.Parallel = 2
	}
	for i := range p.plan.Jobs {
		if p.of(&p.plan.Jobs[i]).isSkipped() {
			options.Skip = map[int]bool{i + 1: true}
		}
	}
}

func (p *process) isSkipped() bool {
	return p.isFleet() && p.command.FirstOnly && p.world != p.worlds[0]
}

// interleave runs the workers as coroutines, so that the seed decides whose effect comes next.
func (p *process) interleave(n int, work func(int)) {
	var workers []func() (struct{}, bool)
	for i := range n {
		next, stop := iter.Pull(func(yield func(struct{}) bool) {
			var handOver func()
			handOver = func() {
				if !yield(struct{}{}) {
					p.die()
				}
				p.yield = handOver
			}
			p.yield = handOver
			work(i)
		})
		defer dieQuietly(stop)
		workers = append(workers, next)
	}
	for len(workers) > 0 {
		i := p.random.IntN(len(workers))
		if _, goesOn := workers[i](); !goesOn {
			workers = slices.Delete(workers, i, i+1)
		}
	}
	p.yield = nil
}

// dieQuietly ends a worker of a run that has been killed in another.
func dieQuietly(stop func()) {
	defer func() {
		if killed := recover(); killed != nil && killed != errKilled { //nolint:errorlint // it is our own panic
			panic(killed)
		}
	}()
	stop()
}

// trouble notes which worlds a fault that strikes at this one's point can harm.
func (p *process) trouble(kind FaultKind) {
	own := slices.Contains(fates, kind) || kind == Restart || kind == ReplicaDown || kind == ReplicaCut
	for _, other := range p.processes {
		other.troubled = other.troubled || other == p || !own
	}
}

// isAtEase reports whether nothing is wrong with the world or the Keepers.
func (p *process) isAtEase() bool {
	for _, ensemble := range p.keepers {
		if ensemble.away(p.now) || p.now.Before(ensemble.fullUntil) {
			return false
		}
	}
	return len(p.onTheWay) == 0 && p.command.Flags == RightFlags &&
		!slices.ContainsFunc(p.replicas, func(r *replica) bool {
			return !r.up || r.away(p.now) || p.whyNotReading(r) != "" || r.macros["place"] == movedPlace ||
				r.aux != "aux"
		})
}
