package ddl

// The statements of a cutover. A dry run prints what apply sends because both
// build it here. Names are quoted already, as Name returns them.

// Settings that keepermig reads or changes.
const (
	PathSetting          = "keeper_path"
	DeduplicationSetting = "deduplication_v2"
	WatermarkSetting     = "last_processed_path"
)

// Deduplicate sets deduplication_v2. While it is off, a DETACH finishes the
// file that the table is reading instead of abandoning it half inserted.
func (c *Create) Deduplicate(name string, on bool) string {
	value := "0"
	if on {
		value = "1"
	}
	return "ALTER TABLE " + name + " MODIFY SETTING " + c.list([]Setting{{DeduplicationSetting, value}})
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

// Drop removes a table for good.
func Drop(name string) string { return "DROP TABLE " + name + " SYNC" }
