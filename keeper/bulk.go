package keeper

import (
	"bytes"
	"context"
	"fmt"
)

// sendAll sends ops in as many multis as their size needs.
func (t Tree) sendAll(ctx context.Context, ops []Op) error {
	for len(ops) > 0 {
		count, size := 1, t.size(ops[0])
		for ; count < len(ops) && size+t.size(ops[count]) <= maxRequest; count++ {
			size += t.size(ops[count])
		}
		if err := t.send(ctx, ops[:count]); err != nil {
			return err
		}
		ops = ops[count:]
	}
	return nil
}

func pathsOf(nodes []Node) []string {
	paths := make([]string, len(nodes))
	for i, n := range nodes {
		paths[i] = n.Path
	}
	return paths
}

// pair reads the nodes at the same paths from this tree. It calls visit with each given node and its counterpart, which
// is nil if the tree has no such node.
func (t Tree) pair(ctx context.Context, nodes []Node, visit func(want Node, have *Node)) error {
	found, err := t.GetMany(ctx, pathsOf(nodes))
	if err != nil {
		return err
	}
	for _, want := range nodes {
		if len(found) > 0 && found[0].Path == want.Path {
			visit(want, &found[0])
			found = found[1:]
		} else {
			visit(want, nil)
		}
	}
	return nil
}

type putMode int

const (
	// putNew expects that none of the nodes exists, and so reads nothing first.
	putNew putMode = iota
	putReplace
	// putMissing leaves existing nodes as they are.
	putMissing
)

// put makes nodes exist with their payloads and reads them back. It returns the nodes that it had to write. It is
// idempotent.
func (t Tree) put(ctx context.Context, nodes []Node, mode putMode) ([]Node, error) {
	var written []Node
	err := t.retryWrite(ctx, func(again bool) error {
		var ops []Op
		var changed []Node
		visit := func(want Node, have *Node) {
			switch {
			case have == nil:
				ops, changed = append(ops, Create(want.Path, want.Data)), append(changed, want)
			case mode != putMissing && !bytes.Equal(have.Data, want.Data):
				ops, changed = append(ops, Set(want.Path, want.Data, have.Stat.Version)), append(changed, want)
			}
		}
		if mode == putNew && !again {
			ops, changed = make([]Op, 0, len(nodes)), make([]Node, 0, len(nodes))
			for _, n := range nodes {
				visit(n, nil)
			}
		} else if err := t.pair(ctx, nodes, visit); err != nil {
			return final{err}
		}
		// Later attempts write only what the first one left undone.
		if !again {
			written = changed
		}
		return t.sendAll(ctx, ops)
	})
	if err != nil || mode == putMissing {
		return written, err
	}
	return written, t.compare(ctx, written)
}

func (t Tree) compare(ctx context.Context, nodes []Node) error {
	var differs error
	if err := t.pair(ctx, nodes, func(want Node, have *Node) {
		if have == nil || !bytes.Equal(have.Data, want.Data) {
			differs = t.wrap("read back", want.Path, fmt.Errorf("%w: it is not what was written", ErrChanged))
		}
	}); err != nil {
		return err
	}
	return differs
}

// erase deletes childless nodes at the versions given. It returns the nodes that it left in place because they have
// changed since. It is idempotent.
func (t Tree) erase(ctx context.Context, nodes []Node, readFirst bool) (kept []Node, err error) {
	err = t.retryWrite(ctx, func(again bool) error {
		ops := make([]Op, 0, len(nodes))
		kept = nil
		if !again && !readFirst {
			for _, n := range nodes {
				ops = append(ops, Delete(n.Path, n.Stat.Version))
			}
		} else if err := t.pair(ctx, nodes, func(want Node, have *Node) {
			switch {
			case have == nil:
			case want.Stat.Version == AnyVersion ||
				(have.Stat.Version == want.Stat.Version && have.Stat.CreateZxid == want.Stat.CreateZxid):
				ops = append(ops, Delete(want.Path, have.Stat.Version))
			default:
				kept = append(kept, want)
			}
		}); err != nil {
			return final{err}
		}
		return t.sendAll(ctx, ops)
	})
	return kept, err
}
