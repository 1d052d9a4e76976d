package tests

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/internal/diagnosis/verify"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

// finish runs apply until it succeeds, as an operator would once the fault has passed.
func (o *operator) finish(q *queue) {
	o.Helper()
	o.eventually(func() error {
		if r := o.run(applyAll...); r.code != 0 {
			return fmt.Errorf("%s", r)
		}
		return nil
	})
	q.exact()
	q.livesOn("aux", "default")
}

func TestKeeperCutOff(t *testing.T) {
	t.Parallel()
	type fault struct{ ensemble, point string }
	faults := []fault{{"aux", "after:fence"}, {"default", "after:detach"}, {"aux", "committing"}}
	if allFaults {
		faults = nil
		for _, point := range []string{
			"before:backup", "before:copy", "after:drain", "after:detach", "after:fence", "committing",
			"after:catch-up", "before:drop", "before:delete",
		} {
			faults = append(faults, fault{"default", point}, fault{"aux", point})
		}
	}
	for _, f := range faults {
		t.Run(f.ensemble+" "+f.point, func(t *testing.T) {
			o := onShared(t)
			q := o.busy(lab.QueueSpec{})
			q.plan()
			through, main, aux := o.proxied()
			p := through.stopAt(f.point, append(applyAll, "--timeout", "6s")...)
			map[string]*lab.Proxy{"default": main, "aux": aux}[f.ensemble].SetCut(true)
			r := p.wait()
			// Exit 6 must be said exactly when the cutover could be neither undone nor finished.
			if stopped := o.status().Jobs[0].Stage.Interrupted(); stopped != (r.code == 6) || r.code == 0 {
				t.Fatalf("interrupted: %t, but %s", stopped, r)
			}
			if f.ensemble == "aux" &&
				slices.Contains([]string{"after:drain", "after:detach", "after:fence"}, f.point) && r.code == 6 {
				t.Fatalf("before the commit an undo does not need the target, but %s", r)
			}
			if r.code != 6 {
				q.runs()
			}
			o.finish(q)
		})
	}
}

// quiesce lets the queue commit what it has read. A server that loses Keeper, or
// is killed, between an insert and its commit repeats rows with no help from us.
func (q *queue) quiesce() {
	q.o.Helper()
	noError(q.o.T, q.stopWriter())
	q.feed(0)
}

func (q *queue) resumeWriter() { q.stopWriter = q.StartWriter(150 * time.Millisecond) }

func TestKeeperRestarted(t *testing.T) {
	o := onOwn(t, lab.Options{})
	for _, ensemble := range []string{"default", "aux"} {
		o := newOperator(t, o.cluster)
		q := o.busy(lab.QueueSpec{})
		q.plan()
		p := o.start("before:copy,after:fence,before:delete", applyAll...)
		for _, ingesting := range []string{"default", "", "aux"} {
			p.await()
			if ingesting == ensemble {
				q.quiesce()
			}
			member := o.cluster.Ensemble(ensemble).Members[0]
			member.Kill()
			must(p.stdin.Write([]byte{0}))(t)
			noError(t, member.Start(t.Context()))
			noError(t, o.cluster.Reconnect(o.cluster.Ensemble(ensemble)))
			if ingesting == ensemble {
				q.resumeWriter()
			}
		}
		p.ends(0)
		q.exact()
		q.livesOn("aux", "default")
	}
}

func TestEnsembleLosesItsLeader(t *testing.T) {
	o := onOwn(t, lab.Options{Ensembles: []lab.EnsembleOptions{{Name: "default"}, {Name: "aux", Size: 3}}})
	q := o.busy(lab.QueueSpec{})
	q.plan()
	p := o.start("before:copy,committing", applyAll...)
	for range 2 {
		p.await()
		members := o.cluster.Ensemble("aux").Members
		leader := members[slices.IndexFunc(members, func(m lab.Server) bool {
			mode, _ := lab.KeeperMode(m.Addr(), nil)
			return mode == "leader"
		})]
		leader.Kill()
		must(p.stdin.Write([]byte{0}))(t)
		noError(t, leader.Start(t.Context()))
	}
	t.Log(p.wait())
	o.finish(q)
}

// Every write is lost once or twice over, in each way that leaves its outcome unknown.
func TestKeeperThatLosesRepliesAndSessions(t *testing.T) {
	t.Parallel()
	for name, verdict := range map[string]lab.Verdict{
		"reply lost after the write": {LoseReply: true},
		"request lost":               {HangUp: true},
		"-7 after the write":         {Code: -7, Apply: true},
		"-7 without the write":       {Code: -7},
	} {
		t.Run(name, func(t *testing.T) {
			o := onShared(t)
			q := o.busy(lab.QueueSpec{})
			q.plan()
			through, main, aux := o.proxied()
			var struck atomic.Int64
			for _, proxy := range []*lab.Proxy{main, aux} {
				proxy.LikeKeeper.Store(true)
				proxy.SetRule(firstOfEachKind(verdict, &struck))
			}
			through.ok(applyPlan...)
			q.runs()
			through.ok(rollback...)
			through.ok(applyAll...)
			q.exact()
			q.livesOn("aux", "default")
			if struck.Load() < 15 {
				t.Fatalf("only %d writes were struck", struck.Load())
			}
		})
	}
}

// firstOfEachKind strikes the first write of each shape, told by the nodes that it names.
func firstOfEachKind(verdict lab.Verdict, struck *atomic.Int64) func(lab.Request) lab.Verdict {
	words := []string{
		"/registry", "/metadata", "/processing", "/processed/", "/marks", "cleanup_lock", "received", "draining",
		"committing", "confirmed", "pruning", "deleting",
	}
	seen := make([]atomic.Bool, 1<<len(words))
	return func(r lab.Request) lab.Verdict {
		kind := 0
		for i, word := range words {
			if r.Mentions(word) {
				kind |= 1 << i
			}
		}
		if !r.Writes() || seen[kind].Swap(true) {
			return lab.Verdict{}
		}
		struck.Add(1)
		return verdict
	}
}

func TestKeeperAtItsMemoryLimitIsNotRetried(t *testing.T) {
	o := onShared(t)
	q := o.busy(lab.QueueSpec{})
	q.plan()
	through, _, aux := o.proxied()
	var rejected atomic.Int64
	aux.SetRule(func(r lab.Request) lab.Verdict {
		if r.Writes() && r.Mentions("/processed") {
			rejected.Add(1)
			return lab.Verdict{Code: -10}
		}
		return lab.Verdict{}
	})
	through.fails(1, "memory limit", applyPlan...)
	if rejected.Load() != 1 {
		t.Fatalf("the write was sent %d times", rejected.Load())
	}
	o.finish(q)
}

func TestReplicaKilledDuringCutover(t *testing.T) {
	o := onOwn(t, lab.Options{})
	victim := o.cluster.Replicas[1]
	for _, point := range points([]string{"detach", "fence", "catch-up", "swap"}, []string{"sql:EXCHANGE"},
		"after:drain", "after:fence", "after:catch-up") {
		o := newOperator(t, o.cluster)
		q := o.busy(lab.QueueSpec{})
		q.plan()
		p := o.stopAt(point, applyAll...)
		if point == "after:swap" {
			q.quiesce()
		}
		noError(t, victim.Restart(t.Context()))
		if point == "after:swap" {
			q.resumeWriter()
		}
		t.Log(point, p.wait().code)
		o.finish(q)
		noError(t, q.Drop(t.Context()))
	}
}

func TestReplicaStaysDownDuringCutover(t *testing.T) {
	o := onOwn(t, lab.Options{})
	victim := o.cluster.Replicas[1]
	q := o.busy(lab.QueueSpec{})
	q.plan()
	p := o.stopAt("after:fence", append(applyPlan, "--timeout", "4s")...)
	victim.Kill()
	p.ends(6, "INGESTION IS STOPPED", victim.AddrOf(lab.Native))
	if status := o.status().Jobs[0]; status.Replicas[0].Ingestion != "running" ||
		status.Replicas[1].Ingestion != "unknown" {
		t.Fatalf("the living replica must run: %+v", status)
	}
	o.fails(6, "does not answer", applyPlan...)
	noError(t, victim.Start(t.Context()))
	o.finish(q)
}

// This is the limit of the promise, and docs/recovering.md says so.
func TestKillingAReplicaMidFileRepeatsRowsByItself(t *testing.T) {
	o := onOwn(t, lab.Options{Replicas: 1})
	q := o.queue(lab.QueueSpec{Settings: settings{"processing_threads_num": "1"}, Where: "sleep(1) = 0"})
	noError(t, q.Write(1, 3_000_000))
	o.eventually(func() error {
		if rows, err := q.Rows(t.Context()); err != nil || rows > 0 {
			return err
		}
		return fmt.Errorf("the file has not begun")
	})
	noError(t, q.Replicas[0].Restart(t.Context()))
	o.contains(o.ok("files", "--table", q.Name(), "--state", "processing"), "in/000001.csv")
	if o.cluster.Engine().Before(lab.Engine263) {
		// The claim ends with its Keeper session. But the server has seen it, and remembers the file as taken.
		o.awaitGone(q.Path + "/processing/" + s3queue.NodeName(q.Key(1)))
		o.lags(q, lag.Stalled, lag.StaleCache, q.Key(1))
		if o.cluster.Engine() == lab.Engine248 { // its cache outlives a DETACH
			noError(t, q.Replicas[0].Restart(t.Context()))
		} else {
			noError(t, q.Reload(t.Context()))
		}
	} else {
		release := []string{"plan", "clean", "--table", q.Name(), "--only", "abandoned-claim"}
		o.contains(o.ok(release...), "--older-than 0s")
		o.contains(o.ok(append(release, "--older-than", "0s", "-o", planFile)...), "arrive again")
		o.ok(applyPlan...)
	}
	if tally := must(q.Settle(t.Context(), time.Minute))(t); tally.Lost != 0 || tally.Duplicate == 0 {
		t.Fatalf("the rows inserted before the kill must come twice, and none be lost: %s", tally)
	}
	q.awaitRead()
	if f := q.blames(q.Key(1), verify.Repeated,
		"killed"); int(f.Targets[0].Extra) != q.total("SELECT count() FROM $rows")-3_000_000 {
		t.Errorf("%+v", f)
	}
}

func TestReplicaLeftBehindJoinsLater(t *testing.T) {
	o := onOwn(t, lab.Options{})
	q := o.idle(lab.QueueSpec{Where: lab.Backlog})
	up, down := q.Replicas[0], q.Replicas[1]
	host := o.value(down, "SELECT hostName()")
	down.Kill()
	q.resumeWriter()
	o.fails(3, "--leave-behind", q.planArgs()...)
	o.only(up).fails(3, "--leave-behind "+host, q.planArgs()...)
	o.eventually(func() error { // until its Keeper session has ended
		if r := o.run(q.planArgs("--leave-behind", host)...); r.code != 0 {
			return fmt.Errorf("%s", r)
		}
		return nil
	})

	claim := q.Path + "/processing/42"
	o.put("default", claim, `{"hostname":"`+host+`","processor_id":"x"}`)
	o.fails(3, "may be alive", applyPlan...)
	if !o.exists("default", claim) {
		t.Fatal("a claim was deleted although a replica was left behind")
	}
	noError(t, o.cluster.Ensemble("default").Remove(claim))

	o.stopAt("after:fence", applyPlan...).kill()
	o.fails(5, "Lifting the fence", rollback...)
	if stage := o.status().Jobs[0].Stage; stage != plan.Moved {
		t.Fatalf("behind the fence the only way to run is forward, but the stage is %s", stage)
	}
	o.ok(applyAll...)
	for path := range o.dump("default", q.Path) {
		if strings.Contains(path, "/processing") || strings.Contains(path, "/processed/") {
			t.Errorf("the skeleton holds %s", path)
		}
	}

	noError(t, down.Start(t.Context()))
	rows := "SELECT count() FROM " + q.SQLName("_rows0")
	before := o.value(down, rows)
	q.runs()
	q.runs()
	if after := o.value(down, rows); after != before || !slices.Contains(o.codes("--table", q.Name()), s3queue.Fenced) {
		t.Fatalf("the replica is back and must be fenced, but went from %s to %s rows", before, after)
	}
	o.contains(o.ok(q.planArgs("-o", "join.json")...), "Nothing is copied")
	o.ok("apply", "join.json", "--yes", "--through", "prune")
	o.eventually(func() error {
		if o.value(down, rows) == before {
			return fmt.Errorf("the replica that joined reads nothing")
		}
		return nil
	})
	q.exact()
	q.livesOn("aux", "default")
}

func TestRollbackOnceTheReplicaLeftBehindIsBack(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{Where: lab.Backlog})
	up, down := q.Replicas[0], q.Replicas[1]
	o.sql(down, "DETACH TABLE "+q.SQLName("")+" SYNC")
	q.load()
	o.only(up).ok(q.planArgs("--leave-behind", o.value(down, "SELECT hostName()"))...)
	o.only(up).ok(applyPlan...)
	o.sql(down, "ATTACH TABLE "+q.SQLName(""))
	q.runs()
	o.only(up).fails(3, "Lifting the fence", rollback...)
	o.ok(rollback...)
	q.exact()
	q.livesOn("default", "aux")
}

// withoutServersFiles rewrites a query so that keepermig fares as on another machine, where those are not to be had.
func withoutServersFiles(sql string) string {
	return strings.Replace(sql, "SELECT path FROM system.disks", "SELECT '/nowhere' FROM system.disks", 1)
}

func TestHiddenSecretsWithoutCloning(t *testing.T) {
	o := onOwn(t, lab.Options{Engine: lab.Engine265, HideSecrets: true, Replicas: 1})
	q := o.busy(lab.QueueSpec{})
	remote := o.only(o.spy(q.Replicas[0], func(sql string) string {
		if strings.HasPrefix(sql, "CREATE") && strings.Contains(sql, "HIDDEN") {
			t.Errorf("the mask reached the server: %s", sql)
		}
		return withoutServersFiles(sql)
	}))
	remote.fails(3, "--secrets-from", q.planArgs()...)
	donors := t.TempDir()
	noError(t, lab.WriteFiles(donors, map[string]string{
		"other.sql": strings.Replace(q.DDL("x"), q.Bucket, "another", 1),
		"own.sql":   "\uFEFF-- ours\r\n" + strings.ReplaceAll(q.DDL("x"), " SETTINGS", "\r\nsettings") + ";\r\n",
	}))
	remote.fails(3, "is not this table's", q.planArgs("--secrets-from", donors+"/other.sql")...)
	remote.ok(q.planArgs("--secrets-from", donors+"/own.sql")...)
	remote.fails(3, "--secrets-from", applyPlan...)
	remote.ok(append(applyPlan, "--secrets-from", donors+"/own.sql")...)
	o.ok(rollback...)

	o.ok(applyAll...) // from the table's own .sql file
	q.exact()
	if statement := o.value(q.Replicas[0], "SELECT metadata_path FROM system.tables"+q.where()+
		" AND name = 'events'"); !fileHolds(q.Replicas[0].Dir+"/data/"+statement, lab.SecretKey) {
		t.Fatal("the new table lacks the real secret")
	}
}
