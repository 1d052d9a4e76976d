package keeper_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/tests/lab"
)

var (
	// benches numbers the roots, so that tests can be repeated with -count.
	benches      atomic.Int64
	cluster      *lab.Cluster
	startCluster = sync.OnceValue(func() (err error) {
		cluster, err = lab.Start(context.Background(),
			lab.Options{Replicas: -1, Ensembles: []lab.EnsembleOptions{{Name: "default"}}})
		return err
	})
)

func TestMain(m *testing.M) {
	code := m.Run()
	if cluster != nil {
		cluster.Close()
	}
	os.Exit(code)
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// bench is a test's own part of a real ZooKeeper, reached through a proxy.
type bench struct {
	*testing.T
	zk     *lab.Ensemble
	proxy  *lab.Proxy
	client *keeper.Client
	root   string
}

func newBench(t *testing.T, config keeper.Config) *bench {
	t.Helper()
	noError(t, startCluster())
	zk := cluster.Ensemble("default")
	proxy, err := lab.StartProxy(zk.Addrs()[0])
	noError(t, err)
	config.Name, config.Members = "default", []keeper.Member{{Addr: proxy.Addr()}}
	b := &bench{
		T: t, zk: zk, proxy: proxy, client: keeper.New(config), root: fmt.Sprint("/", t.Name(), "-", benches.Add(1)),
	}
	t.Cleanup(func() {
		b.client.Close()
		proxy.Close()
		if proxy.EmptyMultis.Load() > 0 {
			t.Error("an empty multi was sent")
		}
	})
	noError(t, zk.Put(b.root+"/from", ""))
	noError(t, zk.Put(b.root+"/to", ""))
	return b
}

// onEveryReadPath is the conformance suite's loop.
func onEveryReadPath(t *testing.T, test func(*bench)) {
	t.Parallel()
	for _, path := range []string{"batched", "batched-as-on-keeper", "plain"} {
		t.Run(path, func(t *testing.T) {
			b := newBench(t, keeper.Config{PlainReads: path == "plain"})
			b.proxy.LikeKeeper.Store(path == "batched-as-on-keeper")
			test(b)
			if got := b.client.BatchedReads(t.Context()); got == (path == "plain") {
				t.Errorf("batched reads: %t", got)
			}
		})
	}
}

func (b *bench) from() keeper.Tree { return b.client.Tree(b.root + "/from") }

func (b *bench) to() keeper.Tree { return b.client.Tree(b.root + "/to") }

func (b *bench) put(rel, data string) { noError(b.T, b.zk.Put(b.root+"/"+rel, data)) }

// fill creates many children of from/files quickly.
func (b *bench) fill(count, size int) {
	noError(b.T, b.zk.Fill(b.root+"/from/files", count, func(i int) (string, string) {
		return fmt.Sprint(i), strings.Repeat("x", size)
	}))
}

func (b *bench) dump(side string) map[string]string {
	nodes, err := b.zk.Dump(b.root + "/" + side)
	noError(b.T, err)
	out := map[string]string{}
	for path, data := range nodes {
		out[strings.TrimPrefix(path, b.root+"/"+side)] = data
	}
	return out
}

func (b *bench) equal(want, got map[string]string) {
	b.Helper()
	for path, data := range want {
		if other, found := got[path]; !found || other != data {
			b.Fatalf("%s is %.50q (%t), want %.50q", path, other, found, data)
		}
	}
	if len(got) != len(want) {
		b.Fatalf("%d nodes, want %d", len(got), len(want))
	}
}

var rules = keeper.Rules{Kind: func(dir string) keeper.DirKind {
	return map[string]keeper.DirKind{"files": keeper.WriteOnce}[dir]
}}

func (b *bench) backUp(earlier *keeper.Backup) *keeper.Backup {
	b.Helper()
	backup, err := keeper.WriteBackup(filepath.Join(b.TempDir(), "b"), keeper.BackupHeader{},
		func(add func(keeper.Node) error) (keeper.Stamps, error) {
			return b.from().WalkSince(b.Context(), rules, earlier, add)
		})
	noError(b.T, err)
	return backup
}

func (b *bench) copy() *keeper.Backup {
	b.Helper()
	backup := b.backUp(nil)
	_, err := b.to().Load(b.Context(), backup, rules)
	noError(b.T, err)
	return backup
}
