// Command rehearsal moves one queue to another Keeper and prunes the old tree,
// through keepermig's public packages alone. Its test does so on servers in containers.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strings"

	"github.com/keepermig/keepermig"
	"github.com/keepermig/keepermig/plan"
)

func main() {
	table := flag.String("table", "logs.events", "the queue")
	to := flag.String("to", "aux", "ClickHouse's name for the target Keeper")
	file := flag.String("o", "move.json", "where to save the plan")
	flag.Parse()
	config := keepermig.Config{
		ClickHouse: strings.Fields(os.Getenv("KEEPERMIG_CLICKHOUSE")),
		Keepers:    strings.Fields(os.Getenv("KEEPERMIG_KEEPER")),
	}
	// Ctrl-C must only end the context, so that a cutover is undone or finished.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := move(ctx, os.Stdout, config, *table, *to, *file)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func move(ctx context.Context, out io.Writer, config keepermig.Config, table, to, file string) error {
	cluster, err := keepermig.Connect(ctx, config, nil)
	if err != nil {
		return err
	}
	defer cluster.Close()

	queues := keepermig.Queues{Tables: []string{table}}
	p, err := cluster.PlanMigration(ctx, queues, plan.Migration{To: to})
	if err != nil {
		return err
	}
	saved, _, err := keepermig.Save(p, file)
	if err != nil {
		return err
	}
	outcome, err := cluster.Apply(ctx, saved, keepermig.RunOptions{Through: plan.Prune})
	if err != nil {
		return fmt.Errorf("%w\nTo go on: keepermig apply %s --through prune", err, file)
	}
	for _, job := range outcome {
		fmt.Fprintf(out, "%s\nIngestion was stopped for %.1f s.\n", job.Job.Summary(), job.Paused.Seconds())
	}

	survey, err := cluster.Survey(ctx, keepermig.SurveyOptions{Queues: queues})
	for _, q := range survey.Queues {
		fmt.Fprintf(out, "It is on %s, with %d tracked files.\n", q.Location, q.Processed)
	}
	return err
}
