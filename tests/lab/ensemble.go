package lab

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"path"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"
)

// Ensemble is one Keeper as ClickHouse knows it. Its methods go through the
// client library alone, so that tests do not judge keepermig by its own code.
type Ensemble struct {
	EnsembleOptions
	Members []Server
	// Front, if the options asked for it, stands between ClickHouse and the first member.
	Front *Proxy
	Conn  *zk.Conn
}

// EnsembleOptions describe an ensemble.
type EnsembleOptions struct {
	Name     string
	Size     int
	Root     string
	Identity string
	// Password is demanded in the handshake by Front, as by a ClickHouse Keeper. It needs Proxied.
	Password string
	Secure   bool
	Proxied  bool
	HeapMB   int
}

type silent struct{}

func (silent) Printf(string, ...any) {}

// Addrs lists the members' addresses.
func (e *Ensemble) Addrs() []string {
	var addrs []string
	for _, m := range e.Members {
		addrs = append(addrs, m.Addr())
	}
	return addrs
}

// Flag is what keepermig takes as --keeper.
func (e *Ensemble) Flag() string { return e.Name + "=" + strings.Join(e.Addrs(), ",") + e.Root }

func (e *Ensemble) connect(certs *Certificates) error {
	dial := func(network, addr string, timeout time.Duration) (net.Conn, error) {
		if e.Secure {
			return tls.DialWithDialer(&net.Dialer{Timeout: 10 * time.Second}, network, addr, certs.Client)
		}
		return net.DialTimeout(network, addr, timeout)
	}
	conn, _, err := zk.Connect(e.Addrs(), 30*time.Second, zk.WithLogger(silent{}), zk.WithDialer(dial))
	if err != nil {
		return err
	}
	e.Conn = conn
	if e.Identity != "" {
		if err := conn.AddAuth("digest", []byte(e.Identity)); err != nil {
			return err
		}
	}
	if e.Root != "" {
		return e.Put("/", "")
	}
	return nil
}

// Reconnect replaces Conn after a restart. A ZooKeeper that is starting may accept
// a connection and never answer it, and the library then waits for minutes.
func (c *Cluster) Reconnect(e *Ensemble) error {
	e.Conn.Close()
	return e.connect(c.Certs)
}

func (e *Ensemble) full(p string) string { return path.Join("/", e.Root, p) }

// Put sets a node's payload, creating the node and its parents as needed.
func (e *Ensemble) Put(p, data string) error {
	acl := zk.WorldACL(zk.PermAll)
	if e.Identity != "" {
		acl = zk.AuthACL(zk.PermAll)
	}
	at := ""
	for name := range strings.SplitSeq(e.full(p)[1:], "/") {
		at += "/" + name
		if _, err := e.Conn.Create(at, nil, 0, acl); err != nil && !errors.Is(err, zk.ErrNodeExists) {
			return fmt.Errorf("create %s: %w", at, err)
		}
	}
	_, err := e.Conn.Set(at, []byte(data), -1)
	return err
}

// Dump returns the payload of every persistent node at or below root, by path.
func (e *Ensemble) Dump(root string) (map[string]string, error) {
	if _, err := e.Conn.Sync("/"); err != nil {
		return nil, fmt.Errorf("sync: %w", err)
	}
	nodes := map[string]string{}
	return nodes, e.dump(root, nodes)
}

func (e *Ensemble) dump(p string, nodes map[string]string) error {
	data, stat, err := e.Conn.Get(e.full(p))
	var children []string
	if err == nil && stat.NumChildren > 0 {
		children, _, err = e.Conn.Children(e.full(p))
	}
	switch {
	case errors.Is(err, zk.ErrNoNode):
		return nil
	case err != nil:
		return fmt.Errorf("read %s: %w", p, err)
	case stat.EphemeralOwner != 0 || p == "/zookeeper" || p == "/keeper":
		return nil
	}
	nodes[p] = string(data)
	for _, name := range children {
		if err := e.dump(path.Join(p, name), nodes); err != nil {
			return err
		}
	}
	return nil
}

// Remove deletes a node and everything below it.
func (e *Ensemble) Remove(p string) error {
	children, _, err := e.Conn.Children(e.full(p))
	if errors.Is(err, zk.ErrNoNode) {
		return nil
	}
	for _, name := range children {
		err = errors.Join(err, e.Remove(path.Join(p, name)))
	}
	return errors.Join(err, e.Conn.Delete(e.full(p), -1))
}

// section is the ensemble's part of a server's config.
func (e *Ensemble) section() string {
	addrs := e.Addrs()
	if e.Front != nil {
		addrs = []string{e.Front.Addr()}
	}
	var b strings.Builder
	for _, addr := range addrs {
		fmt.Fprintf(&b, "<node><host>127.0.0.1</host><port>%s</port><secure>%t</secure></node>", portOf(addr), e.Secure)
	}
	fmt.Fprintf(&b, "<root>%s</root><identity>%s</identity><session_timeout_ms>15000</session_timeout_ms>",
		e.Root, e.Identity)
	if e.Password != "" {
		fmt.Fprintf(&b, "<password>%s</password>", e.Password)
	}
	return b.String()
}

// Fill creates many children of dir, a thousand to a request.
func (e *Ensemble) Fill(dir string, count int, child func(i int) (name, data string)) error {
	if exists, _, err := e.Conn.Exists(e.full(dir)); err != nil || !exists {
		if err := e.Put(dir, ""); err != nil {
			return err
		}
	}
	var group errgroup.Group
	group.SetLimit(4)
	var batch []any
	for i, size := 0, 0; i < count; i++ {
		name, data := child(i)
		batch = append(batch, &zk.CreateRequest{
			Path: e.full(dir) + "/" + name, Data: []byte(data), Acl: zk.WorldACL(zk.PermAll),
		})
		size += len(data)
		if len(batch) == 1000 || size > 400_000 || i == count-1 {
			requests := batch
			batch, size = nil, 0
			group.Go(func() error { _, err := e.Conn.Multi(requests...); return err })
		}
	}
	return group.Wait()
}

// OpenACL lets anyone do anything.
var OpenACL = zk.WorldACL(zk.PermAll)
