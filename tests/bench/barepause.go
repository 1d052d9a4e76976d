package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"

	"github.com/keepermig/keepermig/tests/lab"
)

// restAtRandom keeps a DETACH out of step with the one-second sleep of the server that it must wait out.
func restAtRandom() { time.Sleep(rand.N(time.Second)) }

// measurePause moves small idle queues, in turn with the program and bare.
func (s *site) measurePause(ctx context.Context, out io.Writer) error {
	queues, err := s.idleQueues(ctx, 2*smallRounds, 5)
	var ours, bare []time.Duration
	for i := 0; i < len(queues) && err == nil; i += 2 {
		var pause, floor time.Duration
		file := fmt.Sprint("pause", i)
		err = inTurn(
			func() error { return s.run(ctx, "plan migrate --table "+queues[i].Name()+" --to aux -o "+file) },
			func() error { restAtRandom(); return s.run(ctx, "apply "+file+" --yes") },
			func() error { pause, err = s.paused(file); return err },
			func() error { floor, err = s.barePause(ctx, queues[i+1]); return err })
		ours, bare = append(ours, pause), append(bare, floor)
	}
	if err == nil {
		err = stillRead(ctx, queues)
	}
	if err == nil {
		fmt.Fprintf(out, "the pause of a small idle queue: %.2f s, and %.2f s bare; %.2f times\n",
			mean(ours).Seconds(), mean(bare).Seconds(), ratio(mean(ours), mean(bare)))
	}
	return err
}

// barePause sends a cutover's statements and transactions, with no look, lease or journal between them.
func (s *site) barePause(ctx context.Context, q *lab.Queue) (time.Duration, error) {
	name, spare, hold := q.SQLName(""), q.SQLName("_spare"), "/keepermig"
	from, to := s.Ensemble("default"), s.Ensemble("aux")
	everywhere := func(statements ...string) func() error {
		return func() error {
			var group errgroup.Group
			for _, r := range q.Replicas {
				group.Go(func() error { return r.Exec(ctx, statements...) })
			}
			return group.Wait()
		}
	}
	transact := func(e *lab.Ensemble, more ...any) func() error {
		return func() error {
			_, err := e.Conn.Multi(append(more, &zk.SetDataRequest{Path: q.Path + hold, Version: -1})...)
			return err
		}
	}
	create := func(rel string) any { return &zk.CreateRequest{Path: q.Path + rel, Acl: zk.WorldACL(zk.PermAll)} }
	fence := &zk.DeleteRequest{Path: q.Path + "/processing", Version: -1}
	copyProgress := func() error {
		nodes, err := from.Dump(q.Path + "/processed")
		for path, data := range nodes {
			if err == nil {
				err = to.Put(path, data)
			}
		}
		return err
	}
	list := func(e *lab.Ensemble) func() error {
		return func() error { _, _, err := e.Conn.Children(q.Path + "/processed"); return err }
	}
	if err := inTurn(
		everywhere("CREATE TABLE "+spare+" AS "+name+" SETTINGS keeper_path = 'aux:"+q.Path+"'",
			"DETACH TABLE "+spare+" PERMANENTLY SYNC"),
		copyProgress, transact(from, create(hold)), transact(to, create(hold), fence),
	); err != nil {
		return 0, err
	}
	restAtRandom()
	start := time.Now()
	err := inTurn(
		transact(from),
		everywhere("CREATE VIEW "+q.SQLName("_mark")+" AS SELECT 1"), everywhere("SYSTEM PAUSE "+name),
		everywhere("DETACH TABLE "+name+" PERMANENTLY SYNC"),
		transact(from, fence), transact(from, create("/lock")), transact(to, create("/lock")), list(from), list(to),
		transact(from), transact(to, create("/processing")),
		everywhere("ATTACH TABLE "+name, "ATTACH TABLE "+spare), everywhere("EXCHANGE TABLES "+name+" AND "+spare),
	)
	return time.Since(start), err
}
