package main

import (
	"testing"
	"time"
)

func TestPastTime(t *testing.T) {
	now := time.Date(2026, 12, 8, 6, 0, 0, 0, time.UTC)
	for given, hour := range map[string]int{
		"2026-12-01": 0, " 7D ": 6, "1w": 6, "6d23h": 7, "2026-12-01T08:00:00+02:00": 6, "2026-12-01t08:00:00z": 8,
		"2026-12-01 09:00:00 UTC": 9, "2026-12-01 10:00": 10,
	} {
		if got, err := pastTime("before", given, now); err != nil ||
			!got.Equal(time.Date(2026, 12, 1, hour, 0, 0, 0, time.UTC)) {
			t.Errorf("%q is %s, %v", given, got, err)
		}
	}
	for _, given := range []string{"", "7", "-7d", "01/12/2026", "2026-13-01", "0001-01-01", "3M", "2062-12-01"} {
		if got, err := pastTime("before", given, now); err == nil {
			t.Errorf("%q is taken for %s", given, got)
		}
	}
}
