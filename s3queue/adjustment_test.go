package s3queue_test

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/s3queue"
)

func TestAdjustmentOfVersion1Opens(t *testing.T) {
	sample, err := os.ReadFile("testdata/adjustment-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	a, err := s3queue.ParseAdjustment(sample)
	if err != nil || !bytes.Equal(a.Bytes(), bytes.TrimSpace(sample)) {
		t.Fatal(string(a.Bytes()), err)
	}
	const node = "buckets/1/processed"
	crosses := func(node, key string) bool {
		crossed, upwards := a.Crosses(node, key)
		return crossed && upwards == (a.Code == s3queue.Skip)
	}
	if crosses(node, "in/2.csv") || !crosses(node, "in/5.csv") || crosses("processed", "in/5.csv") {
		t.Errorf("%+v crosses other keys than it should", a.Moves)
	}
}

func TestProgressChanges(t *testing.T) {
	const ordered = `{"mode":"ordered","format_name":"CSV","columns":"a","tracked_files_limit":10,"buckets":0,` +
		`"processing_threads_num":4}`
	for to, want := range map[[2]string][]string{
		{`"CSV","columns":"a"`, `"TSV","columns":"b"`}: nil,
		{`:10`, `:0`}: nil,
		{`:0,"processing_threads_num":4`, `:4,"processing_threads_num":9`}: nil,
		{`:10`, `:9`}:                       nil,
		{`:4`, `:16`}:                       {"it has 4 buckets and would have 16"},
		{`}`, `,"bucketing_mode":"other"}`}: {`bucketing_mode is "path" and would be "other"`},
		{`"ordered"`, `"unordered"`}:        {"mode is ordered and would be unordered"},
	} {
		if got := s3queue.ProgressChanges([]byte(ordered),
			[]byte(strings.Replace(ordered, to[0], to[1], 1))); !slices.Equal(got, want) {
			t.Errorf("with %s: %q", to, got)
		}
	}
}
