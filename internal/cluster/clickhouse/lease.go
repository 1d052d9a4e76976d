package clickhouse

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/google/uuid"
)

// Lease is a connection for one statement, which the server accepts only for a limited time. Over the native protocol,
// the server closes the connection once it has been idle for that time. Over HTTP, the server forgets the session. A
// restart of the server ends a lease of either kind.
type Lease struct {
	own      *Replica
	started  time.Time
	settings clickhouse.Settings
	// from is our end of a native connection.
	from netip.AddrPort
}

const idleSetting, pollSetting = "idle_connection_timeout", "poll_interval"

var errLapsed = errors.New("the connection was closed before the statement was sent")

// Lease opens a lease that lapses after the given length. If our user may not set the time-outs, it opens a lease that
// never lapses. That is allowed because getting ingestion running comes first, and a Vetter keeps such a user from
// stopping ingestion. Any other error is returned.
func (r *Replica) Lease(ctx context.Context, length time.Duration) (*Lease, error) {
	l, err := r.lapsingLease(ctx, length)
	if Code(err) == codeFixedSetting {
		return r.lease(ctx, nil, nil)
	}
	return l, err
}

func (r *Replica) lapsingLease(ctx context.Context, length time.Duration) (*Lease, error) {
	seconds := int(length.Round(time.Second).Seconds())
	if r.options.Protocol != clickhouse.HTTP {
		return r.lease(ctx, clickhouse.Settings{idleSetting: seconds, pollSetting: 1}, nil)
	}
	id := uuid.NewString()
	return r.lease(ctx,
		clickhouse.Settings{"session_id": id, "session_timeout": seconds},
		clickhouse.Settings{"session_id": id, "session_timeout": seconds, "session_check": 1})
}

// lease opens a lease on the connection that was made in advance, if there is one and it still works. Otherwise it
// connects anew.
func (r *Replica) lease(ctx context.Context, opening, using clickhouse.Settings) (l *Lease, err error) {
	if l = r.nextLease.take(ctx, r); l != nil {
		if err = l.begin(ctx, opening, using); !Unanswered(err) {
			return l, err
		}
	}
	if l, err = r.unopenedLease(); err != nil {
		return nil, err
	}
	return l, l.begin(ctx, opening, using)
}

func (r *Replica) unopenedLease() (*Lease, error) {
	options := r.options
	options.MaxOpenConns, options.MaxIdleConns = 1, 1
	l := &Lease{}
	if options.Protocol == clickhouse.Native {
		options.DialContext = l.dialer(options)
	}
	// Only one dial is allowed. Otherwise the driver would replace a connection that the server has closed, and the
	// lease would never lapse.
	var dialed atomic.Bool
	options.DialStrategy = func(
		ctx context.Context, id int, o *clickhouse.Options, dial clickhouse.Dial,
	) (clickhouse.DialResult, error) {
		if dialed.Swap(true) {
			return clickhouse.DialResult{}, errLapsed
		}
		return dialWithoutDeadline(ctx, id, o, dial)
	}
	conn, err := clickhouse.Open(&options)
	if err != nil {
		return nil, r.wrap(err, nil)
	}
	l.own = &Replica{Address: r.Address, options: r.options, conn: conn, shutdowns: r.shutdowns}
	l.own.overrides.Store(r.overrides.Load())
	return l, nil
}

// begin sends the query with which the lease's time starts. If that fails, it closes the lease.
func (l *Lease) begin(ctx context.Context, opening, using clickhouse.Settings) error {
	var started int64
	ask := Statement{SQL: "SELECT toInt64(toUnixTimestamp(now())) - toInt64(uptime())", settings: opening}
	if err := l.own.query(ctx, helloTimeout, ask, func(scan scanner) error { return scan(&started) }); err != nil {
		l.Close()
		return err
	}
	l.started, l.settings = time.Unix(started, 0), using
	return nil
}

// nextLease connects for the next lease while the present lease is in use, since connecting takes several round trips.
type nextLease struct {
	mu sync.Mutex
	// ready yields a connected lease, or nil. since is when the connecting began.
	ready chan *Lease
	since time.Time
}

func (n *nextLease) swap(next chan *Lease) (ready chan *Lease, age time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	ready, age = n.ready, time.Since(n.since)
	n.ready, n.since = next, time.Now()
	return ready, age
}

// take returns the lease that is ready, or nil. It also starts to connect the next lease in the background.
func (n *nextLease) take(ctx context.Context, r *Replica) *Lease {
	const oldest = 30 * time.Second // a firewall may have dropped an older connection in silence
	next := make(chan *Lease, 1)
	go func() {
		ctx, cancel := limited(context.Background(), helloTimeout)
		defer cancel()
		l, err := r.unopenedLease()
		if err == nil && l.own.conn.Ping(ctx) != nil {
			l.Close()
			l = nil
		}
		next <- l
	}()
	ready, age := n.swap(next)
	if ready != nil && age < oldest {
		select {
		case l := <-ready:
			return l
		case <-ctx.Done():
		}
	}
	discard(ready)
	return nil
}

func (n *nextLease) close() {
	ready, _ := n.swap(nil)
	discard(ready)
}

func discard(ready chan *Lease) {
	if ready == nil {
		return
	}
	go func() {
		if l := <-ready; l != nil {
			l.Close()
		}
	}()
}

// Started is when the server started, to within a second.
func (l *Lease) Started() time.Time { return l.started }

// Exec is Replica.Exec under the lease.
func (l *Lease) Exec(ctx context.Context, tag string, s Statement, hivePartitioned bool) error {
	own := s.settings
	s.settings = clickhouse.Settings{}
	maps.Copy(s.settings, own)
	maps.Copy(s.settings, l.settings)
	// The driver returns the connection to its pool in the background. A statement that comes before then finds no
	// connection and is not sent, so it is safe to try again.
	const tries, between = 10, 5 * time.Millisecond
	for try := 1; ; try++ {
		err := l.own.Exec(ctx, tag, s, hivePartitioned)
		if failure, is := errors.AsType[*Error](err); !is || failure.Message != errLapsed.Error() || try == tries {
			return err
		}
		time.Sleep(between)
	}
}

// Close gives the lease up.
func (l *Lease) Close() { l.own.Close() }

// Unanswered reports whether a statement got no answer, or came after its lease had lapsed.
func Unanswered(err error) bool { return err != nil && (Code(err) == 0 || Code(err) == codeNoSession) }
