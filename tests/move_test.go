package tests

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

var ordered = settings{"mode": "'ordered'", "buckets": "4"}

func partitionKey(n int) string { return fmt.Sprintf("in/date=2026-01-0%d/%06d.csv", n%3+1, n) }

// scenarios are the shapes of queue that must move with no row lost or repeated.
var scenarios = []struct {
	name    string
	spec    lab.QueueSpec
	on265   bool
	partIDs bool
}{
	{name: "unordered", on265: true},
	{name: "hash ring", spec: lab.QueueSpec{Settings: settings{"enable_hash_ring_filtering": "1"}}, on265: true},
	{name: "delete after processing", spec: lab.QueueSpec{Settings: settings{"after_processing": "'delete'"}}},
	{name: "ordered with 4 buckets", spec: lab.QueueSpec{Settings: ordered}, on265: true},
	{name: "hive partitions", partIDs: true, on265: true, spec: lab.QueueSpec{
		Key: partitionKey, Settings: settings{"mode": "'ordered'", "buckets": "4", "use_hive_partitioning": "1"},
	}},
	{name: "regex partitions", partIDs: true, spec: lab.QueueSpec{
		Key: func(n int) string { return fmt.Sprintf("in/%d_%06d.csv", n%3+1, n) },
		Settings: settings{
			"mode": "'ordered'", "buckets": "4", "partitioning_mode": "'regex'",
			"partition_regex": `'(?P<host>[0-9]+)_.*'`, "partition_component": "'host'",
		},
	}},
	{name: "several views", spec: lab.QueueSpec{Views: 3}},
	{name: "one UUID on all replicas", spec: lab.QueueSpec{UUID: uuid.NewString()}},
	{name: "awkward names", on265: true, spec: lab.QueueSpec{Database: "d's {a:b}", Table: "<b>`e.v\\e\"nts?"}},
}

func TestMigration(t *testing.T) {
	t.Parallel()
	for _, s := range scenarios {
		for _, engine := range []lab.Engine{lab.DefaultEngine(), lab.Engine265} {
			if engine == lab.Engine265 && !s.on265 {
				continue
			}
			t.Run(s.name+" on "+string(engine), func(t *testing.T) {
				t.Parallel()
				o := newOperator(t, sharedCluster(t, engine))
				q := o.busy(s.spec)
				before := q.ddl(q.Replicas[0])
				q.plan()
				o.contains(o.ok(applyPlan...), "Ingestion was stopped for", "--through prune")
				q.runs()
				o.ok(applyAll...)
				q.exact()
				q.livesOn("aux", "default")
				if after := q.ddl(q.Replicas[0]); !sameButPath(before, after) {
					t.Errorf("the table changed in more than its path:\n%s\n%s", before, after)
				}
				if s.partIDs && !hasPartitions(o.dump("aux", q.Path)) {
					t.Error("the scenario made no partition watermarks")
				}
				o.everywhere("DROP TABLE " + q.SQLName("") + " SYNC")
				if o.exists("aux", q.Path) {
					t.Error("dropping the queue left its tree")
				}
			})
		}
	}
}

func hasPartitions(nodes map[string]string) bool {
	for path := range nodes {
		if strings.Contains(path, "/buckets/") && strings.Contains(path, "/processed/") {
			return true
		}
	}
	return false
}

// sameButPath compares without keepermig's own lexer. A clone lists the changed setting first.
func sameButPath(before, after string) bool {
	parts := func(ddl string) map[string]bool {
		head, list, _ := strings.Cut(ddl, " SETTINGS ")
		set := map[string]bool{head: true}
		for setting := range strings.SplitSeq(list, ", ") {
			if !strings.Contains(setting, "keeper_path") {
				set[setting] = true
			}
		}
		return set
	}
	return fmt.Sprint(parts(before)) == fmt.Sprint(parts(after))
}

// A light test passes with a wrong migration, so the oracle must be seen to fail one.
func TestOracleCatchesNaiveCutover(t *testing.T) {
	o := onShared(t)
	q := o.busy(lab.QueueSpec{})
	copied := o.dump("default", q.Path)
	q.runs()
	q.runs()
	for path, data := range copied {
		if s3queue.RoleOf(s3queue.Unordered, strings.TrimPrefix(path, q.Path+"/")) != s3queue.RoleClaim &&
			!strings.HasSuffix(path, "registry") {
			o.put("aux", path, data)
		}
	}
	q.Settings = settings{"keeper_path": "'aux:" + q.Path + "'"}
	o.everywhere(q.DDL(q.SQLName("_new")), "EXCHANGE TABLES "+q.SQLName("")+" AND "+q.SQLName("_new"))
	noError(t, q.stopWriter())
	if tally := must(q.Judge(t.Context()))(t); tally.Duplicate == 0 {
		t.Fatalf("copying a running queue must repeat rows, but the oracle counts %s", tally)
	}
}

func TestOracleCatchesLostRows(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	o.everywhere("ALTER TABLE " + q.SQLName("_rows0") + " DELETE WHERE row = 1 SETTINGS mutations_sync = 1")
	if tally := must(q.Count(t.Context()))(t); tally != (lab.Tally{Expected: 30, Lost: 10}) {
		t.Fatal(tally)
	}
}

func TestOracleCatchesAStalledReplica(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{Patience: 3 * time.Second})
	o.sql(q.Replicas[1], "SYSTEM PAUSE "+q.SQLName(""))
	if tally := must(q.Judge(t.Context()))(t); tally.Exact() || tally.Stalled != 1 || tally.Lost != 0 {
		t.Fatalf("one replica reads for both, and the oracle counts %s", tally)
	}
}

func TestCutoverInTheMiddleOfAFile(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		engine   lab.Engine
		settings settings
	}{
		"one thread":         {lab.DefaultEngine(), settings{"processing_threads_num": "1"}},
		"parallel inserts":   {lab.DefaultEngine(), settings{"processing_threads_num": "4", "parallel_inserts": "1"}},
		"one thread on 26.5": {lab.Engine265, settings{"processing_threads_num": "1"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const rows = 3_000_000
			o := newOperator(t, sharedCluster(t, c.engine))
			q := o.queue(lab.QueueSpec{Settings: c.settings, Where: "sleep(0.7) = 0"})
			q.plan()
			// The files arrive when only the drain is left to do, however slow the machine is.
			p := o.stopAt("before:drain", applyAll...)
			noError(t, q.Write(2, rows))
			q.stopWriter = q.StartWriter(500e6)
			o.eventually(func() error {
				if arrived, err := q.Rows(t.Context()); err != nil || arrived > 1000 {
					return err
				}
				return fmt.Errorf("no large file has begun")
			})
			if arrived := must(q.Rows(t.Context()))(t); arrived >= 2*rows {
				t.Fatalf("%d rows have arrived, so no file is half read", arrived)
			}
			p.ends(0)
			q.exact()
			q.livesOn("aux", "default")
		})
	}
}

func TestFailedAndRetriableFilesMove(t *testing.T) {
	o := onShared(t)
	q := o.queue(lab.QueueSpec{
		Settings: stoppableInARetry(settings{
			"loading_retries": "0", "max_processed_files_before_commit": "1", "processing_threads_num": "1",
		}), Where: lab.Backlog,
	})
	q.fail("in/bad.csv")
	// A counter for a file that is not there stays as it is, so the copy can be compared.
	marker := q.Path + "/failed/" + s3queue.NodeName("in/flaky.csv") + ".retriable"
	payload := `{"file_path":"in/flaky.csv","last_exception":"x","last_processed_timestamp":1,"processor_id":"",` +
		`"retries":2,"from_the_future":[1]}`
	o.put("default", marker, payload)
	failure := o.dump("default", q.Path+"/failed")
	q.load()
	q.plan()
	o.ok(applyAll...)
	o.same(failure, o.dump("aux", q.Path+"/failed"))
	// Mended, the file would show in the count if its failure had been forgotten.
	noError(t, q.Store.Put(q.Bucket, "in/bad.csv", []byte("in/bad.csv,0\n")))
	q.exact()
}

// fail uploads a file that cannot be parsed, and waits until the queue has given it up.
func (q *queue) fail(key string) {
	q.o.Helper()
	noError(q.o.T, q.Store.Put(q.Bucket, key, []byte("x,not a number\n")))
	q.o.eventually(func() error {
		if !q.o.exists("default", q.Path+"/failed/"+s3queue.NodeName(key)) {
			return fmt.Errorf("%s has not failed", key)
		}
		return nil
	})
}

func TestAllQueuesInOnePlanAndBackAgain(t *testing.T) {
	o := onOwn(t, lab.Options{
		SharedHostName: true, Ensembles: []lab.EnsembleOptions{{Name: "default"}, {Name: "aux"}, {Name: "zookeeper"}},
	})
	queues := []*queue{o.busy(lab.QueueSpec{}), o.busy(lab.QueueSpec{Settings: ordered})}
	from := "default"
	for _, to := range []string{"aux", "zookeeper", "default"} {
		o.contains(o.ok("plan", "migrate", "--all", "--to", to, "-o", to+".json", "--full"), "[2/2]")
		log := o.start("", "apply", "--through", "prune", to+".json", "--yes").ends(0).stderr
		if first, second := strings.Index(log, ": confirm"), strings.LastIndex(log, ": drain"); first > second {
			t.Errorf("the cutovers overlapped:\n%s", log)
		}
		for _, q := range queues {
			q.runs()
			q.livesOn(to, from)
		}
		from = to
	}
	for _, q := range queues {
		q.exact()
	}
	o.contains(o.ok("plan", "migrate", "--all", "--to", "default"), "nothing to do")
}

func TestPathsOfEveryKind(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		settings settings
		flags    []string
		want     string
	}{
		"default": {settings{"keeper_path": ""}, nil, "keeper_path = 'aux:/clickhouse/s3queue/"},
		"relative": {
			settings{"keeper_path": "'rel/{shard}/a'"}, nil, "keeper_path = 'aux:/clickhouse/s3queue/rel/{shard}/a'",
		},
		"macro": {settings{"keeper_path": "'/macro/{shard}/b'"}, nil, "keeper_path = 'aux:/macro/{shard}/b'"},
		"macro by host": {
			settings{"keeper_path": "'/macro/{replica}/c'"}, nil, "keeper_path = 'aux:/macro/{replica}/c'",
		},
		"uuid macro": {settings{"keeper_path": "'/macro/{uuid}/d'"}, nil, "/d'"},
		"second spelling": {
			settings{"keeper_path": "", "s3queue_keeper_path": "'/spelled/e'"}, nil,
			"s3queue_keeper_path = 'aux:/spelled/e'",
		},
		"to another path": {
			settings{"keeper_path": "'/old/f'"}, []string{"--to-path", "/new/{shard}/f"},
			"keeper_path = 'aux:/new/{shard}/f'",
		},
		"on the same side": {
			settings{"keeper_path": "'/old/g'"}, []string{"--to", "default", "--to-path", "/new/g"},
			"keeper_path = '/new/g'",
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := onShared(t)
			spec := lab.QueueSpec{
				Settings: c.settings, Replicas: o.cluster.Replicas[:1],
				Columns: "file String COMMENT 'it''s, (odd)' CODEC(ZSTD(3)), row UInt32 DEFAULT 7",
			}
			if name == "uuid macro" {
				spec.UUID = uuid.NewString()
			}
			q := o.idle(spec)
			old, before := q.resolved(q.Replicas[0]), q.ddl(q.Replicas[0])
			q.plan(c.flags...)
			q.isInferredAt(old)
			o.ok(applyAll...)
			after := q.ddl(q.Replicas[0])
			o.contains(after, c.want)
			gone := "/registry"
			if o.lacksAuxiliary() { // a prune keeps a fenced skeleton there
				gone = "/processing"
			}
			if !sameButPath(before, after) || o.exists("default", old+gone) {
				t.Errorf("the table changed in more than its path, or %s is left:\n%s\n%s", old, before, after)
			}
			if now := q.resolved(q.Replicas[0]); c.flags == nil && now != "aux:"+old {
				t.Errorf("the path was %s and is %s", old, now)
			}
			q.exact()
		})
	}
}

// isInferredAt demands that keepermig works out the queue's path by itself while the table of settings fails.
func (q *queue) isInferredAt(path string) {
	q.o.Helper()
	failing := q.o.spy(q.Replicas[0], func(sql string) string {
		return strings.Replace(sql, "system.s3_queue_settings WHERE",
			"system.s3_queue_settings WHERE NOT throwIf(1, 'as during a DROP', toInt32(49)) AND", 1)
	})
	failing.DSN += "?allow_custom_error_code_in_throwif=1"
	if inferred := q.o.only(failing).inspect("--table", q.Name()).Queues[0].Path; inferred != path {
		q.o.Errorf("the server resolves %s, and keepermig %s", path, inferred)
	}
}

// Servers evict from both trees, and a copy that passes its limit evicts live nodes.
func TestQueueAtItsLimitMoves(t *testing.T) {
	o := onShared(t)
	q := o.busy(lab.QueueSpec{Settings: settings{
		"after_processing": "'delete'", "tracked_files_limit": "15", "cleanup_interval_min_ms": "300",
		"cleanup_interval_max_ms": "400",
	}})
	q.plan()
	o.ok(prepare...)
	q.runs()
	p := o.stopAt("committing", applyAll...)
	o.same(o.dump("default", q.Path+"/processed"), o.dump("aux", q.Path+"/processed"))
	p.ends(0)
	q.exact()
}
