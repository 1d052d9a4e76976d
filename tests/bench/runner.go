package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/run/audit"
	"github.com/keepermig/keepermig/internal/run/planfile"
)

// runner runs the real program, and keeps the highest memory that it has seen.
type runner struct {
	binary, dir string
	env         []string
	peakMB      float64
	// output is the start of the last command's.
	output string
}

func (r *runner) run(ctx context.Context, line string, env ...string) error {
	cmd := exec.CommandContext(ctx, r.binary, strings.Fields(line)...)
	var stderr strings.Builder
	var stdout head
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = r.dir, slices.Concat(r.env, env), &stdout, &stderr
	if err := cmd.Start(); err != nil {
		return err
	}
	start := time.Now()
	mb, err := awaitPeak(cmd)
	r.peakMB, r.output = max(r.peakMB, mb), string(stdout)
	fmt.Fprintf(os.Stderr, "%7.1f s %4.0f MB  %s\n", time.Since(start).Seconds(), mb, line)
	if err == nil && strings.Contains(stderr.String(), "one znode at a time") {
		err = errors.New("it gave up batched reads")
	}
	if err != nil {
		return fmt.Errorf("keepermig %s: %w\n%s", line, err, &stderr)
	}
	return nil
}

// head keeps the first bytes of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	const kept = 1 << 16
	*h = append(*h, p[:min(len(p), kept-len(*h))]...)
	return len(p), nil
}

func awaitPeak(cmd *exec.Cmd) (mb float64, err error) {
	done := make(chan error)
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case err := <-done:
			return mb, err
		case <-time.After(10 * time.Millisecond):
			mb = max(mb, highWaterMB(cmd.Process.Pid))
		}
	}
}

// highWaterMB reads /proc, because a child's rusage starts from its parent's peak.
func highWaterMB(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kB float64
	_, _ = fmt.Sscan(rest, &kB)
	return kB * 1024 / 1e6
}

// span is the time from one step's start to another's end, in the journal's last run that has them.
func (r *runner) span(planFile, first, last string) (time.Duration, error) {
	dir := planfile.RunDir(filepath.Join(r.dir, planFile))
	var from, to time.Time
	if _, err := audit.Read(dir, "", func(e audit.Entry) {
		if e.Event == audit.StepStarted && e.Step == first {
			from = e.Time
		} else if e.Event == audit.StepEnded && e.Step == last {
			to = e.Time
		}
	}); err != nil {
		return 0, err
	}
	if from.IsZero() || !to.After(from) {
		return 0, fmt.Errorf("the journal in %s has no steps from %s to %s", dir, first, last)
	}
	return to.Sub(from), nil
}

// paused is the last pause in a plan's journal: from before the drain until every replica has been given the queue
// back.
func (r *runner) paused(planFile string) (pause time.Duration, err error) {
	_, err = audit.Read(planfile.RunDir(filepath.Join(r.dir, planFile)), "", func(e audit.Entry) {
		if e.Event == audit.Outage {
			pause = e.Paused
		}
	})
	if err == nil && pause == 0 {
		err = fmt.Errorf("the journal of %s has no pause", planFile)
	}
	return pause, err
}

// timed is run, and how long that took.
func (r *runner) timed(ctx context.Context, line string, env ...string) (time.Duration, error) {
	start := time.Now()
	err := r.run(ctx, line, env...)
	return time.Since(start), err
}
