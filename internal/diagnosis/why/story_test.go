package why

import (
	"errors"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/s3queue"
)

var (
	now  = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)
	then = now.Add(-30 * time.Second)
	node = &s3queue.File{Key: "in/z.csv", Time: then, Exception: "Cannot parse input"}
	read = clickhouse.Try{Host: "ch-1", Ended: then, Rows: 7}
)

// unreadFile is a key that is in the bucket and of which nothing else is known, until it is edited.
func unreadFile(edit func(*facts)) *facts {
	f := &facts{
		Subject: lag.Subject{Name: "logs.events"}, Record: tree.Record{Key: "in/a.csv", Over: s3queue.Absent},
		address: address{bucket: "data", glob: "in/*.csv"}, covered: true, now: now, remembered: now.Add(-time.Hour),
		object: &bucket.Object{Size: 100, Modified: now.Add(-time.Minute)},
	}
	edit(f)
	return f
}

func TestStateIsTheFirstThatTheFactsProve(t *testing.T) {
	denied, claim, reads := errors.New("denied"), &s3queue.Claim{}, []clickhouse.Try{read}
	early := &s3queue.File{Time: now.Add(-time.Hour)}
	for name, c := range map[string]struct {
		want State
		edit func(*facts)
	}{
		"in the bucket":            {Unread, func(*facts) {}},
		"tracked":                  {Processed, func(f *facts) { f.Read, f.Standing = node, tree.Done }},
		"logged and removed":       {Processed, func(f *facts) { f.tries, f.object = reads, nil }},
		"logged and forgotten":     {Unread, func(f *facts) { f.tries = reads }},
		"logged and passed":        {Processed, func(f *facts) { f.tries, f.Over = reads, s3queue.Present }},
		"failed and passed":        {UnderWatermark, func(f *facts) { f.Failure, f.Over = node, s3queue.Present }},
		"skipped":                  {Processed, func(f *facts) { f.Skipped, f.Over = node, s3queue.Present }},
		"came after a skip":        {UnderWatermark, func(f *facts) { f.Skipped, f.Over = early, s3queue.Present }},
		"being retried":            {Failed, func(f *facts) { f.Standing, f.Claim = tree.Retrying, claim }},
		"claimed":                  {Processing, func(f *facts) { f.Claim = claim }},
		"not matched":              {OutsideGlob, func(f *facts) { f.covered = false }},
		"not matched, and passed":  {OutsideGlob, func(f *facts) { f.covered, f.Over = false, s3queue.Present }},
		"in another bucket":        {OutsideGlob, func(f *facts) { f.named, f.Read = "other", node }},
		"absent":                   {NotInBucket, func(f *facts) { f.object = nil }},
		"the bucket is not listed": {Unknown, func(f *facts) { f.object, f.unlisted = nil, denied }},
		"the tree is not read":     {Unknown, func(f *facts) { f.unread = denied }},
		"the watermark is unknown": {Unknown, func(f *facts) { f.Over = s3queue.Unknown }},
	} {
		if got := unreadFile(c.edit).state(); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestStoryTellsWhatHappenedAndWhatToDo(t *testing.T) {
	const (
		at       = " at 2026-01-02 11:59:30 UTC (30s ago)"
		wasRead  = "ch-1 read it" + at + ": 7 rows."
		match    = " --table logs.events --match in/a.csv -o "
		toRepair = "to insert those of its rows that are missing: keepermig plan repair" + match + "repair.json"
		under    = "It sorts under the watermark in/z.csv, so the queue will not read it. " +
			"An ordered queue reads only keys after the greatest key that it has read. " +
			"It arrived at 2026-01-02 11:59:00 UTC (1m0s ago)"
	)
	for name, c := range map[string]struct {
		edit           func(*facts)
		detail, remedy string
	}{
		"read twice": {
			func(f *facts) { f.Standing, f.Read, f.tries = tree.Done, node, []clickhouse.Try{read, read} },
			"It was read 2 times. A target that deduplicates has its rows once at most; " +
				"any other target may have them more than once. " + wasRead + " " + wasRead,
			"to see that its rows have arrived: keepermig verify --table logs.events --match in/a.csv",
		},
		"written again": {
			func(f *facts) {
				f.Standing, f.Read, f.tries, f.object.Modified = tree.Done, node, []clickhouse.Try{read}, now
			},
			wasRead + " The object was written again at 2026-01-02 12:00:00 UTC (0s ago). " +
				"The queue goes by the key, and does not read the new content.",
			"delete its old rows, then: keepermig plan replay" + match + "replay.json",
		},
		"given up": {
			func(f *facts) { f.Standing, f.Failure = tree.GivenUp, node },
			"It failed" + at + ": Cannot parse input. The queue has given up on it.",
			"mend the cause, then: keepermig plan retry" + match + "retry.json",
		},
		"passed within the logs' reach": {
			func(f *facts) { f.Over, f.Watermark = s3queue.Present, node },
			under + ", and as far as the logs show was never read.", toRepair,
		},
		"passed beyond the logs' reach": {
			func(f *facts) { f.Over, f.Watermark, f.remembered = s3queue.Present, node, now },
			under + ". No log or cache shows a read of it, but they do not reach back so far, " +
				"or not every replica was asked: it may well have been read.",
			toRepair,
		},
	} {
		if got := unreadFile(c.edit).tell(); got.Detail != c.detail || got.Remedy.Text != c.remedy {
			t.Errorf("%s:\n got %s | %s\nwant %s | %s", name, got.Detail, got.Remedy, c.detail, c.remedy)
		}
	}
}
