package lab

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/url"
	"reflect"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
)

// Replica is a ClickHouse server and a connection to it. Its Addr speaks HTTP.
type Replica struct {
	Server
	// DSN is what keepermig takes as --clickhouse.
	DSN string
	// Config is the server's main config file.
	Config string
	Dir    string
	conn   driver.Conn
}

func connectReplica(server Server, spec ReplicaSpec) (*Replica, error) {
	dsn := url.URL{Scheme: "http", Host: server.Addr(), User: url.User("default")}
	if spec.Password != "" {
		dsn.User = url.UserPassword("default", spec.Password)
	}
	if c, ok := server.(*container); ok && c.native != "" {
		dsn.Scheme, dsn.Host = "clickhouse", c.native
	}
	var config *tls.Config
	if spec.TLS != nil {
		dsn.Scheme, dsn.RawQuery, config = "https", "secure=true", spec.TLS.Client
	}
	options, err := clickhouse.ParseDSN(dsn.String())
	if err != nil {
		return nil, err
	}
	options.TLS, options.MaxOpenConns = config, 64
	options.Settings = clickhouse.Settings{"allow_experimental_object_storage_queue_hive_partitioning": 1, "allow_deprecated_database_ordinary": 1}
	conn, err := clickhouse.Open(options)
	return &Replica{Server: server, DSN: dsn.String(), Config: spec.Config, Dir: spec.Dir, conn: conn}, err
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
