// Package s3queue says what the znodes of an S3Queue or AzureQueue table mean:
// their layout, their payloads, the registry, and what can be wrong with them.
// It does no I/O. A Survey is the value that everything else reasons about.
//
// It may import only base packages.
package s3queue

import (
	"cmp"
	"path"
	"strconv"
	"strings"

	"github.com/dchest/siphash"

	"github.com/keepermig/keepermig/internal/base/fault"
)

// The nodes directly under a queue's root.
const (
	MetadataNode  = "metadata"
	RegistryNode  = "registry"
	ProcessedNode = "processed"
	FailedNode    = "failed"
	BucketsNode   = "buckets"
	// ProcessingNode holds claims. A table can claim files only while this node exists, so deleting the node fences the
	// tree.
	ProcessingNode = "processing"
	// PersistentProcessingNode also holds claims, and keepermig treats it like ProcessingNode.
	PersistentProcessingNode = "persistent_processing"
	// CleanupLockNode is held by whoever evicts tracked files.
	CleanupLockNode = "cleanup_lock"
	// HoldNode is keepermig's own: see Hold. Servers ignore it.
	HoldNode = "keepermig"
)

// RetriableSuffix ends the name of a retry counter under FailedNode.
const RetriableSuffix = ".retriable"

// DefaultKeeper is ClickHouse's name for the ensemble that is not auxiliary.
const DefaultKeeper = "default"

// Location is where a queue's tree is.
type Location struct {
	Keeper string `json:"keeper"`
	Path   string `json:"path"`
}

// ParseLocation reads a resolved keeper_path, "/path" or "name:/path".
func ParseLocation(resolved string) Location {
	name, rest, found := strings.Cut(resolved, ":/")
	if !found || strings.Contains(name, "/") {
		name, rest = DefaultKeeper, resolved
	}
	return Location{Keeper: cmp.Or(name, DefaultKeeper), Path: path.Clean("/" + rest)}
}

// String is the location as keeper_path spells it.
func (l Location) String() string {
	if l.Keeper == DefaultKeeper {
		return l.Path
	}
	return l.Keeper + ":" + l.Path
}

// Contains reports whether other lies strictly below l.
func (l Location) Contains(other Location) bool {
	return l.Keeper == other.Keeper && l.Path != other.Path &&
		strings.HasPrefix(other.Path, strings.TrimSuffix(l.Path, "/")+"/")
}

// Overlaps reports whether the two are the same tree, or one lies inside the other.
func (l Location) Overlaps(other Location) bool {
	return l == other || l.Contains(other) || other.Contains(l)
}

// UnknownNode is the refusal for a node of the tree whose name this version does not know.
func (l Location) UnknownNode(rel string) error {
	return fault.Refuse("Remove it if it is not ClickHouse's, or use a newer keepermig",
		"%s/%s is a node that keepermig does not know, so it cannot tell whether to copy it", l, rel)
}

// NodeName is the name under which an object's state is kept: the decimal
// sipHash64 of its key, which has no bucket and no leading slash.
func NodeName(key string) string { return strconv.FormatUint(siphash.Hash(0, 0, []byte(key)), 10) }

// Role is what a node is for.
type Role int

// The roles of a tree's nodes.
const (
	// RoleUnknown is a name that this version does not know.
	RoleUnknown Role = iota
	// RoleSkeleton is a directory, or metadata, that even a fenced tree keeps.
	RoleSkeleton
	// RoleProgress says what has been read or has failed.
	RoleProgress
	// RoleClaim is a claim or a bucket lock. If one were copied to another tree, files would stall or be lost there.
	RoleClaim
	// RoleLocal belongs to this tree alone and is never copied: the registry,
	// the fence, locks, and keepermig's hold.
	RoleLocal
)

// RoleOf classifies a node by its path below the root of a tree in that mode.
func RoleOf(mode Mode, rel string) Role {
	top, rest, nested := strings.Cut(rel, "/")
	switch top {
	case MetadataNode:
		return pick(!nested, RoleSkeleton)
	case RegistryNode, HoldNode, StandInNode, CleanupLockNode, "alter_settings_lock", "drop":
		return RoleLocal
	case ProcessingNode, PersistentProcessingNode:
		if nested {
			return RoleClaim
		}
		return RoleLocal
	case FailedNode:
		if !nested {
			return RoleSkeleton
		}
		return pick(isDecimal(strings.TrimSuffix(rest, RetriableSuffix)), RoleProgress)
	case ProcessedNode:
		if mode == Ordered || mode == "" {
			return pick(!strings.Contains(rest, "/"), RoleProgress)
		}
		if !nested {
			return RoleSkeleton
		}
		return pick(isDecimal(rest), RoleProgress)
	case PauseNode:
		return pick(!nested, RoleProgress)
	case AdjustmentsNode:
		return pick(!strings.Contains(rest, "/"), RoleProgress)
	case BucketsNode:
		return bucketRole(rest, nested)
	case "shards": // before 24.6
		return pick(!nested || isDecimal(strings.TrimPrefix(rest, "shard")), RoleSkeleton)
	}
	return RoleUnknown
}

func bucketRole(rest string, nested bool) Role {
	parts := strings.Split(rest, "/")
	switch {
	case !nested:
		return RoleSkeleton
	case !isDecimal(parts[0]):
		return RoleUnknown
	case len(parts) == 1:
		return RoleSkeleton
	case parts[1] == "lock":
		return pick(len(parts) == 2, RoleClaim)
	case parts[1] == "lock_id":
		return RoleLocal
	}
	return pick(parts[1] == ProcessedNode && len(parts) <= 3, RoleProgress)
}

func pick(known bool, role Role) Role {
	if known {
		return role
	}
	return RoleUnknown
}

func isDecimal(name string) bool {
	for i := range len(name) {
		if name[i] < '0' || name[i] > '9' {
			return false
		}
	}
	return name != ""
}
