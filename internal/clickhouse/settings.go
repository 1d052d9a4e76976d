package clickhouse

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/ddl"
	"github.com/keepermig/keepermig/s3queue"
)

// queueSettings names the settings that it wants, since others can hold secrets in clear.
func (r *Replica) queueSettings(ctx context.Context, tables []s3queue.Table) (map[[2]string]map[string]string, error) {
	settings := map[[2]string]map[string]string{}
	for engine, source := range map[string]string{"S3Queue": "s3_queue_settings", "AzureQueue": "azure_queue_settings"} {
		if !slices.ContainsFunc(tables, func(t s3queue.Table) bool { return t.Engine == engine }) {
			continue
		}
		if err := r.each(ctx, `SELECT database, table, name, value FROM system.`+source+` WHERE name IN
			('keeper_path', 'deduplication_v2', 'parallel_inserts', 'processing_threads_num', 'persistent_processing_node_ttl_seconds')`, func(scan scanner) error {
			var key [2]string
			var name, value string
			err := scan(&key[0], &key[1], &name, &value)
			if settings[key] == nil {
				settings[key] = map[string]string{}
			}
			settings[key][name] = value
			return err
		}); err != nil {
			return nil, err
		}
	}
	return settings, nil
}

// settingsFromDDL stands in while any queue on the server is being detached or
// dropped, which makes the whole settings table fail. It resolves paths as the
// server does; no plan trusts that unless the table is in the tree's registry.
func (r *Replica) settingsFromDDL(ctx context.Context, tables []s3queue.Table, macros map[string]string) (map[[2]string]map[string]string, error) {
	prefix, err := r.QueuePrefix(ctx)
	settings := map[[2]string]map[string]string{}
	for _, t := range tables {
		create, parseErr := ddl.Parse(t.DDL)
		if parseErr != nil {
			continue
		}
		settings[[2]string{t.Database, t.Name}] = map[string]string{
			ddl.PathSetting:          resolvePath(cmp.Or(create.Setting(ddl.PathSetting), t.DatabaseUUID+"/{uuid}"), prefix, t.UUID, macros),
			ddl.DeduplicationSetting: cmp.Or(create.Setting(ddl.DeduplicationSetting), "1"),
			"parallel_inserts":       create.Setting("parallel_inserts"),
			"processing_threads_num": create.Setting("processing_threads_num"),
			claimTTLSetting:          cmp.Or(create.Setting(claimTTLSetting), "21600"),
		}
	}
	return settings, err
}

const claimTTLSetting = "persistent_processing_node_ttl_seconds"

func resolvePath(setting, prefix, uuid string, macros map[string]string) string {
	pairs := []string{"{uuid}", uuid}
	for name, value := range macros {
		pairs = append(pairs, "{"+name+"}", value)
	}
	// A macro's value may hold macros, to the server's limit of ten levels.
	for expand, level := strings.NewReplacer(pairs...), 0; level < 10; level++ {
		setting = expand.Replace(setting)
	}
	keeper, rest, named := strings.Cut(setting, ":")
	if !named || strings.Contains(keeper, "/") {
		keeper, rest = s3queue.DefaultKeeper, setting
	}
	if !path.IsAbs(rest) {
		rest = path.Join("/", prefix, rest)
	}
	return keeper + ":" + rest
}

func isTrue(value string) bool { return value == "1" || strings.EqualFold(value, "true") }

func number(value string) int64 {
	n, _ := strconv.ParseUint(value, 10, 64)
	return int64(min(n, 1<<62))
}

func withSettings(t s3queue.Table, settings map[string]string) s3queue.Table {
	t.Location = s3queue.ParseLocation(settings[ddl.PathSetting])
	t.Deduplicates, t.ParallelInserts = isTrue(settings[ddl.DeduplicationSetting]), isTrue(settings["parallel_inserts"])
	t.Threads = number(settings["processing_threads_num"])
	t.ClaimTTL = time.Duration(min(number(settings[claimTTLSetting]), 1<<32)) * time.Second
	create, err := ddl.Parse(t.DDL)
	if err == nil {
		t.DDL = create.Masked()
		create, err = ddl.Parse(t.DDL)
	}
	if err != nil {
		t.DDL = "" // it cannot be masked, so it is not kept
		return t
	}
	t.Source = create.Source()
	// The defaults are the server's, for a DDL that is silent.
	t.Declared = s3queue.Metadata{
		Mode:            s3queue.Mode(strings.ToLower(cmp.Or(create.Setting("mode"), "ordered"))),
		AfterProcessing: strings.ToLower(cmp.Or(create.Setting("after_processing"), "keep")),
		Limit:           number(cmp.Or(create.Setting("tracked_files_limit"), "1000")),
		TTLSeconds:      number(create.Setting("tracked_file_ttl_sec")),
		Buckets:         number(create.Setting("buckets")),
	}
	return t
}
