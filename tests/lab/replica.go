package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
)

// Protocol is a way to reach a replica.
type Protocol string

// The protocols. A replica behind the HTTP front speaks HTTP for the native ones too.
const (
	Native    Protocol = "native"
	HTTP      Protocol = "HTTP"
	NativeTLS Protocol = "native over TLS"
	HTTPS     Protocol = "HTTPS"
)

// Replica is a ClickHouse server and the lab's own connection to it. Its Addr speaks HTTP.
type Replica struct {
	Server
	// DSN is what keepermig takes as --clickhouse: the Operator, over the native protocol.
	DSN string
	// Config is the server's main config file.
	Config string
	Dir    string

	spec      ReplicaSpec
	endpoints map[Protocol]url.URL
	relays    []net.Listener
	conn      driver.Conn
}

func connectReplica(server Server, spec ReplicaSpec, certs *Certificates) (*Replica, error) {
	r := &Replica{Server: server, Config: spec.Config, Dir: spec.Dir, spec: spec, endpoints: map[Protocol]url.URL{
		HTTP: {Scheme: "http", Host: spec.HTTP}, Native: {Scheme: "clickhouse", Host: spec.Native},
	}}
	if spec.Native == "" {
		r.endpoints[Native] = r.endpoints[HTTP]
	}
	for secure, plain := range map[Protocol]Protocol{NativeTLS: Native, HTTPS: HTTP} {
		endpoint := r.endpoints[plain]
		relay, err := Relay("127.0.0.1:0", endpoint.Host, certs)
		if err != nil {
			return r, err
		}
		r.relays = append(r.relays, relay)
		scheme := strings.Replace(endpoint.Scheme, "http", "https", 1)
		r.endpoints[secure] = url.URL{Scheme: scheme, Host: relay.Addr().String(), RawQuery: "secure=true"}
	}
	r.DSN = r.DSNFor(Operator, Native)
	options, err := clickhouse.ParseDSN(r.DSNFor(admin, Native))
	if err != nil {
		return r, err
	}
	options.MaxOpenConns = 64
	options.ReadTimeout = 20 * time.Minute // the benchmark lists a million objects
	options.Settings = clickhouse.Settings{"allow_deprecated_database_ordinary": 1}
	if !spec.Engine.Before(Engine263) {
		options.Settings["allow_experimental_object_storage_queue_hive_partitioning"] = 1
	}
	r.conn, err = clickhouse.Open(options)
	return r, err
}

// Engine is the release that the replica runs.
func (r *Replica) Engine() Engine { return r.spec.Engine }

// AddrOf is the address at which the replica speaks a protocol.
func (r *Replica) AddrOf(protocol Protocol) string { return r.endpoints[protocol].Host }

// DSNFor is the DSN of a user, password included.
func (r *Replica) DSNFor(user string, protocol Protocol) string {
	dsn := r.endpoints[protocol]
	dsn.User = url.UserPassword(user, passwordOf(user))
	return dsn.String()
}

// Close kills the server for good.
func (r *Replica) Close() {
	for _, relay := range r.relays {
		_ = relay.Close()
	}
	r.Server.Close()
}

// Query runs one statement and returns its rows as text.
func (r *Replica) Query(ctx context.Context, sql string) ([][]string, error) {
	if !returnsRows(sql) {
		return nil, describe(sql, r.conn.Exec(ctx, sql))
	}
	rows, err := r.conn.Query(ctx, sql)
	if err != nil {
		return nil, describe(sql, err)
	}
	defer rows.Close()
	var out [][]string
	for rows.Next() {
		var targets []any
		for _, column := range rows.ColumnTypes() {
			targets = append(targets, reflect.New(column.ScanType()).Interface())
		}
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		var row []string
		for _, target := range targets {
			row = append(row, fmt.Sprint(reflect.ValueOf(target).Elem()))
		}
		out = append(out, row)
	}
	return out, describe(sql, rows.Err())
}

func returnsRows(sql string) bool { return len(sql) > 4 && (sql[:4] == "SELE" || sql[:4] == "CHEC") }

func describe(sql string, err error) error {
	if err != nil {
		return fmt.Errorf("%.200s: %w", sql, err)
	}
	return nil
}

// Exec runs statements in order.
func (r *Replica) Exec(ctx context.Context, statements ...string) error {
	for _, sql := range statements {
		if _, err := r.Query(ctx, sql); err != nil {
			return err
		}
	}
	return nil
}

// Value returns the first cell of a query's result, or "" if it has no rows.
func (r *Replica) Value(ctx context.Context, sql string) (string, error) {
	rows, err := r.Query(ctx, sql)
	if err != nil || len(rows) == 0 {
		return "", err
	}
	return rows[0][0], nil
}

// Restart kills the server and starts it again.
func (r *Replica) Restart(ctx context.Context) error {
	r.Kill()
	return r.Start(ctx)
}

// NameLoopback lets the server find 127.0.0.1 under a host name.
// It fails where the server has no hosts file of its own.
func (r *Replica) NameLoopback(name string) error {
	hosts, err := os.OpenFile(filepath.Join(r.Dir, "hosts"), os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(hosts, "127.0.0.1", name)
	return errors.Join(err, hosts.Close())
}
