package tests

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/internal/diagnosis/why"
	"github.com/keepermig/keepermig/tests/lab"
)

// listsTheKeysThatItTracks holds the keys of a listing against those in the tree, in each command that uses both.
func (q *queue) listsTheKeysThatItTracks() {
	o := q.o
	o.Helper()
	q.feed(4)
	q.agrees(o.lags(q, lag.Current, ""), 0)
	q.stopWith(q.dropView, 3)
	o.states(q, map[string]why.State{q.Key(1): why.Processed, q.Key(5): why.Unread})
	o.contains(o.ok(q.planOf("skip", "--match", q.Key(5))...), "Mark 1 file")
	o.ok(applyPlan...)
	q.createView()
	q.arrivals(7, func(n int) int { return min(1, max(n-5, 5-n)) })
	o.contains(o.ok(q.edited("row UInt32", "row UInt64")...), "each view gave the same rows")
}

func TestEveryFormOfS3AddressListsTheQueuesKeys(t *testing.T) {
	o := onOwn(t, lab.Options{Replicas: 1})
	port := o.cluster.S3.URL()[strings.LastIndex(o.cluster.S3.URL(), ":"):]
	const virtual, privateLink = ".s3.lab.test", "bucket.vpce-1a2b-3c4d.s3.us-east-1.vpce.amazonaws.com"
	byHost := func(_ http.ResponseWriter, r *http.Request) bool {
		if bucket, isVirtual := strings.CutSuffix(r.Host, virtual+port); isVirtual {
			r.URL.Path = "/" + bucket + r.URL.Path
		}
		return false
	}
	o.cluster.S3.Intercept.Store(&byHost)
	for _, form := range []string{privateLink + port + "/BUCKET", "BUCKET" + virtual + port} {
		o.queue(lab.QueueSpec{Engine: func(bucket string) string {
			address := strings.Replace(form, "BUCKET", bucket, 1)
			host, _, _ := strings.Cut(address, ":")
			noError(t, o.cluster.Replicas[0].NameLoopback(host))
			return strings.Replace(o.cluster.S3.Engine(bucket, "in/**.csv"), o.cluster.S3.URL()+"/"+bucket,
				"http://"+address, 1)
		}}).listsTheKeysThatItTracks()
	}
}

func TestEveryFormOfAzureAddressListsTheQueuesKeys(t *testing.T) {
	o := onOwn(t, lab.Options{Replicas: 1})
	store := must(o.cluster.StartAzure(t.Context()))(t)
	_, signature, _ := strings.Cut(store.Signature(), "sig=")
	o.secrets = append(o.secrets, lab.AzureKey, signature[:20])
	for _, arguments := range []string{
		"'URL/BUCKET?SAS', '', 'in/**.csv', 'CSV'", "'URL?SAS', 'BUCKET', 'in/**.csv', 'CSV'",
		"'URL', 'BUCKET', 'in/**.csv', 'labaccount', '" + lab.AzureKey + "', 'CSV'",
		"logs_bucket, storage_account_url = 'URL/BUCKET?SAS', container = '', format = 'CSV'",
	} {
		o.everywhere("CREATE NAMED COLLECTION IF NOT EXISTS logs_bucket AS blob_path = 'in/**.csv'")
		t.Log(arguments[:30])
		o.queue(lab.QueueSpec{Store: store, Engine: func(bucket string) string {
			return fmt.Sprintf("AzureQueue(%s)",
				strings.NewReplacer("URL", store.URL(), "BUCKET", bucket, "SAS", store.Signature()).Replace(arguments))
		}}).listsTheKeysThatItTracks()
	}
}

func TestAzureAddressThatTheServerHidesWhole(t *testing.T) {
	o := onOwn(t, lab.Options{Engine: lab.Engine2611, Replicas: 1, HideSecrets: true})
	store := must(o.cluster.StartAzure(t.Context()))(t)
	_, signature, _ := strings.Cut(store.Signature(), "sig=")
	o.secrets = append(o.secrets, signature[:20])
	q := o.idle(lab.QueueSpec{Store: store, Engine: func(bucket string) string {
		return fmt.Sprintf("AzureQueue('%s?%s', '%s', 'in/**.csv', 'CSV')", store.URL(), store.Signature(), bucket)
	}})
	remote, donors := o.spied(withoutServersFiles), t.TempDir()
	own := q.DDL(q.SQLName(""))
	noError(t, lab.WriteFiles(donors, map[string]string{
		"schema.sql": strings.Replace(q.DDL(q.SQLName("_other")), q.Bucket, "another", 1) + ";\n" + own,
		"pasted.sql": q.ddl(q.Replicas[0]),
	}))
	fromSchema := remote.with("KEEPERMIG_SECRETS_FROM=" + donors + "/schema.sql")
	fromSchema.states(q, map[string]why.State{
		q.Key(1): why.Processed, q.Key(11): why.NotInBucket, "in/notes.txt": why.OutsideGlob,
	})
	remote.states(q, map[string]why.State{q.Key(1): why.Processed, q.Key(11): why.Unknown})
	remote.fails(3, "--secrets-from", q.edited("row UInt32", "row UInt64")...)
	o.fails(3, "the file hides every engine argument", q.planOf("alter", "--ddl", donors+"/pasted.sql")...)

	remote.fails(3, "--secrets-from", q.planArgs()...)
	fromSchema.ok(q.planArgs()...)
	fromSchema.ok(applyPlan...)
	remote.ok(applyAll...) // a prune stops nothing, and must not take the hidden address for a changed one
	q.exact()
}

func TestListingThatShowsNoneOfTheReadObjectsIsNotTrusted(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	q.stopWith(q.dropView, 3)
	askew := o.spied(func(sql string) string { return strings.Replace(sql, "/in/**.csv'", "/other/**.csv'", 1) })
	noError(t, q.Store.Put(q.Bucket, "other/000001.csv", []byte("x,1\n")))
	askew.fails(3, "shows none of the objects", q.planOf("skip", "--match", "**")...)
	// The same holds for files that were read, by the server's clock, after the listing began.
	soon := fmt.Sprintf(`"last_processed_timestamp":%d`, time.Now().Add(time.Hour).Unix())
	for path, data := range o.dump("default", q.Path+"/processed") {
		o.put("default", path, regexp.MustCompile(`"last_processed_timestamp":\d+`).ReplaceAllString(data, soon))
	}
	askew.fails(3, "shows none of the objects", q.planOf("skip", "--match", "**")...)
	if l := askew.lagOf(q); l.Unread != nil {
		t.Errorf("lag counts %d unread files", *l.Unread)
	}
}
