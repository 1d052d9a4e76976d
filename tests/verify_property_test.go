package tests

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/diagnosis/verify"
	"github.com/keepermig/keepermig/tests/lab"
)

// Each shape gives the columns f and n, and whatever stands for $mark. $feed is a Null table that the queue fills.
var viewShapes = []string{
	"SELECT file AS f, row AS n $mark FROM $queue",
	"SELECT file AS f, row AS n $mark FROM $queue WHERE row % 3 != 1",
	"SELECT file AS f, row * 2 + k AS n $mark FROM $queue ARRAY JOIN [0, 1] AS k",
	"SELECT file AS f, intDiv(row, 2) AS n $mark FROM $queue",
	"WITH c AS (SELECT file AS f, row AS n $mark FROM $queue WHERE row > 0) SELECT * FROM c",
	"SELECT * FROM (SELECT q.file AS f, q.row + 7 AS n $mark FROM $queue AS q) WHERE n != 8",
	"SELECT file AS f, row AS n, now() AS at, generateUUIDv4() AS id $mark FROM $queue",
	"SELECT file AS f, row AS n, map('a', row, 'b', 1) AS m, if(row = 2, NULL, row / 3) AS ratio, [file] AS list, " +
		"toDateTime64('2026-01-01 00:00:00.5', 3) + row AS t, toDate32('1960-01-01') + row AS day $mark FROM $queue",
	"SELECT file AS f, doubled AS n $mark FROM $feed WHERE row != 3",
}

var (
	pathMarks = []string{"", ", _path AS mark", ", _file AS mark", ", concat('s3://', _path) AS mark"}
	// Each engine suits every shape. The last is a view's inner table.
	targetEngines = []string{
		"MergeTree ORDER BY n", "MergeTree PARTITION BY n % 2 ORDER BY (f, t, day)", "Memory",
		"ReplicatedMergeTree('/tables/$db/$name/{replica}', 'r') ORDER BY tuple()", "",
	}
	// Each fault is a DELETE or an INSERT of some of a file's rows.
	plantedFaults = []struct {
		repeats   bool
		condition string
	}{{false, "1"}, {false, "n % 2 = 0"}, {true, "1"}, {true, "n % 2 = 0"}}
)

const targetColumns = "(f String, n UInt64, mark LowCardinality(String), at DateTime, id UUID, m Map(String, " +
	"UInt32), " +
	"ratio Nullable(Float64), list Array(String), t DateTime64(3), day Date32)"

// Each seed takes a third of the shapes, so three seeds in a row take all. KEEPERMIG_FAULTS=all runs thirty.
func TestVerifyAgreesWithPlantedFaults(t *testing.T) {
	t.Parallel()
	for seed := range map[bool]int{false: 3, true: 30}[allFaults] {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { onShared(t).plantAndVerify(seed) })
	}
}

func (o *operator) plantAndVerify(seed int) {
	const files = 12
	random := rand.New(rand.NewPCG(uint64(seed), 25))
	q := o.queue(lab.QueueSpec{Settings: []settings{nil, ordered}[seed%2]})
	tables := q.randomViews(random, seed)
	for range files {
		noError(o.T, q.Write(1, 5+random.IntN(6)))
	}
	q.awaitRead()
	sound := q.countsOf(tables)
	q.stopWriter = q.StartWriter(300 * time.Millisecond)
	q.verifies(states{})

	for _, table := range tables {
		o.sql(q.Replicas[0], "INSERT INTO "+table+" (f, n) SELECT 'another source', number FROM numbers(9)")
		for _, file := range random.Perm(files)[:4] {
			fault, of := plantedFaults[random.IntN(len(plantedFaults))], "f = "+ddl.String(q.Key(file+1))+" AND "
			if fault.repeats {
				q.run("INSERT INTO " + table + " SELECT * FROM " + table + " WHERE " + of + fault.condition +
					" SETTINGS insert_deduplicate = 0")
			} else {
				q.deletes(table, of+fault.condition)
			}
		}
	}
	planted := q.countsOf(tables)
	q.reportsDifference(sound, planted)
	o.Log(o.fails(4, "plan repair", "verify", "--table", q.Name()))

	o.Log(q.repairs())
	for id, rows := range sound {
		planted[id] = max(planted[id], rows)
	}
	repaired := q.countsOf(tables)
	maps.DeleteFunc(repaired, func(id storedRow, _ int) bool { return planted[id] == 0 })
	if !maps.Equal(repaired, planted) {
		o.Fatalf("after the repair the targets have %v, want %v", repaired, planted)
	}
	q.reportsDifference(sound, repaired)
}

// randomViews returns the tables to read and write.
func (q *queue) randomViews(random *rand.Rand, seed int) (tables []string) {
	statements := []string{
		"CREATE TABLE $db.feed (file String, row UInt64, doubled UInt64 DEFAULT row * 2, _path String, _file " +
			"String) ENGINE = Null",
		"CREATE MATERIALIZED VIEW $db.feeder TO $db.feed AS SELECT *, _path, _file FROM $queue",
	}
	for i := seed % 3; i < len(viewShapes); i += 3 {
		name, engine := fmt.Sprint("t", i), targetEngines[random.IntN(len(targetEngines))]
		query := strings.NewReplacer("$mark", pathMarks[random.IntN(len(pathMarks))], "$feed",
			"$db.feed").Replace(viewShapes[i])
		if strings.HasPrefix(engine, "Replicated") && !q.o.hasUsers() { // such a build has no replication either
			engine = targetEngines[0]
		}
		if engine == "" {
			statements = append(statements,
				"CREATE MATERIALIZED VIEW $db."+name+" ENGINE = MergeTree ORDER BY n AS "+query)
		} else {
			statements = append(statements,
				"CREATE TABLE $db."+name+" "+targetColumns+" ENGINE = "+strings.ReplaceAll(engine, "$name", name),
				"CREATE MATERIALIZED VIEW $db.v"+name+" TO $db."+name+" AS "+query)
		}
		q.o.Logf("%s: %s into %q", name, query, engine)
		tables = append(tables, q.Database+"."+name)
	}
	q.builds(statements...)
	return tables
}

// storedRow is what the oracle knows a row by.
type storedRow struct{ table, key, n string }

func (q *queue) countsOf(tables []string) map[storedRow]int {
	counts := map[storedRow]int{}
	for _, table := range tables {
		for _, r := range q.Replicas {
			for _, row := range must(r.Query(q.o.Context(), "SELECT f, toString(n) FROM "+table))(q.o.T) {
				counts[storedRow{table, row[0], row[1]}]++
			}
		}
	}
	return counts
}

// reportsDifference demands that verify gives the oracle's figures for every file in every target.
func (q *queue) reportsDifference(sound, now map[storedRow]int) {
	q.o.Helper()
	want := map[storedRow]verify.Rows{}
	for id, rows := range sound {
		file := storedRow{id.table, id.key, ""}
		w := want[file]
		w.Expected, w.Missing, w.Extra = w.Expected+int64(rows), w.Missing+int64(max(0, rows-now[id])),
			w.Extra+int64(max(0, now[id]-rows))
		want[file] = w
	}
	report, faulty := q.verified(), map[string]bool{}
	for id, w := range want {
		switch {
		case w.Missing == w.Expected:
			w.State = verify.Missing
		case w.Missing > 0:
			w.State = verify.Partial
		case w.Extra > 0:
			w.State = verify.Repeated
		default:
			w.State = verify.OK
		}
		f := fileIn(report, id.key)
		faulty[id.key] = faulty[id.key] || w.State != verify.OK
		if !slices.ContainsFunc(f.Targets, func(got verify.Rows) bool {
			w.View, w.Table = got.View, id.table
			return got == w
		}) && (w.State != verify.OK || f.State != verify.OK) {
			q.o.Errorf("%s in %s: want %+v, got %+v", id.key, id.table, w, f)
		}
	}
	for _, f := range report.Files {
		if !faulty[f.Key] && f.State != verify.Pending {
			q.o.Errorf("a false alarm: %+v", f)
		}
	}
	if q.o.Failed() {
		q.o.FailNow()
	}
}
