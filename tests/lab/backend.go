// Package lab runs real ZooKeeper, S3 and ClickHouse servers for the tests,
// the demo and the benchmarks, and counts the rows that arrive.
package lab

import (
	"context"
	"fmt"
	"net"
	"os"
	"runtime"
	"sync"
	"time"
)

// Backend starts servers, as processes or as containers.
type Backend interface {
	// Keepers starts the members of one ensemble.
	Keepers(ctx context.Context, spec KeeperSpec) ([]Server, error)
	// Replica starts one ClickHouse server.
	Replica(ctx context.Context, spec ReplicaSpec) (Server, error)
	// Listens reports whether the engine serves clients itself. One that does
	// not has only the lab's HTTP front: no native protocol, users or logs.
	Listens(engine Engine) bool
	// IsServer reports whether it runs the engine as clickhouse-server itself.
	IsServer(engine Engine) bool
}

// Server is one running server.
type Server interface {
	// Addr is the loopback address that tests and keepermig use.
	Addr() string
	// Kill stops the server as a power cut would. It is idempotent.
	Kill()
	// Stop shuts the server down as its service would.
	Stop()
	// Start brings a killed server back, with its data and its address.
	Start(ctx context.Context) error
	// Close kills the server for good.
	Close()
}

// KeeperSpec describes an ensemble.
type KeeperSpec struct {
	Dir     string
	Members int
	// TLS, if set, makes the client port demand a certificate of that authority.
	TLS *Certificates
	// HeapMB bounds a ZooKeeper's heap; zero means enough for a scenario.
	HeapMB int
}

// ReplicaSpec describes a ClickHouse server.
type ReplicaSpec struct {
	Dir, Host string
	Engine    Engine
	// Config is the main config file, inside Dir.
	Config string
	Env    []string
	// HTTP and Native are where it listens. Native is empty behind the HTTP front.
	HTTP, Native string
}

var handedOut sync.Map

// FreeAddr picks a port below the kernel's ephemeral range, so that no
// outgoing connection can take it while its server is down.
func FreeAddr() (string, error) {
	const first, count = 12000, 20000
	start := os.Getpid() * 397
	for i := range count {
		addr := fmt.Sprintf("127.0.0.1:%d", first+(start+i)%count)
		if _, taken := handedOut.LoadOrStore(addr, true); taken {
			continue
		}
		// Other labs on this machine see the claim for as long as this process lives.
		claim, err := net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		handedOut.Store(addr, claim)
		if l, err := net.Listen("tcp", addr); err == nil {
			return addr, l.Close()
		}
	}
	return "", fmt.Errorf("no free port from %d up", first)
}

// Until polls check until it returns nil, and returns its last error otherwise.
func Until(ctx context.Context, limit time.Duration, check func() error) error {
	deadline := time.Now().Add(limit)
	for {
		err := check()
		if err == nil || time.Now().After(deadline) || ctx.Err() != nil {
			return err
		}
		time.Sleep(150 * time.Millisecond)
	}
}

// DefaultBackend is processes, unless KEEPERMIG_LAB says otherwise or this system cannot run them.
func DefaultBackend() Backend {
	switch kind := os.Getenv("KEEPERMIG_LAB"); {
	case kind == "local-containers":
		return Containers{Local: true}
	case kind == "containers" || !processesWork || runtime.GOARCH != "amd64":
		return Containers{}
	}
	return Processes{}
}
