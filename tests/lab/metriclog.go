package lab

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// RecordMetrics writes the replica's real counters into system.metric_log each
// second, as a server would and the embedded engine does not. columns are named
// as in the wide schema. Each second is logged as lasting stretch, so that a
// short test fills minutes; rows then end at the present only once stop is called.
func (r *Replica) RecordMetrics(ctx context.Context, columns []string, transposed bool, stretch time.Duration) (stop func() error, err error) {
	schema := "metric LowCardinality(String), value Int64"
	if !transposed {
		schema = strings.Join(columns, " Int64, ") + " Int64"
	}
	if err := r.Exec(ctx, "DROP TABLE IF EXISTS system.metric_log",
		"CREATE TABLE system.metric_log (event_date Date DEFAULT toDate(event_time), event_time DateTime, "+schema+") ENGINE = Memory"); err != nil {
		return nil, err
	}
	quit, done := make(chan struct{}), make(chan error, 1)
	go func() {
		var seconds []map[string]int64
		var times []time.Time
		last, err := r.counters(ctx)
		for tick := time.Tick(time.Second); err == nil; {
			select {
			case <-quit:
				for i := range times {
					if stretch > time.Second {
						times[i] = time.Now().Add(-time.Duration(len(times)-i) * stretch)
					}
				}
				done <- r.insertMetrics(ctx, columns, transposed, times, seconds)
				return
			case <-tick:
			}
			var now map[string]int64
			now, err = r.counters(ctx)
			second := map[string]int64{}
			for name, value := range now {
				if second[name] = value; strings.HasPrefix(name, "ProfileEvent_") {
					second[name] -= last[name]
				}
			}
			last, seconds, times = now, append(seconds, second), append(times, time.Now())
		}
		done <- err
	}()
	return func() error { close(quit); return <-done }, nil
}

func (r *Replica) counters(ctx context.Context) (map[string]int64, error) {
	rows, err := r.Query(ctx, `SELECT concat('ProfileEvent_', event), toInt64(value) FROM system.events
		UNION ALL SELECT concat('CurrentMetric_', metric), toInt64(value) FROM system.metrics`)
	values := map[string]int64{}
	for _, row := range rows {
		values[row[0]], _ = strconv.ParseInt(row[1], 10, 64)
	}
	return values, err
}

func (r *Replica) insertMetrics(ctx context.Context, columns []string, transposed bool, times []time.Time, seconds []map[string]int64) error {
	var rows []string
	for i, second := range seconds {
		row := fmt.Sprint(times[i].Unix())
		for _, column := range columns {
			if transposed {
				rows = append(rows, fmt.Sprintf("(%s, '%s', %d)", row, column, second[column]))
			} else {
				row += fmt.Sprint(", ", second[column])
			}
		}
		if !transposed {
			rows = append(rows, "("+row+")")
		}
	}
	return r.Exec(ctx, "INSERT INTO system.metric_log (* EXCEPT event_date) VALUES "+strings.Join(rows, ", "))
}
