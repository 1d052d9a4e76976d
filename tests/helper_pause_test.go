package tests

import (
	"fmt"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
)

var applyResume = []string{"apply", "resume.json", "--yes"}

// applies plans an operation into a file of its own, looks at the dry run, and applies it. It returns the plan's text.
func (q *queue) applies(kind string, flags ...string) string {
	q.o.Helper()
	q.plans++
	file := fmt.Sprintf("%s-%d.json", kind, q.plans)
	planned := q.o.ok(q.planOf(kind, append(flags, "-o", file)...)...)
	q.o.ok("apply", file, "--dry-run")
	q.o.ok("apply", file, "--yes")
	return planned
}

func (q *queue) pause() {
	q.o.Helper()
	q.applies("pause", "--reason", "the night's work")
}

func (q *queue) resume() {
	q.o.Helper()
	q.applies("resume")
}

// isPaused offers files, and demands that none is read and that inspect says why.
func (q *queue) isPaused() {
	q.o.Helper()
	rows := must(q.Rows(q.o.Context()))(q.o.T)
	noError(q.o.T, q.Write(2, 3))
	q.staysAt(rows)
	q.o.contains(q.o.ok("inspect", "--table", q.Name(), "--fail-on", "error"), "paused by")
}

// ddlOn sends statements as the queue's database wants them: to one replica if it is Replicated, and else to each.
func (q *queue) ddlOn(statements ...string) {
	q.o.Helper()
	if !q.Replicated {
		q.run(statements...)
		return
	}
	for _, statement := range statements {
		q.o.sql(q.Replicas[0], q.expand(statement))
	}
}

// recreate drops the view and the queue, lets change edit the spec, and creates both again.
func (q *queue) recreate(change func()) {
	q.o.Helper()
	q.ddlOn("DROP TABLE IF EXISTS $view SYNC", "DROP TABLE IF EXISTS $queue SYNC")
	change()
	q.createView()
}

// losesTree removes the tree from under the attached tables, as the loss of a Keeper does.
func (q *queue) losesTree() {
	q.o.Helper()
	noError(q.o.T, q.AwaitIdle(q.o.Context()))
	// The first node to go keeps the tables from claiming a file while the others do.
	q.o.eventually(func() error { return q.o.cluster.Ensemble("default").Remove(q.Path + "/processing") })
	q.o.eventually(func() error { return q.o.cluster.Ensemble("default").Remove(q.Path) })
}

// rowsAsValues returns the rows of the first view's targets, as an INSERT takes them.
func (q *queue) rowsAsValues() string {
	q.o.Helper()
	var values []string
	for _, r := range q.Replicas {
		for _, row := range must(r.Query(q.o.Context(), q.expand("SELECT file, toString(row) FROM $rows")))(q.o.T) {
			values = append(values, "("+ddl.String(row[0])+", "+row[1]+")")
		}
	}
	return strings.Join(values, ", ")
}
