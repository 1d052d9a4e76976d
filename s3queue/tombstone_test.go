package s3queue_test

import (
	"bytes"
	"os"
	"testing"

	"github.com/keepermig/keepermig/s3queue"
)

func TestTombstoneOfVersion1Opens(t *testing.T) {
	sample, err := os.ReadFile("testdata/tombstone-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	metadata := []byte(`{"mode":"unordered","format_name":"CSV","columns":"a","after_processing":"keep"}`)
	want := s3queue.Tombstone{Version: 1, Table: "logs.events", MovedTo: s3queue.ParseLocation("aux:/queues/events")}
	if got := s3queue.ParseTombstone(sample); got == nil || *got != want {
		t.Errorf("the sample reads as %+v", got)
	}
	if got := want.Over(metadata); !bytes.Equal(got, bytes.TrimSpace(sample)) {
		t.Errorf("it is written as %s", got)
	}
	if _, err := s3queue.ParseMetadata(sample); err == nil || s3queue.ParseTombstone(metadata) != nil {
		t.Error("a tombstone and a queue's metadata pass for each other")
	}
}
