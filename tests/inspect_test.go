package tests

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

func fileHolds(path, text string) bool {
	data, _ := os.ReadFile(path)
	return strings.Contains(string(data), text)
}

func (o *operator) inspect(args ...string) s3queue.Survey {
	o.Helper()
	return decoded[s3queue.Survey](o, append([]string{"inspect"}, args...)...)
}

func (o *operator) codes(args ...string) (codes []s3queue.Code) {
	o.Helper()
	for _, q := range o.inspect(args...).Queues {
		for _, f := range q.Findings {
			codes = append(codes, f.Code)
			if f.Message == "" || f.Remedy.Text == "" || f.Severity == "" {
				o.Errorf("the finding is incomplete: %+v", f)
			}
		}
	}
	return codes
}

func filePayload(key string) string {
	quoted, _ := json.Marshal(key)
	// Servers up to 25.8 demand processing_id, and later ones processor_id.
	return fmt.Sprintf(`{"file_path":%s,"last_exception":"","last_processed_timestamp":1700000000,`+
		`"processing_id":"","processor_id":"","retries":0}`, quoted)
}

func (q *queue) track(dir, key, suffix string) {
	q.o.Helper()
	q.o.put("default", q.Path+"/"+dir+"/"+s3queue.NodeName(key)+suffix, filePayload(key))
}

// ownEntry is a registry entry of the first replica, for a table of that UUID.
func (q *queue) ownEntry(uuid string) string {
	return q.o.value(q.Replicas[0],
		"SELECT concat('1\\n', hostName(), '\\n"+uuid+"\\n', toString(serverUUID()), '\\n')")
}

// orphan drops the queue as a server does that fails to remove the tree.
func (q *queue) orphan() {
	q.o.Helper()
	nodes := q.o.dump("default", q.Path)
	q.o.everywhere("DROP TABLE " + q.SQLName("") + " SYNC")
	for _, r := range q.Replicas {
		// The embedded 26.3 and 26.5 never finish a DROP, so there the entry is given to a table that is really gone.
		if dropped := q.o.value(r, "SELECT toString(any(uuid)) FROM system.dropped_tables"+q.where()+
			" AND engine LIKE '%Queue'"); dropped != uuid.Nil.String() {
			nodes[q.Path+"/registry"] = strings.ReplaceAll(nodes[q.Path+"/registry"], dropped, uuid.NewString())
		}
	}
	for path, data := range nodes {
		q.o.put("default", path, data)
	}
}

const ghostUUID = "00000000-1111-2222-3333-444444444444"

// findingCase starts from a healthy queue that looks like the finding but must not raise it.
type findingCase struct {
	spec             lab.QueueSpec
	lookAlike, cause func(q *queue)
	flags            []string
}

var findingCases = map[s3queue.Code]findingCase{
	s3queue.StaleUnordered: {
		spec: lab.QueueSpec{Key: func(n int) string { return fmt.Sprintf("in/%d_%06d.csv", n%3+1, n) },
			Settings: settings{
				"mode": "'ordered'", "processing_threads_num": "1", "partitioning_mode": "'regex'",
				"partition_regex": `'(?P<host>[0-9]+)_.*'`, "partition_component": "'host'",
			}},
		cause: func(q *queue) { q.track("processed", "in/old.csv", "") },
	},
	s3queue.OrphanTree: {
		flags:     []string{"--older-than", "0s"},
		lookAlike: func(q *queue) { q.o.everywhere("DETACH TABLE " + q.SQLName("") + " PERMANENTLY SYNC") },
		cause:     func(q *queue) { q.o.everywhere("ATTACH TABLE " + q.SQLName("")); q.orphan() },
	},
	s3queue.UnknownOwner: {lookAlike: (*queue).orphan, cause: func(q *queue) { q.register(strangerEntry) }},
	s3queue.StaleRetryMarker: {
		lookAlike: func(q *queue) { q.track("failed", "in/pending.csv", ".retriable") },
		cause:     func(q *queue) { q.track("failed", "in/000001.csv", ".retriable") },
	},
	s3queue.GhostRegistration: {
		lookAlike: func(q *queue) {
			q.register(strangerEntry)
			q.register("1\nkeepermig\n" + ghostUUID + "\n00000000-0000-0000-0000-000000000000\n")
			q.o.sql(q.Replicas[1], "DETACH TABLE "+q.SQLName("")+" SYNC")
		},
		cause: func(q *queue) { q.register(q.ownEntry(ghostUUID)) },
	},
	s3queue.FailedFiles: {
		spec:      lab.QueueSpec{Settings: stoppableInARetry(settings{"loading_retries": "0"})},
		lookAlike: func(q *queue) { q.track("failed", "in/pending.csv", ".retriable") },
		cause:     func(q *queue) { q.fail("in/bad.csv") },
	},
	s3queue.NearLimit: {spec: lab.QueueSpec{Settings: settings{"tracked_files_limit": "15"}}, cause: func(q *queue) {
		q.feed(3)
	}},
	s3queue.ReingestRisk: {spec: lab.QueueSpec{Settings: settings{"tracked_files_limit": "11"}}, cause: func(q *queue) {
		q.feed(1)
	}},
	s3queue.Oversized: {cause: func(q *queue) {
		q.o.everywhere("ALTER TABLE " + q.SQLName("") + " MODIFY SETTING tracked_files_limit = 10000000")
	}},
	s3queue.MetadataMismatch: {
		lookAlike: func(q *queue) {
			q.o.everywhere("ALTER TABLE " + q.SQLName("") + " MODIFY SETTING tracked_files_limit = 200000")
		},
		cause: func(q *queue) {
			q.o.sql(q.Replicas[0], "ALTER TABLE "+q.SQLName("")+" MODIFY SETTING tracked_files_limit = 300000")
		},
	},
	s3queue.SharedPath: {cause: func(q *queue) { q.twin("_twin", q.Path) }},
	s3queue.NestedPath: {lookAlike: func(q *queue) { q.twin("_beside", q.Path+"_beside") }, cause: func(q *queue) {
		q.twin("_inner", q.Path+"/deep/inner")
	}},
	s3queue.UnsafeOrdered: {
		spec:  lab.QueueSpec{Settings: settings{"mode": "'ordered'", "processing_threads_num": "1"}},
		cause: func(q *queue) { noError(q.o.T, q.CreateOn(q.o.Context(), q.o.cluster.Replicas[1])) },
	},
	s3queue.Fenced: {cause: func(q *queue) {
		noError(q.o.T, q.o.cluster.Ensemble("default").Remove(q.Path+"/processing"))
	}},
	s3queue.MalformedPayload: {cause: func(q *queue) { q.o.put("default", q.Path+"/processed/123", "\x00{not json") }},
	s3queue.MissingTree: {cause: func(q *queue) {
		noError(q.o.T, q.o.cluster.Ensemble("default").Remove(q.Path+"/metadata"))
	}},
	s3queue.Paused:        {cause: (*queue).pause},
	s3queue.UnseenTree:    {cause: func(q *queue) { q.o.put("default", q.Path+"/keepermig", `{"version":99}`) }},
	s3queue.InMaintenance: {cause: func(q *queue) { q.plan(); q.o.ok(prepare...) }},
	s3queue.AbandonedClaim: {
		flags: []string{"--older-than", "0s"},
		cause: func(q *queue) {
			q.o.put("default", q.Path+"/processing/42", `{"hostname":"ch-9","processor_id":"x"}`)
			if codes := q.o.codes("--path", q.Path); len(codes) > 0 {
				q.o.Errorf("a fresh claim is not abandoned: %v", codes)
			}
		},
	},
	s3queue.PassedUnread: {
		spec: lab.QueueSpec{Settings: settings{"mode": "'ordered'", "processing_threads_num": "1"}},
		lookAlike: func(q *queue) {
			q.track("failed", q.Key(10), ".retriable")
			q.track("failed", q.Key(99), ".retriable")
		},
		cause: func(q *queue) {
			noError(q.o.T, q.Put(q.Key(0), 3))
			// A repair takes only a file that was tried after the view was made.
			soon := strconv.FormatInt(time.Now().Unix()+1, 10)
			q.o.put("default", q.Path+"/failed/"+s3queue.NodeName(q.Key(0))+".retriable",
				strings.Replace(filePayload(q.Key(0)), "1700000000", soon, 1))
		},
	},
	s3queue.MissingMetadata: {lookAlike: (*queue).orphan, cause: func(q *queue) { q.remove("/metadata") }},
	s3queue.MisroutedAux: {
		lookAlike: func(q *queue) { q.twin("_routed", "aux:"+q.Path) },
		// Where a server before 26.2 puts 'aux:/x'.
		cause: func(q *queue) { q.twin("_misrouted", q.Path+"/aux:/x") },
	},
}

func TestFindings(t *testing.T) {
	t.Parallel()
	for _, code := range s3queue.Codes() {
		// The first takes lag. The others have TestQueueWithNoPathIsRestoredOntoItsOldTree and
		// TestServerWithStreamingOff.
		if code == s3queue.LateKeys || code == s3queue.LeftProgress || code == s3queue.NotReading {
			continue
		}
		t.Run(string(code), func(t *testing.T) {
			o := onShared(t)
			c, covered := findingCases[code]
			if !covered {
				c, covered = accidentCases[code]
			}
			if !covered {
				t.Fatal("no test produces this finding")
			}
			if c.spec.Settings["processing_threads_num"] == "1" {
				c.spec.Replicas = o.cluster.Replicas[:1]
			}
			q := o.idle(c.spec)
			args := append([]string{"--path", q.Path}, c.flags...)
			if c.lookAlike != nil {
				c.lookAlike(q)
			}
			if codes := o.codes(args...); slices.Contains(codes, code) {
				t.Fatalf("the healthy look-alike raises %v", codes)
			}
			c.cause(q)
			var findings []s3queue.Finding
			for _, tree := range o.inspect(args...).Queues {
				findings = append(findings, tree.Findings...)
			}
			at := slices.IndexFunc(findings, func(f s3queue.Finding) bool { return f.Code == code })
			if at < 0 {
				t.Fatalf("got %v", findings)
			}
			o.fitsTerminal(80, append([]string{"inspect"}, args...)...)
			if !strings.HasPrefix(findings[at].Remedy.Text, "once the plan is pruned") {
				o.follow(findings[at].Remedy.Text)
			}
		})
	}
}

func TestInspectCountsAndOrders(t *testing.T) {
	o := onShared(t)
	light, heavy := o.idle(lab.QueueSpec{Settings: settings{"tracked_file_ttl_sec": "3600"}}),
		o.idle(lab.QueueSpec{Settings: settings{"loading_retries": "0"}})
	heavy.feed(15)
	heavy.fail("in/bad.csv")
	// Without a view the tables do not poll, so no ephemeral node comes and goes.
	o.everywhere("DROP TABLE " + heavy.SQLName("_view0"))
	noError(t, heavy.Reload(t.Context()))
	var got []s3queue.Queue
	o.eventually(func() error {
		got = o.inspect("--table", light.Name(), "--table", heavy.Name()).Queues
		nodes, bytes := o.dump("default", heavy.Path), 0
		for _, data := range nodes {
			bytes += len(data)
		}
		if q := got[0]; q.Path != heavy.Path || q.Znodes != int64(len(nodes)) || q.Bytes != int64(bytes) {
			return fmt.Errorf("want %d znodes and %d bytes first, got %+v", len(nodes), bytes, q)
		}
		return nil
	})
	if q := got[0]; len(got) != 2 || q.Keeper != "default" || q.Mode != "unordered" || q.Processed != 25 ||
		q.Failed != 1 || q.Processing != 0 ||
		q.Limit != 100000 || len(q.Tables) != 2 || q.Estimated || q.Oldest.Key > "in/000010.csv" ||
		q.Newest.Key <= "in/000010.csv" {
		t.Fatalf("%+v", got)
	}
	o.contains(got[1].Findings[0].Message, "forgotten after 1h", "the first at")
	o.contains(got[0].Findings[0].Message, "1 like in/bad.csv", "DB::Exception")
	o.ok("inspect", "--table", heavy.Name(), "--fail-on", "error")
	o.fails(4, "failed-files", "inspect", "--table", heavy.Name(), "--fail-on", "Warning")
}

func TestNothingIsAnOrphanWithoutProof(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	q.orphan()
	args := []string{"--path", q.Path, "--older-than", "0s"}
	expect := func(who *operator, code s3queue.Code, args ...string) {
		t.Helper()
		if codes := who.codes(args...); strings.Trim(fmt.Sprint(codes), "[]") != string(code) {
			t.Fatalf("want %q, got %v", code, codes)
		}
	}
	expect(o, s3queue.OrphanTree, args...)
	expect(o, "", "--path", q.Path)
	expect(o.only(), "", args...)
	o.contains(o.only().ok("inspect", "--path", q.Path), "cannot tell the owners")
	for from, to := range map[string]string{
		"CHECK GRANT SHOW TABLES ON *.*": "SELECT 0", "!= 'OK'": "= 'OK'", "system.dropped_tables": "system.forbidden",
	} {
		blind := o.spy(q.Replicas[1], func(sql string) string { return strings.Replace(sql, from, to, 1) })
		expect(o.only(q.Replicas[0], blind), s3queue.UnknownOwner, args...)
	}

	q.register(strangerEntry)
	o.contains(o.ok(append([]string{"plan", "clean"}, args...)...), "--forget-host ch-3", "nothing to do")
	o.contains(o.ok(append([]string{"plan", "clean", "--forget-host", "ch-3"}, args...)...), "Remove orphan-tree")

	noError(t, o.cluster.Ensemble("default").Remove(q.Path+"/registry"))
	for path, data := range o.dump("default", q.Path) {
		o.put("default", "/unregistered"+path, data)
	}
	expect(o, s3queue.UnknownOwner, "--path", "/unregistered", "--older-than", "0s")
}

func TestSearchDoesNotEnterReplicatedTables(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{Settings: settings{"keeper_path": "'/mixed/a/b/queue'"}})
	o.sql(q.Replicas[0], "CREATE TABLE "+q.SQLName("_replicated")+
		" (a UInt8) ENGINE = ReplicatedMergeTree('/mixed/a/table', 'r1') ORDER BY a")
	through, main, _ := o.only().proxied()
	main.SetRule(func(r lab.Request) lab.Verdict {
		if r.Mentions("/table/replicas/") || r.Mentions("/table/blocks") {
			t.Error("the search entered a replicated table")
		}
		return lab.Verdict{}
	})
	if found := through.inspect("--path", "/mixed").Queues; len(found) != 1 || found[0].Path != "/mixed/a/b/queue" ||
		found[0].Processed != 10 {
		t.Fatalf("%+v", found)
	}
}
