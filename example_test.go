package keepermig_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/keepermig/keepermig"
	"github.com/keepermig/keepermig/plan"
)

// This moves a queue to the auxiliary Keeper aux. The directory examples/rehearsal
// has it as a program that runs against `make lab`, with a test in containers.
func Example() {
	ctx := context.Background()
	cluster, err := keepermig.Connect(ctx, keepermig.Config{
		ClickHouse: []string{"clickhouse://ch-1:9000", "clickhouse://ch-2:9000"},
		Keepers:    []string{"zk-1:2181", "aux=aux-1:2181"},
	}, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()

	p, err := cluster.PlanMigration(ctx, keepermig.Queues{Tables: []string{"logs.events"}}, plan.Migration{To: "aux"})
	if refusal, is := errors.AsType[*plan.Refusal](err); is {
		log.Fatalf("%s. %s.", refusal.Cause, refusal.Remedy)
	} else if err != nil {
		log.Fatal(err)
	}
	saved, _, err := keepermig.Save(p, "move.json")
	if err != nil {
		log.Fatal(err)
	}
	if err := cluster.DryRun(ctx, os.Stdout, saved, keepermig.DryRunOptions{}); err != nil {
		log.Fatal(err)
	}

	outcome, err := cluster.Apply(ctx, saved, keepermig.RunOptions{Window: "02:00-04:00 UTC", Wait: true})
	switch {
	case errors.Is(err, keepermig.ErrIngestionStopped):
		log.Fatalf("page someone: %v", err)
	case err != nil:
		log.Fatalf("ingestion runs, and the same Apply goes on: %v", err)
	}
	fmt.Println("ingestion was stopped for", outcome[0].Paused)
}

func ExampleLoad() {
	saved, err := keepermig.Load("plan/testdata/v2.json")
	if err != nil {
		log.Fatal(err)
	}
	job := saved.Plan.Jobs[0]
	fmt.Println(job.Kind, job.Name(), "to", job.Target.Keeper)
	// Output: move logs.events to aux
}
