package keeper

import (
	"fmt"
	"strings"
	"time"

	"github.com/dchest/siphash"
	"github.com/go-zookeeper/zk"
)

// Node is a znode. Its Path is relative to a Tree's root, which is "".
type Node struct {
	Path string
	Data []byte
	Stat Stat
}

// Name is the last element of the node's path.
func (n Node) Name() string { return n.Path[strings.LastIndexByte(n.Path, '/')+1:] }

// Stat is what the server knows about a node.
type Stat struct {
	Version, ChildVersion int32
	Children, Size        int
	// ChildZxid is the transaction that last added or removed a child.
	CreateZxid, ChildZxid int64
	Created, Modified     time.Time
	Ephemeral             bool
}

func statOf(s *zk.Stat) Stat {
	return Stat{
		Version: s.Version, ChildVersion: s.Cversion, Children: int(s.NumChildren), Size: int(s.DataLength),
		CreateZxid: s.Czxid, ChildZxid: s.Pzxid, Created: time.UnixMilli(s.Ctime), Modified: time.UnixMilli(s.Mtime),
		Ephemeral: s.EphemeralOwner != 0,
	}
}

// Digest counts a set of nodes and sums their hashes, so order does not matter.
type Digest struct {
	Nodes int64  `json:"nodes"`
	Bytes int64  `json:"bytes"`
	Sum   uint64 `json:"sum,string"`
}

func (d *Digest) add(nodes ...Node) {
	for _, n := range nodes {
		d.Nodes++
		d.Bytes += int64(len(n.Data))
		d.Sum += siphash.Hash(siphash.Hash(0, 0, []byte(n.Path)), 0, n.Data)
	}
}

// String gives the counts and the checksum.
func (d Digest) String() string {
	return fmt.Sprintf("%d znodes, %d bytes, checksum %016x", d.Nodes, d.Bytes, d.Sum)
}

func join(dir, name string) string {
	if dir == "" {
		return name
	}
	return dir + "/" + name
}

func parentOf(rel string) string { return rel[:max(0, strings.LastIndexByte(rel, '/'))] }
