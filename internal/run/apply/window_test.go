package apply

import (
	"testing"
	"time"
)

func TestWindowNext(t *testing.T) {
	for _, c := range []struct{ window, now, want string }{
		{"02:00-04:00 UTC", "2026-06-01T03:00:00Z", "2026-06-01T03:00:00Z"},
		{"02:00-04:00 utc", "2026-06-01T03:51:00Z", "2026-06-02T02:00:00Z"},
		{"23:00-01:00 Z", "2026-06-01T00:30:00Z", "2026-06-01T00:30:00Z"},
		{"23:00-01:00@UTC", "2026-06-01T23:55:00Z", "2026-06-01T23:55:00Z"},
		{" 2:00 - 4:00 +05:30", "2026-06-01T12:00:00Z", "2026-06-01T20:30:00Z"},
		{"22:00-24:00 America/New_York", "2026-01-01T12:00:00Z", "2026-01-02T03:00:00Z"},
		// Clocks go forward that night, so the window closes an hour sooner.
		{"01:00-04:00 Europe/Berlin", "2026-03-29T01:55:00Z", "2026-03-29T23:00:00Z"},
		{"02:00-02:05 UTC", "2026-06-01T02:00:00Z", "0001-01-01T00:00:00Z"},
	} {
		w, err := ParseWindow(c.window)
		if err != nil {
			t.Fatal(err)
		}
		now, _ := time.Parse(time.RFC3339, c.now)
		if next, _ := w.Next(now, 10*time.Minute); next.UTC().Format(time.RFC3339) != c.want {
			t.Errorf("%s at %s: got %s, want %s", c.window, c.now, next.UTC(), c.want)
		}
	}
	for _, bad := range []string{"", "02:00", "25:00-01:00", "02:60-03:00", "02:00-02:00", "02:00-03:00 Mars/Olympus"} {
		if _, err := ParseWindow(bad); err == nil {
			t.Errorf("%q is accepted", bad)
		}
	}
}
