package tests

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/keepermig/keepermig/tests/lab"
)

// Only the server may list the second bucket, so the scenario has a store of its own.
func TestLagOfALargeBucket(t *testing.T) {
	const objects, unread = 30_000, 1500
	o := onOwn(t, lab.Options{Replicas: 1})
	var pages atomic.Int64
	large := func(s settings) *queue {
		q := o.queue(lab.QueueSpec{Settings: s})
		q.stopWith(q.dropView, 0)
		serve := lab.ServeListing(objects, lab.DatedKey)
		q.intercept(func(w http.ResponseWriter, r *http.Request) bool {
			if r.URL.Query().Has("list-type") {
				pages.Add(1)
			}
			return serve(w, r)
		})
		return q
	}
	unordered := large(nil)
	ordered := large(settings{"mode": "'ordered'", "last_processed_path": "'" + lab.DatedKey(objects-unread-1) + "'"})

	for _, serversOnly := range []bool{false, true} {
		o.cluster.S3.ServersOnly.Store(serversOnly)
		for q, want := range map[*queue]int64{unordered: objects, ordered: unread} {
			pages.Store(0)
			l := o.lister().lagOf(q)
			if l.Unread == nil || *l.Unread != want || *l.UnreadBytes != 100*want {
				t.Fatalf("want %d unread, got:\n%s", want, o.lister().ok("lag", "--table", q.Name()))
			}
			if q == ordered && !serversOnly && (pages.Load() >= objects/1000 || !l.LateKeysSearched.IsZero()) {
				t.Errorf("%d pages were listed, and late keys searched at %s", pages.Load(), l.LateKeysSearched)
			}
		}
	}
	o.cluster.S3.ServersOnly.Store(false)
	o.contains(o.ok("lag", "--table", ordered.Name()), "--late-keys")
	o.contains(o.ok("lag", "--table", ordered.Name(), "--late-keys", "--format", "json"), "late_keys_searched")
}
