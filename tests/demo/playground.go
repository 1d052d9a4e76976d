package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/keepermig/keepermig/tests/lab"
)

const badKey = "in/bad.csv"

// play gives each guide of the manual something to work on, and leaves the cluster up until the context ends.
func play(ctx context.Context, c *lab.Cluster, events *lab.Queue, binary string) error {
	if err := c.S3.Put(events.Bucket, badKey, []byte("no comma\n")); err != nil {
		return err
	}
	if err := stallClicks(ctx, c); err != nil {
		return err
	}
	if err := leaveOrphan(ctx, c); err != nil {
		return err
	}
	for _, table := range []string{"pages", "searches", "signups"} {
		if _, err := seed(ctx, c, lab.QueueSpec{Database: "dwh", Table: table}, 20); err != nil {
			return err
		}
	}
	desk := filepath.Join(c.Dir, "desk")
	if err := writeChangedDDL(events, desk); err != nil {
		return err
	}
	stopControls, err := serveControls(c, events, desk)
	if err != nil {
		return err
	}
	defer stopControls()
	stopWriter := events.StartWriter(500 * time.Millisecond)
	printWelcome(c, filepath.Dir(binary), desk)
	<-ctx.Done()
	return stopWriter()
}

// stallClicks makes a queue that has lost its view, with files waiting.
func stallClicks(ctx context.Context, c *lab.Cluster) error {
	clicks, err := seed(ctx, c, lab.QueueSpec{Database: "logs", Table: "clicks"}, 20)
	if err != nil {
		return err
	}
	for _, r := range c.Replicas {
		if err := r.Exec(ctx, "DROP VIEW "+clicks.SQLName("_view0")+" SYNC"); err != nil {
			return err
		}
	}
	if err := clicks.AwaitIdle(ctx); err != nil {
		return err
	}
	return clicks.Write(30, 3)
}

// leaveOrphan drops a queue as a server does that fails to remove the tree.
func leaveOrphan(ctx context.Context, c *lab.Cluster) error {
	dropped, err := seed(ctx, c, lab.QueueSpec{}, 40)
	if err != nil {
		return err
	}
	ensemble := c.Ensemble("default")
	nodes, err := ensemble.Dump(dropped.Path)
	if err != nil {
		return err
	}
	if err := dropped.Drop(ctx); err != nil {
		return err
	}
	for path, data := range nodes {
		if err := ensemble.Put(path, data); err != nil {
			return err
		}
	}
	return nil
}

// writeChangedDDL writes the queue's statement with a wider glob, which fits the objects that the writer adds.
func writeChangedDDL(events *lab.Queue, dir string) error {
	changes := strings.NewReplacer(
		"in/**.csv", "in/**", lab.SecretKey, "[HIDDEN]", " ENGINE", "\nENGINE", " SETTINGS ", "\nSETTINGS\n    ",
	)
	statement := changes.Replace(events.DDL(events.Name())) + ";\n"
	return lab.WriteFiles(dir, map[string]string{"queues/events.sql": statement})
}

func printWelcome(c *lab.Cluster, binDir, desk string) {
	fmt.Printf(`
The lab has these things to work on:

  logs.events        reads two files a second into logs.events_rows0, and has failed on %s
  logs.clicks        has lost its view, and 30 files wait
  dwh.*              three small queues, to move as a fleet
  an orphan tree     in Keeper; it is new, so look for it with --older-than 1m
  queues/events.sql  the statement of logs.events, with a wider glob

In another terminal:

cd %s
export PATH=%s:$PATH
`, badKey, desk, binDir)
	for _, variable := range c.Env() {
		name, value, _ := strings.Cut(variable, "=")
		fmt.Printf("export %s='%s'\n", name, value)
	}
	fmt.Printf("keepermig lag\n\n%s\nCtrl-C stops everything, and deletes that directory.\n", controlsHelp)
}
