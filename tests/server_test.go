package tests

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/tests/lab"
)

// This file has what only clickhouse-server itself can show.

// The queue is made ON CLUSTER and fills a ReplicatedMergeTree, and the operator is a user made with SQL.
func TestRealServerMovesAQueueAsPeopleHaveIt(t *testing.T) {
	o := onOwn(t, lab.Options{Engine: lab.Engine258})
	q, first := o.queue(lab.QueueSpec{Where: lab.Backlog}), o.cluster.Replicas[0]
	onCluster := " ON CLUSTER " + lab.ClusterName + " "
	o.everywhere("DROP TABLE "+q.SQLName("_view0")+" SYNC", "DROP TABLE "+q.SQLName("")+" SYNC")
	o.sql(first, q.DDL(q.SQLName("")+onCluster),
		"CREATE TABLE "+q.SQLName("_copy")+onCluster+
			"(file String, row UInt32) ENGINE = ReplicatedMergeTree('/tables/copy', '{replica}') ORDER BY file",
		"CREATE MATERIALIZED VIEW "+q.SQLName("_onward")+onCluster+"TO "+q.SQLName("_copy")+
			" AS SELECT * FROM "+q.SQLName("_rows0"),
		"CREATE USER dba"+onCluster+"IDENTIFIED BY '"+lab.Password+"'")
	for _, grant := range slices.Concat(lab.ReadGrants, lab.MoveGrants) {
		if !strings.Contains(grant, "STREAMING") {
			o.sql(first, "GRANT"+onCluster+strings.Replace(grant, "logs.*", q.Database+".*", 1)+" TO dba")
		}
	}
	q.createView()
	q.load()
	dba := o.as("dba", lab.Native)
	dba.ok(q.planArgs()...)
	dba.ok(applyPlan...)

	noError(t, q.stopWriter())
	q.feed(1)
	second := o.cluster.Replicas[1]
	second.Stop()
	noError(t, second.Start(t.Context()))
	dba.finish(q)
	// Each replica has fetched the parts that the other one wrote.
	want := fmt.Sprint(must(q.Rows(t.Context()))(t))
	for _, r := range o.cluster.Replicas {
		o.sql(r, "SYSTEM SYNC REPLICA "+q.SQLName("_copy"))
		if got := o.value(r, "SELECT count() FROM "+q.SQLName("_copy")); got != want {
			t.Errorf("the replicated target has %s rows, want %s", got, want)
		}
	}
}

func TestRealServerConvertsSeveralQueuesOfOneDatabase(t *testing.T) {
	t.Parallel()
	for kind, spec := range databaseKinds {
		t.Run(kind, func(t *testing.T) {
			o := onRelease(t, lab.Engine258)
			first := o.idle(spec)
			spec.Database, spec.Table = first.Database, "others"
			queues := []*queue{first, o.idle(spec)}
			o.ok("plan", "migrate", "--table", first.Database+".*", "--to", "default", "--mode", "ordered",
				"--max-disorder", "10m", "-o", planFile)
			o.ok(append(applyAll, "--parallel", "2")...)
			for _, q := range queues {
				o.contains(q.ddl(q.Replicas[1]), "mode = 'ordered'")
				q.exact()
			}
		})
	}
}

func TestRealServerThatIsStillLoadingMakesNoOrphan(t *testing.T) {
	o := onOwn(t, lab.Options{
		Engine: lab.Engine255, Replicas: 1, Ensembles: []lab.EnsembleOptions{{Name: "default", Proxied: true}},
	})
	q, r, front := o.idle(lab.QueueSpec{}), o.cluster.Replicas[0], o.cluster.Ensemble("default").Front
	r.Stop()
	// The queue's loading waits for its first answer about the tree.
	loads := make(chan struct{})
	front.SetRule(func(request lab.Request) lab.Verdict {
		if request.Mentions(q.Path) {
			<-loads
		}
		return lab.Verdict{}
	})
	noError(t, r.Start(t.Context()))
	cleaning := o.run(append(q.cleanOrphan(), noOwner)...)
	close(loads)
	o.contains(cleaning.String(), "exit 0", "nothing to do", "still loading")
	q.exact()
}

func TestRealServerIsUpgraded(t *testing.T) {
	t.Parallel()
	for _, upgrade := range []struct{ from, to lab.Engine }{
		{lab.Engine248, lab.Engine267},
		{lab.Engine255, lab.Engine267},
		{lab.Engine258, lab.Engine267},
		{lab.Engine258, lab.Engine2611},
	} {
		t.Run(fmt.Sprint(upgrade.from, "_to_", upgrade.to), func(t *testing.T) {
			o := onOwn(t, lab.Options{Engine: upgrade.from})
			q := o.idle(lab.QueueSpec{})
			for _, r := range o.cluster.Replicas {
				noError(t, o.cluster.Upgrade(t.Context(), r, upgrade.to))
				q.feed(5)
			}
			o = o.with(o.cluster.Env()...) // a release without the native protocol has other DSNs
			q.o = o
			q.load()
			q.plan()
			o.ok(applyAll...)
			q.exact()
			q.livesOn("aux", "default")
		})
	}
}

// The plan is made on the old release, and each end of it comes with the two releases side by side.
func TestRealServerIsUpgradedWhileAPlanIsUnpruned(t *testing.T) {
	o := onOwn(t, lab.Options{Engine: lab.Engine258})
	q := o.idle(lab.QueueSpec{})
	q.plan()
	o.ok(applyPlan...)
	q.feed(3)
	noError(t, o.cluster.Upgrade(t.Context(), o.cluster.Replicas[0], lab.Engine267))
	q.load()
	o.ok(rollback...)
	q.runs()
	o.ok(applyAll...)
	q.exact()
}

func TestRealServerPathWithAnUnexpandedMacroIsMadePlainForAnUpgrade(t *testing.T) {
	const literal = "/q/{shard}/{table}"
	o := onOwn(t, lab.Options{Engine: lab.Engine255, Replicas: 1})
	q := o.idle(ofJSON(lab.QueueSpec{Settings: settings{"keeper_path": "'" + literal + "'"}}, o.cluster.S3))
	q.isInferredAt(literal)
	o.ok(q.edited("row UInt32", "row UInt32, note String")...)
	o.ok(applyAll...)
	o.contains(q.ddl(q.Replicas[0]), "`note` String", "'"+literal+"'")

	o.fails(2, "would not expand it", q.planArgs("--to-path", "/new/{shard}", "-o", "plain.json")...)
	q.plan("--to-path", q.Path, "-o", "plain.json")
	o.ok("apply", "plain.json", "--yes", "--through", "prune")
	noError(t, o.cluster.Upgrade(t.Context(), o.cluster.Replicas[0], lab.Engine267))
	q.exact()
}

// ClickHouse 25.8 takes 'aux:/q' for a relative path on the default Keeper. After an upgrade the table would bind to
// the auxiliary Keeper, find no tree there, and read the bucket again.
func TestRealServerPathThatNamesAKeeperInVainIsMadePlainForAnUpgrade(t *testing.T) {
	o := onOwn(t, lab.Options{Engine: lab.Engine258, Replicas: 1})
	q := o.idle(ofJSON(lab.QueueSpec{Settings: settings{"keeper_path": "'aux:/q'"}}, o.cluster.S3))
	q.isInferredAt("/clickhouse/s3queue/aux:/q")
	o.ok(q.edited("row UInt32", "row UInt32, note String")...)
	o.ok(applyAll...)
	o.contains(q.ddl(q.Replicas[0]), "`note` String", "'aux:/q'")

	q.plan("--to-path", q.Path, "-o", "plain.json")
	o.ok("apply", "plain.json", "--yes", "--through", "prune")
	noError(t, o.cluster.Upgrade(t.Context(), o.cluster.Replicas[0], lab.Engine267))
	q.exact()
}

func TestRealServerReplicatedIsRefusedUntilEveryReplicaIsUpgraded(t *testing.T) {
	o := onOwn(t, lab.Options{Engine: lab.Engine258})
	q := o.idle(replicated)
	q.plan()
	noError(t, o.cluster.Upgrade(t.Context(), o.cluster.Replicas[0], lab.Engine267))
	q.feed(3)
	before := q.snapshot()
	o.fails(3, "Finish the upgrade first", applyPlan...)
	o.fails(3, "Finish the upgrade first", q.planArgs("-o", "another.json")...)
	o.same(before, q.snapshot())

	noError(t, o.cluster.Upgrade(t.Context(), o.cluster.Replicas[1], lab.Engine267))
	q.load()
	o.ok(q.planArgs("-o", "upgraded.json")...)
	o.ok("apply", "upgraded.json", "--yes", "--through", "prune")
	q.exact()
	q.livesOn("aux", "default")
}
