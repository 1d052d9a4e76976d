package ddl

import (
	"regexp"
	"strings"
)

// The statements of a cutover. A dry run prints what apply sends because both
// build it here. Names are quoted already, as Name returns them.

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

// UsesHashRing reports whether the table leaves each file to one replica alone.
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

// Exchange swaps two tables. Views stay with the name. A second one swaps back.
func Exchange(a, b string) string { return "EXCHANGE TABLES " + a + " AND " + b }

// Rename is only for a queue that has no view. One that has discards its rows from then on.
func Rename(from, to string) string { return "RENAME TABLE " + from + " TO " + to }

// Drop removes a table for good.
func Drop(name string) string { return "DROP TABLE " + name + " SYNC" }

// standIn takes the place of a hidden secret in a trial. It is valid base64.
const standIn = "standsIn"

// TrialName is the name in a table's Trial.
func TrialName(database, uuid string) string { return Name(database, "keepermig_trial_"+uuid) }

// Trial is a CREATE with the table's engine arguments, on its tree, but with
// another column. A server resolves the arguments, reads the tree's metadata, and
// only then rejects it.
func (c *Create) Trial(name, tree string) string {
	var args []string
	for _, arg := range c.args {
		args = append(args, strings.ReplaceAll(c.text(arg), Hidden, standIn))
	}
	return "CREATE TABLE " + name + " (keepermig_trial UInt8) ENGINE = " + c.Engine + "(" + strings.Join(args, ", ") +
		")" +
		" SETTINGS mode = 'unordered', " + PathSetting + " = " + String(tree)
}

// DefinitionTrial is Trial with the table's own columns and settings, for a statement that no server has taken yet.
func (c *Create) DefinitionTrial(name, tree string) (string, error) {
	start := c.at(c.body).end
	widened, err := Parse(c.apply([]edit{{start, start, "keepermig_trial UInt8, "}}))
	if err != nil {
		return "", err
	}
	return strings.ReplaceAll(widened.Rewrite(name, []Setting{{PathSetting, String(tree)}}), Hidden, standIn), nil
}

// Placeholder creates something empty to rehearse with. A view needs no grant on an engine.
func Placeholder(name string) string { return "CREATE VIEW IF NOT EXISTS " + name + " AS SELECT 1" }

// SpareInfix stands between a queue's name and the plan's id in the name of its spare table.
const SpareInfix = "_keepermig_"

var spareSuffix = regexp.MustCompile(SpareInfix + `[0-9a-f]{8}$`)

// WithoutSpareSuffix is the name of a spare table's queue, or any other name as it is.
func WithoutSpareSuffix(name string) string { return spareSuffix.ReplaceAllString(name, "") }
