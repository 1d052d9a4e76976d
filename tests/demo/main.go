// Command demo moves a live queue in the lab with the real program. With -stay
// it only seeds a cluster and leaves it up, to be tried by hand.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/keepermig/keepermig/tests/lab"
)

func main() {
	stay := flag.Bool("stay", false, "leave a seeded cluster up until interrupted")
	binary := flag.String("binary", "bin/keepermig", "the program to run")
	install := flag.Bool("install", false, "only install the lab's servers")
	library := flag.Bool("library", false, "only print where the engine's library is")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	switch {
	case *install:
		err = lab.Install(ctx)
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
	c, err := lab.Start(ctx, lab.Options{})
	if err != nil {
		return err
	}
	defer c.Close()
	q, err := c.NewQueue(ctx, lab.QueueSpec{Database: "logs", Table: "events", Where: "sleepEachRow(0.01) = 0"})
	if err == nil {
		err = q.Write(200, 3)
	}
	if err == nil {
		_, err = q.Settle(ctx, time.Minute)
	}
	if err != nil {
		return err
	}
	stopWriter := q.StartWriter(100 * time.Millisecond)
	if stay {
		return linger(ctx, c, binary, stopWriter)
	}
	if err := migrate(ctx, c, q, binary); err != nil {
		return err
	}
	if err := stopWriter(); err != nil {
		return err
	}
	tally, err := q.Judge(ctx)
	fmt.Println("\nOracle:", tally)
	if err == nil && !tally.Exact() {
		err = fmt.Errorf("rows did not arrive exactly once")
	}
	return err
}

func linger(ctx context.Context, c *lab.Cluster, binary string, stopWriter func() error) error {
	fmt.Println("\nThe queue logs.events is reading ten files a second. In another terminal:")
	fmt.Println()
	for _, variable := range c.Env() {
		name, value, _ := strings.Cut(variable, "=")
		fmt.Printf("export %s='%s'\n", name, value)
	}
	fmt.Printf("%s inspect\n\nCtrl-C stops everything.\n", binary)
	<-ctx.Done()
	return stopWriter()
}

func migrate(ctx context.Context, c *lab.Cluster, q *lab.Queue, binary string) error {
	before, err := znodes(c, q)
	if err != nil {
		return err
	}
	fmt.Printf("keepermig connects over the native protocol as %s, who has only these grants:\n", lab.Mover)
	for _, grant := range slices.Concat(lab.ReadGrants, lab.MoveGrants) {
		fmt.Println("  " + grant)
	}
	for _, line := range []string{
		"inspect", "plan migrate --table logs.events --to aux -o move.json", "apply move.json --dry-run",
		"apply move.json --yes", "status move.json", "apply move.json --through prune --yes",
		"audit move.json --verify", "inspect",
	} {
		fmt.Printf("\n$ keepermig %s\n", line)
		cmd := exec.CommandContext(ctx, binary, strings.Fields(line)...)
		cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = c.Dir, append(os.Environ(), c.EnvFor(lab.Mover, lab.Native)...),
			os.Stdout, os.Stderr
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("keepermig %s: %w", line, err)
		}
	}
	after, err := znodes(c, q)
	fmt.Printf("\nThe queue's znodes before: %s\nThe queue's znodes after:  %s\n", before, after)
	return err
}

func znodes(c *lab.Cluster, q *lab.Queue) (string, error) {
	var counts []string
	for _, e := range c.Ensembles {
		nodes, err := e.Dump(q.Path)
		if err != nil {
			return "", err
		}
		counts = append(counts, fmt.Sprintf("%d on %s", len(nodes), e.Name))
	}
	return strings.Join(counts, ", "), nil
}
