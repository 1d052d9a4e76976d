// Command bench measures the real program beside a floor taken in the same run.
// docs/performance.md gives the method and the figures.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

func main() {
	sizes := flag.String("files", "100000,1000000", "the numbers of tracked files to measure")
	heap := flag.Int("heap", 3000, "each ZooKeeper's heap in MB; 7,000,000 files need 8000")
	binary := flag.String("binary", "bin/keepermig", "the program to measure")
	gentle := flag.Bool("gentle", true, "also measure the gentle pace")
	flag.Parse()
	if err := run(context.Background(), *binary, strings.Split(*sizes, ","), *heap, *gentle); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, binary string, sizes []string, heap int, gentle bool) error {
	binary, err := filepath.Abs(binary)
	if err != nil {
		return err
	}
	c, err := lab.Start(ctx, lab.Options{Ensembles: []lab.EnsembleOptions{{Name: "default", HeapMB: heap}, {Name: "aux", HeapMB: heap}}})
	if err != nil {
		return err
	}
	defer c.Close()
	// The first round is thrown away: it warms the ZooKeepers' compilers up, for floor and program alike.
	for i, size := range append([]string{"200000"}, sizes...) {
		b := &bench{Cluster: c, runner: runner{binary: binary, dir: c.Dir, env: c.Env()}}
		if b.files, err = strconv.Atoi(size); err != nil {
			return err
		}
		if err := b.measure(ctx, gentle && i > 0); err != nil {
			return err
		}
		if i > 0 {
			fmt.Printf("\n%d tracked files\n%s", b.files, &b.report)
		}
		if i < len(sizes) {
			if err := b.clear(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

type bench struct {
	*lab.Cluster
	runner
	files  int
	q      *lab.Queue
	report strings.Builder
}

func (b *bench) linef(name, format string, args ...any) {
	fmt.Fprintf(&b.report, "  %-28s %s\n", name, fmt.Sprintf(format, args...))
}

func (b *bench) against(name string, took, floor time.Duration) {
	b.linef(name, "%6.2f s, %.2f times the floor of %.2f s", took.Seconds(), took.Seconds()/floor.Seconds(), floor.Seconds())
}

func (b *bench) seed(ctx context.Context) (err error) {
	if b.q, err = b.NewQueue(ctx, lab.QueueSpec{Settings: map[string]string{
		"tracked_files_limit": "0", "max_processed_files_before_commit": "100", "cleanup_interval_min_ms": "36000000", "cleanup_interval_max_ms": "36000000",
	}}); err != nil {
		return err
	}
	return b.Ensemble("default").Fill(b.q.Path+"/processed", b.files, func(i int) (string, string) {
		key := fmt.Sprintf("in/2026/%02d/events-%09d.csv", i%12+1, i)
		return s3queue.NodeName(key), fmt.Sprintf(`{"file_path":%q,"last_exception":"","last_processed_timestamp":%d,"processor_id":"","retries":0}`, key, 1_790_000_000+i)
	})
}

func (b *bench) measure(ctx context.Context, gentle bool) error {
	if err := b.seed(ctx); err != nil {
		return err
	}
	bare, err := measureFloor(b.Ensemble("default"), b.Ensemble("aux"), b.q.Path+"/processed")
	if err != nil {
		return err
	}
	if err := b.inspect(ctx); err != nil {
		return err
	}
	full, err := b.migrate(ctx, "aux", "full")
	if err != nil {
		return err
	}
	b.against("prepare, full pace", full.prepare, bare.copy)
	b.against("fence to swap", full.pause, bare.copy)
	b.against("prune's deletes, full pace", full.delete, bare.delete)
	b.linef("the whole prepare command", "%6.2f s", full.command.Seconds())
	if gentle {
		idle, _ := p99During(b.Ensembles, func() error { time.Sleep(5 * time.Second); return nil })
		slow, err := b.migrate(ctx, "default", "gentle")
		if err != nil {
			return err
		}
		b.linef("gentle prepare", "%.2f of full speed; a neighbour's p99 is %s, and %s when idle", full.prepare.Seconds()/slow.prepare.Seconds(), slow.prepareP99, idle)
		b.linef("gentle prune", "%.2f of full speed; a neighbour's p99 is %s", full.delete.Seconds()/slow.delete.Seconds(), slow.pruneP99)
	}
	b.linef("peak memory", "%.0f MB, in: %s", b.peakMB, b.peakOf)
	return nil
}

// clear empties the tree first, because a DROP deletes it one node at a time.
func (b *bench) clear(ctx context.Context) error {
	for _, e := range b.Ensembles {
		if names, _, err := e.Conn.Children(b.q.Path + "/processed"); err == nil {
			if err := deleteAll(e, b.q.Path+"/processed", names); err != nil {
				return err
			}
		}
	}
	return b.q.Drop(ctx)
}

func (b *bench) inspect(ctx context.Context) error {
	proxy, err := lab.StartProxy(b.Ensemble("default").Addrs()[0])
	if err != nil {
		return err
	}
	defer proxy.Close()
	if err := b.run(ctx, "inspect --table "+b.q.Name(), "KEEPERMIG_KEEPER="+proxy.Addr()); err != nil {
		return err
	}
	b.linef("inspect", "%d requests", proxy.Requests.Load())
	for _, line := range []string{"inspect --exact", "files --state processed", "backup --pace full -o " + b.q.Bucket + ".backup"} {
		if err := b.run(ctx, line+" --table "+b.q.Name()); err != nil {
			return err
		}
	}
	return nil
}

type timings struct{ command, prepare, pause, delete, prepareP99, pruneP99 time.Duration }

// migrate moves the queue, with 1,000 files really ingested between prepare and cutover.
func (b *bench) migrate(ctx context.Context, to, pace string) (t timings, err error) {
	file := b.q.Bucket + "-" + to + ".json"
	apply := func(phase string) (time.Duration, error) {
		work := func() error { return b.run(ctx, "apply "+file+" --yes --pace "+pace+" --through "+phase) }
		if pace == "full" {
			return 0, work()
		}
		p99, err := p99During(b.Ensembles, work)
		return p99.Round(100 * time.Microsecond), err
	}
	start := time.Now()
	for _, step := range []func() error{
		func() error { return b.run(ctx, "plan migrate --table "+b.q.Name()+" --to "+to+" -o "+file) },
		func() error { start = time.Now(); t.prepareP99, err = apply("prepare"); return err },
		func() error { t.command = time.Since(start); return b.q.Write(1000, 1) },
		func() error { _, err := b.q.Settle(ctx, time.Minute); return err },
		func() error { _, err := apply("cutover"); return err },
		func() error { t.pruneP99, err = apply("prune"); return err },
		func() error { t.prepare, err = b.span(file, "backup", "copy"); return err },
		func() error { t.pause, err = b.span(file, "fence", "swap"); return err },
		func() error { t.delete, err = b.span(file, "delete", "delete"); return err },
	} {
		if err := step(); err != nil {
			return t, err
		}
	}
	if tally, err := b.q.Judge(ctx); err != nil || !tally.Exact() {
		return t, fmt.Errorf("the oracle counts %s (%w)", tally, err)
	}
	return t, nil
}
