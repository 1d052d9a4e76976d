package main

import (
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/keepermig/keepermig/tests/lab"
)

const neighbourNode = "/neighbour"

// p99During is the write latency that a second client sees while work runs, on
// the ensemble where it is worst.
func p99During(ensembles []*lab.Ensemble, work func() error) (time.Duration, error) {
	for _, e := range ensembles {
		if err := e.Put(neighbourNode, ""); err != nil {
			return 0, err
		}
	}
	stop, p99s := make(chan struct{}), make([]time.Duration, len(ensembles))
	var group errgroup.Group
	for i, e := range ensembles {
		group.Go(func() (err error) { p99s[i], err = writeUntil(e, stop); return err })
	}
	group.Go(func() error { defer close(stop); return work() })
	err := group.Wait()
	return slices.Max(p99s), err
}

func writeUntil(e *lab.Ensemble, stop <-chan struct{}) (p99 time.Duration, err error) {
	var latencies []time.Duration
	for {
		start := time.Now()
		if _, err := e.Conn.Set(neighbourNode, []byte("x"), -1); err != nil {
			return 0, err
		}
		latencies = append(latencies, time.Since(start))
		select {
		case <-stop:
			slices.Sort(latencies)
			return latencies[len(latencies)*99/100], nil
		case <-time.After(5 * time.Millisecond):
		}
	}
}
