package tests

import (
	"fmt"
	"testing"
	"time"

	"github.com/keepermig/keepermig/tests/lab"
)

// These tests hold the simulator's rules to the real engine. None runs keepermig.

// lone is a queue on one replica that has read ten files.
func (o *operator) lone(spec lab.QueueSpec) (*queue, *lab.Replica) {
	o.Helper()
	spec.Replicas = o.cluster.Replicas[:1]
	return o.idle(spec), spec.Replicas[0]
}

func (q *queue) detach() { q.o.sql(q.Replicas[0], "DETACH TABLE "+q.SQLName("")+" SYNC") }

func (q *queue) attach() { q.o.sql(q.Replicas[0], "ATTACH TABLE "+q.SQLName("")) }

func (q *queue) remove(rels ...string) {
	q.o.Helper()
	for _, rel := range rels {
		noError(q.o.T, q.o.cluster.Ensemble("default").Remove(q.Path+rel))
	}
}

// staysAt demands that no row arrives over several polls.
func (q *queue) staysAt(rows int) {
	q.o.Helper()
	time.Sleep(2 * time.Second)
	if got := must(q.Rows(q.o.Context()))(q.o.T); got != rows {
		q.o.Fatalf("want %d rows, got %d", rows, got)
	}
}

func (q *queue) awaitRows(atLeast int) {
	q.o.Helper()
	q.o.eventually(func() error {
		if rows, err := q.Rows(q.o.Context()); err != nil || rows >= atLeast {
			return err
		}
		return fmt.Errorf("fewer than %d rows have arrived", atLeast)
	})
}

func TestModelFencedTableSkipsFilesUntilItIsAttachedAgain(t *testing.T) {
	o := onShared(t)
	q, _ := o.lone(lab.QueueSpec{})
	q.detach()
	q.remove("/processing", "/persistent_processing")
	q.attach()
	noError(t, q.Write(1, 3))
	q.staysAt(30)
	if o.exists("default", q.Path+"/processing") {
		t.Fatal("ATTACH has lifted the fence")
	}
	o.put("default", q.Path+"/processing", "")
	o.put("default", q.Path+"/persistent_processing", "")
	q.staysAt(30)
	q.detach()
	q.attach()
	q.exact()
}

func TestModelAttachBuildsAMissingTreeAndRefusesHalfOfOne(t *testing.T) {
	o := onShared(t)
	q, replica := o.lone(lab.QueueSpec{})
	q.detach()
	q.remove("/metadata")
	if err := replica.Exec(t.Context(), "ATTACH TABLE "+q.SQLName("")); err == nil {
		t.Fatal("a table has attached on a tree without metadata")
	}
	q.remove("")
	q.attach()
	q.awaitRows(60)
}

func TestModelAttachRegistersAndResolvesThePathAnew(t *testing.T) {
	o := onShared(t)
	q, replica := o.lone(lab.QueueSpec{Settings: settings{"keeper_path": "'/model/{place}'"}})
	q.Path = "/model/" + q.Database + "/" + q.Table
	registry := q.Path + "/registry"
	entries := o.dump("default", registry)[registry]
	q.detach()
	o.put("default", registry, "")
	q.attach()
	if now := o.dump("default", registry)[registry]; entries == "" || len(now) < len(entries) {
		t.Fatalf("the registry was %q and is %q", entries, now)
	}
	renamed := q.SQLName("_renamed")
	o.sql(replica, "DROP VIEW "+q.SQLName("_view0")+" SYNC", "RENAME TABLE "+q.SQLName("")+" TO "+renamed)
	o.sql(replica, "DETACH TABLE "+renamed+" SYNC", "ATTACH TABLE "+renamed)
	if !o.exists("default", q.Path+"_renamed/processing") {
		t.Fatal("the table has not built a tree under its new name")
	}
}

func TestModelLastDropDeletesTheTree(t *testing.T) {
	o := onShared(t)
	for entry, stays := range map[string]bool{"": false, strangerEntry: true} {
		q, replica := o.lone(lab.QueueSpec{})
		q.register(entry)
		o.sql(replica, "DROP TABLE "+q.SQLName("")+" SYNC")
		if o.exists("default", q.Path) != stays {
			t.Errorf("with the other entry %q, the tree stays: %t", entry, !stays)
		}
	}
}

func TestModelPauseEndsAtAnAttachOrARestart(t *testing.T) {
	o := onOwn(t, lab.Options{Replicas: 1})
	q, replica := o.lone(lab.QueueSpec{})
	for i, end := range []func(){
		func() { noError(t, q.Reload(t.Context())) },
		func() { noError(t, replica.Restart(t.Context())) },
	} {
		o.eventually(func() error { return replica.Exec(t.Context(), "SYSTEM PAUSE "+q.SQLName("")) })
		noError(t, q.AwaitIdle(t.Context()))
		noError(t, q.Write(1, 3))
		q.staysAt(30 + 3*i)
		end()
		q.awaitRows(33 + 3*i)
		noError(t, q.AwaitIdle(t.Context()))
	}
}

func TestModelDetachAbandonsAFileOnlyIfItsBatchDeduplicates(t *testing.T) {
	t.Parallel()
	for setting, repeats := range map[string]bool{"1": true, "0": false} {
		t.Run("deduplication_v2 = "+setting, func(t *testing.T) {
			o := onShared(t)
			q := o.queue(lab.QueueSpec{Replicas: o.cluster.Replicas[:1], Where: "sleep(0.5) = 0", Settings: settings{
				"deduplication_v2": setting, "processing_threads_num": "1",
			}})
			noError(t, q.Write(1, 7_000_000))
			q.awaitRows(1)
			noError(t, q.Reload(t.Context()))
			if tally := must(q.Settle(t.Context(), time.Minute))(t); tally.Lost != 0 ||
				(tally.Duplicate > 0) != repeats {
				t.Fatal(tally)
			}
		})
	}
}

func TestModelRetryRepeatsRowsIfTheSettingIsOff(t *testing.T) {
	o := onShared(t)
	q, mend := o.retrying()
	o.sql(q.Replicas[0], "ALTER TABLE "+q.SQLName("")+" MODIFY SETTING deduplication_v2 = 0")
	mend()
	if tally := must(q.Settle(t.Context(), time.Minute))(t); tally.Duplicate == 0 {
		t.Fatal(tally)
	}
}

func TestModelTableWithNoViewEvictsTheOldestUnlessTheLockIsHeld(t *testing.T) {
	o := onShared(t)
	q, replica := o.lone(lab.QueueSpec{Settings: limitedTo(12)})
	o.sql(replica, "DROP VIEW "+q.SQLName("_view0")+" SYNC")
	o.eventually(func() error {
		_, err := o.cluster.Ensemble("default").Conn.Create(q.Path+"/cleanup_lock", nil, 0, lab.OpenACL)
		return err
	})
	q.pad(0, 2)
	oldest := q.trackLongAgo("in/last-created.csv")
	time.Sleep(2 * time.Second)
	if !o.exists("default", oldest) {
		t.Fatal("a node was evicted while the lock was held")
	}
	q.remove("/cleanup_lock")
	o.awaitGone(oldest)
	if left := len(o.dump("default", q.Path+"/processed")) - 1; left != 12 {
		t.Fatalf("%d files are tracked", left)
	}
}

func TestModelViewsStayWithTheNameAtAnExchange(t *testing.T) {
	o := onShared(t)
	q, replica := o.lone(lab.QueueSpec{})
	q.twin("_other", q.Path+"_other")
	o.sql(replica, "EXCHANGE TABLES "+q.SQLName("")+" AND "+q.SQLName("_other"))
	q.awaitRows(60)
}

// Each EXCHANGE gives the views to a table that polls without rest, and takes them from a fenced one.
func TestModelViewsChangeHandsAllAtOnce(t *testing.T) {
	o := onShared(t)
	restless := settings{"polling_min_timeout_ms": "1", "polling_max_timeout_ms": "1", "polling_backoff_ms": "0"}
	q, replica := o.lone(lab.QueueSpec{Views: 8, Settings: restless})
	q.twin("_fenced", q.Path+"_fenced")
	q.remove("_fenced/processing", "_fenced/persistent_processing")
	exchange := "EXCHANGE TABLES " + q.SQLName("") + " AND " + q.SQLName("_fenced")
	for range 5 {
		o.sql(replica, "SYSTEM PAUSE "+q.SQLName(""))
		noError(t, q.AwaitIdle(t.Context()))
		o.sql(replica, exchange, "SYSTEM START "+q.SQLName("_fenced"))
		noError(t, q.Write(2, 3))
		o.sql(replica, exchange)
		q.feed(0)
	}
}

func TestModelTableThatLosesItsViewDiscardsRows(t *testing.T) {
	o := onShared(t)
	q := o.queue(lab.QueueSpec{Replicas: o.cluster.Replicas[:1], Where: lab.Backlog})
	replica := q.Replicas[0]
	o.sql(replica, "SYSTEM PAUSE "+q.SQLName(""))
	noError(t, q.AwaitIdle(t.Context()))
	noError(t, q.Write(100, 5))
	o.sql(replica, "SYSTEM START "+q.SQLName(""))
	q.awaitRows(1)
	o.sql(replica, "DROP VIEW "+q.SQLName("_view0")+" SYNC")
	noError(t, q.AwaitIdle(t.Context()))
	tracked, rows := len(o.dump("default", q.Path+"/processed"))-1, must(q.Rows(t.Context()))(t)
	if rows >= 5*tracked {
		t.Fatalf("%d files are tracked, and %d rows have arrived", tracked, rows)
	}
}
