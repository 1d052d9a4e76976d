// Command demo moves a live queue in the lab with the real program. With -stay
// it only seeds a cluster and leaves it up, to be tried by hand.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/keepermig/keepermig/tests/lab"
)

const writeInterval = 100 * time.Millisecond

func main() {
	stay := flag.Bool("stay", false, "leave a seeded cluster up until interrupted")
	binary := flag.String("binary", "bin/keepermig", "the program to run")
	install := flag.Bool("install", false, "only install the lab's servers, with the ClickHouse releases that follow")
	library := flag.Bool("library", false, "only print where the engine's library is")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	switch {
	case *install:
		err = lab.Install(ctx, enginesNamed(flag.Args())...)
	case *library:
		var file string
		file, err = lab.InstallEngine(ctx, lab.Engine267)
		fmt.Println(file)
	default:
		err = run(ctx, *binary, *stay)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, binary string, stay bool) error {
	binary, err := filepath.Abs(binary)
	if err != nil {
		return err
	}
	fmt.Println("Starting two ZooKeepers, S3 and two ClickHouse replicas.")
	c, err := lab.Start(ctx, lab.Options{
		Ensembles: []lab.EnsembleOptions{{Name: "default", Proxied: stay}, {Name: "aux"}},
	})
	if err != nil {
		return err
	}
	defer c.Close()
	spec := lab.QueueSpec{Database: "logs", Table: "events"}
	if !stay { // a slow view makes sure that the move meets a batch
		spec.Where = "sleepEachRow(0.01) = 0"
	}
	events, err := seed(ctx, c, spec, 200)
	if err != nil {
		return err
	}
	if stay {
		return play(ctx, c, events, binary)
	}
	return demonstrate(ctx, c, events, binary)
}

// seed creates a queue that has read so many files.
func seed(ctx context.Context, c *lab.Cluster, spec lab.QueueSpec, files int) (*lab.Queue, error) {
	q, err := c.NewQueue(ctx, spec)
	if err != nil {
		return nil, err
	}
	if err := q.Write(files, 3); err != nil {
		return nil, err
	}
	_, err = q.Settle(ctx, time.Minute)
	return q, err
}

func enginesNamed(names []string) []lab.Engine {
	engines := []lab.Engine{lab.DefaultEngine()}
	for _, name := range names {
		engines = append(engines, lab.Engine(name))
	}
	return engines
}
