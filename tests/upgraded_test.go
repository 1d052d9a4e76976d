package tests

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/tests/lab"
)

// age leaves the tree as a server before 26.1 made it, and restarts the tables on it.
func (q *queue) age(prefix string) {
	q.o.Helper()
	q.o.everywhere("DETACH TABLE " + q.SQLName("") + " SYNC")
	path := q.Path + "/metadata"
	var now map[string]json.RawMessage
	noError(q.o.T, json.Unmarshal([]byte(q.o.dump("default", path)[path]), &now))
	old := map[string]json.RawMessage{}
	for key, value := range now {
		switch {
		case strings.HasPrefix(key, "bucketing_") || strings.HasPrefix(key, "partition"):
		case strings.HasPrefix(key, "tracked_file") || key == "processing_threads_num":
			old[prefix+key] = value
		default:
			old[key] = value
		}
	}
	if len(old) == len(now) {
		q.o.Fatalf("the server wrote none of the newer keys: %s", now)
	}
	q.o.put("default", path, string(must(json.Marshal(old))(q.o.T)))
	noError(q.o.T, q.o.cluster.Ensemble("default").Remove(q.Path+"/persistent_processing"))
	q.o.everywhere("ATTACH TABLE " + q.SQLName(""))
}

func TestQueueThatHasLivedThroughAnUpgradeMoves(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		engine   lab.Engine
		settings settings
		prefix   string
	}{
		"unordered":         {engine: lab.DefaultEngine()},
		"unordered on 26.5": {engine: lab.Engine265},
		"ordered":           {engine: lab.DefaultEngine(), settings: ordered},
		"prefixed keys":     {engine: lab.DefaultEngine(), prefix: "s3queue_"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOperator(t, sharedCluster(t, c.engine))
			q := o.idle(lab.QueueSpec{Settings: c.settings, Where: lab.Backlog})
			q.age(c.prefix)
			q.load()
			q.plan()
			o.ok(applyMove...)
			q.runs()
			o.ok(rollback...)
			o.finish(q)
		})
	}
}
