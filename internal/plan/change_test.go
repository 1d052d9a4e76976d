package plan_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// change is between two statements, each given as a glob and settings.
func change(t *testing.T, mode s3queue.Mode, before, after string) plan.Change {
	t.Helper()
	parse := func(definition string) *ddl.Create {
		glob, settings, _ := strings.Cut(definition, ", ")
		create, err := ddl.Parse(strings.TrimSuffix(fmt.Sprintf(
			"CREATE TABLE d.q (a String) ENGINE = S3Queue('s3://b/%s', 'CSV') SETTINGS mode = '%s', buckets = 2,%s",
			glob, mode, settings), ","))
		if err != nil {
			t.Fatal(err)
		}
		return create
	}
	c := plan.Change{Outgoing: parse(before), Incoming: parse(after), Table: s3queue.Table{Database: "d", Name: "q"}}
	c.Planned.DDL = c.Outgoing.Masked()
	c.Queue = s3queue.Queue{Mode: mode, Metadata: s3queue.Declared(c.Outgoing.Setting), Processed: 6}
	return c
}

func TestChangesThatAreAllowedAndRefused(t *testing.T) {
	const unordered, ordered = s3queue.Unordered, s3queue.Ordered
	const moves = "after_processing = 'move', after_processing_move_prefix = 'u/done'"
	for _, c := range []struct {
		mode                   s3queue.Mode
		before, after, refusal string
	}{
		{unordered, "u/*", "u/*, polling_backoff_ms = 1", ""},
		{unordered, "u/*", "u/*, a_setting_of_tomorrow = 1", "the setting a_setting_of_tomorrow"},
		{unordered, "u/*", "u/*, commit_on_select = 1", "commit_on_select"},
		{unordered, "u/*", "u/*, persistent_processing_node_ttl_seconds = 5", "a claim could expire"},
		{unordered, "u/*, tracked_files_limit = 10000000", "u/*, tracked_files_limit = 50000", ""},
		{unordered, "u/*, tracked_files_limit = 10000000", "u/*, tracked_files_limit = 25", "too close"},
		{unordered, "u/*, tracked_files_limit = 10000000", "u/*", "the server's default of 1,000"},
		{unordered, "u/*", "u/*, tracked_files_limit = '10k'", "not a plain number"},
		{unordered, "u/*", "u/*, tracked_file_ttl_sec = 60", "tracked_file_ttl_sec"},
		{unordered, "u/*, after_processing = 'delete'", "u/*", "stay in the bucket"},
		{unordered, "u/*, after_processing = 'delete'", "u/*, tracked_files_limit = 0", ""},
		{unordered, "u/in/*, " + moves, "u/**, " + moves, "moves to u/done/"},
		{unordered, "u/in/*, " + moves, "u/{in,new}/*, " + moves, ""},
		{ordered, "eu/*", "{eu,us}/*", "another series"},
		{ordered, "{eu,us}/*", "eu/*", ""},
		{ordered, "2026/*", "2027/*", ""},
		{ordered, "2026/*", "2025/*", "sort under"},
		{ordered, "u/*.csv", "u/*.{csv,gz}", ""},
		{ordered, "u/*", "u/*, parallel_inserts = 1", "parallel_inserts"},
		{ordered, "u/*", "u/*, last_processed_path = 'u/5'", "last_processed_path"},
	} {
		change := change(t, c.mode, c.before, c.after)
		change.Table.ClaimTTL = 6 * time.Hour
		err := change.Check()
		if err == nil && change.NeedsListing() {
			err = change.CheckObjects(plan.Reach{Read: 6}, time.Now())
		}
		if (err == nil) != (c.refusal == "") || !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("from %s to %s: want %q, got %v", c.before, c.after, c.refusal, err)
		}
	}
}
