package s3queue_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/s3queue"
)

func Example() {
	key := "in/000005.csv"
	fmt.Println(s3queue.ParseLocation("aux:/clickhouse/s3queue/events/").Path + "/processed/" + s3queue.NodeName(key))
	// Output: /clickhouse/s3queue/events/processed/14717316466698897789
}

func TestRoleOf(t *testing.T) {
	for role, paths := range map[s3queue.Role]string{
		s3queue.RoleSkeleton: "u:metadata u:processed o:failed o:buckets o:buckets/3",
		s3queue.RoleProgress: "u:processed/1 u:failed/1 u:failed/1.retriable o:processed o:processed/date=1 " +
			"o:buckets/3/processed o:buckets/3/processed/x",
		s3queue.RoleClaim: "u:processing/1 u:processing/1_processing_id u:persistent_processing/1 o:buckets/3/lock",
		s3queue.RoleLocal: "u:registry u:registry/1 u:processing u:cleanup_lock u:drop u:alter_settings_lock " +
			"u:keepermig o:buckets/3/lock_id",
		s3queue.RoleUnknown: "u:new u:processed/x u:processed/1/2 u:failed/x u:metadata/x o:processed/a/b " +
			"o:buckets/x o:buckets/3/new",
	} {
		for path := range strings.FieldsSeq(paths) {
			mode := map[byte]s3queue.Mode{'u': s3queue.Unordered, 'o': s3queue.Ordered}[path[0]]
			if got := s3queue.RoleOf(mode, path[2:]); got != role {
				t.Errorf("%s has role %d, want %d", path, got, role)
			}
		}
	}
}

func TestMetadataOfAnOldServer(t *testing.T) {
	old := `{"mode":"Unordered","format_name":"CSV","s3queue_tracked_files_limit":"5",` +
		`"s3queue_tracked_file_ttl_sec":7,"new":{}}`
	m, err := s3queue.ParseMetadata([]byte(old))
	if err != nil || m != (s3queue.Metadata{Mode: s3queue.Unordered, Format: "CSV", Limit: 5, TTLSeconds: 7}) {
		t.Fatal(m, err)
	}
	for _, bad := range []string{
		"", "null", "[]", "metadata format version: 1", `{"mode":"ordered","format_name":"CSV","buckets":-1}`,
	} {
		if _, err := s3queue.ParseMetadata([]byte(bad)); err == nil {
			t.Errorf("%q passes for a queue's metadata", bad)
		}
	}
}

func TestMetadataIsComparedByMeaning(t *testing.T) {
	const unordered, ordered = `{"mode":"unordered","format_name":"CSV"`, `{"mode":"ordered","format_name":"CSV"`
	for _, c := range []struct{ before, after, changed string }{
		{unordered, unordered + `,"bucketing_mode":"path","partitioning_mode":"none","partition_regex":""`, ""},
		{unordered + `,"s3queue_tracked_files_limit":7`, unordered + `,"tracked_files_limit":7`, ""},
		{
			unordered + `,"processing_threads_num":2`, unordered + `,"processing_threads_num":16,"loading_retries":10`,
			"",
		},
		{unordered, unordered + `,"from_the_future":1`, ""},
		{unordered + `,"from_the_future":1`, unordered + `,"from_the_future":2`, "from_the_future"},
		{ordered, ordered + `,"partitioning_mode":"hive"`, "partitioning_mode"},
		{ordered + `,"processing_threads_num":2`, ordered + `,"processing_threads_num":16`, "processing_threads_num"},
		{unordered, unordered + `,"tracked_files_limit":7`, "tracked_files_limit"},
		{unordered, `{"mode":"unordered"`, "format_name"},
	} {
		changes := s3queue.MetadataChanges([]byte(c.before+"}"), []byte(c.after+"}"))
		if key, _, _ := strings.Cut(strings.Join(changes, "; "), " "); key != c.changed || len(changes) > 1 {
			t.Errorf("%s to %s: got %q, want %q", c.before, c.after, changes, c.changed)
		}
	}
}

func TestOnlyAFilesOwnNodeIsPerFileState(t *testing.T) {
	payload := []byte(`{"file_path":"a.csv"}`)
	_, own := s3queue.FileOf(s3queue.NodeName("a.csv"), payload)
	_, misnamed := s3queue.FileOf("123", payload)
	_, watermark := s3queue.FileOf(s3queue.NodeName("a.csv"), []byte("a.csv"))
	if !own || misnamed || watermark {
		t.Fatal(own, misnamed, watermark)
	}
}

func TestClaimIsAbandonedAfterTwentyMinutes(t *testing.T) {
	now := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	for age, want := range map[time.Duration]string{
		19 * time.Minute: "",
		21 * time.Minute: "ch-1 took the oldest 21m0s ago, and the server expires it at 2026-01-01 17:39:00 UTC",
	} {
		q := s3queue.Queue{
			Exists: true, Open: true, RawMetadata: []byte("{}"), Tables: []s3queue.Table{{ClaimTTL: 6 * time.Hour}},
			Claims: []s3queue.Claim{{Host: "ch-1", Since: now.Add(-age)}},
		}
		findings := s3queue.Survey{Taken: now}.Examine(q, s3queue.Criteria{OlderThan: 24 * time.Hour})
		if got := fmt.Sprint(findings); (want == "") != (len(findings) == 0) || !strings.Contains(got, want) {
			t.Errorf("after %s: %s", age, got)
		}
	}
}

func FuzzRegistry(f *testing.F) {
	f.Add("1\nch-1\nt\ns\n,,0\nch-2\nu\n,")
	f.Add("")
	f.Add("2\nfrom the future")
	f.Fuzz(func(t *testing.T, text string) {
		registry, pin := s3queue.Registry(text), s3queue.Pin("plan")
		if registry.Has(pin) {
			return
		}
		before, _ := registry.Entries()
		pinned := registry.With(pin)
		after, _ := pinned.Entries()
		if !slices.Equal(after, append(before, pin)) || pinned.With(pin) != pinned || pinned.Without(pin) != registry {
			t.Fatalf("pinning and unpinning %q gives %q, then %q", text, pinned, pinned.Without(pin))
		}
	})
}
