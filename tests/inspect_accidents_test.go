package tests

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

func (q *queue) alter(setting string) {
	q.o.Helper()
	q.o.everywhere("ALTER TABLE " + q.SQLName("") + " MODIFY SETTING " + setting)
}

// rebuild drops the second replica's table and creates it as the lab first did.
func (q *queue) rebuild() {
	q.o.Helper()
	q.o.sql(q.Replicas[1], "DROP TABLE "+q.SQLName("_view0")+" SYNC", "DROP TABLE "+q.SQLName("")+" SYNC")
	noError(q.o.T, q.CreateOn(q.o.Context(), q.Replicas[1]))
}

// counts waits until the oracle sees the harm that a finding speaks of.
func (q *queue) counts(harm func(lab.Tally) int) {
	q.o.Helper()
	q.o.eventually(func() error {
		if tally, err := q.Count(q.o.Context()); err != nil || harm(tally) == 0 {
			return fmt.Errorf("the oracle counts %v: %w", tally, err)
		}
		return nil
	})
}

func doubled(t lab.Tally) int { return t.Duplicate }

var accidentCases = map[s3queue.Code]findingCase{
	s3queue.TwoTrees: {
		lookAlike: func(q *queue) {
			q.twin("_viewless", q.Path+"_other")
			if codes := q.o.codes("--table", q.Database+".*"); len(codes) > 0 {
				q.o.Errorf("a second table that reads nothing raises %v", codes)
			}
		},
		cause: func(q *queue) {
			q.plan()
			q.o.ok(applyAll...)
			q.removeTombstone()
			q.rebuild()
			q.counts(doubled)
			q.o.contains(q.o.fails(4, "", "inspect", "--table", q.Name(), "--fail-on", "error").stdout,
				"with keeper_path = 'aux:"+q.Path+"'")
			q.o.contains(q.o.ok("lag", "--table", q.Name()), q.Name()+" on ch-2", "error two-trees")
		},
	},
	s3queue.MovedAway: {cause: func(q *queue) {
		q.plan()
		q.o.ok(applyAll...)
	}},
	s3queue.RenamedUnderView: {cause: func(q *queue) {
		q.o.everywhere("RENAME TABLE " + q.SQLName("") + " TO " + q.SQLName("_new"))
		noError(q.o.T, q.Write(2, 3))
		q.Table += "_new"
		q.o.lags(q, lag.Stalled, lag.Renamed, "discards their rows")
		q.o.eventually(func() error {
			if f := q.o.why(q, q.Key(12))[0]; !strings.Contains(f.Detail, "may have been discarded") {
				return fmt.Errorf("%s", f.Detail)
			}
			return nil
		})
		q.Table = strings.TrimSuffix(q.Table, "_new")
		if q.missing() != 2 {
			q.o.Error("the rows arrived all the same")
		}
	}},
	s3queue.MoveIntoGlob: {
		spec: lab.QueueSpec{
			Settings: settings{"after_processing": "'move'", "after_processing_move_prefix": "'done/in'"},
		},
		cause: func(q *queue) {
			q.alter("after_processing_move_prefix = 'in/done'")
			noError(q.o.T, q.Write(1, 3))
			q.counts(doubled)
		},
	},
	s3queue.StaleCache: {
		lookAlike: func(q *queue) {
			noError(q.o.T, q.Store.Delete(q.Bucket, q.Key(1)))
			q.remove("/processed/" + s3queue.NodeName(q.Key(1)))
		},
		cause: func(q *queue) {
			q.stopWith(q.dropView, 0)
			q.remove("/processed/" + s3queue.NodeName(q.Key(2)))
		},
	},
	s3queue.UndeletedObjects: {
		spec:      lab.QueueSpec{Settings: settings{"after_processing": "'delete'", "after_processing_retries": "0"}},
		lookAlike: func(q *queue) { q.stopWith(q.dropView, 2) },
		cause: func(q *queue) {
			q.intercept(deny("AccessDenied", func(r *http.Request) bool {
				return r.Method == http.MethodDelete || r.URL.Query().Has("delete")
			}))
			q.createView()
			q.feed(0)
			q.o.lags(q, lag.Current, lag.Accident, "still has 2 objects")
			time.Sleep(time.Second) // the times are whole seconds
			noError(q.o.T, q.Store.Put(q.Bucket, q.Key(1), []byte("new,1\n")))
			q.o.contains(q.o.ok("inspect", "--table", q.Name()), "1 new object under a key that it was done with",
				"do not remove them")
		},
	},
	s3queue.Overwritten: {cause: func(q *queue) {
		noError(q.o.T, q.o.cluster.S3.PutAt(q.Bucket, q.Key(1), []byte("new,1\n"), time.Now().Add(time.Minute)))
	}},
	s3queue.MoveCollision: {
		spec: lab.QueueSpec{Settings: settings{
			"after_processing": "'move'", "after_processing_move_prefix": "'done'",
			"after_processing_move_preserve_path": "0",
		}},
		lookAlike: func(q *queue) { noError(q.o.T, q.Put("in/a/one.csv", 3)); q.feed(0) },
		cause:     func(q *queue) { noError(q.o.T, q.Put("in/b/one.csv", 3)); q.feed(0) },
	},
	s3queue.UnboundedTracking: {cause: func(q *queue) { q.alter("tracked_files_limit = 0") }},
}

func TestQueueThatKeptItsObjectsIsStillNearItsLimit(t *testing.T) {
	o := onShared(t)
	spec := lab.QueueSpec{Settings: settings{"tracked_files_limit": "12", "after_processing": "'delete'"}}
	always := o.idle(spec)
	spec.Settings = settings{"tracked_files_limit": "12"}
	altered := o.idle(spec)
	altered.alter("after_processing = 'delete'")
	for _, user := range []string{lab.Lister, lab.Reader} {
		o := o.as(user, lab.Native)
		if codes := o.codes("--table", always.Name()); len(codes) > 0 {
			t.Errorf("%s: a queue that has always deleted raises %v", user, codes)
		}
		if codes := o.codes("--table", altered.Name()); !slices.Contains(codes, s3queue.NearLimit) {
			t.Errorf("%s: got %v", user, codes)
		}
	}
	for n := 1; n <= 10; n++ {
		noError(t, altered.Store.Delete(altered.Bucket, altered.Key(n)))
	}
	if codes := o.codes("--table", altered.Name()); len(codes) > 0 {
		t.Errorf("with its old objects gone it raises %v", codes)
	}
}

func TestShardsWithATreeEachAreNotTwoTrees(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{Sharded: true})
	if codes := o.codes("--table", q.Name()); len(codes) > 0 {
		t.Error(codes)
	}
	o.contains(o.ok("lag", "--table", q.Name()), q.Name()+" on ch-1 current", q.Name()+" on ch-2 current")
}

func TestFindingsGoOnBetweenCutoverAndPrune(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{Settings: settings{"tracked_files_limit": "15", "loading_retries": "0"}})
	q.plan()
	o.ok(applyPlan...)
	q.feed(3)
	if codes := o.codes("--path", q.Path, "--path", o.auxiliaryPath(q.Path)); !slices.Equal(codes,
		[]s3queue.Code{s3queue.NearLimit, s3queue.InMaintenance, s3queue.InMaintenance}) {
		t.Errorf("got %v", codes)
	}
	o.contains(o.ok("inspect", "--table", q.Name()), "once the plan is pruned or rolled back")
	o.contains(o.ok("plan", "clean", "--table", q.Name(), "--only", "departed-files"), "is left alone")

	o.sql(q.Replicas[1], "DROP TABLE "+q.SQLName("_view0")+" SYNC", "DROP TABLE "+q.SQLName("")+" SYNC")
	noError(t, q.CreateOn(t.Context(), q.Replicas[1]))
	if codes := o.codes("--table", q.Name()); !slices.Contains(codes, s3queue.Fenced) {
		t.Errorf("a table that was rebuilt on the old tree raises %v", codes)
	}
	o.contains(o.ok("lag", "--table", q.Name()), "current", "is fenced on ch-2")
}
