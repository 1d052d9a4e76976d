package keeper

import (
	"context"
	"sync"
)

// Load writes the nodes of a backup that the rules choose, reads each back and
// compares it. An existing node is overwritten. It is idempotent.
func (t Tree) Load(ctx context.Context, backup *Backup, rules Rules) (Digest, error) {
	return t.load(ctx, backup, rules, putNew)
}

// LoadMissing is Load for a tree in use: it leaves existing nodes as they are.
func (t Tree) LoadMissing(ctx context.Context, backup *Backup, rules Rules) (Digest, error) {
	return t.load(ctx, backup, rules, putMissing)
}

func (t Tree) load(ctx context.Context, backup *Backup, rules Rules, mode putMode) (Digest, error) {
	c := newWorkerPool(ctx, t.client)
	defer c.close()
	var mu sync.Mutex
	var digest Digest
	b := &batcher{workers: c, work: func(ctx context.Context, nodes []Node) error {
		written, err := t.put(ctx, nodes, mode)
		if err != nil {
			return err
		}
		rules.progress(len(nodes))
		mu.Lock()
		defer mu.Unlock()
		digest.add(written...)
		return nil
	}}
	dir, left := "", map[string]bool{}
	err := backup.Each(func(n Node) error {
		_, decimal := parseNumber(n.Name())
		if left[parentOf(n.Path)] || (!decimal && rules.skips(n.Path)) || !rules.keeps(n) {
			if n.Stat.Children > 0 {
				left[n.Path] = true
			}
			return nil
		}
		// Batches may finish out of order, so the parents must all be written before the next directory starts.
		if parent := parentOf(n.Path); parent != dir {
			if err := b.drain(); err != nil {
				return err
			}
			dir = parent
		}
		return b.add(n)
	})
	if drainErr := b.drain(); err == nil {
		err = drainErr
	}
	return digest, err
}
