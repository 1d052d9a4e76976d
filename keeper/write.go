package keeper

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/keepermig/keepermig/internal/base/wait"
)

// AnyVersion makes an operation skip its version check.
const AnyVersion = -1

// serverRequestLimit is the size above which a server closes the socket.
const serverRequestLimit = 1<<20 - 1

type opKind int

const (
	kindCheck opKind = iota
	kindCreate
	kindEphemeral
	kindSet
	kindDelete
)

// Op is one part of an atomic write.
type Op struct {
	kind    opKind
	path    string
	data    []byte
	version int32
}

// Check makes the write fail unless the node exists at that version.
func Check(rel string, version int32) Op { return Op{kind: kindCheck, path: rel, version: version} }

// Create makes a persistent node.
func Create(rel string, data []byte) Op { return Op{kind: kindCreate, path: rel, data: data} }

// CreateEphemeral makes a node that ends with the client's session. Sessions
// end unannounced, so whoever relies on the node must guard writes with it.
func CreateEphemeral(rel string, data []byte) Op {
	return Op{kind: kindEphemeral, path: rel, data: data}
}

// Set replaces a payload.
func Set(rel string, data []byte, version int32) Op {
	return Op{kind: kindSet, path: rel, data: data, version: version}
}

// Delete removes a node that has no children.
func Delete(rel string, version int32) Op { return Op{kind: kindDelete, path: rel, version: version} }

// Guarded returns the tree with checks that go into every write, so that a
// writer who has lost a lock cannot write, however late its request arrives.
func (t Tree) Guarded(checks ...Op) Tree {
	t.guards = append(slices.Clip(t.guards), checks...)
	return t
}

func (t Tree) size(op Op) int { return 49 + len(t.base) + len(op.path) + len(op.data) }

// send is the one function that sends a multi.
func (t Tree) send(ctx context.Context, ops []Op) error {
	if len(ops) == 0 {
		return errEmptyMulti
	}
	all := slices.Concat(t.guards, ops)
	const framing = 21 // the length, the header and the end of a multi
	requests, size := make([]any, len(all)), framing
	for i, op := range all {
		requests[i] = t.request(op)
		size += t.size(op)
	}
	if size > serverRequestLimit {
		return t.wrap("write", ops[0].path,
			fmt.Errorf("the request takes %d bytes, and servers accept %d", size, serverRequestLimit))
	}
	defer t.client.epoch.Add(1)
	replies, err := call(ctx, t.client, PurposeWrite, func(conn *zk.Conn) ([]zk.MultiResponse, error) {
		return conn.Multi(requests...)
	})
	if err == nil {
		return nil
	}
	// A failed multi reports nil for the operations before the one that failed.
	at := slices.IndexFunc(replies, func(r zk.MultiResponse) bool { return r.Error != nil })
	if at >= 0 && at < len(t.guards) && isAny(err, ErrNoNode, ErrChanged) {
		err = ErrGuard
	}
	if at < 0 || at >= len(all) {
		at = len(t.guards)
	}
	return t.wrap("write", all[at].path, err)
}

func (t Tree) request(op Op) any {
	acl := openACL
	if t.client.config.Identity != "" {
		acl = creatorACL
	}
	switch full := t.full(op.path); op.kind {
	case kindCreate:
		return &zk.CreateRequest{Path: full, Data: notNil(op.data), Acl: acl}
	case kindEphemeral:
		return &zk.CreateRequest{Path: full, Data: notNil(op.data), Acl: acl, Flags: zk.FlagEphemeral}
	case kindSet:
		return &zk.SetDataRequest{Path: full, Data: notNil(op.data), Version: op.version}
	case kindDelete:
		return &zk.DeleteRequest{Path: full, Version: op.version}
	default:
		return &zk.CheckVersionRequest{Path: full, Version: op.version}
	}
}

// ACLs are never copied: ClickHouse Keeper reports an empty list for an open node.
var openACL, creatorACL = zk.WorldACL(zk.PermAll), zk.AuthACL(zk.PermAll)

// notNil keeps the library from sending a null payload, which ClickHouse never writes.
func notNil(data []byte) []byte {
	if data == nil {
		return []byte{}
	}
	return data
}

// Update makes one atomic change. build reads the tree and returns what is still to be done, or nothing. build runs
// again whenever the write met a concurrent change or its outcome is unknown, and so finds out whether the write was
// applied.
func (t Tree) Update(ctx context.Context, build func() ([]Op, error)) error {
	return t.retryWrite(ctx, func(bool) error {
		ops, err := build()
		if err != nil {
			return final{err}
		}
		if len(ops) == 0 {
			return nil
		}
		return t.send(ctx, ops)
	})
}

// final marks an error that another attempt would not cure.
type final struct{ error }

// retryWrite repeats attempt, after a sync, until it meets no conflict and its outcome is known.
func (t Tree) retryWrite(ctx context.Context, attempt func(again bool) error) error {
	const maxConflicts = 20
	start, conflicts := time.Now(), 0
	for again := false; ; again = true {
		err := attempt(again)
		var last final
		switch {
		case errors.As(err, &last):
			return last.error
		case isAny(err, errExists, ErrNoNode, ErrChanged) && conflicts < maxConflicts:
			conflicts++
		case errors.Is(err, ErrUnreachable) && time.Since(start) < t.client.config.Patience:
			if err := wait.Sleep(ctx, retryPause); err != nil {
				return err
			}
		default:
			return err
		}
		if syncErr := t.client.Sync(ctx); syncErr != nil {
			return syncErr
		}
	}
}

// MissingParents returns how many of the nodes above the root do not exist.
func (t Tree) MissingParents(ctx context.Context) (int, error) {
	missing := 0
	for _, parent := range t.parents() {
		if exists, err := parent.Exists(ctx, ""); exists || err != nil {
			return missing, err
		}
		missing++
	}
	return missing, nil
}

// CreateParents creates the nodes above the root that do not exist.
func (t Tree) CreateParents(ctx context.Context) error {
	for _, parent := range slices.Backward(t.parents()) {
		if err := parent.Update(ctx, func() ([]Op, error) {
			if exists, err := parent.Exists(ctx, ""); exists || err != nil {
				return nil, err
			}
			return []Op{Create("", nil)}, nil
		}); err != nil {
			return err
		}
	}
	return nil
}

// RemoveParents deletes up to count of the nodes above the root, nearest first,
// as long as they are empty.
func (t Tree) RemoveParents(ctx context.Context, count int) error {
	parents := t.parents()
	for _, parent := range parents[:min(count, len(parents))] {
		err := parent.Update(ctx, func() ([]Op, error) {
			stat, err := parent.Stat(ctx, "")
			if err != nil || stat.Children > 0 || stat.Size > 0 {
				return nil, err
			}
			return []Op{Delete("", stat.Version)}, nil
		})
		if err != nil && !isAny(err, ErrNoNode, ErrNotEmpty) {
			return err
		}
	}
	return nil
}

// parents lists the trees above this one and below the chroot, nearest first.
func (t Tree) parents() []Tree {
	var out []Tree
	for p := path.Dir(t.base); strings.HasPrefix(p, t.client.config.Root+"/") && p != "/"; p = path.Dir(p) {
		out = append(out, Tree{client: t.client, base: p})
	}
	return out
}
