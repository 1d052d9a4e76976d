// Package watch surveys the cluster again and again, and serves the latest
// survey as metrics. It only reads.
package watch

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/keepermig/keepermig/internal/progress"
	"github.com/keepermig/keepermig/internal/report"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// Watcher keeps the last good survey through an outage; its age tells of that.
type Watcher struct {
	own           *prometheus.Registry
	calls, errors *prometheus.CounterVec
	success       prometheus.Gauge
	duration      prometheus.Gauge

	mu      sync.Mutex
	latest  prometheus.Gatherer
	scanned time.Time
}

// New returns a watcher that has not scanned yet.
func New() *Watcher {
	counter := func(name, help string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Namespace: "keepermig", Name: name, Help: help}, []string{"keeper", "purpose"})
	}
	gauge := func(name, help string) prometheus.GaugeOpts {
		return prometheus.GaugeOpts{Namespace: "keepermig", Name: name, Help: help}
	}
	w := &Watcher{
		own: prometheus.NewRegistry(), latest: prometheus.NewRegistry(), scanned: time.Now(),
		calls:    counter("keeper_calls_total", "keepermig's own Keeper requests."),
		errors:   counter("keeper_errors_total", "Those of them that failed."),
		success:  prometheus.NewGauge(gauge("scan_success", "1 if the last scan succeeded.")),
		duration: prometheus.NewGauge(gauge("scan_duration_seconds", "How long the last scan took.")),
	}
	age := prometheus.NewGaugeFunc(gauge("scan_age_seconds", "Time since the last scan that succeeded, or since the start."), func() float64 {
		w.mu.Lock()
		defer w.mu.Unlock()
		return time.Since(w.scanned).Seconds()
	})
	w.own.MustRegister(w.calls, w.errors, w.success, w.duration, age)
	return w
}

// Observe counts one Keeper request.
func (w *Watcher) Observe(ensemble string, purpose keeper.Purpose, err error) {
	w.calls.WithLabelValues(ensemble, string(purpose)).Inc()
	if failures := w.errors.WithLabelValues(ensemble, string(purpose)); err != nil {
		failures.Inc()
	}
}

func (w *Watcher) metrics(out http.ResponseWriter, _ *http.Request) {
	w.mu.Lock()
	latest := w.latest
	w.mu.Unlock()
	out.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_ = report.Prometheus(out, prometheus.Gatherers{latest, w.own}) // the scraper has gone
}

// Run scans at every interval and serves /metrics, until ctx ends.
func (w *Watcher) Run(ctx context.Context, listener net.Listener, interval time.Duration, log *progress.Log, scan func(context.Context) (s3queue.Survey, error)) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", w.metrics)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	ended := make(chan error, 1)
	go func() { ended <- server.Serve(listener) }()
	log.Infof("serving http://%s/metrics, and scanning every %s", listener.Addr(), interval)
	for {
		start := time.Now()
		s, err := scan(ctx)
		w.duration.Set(time.Since(start).Seconds())
		if err == nil {
			w.mu.Lock()
			w.latest, w.scanned = report.Metrics(s), time.Now()
			w.mu.Unlock()
			w.success.Set(1)
		} else if ctx.Err() == nil {
			w.success.Set(0)
			log.Warnf("the scan failed, so the last figures stay: %v", err)
		}
		select {
		case <-time.After(interval):
		case err := <-ended:
			return err
		case <-ctx.Done():
			if err := server.Close(); !errors.Is(err, net.ErrClosed) {
				return err
			}
			return nil
		}
	}
}
