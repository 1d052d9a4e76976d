package drain_test

import (
	"context"
	"errors"
	"path"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/drain"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// moment is a replica at one look: the executions that run, and its files by one-letter keys.
type moment struct{ executions, open, committed string }

// film is a replica that moves on by one moment whenever its tasks are looked at.
type film struct {
	moments []moment
	looks   int
	// transactions gives the commit in which each key's node was made.
	transactions map[string]int64
}

var errOver = errors.New("the film is over")

func (f *film) AwaitTasks(context.Context, ...string) (tasks []clickhouse.Task, err error) {
	f.looks++
	if f.looks > len(f.moments) {
		return nil, errOver
	}
	for _, id := range f.moments[f.looks-1].executions {
		tasks = append(tasks, clickhouse.Task{ID: string(id), Executing: id != '-'})
	}
	return tasks, nil
}

func (f *film) Reads(context.Context, string, s3queue.Location, int64) (clickhouse.Reads, error) {
	set := func(keys string) map[clickhouse.Read]bool {
		reads := map[clickhouse.Read]bool{}
		for _, key := range keys {
			reads[clickhouse.Read{Key: string(key)}] = true
		}
		return reads
	}
	now := f.moments[min(f.looks, len(f.moments)-1)]
	return clickhouse.Reads{Open: set(now.open), Committed: set(now.committed)}, nil
}

func (f *film) GetMany(_ context.Context, paths []string) (nodes []keeper.Node, err error) {
	for _, p := range paths {
		for key, zxid := range f.transactions {
			if s3queue.NodeName(key) == path.Base(p) {
				nodes = append(nodes, keeper.Node{Stat: keeper.Stat{CreateZxid: zxid}})
			}
		}
	}
	return nodes, nil
}

func TestAwait(t *testing.T) {
	twoCommitted := []moment{{"12", "ab", ""}, {"12", "ab", ""}, {"12", "ab", ""}, {"12", "cd", "ab"}}
	for name, c := range map[string]struct {
		film   film
		paused bool
		ends   bool
	}{
		"idle":                    {film: film{moments: []moment{{"-", "", ""}, {"-", "", ""}}}, ends: true},
		"a later execution":       {film: film{moments: []moment{{"1", "", ""}, {"2", "a", ""}}}, ends: true},
		"paused, and still at it": {film: film{moments: []moment{{"1", "", ""}, {"2", "a", ""}}}, paused: true},
		"still listing":           {film: film{moments: []moment{{"1", "", "z"}, {"1", "", "z"}, {"1", "", "z"}}}},
		"its file is committed": {
			film: film{moments: []moment{{"1", "a", ""}, {"1", "a", ""}, {"1", "b", "a"}}}, ends: true,
		},
		"its file has failed": {film: film{moments: []moment{{"1", "a", ""}, {"1", "a", ""}, {"1", "b", ""}}}},
		"two tasks, two commits": {
			film: film{moments: twoCommitted, transactions: map[string]int64{"a": 1, "b": 2}}, ends: true,
		},
		"two tasks, one is listing": {
			film: film{moments: twoCommitted, transactions: map[string]int64{"a": 1, "b": 1}},
		},
	} {
		err := drain.Queue{Server: &c.film, Tree: &c.film, Paused: c.paused}.Await(t.Context(), func(time.Duration) {})
		if (c.ends && err != nil) || (!c.ends && !errors.Is(err, errOver)) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
