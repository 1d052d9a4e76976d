package clickhouse

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/google/uuid"
)

// Lease is a connection for one statement, which the server takes only for a
// time. Over the native protocol it closes the connection once that has been idle
// for so long; over HTTP it forgets the session. A restart ends either.
type Lease struct {
	own      *Replica
	started  time.Time
	settings clickhouse.Settings
	// from is our end of a native connection.
	from netip.AddrPort
}

const idleSetting, pollSetting = "idle_connection_timeout", "poll_interval"

var errLapsed = errors.New("the connection was closed before the statement was sent")

// Lease opens one. Only where our user may not set its settings does it never lapse: getting ingestion
// running comes first, and a Vetter keeps such a user from stopping it. Any other error is the caller's.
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

func (r *Replica) lease(ctx context.Context, opening, using clickhouse.Settings) (*Lease, error) {
	options := r.options
	options.MaxOpenConns, options.MaxIdleConns = 1, 1
	l := &Lease{settings: using}
	if options.Protocol == clickhouse.Native {
		options.DialContext = l.dialer(options)
	}
	// The driver would replace a connection that the server has closed.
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
	l.own = &Replica{Address: r.Address, options: r.options, conn: conn}
	l.own.overrides.Store(r.overrides.Load())
	var started int64
	ask := Statement{SQL: "SELECT toInt64(toUnixTimestamp(now())) - toInt64(uptime())", settings: opening}
	if err := l.own.query(ctx, helloTimeout, ask, func(scan scanner) error { return scan(&started) }); err != nil {
		l.Close()
		return nil, err
	}
	l.started = time.Unix(started, 0)
	return l, nil
}

// Started is when the server started, to within a second.
func (l *Lease) Started() time.Time { return l.started }

// Exec is Replica.Exec under the lease.
func (l *Lease) Exec(ctx context.Context, tag string, s Statement, hivePartitioned bool) error {
	own := s.settings
	s.settings = clickhouse.Settings{}
	maps.Copy(s.settings, own)
	maps.Copy(s.settings, l.settings)
	return l.own.Exec(ctx, tag, s, hivePartitioned)
}

// Close gives the lease up.
func (l *Lease) Close() { l.own.Close() }

// Unanswered reports whether a statement got no answer, or came after its lease had lapsed.
func Unanswered(err error) bool { return err != nil && (Code(err) == 0 || Code(err) == codeNoSession) }
