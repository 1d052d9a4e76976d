package lab

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// process is a Server that runs as a child of this one and dies with it.
type process struct {
	addr, dir   string
	args, env   []string
	ownHostName bool
	ready       func() error

	mu     sync.Mutex
	cmd    *exec.Cmd
	exited chan struct{}
}

func (p *process) Addr() string { return p.addr }

func (p *process) Close() { p.Kill() }

func (p *process) Kill() { p.end(syscall.SIGKILL) }

func (p *process) Stop() { p.end(syscall.SIGTERM) }

func (p *process) end(signal syscall.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cmd != nil {
		_ = p.cmd.Process.Signal(signal)
		<-p.exited
		p.cmd = nil
	}
}

func (p *process) Start(ctx context.Context) error {
	if err := p.spawn(); err != nil {
		return err
	}
	return p.await(ctx)
}

func (p *process) spawn() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	log, err := os.OpenFile(filepath.Join(p.dir, "output.log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(p.args[0], p.args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.dir, log, log
	cmd.Env = append(os.Environ(), p.env...)
	cmd.SysProcAttr = childAttributes(p.ownHostName)
	started, exited := make(chan error), make(chan struct{})
	go func() {
		// The parent-death signal follows the thread that started the child.
		runtime.LockOSThread()
		defer close(exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait()
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	p.cmd, p.exited = cmd, exited
	return nil
}

func (p *process) await(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	err := Until(ctx, 2*time.Minute, func() error {
		select {
		case <-p.exited:
			cancel()
		default:
		}
		return p.ready()
	})
	if err != nil {
		p.Kill()
		log, _ := os.ReadFile(filepath.Join(p.dir, "output.log"))
		return fmt.Errorf("start %s: %w\n%s", filepath.Base(p.args[0]), err, log[max(0, len(log)-2000):])
	}
	return nil
}
