// Package clickhouse talks to the replicas: it describes them, probes what they
// can do, and runs statements.
//
// It may import s3queue, keeper and the base and cluster packages, and knows nothing of plans.
package clickhouse

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/keepermig/keepermig/s3queue"
)

const (
	helloTimeout = 5 * time.Second
	readTimeout  = time.Minute
	// longTimeout is for a DETACH that finishes a file, or a listing of millions.
	longTimeout = 6 * time.Hour
)

// Options say how to reach one replica.
type Options struct {
	DSN string
	// Password is used if the DSN has none.
	Password string
	// TLS supplies certificate authorities and a client certificate for a secure DSN.
	TLS *tls.Config
}

// Replica is one server. It has a pool of its own, because a pool with several
// addresses moves between hosts silently.
type Replica struct {
	// Address is the host and port. It holds no credentials.
	Address string
	// SecretFiles are the files from --secrets-from. They are needed to describe a table whose server hides the whole
	// address along with the secrets.
	SecretFiles []string

	options   clickhouse.Options
	conn      driver.Conn
	overrides atomic.Pointer[clickhouse.Settings]

	mu       sync.Mutex
	identity *identity

	// leasesLapse is set once a test has shown that a lease on this server lapses.
	leasesLapse atomic.Bool
	nextLease   nextLease
	memory      memory
	secretFiles secretFiles
	unlisted    atomic.Pointer[unlisted]
	// shutdowns is shared with the replica's leases.
	shutdowns *shutdowns
}

// Open checks the DSN. It does not connect.
func Open(o Options) (*Replica, error) {
	// Parse errors quote the DSN, password included, so they are not passed on.
	const form = "write it as in clickhouse://default@localhost:9000 or http://default@localhost:8123, " +
		"with spaces between several, and put the password in KEEPERMIG_CLICKHOUSE_PASSWORD or percent-encode it"
	dsn, err := url.Parse(strings.TrimSpace(o.DSN))
	if err != nil || dsn.Host == "" || strings.Contains(dsn.Path+dsn.Fragment, "@") ||
		(dsn.User == nil && strings.Contains(dsn.RawQuery, "@") && !dsn.Query().Has("password")) {
		return nil, errors.New("a --clickhouse value is not a DSN: " + form)
	}
	if query := dsn.Query(); dsn.Scheme == "https" && !query.Has("secure") {
		query.Set("secure", "true")
		dsn.RawQuery = query.Encode()
	}
	options, err := clickhouse.ParseDSN(dsn.String())
	if err != nil || !strings.Contains(" clickhouse tcp http https ", " "+dsn.Scheme+" ") {
		return nil, fmt.Errorf("the DSN for %s has a scheme or an option that is not valid: %s", dsn.Host, form)
	}
	if len(options.Addr) != 1 {
		return nil, fmt.Errorf("the DSN for %s names several hosts: give --clickhouse once for each replica", dsn.Host)
	}
	if options.Auth.Password == "" {
		options.Auth.Password = o.Password
	}
	if options.TLS != nil && o.TLS != nil {
		options.TLS.RootCAs, options.TLS.Certificates = o.TLS.RootCAs, o.TLS.Certificates
	}
	if options.DialTimeout == 0 {
		options.DialTimeout = helloTimeout
	}
	options.ReadTimeout = longTimeout
	// The driver's default of ten connections would make parallel jobs wait, and then fail.
	options.MaxOpenConns, options.MaxIdleConns = cmp.Or(options.MaxOpenConns, 256), cmp.Or(options.MaxIdleConns, 16)
	return open(*options)
}

func open(options clickhouse.Options) (*Replica, error) {
	r := &Replica{Address: options.Addr[0], options: options, shutdowns: &shutdowns{}}
	options.DialStrategy = dialWithoutDeadline
	var err error
	r.conn, err = clickhouse.Open(&options)
	return r, r.wrap(err, nil)
}

// dialWithoutDeadline hides the pool's own deadline from the query that opens an HTTP connection.
func dialWithoutDeadline(
	ctx context.Context, id int, options *clickhouse.Options, dial clickhouse.Dial,
) (clickhouse.DialResult, error) {
	ctx, cancel := limited(ctx, options.DialTimeout)
	defer cancel()
	return clickhouse.DefaultDialStrategy(ctx, id, options, dial)
}

// Close releases the connections.
func (r *Replica) Close() {
	r.nextLease.close()
	_ = r.conn.Close()
}

// limited ends ctx after a time without giving it a deadline, which the driver
// would send as max_execution_time: a read-only user may not set that, and a
// DETACH must not be cut short by it.
func limited(parent context.Context, limit time.Duration) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() { cancel(context.Cause(parent)) })
	timer := time.AfterFunc(limit, func() { cancel(fmt.Errorf("no answer within %s", limit)) })
	return ctx, func() { stop(); timer.Stop(); cancel(nil) }
}

// scanner reads the columns of the present row.
type scanner func(targets ...any) error

// query streams a result. Statements carry no arguments: the driver's binding
// breaks on braces, so values are quoted by the ddl package.
func (r *Replica) query(ctx context.Context, limit time.Duration, s Statement, row func(scanner) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	parent := ctx
	ctx, cancel := limited(ctx, limit)
	defer cancel()
	err := r.stream(clickhouse.Context(ctx, clickhouse.WithSettings(r.settingsFor(s))), s.SQL, row)
	var own rowError
	switch {
	case errors.As(err, &own):
		return own.error
	case err != nil && parent.Err() != nil:
		return context.Cause(parent)
	case err != nil && ctx.Err() != nil:
		err = context.Cause(ctx)
	}
	return r.wrap(err, s.Secrets)
}

// rowError wraps an error from the caller's row function, so that query returns it unchanged.
type rowError struct{ error }

func (r *Replica) stream(ctx context.Context, sql string, row func(scanner) error) error {
	if row == nil && r.options.Protocol == clickhouse.Native {
		return r.conn.Exec(ctx, sql)
	}
	// Over HTTP, Exec misses an exception that follows a 200 header.
	rows, err := r.conn.Query(ctx, sql)
	if err == io.EOF && row == nil { //nolint:errorlint // a wrapped EOF is a lost connection
		return nil
	}
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if row == nil {
			continue
		}
		if err := row(rows.Scan); err != nil {
			return rowError{err}
		}
	}
	return rows.Err()
}

func (r *Replica) each(ctx context.Context, sql string, row func(scanner) error) error {
	return r.query(ctx, readTimeout, Statement{SQL: sql}, row)
}

// one scans a result of one row.
func (r *Replica) one(ctx context.Context, sql string, targets ...any) error {
	return r.each(ctx, sql, func(scan scanner) error { return scan(targets...) })
}

type identity struct {
	s3queue.Replica
	// instance identifies the server. It differs for two servers on one host, and is the same for one server at two
	// addresses.
	instance string
	// shortens is set if our user may not override a setting that can cut answers short.
	shortens string
}

func (r *Replica) identify(ctx context.Context) (identity, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.identity != nil {
		return *r.identity, nil
	}
	id := identity{Replica: s3queue.Replica{Address: r.Address}}
	var err error
	if id.shortens, err = r.demandWholeAnswers(ctx); err != nil {
		return id, err
	}
	if id.shortens != "" {
		id.Blind = "our user's profile can cut answers short (" + id.shortens + ")"
	}
	if err := r.query(ctx, helloTimeout, Statement{SQL: `SELECT hostName(), FQDN(), version(),
		if(empty(serverUUID()), '', toString(serverUUID())),
		(SELECT toString(any(uuid)) FROM system.databases WHERE name = 'system'),
		(SELECT any(value) FROM system.settings WHERE name = 's3queue_default_zookeeper_path')`},
		func(scan scanner) error {
			return scan(&id.Host, &id.FQDN, &id.Version, &id.ServerUUID, &id.instance, &id.QueuePrefix)
		}); err != nil {
		return id, err
	}
	if id.Version == "" {
		return id, fmt.Errorf("ClickHouse at %s gives no rows, because %s; use another user", r.Address, id.Blind)
	}
	// EXPLAIN AST shows whether the server knows SYSTEM PAUSE, without running the statement.
	err = r.each(ctx, "EXPLAIN AST SYSTEM PAUSE d.t", func(scanner) error { return nil })
	id.CanPause = err == nil
	id.Traits = s3queue.Probes{Version: id.Version, ParsesPause: id.CanPause}.Traits()
	if err != nil && Code(err) == 0 {
		return id, err
	}
	id.QueuePrefix = path.Clean("/" + id.QueuePrefix)
	id.instance += " " + id.FQDN + " " + id.ServerUUID
	r.identity = &id
	return id, nil
}

// Instance returns a text that identifies the server. It is the same for two DSNs only if they reach the same server.
func (r *Replica) Instance(ctx context.Context) (string, error) {
	id, err := r.identify(ctx)
	return id.instance, err
}
