package tests

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/internal/diagnosis/why"
	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

// lister is the operator as a user who may only read, and list buckets.
func (o *operator) lister() *operator { return o.as(lab.Lister, lab.Native) }

func (o *operator) lagOf(q *queue) lag.Queue {
	o.Helper()
	r := decoded[lag.Report](o, "lag", "--table", q.Name())
	if len(r.Queues) != 1 {
		o.Fatalf("want one queue, got %+v", r)
	}
	return r.Queues[0]
}

// lags waits for a state and a reason, and demands words in the cause.
func (o *operator) lags(q *queue, state lag.State, reason lag.Reason, words ...string) (l lag.Queue) {
	o.Helper()
	noError(o.T, lab.Until(o.Context(), time.Minute, func() error {
		l = o.lagOf(q)
		if l.State != state || l.Reason != reason {
			return fmt.Errorf("want %s for %q, got %s for %q: %s", state, reason, l.State, l.Reason, l.Cause)
		}
		return nil
	}))
	o.Logf("%s: %s", l.State, l.Cause)
	o.contains(l.Cause, words...)
	o.follow(l.Remedy.Text)
	return l
}

// missing is the oracle's count of the files, of three rows each, that have not arrived.
func (q *queue) missing() int64 { return int64(must(q.Count(q.o.Context()))(q.o.T).Lost / 3) }

func (q *queue) agrees(l lag.Queue, files int64) {
	q.o.Helper()
	if l.Unread == nil || *l.Unread != files || q.missing() != files {
		q.o.Fatalf("want %d unread; the oracle counts %d, and lag gives:\n%s",
			files, q.missing(), q.o.ok("lag", "--table", q.Name()))
	}
}

func (q *queue) dropView() { q.o.everywhere("DROP TABLE IF EXISTS " + q.SQLName("_view0") + " SYNC") }

func (q *queue) createView() {
	for _, r := range q.Replicas {
		noError(q.o.T, q.CreateOn(q.o.Context(), r))
	}
}

// stopWith lets no poll that began before the stop take a file.
func (q *queue) stopWith(stop func(), files int) {
	q.o.Helper()
	stop()
	noError(q.o.T, q.AwaitIdle(q.o.Context()))
	noError(q.o.T, q.Write(files, 3))
}

// intercept answers for one bucket of a shared store, until the test ends or stop is called.
func (q *queue) intercept(answer func(http.ResponseWriter, *http.Request) bool) (stop func()) {
	q.o.cluster.S3.InterceptBucket(q.Bucket, answer)
	stop = func() { q.o.cluster.S3.InterceptBucket(q.Bucket, nil) }
	q.o.Cleanup(stop)
	return stop
}

func deny(code string, applies func(*http.Request) bool) func(http.ResponseWriter, *http.Request) bool {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if !applies(r) {
			return false
		}
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprintf(w, `<?xml version="1.0"?><Error><Code>%s</Code><Message>No.</Message></Error>`, code)
		return true
	}
}

func everyRequest(*http.Request) bool { return true }

var lagLayouts = map[string]lab.QueueSpec{
	"unordered": {},
	"deleting":  {Settings: settings{"after_processing": "'delete'"}},
	"ordered":   {Settings: settings{"mode": "'ordered'", "buckets": "4"}},
	"hive": {
		Key: partitionKey, Settings: settings{"mode": "'ordered'", "buckets": "4", "use_hive_partitioning": "1"},
	},
	"bucket by partition": {Key: func(n int) string { return fmt.Sprintf("in/%d_%06d.csv", n%3+1, n) },
		Settings: settings{
			"mode": "'ordered'", "buckets": "4", "bucketing_mode": "'partition'",
			"partitioning_mode": "'regex'", "partition_regex": `'(?P<host>[0-9]+)_.*'`, "partition_component": "'host'",
		}},
}

// countsExactly compares lag, files and why with the oracle, before and after a queue catches up.
func (q *queue) countsExactly() {
	q.o.Helper()
	o := q.o.lister()
	q.agrees(o.lags(q, lag.Current, ""), 0)
	q.stopWith(q.dropView, 23)
	noError(o.T, q.Store.Put(q.Bucket, "in/empty.csv", nil))
	noError(o.T, q.Store.Put(q.Bucket, "out/other.csv", []byte("x,1\n")))

	l := o.lags(q, lag.Stalled, lag.NoView, "no view reads from it on ch-1 and ch-2")
	q.agrees(l, 23)
	if size := int64(23 * 3 * len(q.Key(11)+",0\n")); *l.UnreadBytes != size || *l.OldestUnreadSeconds > 60 ||
		*l.FilesPerSecond != 0 || l.CatchUpSeconds != nil {
		o.Errorf("want %d bytes and no rate:\n%s", size, o.ok("lag", "--table", q.Name(), "--format", "json"))
	}
	var keys []string
	for n := 1; n <= 33; n++ {
		keys = append(keys, q.Key(n))
	}
	if got := o.files(q, "unread"); !slices.Equal(got, slices.Sorted(slices.Values(keys[10:]))) {
		o.Errorf("files lists %v as unread", got)
	}
	for i, f := range o.why(q, keys...) {
		// 24.8 keeps no log of an AzureQueue, and so no count of a file's rows.
		uncounted := f.Rows == nil && o.cluster.Engine() == lab.Engine248 && q.Store != o.cluster.S3
		if read := i < 10; (f.State == why.Processed) != read || (f.State == why.Unread) == read ||
			(read && !uncounted && *f.Rows != 3) {
			o.Errorf("%s is %s: %s", f.Key, f.State, f.Detail)
		}
	}

	q.createView()
	q.feed(0)
	if l := o.lags(q, lag.Current, ""); *l.FilesPerSecond == 0 || len(l.Findings) > 0 {
		o.Errorf("want a rate and no finding:\n%s", o.ok("lag", "--table", q.Name()))
	} else {
		q.agrees(l, 0)
	}
}

func TestLagAgreesWithTheOracle(t *testing.T) {
	t.Parallel()
	for name, spec := range lagLayouts {
		t.Run(name, func(t *testing.T) { onShared(t).idle(spec).countsExactly() })
	}
	t.Run("Azure", func(t *testing.T) {
		o := onOwn(t, lab.Options{})
		azure := must(o.cluster.StartAzure(t.Context()))(t)
		o.secrets = append(o.secrets, lab.AzureKey)
		q := o.idle(lab.QueueSpec{Store: azure})
		q.countsExactly()
		o.states(q, map[string]why.State{
			"http://" + azure.Addr() + "/labaccount/" + q.Bucket + "/in/000001.csv?sv=1&sig=" +
				lab.SecretKey: why.Processed, "in/none.csv": why.NotInBucket,
		})
		azure.Kill()
		o.lags(q, lag.Stalled, lag.Storage, "unreachable")
	})
	t.Run("named collection", func(t *testing.T) {
		o := onOwn(t, lab.Options{})
		q := o.idle(lab.QueueSpec{Engine: func(bucket string) string {
			o.everywhere(fmt.Sprintf(
				"CREATE NAMED COLLECTION IF NOT EXISTS logs_bucket AS url = '%s/%s/in/**.csv', access_key_id = '%s', "+
					"secret_access_key = '%s'",
				o.cluster.S3.URL(), bucket, lab.AccessKey, lab.SecretKey))
			return "S3Queue(logs_bucket, format = 'CSV')"
		}})
		q.countsExactly()
		o.states(q, map[string]why.State{
			q.Bucket + "/" + q.Key(1): why.Processed, "s3://another/" + q.Key(1): why.OutsideGlob,
			"in/none.csv": why.NotInBucket,
		})
	})
}

// Each case stops a queue that has read ten files, and leaves six unread.
var stallCases = map[string]struct {
	spec   lab.QueueSpec
	reason lag.Reason
	words  string
	stop   func(q *queue)
}{
	"detached": {reason: lag.Detached, words: "detached on ch-1 and ch-2", stop: func(q *queue) {
		q.o.everywhere("DETACH TABLE " + q.SQLName("") + " SYNC")
	}},
	"fenced": {reason: lag.Fenced, words: "fenced", stop: func(q *queue) { q.remove("/processing") }},
	"paused": {reason: lag.NotPolling, words: "stopped polling", stop: func(q *queue) {
		q.o.everywhere("SYSTEM PAUSE " + q.SQLName(""))
	}},
	"paused with long rests": {
		spec: lab.QueueSpec{Settings: settings{"polling_max_timeout_ms": "600000"}}, reason: lag.NotPolling,
		words: "a poll is due every",
		stop:  func(q *queue) { q.o.everywhere("SYSTEM PAUSE " + q.SQLName("")) },
	},
	"no target": {reason: lag.MissingTarget, words: "events_rows0 of a view is not attached", stop: func(q *queue) {
		q.o.everywhere("DETACH TABLE " + q.SQLName("_rows0") + " SYNC")
	}},
	"no target down the chain": {reason: lag.MissingTarget, words: "events_far of a view", stop: func(q *queue) {
		q.o.everywhere("CREATE TABLE "+q.SQLName("_far")+" (row UInt32) ENGINE = Null",
			"CREATE MATERIALIZED VIEW "+q.SQLName("_next")+" TO "+q.SQLName("_far")+" AS SELECT row FROM "+
				q.SQLName("_rows0"), "DROP TABLE "+q.SQLName("_far")+" SYNC")
	}},
	"claims": {reason: lag.AbandonedClaims, words: "6 abandoned claims keep 6 files", stop: func(q *queue) {
		for n := 11; n <= 16; n++ {
			q.o.put("default", q.Path+"/processing/"+s3queue.NodeName(q.Key(n)),
				`{"hostname":"ch-1.lab.test","processor_id":"1"}`)
		}
	}},
	"bucket locks": {
		spec: lab.QueueSpec{Settings: settings{"mode": "'ordered'", "buckets": "2"}}, reason: lag.AbandonedClaims,
		words: "keep 6 files",
		stop: func(q *queue) {
			for bucket := range 2 {
				q.o.put("default", fmt.Sprintf("%s/buckets/%d/lock", q.Path, bucket),
					`{"hostname":"gone","processor_id":"1"}`)
			}
		},
	},
}

func TestLagNamesWhatStopsAQueue(t *testing.T) {
	t.Parallel()
	for name, c := range stallCases {
		t.Run(name, func(t *testing.T) {
			q := onShared(t).idle(c.spec)
			q.stopWith(func() { c.stop(q) }, 6)
			o := q.o.lister()
			if l := o.lags(q, lag.Stalled, c.reason, c.words); l.Unread == nil || *l.Unread != 6 {
				t.Fatal(o.ok("lag", "--table", q.Name()))
			}
			o.fails(4, q.Name()+" (stalled)", "lag", "--table", q.Name(), "--fail-on-age", "1s")
			o.ok("lag", "--table", q.Name(), "--fail-on-age", "1h")
		})
	}
}
