package dryrun_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/keepermig/keepermig/dryrun"
	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// recorded is a Cluster that answers from a survey taken earlier.
type recorded struct{ survey s3queue.Survey }

func (r recorded) Survey(context.Context, []plan.Job) (s3queue.Survey, error) { return r.survey, nil }

func (recorded) Ensemble(context.Context, string) (dryrun.Ensemble, error) {
	return dryrun.Ensemble{BatchedReads: true, MemoryLimit: 500_000_000}, nil
}

func Example() {
	at, metadata := s3queue.ParseLocation("/queues/events"), s3queue.Metadata{Mode: s3queue.Unordered}
	tables := []s3queue.Table{{
		Host: "ch-1", Database: "logs", DatabaseEngine: "Atomic", Name: "events", UUID: "u1", Location: at,
		Declared: metadata,
		DDL: "CREATE TABLE logs.events (line String) ENGINE = S3Queue('s3://bucket/*', " +
			"'CSV') SETTINGS mode = 'unordered'",
	}}
	s := s3queue.Survey{
		Replicas: []s3queue.Replica{{Host: "ch-1", Version: "26.7.1", CanPause: true, Tables: tables}},
		Queues: []s3queue.Queue{{
			Location: at, Exists: true, Open: true, Mode: metadata.Mode, Metadata: metadata, HasRegistry: true,
			Registry: "0\nch-1\nu1\n", Tables: tables,
			Znodes: 1_000_000, Bytes: 150_000_000, LargestDir: 1_000_000,
		}},
	}
	p, err := plan.Migrate(s, plan.Migration{To: "aux"})
	if err != nil {
		log.Fatal(err)
	}
	var out strings.Builder
	if err := dryrun.Run(context.Background(), &out, recorded{s}, p,
		dryrun.Options{Through: plan.Cutover, Width: 100}); err != nil {
		log.Fatal(err)
	}
	for line := range strings.Lines(out.String()) {
		if strings.Contains(line, "SYSTEM PAUSE") || strings.Contains(line, "Warning") ||
			strings.Contains(line, "This run") {
			fmt.Println(strings.TrimSpace(line[:min(len(line), 72)]))
		}
	}
	// Output:
	// SYSTEM PAUSE `logs`.`events`;
	// This run: about 5,620 Keeper requests, the largest reply about 24 MB,
	// Warning: Keeper aux is short of room: it would need about 550 MB, and re
}
