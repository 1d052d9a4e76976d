package verify

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/rows"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/s3queue"
)

// This file fetches the history that can explain a difference in rows. The history of files and targets is not fetched
// while all rows agree.

// past is what the tree and the servers remember of one file.
type past struct {
	tree.Record
	reads, failures []clickhouse.Try
}

// memory is what the servers remember, apart from the history of single files.
type memory struct {
	// since is the time from which every server remembers every read.
	since time.Time
	// started holds when each host's server started.
	started map[string]time.Time
	// queueChanged is when the queue's table was last created or altered, on any server.
	queueChanged   time.Time
	hasOwnTimeZone bool
	// ofTargets and ofViews hold the statements that were run on each target and on each view.
	ofTargets map[*rows.Target][]clickhouse.Event
	ofViews   map[*rows.Route][]clickhouse.Event
	// controls holds, for each target, the read times of the files that have all their rows in that target.
	controls map[*rows.Target][]readTime
}

// differs reports whether anything about a compared file needs explaining.
func (c *comparison) differs(place int) bool {
	return slices.ContainsFunc(c.findingsOf(place), finding.differs) || c.unreadable[place] != "" ||
		c.foreign[c.files[place]] > 0
}

func (c *check) recall(ctx context.Context) error {
	isOdd := map[*file]bool{}
	for _, m := range c.comparisons {
		for place, f := range m.files[:m.compared] {
			if m.differs(place) {
				isOdd[f] = true
			}
		}
	}
	odd := slices.DeleteFunc(slices.Clone(c.files), func(f *file) bool { return !isOdd[f] && !f.isGone })
	// Only the servers' memories tell a late key from one that was read.
	if len(odd) == 0 && c.tree.Mode != s3queue.Ordered {
		return nil
	}
	if err := c.recallServers(ctx); err != nil || len(odd) == 0 {
		return err
	}
	if err := c.recallFiles(ctx, odd); err != nil {
		return err
	}
	first := slices.MinFunc(odd, func(a, b *file) int { return cmp.Compare(a.read.from, b.read.from) })
	for _, m := range c.comparisons {
		if err := c.recallTarget(ctx, m, time.Unix(first.read.from, 0).Add(-longestBatch)); err != nil {
			return err
		}
		if err := c.findControls(ctx, m, first); err != nil {
			return err
		}
	}
	return nil
}

func (c *check) recallServers(ctx context.Context) (err error) {
	c.memory = memory{
		started: map[string]time.Time{}, ofTargets: map[*rows.Target][]clickhouse.Event{},
		ofViews: map[*rows.Route][]clickhouse.Event{}, controls: map[*rows.Target][]readTime{},
	}
	for _, t := range c.Listers() {
		server := c.cluster.Replica(t.Address)
		since, errSince := server.RemembersSince(ctx, t)
		queue, errQueue := server.Relation(ctx, t.FullName())
		c.memory.started[t.Host], err = server.Started(ctx)
		if err := cmp.Or(errSince, errQueue, err); err != nil {
			return err
		}
		c.memory.since, c.memory.queueChanged = later(c.memory.since, since),
			later(c.memory.queueChanged, queue.Changed)
	}
	c.memory.hasOwnTimeZone, err = c.scanner.Replica.HasOwnTimeZone(ctx)
	return err
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (c *check) recallFiles(ctx context.Context, files []*file) error {
	keys, byKey := make([]string, len(files)), map[string]*file{}
	for i, f := range files {
		keys[i], byKey[f.Key] = f.Key, f
	}
	records, err := c.tree.Records(ctx, keys)
	if err != nil {
		return err
	}
	for i, f := range files {
		f.past = &past{Record: records[i]}
		if read := f.past.Read; read != nil {
			f.isSkipped = f.isSkipped || read.SkippedBy != ""
			f.read = readTime{read.Time.Unix(), read.Time.Unix(), true}
		}
	}
	for _, t := range c.Listers() {
		tries, err := c.cluster.Replica(t.Address).Tries(ctx, t, keys)
		if err != nil {
			return err
		}
		for _, try := range tries {
			byKey[try.Key].note(try)
		}
	}
	return nil
}

// note adds a try to the file's history, in order of time. The file's read time then runs from the start of its first
// read to the end of its last.
func (f *file) note(try clickhouse.Try) {
	tries := &f.past.reads
	if try.Failed {
		tries = &f.past.failures
	}
	*tries = append(*tries, try)
	slices.SortFunc(*tries, func(a, b clickhouse.Try) int { return a.Ended.Compare(b.Ended) })
	if reads := f.past.reads; len(reads) > 0 {
		last := reads[len(reads)-1].Ended.Unix()
		if f.read.isKnown {
			last = max(last, f.read.to)
		}
		f.read = readTime{reads[0].Began.Unix(), last, true}
	}
}

func (c *check) recallTarget(ctx context.Context, m *comparison, since time.Time) error {
	if !m.CanBeRead() {
		return nil
	}
	if err := m.FindHiddenRows(ctx); err != nil {
		return err
	}
	for _, table := range m.Copies {
		mutations, errMutations := table.Mutations(ctx)
		logged, err := table.Logged(ctx, since)
		if err := cmp.Or(errMutations, err); err != nil {
			return err
		}
		c.memory.ofTargets[m.Target] = slices.Concat(c.memory.ofTargets[m.Target], mutations, logged)
	}
	for _, route := range m.Routes {
		for _, view := range route.Views() {
			for _, server := range c.servers {
				view.Server = server.Replica
				logged, err := view.Logged(ctx, since)
				if err != nil {
					return err
				}
				c.memory.ofViews[route] = append(c.memory.ofViews[route], logged...)
			}
		}
	}
	return nil
}

// findControls notes the files that have all their rows in the target. Such a file proves that the rows of its time
// have the form that the views give now. If no chosen file is early enough for that proof, findControls compares a few
// earlier files.
func (c *check) findControls(ctx context.Context, m *comparison, first *file) error {
	const few = 5
	add := func(m *comparison) {
		for place, f := range m.files[:m.compared] {
			if !m.differs(place) && !f.isGone && !f.standing.IsUnread() && m.totalOf(place).Rows > 0 {
				c.memory.controls[m.Target] = append(c.memory.controls[m.Target], f.read)
			}
		}
	}
	add(m)
	isEarly := func(control readTime) bool { return control.from <= first.read.from }
	if m.PathColumn != "" || m.isExplained || !m.CanBeRead() ||
		slices.ContainsFunc(c.memory.controls[m.Target], isEarly) {
		return nil
	}
	earlier := slices.DeleteFunc(slices.Clone(c.others.newest), func(f *file) bool {
		return !f.isCompared() || !isEarly(f.read)
	})
	quiet := *c
	quiet.others, quiet.isControl = others{}, true
	controls, err := quiet.compare(ctx, m.Target, within(earlier, few, mostWitnessBytes))
	if err == nil {
		add(controls)
	}
	return err
}
