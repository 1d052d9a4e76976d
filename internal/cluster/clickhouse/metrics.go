package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
)

// Metric is a counter or a gauge, named as a column of system.metric_log.
type Metric string

// Prefixes of a Metric.
const (
	EventPrefix = "ProfileEvent_"
	GaugePrefix = "CurrentMetric_"
)

// LongestBatch is no metric of the server's: it is the age, in seconds, of the
// oldest batch that a queue is reading.
const LongestBatch Metric = GaugePrefix + "LongestBatch"

// Interval is the sum of the rows of system.metric_log in one span of time. For a gauge, Sums counts the rows in which
// the gauge was above zero.
type Interval struct {
	Start time.Time
	Rows  int
	Sums  map[Metric]float64
}

func (r *Replica) columns(ctx context.Context, table string) ([]string, error) {
	var names []string
	err := r.one(ctx, "SELECT groupArray(name) FROM system.columns WHERE database = 'system' AND table = "+
		ddl.String(table), &names)
	return names, err
}

// History reads system.metric_log, in its wide or its transposed schema. missing names the metrics that the server
// lacks, or the table itself. The intervals hold only the metrics that exist.
func (r *Replica) History(
	ctx context.Context, since, step time.Duration, metrics []Metric,
) (intervals []Interval, missing []string, err error) {
	columns, err := r.columns(ctx, "metric_log")
	if err != nil || !slices.Contains(columns, "event_time") {
		return nil, []string{"system.metric_log"}, err
	}
	transposed := slices.Contains(columns, "metric") && slices.Contains(columns, "value")
	where := fmt.Sprintf("event_time >= now() - %d", int64(since.Seconds()))
	if slices.Contains(columns, "event_date") {
		where += fmt.Sprintf(" AND event_date >= toDate(now() - %d)", int64(since.Seconds()))
	}
	rows := "count()"
	if transposed {
		var names []string
		for _, m := range metrics {
			names = append(names, ddl.String(string(m)))
		}
		rows, where = "uniqExact(event_time)", where+" AND metric IN ("+strings.Join(names, ", ")+")"
		if err := r.one(ctx, "SELECT groupUniqArray(toString(metric)) FROM system.metric_log WHERE "+where,
			&columns); err != nil {
			return nil, nil, err
		}
	}
	var present []Metric
	sums := "emptyArrayFloat64()"
	for _, m := range metrics {
		value := ddl.Identifier(string(m))
		if transposed {
			value = "value * (metric = " + ddl.String(string(m)) + ")"
		}
		if strings.HasPrefix(string(m), GaugePrefix) {
			value += " > 0"
		}
		sum := "sum(" + value + ")"
		if slices.Contains(columns, string(m)) {
			present, sums = append(present, m), sums+" || [toFloat64("+sum+")]"
		} else {
			missing = append(missing, string(m))
		}
	}
	err = r.each(ctx, fmt.Sprintf("SELECT toInt64(intDiv(toUnixTimestamp(event_time), %[1]d) * %[1]d) AS t, "+
		"toInt64(%s), %s FROM system.metric_log WHERE %s GROUP BY t ORDER BY t",
		int64(step.Seconds()), rows, sums, where), func(scan scanner) error {
		var start, count int64
		var values []float64
		err := scan(&start, &count, &values)
		interval := Interval{Start: time.Unix(start, 0).UTC(), Rows: int(count), Sums: map[Metric]float64{}}
		for i, value := range values {
			interval.Sums[present[i]] = value
		}
		intervals = append(intervals, interval)
		return err
	})
	return intervals, missing, err
}

// Counters reads the server's present counters and gauges. None of them waits on Keeper.
func (r *Replica) Counters(ctx context.Context) (map[Metric]float64, error) {
	values := map[Metric]float64{}
	row := func(scan scanner) error {
		var name string
		var value float64
		err := scan(&name, &value)
		values[Metric(name)] = value
		return err
	}
	err := r.each(ctx, `SELECT concat('`+EventPrefix+
		`', event), toFloat64(value) FROM system.events WHERE event LIKE 'ObjectStorageQueue%' OR event LIKE '%Keeper%'
		UNION ALL SELECT concat('`+GaugePrefix+
		`', metric), toFloat64(value) FROM system.metrics WHERE metric LIKE '%Keeper%'`, row)
	if err != nil {
		return nil, err
	}
	err = r.each(ctx, `SELECT '`+string(LongestBatch)+
		`', toFloat64(maxIf(elapsed_ms, executing) / 1000) FROM system.background_schedule_pool
		WHERE log_name = 'ObjectStorageQueueStreamingTask'`, row)
	if Rejected(err) {
		err = nil
	}
	return values, err
}

// Replication is the replicated tables that use one Keeper.
type Replication struct {
	Keeper string
	Tables int64
	// Deepest is the longest replication queue, and Table the table that has it.
	Deepest int64
	Table   string
}

// Replication reads only those columns of system.replicas that need no Keeper request.
func (r *Replica) Replication(ctx context.Context) ([]Replication, error) {
	var all []Replication
	err := r.each(ctx,
		`SELECT zookeeper_name, toInt64(count()), toInt64(max(queue_size)), argMax(concat(database, '.', table),
			queue_size)
		FROM system.replicas GROUP BY zookeeper_name`, func(scan scanner) error {
			var one Replication
			err := scan(&one.Keeper, &one.Tables, &one.Deepest, &one.Table)
			all = append(all, one)
			return err
		})
	return all, err
}

// FileOutcomes counts the files in a queue log, such as s3queue_log, and those that failed.
func (r *Replica) FileOutcomes(ctx context.Context, log string, since time.Duration) (files, failed int64, err error) {
	err = r.one(ctx, fmt.Sprintf("SELECT toInt64(count()), toInt64(countIf(toString(status) = 'Failed')) FROM %s "+
		"WHERE event_time >= now() - %d",
		ddl.Name("system", log), int64(since.Seconds())), &files, &failed)
	return files, failed, err
}
