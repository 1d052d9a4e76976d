package s3queue_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/s3queue"
)

var now = time.Unix(1_800_000_000, 0)

// healthy is an unordered queue on one replica, of which there is nothing to report.
func healthy() (s3queue.Survey, *s3queue.Queue) {
	metadata := s3queue.Metadata{Mode: s3queue.Unordered, Format: "CSV", AfterProcessing: "keep", Limit: 1000}
	at := s3queue.Location{Keeper: "default", Path: "/queues/events"}
	tables := []s3queue.Table{{
		Host: "ch-1", Address: "ch-1:9000", Database: "logs", Name: "events", UUID: "u1",
		Location: at, Declared: metadata, Views: []string{"logs.view"},
	}}
	s := s3queue.Survey{
		Taken:    now,
		Replicas: []s3queue.Replica{{Host: "ch-1", Address: "ch-1:9000", Version: "26.7.1", Tables: tables}},
		Queues: []s3queue.Queue{{
			Location: at, Exists: true, Open: true, Mode: metadata.Mode, Metadata: metadata, RawMetadata: []byte("{}"),
			HasRegistry: true, Registry: "0\nch-1\nu1\n", Tables: tables, Processed: 799, Znodes: 806, Changed: now,
		}},
	}
	return s, &s.Queues[0]
}

// TestExamine changes one fact of a healthy queue. That a server leaves such facts is shown in tests.
func TestExamine(t *testing.T) {
	type queue = s3queue.Queue
	unowned := func(q *queue, still time.Duration) {
		q.Tables, q.Registry, q.Changed = nil, "0\nch-1\ngone\n", now.Add(-still)
	}
	claimed := func(q *queue, ago time.Duration) {
		q.Claims = []s3queue.Claim{{Node: "processing/1", Host: "ch-1", Since: now.Add(-ago)}}
	}
	for name, c := range map[string]struct {
		change func(*queue)
		want   s3queue.Code
	}{
		"nothing":             {func(*queue) {}, ""},
		"four fifths tracked": {func(q *queue) { q.Processed = 800 }, s3queue.NearLimit},
		"at the limit":        {func(q *queue) { q.Processed = 1000 }, s3queue.ReingestRisk},
		"at the limit, with the objects deleted": {func(q *queue) {
			q.Processed, q.Metadata.AfterProcessing, q.Tables[0].Declared.AfterProcessing = 1000, "delete", "delete"
		}, ""},
		"a TTL": {func(q *queue) {
			q.Metadata.TTLSeconds, q.Tables[0].Declared.TTLSeconds = 9, 9
		}, s3queue.ReingestRisk},
		"no limit": {func(q *queue) {
			q.Metadata.Limit, q.Tables[0].Declared.Limit = 0, 0
		}, s3queue.UnboundedTracking},
		"a million znodes":     {func(q *queue) { q.Znodes = 1_000_000 }, s3queue.Oversized},
		"another limit in DDL": {func(q *queue) { q.Tables[0].Declared.Limit = 5 }, s3queue.MetadataMismatch},
		"a fresh claim":        {func(q *queue) { claimed(q, time.Minute) }, ""},
		"an old claim":         {func(q *queue) { claimed(q, time.Hour) }, s3queue.AbandonedClaim},
		"a failure":            {func(q *queue) { q.Failed = 1 }, s3queue.FailedFiles},
		"a settled counter":    {func(q *queue) { q.StaleRetries.Nodes = 1 }, s3queue.StaleRetryMarker},
		"a passed file":        {func(q *queue) { q.Passed = []string{"in/a.csv"} }, s3queue.PassedUnread},
		"a bad payload":        {func(q *queue) { q.Malformed.Nodes = 1 }, s3queue.MalformedPayload},
		"a fence":              {func(q *queue) { q.Open = false }, s3queue.Fenced},
		"no tree":              {func(q *queue) { q.Exists, q.RawMetadata = false, nil }, s3queue.MissingTree},
		"no Keeper":            {func(q *queue) { q.Exists, q.Unread = false, "not given" }, s3queue.UnseenTree},
		"no owner, and recent": {func(q *queue) { unowned(q, time.Hour) }, ""},
		"no owner, and still":  {func(q *queue) { unowned(q, 25*time.Hour) }, s3queue.OrphanTree},
		"a stranger's":         {func(q *queue) { q.Tables, q.Registry = nil, "0\nch-9\nu9\n" }, s3queue.UnknownOwner},
	} {
		s, q := healthy()
		c.change(q)
		var got, want []s3queue.Code
		for _, f := range s.Examine(*q, s3queue.Criteria{OlderThan: 24 * time.Hour}) {
			got = append(got, f.Code)
		}
		if c.want != "" {
			want = append(want, c.want)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

// Opposite advice on the two trees would have the operator drop both tables.
func TestTwoTreesOfOneAgeGetTheSameAdvice(t *testing.T) {
	s, q := healthy()
	q.Tables[0].Source = "s3://bucket/*"
	stray := *q
	stray.Path, stray.Tables = "/queues/stray", slices.Clone(q.Tables)
	stray.Tables[0].Location, stray.Tables[0].Host = stray.Location, "ch-2"
	s.Queues = append(s.Queues, stray)
	var remedies []string
	for _, tree := range s.Queues {
		for _, f := range s.Examine(tree, s3queue.Criteria{}) {
			if f.Code == s3queue.TwoTrees {
				remedies = append(remedies, f.Remedy.Text)
			}
		}
	}
	if len(remedies) != 2 || remedies[0] != remedies[1] {
		t.Errorf("got the remedies %q, want one remedy twice", remedies)
	}
}

func TestManualHasARowForEachFinding(t *testing.T) {
	page, err := os.ReadFile("../docs/findings.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, code := range s3queue.Codes() {
		if !strings.Contains(string(page), "\n| `"+string(code)+"` |") {
			t.Errorf("docs/findings.md has no row for %s", code)
		}
	}
}

func TestCutoverThatNoRunAttendsIsAnError(t *testing.T) {
	for silence, want := range map[time.Duration]s3queue.Severity{0: s3queue.Info, time.Minute: s3queue.Error} {
		s, q := healthy()
		q.Tables, q.Heartbeat = nil, now.Add(-silence)
		q.Hold = &s3queue.Hold{Plan: "p", Stage: s3queue.HoldDraining}
		if got := s.Examine(*q, s3queue.Criteria{}); len(got) != 1 || got[0].Severity != want {
			t.Errorf("after %s of silence: %+v", silence, got)
		}
	}
}

func TestRemedyKeepsTheAgeThatFoundAnOrphan(t *testing.T) {
	for age, ending := range map[time.Duration]string{
		time.Nanosecond: " --older-than 0s", time.Hour: " --older-than 1h0m0s", s3queue.OrphanAge: "clean.json",
	} {
		s, q := healthy()
		q.Tables, q.Registry, q.Changed = nil, "0\nch-1\ngone\n", now.Add(-s3queue.OrphanAge)
		got := s.Examine(*q, s3queue.Criteria{OlderThan: age})
		if len(got) != 1 || !strings.HasSuffix(got[0].Remedy.Text, ending) {
			t.Errorf("with %s: %+v", age, got)
		}
	}
}
