package apply

import (
	"slices"
	"sync"
)

// MaxParallel bounds Options.Parallel, and with it the connections to each replica.
const MaxParallel = 64

// inParallel calls work for the drivers in their order, up to width at once, until
// one call says not to go on. Jobs whose trees overlap never run together.
func inParallel(host Host, width int, drivers []*driver, work func(*driver) (goOn bool)) {
	list := &worklist{waiting: slices.Clone(drivers)}
	worker := func(int) {
		for d := list.take(); d != nil; d = list.take() {
			list.finish(d, work(d))
		}
	}
	width = min(width, len(drivers))
	if width > 1 {
		host.Together(width, worker)
	} else {
		worker(0)
	}
}

type worklist struct {
	mu               sync.Mutex
	waiting, working []*driver
}

// take returns nil if no job can begin now. One that must wait is then taken by the worker that it waits for.
func (l *worklist) take() *driver {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, d := range l.waiting {
		if !slices.ContainsFunc(l.working, d.sharesTree) && !slices.ContainsFunc(l.waiting[:i], d.sharesTree) {
			l.waiting, l.working = slices.Delete(l.waiting, i, i+1), append(l.working, d)
			return d
		}
	}
	return nil
}

func (l *worklist) finish(d *driver, goOn bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.working = slices.DeleteFunc(l.working, func(other *driver) bool { return other == d })
	if !goOn {
		l.waiting = nil
	}
}

func (d *driver) sharesTree(other *driver) bool {
	return d.shards.shareTree(other.shards)
}
