package tests

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

// rendered is what a real browser made of a page.
type rendered struct {
	Text                  string
	Bands, Lines, Foreign int
	// Cutovers counts the marks that can be seen, and Smallest is the height of the smallest text.
	Cutovers  int
	Smallest  float64
	Overflows bool
}

const measurePage = `({
	Text: document.body.innerText,
	Bands: [...document.querySelectorAll('.lag')].filter(e => e.getBoundingClientRect().width > 0).length,
	Lines: [...document.querySelectorAll('polyline')].filter(e => e.getBoundingClientRect().height > 0).length,
	Cutovers: [...document.querySelectorAll('.cutover')].filter(e => e.getBoundingClientRect().height > 0).length,
	Smallest: Math.min(...[...document.querySelectorAll('dt, dd, figcaption, td, text')]
		.map(e => e.getBoundingClientRect().height).filter(h => h > 0)),
	Foreign: document.querySelectorAll('script, img, link, iframe, [src], [href]').length
		+ performance.getEntriesByType('resource').length,
	Overflows: document.documentElement.scrollWidth > innerWidth})`

// browse opens a page on a phone and on a desk. It also saves pictures, if KEEPERMIG_SCREENSHOTS names a directory.
func (o *operator) browse(html, name string) (page rendered) {
	o.Helper()
	noError(o.T, lab.NeedProgram(o.Context(), "chromium", "chromium"))
	o.write(name+".html", html)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath("chromium"),
		chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"))
	ctx, cancel := context.WithTimeout(o.Context(), 3*time.Minute)
	defer cancel()
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	defer cancel()
	ctx, cancel = chromedp.NewContext(ctx)
	defer cancel()
	for _, width := range []int64{375, 1200} {
		noError(o.T, chromedp.Do(ctx, chromedp.EmulateViewport(width, 900),
			chromedp.Navigate("file://"+o.path(name+".html"))))
		page = must(chromedp.Run(ctx, chromedp.Evaluate[rendered](measurePage)))(o.T)
		if dir := os.Getenv("KEEPERMIG_SCREENSHOTS"); dir != "" {
			picture := must(chromedp.Run(ctx, chromedp.FullScreenshot(100)))(o.T)
			noError(o.T, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s-%d.png", name, width)), picture, 0o600))
		}
		if page.Foreign > 0 || page.Overflows || page.Smallest < 12 {
			o.Errorf("at %d pixels the page needs other files, is wider than the window, or has tiny text: %+v",
				width, page)
		}
	}
	return page
}

func (o *operator) promtool(stdin string, args ...string) {
	o.Helper()
	noError(o.T, lab.NeedProgram(o.Context(), "promtool", "prometheus"))
	cmd := exec.CommandContext(o.Context(), "promtool", args...)
	cmd.Stdin = strings.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		o.Fatalf("promtool %v: %v\n%s", args, err, out)
	}
}

func TestHostileNamesStayText(t *testing.T) {
	o := onShared(t)
	const name = "<img src=x onerror=alert(1)>\"'\\\n\x1b[2J"
	q := o.idle(lab.QueueSpec{Table: name, Settings: settings{"loading_retries": "0"}})
	q.track("failed", "in/</td><script>\x1b]0;x\a.csv", "")
	for _, args := range [][]string{
		{"lag", "--table", q.Name()}, {"why", "--table", q.Name(), "in/</td><script>\x1b]0;x\a.csv"},
		{"inspect", "--table", q.Name()}, {"files", "--table", q.Name()}, q.planArgs(),
		{"apply", planFile, "--dry-run"}, {"status", planFile}, prepare, {"audit", planFile}, rollback,
	} {
		if r := o.start("", args...).ends(0); strings.ContainsAny(r.String(), "\x1b\a") {
			t.Errorf("%s passes an escape sequence on: %q", args[0], r)
		}
	}
	if got := o.inspect("--table", q.Name()).Queues[0].Tables[0].Name; got != name {
		t.Errorf("JSON has %q", got)
	}
	o.contains(o.browse(o.ok("inspect", "--table", q.Name(), "--format", "html"), "inspect").Text,
		"<img src=x onerror=alert(1)>", "</td><script>", "failed-files")

	metrics := o.ok("inspect", "--table", q.Name(), "--format", "prometheus")
	o.promtool(metrics, "check", "metrics")
	parser := expfmt.NewTextParser(model.UTF8Validation)
	tracked := must(parser.TextToMetricFamilies(strings.NewReader(metrics)))(
		t)["keepermig_queue_tracked_files"].GetMetric()[0]
	if tracked.GetLabel()[2].GetValue() != q.Name() || tracked.GetGauge().GetValue() != 10 {
		t.Error(tracked)
	}
	o.promtool(o.ok("lag", "--table", q.Name(), "--format", "prometheus"), "check", "metrics")
	o.promtool("", "test", "rules", "testdata/alerts.test.yml")
}

// scrape waits until the metrics that watch serves at an address have all the lines.
func (o *operator) scrape(addr string, lines ...string) (body string) {
	o.Helper()
	o.eventually(func() error {
		response, err := http.Get("http://" + addr + "/metrics")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		data, _ := io.ReadAll(response.Body)
		body = string(data)
		samples := regexp.MustCompile(`(?m)^#.*`).ReplaceAllString(body, "")
		for _, line := range lines {
			if !strings.Contains(samples, line) {
				return fmt.Errorf("no %s in:\n%s", line, body)
			}
		}
		return nil
	})
	return body
}

func TestWatch(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	through, main, aux := o.proxied()
	addr := must(lab.FreeAddr())(t)
	p := through.start("", "watch", "--table", q.Name(), "--listen", addr, "--interval", "300ms", "--lag-interval",
		"500ms", "--timeout", "4s", "--log-format", "json")
	scrape := func(lines ...string) string { return o.scrape(addr, lines...) }
	labels := fmt.Sprintf(`{keeper="default",path=%q,table=%q}`, q.Path, q.Name())
	o.promtool(scrape("keepermig_scan_success 1", "keepermig_queue_tracked_files"+labels+" 10\n",
		`keepermig_findings{code="orphan-tree"} 0`,
		"keepermig_lag_scan_success 1", "keepermig_queue_unread_files"+labels+" 0\n",
		`keepermig_keeper_calls_total{keeper="default",purpose="list"}`), "check", "metrics")
	main.SetCut(true)
	if body := scrape("keepermig_scan_success 0", labels+" 10\n"); strings.Contains(body,
		`errors_total{keeper="default",purpose="sync"} 0`) {
		t.Errorf("the outage is not counted:\n%s", body)
	}
	main.SetCut(false)
	q.plan()
	o.ok(applyPlan...)
	target := s3queue.ParseLocation(o.auxiliaryPath(q.Path))
	held := fmt.Sprintf(`code="in-maintenance",keeper=%q,path=%q`, target.Keeper, target.Path)
	scrape("keepermig_scan_success 1", held, `keepermig_findings{code="fenced"} 0`)
	noError(t, p.cmd.Process.Signal(syscall.SIGTERM))
	p.ends(0, `"level":"WARN"`)
	if main.Writes.Load()+aux.Writes.Load() > 0 {
		t.Error("watch wrote to Keeper")
	}
}

func TestPageOpensWithTheLag(t *testing.T) {
	for name, queues := range map[string]int{"one": 1, "many": 200} {
		t.Run(name, func(t *testing.T) {
			o := onOwn(t, lab.Options{Replicas: 1})
			for i := range queues - 1 {
				o.queue(lab.QueueSpec{
					Database: "fleet", Table: fmt.Sprintf("events_%03d", i),
					Settings: settings{"polling_min_timeout_ms": "4000", "polling_max_timeout_ms": "4000"},
				})
			}
			q := o.idle(lab.QueueSpec{Database: "logs"})
			q.resumeWriter()
			q.plan()
			o.ok(applyPlan...)
			q.quiesce()
			q.stopWith(q.dropView, 50)
			o.everywhere("SYSTEM FLUSH LOGS")
			for _, command := range []string{"inspect", "diagnose"} {
				page := o.browse(o.ok(command, "--format", "html"), command+"-"+name)
				cause := strings.Index(page.Text, "no view reads from it on ch-1")
				if cause < 0 || cause > 400 || page.Cutovers == 0 || !strings.Contains(page.Text, "Lag: 1 stalled") {
					t.Errorf("%s: %.1500v", command, page)
				}
			}
			o.cluster.Replicas[0].Kill() // quicker than dropping each
		})
	}
}
