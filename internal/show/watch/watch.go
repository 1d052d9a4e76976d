// Package watch looks at the cluster again and again, and serves the latest
// figures as metrics. It only reads.
//
// It may import any package, and only the command imports it.
package watch

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/keepermig/keepermig/internal/base/progress"
	"github.com/keepermig/keepermig/keeper"
)

// Watcher serves the figures of its loops, and counts its own requests.
type Watcher struct {
	own           *prometheus.Registry
	calls, errors *prometheus.CounterVec
	loops         []*loop
}

// New returns a watcher with no loop yet.
func New() *Watcher {
	counter := func(name, help string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Namespace: "keepermig", Name: name, Help: help},
			[]string{"keeper", "purpose"})
	}
	w := &Watcher{
		own:    prometheus.NewRegistry(),
		calls:  counter("keeper_calls_total", "keepermig's own Keeper requests."),
		errors: counter("keeper_errors_total", "keepermig's own Keeper requests that failed."),
	}
	w.own.MustRegister(w.calls, w.errors)
	return w
}

// Observe counts one Keeper request.
func (w *Watcher) Observe(ensemble string, purpose keeper.Purpose, err error) {
	w.calls.WithLabelValues(ensemble, string(purpose)).Inc()
	if failures := w.errors.WithLabelValues(ensemble, string(purpose)); err != nil {
		failures.Inc()
	}
}

// Every adds a loop that calls look, and waits for interval between two calls. The names of the loop's own gauges start
// with name.
func (w *Watcher) Every(interval time.Duration, name string, look Look) {
	w.loops = append(w.loops, newLoop(w.own, name, interval, look))
}

func (w *Watcher) metrics(out http.ResponseWriter, request *http.Request) {
	all := prometheus.Gatherers{w.own}
	for _, l := range w.loops {
		all = append(all, l.figures())
	}
	promhttp.HandlerFor(all, promhttp.HandlerOpts{}).ServeHTTP(out, request)
}

// Run runs the loops and serves /metrics, until ctx ends.
func (w *Watcher) Run(ctx context.Context, listener net.Listener, log progress.Reporter) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", w.metrics)
	server := &http.Server{
		Handler: mux, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute,
	}
	ended := make(chan error, 1)
	go func() { ended <- server.Serve(listener) }()
	log.Infof("serving http://%s/metrics, and scanning every %s", listener.Addr(), w.loops[0].interval)

	var looping sync.WaitGroup
	defer looping.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	for _, l := range w.loops {
		looping.Go(func() { l.run(ctx, log) })
	}
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		if err := server.Close(); !errors.Is(err, net.ErrClosed) {
			return err
		}
		return nil
	}
}
