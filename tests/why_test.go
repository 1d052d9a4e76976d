package tests

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/diagnosis/why"
	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

func (o *operator) why(q *queue, keys ...string) []why.File {
	o.Helper()
	files := decoded[why.Report](o, append([]string{"why", "--table", q.Name()}, keys...)...).Files
	if len(files) != len(keys) {
		o.Fatalf("want %d files, got %+v", len(keys), files)
	}
	return files
}

func (o *operator) states(q *queue, want map[string]why.State) {
	o.Helper()
	keys := slices.Sorted(maps.Keys(want))
	for i, f := range o.why(q, keys...) {
		o.Logf("%s: %s: %s", f.Key, f.State, f.Detail)
		if f.State != want[keys[i]] || f.Detail == "" {
			o.Errorf("%s is %s, want %s: %s", keys[i], f.State, want[keys[i]], f.Detail)
		}
	}
}

func TestWhyAndFilesKnowEveryState(t *testing.T) {
	q := onShared(t).idle(lab.QueueSpec{
		Settings: settings{
			"loading_retries": "0", "max_processed_files_before_commit": "1", "processing_threads_num": "1",
		},
	})
	o := q.o.lister()
	const odd = "in/a b+c=ü.csv"
	noError(t, q.Put(odd, 3))
	q.feed(0)
	noError(t, q.Store.Put(q.Bucket, "in/bad.csv", []byte("x,not a number\n")))
	o.eventually(func() error {
		if failed := o.files(q, "failed"); len(failed) != 1 {
			return fmt.Errorf("%v have failed", failed)
		}
		return nil
	})
	q.o.put("default", q.Path+"/processing/"+s3queue.NodeName("in/held.csv"), `{"hostname":"gone","processor_id":"1"}`)
	q.stopWith(q.dropView, 1)
	for _, key := range []string{"in/held.csv", "in/b{1}.csv", "in/notes.txt"} {
		noError(t, q.Put(key, 3))
	}
	noError(t, q.Store.Put(q.Bucket, "in/empty.csv", nil))

	url := q.o.cluster.S3.URL() + "/" + q.Bucket
	o.states(q, map[string]why.State{
		"in/000001.csv": why.Processed, " /in/000002.csv\r": why.Processed, q.Bucket + "/in/000003.csv": why.Processed,
		"S3://" + q.Bucket + "/" + odd:                                    why.Processed,
		url + "/in/a%20b+c%3D%C3%BC.csv?X-Amz-Signature=" + lab.SecretKey: why.Processed,
		"in/bad.csv": why.Failed, "in/held.csv": why.Processing, "in/000011.csv": why.Unread,
		"in/empty.csv": why.Unread, "in/b{1}.csv": why.Unread,
		"in/notes.txt": why.OutsideGlob, "s3://another/in/000001.csv": why.OutsideGlob, "in/none.csv": why.NotInBucket,
	})
	toRelease := "--only abandoned-claim"
	if o.cluster.Engine() == lab.Engine248 { // that clean-up is refused there
		toRelease = "restart the server that took it"
	}
	o.contains(o.ok("why", "--table", q.Name(), "in/000001.csv", "in/held.csv", "in/000011.csv", "in/empty.csv"),
		"read it at", "3 rows", "gone has held it since", toRelease,
		"no view reads from it on ch-1 and ch-2", "The object is empty")
	o.fails(2, "one or more arguments", "why", "--table", q.Name())
	o.fails(2, "names no object", "why", "--table", q.Name(), "s3://bucket/")

	type listed struct {
		Files []survey.File
		Notes []string
	}
	counts := map[survey.FileState]int{}
	for _, f := range decoded[listed](o, "files", "--table", q.Name()).Files {
		counts[f.State]++
	}
	if want := (map[survey.FileState]int{
		survey.Processed: 11, survey.Failed: 1, survey.Processing: 1, survey.Unread: 2,
	}); !maps.Equal(counts, want) {
		t.Errorf("files lists %v, want %v", counts, want)
	}
	if o.hasUsers() {
		q.o.as(lab.Reader, lab.HTTP).states(q, map[string]why.State{
			"in/000001.csv": why.Processed, "in/000011.csv": why.Unknown, "in/notes.txt": why.OutsideGlob,
		})
		reader := q.o.as(lab.Reader, lab.Native)
		if all := decoded[listed](reader, "files", "--table", q.Name()); len(all.Files) != 13 ||
			!strings.Contains(all.Notes[0], "left out") {
			t.Errorf("%+v", all)
		}
		reader.fails(3, "GRANT", "files", "--table", q.Name(), "--state", "unread")
	}
	stop := q.intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		http.Error(w, "<Error><Code>NoSuchBucket</Code></Error>", http.StatusNotFound)
		return true
	})
	o.states(q, map[string]why.State{"in/000011.csv": why.Unknown})
	stop()
}

func TestWhyCostsTheSameWhateverTheTreesSize(t *testing.T) {
	q := onShared(t).idle(lab.QueueSpec{Settings: settings{"polling_min_timeout_ms": "1000"}})
	q.stopWith(q.dropView, 1)
	var listings atomic.Int64
	q.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.Query().Has("list-type") {
			listings.Add(1)
		}
		return false
	})
	through, main, _ := q.o.proxied()
	cost := func() int64 {
		before := main.Requests.Load()
		through.with("KEEPERMIG_MAX_LISTING=50").states(q,
			map[string]why.State{q.Key(1): why.Processed, q.Key(11): why.Unread, q.Key(12): why.NotInBucket})
		return main.Requests.Load() - before
	}
	small := cost()
	noError(t, q.o.cluster.Ensemble("default").Fill(q.Path+"/processed", 20_000, func(i int) (string, string) {
		key := fmt.Sprintf("old/%d.csv", i)
		return s3queue.NodeName(key), filePayload(key)
	}))
	// A ping or two may fall into either. 24.8 is asked for a missing key by a listing of that key alone.
	if large := cost(); large > small+2 || small > 30 ||
		(listings.Load() > 0 && q.o.cluster.Engine() != lab.Engine248) {
		t.Errorf("%d requests for the small tree, %d for the large one, and %d listings", small, large, listings.Load())
	}
}
