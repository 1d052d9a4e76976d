package keeper

import (
	"context"
	"sync/atomic"

	"github.com/keepermig/keepermig/internal/base/wait"
)

// workerPool runs batches concurrently, at the pace of the slowest client involved.
// One goroutine calls its methods.
type workerPool struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	clients []*Client
	ends    []func()
	running int
	done    chan struct{}
}

func newWorkerPool(ctx context.Context, clients ...*Client) *workerPool {
	if isHurried(ctx) {
		clients = nil
	}
	c := &workerPool{clients: clients, done: make(chan struct{}, fullSpeed.inFlight)}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	for _, client := range clients {
		c.ends = append(c.ends, client.pacer.begin())
	}
	return c
}

func (c *workerPool) speed() speed {
	g := fullSpeed
	for _, client := range c.clients {
		own := client.pacer.speed()
		g = speed{min(g.batch, own.batch), min(g.inFlight, own.inFlight), max(g.rest, own.rest)}
	}
	return g
}

// start runs work, which touches count znodes, once the pace allows. It
// returns the first error of any batch so far.
func (c *workerPool) start(count int, work func(context.Context) error) error {
	g := c.speed()
	for ; c.running >= g.inFlight; c.running-- {
		<-c.done
	}
	if g.rest > 0 {
		_ = wait.Sleep(c.ctx, g.rest)
	}
	for _, client := range c.clients {
		_ = client.pacer.admit(c.ctx, count)
	}
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	c.running++
	go func() {
		if err := work(c.ctx); err != nil {
			c.cancel(err)
		}
		c.done <- struct{}{}
	}()
	return nil
}

// wait lets every started batch end.
func (c *workerPool) wait() error {
	for ; c.running > 0; c.running-- {
		<-c.done
	}
	return context.Cause(c.ctx)
}

func (c *workerPool) close() {
	c.cancel(nil)
	_ = c.wait()
	for _, end := range c.ends {
		end()
	}
}

// fetch reads the named children of dir and hands each batch to visit, from
// several goroutines. Sizes are unknown until read, so batches start small and
// then follow the sizes seen, which bounds replies by bytes.
func (c *workerPool) fetch(t Tree, dir string, names Names, visit func(context.Context, []Node) error) error {
	const firstBatch, perNode = 32, 100
	var allowed atomic.Int64
	allowed.Store(firstBatch)
	for at := 0; at < names.Len(); {
		paths := make([]string, min(names.Len()-at, c.speed().batch, int(allowed.Load())))
		for i := range paths {
			paths[i] = join(dir, names.At(at+i))
		}
		if err := c.start(len(paths), func(ctx context.Context) error {
			nodes, err := t.GetMany(ctx, paths)
			if err != nil {
				return err
			}
			size := perNode * len(paths)
			for _, n := range nodes {
				size += len(n.Data)
			}
			allowed.Store(int64(max(1, maxRequest*len(paths)/size)))
			return visit(ctx, nodes)
		}); err != nil {
			break
		}
		if at == 0 {
			_ = c.wait()
		}
		at += len(paths)
	}
	return c.wait()
}

// batcher gathers a stream of nodes into batches for a pool of workers.
type batcher struct {
	workers *workerPool
	work    func(context.Context, []Node) error
	nodes   []Node
	size    int
	limit   int
}

func (b *batcher) add(n Node) error {
	if len(b.nodes) == 0 {
		b.limit = b.workers.speed().batch
		b.nodes = make([]Node, 0, b.limit)
	}
	b.nodes = append(b.nodes, n)
	b.size += len(n.Data)
	if len(b.nodes) >= b.limit || b.size >= maxRequest {
		return b.flush()
	}
	return nil
}

func (b *batcher) flush() error {
	nodes := b.nodes
	b.nodes, b.size = nil, 0
	if len(nodes) == 0 {
		return nil
	}
	return b.workers.start(len(nodes), func(ctx context.Context) error { return b.work(ctx, nodes) })
}

// drain finishes everything added so far.
func (b *batcher) drain() error {
	_ = b.flush()
	return b.workers.wait()
}
