// Package tests drives the built program against real servers.
package tests

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/keepermig/keepermig/tests/lab"
)

// binary is the program as released; stoppable has failpoints compiled in.
var binary, stoppable string

// released builds each release, with its failpoints, when a test first needs it.
var released = map[string]func() (string, error){}

// allFaults widens the fault matrices from a representative part to all of them.
var allFaults = os.Getenv("KEEPERMIG_FAULTS") == "all"

var shared struct {
	sync.Mutex
	clusters map[lab.Engine]*lab.Cluster
}

func TestMain(m *testing.M) {
	code, err := runTests(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func runTests(m *testing.M) (int, error) {
	dir, err := os.MkdirTemp("", "keepermig-tests-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	binary = os.Getenv("KEEPERMIG_BINARY")
	if binary == "" {
		if binary, err = lab.Build(context.Background(), dir, "cmd/keepermig"); err != nil {
			return 0, err
		}
	}
	if stoppable, err = lab.Build(context.Background(), dir+"/failpoints", "cmd/keepermig", "-tags",
		"failpoints"); err != nil {
		return 0, err
	}
	for _, release := range lab.Releases {
		released[release] = sync.OnceValues(func() (string, error) {
			return lab.BuildRelease(context.Background(), release, dir+"/"+release, "-tags", "failpoints")
		})
	}
	// This shows that the test of a fault fails on the release that had it.
	if build := released[os.Getenv("KEEPERMIG_RELEASE")]; build != nil {
		if binary, err = build(); err != nil {
			return 0, err
		}
		stoppable = binary
	}
	shared.clusters = map[lab.Engine]*lab.Cluster{}
	defer func() {
		for _, c := range shared.clusters {
			c.Close()
		}
	}()
	return m.Run(), nil
}

// sharedCluster is for tests that touch only their own queues and stop no server.
func sharedCluster(t *testing.T, engine lab.Engine) *lab.Cluster {
	t.Helper()
	leaveOutIfUnfit(t, engine)
	shared.Lock()
	defer shared.Unlock()
	if shared.clusters[engine] == nil {
		c, err := lab.Start(context.Background(), lab.Options{Engine: engine})
		if err != nil {
			t.Fatal(err)
		}
		shared.clusters[engine] = c
	}
	return shared.clusters[engine]
}

func ownCluster(t *testing.T, options lab.Options) *lab.Cluster {
	t.Helper()
	leaveOutIfUnfit(t, cmp.Or(options.Engine, lab.DefaultEngine()))
	c, err := lab.Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		for _, r := range c.Replicas {
			if log, _ := os.ReadFile(r.Dir + "/output.log"); t.Failed() && len(log) > 0 {
				t.Logf("%s said:\n%.4000s", r.Addr(), log)
			}
		}
		c.Close()
	})
	return c
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
