package tests

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

type settings = map[string]string

const planFile = "move.json"

var (
	applyAll  = []string{"apply", planFile, "--yes", "--through", "prune"}
	applyPlan = []string{"apply", planFile, "--yes"}
	prepare   = []string{"apply", planFile, "--yes", "--through", "prepare"}
	rollback  = []string{"rollback", planFile, "--yes"}
)

// queue is a lab queue within a test.
type queue struct {
	*lab.Queue
	o          *operator
	stopWriter func() error
	// plans counts the files that applies has written.
	plans int
}

func (o *operator) queue(spec lab.QueueSpec) *queue {
	o.Helper()
	for name, value := range spec.Settings {
		o.needsSQL(name + " = " + value)
	}
	q := &queue{Queue: must(o.cluster.NewQueue(o.Context(), spec))(o.T), o: o, stopWriter: func() error { return nil }}
	o.Cleanup(func() {
		_ = q.stopWriter()
		ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
		defer cancel()
		_ = q.Drop(ctx) // only to keep a shared cluster light
	})
	return q
}

// idle is a queue that has read ten files and has nothing to do.
func (o *operator) idle(spec lab.QueueSpec) *queue {
	o.Helper()
	q := o.queue(spec)
	q.feed(10)
	return q
}

// busy is a queue with a backlog and a live writer, whose first rows have arrived.
func (o *operator) busy(spec lab.QueueSpec) *queue {
	o.Helper()
	spec.Where = lab.Backlog
	q := o.queue(spec)
	q.load()
	return q
}

func (q *queue) load() {
	q.o.Helper()
	noError(q.o.T, q.Write(40, 5))
	q.stopWriter = q.StartWriter(150 * time.Millisecond)
	q.runs()
}

// feed writes files and waits until they are read and committed.
func (q *queue) feed(files int) {
	q.o.Helper()
	noError(q.o.T, q.Write(files, 3))
	if tally := must(q.Settle(q.o.Context(), time.Minute))(q.o.T); !tally.Exact() {
		q.o.Fatal(tally)
	}
	noError(q.o.T, q.AwaitIdle(q.o.Context()))
}

// runs waits until more rows arrive.
func (q *queue) runs() {
	q.o.Helper()
	before := must(q.Rows(q.o.Context()))(q.o.T)
	noError(q.o.T, q.Write(1, 3))
	q.o.eventually(func() error {
		if rows, err := q.Rows(q.o.Context()); err != nil || rows > before {
			return err
		}
		return fmt.Errorf("%s has stayed at %d rows", q.Name(), before)
	})
}

// exact stops the writer and demands 0 duplicate and 0 lost rows.
func (q *queue) exact() {
	q.o.Helper()
	noError(q.o.T, q.stopWriter())
	tally := must(q.Judge(q.o.Context()))(q.o.T)
	q.o.Log(q.Name()+":", tally)
	if !tally.Exact() {
		q.logState()
		q.o.FailNow()
	}
}

// logState shows what keepermig makes of a queue whose count is wrong.
func (q *queue) logState() {
	q.o.Helper()
	for _, command := range []string{"lag", "inspect"} {
		q.o.Log(q.o.run(command, "--table", q.Name()))
	}
}

func (q *queue) plan(more ...string) string {
	q.o.Helper()
	return q.o.ok(q.planArgs(more...)...)
}

func (q *queue) planArgs(more ...string) []string {
	args := []string{"plan", "migrate", "--table", q.Name(), "--to", "aux", "-o", planFile}
	if to := slices.Index(more, "--to"); q.o.lacksAuxiliary() && (to < 0 || more[to+1] == "aux") {
		return slices.Concat(args, []string{"--to-path", auxiliaryFolder + q.Path}, more, []string{"--to", "default"})
	}
	return append(args, more...)
}

func (q *queue) where() string { return " WHERE database = " + ddl.String(q.Database) }

func (q *queue) resolved(r *lab.Replica) string {
	q.o.Helper()
	var path string
	// The table fails while any other queue is being dropped.
	q.o.eventually(func() (err error) {
		path, err = r.Value(q.o.Context(), "SELECT value FROM (SELECT * FROM system.s3_queue_settings UNION ALL "+
			"SELECT * FROM system.azure_queue_settings)"+
			q.where()+" AND name = 'keeper_path' AND table = "+ddl.String(q.Table))
		return err
	})
	return path
}

func (q *queue) ddl(r *lab.Replica) string {
	q.o.Helper()
	return q.o.value(r, "SELECT create_table_query FROM system.tables"+q.where()+" AND name = "+ddl.String(q.Table))
}

// livesOn demands that the queue is on one ensemble, and that no trace of a plan is left on either.
func (q *queue) livesOn(ensemble, other string) {
	q.o.Helper()
	e, folder := q.o.place(ensemble)
	for _, r := range q.Replicas {
		if got, want := q.resolved(r), strings.TrimPrefix(e.Name+":"+folder+q.Path, "default:"); got != want {
			q.o.Errorf("the queue resolves to %s, want %s", got, want)
		}
		if spare := q.o.value(r, "SELECT name FROM system.tables"+q.where()+
			" AND name LIKE '%keepermig%' UNION ALL SELECT table FROM system.detached_tables"+q.where()); spare != "" {
			q.o.Errorf("the table %s is left", spare)
		}
		if strings.Contains(q.ddl(r), "deduplication_v2 = 0") {
			q.o.Errorf("deduplication_v2 was not put back: %s", q.ddl(r))
		}
	}
	// A server that can hide an owner keeps the old tree's skeleton.
	if other == "default" && q.o.lacksAuxiliary() {
		q.isFencedSkeleton()
	} else {
		q.o.isEmptyOrTombstone(other, q.Path)
	}
	for path, data := range q.o.dump(ensemble, q.Path) {
		if strings.Contains(path+data, "keepermig\n") || strings.Contains(path, "keepermig") {
			q.o.Errorf("%s is left, with %q", path, data)
		}
	}
}

func (o *operator) isEmptyOrTombstone(ensemble, path string) {
	o.Helper()
	left := o.dump(ensemble, path)
	if len(left) > 0 && (len(left) != 2 || s3queue.ParseTombstone([]byte(left[path+"/metadata"])) == nil) {
		o.Errorf("%d znodes are left on %s: %v", len(left), ensemble, left)
	}
}

// snapshot is everything that a refusal must leave as it was.
func (q *queue) snapshot(roots ...string) map[string]string {
	q.o.Helper()
	state := map[string]string{}
	for _, e := range q.o.cluster.Ensembles {
		for _, root := range append(roots, q.Path) {
			for path, data := range q.o.dump(e.Name, root) {
				// A replica takes and releases the locks of an ordered queue's buckets as it polls.
				if !strings.HasSuffix(strings.TrimSuffix(path, "_id"), "/lock") ||
					!strings.Contains(data, `"hostname":"ch-`) {
					state[e.Name+":"+path] = data
				}
			}
		}
	}
	for i, r := range q.Replicas {
		rows := must(r.Query(q.o.Context(),
			"SELECT name, concat(toString(uuid), create_table_query) FROM system.tables"+
				q.where()))(q.o.T)
		for _, row := range rows {
			state[fmt.Sprint(i, row[0])] = row[1]
		}
	}
	return state
}

func (o *operator) same(before, after map[string]string) {
	o.Helper()
	all := maps.Clone(before)
	maps.Copy(all, after)
	for key := range all {
		was, existed := before[key]
		if is, exists := after[key]; was != is || existed != exists {
			o.Errorf("%s was %q (%t) and is %q (%t)", key, was, existed, is, exists)
		}
	}
}

// refuses demands a refusal that changes nothing.
func (q *queue) refuses(words string, args ...string) {
	q.o.Helper()
	before := q.snapshot(q.Path + "_altering")
	q.o.fails(3, words, args...)
	q.o.same(before, q.snapshot(q.Path+"_altering"))
}

func (q *queue) planOf(kind string, flags ...string) []string {
	return append([]string{"plan", kind, "--table", q.Name(), "-o", planFile}, flags...)
}
