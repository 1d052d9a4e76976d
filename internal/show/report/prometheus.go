package report

import (
	"io"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/keepermig/keepermig/s3queue"
)

// queueGauges are a promise to dashboards, as their labels are.
var queueGauges = []struct {
	name, help string
	value      func(s3queue.Queue) int64
}{
	{"znodes", "Znodes in the queue's tree.", func(q s3queue.Queue) int64 { return q.Znodes }},
	{"payload_bytes", "Bytes of payload in the tree; an estimate for a large one.", func(q s3queue.Queue) int64 {
		return q.Bytes
	}},
	{"tracked_files", "Files tracked as processed; watermarks in ordered mode.", func(q s3queue.Queue) int64 {
		return q.Processed
	}},
	{"tracked_files_limit", "The limit on tracked files; 0 if there is none, or the queue is ordered.",
		func(q s3queue.Queue) int64 {
			if q.Mode != s3queue.Unordered {
				return 0
			}
			return q.Limit
		}},
	{"failed_files", "Files that have failed for good.", func(q s3queue.Queue) int64 { return q.Failed }},
	{"processing_files", "Claims and bucket locks.", func(q s3queue.Queue) int64 { return q.Processing }},
	{"in_maintenance", "1 while a keepermig plan holds the tree.", func(q s3queue.Queue) int64 {
		return oneIf(q.InMaintenance())
	}},
	{"paused", "1 while the queue is paused by keepermig.", func(q s3queue.Queue) int64 { return oneIf(q.Paused) }},
}

func gauge(registry *prometheus.Registry, name, help string, labels ...string) *prometheus.GaugeVec {
	vec := prometheus.NewGaugeVec(prometheus.GaugeOpts{Namespace: "keepermig", Name: name, Help: help}, labels)
	registry.MustRegister(vec)
	return vec
}

func labelValues(values []string) []string {
	for i := range values {
		values[i] = strings.ToValidUTF8(values[i], "\uFFFD")
	}
	return values
}

// Metrics returns a survey's gauges.
func Metrics(s s3queue.Survey) prometheus.Gatherer {
	registry := prometheus.NewRegistry()
	labels := func(q s3queue.Queue, more ...string) []string {
		values := append([]string{q.Keeper, q.Path, ""}, more...)
		if len(q.Tables) > 0 {
			values[2] = q.Tables[0].FullName()
		}
		return labelValues(values)
	}
	for _, g := range queueGauges {
		vec := gauge(registry, "queue_"+g.name, g.help, "keeper", "path", "table")
		for _, q := range s.Queues {
			if q.Unread == "" {
				vec.WithLabelValues(labels(q)...).Set(float64(g.value(q)))
			}
		}
	}
	pauses := gauge(registry, "queue_paused_since_seconds", "The Unix time at which a paused queue was paused.",
		"keeper", "path", "table", "by", "reason")
	for _, q := range s.Queues {
		if q.Paused {
			pauses.WithLabelValues(labels(q, q.Pause.By, q.Pause.Reason)...).Set(float64(q.Pause.Since.Unix()))
		}
	}
	replicas := gauge(registry, "replica_up", "1 if a replica has answered, and 0 if it has not.", "address")
	for _, r := range s.Replicas {
		replicas.WithLabelValues(labelValues([]string{r.Address})...).Set(1)
	}
	for _, address := range s.Unreachable {
		replicas.WithLabelValues(labelValues([]string{address})...)
	}
	byCode := gauge(registry, "findings", "Findings on all trees, by code.", "code")
	byQueue := gauge(registry, "queue_findings", "Findings on one tree.", "keeper", "path", "table", "code", "severity")
	for _, code := range s3queue.Codes() {
		byCode.WithLabelValues(string(code))
	}
	for _, q := range s.Queues {
		for _, f := range q.Findings {
			byCode.WithLabelValues(string(f.Code)).Inc()
			byQueue.WithLabelValues(labels(q, string(f.Code), string(f.Severity))...).Inc()
		}
	}
	return registry
}

// Prometheus writes gauges in the text format.
func Prometheus(w io.Writer, gatherer prometheus.Gatherer) error {
	families, err := gatherer.Gather()
	if err != nil {
		return err
	}
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(w, family); err != nil {
			return err
		}
	}
	return nil
}

func oneIf(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}
