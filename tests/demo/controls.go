package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/keepermig/keepermig/tests/lab"
)

const controlsHelp = `The script ./lab in that directory sends SQL, and makes trouble:

./lab sql 'SELECT count(), uniqExact(file, row) FROM logs.events_rows0'   # runs on both replicas
./lab mend-file      # replaces ` + badKey + ` with a good object
./lab lose-rows      # deletes the rows of one file from logs.events_rows0
./lab slow-keeper    # delays each of the replicas' requests to the default Keeper by 100 ms
./lab quick-keeper   # ends that delay
./lab lose-keeper    # deletes all that Keeper has of logs.events
`

// serveControls writes the script lab into a directory, and carries out what it asks for.
func serveControls(c *lab.Cluster, events *lab.Queue, dir string) (stop func(), err error) {
	// Only the script knows this path, so no web page can send SQL here.
	prefix := "/" + uuid.NewString() + "/"
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := control(c, events, w, r); err != nil {
			fmt.Fprintln(w, "error:", err)
		}
	})
	server := httptest.NewServer(http.StripPrefix(prefix, handler))
	script := `#!/bin/sh
printf %s "$2" | curl --silent --show-error --noproxy '*' --data-binary @- "` + server.URL + prefix + `$1"
`
	return server.Close, os.WriteFile(filepath.Join(dir, "lab"), []byte(script), 0o700)
}

func control(c *lab.Cluster, events *lab.Queue, out io.Writer, request *http.Request) error {
	switch request.URL.Path {
	case "sql":
		sql, err := io.ReadAll(request.Body)
		if err != nil {
			return err
		}
		return runEverywhere(request.Context(), c, out, string(sql))
	case "lose-rows":
		return runEverywhere(request.Context(), c, out, "DELETE FROM logs.events_rows0 WHERE file = 'in/000007.csv'")
	case "mend-file":
		return events.Put(badKey, 1)
	case "slow-keeper":
		c.Ensemble("default").Front.SetDelay(100 * time.Millisecond)
	case "quick-keeper":
		c.Ensemble("default").Front.SetDelay(0)
	case "lose-keeper":
		return loseTree(c, events.Path)
	default:
		fmt.Fprint(out, controlsHelp)
	}
	return nil
}

func runEverywhere(ctx context.Context, c *lab.Cluster, out io.Writer, sql string) (err error) {
	for i := 0; err == nil && i < len(c.Replicas); i++ {
		var rows [][]string
		rows, err = c.Replicas[i].Query(ctx, sql)
		for _, row := range rows {
			fmt.Fprintf(out, "ch-%d\t%s\n", i+1, strings.Join(row, "\t"))
		}
	}
	return err
}

// loseTree looks on both Keepers, since the queue may have been moved.
func loseTree(c *lab.Cluster, path string) error {
	// The first node to go keeps the tables from reading files again while the others are being deleted.
	for _, node := range []string{path + "/processing", path} {
		for _, e := range c.Ensembles {
			if err := lab.Until(context.Background(), time.Minute, func() error { return e.Remove(node) }); err != nil {
				return err
			}
		}
	}
	return nil
}
