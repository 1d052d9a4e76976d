package tests

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/tests/lab"
)

// fullPipe takes no more bytes, like a terminal after Ctrl-S.
func fullPipe(t *testing.T) *os.File {
	t.Helper()
	reader, writer, err := os.Pipe()
	noError(t, err)
	t.Cleanup(func() {
		_ = reader.Close()
		_ = writer.Close()
	})
	noError(t, writer.SetWriteDeadline(time.Now().Add(200*time.Millisecond)))
	for err == nil {
		_, err = writer.Write([]byte{0})
	}
	return writer
}

// unheard is a run whose standard error nobody reads.
func (o *operator) unheard(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(o.Context(), 2*time.Minute)
	o.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = o.dir, o.env, fullPipe(o.T)
	return cmd
}

func TestBlockedOutputHoldsUpNoDecision(t *testing.T) {
	o := onShared(t)
	q := o.busy(lab.QueueSpec{})
	q.plan()
	var cmd *exec.Cmd
	started := make(chan struct{})
	cmd = o.spied(func(sql string) string {
		if strings.HasPrefix(sql, "SYSTEM PAUSE") {
			<-started
			_ = cmd.Process.Signal(syscall.SIGTERM)
			time.Sleep(500 * time.Millisecond) // for the signal to arrive
		}
		return sql
	}).unheard(applyPlan...)
	cmd.Stdout = fullPipe(t)
	noError(t, cmd.Start())
	close(started)
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 5 || o.status().Jobs[0].Stage != plan.Prepared {
		t.Fatalf("SIGTERM must undo the cutover and end the run: %v", err)
	}
	q.runs()

	noError(t, o.unheard(applyAll...).Run())
	q.exact()
	q.livesOn("aux", "default")
}
