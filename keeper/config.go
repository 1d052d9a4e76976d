// Package keeper reads and writes large subtrees of ClickHouse Keeper and
// ZooKeeper: walk, back up, copy, catch up and delete. It streams, batches by
// bytes and count, and paces itself. It knows nothing of queues.
//
// Every call has a deadline. A write whose outcome is unknown is settled by
// reading back, never by assuming.
//
// Of keepermig it imports only package wait.
package keeper

import (
	"crypto/tls"
	"fmt"
	"net"
	"path"
	"strconv"
	"strings"
	"time"
)

// Defaults for the zero fields of a Config.
const (
	DefaultPatience   = 30 * time.Second
	DefaultMaxListing = 10_000_000
)

// MaxPassword is the size of the handshake's field for a password.
const MaxPassword = 16

// Secret is a credential. It prints as a mask.
type Secret string

// String returns a mask.
func (Secret) String() string { return "[HIDDEN]" }

// GoString returns a mask.
func (s Secret) GoString() string { return s.String() }

// MarshalText returns a mask.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Member is one server of an ensemble.
type Member struct {
	Addr   string
	Secure bool
}

// Config says how to reach one ensemble.
type Config struct {
	// Name is ClickHouse's name for the ensemble.
	Name    string
	Members []Member
	// Root is the chroot; empty means none.
	Root string
	// Identity is a digest "user:password". With one, new nodes get the
	// "auth" ACL, as ClickHouse's do; without, they are open.
	Identity Secret
	// Password is what a ClickHouse Keeper may demand in the handshake, of at
	// most MaxPassword bytes.
	Password Secret
	// TLS is used for secure members; nil means the system's authorities.
	TLS *tls.Config
	// Patience is how long a call goes on trying while the ensemble is away.
	Patience time.Duration
	// MaxListing is the largest directory that may be listed. A listing is
	// one reply, which the server must build in memory.
	MaxListing int
	// PlainReads turns batched reads off.
	PlainReads bool
	// Relay, if set, takes the place of Members. The client can then only read.
	Relay Relay
	// Observe, if set, is told of every request and how it ended.
	Observe func(Purpose, error)
}

// Purpose is what a request was for.
type Purpose string

// The purposes that Config.Observe sees.
const (
	PurposeStat  Purpose = "stat"
	PurposeRead  Purpose = "read"
	PurposeList  Purpose = "list"
	PurposeSync  Purpose = "sync"
	PurposeWrite Purpose = "write"
)

// ParseConfig reads "[NAME=]HOST:PORT[,HOST:PORT][/ROOT]". The name is
// "default" if left out.
func ParseConfig(text string) (Config, error) {
	config := Config{Name: "default"}
	if strings.Contains(text, "@") || strings.Contains(text, "://") {
		return config,
			fmt.Errorf("a Keeper address takes no scheme or credentials: write [NAME=]HOST:PORT[,HOST:PORT][/ROOT]")
	}
	hosts, root, _ := strings.Cut(strings.TrimSpace(text), "/")
	if name, rest, named := strings.Cut(hosts, "="); named {
		config.Name, hosts = strings.TrimSuffix(strings.TrimSpace(name), ":"), rest
	}
	if config.Name == "" {
		return config, fmt.Errorf("%q has no name before the =", text)
	}
	if strings.Contains(config.Name, ",") {
		return config, fmt.Errorf("%q runs two ensembles together; put a space between them instead of a comma, "+
			"or give two flags", text)
	}
	for addr := range strings.SplitSeq(hosts, ",") {
		addr = strings.TrimSpace(addr)
		host, port, err := net.SplitHostPort(addr)
		if n, _ := strconv.Atoi(port); err != nil || host == "" || n < 1 || n > 65535 {
			return config, fmt.Errorf("%q is not HOST:PORT (an IPv6 host goes in brackets)", addr)
		}
		config.Members = append(config.Members, Member{Addr: addr})
	}
	config.Root = strings.TrimSuffix(path.Clean("/"+root), "/")
	return config, nil
}

// String names the ensemble and its members.
func (c Config) String() string {
	if c.Relay != nil {
		return fmt.Sprintf("Keeper %s (through system.zookeeper)", c.Name)
	}
	addrs := make([]string, len(c.Members))
	for i, m := range c.Members {
		addrs[i] = m.Addr
	}
	return fmt.Sprintf("Keeper %s (%s%s)", c.Name, strings.Join(addrs, ","), c.Root)
}
