package clickhouse

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
)

// wholeListing adds to wholeAnswers the settings that could shorten a listing. A key
// that is asked for by name, as in {a,b}, may be missing, as it may for the queue.
var wholeListing = map[string]string{
	"s3_skip_empty_files": "0", "s3_ignore_file_doesnt_exist": "1", "s3_throw_on_zero_files_match": "0",
	"azure_skip_empty_files": "0", "azure_ignore_file_doesnt_exist": "1", "azure_throw_on_zero_files_match": "0",
	"use_hive_partitioning": "0", "use_query_cache": "0",
}

// tunedListing holds the settings that a listing sends if our user may set them. By default a server tries 500 times,
// for most of an hour, to reach a store that is down. Small blocks keep our own memory small. ClickHouse 26.3 mistakes
// a named argument with an empty value for a comparison, rewrites it, and fails. With several threads, releases before
// 26.7 begin to download a large object even for a listing.
var tunedListing = map[string]string{
	"s3_retry_attempts": "4", "max_block_size": "8192", "optimize_empty_string_comparisons": "0",
	"max_download_threads": "1",
}

// listing is a SELECT on a table's objects. It leaves out the settings that an older server lacks.
func (r *Replica) listing(ctx context.Context, revealed *ddl.Create, sql string) (Statement, error) {
	if revealed.HasHidden() {
		return Statement{}, ErrHidden
	}
	id, err := r.identify(ctx)
	if err != nil {
		return Statement{}, err
	}
	if id.shortens != "" {
		return Statement{}, fault.Refuse(
			"Use a user whose profile does not limit results, or who may override that setting",
			"a listing on %s may not be whole: %s",
			id.Host, id.Blind)
	}
	profile, err := r.profile(ctx,
		slices.Concat(slices.Sorted(maps.Keys(wholeListing)), slices.Sorted(maps.Keys(tunedListing)))...)
	s := Statement{SQL: sql, Secrets: revealed.Secrets(), settings: clickhouse.Settings{}}
	for name, present := range profile {
		if value, needed := wholeListing[name]; needed {
			s.settings[name] = value
		} else if !present.fixed {
			s.settings[name] = tunedListing[name]
		}
	}
	return s, err
}

// ListObjects streams, in key order, the objects that a table function of the
// revealed table finds. Each has its whole _path as its Key.
// It returns nil only for a complete listing: each row
// carries the total, so a cut reply is noticed.
func (r *Replica) ListObjects(
	ctx context.Context, revealed *ddl.Create, function string, visit func(bucket.Object),
) error {
	return r.objects(ctx, revealed, function, visit)
}

// Shares is the number of groups into which a bucket's objects are divided, by the hashes of their paths.
const Shares = 64

// Part selects the objects whose share is at least From and less than To, and whose paths sort above After.
type Part struct {
	From, To int
	After    string
}

// ListPart is ListObjects for the objects of one Part.
func (r *Replica) ListPart(
	ctx context.Context, revealed *ddl.Create, function string, part Part, visit func(bucket.Object),
) error {
	return r.objects(ctx, revealed, fmt.Sprintf(
		"(SELECT _path, _time, _size FROM %s WHERE _path > %s AND sipHash64(_path) %% %d BETWEEN %d AND %d)",
		function, ddl.String(part.After), Shares, part.From, part.To-1), visit)
}

// PeekObjects is ListObjects for the first objects that the store gives, up to most. The server then stops listing.
func (r *Replica) PeekObjects(
	ctx context.Context, revealed *ddl.Create, function string, most int, visit func(bucket.Object),
) error {
	return r.objects(ctx, revealed, fmt.Sprintf("(SELECT _path, _time, _size FROM %s LIMIT %d)", function, most), visit)
}

// SiftObjects is ListObjects for the given keys, and for the objects that stand for folders. The server still lists the
// whole bucket, but spends little on the other objects.
func (r *Replica) SiftObjects(
	ctx context.Context, revealed *ddl.Create, function string, keys []string, visit func(bucket.Object),
) error {
	if len(keys) > keysAtOnce {
		return r.objects(ctx, revealed, function, visit)
	}
	return r.objects(ctx, revealed, "(SELECT _path, _time, _size FROM "+function+
		" WHERE endsWith(_path, '/') OR "+
		"hasAny([toString(_path), substring(_path, position(_path, '/') + 1)], array"+ddl.Strings(keys)+"))", visit)
}

// Tally runs a query on the revealed table's objects, whose one row is an array of counts and fingerprints.
// One thread keeps the order of the rows the same from run to run, and the load small.
func (r *Replica) Tally(ctx context.Context, revealed *ddl.Create, sql string, hiveColumns bool) ([]uint64, error) {
	s, err := r.listing(ctx, revealed, sql+" SETTINGS max_threads = 1")
	if err != nil {
		return nil, err
	}
	if hiveColumns {
		s.settings["use_hive_partitioning"] = "1"
	}
	var tally []uint64
	err = r.query(ctx, longTimeout, s, func(scan scanner) error { return scan(&tally) })
	return tally, err
}

// objects runs a listing. The query groups the rows before it sorts them, because each object comes as a block of its
// own, and a plain sort would keep about 10 kB for each block.
func (r *Replica) objects(ctx context.Context, revealed *ddl.Create, from string, visit func(bucket.Object)) error {
	s, err := r.listing(ctx, revealed, "SELECT toString(_path) AS p, toInt64(ifNull(toUnixTimestamp(any(_time)), 0)), "+
		"toInt64(ifNull(any(_size), 1)), count() OVER () FROM "+from+" GROUP BY p ORDER BY p")
	if err != nil {
		return err
	}
	ctx, stopWatching := r.untilStoreIsAway(ctx)
	defer stopWatching()
	var seen, total uint64
	if err := r.query(ctx, longTimeout, s, func(scan scanner) error {
		var o bucket.Object
		var path string
		var modified int64
		if err := scan(&path, &modified, &o.Size, &total); err != nil {
			return err
		}
		seen++
		o.Key = path
		if modified > 0 {
			o.Modified = time.Unix(modified, 0)
		}
		visit(o)
		return nil
	}); err != nil {
		return fmt.Errorf("list the bucket: %w", err)
	}
	if seen != total {
		return fmt.Errorf("list the bucket: ClickHouse at %s sent %d of %d objects", r.Address, seen, total)
	}
	return nil
}
