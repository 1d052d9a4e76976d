package tests

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/diagnosis/verify"
	"github.com/keepermig/keepermig/tests/lab"
)

func TestVerifyChoosesFiles(t *testing.T) {
	o := onShared(t)
	q := o.queue(lab.QueueSpec{})
	o.contains(o.ok("verify", "--table", q.Name()), "0 files checked")
	noError(t, o.cluster.S3.PutAt(q.Bucket, "in/old.csv", []byte("old,1\n"), time.Now().AddDate(0, 0, -9)))
	noError(t, q.Write(3, 3))
	q.awaitRead()
	checks := func(want int64, flags ...string) {
		t.Helper()
		if got := q.verifies(states{}, flags...).Checked; got != want {
			t.Errorf("%v checks %d files, want %d", flags, got, want)
		}
	}
	checks(4) // the old one was read today
	checks(1, "--until", "2d")
	checks(3, "--match", "0*.csv")
	o.write("keys.txt",
		"\uFEFF in/old.csv \r\n\r\ns3://"+q.Bucket+"/"+q.Key(1)+"\r\n"+q.Bucket+"/"+q.Key(2)+"\r\nin/old.csv")
	checks(3, "--keys-from", "keys.txt")
	checks(2, "--keys-from", "keys.txt", "--match", "0*")
	o.fails(4, "nothing is proved", "verify", "--table", q.Name(), "--since", "8d", "--until", "7d")
	o.fails(2, "no file of", q.planOf("repair", "--match", "none")...)
	o.write("keys.txt", "in/never.csv\n")
	q.blames("in/never.csv", verify.Unknown, "no such object", "--keys-from", "keys.txt")

	noError(t, q.Store.Delete(q.Bucket, q.Key(3)))
	q.blames(q.Key(3), verify.Unknown, "the object is gone")
	o.contains(o.fails(4, "", "verify", "--table", q.Name(), "--format", "markdown").stdout,
		"| in/000003.csv | unknown |")
	o.contains(o.fails(4, "", "verify", "--table", q.Name(), "--format", "prometheus").stdout,
		`state="unknown",table="`+q.Name()+`"} 1`, "keepermig_verify_missing_rows{")
}

func TestVerifyNeedsYesAboveItsLimitAndReadsNothingWithout(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	q.run("DETACH TABLE $view SYNC")
	noError(t, q.AwaitIdle(t.Context()))
	o.cluster.S3.InterceptBucket(q.Bucket, func(w http.ResponseWriter, r *http.Request) bool {
		if !r.URL.Query().Has("list-type") {
			if r.Method != http.MethodHead {
				t.Errorf("%s was read", r.URL)
			}
			return false
		}
		fmt.Fprintf(w, `<?xml version="1.0"?><ListBucketResult><IsTruncated>false</IsTruncated><Contents><Key>%s</Key>`+
			`<LastModified>2026-12-01T00:00:00.000Z</LastModified><ETag>"0"</ETag><Size>20000000000</Size></Contents>`+
			`</ListBucketResult>`, q.Key(1))
		return true
	})
	o.fails(3, "--yes", "verify", "--table", q.Name())
}

func TestVerifyAsAUserWhoMayOnlyRead(t *testing.T) {
	auditor := lab.User{
		Name: "auditor", Grants: slices.Concat(lab.ReadGrants, lab.ListGrants, lab.VerifyGrants),
		Settings: map[string]string{"readonly": "2", "max_threads": "1"},
		Fixed:    []string{"max_threads", "max_memory_usage"},
	}
	o := onOwn(t, lab.Options{Users: []lab.User{auditor}, HideSecrets: true})
	q := o.idle(lab.QueueSpec{})
	q.loses(2, "row = 1")
	o.as(lab.Reader, lab.Native).fails(3, "readonly = 1", "verify", "--table", q.Name())
	o.as(lab.Lister, lab.Native).fails(3, "GRANT", "verify", "--table", q.Name())
	before := q.snapshot()
	for _, protocol := range []lab.Protocol{lab.Native, lab.HTTP} {
		reader := &queue{Queue: q.Queue, o: o.as(auditor.Name, protocol)}
		reader.blames(q.Key(2), verify.Partial, "deleted")
	}
	o.same(before, q.snapshot())

	// A target that each replica has a part of cannot be judged without one of them.
	for _, f := range (&queue{Queue: q.Queue, o: o.only(q.Replicas[0])}).verified().Files {
		// On 24.8 the given replica's own log may show that the file with the hole is its own.
		if f.State != verify.Unknown && (f.Key != q.Key(2) || o.cluster.Engine() != lab.Engine248) {
			t.Errorf("with one replica given: %+v", f)
		}
	}
	o.ok(q.planOf("repair")...)
	q.Replicas[1].Kill()
	if report := q.verified(); report.Queues[0].States[verify.Unknown] != 10 {
		t.Errorf("with a replica down: %+v", report)
	}
	o.fails(1, "does not answer", applyPlan...)
}

func TestVerifyFollowsWhatTheQueueDoesWithItsObjects(t *testing.T) {
	t.Parallel()
	const byPath, move = "_path AS file, row", "'move'"
	for name, spec := range map[string]lab.QueueSpec{
		"moved": {Select: byPath,
			Settings: settings{"after_processing": move, "after_processing_move_prefix": "'done'"}},
		"moved with its folders": {Settings: settings{
			"after_processing": move, "after_processing_move_prefix": "'done/'",
			"after_processing_move_preserve_path": "1",
			"mode":                                "'ordered'", "buckets": "2",
		}},
		"moved to another bucket": {Select: byPath, Settings: settings{
			"after_processing": move, "after_processing_move_access_key_id": ddl.String(lab.AccessKey),
			"after_processing_move_secret_access_key": ddl.String(lab.SecretKey),
		}},
		"deleted": {Select: byPath, Settings: settings{"after_processing": "'delete'"}},
	} {
		t.Run(name, func(t *testing.T) {
			o := onShared(t)
			if name == "moved to another bucket" {
				noError(t, o.cluster.S3.CreateBucket("verify-archive"))
				spec.Settings["after_processing_move_uri"] = ddl.String(o.cluster.S3.URL() + "/verify-archive")
			}
			q := o.queue(spec)
			noError(t, q.Write(4, 3))
			o.eventually(func() error { return wantSome(q.total("SELECT count() FROM $rows") / 12) })
			noError(t, q.AwaitIdle(t.Context()))
			if report := q.verifies(states{}); report.Checked != 4 {
				t.Fatalf("%+v", report)
			}
			q.deletes("$rows", "endsWith(file, '2.csv') AND row > 0")
			q.blames(q.Key(2), verify.Partial, "deleted")
			if name == "deleted" {
				o.fails(3, "put the object back", q.planOf("repair")...)
				return
			}
			q.repairs()
			q.hasTotal("SELECT countIf(endsWith(file, "+ddl.String(q.Key(2))+")) FROM $rows", 3)
		})
	}
}

func TestVerifyAndRepairReachEveryKindOfStoreAndKey(t *testing.T) {
	t.Parallel()
	odd := func(n int) string { return fmt.Sprintf("in/a b+'ü%%/%d.csv", n) }
	for _, name := range []string{"odd keys", "Azure", "named collection"} {
		t.Run(name, func(t *testing.T) {
			o := onShared(t)
			spec := lab.QueueSpec{Key: odd}
			switch name {
			case "Azure":
				o.needsSQL("AzureQueue")
				o.secrets = append(o.secrets, lab.AzureKey)
				spec = lab.QueueSpec{Store: must(o.cluster.StartAzure(t.Context()))(t)}
			case "named collection":
				o = newOperator(t, ownCluster(t, lab.Options{Replicas: 1}))
				spec.Engine = func(bucket string) string {
					o.everywhere(fmt.Sprintf("CREATE NAMED COLLECTION logs_bucket AS url = '%s/%s/in/**.csv', "+
						"access_key_id = '%s', "+
						"secret_access_key = '%s'", o.cluster.S3.URL(), bucket, lab.AccessKey,
						lab.SecretKey))
					return "S3Queue(logs_bucket, format = 'CSV')"
				}
			}
			q := o.queue(spec)
			q.builds("CREATE MATERIALIZED VIEW $db.paths ENGINE = MergeTree ORDER BY _path AS SELECT *, _path FROM " +
				"$queue")
			q.feed(4)
			q.verifies(states{})
			q.loses(2, "1")
			q.deletes("$db.paths", "row = 1 AND file = "+ddl.String(q.Key(3)))
			q.verifies(states{q.Key(2): verify.Missing, q.Key(3): verify.Partial})
			q.repairs()
			q.hasTotal("SELECT count() FROM $db.paths", 12)
			q.exact()
		})
	}
}

func TestVerifyAroundAPlansPausesGoesIntoItsAudit(t *testing.T) {
	o := onShared(t)
	q := o.busy(lab.QueueSpec{})
	q.plan()
	o.fails(2, "has no journal", "verify", "--plan", planFile)
	o.ok(prepare...)
	o.fails(2, "shows no pause", "verify", "--plan", planFile)
	o.ok(applyPlan...)
	noError(t, q.stopWriter())
	q.awaitRead()
	o.ok("verify", "--plan", planFile)
	o.contains(o.ok("audit", planFile), "ran keepermig verify", "the verification ended: ok")
	q.loses(1, "1")
	o.fails(4, "1 missing", "verify", "--plan", planFile)
	o.contains(o.ok("audit", planFile, "--format", "markdown"), "the verification ended: "+q.Name()+" has 1 missing")
	o.ok("audit", planFile, "--verify")

	q.applies("repair", "--match", path.Base(q.Key(1)))
	o.contains(o.ok("verify", "--plan", "repair-1.json"), "1 file checked")
	o.ok(applyAll...)
	q.exact()
}

func TestSkippedFailedAndUnreadFilesAreNotRepaired(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{Settings: settings{"loading_retries": "0"}, Where: "throwIf(row = 77) = 0"})
	noError(t, q.Store.Put(q.Bucket, "in/bad.csv", []byte("bad,77\n")))
	q.awaitRead()
	q.run("DETACH TABLE $view SYNC")
	noError(t, q.AwaitIdle(t.Context()))
	noError(t, q.Store.Put(q.Bucket, "in/skipped.csv", []byte("skipped,1\n")))
	o.ok(q.planOf("skip", "--match", "skipped.csv")...)
	o.ok(applyPlan...)
	noError(t, q.Store.Put(q.Bucket, "in/bad.csv", []byte("mended,1\n")))
	noError(t, q.Store.Put(q.Bucket, "in/unread.csv", []byte("unread,1\n")))
	if f := fileIn(q.verified(), "in/unread.csv"); f.State != verify.Pending {
		t.Errorf("%+v", f)
	}
	q.run("ATTACH TABLE $view")
	q.awaitRead()
	report := q.verifies(states{"in/bad.csv": verify.Missing, "in/skipped.csv": verify.Skipped})
	o.contains(fileIn(report, "in/bad.csv").Remedy.Text, "plan retry")
	o.fails(3, "plan retry", q.planOf("repair")...)
}

// A queue's _path is the key, and a table function's has the bucket's name before that.
func TestViewsGetThePathThatTheQueueGivesThem(t *testing.T) {
	o := onShared(t)
	q := o.queue(lab.QueueSpec{Select: "_path AS file, row", Where: "startsWith(_path, 'in/')"})
	q.feed(3)
	if rows := q.verifies(states{}).Queues[0].Targets[0]; rows.Expected != 9 || rows.PathColumn != "file" {
		t.Fatalf("%+v", rows)
	}
	q.loses(2, "1")
	function := strings.Replace(q.Engine(q.Bucket), "S3Queue", "s3", 1)
	o.sql(q.Replicas[0],
		q.expand("INSERT INTO $rows SELECT _path, c2 FROM "+function+" WHERE endsWith(_path, '2.csv') AND c2 > 0"))
	q.blames(q.Key(2), verify.Partial, "")
	q.repairs()
	q.hasTotal("SELECT count() FROM $rows", 9)
}
