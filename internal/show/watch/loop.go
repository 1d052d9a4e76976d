package watch

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/keepermig/keepermig/internal/base/progress"
	"github.com/keepermig/keepermig/internal/base/wait"
)

// Look reads the cluster once. If it has seen only a part, it returns both figures and an error.
type Look func(context.Context) (prometheus.Gatherer, error)

// loop repeats one Look. It keeps its last good figures through an outage, and a gauge shows how old they are.
type loop struct {
	words             string
	interval          time.Duration
	look              Look
	success, duration prometheus.Gauge

	mu     sync.Mutex
	latest prometheus.Gatherer
	looked time.Time
}

func newLoop(registry *prometheus.Registry, name string, interval time.Duration, look Look) *loop {
	words := strings.ReplaceAll(name, "_", " ")
	gauge := func(suffix, help string) prometheus.GaugeOpts {
		return prometheus.GaugeOpts{Namespace: "keepermig", Name: name + "_" + suffix, Help: help}
	}
	l := &loop{
		words: words, interval: interval, look: look, latest: prometheus.NewRegistry(), looked: time.Now(),
		success:  prometheus.NewGauge(gauge("success", "1 if the last "+words+" succeeded.")),
		duration: prometheus.NewGauge(gauge("duration_seconds", "How long the last "+words+" took.")),
	}
	age := prometheus.NewGaugeFunc(gauge("age_seconds",
		"Time since the last "+words+" that succeeded, or since the start."), func() float64 {
		l.mu.Lock()
		defer l.mu.Unlock()
		return time.Since(l.looked).Seconds()
	})
	registry.MustRegister(l.success, l.duration, age)
	return l
}

func (l *loop) figures() prometheus.Gatherer {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.latest
}

func (l *loop) run(ctx context.Context, log progress.Reporter) {
	for ctx.Err() == nil {
		start := time.Now()
		figures, err := l.look(ctx)
		l.duration.Set(time.Since(start).Seconds())
		l.mu.Lock()
		if figures != nil {
			l.latest = figures
		}
		if err == nil {
			l.looked = time.Now()
		}
		l.mu.Unlock()
		if err == nil {
			l.success.Set(1)
		} else if ctx.Err() == nil {
			l.success.Set(0)
			log.Warnf("the %s failed, so the metrics that it could not update keep their last values: %v",
				l.words, err)
		}
		_ = wait.Sleep(ctx, l.interval)
	}
}
