package ddl

import (
	"regexp"
	"strings"
)

// This file builds the statements of a cutover. A dry run prints exactly what apply sends, because both build their
// statements here. Table names must already be quoted, as Name returns them.

// Settings that keepermig reads or changes.
const (
	PathSetting          = "keeper_path"
	DeduplicationSetting = "deduplication_v2"
	HashRingSetting      = "enable_hash_ring_filtering"
	WatermarkSetting     = "last_processed_path"
	ParallelSetting      = "parallel_inserts"
	SelectCommitsSetting = "commit_on_select"
)

// Turn sets the named settings of a table to 1 or 0.
func (c *Create) Turn(name string, on bool, settings ...string) string {
	value := "0"
	if on {
		value = "1"
	}
	list := make([]Setting, len(settings))
	for i, setting := range settings {
		list[i] = Setting{setting, value}
	}
	return c.Modify(name, list)
}

// Modify gives a table other values of some settings.
func (c *Create) Modify(name string, settings []Setting) string {
	return "ALTER TABLE " + name + " MODIFY SETTING " + c.list(settings)
}

// UsesHashRing reports whether the table assigns each file to one replica, which alone may read it.
func (c *Create) UsesHashRing() bool {
	return IsOn(c.Setting(HashRingSetting)) && !strings.EqualFold(c.Setting("mode"), "ordered")
}

// Pause keeps a queue from starting new batches.
func Pause(name string) string { return "SYSTEM PAUSE " + name }

// Unpause undoes Pause.
func Unpause(name string) string { return "SYSTEM START " + name }

// Detach stops a queue so that it stays stopped across a restart.
func Detach(name string) string { return "DETACH TABLE " + name + " PERMANENTLY SYNC" }

// Attach undoes Detach.
func Attach(name string) string { return "ATTACH TABLE " + name }

// Exchange swaps the names of two tables. A view stays with the name, and so reads from the other table. Running the
// statement again swaps the tables back.
func Exchange(a, b string) string { return "EXCHANGE TABLES " + a + " AND " + b }

// Rename is only for a queue that has no view. A queue that is renamed under a view discards its rows from then on.
func Rename(from, to string) string { return "RENAME TABLE " + from + " TO " + to }

// Drop removes a table for good.
func Drop(name string) string { return "DROP TABLE " + name + " SYNC" }

// standIn takes the place of a hidden secret in a trial. It is valid base64.
const standIn = "standsIn"

// TrialName returns the name of the table that a Trial tries to create.
func TrialName(database, uuid string) string { return Name(database, "keepermig_trial_"+uuid) }

// Trial returns a CREATE that is meant to fail. It has the table's engine arguments and its tree, but another column. A
// server resolves the arguments and reads the tree's metadata before it rejects the statement.
func (c *Create) Trial(name, tree string) string {
	var args []string
	for _, arg := range c.args {
		args = append(args, strings.ReplaceAll(c.text(arg), Hidden, standIn))
	}
	return "CREATE TABLE " + name + " (keepermig_trial UInt8) ENGINE = " + c.Engine + "(" + strings.Join(args, ", ") +
		")" +
		" SETTINGS mode = 'unordered', " + PathSetting + " = " + String(tree)
}

// DefinitionTrial is Trial with the table's own columns and settings, for a statement that no server has accepted yet.
func (c *Create) DefinitionTrial(name, tree string) (string, error) {
	start := c.at(c.body).end
	widened, err := Parse(c.apply([]edit{{start, start, "keepermig_trial UInt8, "}}))
	if err != nil {
		return "", err
	}
	return strings.ReplaceAll(widened.Rewrite(name, []Setting{{PathSetting, String(tree)}}), Hidden, standIn), nil
}

// Placeholder creates an empty view to rehearse with. Unlike a table, a view needs no grant on an engine.
func Placeholder(name string) string { return "CREATE VIEW IF NOT EXISTS " + name + " AS SELECT 1" }

// SpareInfix stands between a queue's name and the plan's id in the name of its spare table.
const SpareInfix = "_keepermig_"

var spareSuffix = regexp.MustCompile(SpareInfix + `[0-9a-f]{8}$`)

// WithoutSpareSuffix returns the name of the queue that a spare table belongs to. It returns any other name unchanged.
func WithoutSpareSuffix(name string) string { return spareSuffix.ReplaceAllString(name, "") }
