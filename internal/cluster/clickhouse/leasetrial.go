package clickhouse

import (
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/google/uuid"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/base/wait"
	"github.com/keepermig/keepermig/s3queue"
)

// A proxy that drops HTTP sessions, or keeps connections of its own, would still deliver a late statement from a
// keepermig run that another run has taken over from. The worst case is a second EXCHANGE, which discards a running
// batch. This file tests that a lease really lapses.

// leaseObstacle says why a lease on the server would not lapse. Its Cause is empty if it would.
func (r *Replica) leaseObstacle(ctx context.Context, host string) (s3queue.Obstacle, error) {
	if r.leasesLapse.Load() {
		return s3queue.Obstacle{}, nil
	}
	l, err := r.lapsingLease(ctx, time.Second)
	switch Code(err) {
	case codeReadOnly: // the Vetter has better words for that
		return s3queue.Obstacle{}, nil
	case codeFixedSetting:
		return s3queue.Obstacle{
			Cause: fmt.Sprintf("our user may not lower %s and %s on %s, "+
				"which keep the server from running a late statement of a keepermig run that has been replaced by "+
				"another run",
				idleSetting, pollSetting, host),
			Remedy: text.Plain("Use a user whose profile allows that, or connect over HTTP"),
		}, nil
	}
	if err != nil {
		return s3queue.Obstacle{}, err
	}
	defer l.Close()
	// The driver returns the connection to its pool in the background. A query that comes before then would find no
	// connection.
	if err := wait.Sleep(ctx, 100*time.Millisecond); err != nil {
		return s3queue.Obstacle{}, err
	}
	lapses := l.closesWhenIdle
	if r.options.Protocol == clickhouse.HTTP {
		lapses = l.checksSessions
	}
	if seen, err := lapses(ctx); seen || err != nil {
		r.leasesLapse.Store(seen)
		return s3queue.Obstacle{}, err
	}
	return s3queue.Obstacle{
		Cause: fmt.Sprintf("something between keepermig and %s drops HTTP sessions or keeps connections of its own. "+
			"Such a proxy could deliver a late statement of a keepermig run that has been replaced by another run, "+
			"and that can lose rows", host),
		Remedy: text.Plain("Give --clickhouse the replica's own address, and not a proxy's"),
	}, nil
}

// checksSessions reports whether the server refuses a statement in a session that it does not have.
func (l *Lease) checksSessions(ctx context.Context) (bool, error) {
	unknown := maps.Clone(l.settings)
	unknown["session_id"] = uuid.NewString()
	err := l.own.query(ctx, helloTimeout, Statement{SQL: "SELECT 1", settings: unknown}, nil)
	if Code(err) == codeNoSession {
		return true, nil
	}
	return false, err
}

// closesWhenIdle reports whether the server's idle time-out ends a native connection. Seeing that happen takes seconds.
// So the test is skipped if the server shows our own address as its peer, which means that no proxy lies between.
func (l *Lease) closesWhenIdle(ctx context.Context) (bool, error) {
	var address string
	var port uint16
	err := l.own.one(ctx, "SELECT toString(address), port FROM system.processes WHERE query_id = queryID()",
		&address, &port)
	if err != nil && Unanswered(err) { // on a busy machine, it has ended already
		return true, context.Cause(ctx)
	}
	if ifKept(err) != nil {
		return false, err
	}
	if peer, _ := netip.ParseAddr(address); peer.Unmap() == l.from.Addr().Unmap() && port == l.from.Port() {
		return true, nil
	}
	// A query keeps the connection alive, so each try waits anew. The second is for a server that is very busy.
	for _, idle := range []time.Duration{3 * time.Second, 6 * time.Second} {
		if err := wait.Sleep(ctx, idle); err != nil {
			return false, err
		}
		if err := l.own.query(ctx, helloTimeout, Statement{SQL: "SELECT 1", settings: idleForASecond},
			nil); err != nil {
			return Unanswered(err), context.Cause(ctx)
		}
	}
	return false, nil
}

var idleForASecond = clickhouse.Settings{idleSetting: 1, pollSetting: 1}

// dialer connects as the driver would, and notes our end of the connection.
func (l *Lease) dialer(options clickhouse.Options) func(context.Context, string) (net.Conn, error) {
	return func(ctx context.Context, address string) (net.Conn, error) {
		dial := new(net.Dialer).DialContext
		if options.TLS != nil {
			dial = (&tls.Dialer{Config: options.TLS}).DialContext
		}
		conn, err := dial(ctx, "tcp", address)
		if err == nil {
			l.from, _ = netip.ParseAddrPort(conn.LocalAddr().String())
		}
		return conn, err
	}
}
