package keeper

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
)

// Clear deletes everything below the root that the rules do not skip, and returns the count. It is for a copy that is
// no longer wanted. To delete nodes that matter, use Erase, which demands a backup. Clear is idempotent.
func (t Tree) Clear(ctx context.Context, rules Rules) (int64, error) {
	if err := t.client.Sync(ctx); err != nil {
		return 0, err
	}
	c := newWorkerPool(ctx, t.client)
	defer c.close()
	names, _, err := rules.listUnsorted(ctx, t, "")
	if err != nil {
		return 0, err
	}
	return t.removeChildren(c, "", names, rules)
}

// removeChildren deletes the named children of dir with their subtrees.
func (t Tree) removeChildren(c *workerPool, dir string, names Names, rules Rules) (int64, error) {
	var deleted atomic.Int64
	var mu sync.Mutex
	var dirs []Node
	erase := func(ctx context.Context, nodes []Node) error {
		for i := range nodes {
			nodes[i].Stat.Version = AnyVersion
		}
		_, err := t.erase(ctx, nodes, false)
		deleted.Add(int64(len(nodes)))
		rules.progress(len(nodes))
		return err
	}
	if err := c.fetch(t, dir, names, func(ctx context.Context, nodes []Node) error {
		mu.Lock()
		leaves := slices.DeleteFunc(nodes, func(n Node) bool {
			if n.Stat.Children > 0 {
				dirs = append(dirs, n)
			}
			return n.Stat.Children > 0
		})
		mu.Unlock()
		return erase(ctx, leaves)
	}); err != nil {
		return deleted.Load(), err
	}
	for _, child := range dirs {
		inner, _, err := rules.listUnsorted(c.ctx, t, child.Path)
		if err == nil {
			var count int64
			count, err = t.removeChildren(c, child.Path, inner, rules)
			deleted.Add(count)
		}
		if err == nil {
			err = erase(c.ctx, []Node{child})
		}
		if err != nil {
			return deleted.Load(), err
		}
	}
	return deleted.Load(), nil
}

// Erased is what Erase did.
type Erased struct {
	Deleted Digest
	// Changed counts the nodes left because they are no longer as backed up.
	Changed int
}

// Erase deletes the nodes of a backup that rules.Keep accepts, each only at the version that was backed up, so nothing
// can be deleted that the backup lacks. With recheck it also reads each node first, and so notices a node that was
// deleted and created again. Set recheck for a tree that servers still write to. Erase is idempotent.
func (t Tree) Erase(ctx context.Context, backup *Backup, rules Rules, recheck bool) (Erased, error) {
	c := newWorkerPool(ctx, t.client)
	defer c.close()
	var mu sync.Mutex
	var result Erased
	b := &batcher{workers: c, work: func(ctx context.Context, nodes []Node) error {
		kept, err := t.erase(ctx, nodes, recheck)
		if err != nil {
			return err
		}
		rules.progress(len(nodes))
		mu.Lock()
		defer mu.Unlock()
		result.Changed += len(kept)
		for _, n := range nodes {
			if len(kept) > 0 && kept[0].Path == n.Path {
				kept = kept[1:]
			} else {
				result.Deleted.add(n)
			}
		}
		return nil
	}}
	var dirs []Node
	err := backup.Each(func(n Node) error {
		switch {
		case !rules.keeps(n):
			return nil
		case n.Stat.Children > 0:
			dirs = append(dirs, n)
			return nil
		}
		return b.add(n)
	})
	if drainErr := b.drain(); err == nil {
		err = drainErr
	}
	for i := len(dirs) - 1; err == nil && i >= 0; i-- {
		err = b.work(c.ctx, dirs[i:i+1])
	}
	if errors.Is(err, ErrNotEmpty) {
		err = fmt.Errorf("%w that are not in the backup", err)
	}
	return result, err
}
