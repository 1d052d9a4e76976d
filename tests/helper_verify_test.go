package tests

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/diagnosis/verify"
)

// states maps keys to what verify says of them. A key that it lacks must be ok.
type states = map[string]verify.State

// verified runs verify, and demands the exit code that goes with its report.
func (q *queue) verified(flags ...string) (report verify.Report) {
	q.o.Helper()
	r := q.o.run(append([]string{"verify", "--table", q.Name(), "--format", "json"}, flags...)...)
	if err := json.Unmarshal([]byte(r.stdout), &report); err != nil {
		q.o.Fatalf("verify gives no report: %s", r)
	}
	fails := report.Checked == 0 ||
		slices.ContainsFunc(report.Files, func(f verify.File) bool { return !f.State.Passes() })
	if want := map[bool]int{true: 4}[fails]; r.code != want {
		q.o.Fatalf("want exit %d, got %s", want, r)
	}
	return report
}

// verifies demands the state of every file, but lets any other be pending.
func (q *queue) verifies(want states, flags ...string) verify.Report {
	q.o.Helper()
	report, got := q.verified(flags...), states{}
	for _, f := range report.Files {
		if _, named := want[f.Key]; named || f.State != verify.Pending {
			got[f.Key] = f.State
		}
	}
	if !maps.Equal(got, want) || report.Checked == 0 {
		q.o.Fatalf("want %v, got %s", want, must(json.MarshalIndent(report, "", " "))(q.o.T))
	}
	return report
}

// blames demands that one file alone is not ok, with a state and with words in its cause.
func (q *queue) blames(key string, state verify.State, cause string, flags ...string) verify.File {
	q.o.Helper()
	f := fileIn(q.verifies(states{key: state}, flags...), key)
	q.o.Logf("%s is %s: %s", key, state, f.Cause)
	q.o.contains(f.Cause, cause)
	return f
}

func fileIn(report verify.Report, key string) verify.File {
	if i := slices.IndexFunc(report.Files, func(f verify.File) bool { return f.Key == key }); i >= 0 {
		return report.Files[i]
	}
	return verify.File{Key: key, State: verify.OK}
}

// repairs plans a repair, looks at its dry run, and applies it.
func (q *queue) repairs(flags ...string) string {
	q.o.Helper()
	q.o.ok(q.planOf("repair", flags...)...)
	q.o.ok("apply", planFile, "--dry-run")
	return q.o.ok(applyPlan...)
}

// run sends statements to each of the queue's replicas. In them $queue is the queue, $rows the target of its first
// view, and $db its database.
func (q *queue) run(statements ...string) {
	q.o.Helper()
	for _, statement := range statements {
		for _, r := range q.Replicas {
			q.o.sql(r, q.expand(statement))
		}
	}
}

func (q *queue) expand(statement string) string {
	return strings.NewReplacer("$queue", q.SQLName(""), "$rows", q.SQLName("_rows0"), "$view", q.SQLName("_view0"),
		"$db", q.Database).Replace(statement)
}

// builds is run for views, which must all be there before the first file is.
func (q *queue) builds(statements ...string) {
	q.o.Helper()
	q.run(statements...)
	noError(q.o.T, q.AwaitIdle(q.o.Context()))
}

// total adds up a number over the queue's replicas.
func (q *queue) total(query string) (sum int) {
	q.o.Helper()
	for _, r := range q.Replicas {
		sum += must(strconv.Atoi(q.o.value(r, q.expand(query))))(q.o.T)
	}
	return sum
}

func (q *queue) hasTotal(query string, want int) {
	q.o.Helper()
	if got := q.total(query); got != want {
		q.o.Fatalf("%s gives %d, want %d", query, got, want)
	}
}

func (q *queue) deletes(table, condition string) {
	q.o.Helper()
	q.run("ALTER TABLE " + table + " DELETE WHERE " + condition + " SETTINGS mutations_sync = 1")
}

// loses deletes a file's rows from the first view's target.
func (q *queue) loses(file int, condition string) {
	q.o.Helper()
	q.deletes("$rows", "file = "+ddl.String(q.Key(file))+" AND "+condition)
}

// awaitRead waits until the queue has committed every object.
func (q *queue) awaitRead() {
	q.o.Helper()
	q.o.eventually(func() error {
		if unread := q.o.files(q, "unread"); len(unread) > 0 {
			return fmt.Errorf("%v are unread", unread)
		}
		return nil
	})
}

// nextSecond lets the servers' clocks pass, since they give the times of reads and changes in whole seconds.
func nextSecond() {
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(1100 * time.Millisecond)))
}

// flushLogs is for a server that has them.
func (q *queue) flushLogs() {
	q.o.Helper()
	if q.o.hasUsers() {
		q.run("SYSTEM FLUSH LOGS")
	}
}
