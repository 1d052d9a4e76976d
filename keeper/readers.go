package keeper

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// readerPool lends out wire connections and knows whether batched reads work.
type readerPool struct {
	client *Client

	mu   sync.Mutex
	idle []*readConn

	probing sync.Mutex
	probed  bool
	batched atomic.Bool
}

func (p *readerPool) take(ctx context.Context) (*readConn, error) {
	p.mu.Lock()
	for len(p.idle) > 0 {
		w := p.idle[len(p.idle)-1]
		p.idle = p.idle[:len(p.idle)-1]
		if time.Since(w.lastUse) < sessionTimeout/3 {
			p.mu.Unlock()
			return w, nil
		}
		go w.close()
	}
	p.mu.Unlock()
	w, err := p.client.config.openReadConn(ctx, p.client.currentMember())
	if err != nil {
		p.client.member.Add(1)
	}
	return w, err
}

// request makes some reads on a pooled connection, in one round trip.
func (p *readerPool) request(ctx context.Context, purpose Purpose, limit time.Duration, reads ...read) error {
	w, err := p.take(ctx)
	if err == nil {
		err = w.request(ctx, limit, p.client.epoch.Load(), reads)
		if err == nil || errors.Is(err, ErrNoNode) {
			p.mu.Lock()
			p.idle = append(p.idle, w)
			p.mu.Unlock()
		} else {
			_ = w.socket.Close()
		}
	}
	p.client.observe(purpose, err)
	return err
}

func (p *readerPool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	var closing sync.WaitGroup
	for _, w := range p.idle {
		closing.Go(w.close)
	}
	closing.Wait()
	p.idle = nil
}

// BatchedReads reports whether the client reads many nodes in one request,
// which is some forty times faster than a request for each.
func (c *Client) BatchedReads(ctx context.Context) bool {
	p := &c.readers
	p.probing.Lock()
	defer p.probing.Unlock()
	if !p.probed && !c.config.PlainReads && !c.IsRelayed() {
		works, err := p.probe(ctx)
		p.probed = err == nil
		p.batched.Store(works)
		if p.probed && !works {
			c.explainPlainReads("this Keeper does not support batched reads, or they do not work")
		}
	}
	return p.batched.Load()
}

func (c *Client) explainPlainReads(why string) {
	c.pacer.explain(fmt.Sprintf("reading from Keeper %s one znode at a time, which is many times slower: %s",
		c.config.Name, why))
}

// probe tests whether batched reads work on this ensemble. It returns an error only if the test could not be run.
func (p *readerPool) probe(ctx context.Context) (bool, error) {
	top := Tree{client: p.client, base: "/"}
	// ClickHouse Keeper drops a connection on an operation that it lacks, so ask it first.
	if _, err := top.Stat(ctx, "keeper/api_version"); !errors.Is(err, ErrNoNode) {
		const multiReadFlag = 0x40
		flags, err := top.Get(ctx, "keeper/feature_flags")
		if errors.Is(err, ErrUnreachable) || ctx.Err() != nil {
			return false, err
		}
		if len(flags.Data) == 0 || flags.Data[0]&multiReadFlag == 0 {
			return false, nil
		}
	}
	root := p.client.Tree("/")
	paths := []string{"", "keepermig-no-such-node", ""}
	want, err := root.plainGets(ctx, paths)
	if err != nil {
		return false, err
	}
	got, err := root.batchedGets(ctx, paths)
	return err == nil && slices.EqualFunc(got, want, func(a, b Node) bool {
		return a.Path == b.Path && bytes.Equal(a.Data, b.Data) && a.Stat.CreateZxid == b.Stat.CreateZxid &&
			a.Stat.Version == b.Stat.Version
	}), ctx.Err()
}
