package keeper

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"
)

const (
	dialTimeout    = 4 * time.Second
	sessionTimeout = 30 * time.Second
	retryPause     = 200 * time.Millisecond
)

// dialMember opens a socket, with TLS if the member is secure.
func (c Config) dialMember(ctx context.Context, m Member) (net.Conn, error) {
	plain := &net.Dialer{Timeout: dialTimeout}
	if m.Secure {
		return (&tls.Dialer{NetDialer: plain, Config: c.TLS}).DialContext(ctx, "tcp", m.Addr)
	}
	return plain.DialContext(ctx, "tcp", m.Addr)
}

// session is one connection of the client library. It never reconnects: after a reconnection the library would send
// queued writes, and ClickHouse Keeper would silently start another session. The Client opens a new session instead.
type session struct {
	conn   *zk.Conn
	socket net.Conn
	// lost is closed once the socket has failed or been given up.
	lost     chan struct{}
	markLost func()
}

type silent struct{}

func (silent) Printf(string, ...any) {}

// oneHost keeps the library from resolving the name, which TLS needs as given.
type oneHost string

func (oneHost) Init([]string) error    { return nil }
func (oneHost) Len() int               { return 1 }
func (h oneHost) Next() (string, bool) { return string(h), false }
func (oneHost) Connected()             {}

func (c Config) openSession(ctx context.Context, m Member) (*session, error) {
	socket, err := c.dialMember(ctx, m)
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", ErrUnreachable, err)
	}
	s := &session{socket: socket, lost: make(chan struct{})}
	s.markLost = sync.OnceFunc(func() { close(s.lost) })
	greeted := &handshakeConn{Conn: socket, password: c.Password}
	var dialed atomic.Bool
	dial := func(string, string, time.Duration) (net.Conn, error) {
		if dialed.Swap(true) {
			s.markLost()
			time.Sleep(retryPause)
			return nil, net.ErrClosed
		}
		return greeted, nil
	}
	s.conn, _, err = zk.Connect([]string{m.Addr}, sessionTimeout,
		zk.WithDialer(dial), zk.WithHostProvider(oneHost(m.Addr)), zk.WithLogger(silent{}))
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	// Members lag, so a new session starts by catching up with the leader.
	_, err = within(ctx, s, dialTimeout, func(conn *zk.Conn) (string, error) {
		if c.Identity != "" {
			if err := conn.AddAuth("digest", []byte(c.Identity)); err != nil {
				return "", err
			}
		}
		return conn.Sync("/")
	})
	if err != nil {
		go s.close()
		return nil, greeted.explain(err)
	}
	return s, nil
}

func (s *session) close() {
	s.conn.Close()
	_ = s.socket.Close()
	s.markLost()
}

// within runs one call of the client library with a deadline, since the library has no deadlines of its own.
func within[T any](ctx context.Context, s *session, limit time.Duration, call func(*zk.Conn) (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := call(s.conn)
		done <- result{value, translate(err)}
	}()
	timer := time.NewTimer(limit)
	defer timer.Stop()
	var none T
	select {
	case r := <-done:
		return r.value, r.err
	case <-s.lost:
		return none, fmt.Errorf("%w (the connection was closed)", ErrUnreachable)
	case <-timer.C:
		return none, fmt.Errorf("%w within %s", ErrUnreachable, limit)
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
