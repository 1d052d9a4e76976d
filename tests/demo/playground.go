package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/keepermig/keepermig/tests/lab"
)

const badKey = "in/bad.csv"

// play gives each recipe of the manual something to work on, and leaves the cluster up until the context ends.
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
	desk := filepath.Join(c.Dir, "desk")
	if err := writeChangedDDL(events, desk); err != nil {
		return err
	}
	stopWriter := events.StartWriter(writeInterval)
	printWelcome(c, events, filepath.Dir(binary), desk)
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
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	statement := changes.Replace(events.DDL(events.Name())) + ";\n"
	return os.WriteFile(filepath.Join(dir, "events.sql"), []byte(statement), 0o600)
}

func printWelcome(c *lab.Cluster, events *lab.Queue, binDir, desk string) {
	fmt.Printf(`
  logs.events  reads ten files a second, and has failed on %s
  logs.clicks  has lost its view, and 30 files wait
  a third tree is an orphan, which is too young to count without --older-than 0s
  events.sql   is the statement of logs.events with a wider glob

In another terminal:

cd %s
export PATH=%s:$PATH
`, badKey, desk, binDir)
	for _, variable := range c.Env() {
		name, value, _ := strings.Cut(variable, "=")
		fmt.Printf("export %s='%s'\n", name, value)
	}
	fmt.Printf(`keepermig lag

To send SQL to the first of the two replicas, and to replace an object:

curl http://%s -d 'SHOW TABLES FROM logs'
curl http://%s -d 'SELECT count(), uniqExact(file, row) FROM logs.events_rows0'
curl -X PUT %s/%s/%s -H 'Content-Type: text/csv' -d 'mended,1'

Ctrl-C stops everything, and deletes that directory.
`, c.Replicas[0].AddrOf(lab.HTTP), c.Replicas[0].AddrOf(lab.HTTP), c.S3.URL(), events.Bucket, badKey)
}
