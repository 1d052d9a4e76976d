package clickhouse

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/s3queue"
)

// engine is a queue engine and its system tables.
type engine struct {
	name, settings, log string
	// caches names the engine's system table of file states: first by its present name, then by its name before 26.1.
	caches []string
}

var engines = []engine{
	{"S3Queue", "s3_queue_settings", "s3queue_log", []string{"s3queue_metadata_cache", "s3queue"}},
	{"AzureQueue", "azure_queue_settings", "azure_queue_log", []string{"azure_queue_metadata_cache", "azure_queue"}},
}

// engineNamed finds an engine by its name. It falls back on S3Queue, as for a detached table whose engine cannot be
// seen.
func engineNamed(name string) engine {
	if i := slices.IndexFunc(engines, func(e engine) bool { return e.name == name }); i >= 0 {
		return engines[i]
	}
	return engines[0]
}

const claimTTLSetting = "persistent_processing_node_ttl_seconds"

// readSettings are the settings that we ask a server for, in addition to the path. Each maps to the value that is
// assumed if neither the server nor the DDL gives one.
var readSettings = map[string]string{
	ddl.DeduplicationSetting: "1",
	ddl.ParallelSetting:      "0",
	ddl.SelectCommitsSetting: "0",
	"processing_threads_num": "0",
	claimTTLSetting:          "21600",
	"polling_min_timeout_ms": "1000",
	"polling_max_timeout_ms": "600000",
	"polling_backoff_ms":     "30000",
}

// addTables adds an engine's tables to out, except those whose keeper_path cannot be found out.
func (r *Replica) addTables(ctx context.Context, out *s3queue.Replica, e engine, tables []s3queue.Table) error {
	if len(tables) == 0 {
		return nil
	}
	isLoading := r.unlisted.Load() != nil // the table of settings would wait for every database, or fail
	// A user who lacks a grant still asks, so that the command is refused and names the grant.
	isNeedlessRisk := out.Traits.SettingsTableCrashes && out.Blind == "" && statementsSuffice(out.Traits, tables)
	if isLoading || isNeedlessRisk || !r.shutdowns.beginRead() {
		addInferred(out, tables)
		return nil
	}
	settings, err := r.queueSettings(ctx, e)
	r.shutdowns.endRead()
	switch Code(err) {
	case CodeUnknownTable:
		out.Unseen = append(out.Unseen,
			"has no system."+e.settings+", so its queues' paths are worked out from their DDL")
		addInferred(out, tables)
		return nil
	case codeLogicalError: // some queue on the server is being detached or dropped
		addInferred(out, tables)
		return nil
	}
	for _, t := range tables {
		own := settings[[2]string{t.Database, t.Name}]
		if own[ddl.DeduplicationSetting] != "" {
			out.Traits = s3queue.Probes{Version: out.Version, ParsesPause: out.CanPause,
				ShowsDeduplication: true}.Traits()
		}
		if t.Traits = out.Traits; own[ddl.PathSetting] != "" {
			out.Tables = append(out.Tables, withSettings(t, own))
		} else if slices.Contains(out.LazyDatabases, t.Database) { // the table of settings does not see past a proxy
			addInferred(out, []s3queue.Table{t})
		}
	}
	return err
}

// queueSettings reads the settings of an engine's tables. It asks for them by name, since other settings can hold
// secrets in clear text.
func (r *Replica) queueSettings(ctx context.Context, e engine) (map[[2]string]map[string]string, error) {
	settings := map[[2]string]map[string]string{}
	names := []string{ddl.String(ddl.PathSetting)}
	for _, name := range slices.Sorted(maps.Keys(readSettings)) {
		names = append(names, ddl.String(name))
	}
	query := "SELECT database, table, name, value FROM system." + e.settings +
		" WHERE name IN (" + strings.Join(names, ", ") + ")"
	err := r.each(ctx, query, func(scan scanner) error {
		var key [2]string
		var name, value string
		err := scan(&key[0], &key[1], &name, &value)
		if settings[key] == nil {
			settings[key] = map[string]string{}
		}
		settings[key][name] = value
		return err
	})
	return settings, err
}

// number parses a UInt64. It caps the value, so that adding to it cannot overflow.
func number(value string) int64 {
	n, _ := strconv.ParseUint(value, 10, 64)
	return int64(min(n, 1<<62))
}

// duration caps the value where a Duration would soon overflow.
func duration(value string, unit time.Duration) time.Duration {
	return time.Duration(min(number(value), 1<<32)) * unit
}

// masked parses a statement with its secrets hidden.
func masked(statement string) (*ddl.Create, error) {
	create, err := ddl.Parse(statement)
	if err != nil || create.Masked() == statement {
		return create, err
	}
	return ddl.Parse(create.Masked())
}

func identityOf(t s3queue.Table) s3queue.Identity {
	return s3queue.Identity{Database: t.Database, DatabaseUUID: t.DatabaseUUID, Name: t.Name, UUID: t.UUID}
}

// withSettings fills in a table's settings, and prefers the DDL to the server's table of settings. That system table
// wrongly shows the default for parallel_inserts, and for every setting that the DDL spells with the prefix s3queue_.
func withSettings(t s3queue.Table, shown map[string]string) s3queue.Table {
	t.Location = s3queue.ParseLocation(shown[ddl.PathSetting])
	create, err := masked(t.DDL)
	if err != nil {
		t.DDL = "" // it cannot be masked, so it is not kept
		return t
	}
	value := func(name string) string { return cmp.Or(create.Setting(name), shown[name]) }
	t.Deduplicates, t.ParallelInserts = ddl.IsOn(value(ddl.DeduplicationSetting)), ddl.IsOn(value(ddl.ParallelSetting))
	t.CommitsOnSelect = ddl.IsOn(value(ddl.SelectCommitsSetting))
	t.Threads = number(value("processing_threads_num"))
	t.ClaimTTL = duration(value(claimTTLSetting), time.Second)
	t.DDL, t.Source, t.HashRing = create.Masked(), create.Source(), create.UsesHashRing()
	t.WrittenPath = create.Setting(ddl.PathSetting)
	t.MovePrefix, t.MovesIntoGlob = create.MovePrefix(), create.MovesIntoGlob()
	t.ListsUnsorted = s3queue.ListsUnsorted(create.Bucket())
	millis := func(name string) time.Duration {
		return duration(cmp.Or(value(name), readSettings[name]), time.Millisecond)
	}
	t.Polling = s3queue.Polling{
		Min: millis("polling_min_timeout_ms"), Max: millis("polling_max_timeout_ms"),
		Backoff: millis("polling_backoff_ms"),
	}
	t.Declared = s3queue.Declared(create.Setting)
	return t
}
