package plan_test

import (
	"fmt"
	"log"

	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// survey is one healthy queue on one replica.
func survey() s3queue.Survey {
	metadata := s3queue.Metadata{Mode: s3queue.Unordered, Format: "CSV"}
	at := s3queue.Location{Keeper: "default", Path: "/queues/events"}
	replica := s3queue.Replica{Host: "ch-1", Address: "ch-1:9000", Version: "26.7.1", CanPause: true}
	table := s3queue.Table{
		Host: "ch-1", Address: replica.Address, Database: "logs", DatabaseEngine: "Atomic", Name: "events", UUID: "u1",
		Location: at, Declared: metadata,
		DDL: "CREATE TABLE logs.events (line String) ENGINE = S3Queue('s3://bucket/*', " +
			"'CSV') SETTINGS mode = 'unordered', keeper_path = '/queues/events'",
	}
	replica.Tables = []s3queue.Table{table}
	return s3queue.Survey{Replicas: []s3queue.Replica{replica}, Queues: []s3queue.Queue{{
		Location: at, Exists: true, Open: true, Mode: metadata.Mode, Metadata: metadata,
		RawMetadata: []byte(`{"mode":"unordered","format_name":"CSV"}`),
		HasRegistry: true, Registry: "0\nch-1\nu1\n", Tables: replica.Tables, Znodes: 1007, Bytes: 150_000,
	}}}
}

func Example() {
	s := survey()
	p, err := plan.Migrate(s, plan.Migration{Tables: []string{"logs.events"}, To: "aux"})
	if err != nil {
		log.Fatal(err)
	}
	job := p.Jobs[0]
	fmt.Println(job.Summary())
	fmt.Println(len(job.Steps), "steps,", job.Locate(s).Stage)
	// Output:
	// Move logs.events (unordered; 1,007 znodes, 150 kB) on ch-1 from default:/queues/events to aux:/queues/events.
	// 14 steps, not-started
}
