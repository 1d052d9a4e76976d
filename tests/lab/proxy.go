package lab

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"
)

// Operation codes of the ZooKeeper protocol that tests act on.
const (
	OpCreate    = 1
	OpDelete    = 2
	OpSetData   = 5
	OpPing      = 11
	OpMulti     = 14
	OpMultiRead = 22
)

// Request is one client request, as a Proxy's rule sees it.
type Request struct {
	Op   int32
	Body []byte
}

// Writes reports whether the request can change a node.
func (r Request) Writes() bool {
	return r.Op == OpCreate || r.Op == OpDelete || r.Op == OpSetData || r.Op == OpMulti
}

// Grows reports whether the request creates or sets a node, which a Keeper at its memory limit refuses.
func (r Request) Grows() bool {
	if r.Op != OpMulti {
		return r.Op == OpCreate || r.Op == OpSetData
	}
	for rest := r.Body; rest[4] == 0; rest = afterRequestPart(rest) {
		if op := be.Uint32(rest); op != OpDelete && op != opCheck {
			return true
		}
	}
	return false
}

// Mentions reports whether the request holds the text, such as part of a path.
func (r Request) Mentions(text string) bool { return bytes.Contains(r.Body, []byte(text)) }

// Verdict is what a Proxy does with a request. The zero value passes it on.
type Verdict struct {
	// Code, if not zero, is the error that the client gets.
	Code int32
	// Apply passes the request on although the client gets Code.
	Apply bool
	// LoseReply passes the request on, then hangs up instead of answering.
	LoseReply bool
	// HangUp closes the connection without passing the request on.
	HangUp bool
}

// Proxy stands in front of a ZooKeeper and misbehaves on demand.
type Proxy struct {
	// Requests and Writes count what clients sent, pings aside.
	Requests, Writes atomic.Int64
	// EmptyMultis counts the requests that would crash a ClickHouse Keeper.
	EmptyMultis atomic.Int64
	// LikeKeeper makes the proxy behave as ClickHouse Keeper does: a client that
	// reconnects silently gets a new session, and the old one's ephemerals go.
	LikeKeeper atomic.Bool

	listener net.Listener
	target   string
	delay    atomic.Int64
	cut      atomic.Bool
	rule     atomic.Pointer[func(Request) Verdict]
	password atomic.Pointer[string]
	links    sync.Map
	connect  sync.Once
	own      atomic.Pointer[zk.Conn]
}

// StartProxy listens on loopback and forwards to target.
func StartProxy(target string) (*Proxy, error) { return StartProxyOn("127.0.0.1:0", target) }

// StartProxyOn is StartProxy on a chosen loopback address.
func StartProxyOn(addr, target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, target: target}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client)
		}
	}()
	return p, nil
}

// Addr is where the proxy listens.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// SetDelay holds every reply for d, without limiting how many are under way.
func (p *Proxy) SetDelay(d time.Duration) { p.delay.Store(int64(d)) }

// SetRule makes rule decide about each request; nil passes all.
func (p *Proxy) SetRule(rule func(Request) Verdict) { p.rule.Store(&rule) }

// SetPassword makes the proxy hang up on a handshake with any other, as ClickHouse Keeper does.
func (p *Proxy) SetPassword(password string) { p.password.Store(&password) }

func (p *Proxy) admits(hello []byte) bool {
	const at, size = 32, 16
	password := p.password.Load()
	return password == nil || *password == "" || string(bytes.TrimRight(hello[at:at+size], "\x00")) == *password
}

// SetCut drops every connection and turns new ones away, or stops doing so.
func (p *Proxy) SetCut(cut bool) {
	p.cut.Store(cut)
	if cut {
		p.links.Range(func(conn, _ any) bool {
			_ = conn.(net.Conn).Close()
			return true
		})
	}
}

// Close stops the proxy.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.SetCut(true)
	if conn := p.own.Load(); conn != nil {
		conn.Close()
	}
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	p.links.Store(client, true)
	defer p.links.Delete(client)
	if p.cut.Load() {
		return
	}
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()
	var head [4]byte
	if _, err := io.ReadFull(client, head[:]); err != nil {
		return
	}
	if head[0] != 0 { // a four-letter word, not a length
		_, _ = server.Write(head[:])
		time.Sleep(time.Duration(p.delay.Load()))
		_, _ = io.Copy(client, server)
		return
	}
	hello, err := readFrame(io.MultiReader(bytes.NewReader(head[:]), client))
	if err != nil || !p.admits(hello) {
		return
	}
	l := &link{proxy: p, client: client, server: server}
	l.run(hello)
}

// readFrame returns one message with its length prefix.
func readFrame(r io.Reader) ([]byte, error) {
	var head [4]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return nil, err
	}
	frame := append(make([]byte, 0, 4+binary.BigEndian.Uint32(head[:])), head[:]...)
	frame = frame[:cap(frame)]
	_, err := io.ReadFull(r, frame[4:])
	return frame, err
}
