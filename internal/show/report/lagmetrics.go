package report

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/keepermig/keepermig/internal/diagnosis/lag"
)

func float(n *int64) *float64 {
	if n == nil {
		return nil
	}
	return new(float64(*n))
}

// lagGauges are a promise to dashboards. One whose figure is not known has no series.
var lagGauges = []struct {
	name, help string
	value      func(lag.Queue) *float64
}{
	{"unread_files", "Objects that are neither read nor failed for good.", func(q lag.Queue) *float64 {
		return float(q.Unread)
	}},
	{"unread_bytes", "Their size.", func(q lag.Queue) *float64 { return float(q.UnreadBytes) }},
	{"oldest_unread_seconds", "The age of the oldest; 0 if there is none.", func(q lag.Queue) *float64 {
		return float(q.OldestUnreadSeconds)
	}},
	{"given_up_files", "Objects that have failed, and will not be read.", func(q lag.Queue) *float64 {
		return float(q.Failed)
	}},
	{"late_keys_searched_seconds", "The Unix time of the last search for late keys.", func(q lag.Queue) *float64 {
		if q.LateKeysSearched.IsZero() {
			return nil
		}
		return float(new(q.LateKeysSearched.Unix()))
	}},
	{"files_per_second", "The rate at which files have lately been read.", func(q lag.Queue) *float64 {
		return q.FilesPerSecond
	}},
	{"catch_up_seconds", "The time until none is unread, if the queue is catching up.", func(q lag.Queue) *float64 {
		return float(q.CatchUpSeconds)
	}},
}

// LagMetrics returns the gauges of every queue's lag.
func LagMetrics(r lag.Report) prometheus.Gatherer {
	registry := prometheus.NewRegistry()
	labels := func(q lag.Queue, more ...string) []string {
		return labelValues(append([]string{q.Keeper, q.Path, q.Table}, more...))
	}
	for _, g := range lagGauges {
		vec := gauge(registry, "queue_"+g.name, g.help, "keeper", "path", "table")
		for _, q := range r.Queues {
			if value := g.value(q); value != nil {
				vec.WithLabelValues(labels(q)...).Set(*value)
			}
		}
	}
	states := gauge(registry, "queue_lag_state", "1 for the state that the queue is in, and 0 for the others.",
		"keeper", "path", "table", "state")
	causes := gauge(registry, "queue_lag_cause", "1 for the cause of a queue that is not current.", "keeper", "path",
		"table", "cause")
	findings := gauge(registry, "queue_lag_findings", "Findings that lag has made on one queue.", "keeper", "path",
		"table", "code", "severity")
	for _, q := range r.Queues {
		for _, state := range lag.States() {
			states.WithLabelValues(labels(q, string(state))...)
		}
		states.WithLabelValues(labels(q, string(q.State))...).Set(1)
		if q.State != lag.Current {
			causes.WithLabelValues(labels(q, string(q.Reason))...).Set(1)
		}
		for _, f := range q.Findings {
			findings.WithLabelValues(labels(q, string(f.Code), string(f.Severity))...).Inc()
		}
	}
	return registry
}
