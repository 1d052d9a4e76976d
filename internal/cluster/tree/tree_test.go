package tree

import (
	"errors"
	"testing"
	"time"

	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

func TestOnlyAFilesOwnNodeUnderAnOrderedTreeIsStale(t *testing.T) {
	name, data := s3queue.NodeName("in/a.csv"), s3queue.ReadPayload("in/a.csv", time.Unix(1, 0))
	for what, c := range map[string]struct {
		mode     s3queue.Mode
		path     string
		children bool
		want     bool
	}{
		"a file":                   {s3queue.Ordered, "processed/" + name, false, true},
		"an unordered queue's":     {s3queue.Unordered, "processed/" + name, false, false},
		"the watermark":            {s3queue.Ordered, "processed", false, false},
		"a shard's watermark":      {s3queue.Ordered, "processed/0", false, false},
		"a failure":                {s3queue.Ordered, "failed/" + name, false, false},
		"a counter of retries":     {s3queue.Ordered, "processed/" + name + s3queue.RetriableSuffix, false, false},
		"a node that has children": {s3queue.Ordered, "processed/" + name, true, false},
	} {
		n := keeper.Node{Path: c.path, Data: data}
		if c.children {
			n.Stat.Children = 1
		}
		if got := (Queue{Metadata: s3queue.Metadata{Mode: c.mode}}).IsStale(n); got != c.want {
			t.Errorf("%s: got %t; want %t", what, got, c.want)
		}
	}
}

func TestAKeyIsJudgedByItsWatermarkUnlessThatIsInDoubt(t *testing.T) {
	keys := map[string]s3queue.File{s3queue.ProcessedNode: {Key: "m"}}
	for name, c := range map[string]struct {
		watermarks WatermarkIndex
		key        string
		over       s3queue.Presence
		at         bool
	}{
		"below":     {WatermarkIndex{keys: keys}, "a", s3queue.Present, false},
		"at":        {WatermarkIndex{keys: keys}, "m", s3queue.Present, true},
		"above":     {WatermarkIndex{keys: keys}, "m0", s3queue.Absent, false},
		"unordered": {WatermarkIndex{}, "a", s3queue.Absent, false},
		"in doubt":  {WatermarkIndex{keys: keys, doubt: errors.New("misplaced")}, "m", s3queue.Unknown, false},
	} {
		if over, at := c.watermarks.Over(c.key), c.watermarks.At(c.key); over != c.over || at != c.at {
			t.Errorf("%s: got %v, %t; want %v, %t", name, over, at, c.over, c.at)
		}
	}
}

func TestAnEmptyNodeIsARemnantOnlyIfItCanHaveBeenAQueuesRoot(t *testing.T) {
	remnants := &Remnants{Prefixes: []string{"/queues", "/"}}
	for name, c := range map[string]struct {
		path string
		stat keeper.Stat
		want bool
	}{
		"never used":         {"/queues/q", keeper.Stat{}, true},
		"emptied":            {"/queues/q", keeper.Stat{ChildVersion: 10}, true},
		"a former parent":    {"/queues/q", keeper.Stat{ChildVersion: 9}, false},
		"with data":          {"/queues/q", keeper.Stat{Size: 1}, false},
		"ephemeral":          {"/queues/q", keeper.Stat{Ephemeral: true}, false},
		"outside the prefix": {"/queues2/q", keeper.Stat{}, false},
		"named by a UUID":    {"/queues/123e4567-e89b-12d3-a456-426614174000", keeper.Stat{}, false},
	} {
		if got := remnants.isBare(s3queue.ParseLocation(c.path), c.stat); got != c.want {
			t.Errorf("%s: got %t; want %t", name, got, c.want)
		}
	}
}
