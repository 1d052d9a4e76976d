package bucket

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/keepermig/keepermig/s3queue"
)

func at(second int) time.Time { return time.Unix(1_700_000_000+int64(second), 0) }

func TestDisorder(t *testing.T) {
	type timed struct {
		key    string
		second int
	}
	for name, c := range map[string]struct {
		listed, gone []timed
		caughtUp     []int
		forgotten    bool
		want         s3queue.Presence
	}{
		"a young queue, all listed":     {listed: []timed{{"a", 0}, {"b", 0}}, want: s3queue.Absent},
		"listed, late within the limit": {listed: []timed{{"a", 2}, {"z", 0}}, want: s3queue.Absent},
		"listed, late":                  {listed: []timed{{"a", 3}, {"z", 0}}, want: s3queue.Present},
		"gone, read late":               {gone: []timed{{"z", 0}, {"a", 6}}, want: s3queue.Present},
		"listed, later than one gone":   {gone: []timed{{"z", 0}}, listed: []timed{{"a", 6}}, want: s3queue.Present},
		"gone, rising, with a rest":     {gone: []timed{{"a", 0}, {"z", 6}}, want: s3queue.Absent},
		"gone, read as one backlog": {
			gone: []timed{{"a", 0}, {"b", 1}, {"c", 2}, {"d", 3}, {"e", 4}}, want: s3queue.Unknown,
		},
		"gone, and the queue kept up": {
			gone: []timed{{"a", 0}, {"b", 2}, {"c", 4}}, caughtUp: []int{0, 4}, want: s3queue.Absent,
		},
		"all forgotten, and nothing known": {forgotten: true, want: s3queue.Unknown},
	} {
		a := Arrivals{Forgotten: c.forgotten}
		for _, o := range c.listed {
			a.Listed(Object{Key: o.key, Modified: at(o.second)})
			a.Read(Read{o.key, at(o.second), at(o.second)}, true)
		}
		for _, o := range c.gone {
			a.Read(Read{o.key, at(o.second), at(o.second)}, false)
		}
		for _, second := range c.caughtUp {
			a.CaughtUp(at(second))
		}
		if got := a.Disorder(2 * time.Second); got.Presence != c.want {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

// store has some keys, and with blind cannot be asked for them.
type store struct {
	Source
	keys  []string
	blind bool
}

func (s store) LookUp(_ context.Context, key string) (s3queue.Presence, error) {
	switch {
	case s.blind:
		return s3queue.Unknown, nil
	case slices.Contains(s.keys, key):
		return s3queue.Present, nil
	}
	return s3queue.Absent, nil
}

func TestOmission(t *testing.T) {
	for name, c := range map[string]struct {
		shown int
		store store
		want  s3queue.Presence
	}{
		"none shown, and all gone":    {0, store{}, s3queue.Absent},
		"none shown, and none to ask": {0, store{blind: true}, s3queue.Unknown},
		"some shown, and none to ask": {1, store{blind: true}, s3queue.Absent},
		"the greatest is there":       {1, store{keys: []string{"k99"}}, s3queue.Present},
		"the one read last is there":  {1, store{keys: []string{"k50"}}, s3queue.Present},
	} {
		census := Census{Tracked: 100 + c.shown, Shown: c.shown}
		for i := range 100 {
			census.Miss(s3queue.File{Key: fmt.Sprintf("k%02d", i), Time: at(-(i - 50) * (i - 50))})
		}
		if got, err := census.Omission(t.Context(), c.store); err != nil || got.Presence != c.want {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
}

func TestSweepCountsOnlyUnreadObjectsUnderTheWatermark(t *testing.T) {
	var s Sweep
	s.Add(Object{Key: "a", Size: 1}, Unread)
	s.Add(Object{Key: "b"}, Unread)
	s.Add(Object{Key: "c", Size: 1}, Failed)
	s.Add(Object{Key: "d", Size: 1}, Tracked)
	s.Add(Object{Key: "e", Size: 1}, Unread)
	if s.Watermark != "d" || s.Gaps != 1 || !slices.Equal(s.Examples(), []string{"a"}) {
		t.Errorf("%+v", s)
	}
}
