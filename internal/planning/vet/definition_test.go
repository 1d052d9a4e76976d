package vet

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/plan"
)

const (
	engine  = " ENGINE = S3Queue('s3://bucket/*', 'CSV') SETTINGS mode = 'unordered'"
	present = "CREATE TABLE logs.events (line String)" + engine
	planned = "CREATE TABLE logs.events (line String, n UInt8)" + engine
	edited  = "CREATE TABLE logs.events (line String, m UInt8)" + engine
	another = "CREATE TABLE logs.other (id UInt8)" + engine
)

// inDirWith enters a new directory that has those of the files that are not empty.
func inDirWith(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, sql := range files {
		if sql == "" {
			continue
		}
		if err := os.WriteFile(name, []byte(sql), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestDefinitionIsPickedFromAmongOtherStatements(t *testing.T) {
	inDirWith(t, map[string]string{"new.sql": "SELECT 1;\n" + another + ";\n" + planned + ";\n"})
	create, err := readDefinition("new.sql", "logs", "events")
	if err != nil {
		t.Fatal(err)
	}
	if got := create.ColumnNames(); !slices.Equal(got, []string{"line", "n"}) {
		t.Errorf("columns %q", got)
	}
}

func TestFileWithoutOneWholeDefinitionIsRejected(t *testing.T) {
	for want, sql := range map[string]string{
		"it creates logs.other, and not logs.events; check --table":   another,
		"it creates logs.events 2 times; keep only the new statement": present + ";" + planned,
		"its statement lists no columns; write them out, as SHOW CREATE TABLE does": "CREATE TABLE logs.events" +
			engine,
	} {
		inDirWith(t, map[string]string{"new.sql": sql})
		if _, err := readDefinition("new.sql", "logs", "events"); fmt.Sprint(err) != "new.sql: "+want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestDefinitionThatIsReadAgainMustBeThePlannedOne(t *testing.T) {
	const stale = "the plan is stale: %s has changed in more than its secrets since the plan was made"
	for name, c := range map[string]struct{ recorded, given, cause string }{
		"unchanged":                  {recorded: planned},
		"given on another machine":   {given: planned},
		"the present table is given": {recorded: planned, given: present},
		"edited":                     {recorded: edited, cause: fmt.Sprintf(stale, "new.sql")},
		"an edited one is given":     {planned, edited, fmt.Sprintf(stale, "given.sql")},
		"missing": {cause: "the new definition of logs.events is read again for its secrets " +
			"(stat new.sql: no such file or directory)"},
	} {
		inDirWith(t, map[string]string{"new.sql": c.recorded, "given.sql": c.given})
		create, err := reread([]string{"given.sql"}, plan.Alteration{File: "new.sql", DDL: planned},
			plan.Table{Database: "logs", Name: "events", DDL: present})
		if c.cause == "" {
			if err != nil || !slices.Equal(create.ColumnNames(), []string{"line", "n"}) {
				t.Errorf("%s: the planned statement is not read: %v", name, err)
			}
		} else if refusal, is := errors.AsType[*fault.Refusal](err); !is || refusal.Cause != c.cause {
			t.Errorf("%s: got %v, want %s", name, err, c.cause)
		}
	}
}
