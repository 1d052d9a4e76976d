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

	"github.com/keepermig/keepermig/tests/lab"
)

// warmUpFiles is the size of a round that is thrown away. It warms the
// ZooKeepers' compilers up, for floor and program alike.
const warmUpFiles = 200_000

type options struct {
	binary, sizes                   string
	rounds, heapMB                  int
	lagFiles                        int
	selectedFiles                   int
	recoveredFiles                  int
	relayedFiles                    int
	verifiedObjects                 int
	gentle, fleet, verify, distance bool
}

func main() {
	var o options
	flag.StringVar(&o.sizes, "files", "1000,100000,1000000", "the numbers of tracked files to measure, if any")
	flag.IntVar(&o.rounds, "rounds", 5, "how often to measure each size")
	flag.IntVar(&o.heapMB, "heap", 3000, "each ZooKeeper's heap in MB; 7,000,000 files need 8000")
	flag.StringVar(&o.binary, "binary", "bin/keepermig", "the program to measure")
	flag.BoolVar(&o.gentle, "gentle", true, "also measure the gentle pace")
	flag.BoolVar(&o.fleet, "fleet", true, "also measure many small queues, and the pause of one")
	flag.BoolVar(&o.distance, "distance", true, "also measure the pause of a move from far away")
	flag.IntVar(&o.lagFiles, "lag", 1_000_000, "the number of objects on which to measure lag, or 0")
	flag.IntVar(&o.selectedFiles, "select", 1_000_000, "the number of files to skip and to replay, or 0")
	flag.IntVar(&o.recoveredFiles, "recover", 1_000_000, "the number of files to rebuild and to convert, or 0")
	flag.IntVar(&o.relayedFiles, "dsn", 100_000, "the number of files to inspect by DSN alone, or 0")
	flag.BoolVar(&o.verify, "verify", true, "also measure verify")
	flag.IntVar(&o.verifiedObjects, "verify-objects", 100_000,
		"the number of objects on which to measure its memory, or 0")
	flag.Parse()
	if err := run(context.Background(), o); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (o options) series() ([]series, error) {
	if o.rounds < 1 {
		return nil, fmt.Errorf("-rounds is %d; give 1 or more", o.rounds)
	}
	var all []series
	for size := range strings.FieldsFuncSeq(o.sizes, func(r rune) bool { return r == ',' }) {
		files, err := strconv.Atoi(strings.TrimSpace(size))
		if err != nil || files < 1 {
			return nil, fmt.Errorf("-files holds %q; give positive numbers, with commas between", size)
		}
		all = append(all, series{files: files})
	}
	return all, nil
}

func run(ctx context.Context, o options) error {
	all, err := o.series()
	if err != nil {
		return err
	}
	binary, err := filepath.Abs(o.binary)
	if err != nil {
		return err
	}
	if len(all) > 0 {
		err = measureSizes(ctx, o, binary, all)
	}
	if err == nil && o.lagFiles > 0 {
		err = measureLag(ctx, os.Stdout, o, binary)
	}
	if err == nil && o.selectedFiles > 0 {
		err = measureSelection(ctx, os.Stdout, o, binary)
	}
	if err == nil && o.recoveredFiles > 0 {
		err = measureRecovery(ctx, os.Stdout, o, binary)
	}
	if err == nil && o.relayedFiles > 0 {
		err = measureDSNAlone(ctx, os.Stdout, o, binary)
	}
	if err == nil && o.verify {
		err = measureVerify(ctx, os.Stdout, o, binary)
	}
	if err == nil && o.distance {
		err = measureDistance(ctx, os.Stdout, binary)
	}
	if err == nil && o.fleet {
		err = measureFleets(ctx, os.Stdout, binary)
	}
	return err
}

func measureSizes(ctx context.Context, o options, binary string, all []series) error {
	c, err := lab.Start(ctx,
		lab.Options{
			Ensembles: []lab.EnsembleOptions{{Name: "default", HeapMB: o.heapMB}, {Name: "aux", HeapMB: o.heapMB}},
		})
	if err != nil {
		return err
	}
	defer c.Close()
	if _, err := measure(ctx, c, binary, warmUpFiles, extras{}); err != nil {
		return err
	}
	// The sizes take turns, so that a machine whose speed drifts slows them alike.
	for i := range o.rounds {
		for j := range all {
			fmt.Fprintf(os.Stderr, "round %d of %d, %d files\n", i+1, o.rounds, all[j].files)
			s, err := measure(ctx, c, binary, all[j].files, extras{gentle: o.gentle, upkeep: i == 0})
			if err != nil {
				return err
			}
			all[j].samples = append(all[j].samples, s)
		}
	}
	return report(os.Stdout, all, o.gentle)
}
