package tests

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/tests/lab"
)

func (q *queue) cleanDeparted() []string {
	return []string{"plan", "clean", "--table", q.Name(), "--only", "departed-files", "-o", planFile}
}

// losesOnlyDeparted deletes two of a queue's objects, and demands that a clean-up forgets just those.
func (q *queue) losesOnlyDeparted() {
	o := q.o
	o.Helper()
	want := slices.DeleteFunc(o.files(q, "processed"), func(key string) bool {
		return key == q.Key(1) || key == q.Key(2)
	})
	evidence := fmt.Sprintf("the bucket's listing shows %d of %d tracked keys", len(want), len(want)+2)
	o.contains(o.ok(q.cleanDeparted()...), "nothing to do")
	noError(o.T, q.Store.Delete(q.Bucket, q.Key(1)))
	noError(o.T, q.Store.Delete(q.Bucket, q.Key(2)))
	o.contains(o.ok(q.cleanDeparted()...), "2 znodes", "Evidence: "+evidence)
	o.contains(o.ok("apply", planFile, "--dry-run"), evidence)
	o.contains(o.ok(applyPlan...), "2 stale znode")
	o.contains(o.ok("audit", planFile), "evidence: "+evidence)
	if got := o.files(q, "processed"); !slices.Equal(got, want) {
		o.Fatalf("want %v, got %v", want, got)
	}
	q.exact()
}

func TestListingIsTheQueuesOwn(t *testing.T) {
	t.Parallel()
	const keys = "'" + lab.AccessKey + "', '" + lab.SecretKey + "'"
	for name, c := range map[string]struct{ arguments, key string }{
		"a directory with a marker": {"'URL/in/', " + keys + ", 'CSV'", "in/%06d.csv"},
		"a whole bucket":            {"'URL/*', " + keys + ", 'CSV'", "%06d.csv"},
		"a compression":             {"'URL/in/*.csv', " + keys + ", 'CSV', 'none'", "in/%06d.csv"},
		"a session token":           {"'URL/in/*.csv', " + keys + ", 'token', 'CSV', 'auto'", "in/%06d.csv"},
		"no signature":              {"'URL/{in,out}/??????.{csv,tsv}', NOSIGN, 'CSV', 'none'", "in/%06d.csv"},
		"headers, and an odd key": {
			"'URL/in/**', " + keys + ", 'CSV', headers('X-Lab' = '1')", "in/a b+%%41é/%06d.csv",
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := onShared(t)
			q := o.idle(lab.QueueSpec{
				Replicas: o.cluster.Replicas[:1],
				Key:      func(n int) string { return fmt.Sprintf(c.key, n) },
				Engine: func(bucket string) string {
					return "S3Queue(" + strings.Replace(c.arguments, "URL", o.cluster.S3.URL()+"/"+bucket, 1) + ")"
				},
			})
			noError(t, q.Store.Put(q.Bucket, "in/", nil))
			q.losesOnlyDeparted()
		})
	}
}

func TestListingOfAnAzureDirectory(t *testing.T) {
	o := onShared(t)
	azure := must(o.cluster.StartAzure(t.Context()))(t)
	o.secrets = append(o.secrets, lab.AzureKey)
	q := o.idle(lab.QueueSpec{Store: azure, Replicas: o.cluster.Replicas[:1], Engine: func(bucket string) string {
		return strings.Replace(azure.Engine(bucket, "in/"), "'CSV')", "'CSV', 'none')", 1)
	}})
	// An AzureQueue, unlike an S3Queue, tracks the marker.
	noError(t, azure.Put(q.Bucket, "in/", nil))
	q.feed(1)
	q.losesOnlyDeparted()
}

func TestListingThroughANamedCollection(t *testing.T) {
	o := onOwn(t, lab.Options{Replicas: 1})
	replica := o.cluster.Replicas[0]
	// A listing overrides the format. If the collection sets that, the newest release demands another grant.
	guardsOverrides := !o.cluster.Engine().Before(lab.Engine2611)
	q := o.idle(lab.QueueSpec{Engine: func(bucket string) string {
		collection := fmt.Sprintf("CREATE NAMED COLLECTION IF NOT EXISTS logs_bucket AS url = '%s/%s/in/', "+
			"access_key_id = '%s', secret_access_key = '%s'", o.cluster.S3.URL(), bucket, lab.AccessKey, lab.SecretKey)
		if guardsOverrides {
			o.sql(replica, collection)
			return "S3Queue(logs_bucket, format = 'CSV')"
		}
		o.sql(replica, collection+", format = 'CSV'")
		return "S3Queue(logs_bucket)"
	}})
	if guardsOverrides {
		o.sql(replica, "ALTER NAMED COLLECTION logs_bucket SET format = 'CSV'")
		o.fails(3, "GRANT SHOW NAMED COLLECTIONS SECRETS ON logs_bucket", q.cleanDeparted()...)
		o.sql(replica, "ALTER NAMED COLLECTION logs_bucket DELETE format")
	}
	noError(t, q.Store.Put(q.Bucket, "in/", nil))
	q.losesOnlyDeparted()

	// No key can be asked for by name here, so a listing with none of them proves nothing.
	for _, key := range o.files(q, "processed") {
		noError(t, q.Store.Delete(q.Bucket, key))
	}
	o.fails(3, "shows none of", q.cleanDeparted()...)
}

func TestListingThatLacksWhatIsThereIsNoEvidence(t *testing.T) {
	o := onOwn(t, lab.Options{Replicas: 1})
	q := o.idle(lab.QueueSpec{})
	noError(t, q.Store.Delete(q.Bucket, q.Key(1)))
	o.ok(q.cleanDeparted()...)
	before := q.snapshot()
	// The store passes over the first keys, and calls its answer whole.
	for _, after := range []string{q.Key(4), "zzz"} {
		skip := func(_ http.ResponseWriter, r *http.Request) bool {
			if query := r.URL.Query(); query.Has("list-type") {
				query.Set("start-after", after)
				r.URL.RawQuery = query.Encode()
			}
			return false
		}
		o.cluster.S3.Intercept.Store(&skip)
		o.fails(3, "is there when asked for by name", applyPlan...)
		o.fails(3, "is there when asked for by name",
			q.planArgs("-o", "", "--mode", "ordered", "--max-disorder", "10m")...)
	}
	o.cluster.S3.Intercept.Store(nil)
	o.same(before, q.snapshot())

	// With every object gone, asking by name is the evidence.
	for n := 2; n <= 10; n++ {
		noError(t, q.Store.Delete(q.Bucket, q.Key(n)))
	}
	o.contains(o.ok(applyPlan...), "10 stale znode")
	q.exact()
}
