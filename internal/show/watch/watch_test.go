package watch_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/keepermig/keepermig/internal/base/progress"
	"github.com/keepermig/keepermig/internal/show/watch"
)

// serve runs a watcher until the test ends, and returns the address of its metrics.
func serve(t *testing.T, w *watch.Watcher) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ended := make(chan error)
	go func() { ended <- w.Run(t.Context(), listener, progress.To(nil)) }()
	t.Cleanup(func() {
		if err := <-ended; err != nil {
			t.Errorf("a watcher that is told to end fails: %v", err)
		}
	})
	return "http://" + listener.Addr().String() + "/metrics"
}

func wantMetrics(t *testing.T, url string, lines ...string) {
	t.Helper()
	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range lines {
		if !slices.Contains(strings.Split(string(body), "\n"), line) {
			t.Errorf("no %s in\n%s", line, body)
		}
	}
}

var errNoAnswer = errors.New("no answer")

func TestLastGoodFiguresAreServedThroughAFailedLook(t *testing.T) {
	// A look says that it has begun, which shows that the one before it has been taken in.
	began, outcome := make(chan struct{}, 1), make(chan error)
	gauge, looks := prometheus.GaugeOpts{Name: "look_number", Help: "Which look this is."}, 0.0
	w := watch.New()
	w.Every(0, "scan", func(ctx context.Context) (prometheus.Gatherer, error) {
		looks++
		figures, number := prometheus.NewRegistry(), prometheus.NewGauge(gauge)
		number.Set(looks)
		figures.MustRegister(number)
		began <- struct{}{}
		select {
		case err := <-outcome:
			if errors.Is(err, errNoAnswer) {
				return nil, err
			}
			return figures, err
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	})
	url := serve(t, w)
	<-began
	wantMetrics(t, url, "keepermig_scan_success 0")
	for _, look := range []struct {
		err  error
		want []string
	}{
		{nil, []string{"keepermig_scan_success 1", "look_number 1"}},
		{errNoAnswer, []string{"keepermig_scan_success 0", "look_number 1"}},
		{nil, []string{"keepermig_scan_success 1", "look_number 3"}},
		{errors.New("a part was seen"), []string{"keepermig_scan_success 0", "look_number 4"}},
	} {
		outcome <- look.err
		<-began
		wantMetrics(t, url, look.want...)
	}
}

func TestKeeperErrorsAreCountedFromZero(t *testing.T) {
	w := watch.New()
	w.Every(0, "scan", func(ctx context.Context) (prometheus.Gatherer, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	})
	w.Observe("default", "read", nil)
	w.Observe("aux", "read", nil)
	w.Observe("aux", "read", errors.New("no answer"))
	wantMetrics(t, serve(t, w),
		`keepermig_keeper_calls_total{keeper="default",purpose="read"} 1`,
		`keepermig_keeper_errors_total{keeper="default",purpose="read"} 0`,
		`keepermig_keeper_calls_total{keeper="aux",purpose="read"} 2`,
		`keepermig_keeper_errors_total{keeper="aux",purpose="read"} 1`)
}
