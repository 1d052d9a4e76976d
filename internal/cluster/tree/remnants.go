package tree

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// Remnants recognizes the root of a queue's tree that an interrupted DROP has left behind, and tells it from an
// unrelated directory.
type Remnants struct {
	// Prefixes are where the servers put queues.
	Prefixes []string
	Criteria s3queue.Criteria
}

func (r *Remnants) underPrefix(at s3queue.Location) bool {
	return slices.ContainsFunc(r.Prefixes, func(prefix string) bool {
		return prefix != "/" && strings.HasPrefix(at.Path, prefix+"/")
	})
}

func (r *Remnants) holdsPrefix(at s3queue.Location) bool {
	return at.Path == "/" || slices.ContainsFunc(r.Prefixes, func(prefix string) bool {
		return strings.HasPrefix(prefix+"/", at.Path+"/")
	})
}

// is reports whether a node is such a root: all its children have names that a queue uses. A single such child could
// belong to anything, so then the path must also suggest a queue.
func (r *Remnants) is(
	ctx context.Context, q Queue, at s3queue.Location, root keeper.Stat, children []keeper.Node,
) (bool, error) {
	if r == nil || root.Size > 0 || r.holdsPrefix(at) {
		return false, nil
	}
	if len(children) == 0 {
		return r.isBare(at, root), nil
	}
	var inner []string
	for _, n := range children {
		if n.Path == s3queue.MetadataNode || s3queue.RoleOf("", n.Path) == s3queue.RoleUnknown {
			return false, nil
		}
		inner = append(inner, n.Path+"/"+s3queue.MetadataNode)
	}
	if len(children) == 1 && !r.underPrefix(at) && !r.Criteria.Names(at) {
		return false, nil
	}
	// The children may be queues that happen to have such names.
	queues, err := q.GetMany(ctx, inner)
	return len(queues) == 0 && err == nil, err
}

// isBare reports whether an empty node may be a queue's former root. It is false for a node that looks like the former
// parent of a few queues. It is also false for a path that ends in a UUID, since such a path is never used again.
func (r *Remnants) isBare(at s3queue.Location, stat keeper.Stat) bool {
	// A queue's root has five children or more, and each child raises the child version when it is created and when it
	// is deleted.
	const changesOfARoot = 10
	switch {
	case r == nil || stat.Size > 0 || stat.Ephemeral:
		return false
	case r.Criteria.Names(at):
		return true
	}
	return r.underPrefix(at) && uuid.Validate(path.Base(at.Path)) != nil &&
		(stat.ChildVersion == 0 || stat.ChildVersion >= changesOfARoot)
}
