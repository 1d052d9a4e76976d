package s3queue

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Mode is how a queue remembers what it has read.
type Mode string

// The modes of a queue.
const (
	Unordered Mode = "unordered"
	Ordered   Mode = "ordered"
	// Exclusive keeps its progress in memory, so recreating the table forgets it.
	Exclusive Mode = "exclusive"
)

// Metadata is what keepermig reads of a tree's metadata node. The node itself
// is only ever copied as bytes, so keys that are not here survive.
type Metadata struct {
	Mode            Mode
	Format          string
	AfterProcessing string
	// Limit and TTLSeconds bound the tracked files; zero means no bound.
	Limit, TTLSeconds int64
	// Buckets is the setting as given; see BucketCount.
	Buckets, Threads int64
	Partitioned      bool
	// FirstWatermark is the setting last_processed_path. There may be no object with that key.
	FirstWatermark string
}

// defaultLimit is the tracked_files_limit of a table that gives none.
const defaultLimit = 1000

// Declared is what a CREATE statement demands of the metadata node. setting returns a value of the statement, or "".
func Declared(setting func(name string) string) Metadata {
	number := func(name string, unset int64) int64 {
		if setting(name) == "" {
			return unset
		}
		n, _ := strconv.ParseFloat(setting(name), 64)
		return int64(min(n, 1<<62))
	}
	return Metadata{
		Mode:            Mode(strings.ToLower(cmp.Or(setting("mode"), string(Ordered)))),
		AfterProcessing: strings.ToLower(cmp.Or(setting("after_processing"), "keep")),
		Limit:           number("tracked_files_limit", defaultLimit), TTLSeconds: number("tracked_file_ttl_sec", 0),
		Buckets: number("buckets", 0), Threads: number("processing_threads_num", 0),
	}
}

// BucketCount is the number of watermarks that an ordered queue keeps.
func (m Metadata) BucketCount() int64 { return max(1, cmp.Or(m.Buckets, m.Threads)) }

// KeepsObjects reports whether objects stay in the bucket once read.
func (m Metadata) KeepsObjects() bool {
	return m.AfterProcessing != "delete" && m.AfterProcessing != "move"
}

// metadataKeys returns each value as text, under its present-day key.
func metadataKeys(data []byte) (map[string]string, error) {
	var raw map[string]json.RawMessage
	if err := json.Unmarshal(data, &raw); err != nil {
		return nil, errors.New("metadata is not a JSON object")
	}
	keys := map[string]string{}
	for key, value := range raw {
		text := string(bytes.TrimSpace(value))
		_ = json.Unmarshal(value, &text)
		keys[strings.Replace(strings.TrimPrefix(key, "s3queue_"), "tracked_file_ttl", "tracked_files_ttl", 1)] = text
	}
	return keys, nil
}

// ParseMetadata reads a metadata node, of today or of an older server.
func ParseMetadata(data []byte) (Metadata, error) {
	keys, err := metadataKeys(data)
	if err != nil {
		return Metadata{}, err
	}
	if keys[HoldNode] != "" {
		return Metadata{}, errors.New("metadata is a tombstone, which keepermig leaves at a moved queue's old path")
	}
	m := Metadata{
		Mode: Mode(strings.ToLower(keys["mode"])), Format: keys["format_name"],
		FirstWatermark:  keys["last_processed_file"],
		AfterProcessing: strings.ToLower(keys["after_processing"]),
		Partitioned:     !strings.EqualFold(cmp.Or(keys["partitioning_mode"], "none"), "none"),
	}
	if m.Mode == "" || m.Format == "" {
		return m, errors.New("metadata names no mode or no format")
	}
	for key, field := range map[string]*int64{
		"tracked_files_limit": &m.Limit, "tracked_files_ttl_sec": &m.TTLSeconds, "buckets": &m.Buckets,
		"processing_threads_num": &m.Threads,
	} {
		n, err := strconv.ParseUint(cmp.Or(keys[key], "0"), 10, 64)
		if err != nil {
			return m, fmt.Errorf("metadata's %s is not a number", key)
		}
		*field = int64(min(n, 1<<62))
	}
	return m, nil
}

// assumed holds the values that a server assumes for the metadata keys that an older server did not write.
var assumed = map[string]string{
	"after_processing": "keep", "tracked_files_limit": "0", "tracked_files_ttl_sec": "0",
	"last_processed_file": "", "buckets": "0", "processing_threads_num": "1",
	"bucketing_mode": "path", "partitioning_mode": "none", "partition_regex": "", "partition_component": "",
}

// meaning returns the metadata keys that determine how a tree's progress is read. A server takes the other keys from
// its own DDL, and any ALTER overwrites them in the node.
func meaning(data []byte) (map[string]string, error) {
	written, err := metadataKeys(data)
	keys := maps.Clone(assumed)
	maps.Copy(keys, written)
	for _, word := range []string{"mode", "after_processing", "bucketing_mode", "partitioning_mode"} {
		keys[word] = strings.ToLower(keys[word])
	}
	delete(keys, "loading_retries")
	// The number of threads counts only as the default for the number of buckets, and only an ordered queue has
	// buckets.
	if Mode(keys["mode"]) != Ordered || keys["buckets"] != "0" {
		delete(keys, "processing_threads_num")
	}
	if Mode(keys["mode"]) != Ordered {
		delete(keys, "buckets")
	}
	return keys, err
}

// MetadataChanges names the keys in which two metadata nodes differ in meaning. Any ALTER rewrites the node in its own
// server's format. So a key that only one of the nodes has is not a change, unless keepermig knows the key and its
// value is not the default.
func MetadataChanges(before, after []byte, ignore ...string) []string {
	if bytes.Equal(before, after) {
		return nil
	}
	old, errOld := meaning(before)
	now, errNow := meaning(after)
	if errOld != nil || errNow != nil {
		return []string{"it is missing or cannot be read"}
	}
	var changes []string
	for _, key := range slices.Sorted(maps.Keys(old)) {
		value, kept := now[key]
		required := key == "format_name" || key == "columns"
		if (kept || required) && old[key] != value && !slices.Contains(ignore, key) {
			changes = append(changes, fmt.Sprintf("%s was %.60q and is %.60q", key, old[key], value))
		}
	}
	return changes
}

// placement holds the keys that say under which watermark an ordered queue keeps a key.
var placement = []string{"bucketing_mode", "partitioning_mode", "partition_regex", "partition_component"}

// ProgressChanges says why the progress under one metadata node would not be found under another.
func ProgressChanges(before, after []byte) []string {
	old, errOld := ParseMetadata(before)
	now, errNow := ParseMetadata(after)
	if errOld != nil || errNow != nil {
		return []string{"the metadata is missing or cannot be read"}
	}
	if old.Mode != now.Mode {
		return []string{fmt.Sprintf("mode is %s and would be %s", old.Mode, now.Mode)}
	}
	var changes []string
	if old.Mode == Ordered && old.BucketCount() != now.BucketCount() {
		changes = append(changes,
			fmt.Sprintf("it has %d buckets and would have %d", old.BucketCount(), now.BucketCount()))
	}
	oldKeys, _ := meaning(before)
	newKeys, _ := meaning(after)
	for _, key := range placement {
		if old.Mode == Ordered && oldKeys[key] != newKeys[key] {
			changes = append(changes, fmt.Sprintf("%s is %.60q and would be %.60q", key, oldKeys[key], newKeys[key]))
		}
	}
	return changes
}

// TTL is how long the server remembers a file. It is zero if there is no TTL, or if the TTL is over a century.
func (m Metadata) TTL() time.Duration {
	const forEver = 1 << 32 // much more would overflow a Duration
	if m.TTLSeconds >= forEver {
		return 0
	}
	return time.Duration(m.TTLSeconds) * time.Second
}
