package statement_test

import (
	"testing"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/planning/statement"
)

const (
	engine = " ENGINE = S3Queue('s3://bucket/*', 'CSV') SETTINGS "
	spare  = "CREATE TABLE `logs`.`events_new`"
)

func table() plan.Table {
	return plan.Table{
		Database: "logs", Name: "events", UUID: "u1", Spare: "events_new", KeeperPath: "aux:/new",
		DDL: "CREATE TABLE logs.events (line String)" + engine + "mode = 'unordered', keeper_path = '/old'",
	}
}

func builder(t *testing.T, job plan.Job, planned plan.Table) statement.Table {
	t.Helper()
	sql, err := statement.For(job, planned)
	if err != nil {
		t.Fatal(err)
	}
	return sql
}

func TestSuccessorDiffersOnlyInWhatItsJobChanges(t *testing.T) {
	altered := "CREATE TABLE logs.events (line String, n UInt8)" + engine + "mode = 'unordered'"
	for name, c := range map[string]struct {
		job        plan.Job
		uuid, want string
	}{
		"move": {want: spare + " (line String)" + engine + "mode = 'unordered', keeper_path = 'aux:/new'"},
		"conversion": {
			job: plan.Job{Conversion: &plan.Conversion{Buckets: 4}},
			want: spare + " (line String)" + engine +
				`mode = 'ordered', keeper_path = 'aux:/new', buckets = 4, last_processed_path = 'in/it\'s.csv'`,
		},
		"alteration": {
			job: plan.Job{Alteration: &plan.Alteration{DDL: altered}}, uuid: "u2",
			want: spare + " UUID 'u2' (line String, n UInt8)" + engine + "mode = 'unordered', keeper_path = 'aux:/new'",
		},
	} {
		planned := table()
		planned.SuccessorUUID = c.uuid
		sql := builder(t, c.job, planned)
		if got := sql.Rewrite(sql.Successor, "in/it's.csv"); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestCloneSetsOnlyThePathAndAPlannedUUID(t *testing.T) {
	const rest = " AS `logs`.`events` SETTINGS keeper_path = 'aux:/new'"
	for uuid, want := range map[string]string{"": spare + rest, "u2": spare + " UUID 'u2'" + rest} {
		planned := table()
		planned.SuccessorUUID = uuid
		if got := builder(t, plan.Job{}, planned).Clone(); got != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}
}

// A resumed run finds the views of an earlier one by this name.
func TestPlaceholderIsNamedForPlanTableAndPurpose(t *testing.T) {
	got := builder(t, plan.Job{PlanID: "0123abcd-ffff"}, table()).Placeholder("a")
	if want := "keepermig_0123abcd_u1_a"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestEitherStatementMustParse(t *testing.T) {
	good, bad := table().DDL, "SELECT 1"
	for present, next := range map[string]string{good: bad, bad: good} {
		job := plan.Job{Alteration: &plan.Alteration{DDL: next}}
		if _, err := statement.For(job, plan.Table{DDL: present}); err == nil {
			t.Errorf("no error for %q altered to %q", present, next)
		}
	}
}
