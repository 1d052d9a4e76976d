package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig"
)

// To rehearse a migration of your own, put in your version, your statements and a sample of your files.
const (
	clickHouseImage = "clickhouse/clickhouse-server:26.7"
	zooKeeperImage  = "zookeeper:3.9"

	queue = `CREATE TABLE logs.events (file UInt32, line String)
		ENGINE = S3Queue('BUCKET/*.csv', NOSIGN, 'CSV')
		SETTINGS mode = 'unordered', keeper_path = '/queues/events', tracked_files_limit = 100000,
			polling_min_timeout_ms = 100, polling_max_timeout_ms = 200`
	target = "CREATE TABLE logs.rows (file UInt32, line String) ENGINE = MergeTree ORDER BY file"
	view   = "CREATE MATERIALIZED VIEW logs.view TO logs.rows AS SELECT file, line FROM logs.events"
)

func content(file int) string { return fmt.Sprintf("%d,hello\n", file) }

func TestEveryRowArrivesOnceThroughAMove(t *testing.T) {
	bucket, main, aux := startBucket(t), startZooKeeper(t), startZooKeeper(t)
	server := startClickHouse(t, main, aux)
	for _, sql := range []string{
		"CREATE DATABASE logs", strings.Replace(queue, "BUCKET", bucket.url, 1), target, view,
	} {
		server.query(t, sql)
	}
	write := func(from, to int) {
		for file := from; file < to; file++ {
			bucket.put(t, fmt.Sprintf("%06d.csv", file), content(file))
			time.Sleep(50 * time.Millisecond)
		}
	}
	const counts = "SELECT count(), uniqExact(file) FROM logs.rows"
	write(0, 20)
	server.await(t, counts, "20\t20")

	written := make(chan struct{})
	go func() {
		defer close(written)
		write(20, 200)
	}()
	config := keepermig.Config{ClickHouse: []string{server.dsn}, Keepers: []string{main, "aux=" + aux}}
	var out strings.Builder
	err := move(t.Context(), &out, config, "logs.events", "aux", filepath.Join(t.TempDir(), "move.json"))
	<-written
	t.Log(&out)
	if err != nil || !strings.Contains(out.String(), "It is on aux:/queues/events") {
		t.Fatal(err)
	}
	server.await(t, counts, "200\t200")

	// A server's cache would hide progress that Keeper has lost, until the table is attached again.
	server.query(t, "DETACH TABLE logs.events SYNC")
	server.query(t, "ATTACH TABLE logs.events")
	write(200, 201)
	server.await(t, counts, "201\t201")
}
