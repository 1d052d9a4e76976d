package tests

import (
	"strings"
	"testing"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/tests/lab"
)

// In these tests the new table is not what the plan has made, or not where it looks.

// spare is the quoted name of the table that waits, or is parked, on a replica.
func (q *queue) spare(r *lab.Replica) string {
	q.o.Helper()
	return q.Database + "." +
		q.o.value(r, "SELECT name FROM system.tables"+q.where()+" AND name LIKE '%keepermig%' AND engine = 'S3Queue'")
}

func TestSuccessorOnAnotherRootIsRefusedAfterAKill(t *testing.T) {
	o := onShared(t)
	replica := o.cluster.Replicas[0]
	q := o.idle(lab.QueueSpec{Replicas: []*lab.Replica{replica}})
	root := "/root-of-" + q.Database
	o.put("aux", root, "")
	wrong := o.only(replica).with("KEEPERMIG_KEEPER=" + o.cluster.Ensemble("default").Flag() + " " +
		o.cluster.Ensemble("aux").Flag() + root)
	wrong.ok(q.planArgs()...)

	created, killed := make(chan string), make(chan struct{})
	p := wrong.only(o.spy(replica, func(sql string) string {
		if strings.HasPrefix(sql, "CREATE TABLE") && strings.Contains(sql, "aux:") {
			created <- sql
			<-killed
			return "SELECT 1"
		}
		return sql
	})).start("", applyPlan...)
	o.sql(replica, <-created)
	p.kill()
	close(killed)

	wrong.fails(3, "means another ensemble", applyPlan...)
	q.runs()
	wrong.ok(rollback...)
	q.exact()
	q.livesOn("default", "aux")
}

func TestNothingDoneToTheWaitingTableCostsARow(t *testing.T) {
	o := onShared(t)
	q := o.busy(lab.QueueSpec{})
	q.plan()
	o.ok(prepare...)
	first, second := q.Replicas[0], q.Replicas[1]
	waiting, view := q.spare(first), q.Database+".peek"
	o.sql(first, "CREATE MATERIALIZED VIEW "+view+" ENGINE = Null AS SELECT file FROM "+waiting)
	o.fails(3, "Drop that view", applyPlan...)
	// A detached table does not show its views, and must not be attached to find them.
	o.sql(first, "DETACH TABLE "+waiting+" SYNC")
	o.fails(3, "Drop that view", applyPlan...)
	o.fails(3, "Drop that view", rollback...)
	if o.value(first, "SELECT count() FROM system.detached_tables WHERE database = '"+q.Database+"'") != "1" {
		t.Fatal("the waiting table was attached under a view")
	}
	q.runs()

	o.sql(first, "DROP VIEW "+view+" SYNC")
	o.ok(prepare...)
	noError(t, q.Write(40, 5))
	o.sql(second, "SELECT count() FROM "+q.spare(second)+" SETTINGS stream_like_engine_allow_direct_select = 1")
	o.finish(q)
}

func TestPruneWaitsUntilTheNewQueueIsSeenToWork(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	q.plan()
	o.ok(applyPlan...)
	progress, last := o.dump("default", q.Path+"/processed"), q.Replicas[1]

	o.sql(last, "DETACH TABLE "+q.SQLName("")+" SYNC")
	o.fails(3, "is detached on", applyAll...)
	o.sql(last, "ATTACH TABLE "+q.SQLName(""), "DROP VIEW "+q.SQLName("_view0")+" SYNC")
	o.fails(3, "no view reads", applyAll...)
	o.everywhere("DROP TABLE " + q.SQLName("") + " SYNC")
	o.fails(3, "is gone from", applyAll...)
	o.fails(3, "is gone from", append(applyAll, "--dry-run")...)
	o.same(progress, o.dump("default", q.Path+"/processed"))

	q.Settings = settings{"keeper_path": ddl.String(o.auxiliaryPath(q.Path))}
	for _, r := range q.Replicas {
		o.sql(r, "DROP VIEW IF EXISTS "+q.SQLName("_view0")+" SYNC")
		noError(t, q.CreateOn(t.Context(), r))
	}
	o.finish(q)
}

func TestPathThatDependsOnTheTablesNameIsRefused(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]settings{
		"through a macro":     {"keeper_path": "'/q/{place}'"},
		"the second spelling": {"keeper_path": "", "s3queue_keeper_path": "'/q/{database}/{table}'"},
	} {
		t.Run(name, func(t *testing.T) {
			o := onShared(t)
			q := o.idle(lab.QueueSpec{Settings: s})
			before := q.snapshot("/q/" + q.Database)
			o.fails(3, "would read the whole bucket again", q.planArgs()...)
			o.same(before, q.snapshot("/q/"+q.Database))
		})
	}
}

// The server writes the name into the DDL, so the table's later names do not matter.
func TestPathWithTheTablesNameWrittenOutMovesAndComesBack(t *testing.T) {
	o := onShared(t)
	q := o.busy(lab.QueueSpec{Settings: settings{"keeper_path": "'/q/{database}/{table}'"}})
	q.Path = "/q/" + q.Database + "/" + q.Table
	q.plan()
	o.ok(applyPlan...)
	q.runs()
	o.ok(rollback...)
	q.exact()
	q.livesOn("default", "aux")
}
