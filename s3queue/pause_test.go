package s3queue_test

import (
	"bytes"
	"os"
	"testing"

	"github.com/keepermig/keepermig/s3queue"
)

func TestPauseOfVersion1Opens(t *testing.T) {
	sample, err := os.ReadFile("testdata/pause-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	p, err := s3queue.ParsePause(sample)
	if err != nil || !bytes.Equal(p.Bytes(), bytes.TrimSpace(sample)) {
		t.Fatal(string(p.Bytes()), err)
	}
	renamed, found := p.Counterpart(s3queue.Table{Host: "ch-2", Database: "logs", Name: "clicks"})
	if !found || len(renamed.Views) != 2 || renamed.DDL != p.Tables[0].DDL {
		t.Errorf("a renamed table on ch-2 stands for %+v", renamed)
	}
	later := bytes.Replace(sample, []byte(`"version":1`), []byte(`"version":2`), 1)
	if _, err := s3queue.ParsePause(later); err == nil {
		t.Error("a pause of a later version was read")
	}
}
