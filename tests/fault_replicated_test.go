package tests

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/tests/lab"
)

// takeSecondDown kills a replica that is in the middle of no file, and waits until Keeper has noticed.
func (q *queue) takeSecondDown() {
	q.o.Helper()
	q.Replicas[1].Kill()
	q.o.eventually(func() error {
		if q.o.value(q.Replicas[0], "SELECT countIf(is_active) FROM system.clusters WHERE cluster = '"+q.Database+
			"'") != "1" {
			return errors.New("its session lasts")
		}
		return nil
	})
}

// joins waits until a replica has run the log up to the swap.
func (q *queue) joins(r *lab.Replica) {
	q.o.Helper()
	q.o.eventually(func() error {
		if path := q.resolved(r); path != "aux:"+q.Path {
			return fmt.Errorf("the queue is at %q", path)
		}
		return r.Exec(q.o.Context(), "SYSTEM SYNC DATABASE REPLICA "+q.Database)
	})
}

func TestReplicatedReplicaThatIsDownThroughoutJoinsByItself(t *testing.T) {
	o := onOwn(t, lab.Options{})
	q := o.idle(replicated)
	down := q.Replicas[1]
	q.takeSecondDown()
	o.fails(3, "--leave-behind", q.planArgs()...)
	o.contains(q.plan("--leave-behind", "ch-2"), "joins by itself")
	stopWriter := q.StartWriter(150 * time.Millisecond)

	o.ok(prepare...)
	o.start("", rollback...).ends(0, "stays as a fenced skeleton")
	if !o.exists("aux", q.Path+"/metadata") || o.exists("aux", q.Path+"/processing") {
		t.Fatalf("the target should be a fenced skeleton: %v", o.dump("aux", q.Path))
	}
	o.ok(applyPlan...)
	o.fails(3, "was left behind", rollback...)
	o.start("", applyAll...).ends(0, "stays as a fenced skeleton")

	noError(t, down.Start(t.Context()))
	q.joins(down)
	noError(t, stopWriter())
	o.ok(applyAll...)
	q.exact()
	q.livesOn("aux", "default")
}

func TestReplicatedReplicaThatDiesInThePause(t *testing.T) {
	o := onOwn(t, lab.Options{})
	q := o.busy(replicated)
	q.plan()
	p := o.stopAt("after:fence", append(applyPlan, "--timeout", "3s")...)
	q.takeSecondDown()
	p.ends(6, "finished rather than undone")
	if path := q.resolved(q.Replicas[0]); path != "aux:"+q.Path {
		t.Fatalf("the replica that is left should read from the target, not from %s", path)
	}
	noError(t, q.Replicas[1].Start(t.Context()))
	o.ok(applyAll...)
	q.exact()
	q.livesOn("aux", "default")
}

// stall has the second replica stick at an entry of the log, until it may make a table there.
func (q *queue) stall() (free func()) {
	q.o.Helper()
	first, second, spare := q.Replicas[0], q.Replicas[1], q.SQLName("_slow")
	q.o.sql(first, "CREATE TABLE "+spare+" (a UInt8) ENGINE = MergeTree ORDER BY a")
	q.o.sql(second, "INSERT INTO "+spare+" VALUES (1)")
	// A DROP with SYNC waits for the queries that use the table.
	go func() {
		_, _ = second.Query(q.o.Context(), "SELECT count() FROM numbers(100000) AS n CROSS JOIN "+spare+" AS s "+
			"WHERE sleepEachRow(0.05) = n.number SETTINGS max_block_size = 1, log_comment = '"+q.Database+"'")
	}()
	running := " WHERE Settings['log_comment'] = '" + q.Database + "'"
	q.o.eventually(func() error {
		if q.o.value(second, "SELECT count() FROM system.processes"+running) == "0" {
			return errors.New("the query has not begun")
		}
		return nil
	})
	q.o.sql(first, "DROP TABLE "+spare+" SYNC SETTINGS distributed_ddl_task_timeout = 0")
	return func() { q.o.sql(second, "KILL QUERY"+running+" ASYNC") }
}

func TestReplicatedReplicaThatLags(t *testing.T) {
	o := onShared(t)
	q := o.busy(replicated)
	q.plan()
	hasty := append(applyPlan, "--timeout", "4s")

	free := q.stall()
	o.fails(1, "behind in the log", hasty...)
	free()
	if stage := o.status().Jobs[0].Stage; stage.Interrupted() {
		t.Fatalf("nothing should have stopped, but the stage is %s", stage)
	}
	// The replica has a backlog in its log now, for which the short time-out is not meant.
	o.ok(prepare...)

	p := o.stopAt("after:fence", hasty...)
	free = q.stall()
	p.ends(6, "behind in the log", "finished rather than undone")
	free()
	q.joins(q.Replicas[1])
	o.ok(applyAll...)
	q.exact()
	q.livesOn("aux", "default")
}

// The server answers each such statement with a time-out, while the replicas go on with it.
func TestReplicatedStatementThatTimesOut(t *testing.T) {
	o := onShared(t)
	q := o.busy(replicated)
	q.plan()
	for _, verb := range []string{"DETACH TABLE " + q.SQLName(""), "EXCHANGE TABLES " + q.SQLName("")} {
		timedOut := false
		impatient := o.spied(func(sql string) string {
			if timedOut || !strings.HasPrefix(sql, verb) {
				return sql
			}
			timedOut = true
			if err := q.Replicas[0].Exec(o.Context(), sql+" SETTINGS distributed_ddl_task_timeout = 0"); err != nil {
				t.Error(err)
			}
			return "SELECT sleep(0.1) FROM numbers(100) SETTINGS max_block_size = 1, max_execution_time = 0.1"
		})
		if got := impatient.run(applyPlan...); got.code > 1 || !strings.Contains(got.stderr, "code 159") {
			t.Fatalf("after a time-out of %s: %s", verb, got)
		}
		q.runs()
	}
	if stage := o.status().Jobs[0].Stage; stage != plan.Moved {
		t.Fatalf("the stage is %s", stage)
	}
	o.ok(applyAll...)
	q.exact()
	q.livesOn("aux", "default")
}

func TestReplicatedReplicaCreatedInThePause(t *testing.T) {
	t.Parallel()
	for _, point := range []string{"after:drain", "after:fence", "after:detach"} {
		t.Run(point, func(t *testing.T) {
			o := onShared(t)
			late := o.cluster.Replicas[1]
			q := o.busy(lab.QueueSpec{Replicated: true, Replicas: o.cluster.Replicas[:1]})
			q.plan()
			p := o.stopAt(point, applyPlan...)
			noError(t, q.CreateDatabaseOn(t.Context(), late))
			q.Replicas = o.cluster.Replicas
			if point == "after:drain" {
				// It reads from a tree that is still open, so the cutover is undone.
				p.ends(3, "ch-2")
				o.ok(rollback...)
				q.plan()
			} else {
				p.ends(0)
				q.joins(late)
			}
			o.ok(applyAll...)
			q.exact()
			q.livesOn("aux", "default")
		})
	}
}

func TestReplicatedReplicaThatLacksTheAuxiliaryKeeperIsRefused(t *testing.T) {
	o := onOwn(t, lab.Options{Replicas: 1})
	onlyDefault, _, _ := strings.Cut(o.cluster.KeeperSections(), "<auxiliary_zookeepers>")
	config := map[string]string{"config.xml": o.cluster.ServerConfig("ch-2", onlyDefault)}
	replicas := []*lab.Replica{o.cluster.Replicas[0], must(o.cluster.StartReplica(t.Context(), "ch-2", config))(t)}
	o = o.only(replicas...)
	q := o.idle(lab.QueueSpec{Replicated: true, Replicas: replicas})
	q.plan()
	o.fails(3, "ch-2 could not create a table on the Keeper aux", append(applyPlan, "--timeout", "5s")...)
	o.sql(replicas[0], "CREATE TABLE "+q.SQLName("_later")+" (a UInt8) ENGINE = Memory")
	q.livesOn("default", "aux")
	q.exact()
}
