package clickhouse

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
)

// Limits bound what one query on a user's rows may take of a server. A lower limit in our user's profile stays.
type Limits struct {
	Threads int   `json:"threads"`
	Memory  int64 `json:"memory_bytes"`
}

// wholeTables adds to wholeListing the settings that could hide some of a table's rows, or show old ones.
var wholeTables = map[string]string{
	"final": "0", "apply_deleted_mask": "1", "apply_patch_parts": "1", "skip_unavailable_shards": "0",
	"allow_experimental_parallel_reading_from_replicas": "0", "use_query_condition_cache": "0",
}

// wholeInserts holds the settings that make every row of an INSERT arrive before the statement ends, even if the table
// has received the same rows before.
var wholeInserts = map[string]string{
	"insert_deduplicate": "0", "deduplicate_insert": "disable", "deduplicate_insert_select": "disable",
	"async_insert": "0", "distributed_foreground_insert": "1", "parallel_distributed_insert_select": "0",
	"materialized_views_ignore_errors": "0",
}

// tunedInserts holds the settings that an INSERT sends if our user may set them. Once in each interactive_delay a
// server checks whether the client has gone, and if so stops the INSERT, perhaps after writing to a table but before
// writing to its views. With a delay of a day, the INSERT runs to its end.
var tunedInserts = map[string]string{
	"interactive_delay": "86400000000", "max_insert_threads": "1", "min_insert_block_size_bytes": "67108864",
	"max_partitions_per_insert_block": "0", "max_query_size": "16777216",
}

// RowReader runs queries on a user's objects and tables, on one server.
type RowReader struct {
	server           *Replica
	reading, writing clickhouse.Settings
	// LongestInsert is the most bytes that an INSERT may have.
	LongestInsert int
}

// RowReader returns a reader whose queries keep to the limits.
func (r *Replica) RowReader(ctx context.Context, limits Limits) (*RowReader, error) {
	id, err := r.identify(ctx)
	if err != nil {
		return nil, err
	}
	if id.shortens != "" {
		return nil, fault.Refuse(
			"Use a user whose profile does not limit results, or who may override that setting",
			"what %s shows of a table may not be whole: %s",
			id.Host, id.Blind)
	}
	ceilings := map[string]string{
		"max_threads": strconv.Itoa(limits.Threads), "max_parsing_threads": strconv.Itoa(limits.Threads),
		"max_download_threads": strconv.Itoa(limits.Threads), "max_memory_usage": strconv.FormatInt(limits.Memory, 10),
		"max_bytes_before_external_group_by": strconv.FormatInt(limits.Memory/4, 10),
	}
	tuned := maps.Clone(tunedListing)
	delete(tuned, "max_download_threads") // these queries do read the objects
	delete(tuned, "max_block_size")
	var names []string
	for _, settings := range []map[string]string{wholeListing, wholeTables, wholeInserts, tunedInserts, tuned,
		ceilings} {
		names = slices.AppendSeq(names, maps.Keys(settings))
	}
	profile, err := r.profile(ctx, names...)
	for name, ceiling := range ceilings {
		if own := number(profile[name].value); own == 0 || own > number(ceiling) {
			tuned[name] = ceiling
		}
	}
	reader := &RowReader{server: r, reading: overrides(profile, tuned, wholeListing, wholeTables)}
	if id.Traits.SkipsNamedObject {
		reader.reading["s3_ignore_file_doesnt_exist"], reader.reading["azure_ignore_file_doesnt_exist"] = "0", "0"
	}
	reader.writing = overrides(profile, tunedInserts, wholeInserts)
	maps.Copy(reader.writing, reader.reading)
	reader.LongestInsert = int(number(tunedInserts["max_query_size"]))
	if size := profile["max_query_size"]; size.fixed {
		reader.LongestInsert = int(number(size.value))
	}
	return reader, err
}

// overrides returns the tuned and the needed settings, as far as the server has them. It leaves out a tuned setting
// that our user may not change.
func overrides(profile map[string]setting, tuned map[string]string, needed ...map[string]string) clickhouse.Settings {
	all := clickhouse.Settings{}
	for name, value := range tuned {
		if present, exists := profile[name]; exists && !present.fixed {
			all[name] = value
		}
	}
	for _, settings := range needed {
		for name, value := range settings {
			if present, exists := profile[name]; exists && present.value != value {
				all[name] = value
			}
		}
	}
	return all
}

// RowQuery is a query on a table, or on objects.
type RowQuery struct {
	SQL string
	// Access, if set, is the statement whose secrets stand in the SQL.
	Access *ddl.Create
	// HiveColumns takes some columns from the folders name=value of an object's key.
	HiveColumns bool
}

func (q RowQuery) statement(settings clickhouse.Settings) Statement {
	s := Statement{SQL: q.SQL, settings: maps.Clone(settings)}
	if q.Access != nil {
		s.Secrets = q.Access.Secrets()
	}
	if q.HiveColumns {
		s.settings["use_hive_partitioning"] = "1"
	}
	return s
}

// Sum sums up the rows that have one label.
type Sum struct {
	Label, Rows, Hashes uint64
	// Expired counts the rows that a TTL may have deleted.
	Expired uint64
	// Bounds has the least and the greatest value of some columns, in turn.
	Bounds []string
}

// Sums runs a query whose columns are those of a Sum.
func (r *RowReader) Sums(ctx context.Context, q RowQuery, visit func(Sum)) error {
	return r.explain(r.server.query(ctx, longTimeout, q.statement(r.reading), func(scan scanner) error {
		var s Sum
		err := scan(&s.Label, &s.Rows, &s.Hashes, &s.Expired, &s.Bounds)
		if err == nil {
			visit(s)
		}
		return err
	}))
}

// Fingerprints runs a query that gives a label and a hash for each row.
func (r *RowReader) Fingerprints(ctx context.Context, q RowQuery, visit func(label, hash uint64)) error {
	var label, hash uint64
	targets := []any{&label, &hash}
	return r.explain(r.server.query(ctx, longTimeout, q.statement(r.reading), func(scan scanner) error {
		err := scan(targets...)
		if err == nil {
			visit(label, hash)
		}
		return err
	}))
}

func (r *RowReader) explain(err error) error {
	if Code(err) == codeMemoryLimit {
		return fmt.Errorf("%w; if that limit is the query's own, raise --max-memory or lower --max-threads", err)
	}
	return err
}

// Insert returns an INSERT as a statement that can be sent under a lease.
func (r *RowReader) Insert(q RowQuery) Statement { return q.statement(r.writing) }
