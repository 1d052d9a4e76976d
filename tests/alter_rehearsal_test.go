package tests

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/keepermig/keepermig/tests/lab"
)

// These tests are about alters and rollbacks that only real rows show to be harmful, or harmless.

const acceptRowChanges = "--accept-row-changes"

// edited plans an alter to the queue's own statement, with some texts replaced.
func (q *queue) edited(pairs ...string) []string {
	return q.planAlter(strings.NewReplacer(pairs...).Replace(q.DDL(q.SQLName(""))))
}

// selects gives the queue's view another query, in which %s is the queue.
func (q *queue) selects(query string) {
	for _, r := range q.Replicas {
		q.o.sql(r, "ALTER TABLE "+q.SQLName("_view0")+" MODIFY QUERY "+fmt.Sprintf(query, q.SQLName("")))
	}
}

func TestNewColumnThatShadowsAJoinedOneIsRefused(t *testing.T) {
	o := onShared(t)
	q := o.idle(ofJSON(lab.QueueSpec{}, o.cluster.S3))
	dim := q.SQLName("_dim")
	o.everywhere("CREATE TABLE " + dim + " ENGINE = MergeTree ORDER BY id AS " +
		"SELECT toUInt32(number) AS id, toUInt8(1) AS enabled FROM numbers(10)")
	q.selects("SELECT file, row FROM %s JOIN " + dim + " ON row = id WHERE enabled")
	shadowing := q.edited("row UInt32", "row UInt32, enabled UInt8")
	q.refuses("the view "+q.Name()+"_view0", shadowing...)
	o.contains(o.ok(append(shadowing, acceptRowChanges)...), "the operator accepts")

	o.contains(o.ok(q.edited("row UInt32", "row UInt32, other UInt8")...), "compared on 10 objects")
	o.ok(applyPlan...)
	q.feed(3)
	o.ok(rollback...)
	q.exact()
}

func TestChangesThatOnlyRowsShowToBeHarmful(t *testing.T) {
	t.Parallel()
	ofFormat := func(format, columns string) func(*operator) lab.QueueSpec {
		return func(o *operator) lab.QueueSpec {
			return lab.QueueSpec{JSON: true, Columns: columns, Engine: func(bucket string) string {
				return strings.Replace(o.cluster.S3.Engine(bucket, "in/**.csv"), "'CSV'", "'"+format+"'", 1)
			}}
		}
	}
	csv := func(*operator) lab.QueueSpec { return lab.QueueSpec{} }
	for name, c := range map[string]struct {
		spec           func(*operator) lab.QueueSpec
		from, to, says string
	}{
		"a line and a column": {ofFormat("LineAsString", "line String"), "line String", "line String, n UInt8",
			"would fail on"},
		"an object and a column": {ofFormat("JSONAsObject", "line JSON"), "line JSON", "line JSON, n UInt8",
			"would fail on"},
		"a header": {csv, "'CSV'", "'CSVWithNames'", "the view"},
		"a skipped line": {csv, "SETTINGS ", "SETTINGS input_format_csv_skip_first_lines = 1, ",
			"the view"},
		"a delimiter":                {csv, "SETTINGS ", "SETTINGS format_csv_delimiter = ';', ", "would fail on"},
		"columns that change places": {csv, "file String, row UInt32", "row UInt32, file String", "would fail on"},
		"a narrower type":            {csv, "row UInt32", "row Bool", "the"},
	} {
		t.Run(name, func(t *testing.T) {
			o := onShared(t)
			spec := c.spec(o)
			if spec.Columns != "" {
				spec.Select = "JSONExtractString(toString(line), 'file') AS file, " +
					"toUInt32(JSONExtractUInt(toString(line), 'row')) AS row"
			}
			q := o.idle(spec)
			q.refuses(c.says, q.edited(c.from, c.to)...)
		})
	}
}

func TestNoFlagLetsAnOrderedQueueFailOnAnUnreadObject(t *testing.T) {
	o := onShared(t)
	q := o.idle(lagLayouts["ordered"])
	q.stopWith(q.dropView, 10)
	wider := q.edited("row UInt32", "row UInt32, note String")
	q.refuses("loses such a file for good", wider...)
	wider = append(wider, acceptRowChanges)
	q.refuses("would fail on the unread object in/0000", wider...)

	// The backlog may also come between planning and the stop.
	q.createView()
	q.feed(0)
	q.dropView()
	o.ok(wider...)
	p := o.stopAt("do:close-incoming", applyPlan...)
	noError(t, q.Write(3, 3))
	p.ends(3, "no flag allows it")
	q.createView()
	q.exact()
}

func TestRollbackIsRehearsedToo(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	wider := q.edited("row UInt32", "row UInt32, note String")
	q.refuses(acceptRowChanges, wider...)
	o.ok(append(wider, acceptRowChanges)...)
	o.ok(applyPlan...)
	noError(t, q.Store.Put(q.Bucket, "in/wide.csv", []byte("wide,0,a note\n")))
	q.awaitRows(31)
	noError(t, q.AwaitIdle(t.Context()))
	q.refuses("would fail on in/wide.csv", rollback...)
	o.ok(append(rollback, acceptRowChanges)...)
	o.contains(o.ok("audit", planFile), "rollback "+acceptRowChanges)
	if tally := must(q.Count(t.Context()))(t); tally.Duplicate != 1 || tally.Lost != 0 {
		t.Errorf("beside the one row of in/wide.csv, the oracle counts %s", tally)
	}
}

func TestWithNothingToCompareOnlyHarmlessChangesGoAhead(t *testing.T) {
	o := onShared(t)
	q := o.idle(ofJSON(lagLayouts["deleting"], o.cluster.S3))
	q.refuses("no object could be compared", q.edited("row UInt32", "row UInt32, note String")...)
	o.ok(q.edited("processing_threads_num = 2", "processing_threads_num = 3")...)
	o.ok(applyPlan...)
	q.feed(3)
	o.ok(rollback...)
	q.exact()
}

func TestRehearsalTakesTheViewsThatPeopleHave(t *testing.T) {
	o := onShared(t)
	q := o.idle(ofJSON(lab.QueueSpec{}, o.cluster.S3))
	for i, query := range []string{
		"SELECT file, now() AS seen, generateUUIDv4() AS id, _path AS path, _file AS name, _size AS size FROM %s",
		"SELECT file, count() AS n, uniqState(row) AS rows FROM %s GROUP BY file",
		"WITH 2 AS two SELECT e.file AS file, part FROM %s AS e ARRAY JOIN splitByChar('/', " +
			"e.file) AS part WHERE row < two",
		"SELECT file FROM (SELECT * FROM %s WHERE row > 0)",
	} {
		o.everywhere(fmt.Sprintf("CREATE MATERIALIZED VIEW %s ENGINE = MergeTree ORDER BY file AS "+query,
			q.SQLName(fmt.Sprint("_more", i)), q.SQLName("")))
	}
	o.contains(o.ok(q.edited("row UInt32", "row UInt32, note String")...), "each view gave the same rows", "seen")
	o.ok(applyPlan...)
	q.feed(3)
	o.ok(rollback...)
	q.exact()
}

func TestClockThatTicksLateInARehearsalIsNoDifference(t *testing.T) {
	o := onShared(t)
	q := o.idle(ofJSON(lab.QueueSpec{Replicas: o.cluster.Replicas[:1]}, o.cluster.S3))
	o.sql(q.Replicas[0], "CREATE MATERIALIZED VIEW "+q.SQLName("_stamped")+" ENGINE = MergeTree ORDER BY file AS "+
		"SELECT file, now() AS seen, generateUUIDv4() AS id FROM "+q.SQLName(""))
	// The first three runs of the view show that id is unsteady. The second ends between the next two.
	const runsInTheFirstSecond = 4
	var runs atomic.Int64
	ticking := o.only(o.spy(q.Replicas[0], func(sql string) string {
		if !strings.Contains(sql, "now() AS seen") || !strings.Contains(sql, "max_threads = 1") {
			return sql
		}
		second := min(1, (runs.Add(1)-1)/runsInTheFirstSecond)
		return strings.ReplaceAll(sql, "now() AS seen", fmt.Sprintf("toDateTime(%d) AS seen", second))
	}))
	o.contains(ticking.ok(q.edited("row UInt32", "row UInt32, note String")...), "each view gave the same rows",
		"_stamped.seen")
}

func TestViewThatShowsNothingOfTheSampleProvesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ query, says string }{
		"no view":         {"", "no view reads from"},
		"no row":          {"SELECT file, row FROM %s WHERE row NOT IN (SELECT row FROM TARGET)", "gives no row"},
		"a time in a row": {"SELECT concat(file, toString(now64(9))) AS file, row FROM %s", "differs from run to run"},
	} {
		t.Run(name, func(t *testing.T) {
			o := onShared(t)
			q, _ := o.lone(lab.QueueSpec{})
			if c.query == "" {
				q.dropView()
			} else {
				q.selects(strings.Replace(c.query, "TARGET", q.SQLName("_rows0"), 1))
			}
			q.refuses(c.says, q.edited("SETTINGS ", "SETTINGS format_csv_null_representation = '"+q.Key(1)+"', ")...)
			o.ok(q.edited("row UInt32", "row UInt32, note String",
				"SETTINGS ", "SETTINGS input_format_csv_allow_variable_number_of_columns = 1, ")...)
		})
	}
}

func TestViewThatReadsADictionaryNamesItsGrant(t *testing.T) {
	o := onShared(t)
	q, r := o.lone(lab.QueueSpec{})
	o.sql(r, "CREATE DICTIONARY "+
		q.Database+".names (id UInt64, n UInt32) PRIMARY KEY id SOURCE(NULL()) LAYOUT(FLAT()) LIFETIME(0)")
	q.selects("SELECT file, row + dictGet('" + q.Database + ".names', 'n', row) AS row FROM %s")
	q.refuses("GRANT dictGet ON "+q.Database+".names TO", q.edited("row UInt32", "row UInt64")...)
}
