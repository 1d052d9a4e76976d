package keeper

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"
)

const (
	// largeListing is the number of children from which only one directory is listed at a time.
	largeListing = 10_000
	// maxRequest stays well under the megabyte at which servers hang up.
	maxRequest = 512 << 10
)

// Tree is a subtree of one ensemble. Its methods take paths relative to its root.
type Tree struct {
	client *Client
	// base is the root's path on the server, chroot included.
	base   string
	guards []Op
	// ahead, if set, answers reads; see ReadAhead.
	ahead *readAhead
}

// Client returns the tree's client.
func (t Tree) Client() *Client { return t.client }

func (t Tree) full(rel string) string {
	switch {
	case rel == "":
		return t.base
	case t.base == "/":
		return "/" + rel
	}
	return t.base + "/" + rel
}

func (t Tree) wrap(operation, rel string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s on Keeper %s: %w", operation, strings.TrimPrefix(t.full(rel), t.client.config.Root),
		t.client.config.Name, err)
}

// Stat returns a node's stat, or ErrNoNode.
func (t Tree) Stat(ctx context.Context, rel string) (Stat, error) {
	if t.client.IsRelayed() {
		n, err := t.relayedGet(ctx, rel)
		return n.Stat, err
	}
	if t.ahead != nil {
		n, err := t.ahead.get(ctx, t, rel)
		return n.Stat, err
	}
	if err := t.client.syncIfDue(ctx); err != nil {
		return Stat{}, err
	}
	stat, err := retry(ctx, t.client, func() (Stat, error) {
		return call(ctx, t.client, PurposeStat, func(conn *zk.Conn) (Stat, error) {
			// The library reports true beside most errors, so the error comes first.
			exists, stat, err := conn.Exists(t.full(rel))
			if err != nil {
				return Stat{}, err
			}
			if !exists {
				return Stat{}, zk.ErrNoNode
			}
			return statOf(stat), nil
		})
	})
	return stat, t.wrap("stat", rel, err)
}

// Exists reports whether a node exists.
func (t Tree) Exists(ctx context.Context, rel string) (bool, error) {
	_, err := t.Stat(ctx, rel)
	if errors.Is(err, ErrNoNode) {
		return false, nil
	}
	return err == nil, err
}

// Get returns a node, or ErrNoNode.
func (t Tree) Get(ctx context.Context, rel string) (Node, error) {
	if t.client.IsRelayed() {
		return t.relayedGet(ctx, rel)
	}
	if t.ahead != nil {
		return t.ahead.get(ctx, t, rel)
	}
	if err := t.client.syncIfDue(ctx); err != nil {
		return Node{}, err
	}
	node, err := retry(ctx, t.client, func() (Node, error) {
		return call(ctx, t.client, PurposeRead, func(conn *zk.Conn) (Node, error) {
			data, stat, err := conn.Get(t.full(rel))
			if err != nil {
				return Node{}, err
			}
			return Node{Path: rel, Data: data, Stat: statOf(stat)}, nil
		})
	})
	return node, t.wrap("read", rel, err)
}

// List returns a directory's children and its stat at that same moment. It asks
// for the size first, and returns ErrTooLarge above Config.MaxListing.
func (t Tree) List(ctx context.Context, dir string) (Names, Stat, error) {
	names, stat, err := t.listUnsorted(ctx, dir)
	names.sort()
	return names, stat, err
}

// listUnsorted keeps the order of the server's hash table, because the server finds nodes about a tenth faster in that
// order. Such Names can be fetched but not searched.
func (t Tree) listUnsorted(ctx context.Context, dir string) (Names, Stat, error) {
	c := t.client
	if l, found := t.ahead.list(dir); found && l.stat.Children <= c.config.MaxListing {
		t.ahead.habit.noteDir(dir, l.stat.Children)
		return l.names, l.stat, nil
	}
	stat, err := t.statOfDir(ctx, dir)
	if t.ahead != nil && err == nil {
		t.ahead.habit.noteDir(dir, stat.Children)
	}
	if err != nil || stat.Children == 0 {
		return Names{}, stat, err
	}
	if stat.Children > c.config.MaxListing {
		return Names{}, stat, t.wrap("list", dir,
			fmt.Errorf("%w: %d children, and the limit is %d", ErrTooLarge, stat.Children, c.config.MaxListing))
	}
	if stat.Children >= largeListing {
		c.listing.Lock()
		defer c.listing.Unlock()
	}
	if c.IsRelayed() {
		names, err := t.relayedNames(ctx, dir)
		return names, stat, err
	}
	names, err := retry(ctx, c, func() (names Names, err error) {
		limit := c.callTimeout() + time.Duration(stat.Children)*10*time.Microsecond
		err = c.readers.request(ctx, PurposeList, limit,
			read{opChildren, append(appendText(nil, t.full(dir)), 0), func(f *frame) { names, stat = f.children() }})
		return names, err
	})
	return names, stat, t.wrap("list", dir, err)
}

// statOfDir is Stat. If a sync is due, it uses a read connection, which needs no extra round trip for the sync.
func (t Tree) statOfDir(ctx context.Context, dir string) (Stat, error) {
	if c := t.client; t.ahead == nil && c.syncsMade.Load() < c.syncsAsked.Load() && c.BatchedReads(ctx) {
		t.ahead = &readAhead{habit: &Habit{}}
	}
	return t.Stat(ctx, dir)
}

// GetMany reads nodes in few requests, in order, and leaves out those that do
// not exist. It is for one batch; Fetch streams a whole directory.
func (t Tree) GetMany(ctx context.Context, paths []string) ([]Node, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	if t.client.IsRelayed() {
		return t.relayedGets(ctx, paths)
	}
	if t.ahead != nil {
		return t.ahead.getMany(ctx, t, paths)
	}
	if !t.client.BatchedReads(ctx) {
		return t.plainGets(ctx, paths)
	}
	nodes, err := retry(ctx, t.client, func() ([]Node, error) { return t.batchedGets(ctx, paths) })
	switch {
	case errors.Is(err, errReplyLarge):
		first, err := t.GetMany(ctx, paths[:len(paths)/2])
		if err != nil {
			return nil, err
		}
		second, err := t.GetMany(ctx, paths[len(paths)/2:])
		return append(first, second...), err
	case err == nil || ctx.Err() != nil || isAny(err, ErrUnreachable, ErrDenied, ErrOutOfMemory):
		return nodes, t.wrap("read", parentOf(paths[0]), err)
	}
	// Any other answer casts doubt on batched reads.
	if t.client.readers.batched.Swap(false) {
		t.client.explainPlainReads(fmt.Sprintf("a batched read failed (%v)", err))
	}
	return t.plainGets(ctx, paths)
}

func (t Tree) fullPaths(paths []string) []string {
	full := make([]string, len(paths))
	for i, rel := range paths {
		full[i] = t.full(rel)
	}
	return full
}

func (t Tree) batchedGets(ctx context.Context, paths []string) (nodes []Node, err error) {
	request := multiReadRequest(t.fullPaths(paths))
	if len(request) > maxRequest && len(paths) > 1 {
		return nil, errReplyLarge
	}
	err = t.client.readers.request(ctx, PurposeRead, t.client.callTimeout(),
		read{opMultiRead, request, func(f *frame) { nodes = f.multiRead(paths) }})
	return nodes, err
}

func (t Tree) plainGets(ctx context.Context, paths []string) ([]Node, error) {
	nodes, found := make([]Node, len(paths)), make([]bool, len(paths))
	group, ctx := errgroup.WithContext(ctx)
	// ZooKeeper stalls every client above 1,000 outstanding requests.
	group.SetLimit(32)
	for i, rel := range paths {
		group.Go(func() (err error) {
			nodes[i], err = t.Get(ctx, rel)
			found[i] = err == nil
			if errors.Is(err, ErrNoNode) {
				return nil
			}
			return err
		})
	}
	err := group.Wait()
	kept := nodes[:0]
	for i, n := range nodes {
		if found[i] {
			kept = append(kept, n)
		}
	}
	return kept, err
}
