package tests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

func limitedTo(files int) settings {
	return settings{
		"tracked_files_limit": fmt.Sprint(files), "cleanup_interval_min_ms": "300", "cleanup_interval_max_ms": "400",
	}
}

// trackLongAgo adds a tracked file that is older than those of pad, and returns its node.
func (q *queue) trackLongAgo(key string) string {
	q.o.Helper()
	node := q.Path + "/processed/" + s3queue.NodeName(key)
	q.o.put("default", node, strings.Replace(filePayload(key), "1700000000", "1600000000", 1))
	return node
}

func (o *operator) awaitGone(path string) {
	o.Helper()
	o.eventually(func() error {
		if o.exists("default", path) {
			return fmt.Errorf("%s is still there", path)
		}
		return nil
	})
}

// The tree is too large for the pause to compare all of it.
func TestKeyThatWasEvictedAndReadAgainMovesWithItsNewTime(t *testing.T) {
	const limit, key = 10_600, "in/again.csv"
	o := onShared(t)
	o = o.only(o.cluster.Replicas[0])
	q := o.queue(lab.QueueSpec{Settings: limitedTo(limit), Replicas: o.cluster.Replicas[:1]})
	node := q.trackLongAgo(key)
	q.pad(0, limit-1)
	q.plan()
	o.ok(prepare...)
	copied := o.dump("aux", node)[node]

	q.feed(1)
	o.awaitGone(node)
	noError(t, q.Put(key, 3))
	q.feed(0)
	if now := o.dump("default", node)[node]; now == "" || copied == "" || now == copied {
		t.Fatalf("the node was copied as %q, and is %q", copied, now)
	}

	p := o.stopAt("committing", applyAll...)
	o.same(o.dump("default", q.Path+"/processed"), o.dump("aux", q.Path+"/processed"))
	p.ends(0)
	q.exact()
}
