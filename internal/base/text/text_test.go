package text

import (
	"strings"
	"testing"
	"time"
)

func TestDurationsTakeDaysAndWeeks(t *testing.T) {
	const day = 24 * time.Hour
	for given, want := range map[string]time.Duration{
		"7d": 7 * day, " 2W ": 14 * day, "1.5d": 36 * time.Hour, "1w 1d 1h": 193 * time.Hour, "90s": 90 * time.Second,
		"500MS": time.Second / 2, "0": 0,
	} {
		if got, err := ParseDuration(given); got != want || err != nil {
			t.Errorf("%q is %s, %v", given, got, err)
		}
	}
	for _, given := range []string{"", "7", "d", "3M", "1y", "99999999w"} {
		if got, err := ParseDuration(given); err == nil {
			t.Errorf("%q is taken for %s", given, got)
		}
	}
}

func TestNearestFindsSlipsAndNothingElse(t *testing.T) {
	known := []string{"aux", "default", "logs.clicks", "logs.events", "orphan-tree", "stale-unordered"}
	for typed, want := range map[string]string{
		"axu": "aux", "AUX": "aux", "dfeault": "default", "logs.evnets": "logs.events", "events": "logs.events",
		"log.click": "logs.clicks", "orphan": "orphan-tree", "stale_unordered": "stale-unordered",
		"keeper2": "", "metrics.cpu": "", "zk": "", "": "",
	} {
		if got := Nearest(typed, known); got != want {
			t.Errorf("%q is taken for %q", typed, got)
		}
	}
}

func TestClusterTextStaysText(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{Line("a\x1b[2J\n\xff\u202e é"), `a\x1b[2J\n\xff\u202e é`},
		{Shell("logs.events"), "logs.events"},
		{Shell("it's"), `'it'\''s'`},
		{Shell("=key"), "'=key'"},
		{Shell("ends."), "'ends.'"},
		{Shell("a\nb"), `$'a\nb'`},
		{SQLName("logs", "a`b"), "logs.`a\\`b`"},
		{Markdown("<b>|"), `\<b\>\|`},
	} {
		if c.got != c.want {
			t.Errorf("got %s, want %s", c.got, c.want)
		}
	}
}

func TestTextIsReadHoweverItWasSaved(t *testing.T) {
	for _, saved := range []string{"a\n", "\uFEFFa\r\n", "\xff\xfea\x00\r\x00\n\x00"} {
		if got, err := ReadAll(strings.NewReader(saved), 10); string(got) != "a\n" || err != nil {
			t.Errorf("%q reads as %q, %v", saved, got, err)
		}
	}
	if _, err := ReadAll(strings.NewReader("abc"), 2); err == nil {
		t.Error("the limit is passed")
	}
}
