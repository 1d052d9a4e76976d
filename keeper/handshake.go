package keeper

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync/atomic"
)

// handshakeConn is the client library's socket. It puts the password into the library's first request, since the
// library has no option for a password.
type handshakeConn struct {
	net.Conn
	password       Secret
	sent, answered bool
	hungUp         atomic.Bool
}

func (g *handshakeConn) Write(p []byte) (int, error) {
	if !g.sent {
		g.sent = true
		p = slices.Clone(p)
		copy(p[len(p)-MaxPassword:], g.password)
	}
	return g.Conn.Write(p)
}

func (g *handshakeConn) Read(p []byte) (int, error) {
	n, err := g.Conn.Read(p)
	if n > 0 {
		g.answered = true
	}
	if err != nil && !g.answered && !errors.Is(err, os.ErrDeadlineExceeded) {
		g.hungUp.Store(true)
	}
	return n, err
}

// explain adds the likely causes to the error if the server hung up during the handshake. Hanging up is a ClickHouse
// Keeper's only answer to a wrong password.
func (g *handshakeConn) explain(err error) error {
	if !g.hungUp.Load() || !errors.Is(err, ErrUnreachable) {
		return err
	}
	return fmt.Errorf(
		"%w (it hung up on the handshake: it has no leader, or it demands TLS or another Keeper password)",
		ErrUnreachable)
}
